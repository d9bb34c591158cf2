// The optimisers of the training domain, lowered to arithmetic.
#include "ops/compose.h"

typedef enum { MOMENTUM_STANDARD, MOMENTUM_NESTEROV } MomentumMode;

// One tensor's step. The rate and the step's number have the tensor's type.
typedef struct {
    Value *rate, *number;
    Value *weights, *gradient, *states[2];
} Step;

typedef struct Optimizer Optimizer;
struct Optimizer {
    int state_count;
    // Replaces the step's weights and states. The gradient is already regularised.
    void (*update)(Builder *builder, const Optimizer *optimizer, Step *step);
    float alpha, beta, epsilon, decay_factor, norm_coefficient, norm_coefficient_post;
    MomentumMode mode;
};

static Value *times(Builder *builder, Value *a, Value *b) {
    return emit(builder, VALUES(a, b), "Mul");
}

static void descend(Builder *builder, Step *step, Value *direction) {
    step->weights =
        emit(builder, VALUES(step->weights, times(builder, step->rate, direction)), "Sub");
}

static Value *over_root(Builder *builder, Value *numerator, Value *squares, double epsilon) {
    Value *root = compose_with(builder, emit(builder, VALUES(squares), "Sqrt"), "Add", epsilon);
    return emit(builder, VALUES(numerator, root), "Div");
}

// `later`, or one at the very first step.
static Value *after_first(Builder *builder, const Step *step, Value *later) {
    Value *one = emit_scalar(builder, later->shape.type, 1);
    return emit(builder, VALUES(compose_with(builder, step->number, "Greater", 0), later, one),
                "Where");
}

static void momentum_update(Builder *builder, const Optimizer *optimizer, Step *step) {
    Value *share =
        after_first(builder, step, emit_scalar(builder, step->rate->shape.type, optimizer->beta));
    Value *velocity = step->states[0] =
        compose_add(builder, compose_scale(builder, step->states[0], optimizer->alpha),
                    times(builder, share, step->gradient));
    if (optimizer->mode == MOMENTUM_NESTEROV)
        velocity = compose_add(builder, step->gradient,
                               compose_scale(builder, velocity, optimizer->alpha));
    descend(builder, step, velocity);
}

static void adagrad_update(Builder *builder, const Optimizer *optimizer, Step *step) {
    Value *decay = compose_with(
        builder, compose_scale(builder, step->number, optimizer->decay_factor), "Add", 1);
    step->rate = emit(builder, VALUES(step->rate, decay), "Div");
    step->states[0] =
        compose_add(builder, step->states[0], times(builder, step->gradient, step->gradient));
    descend(builder, step, over_root(builder, step->gradient, step->states[0], optimizer->epsilon));
}

static Value *moving_average(Builder *builder, Value *old, Value *fresh, double kept) {
    return compose_add(builder, compose_scale(builder, old, kept),
                       compose_scale(builder, fresh, 1 - kept));
}

// How much of a moving average comes from the steps so far.
static Value *filled_share(Builder *builder, const Step *step, double kept) {
    ElementType type = step->number->shape.type;
    Value *power = emit(builder, VALUES(emit_scalar(builder, type, kept), step->number), "Pow");
    return after_first(builder, step,
                       emit(builder, VALUES(emit_scalar(builder, type, 1), power), "Sub"));
}

static void adam_update(Builder *builder, const Optimizer *optimizer, Step *step) {
    Value *squares = times(builder, step->gradient, step->gradient);
    step->states[0] = moving_average(builder, step->states[0], step->gradient, optimizer->alpha);
    step->states[1] = moving_average(builder, step->states[1], squares, optimizer->beta);
    Value *root = emit(builder, VALUES(filled_share(builder, step, optimizer->beta)), "Sqrt");
    step->rate = emit(
        builder,
        VALUES(times(builder, step->rate, root), filled_share(builder, step, optimizer->alpha)),
        "Div");
    descend(builder, step,
            over_root(builder, step->states[0], step->states[1], optimizer->epsilon));
    step->weights = compose_scale(builder, step->weights, 1.0 - optimizer->norm_coefficient_post);
}

// After the rate and the step come all the weights, all the gradients, and all of each state.
static Status optimizer_lower(const LowerCall *call, Error *error) {
    const Optimizer *optimizer = call->attributes;
    Builder *builder = call->builder;
    int kinds = 2 + optimizer->state_count, count = (call->input_count - 2) / kinds;
    REQUIRE(call->input_count == 2 + count * kinds && call->output_count == count * (kinds - 1),
            error,
            "it has %d inputs and %d outputs, expected R, T, and %d inputs and %d outputs for each "
            "tensor",
            call->input_count, call->output_count, kinds, kinds - 1);
    TRY(expect_single(&call->inputs[0]->shape, "R", error));
    TRY(expect_single(&call->inputs[1]->shape, "T", error));
    for (int i = 0; i < count; i++) {
        Value *const *inputs = call->inputs + 2 + i;
        ElementType type = inputs[0]->shape.type;
        Step step = {.rate = compose_cast(builder, call->inputs[0], type),
                     .number = compose_cast(builder, call->inputs[1], type),
                     .weights = inputs[0]};
        step.gradient =
            compose_add(builder, inputs[count],
                        compose_scale(builder, step.weights, optimizer->norm_coefficient));
        for (int j = 0; j < optimizer->state_count; j++)
            step.states[j] = inputs[(ptrdiff_t)(2 + j) * count];
        optimizer->update(builder, optimizer, &step);
        call->outputs[i] = step.weights;
        for (int j = 0; j < optimizer->state_count; j++)
            call->outputs[(1 + j) * count + i] = step.states[j];
    }
    return builder->status;
}

static const char *const mode_names[] = {"standard", "nesterov", NULL};
static const Field momentum_fields[] = {
    {FIELD(Optimizer, alpha), .required = true},
    {FIELD(Optimizer, beta), .required = true},
    {FIELD(Optimizer, norm_coefficient), .required = true},
    {CHOICE("mode", Optimizer, mode, mode_names), .required = true},
    {0}};
static const Field adagrad_fields[] = {{FIELD(Optimizer, decay_factor)},
                                       {FIELD(Optimizer, epsilon)},
                                       {FIELD(Optimizer, norm_coefficient)},
                                       {0}};
static const Field adam_fields[] = {{FIELD(Optimizer, alpha)},
                                    {FIELD(Optimizer, beta)},
                                    {FIELD(Optimizer, epsilon)},
                                    {FIELD(Optimizer, norm_coefficient)},
                                    {FIELD(Optimizer, norm_coefficient_post)},
                                    {0}};

#define OPTIMIZER(fields, ...)                                                     \
    .domain = DOMAIN_TRAINING, .signature = "R:real T:int64 inputs:real* -> own*", \
    .lower = optimizer_lower, ATTRIBUTES(Optimizer, fields, .epsilon = 1e-6f, __VA_ARGS__)

const Operator optimizers_operators[] = {
    {.name = "Momentum", OPTIMIZER(momentum_fields, .state_count = 1, .update = momentum_update)},
    {.name = "Adagrad", OPTIMIZER(adagrad_fields, .state_count = 1, .update = adagrad_update)},
    {.name = "Adam",
     OPTIMIZER(adam_fields, .state_count = 2, .update = adam_update, .alpha = 0.9f,
               .beta = 0.999f)},
    {0},
};
