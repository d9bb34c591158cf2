// The normalisations that are lowered to reductions and arithmetic.
#include "ops/compose.h"

// ---- BatchNormalization ----

typedef struct {
    float epsilon, momentum;
    bool training_mode;
    bool spatial; // False gives each element of a sample its own statistics.
} BatchNormalization;

enum { BATCH_INPUT, BATCH_SCALE, BATCH_BIAS, BATCH_MEAN, BATCH_VARIANCE, BATCH_INPUT_COUNT };
enum { TRAINING_MODE_OPSET = 14 };

static Value *align_with(const LowerCall *call, Value *parameter) {
    if (!((const BatchNormalization *)call->attributes)->spatial) return parameter;
    return compose_per_channel(call->builder, parameter, call->inputs[BATCH_INPUT]);
}

// Replaces the mean and variance by the batch's own, and sets the outputs that report them.
static void measure_batch(const LowerCall *call, Value **values) {
    const BatchNormalization *batch = call->attributes;
    Builder *builder = call->builder;
    Value *x = values[BATCH_INPUT], *axes = EMIT_INTEGERS(builder, 0);
    if (batch->spatial)
        axes = emit(builder, VALUES(axes, compose_axes_from(builder, x, 2)), "Concat axis=0");
    Value *mean = emit(builder, VALUES(x, axes), "ReduceMean");
    Value *centred = emit(builder, VALUES(x, mean), "Sub");
    Value *squares = emit(builder, VALUES(centred, centred), "Mul");
    Value *measured[] = {mean, emit(builder, VALUES(squares, axes), "ReduceMean")};
    for (int i = 0; i < 2; i++) {
        Value *old = values[BATCH_MEAN + i];
        Value *now =
            compose_reshape(builder, measured[i], VALUES(emit(builder, VALUES(old), "Shape")));
        Value *kept = compose_scale(builder, old, batch->momentum);
        Value *running =
            compose_add(builder, kept, compose_scale(builder, now, 1.0 - batch->momentum));
        ElementType type = call->inputs[BATCH_MEAN + i]->shape.type;
        call->outputs[1 + i] = compose_cast(builder, running, type);
        if (call->opset < TRAINING_MODE_OPSET)
            call->outputs[3 + i] = compose_cast(builder, now, type);
        values[BATCH_MEAN + i] = now;
    }
}

static Status batch_check(const LowerCall *call, Error *error) {
    static const char *const names[] = {"X", "scale", "B", "the mean", "the variance"};
    const Shape *x = &call->inputs[BATCH_INPUT]->shape;
    TRY(expect_rank(x, "X", 1, MAX_RANK, error));
    Dim channels = x->rank == 1 ? dim_integer(1) : shape_dim(x, 1);
    for (int i = BATCH_SCALE; i < BATCH_INPUT_COUNT; i++) {
        const Shape *parameter = &call->inputs[i]->shape;
        if (((const BatchNormalization *)call->attributes)->spatial)
            TRY(EXPECT_DIMS(parameter, names[i], error, channels));
        else TRY(expect_broadcast(parameter, names[i], x, error));
    }
    return SARD_OK;
}

// With constant parameters, all but one Mul and one Add is folded away.
static Status batch_lower(const LowerCall *call, Error *error) {
    const BatchNormalization *batch = call->attributes;
    Builder *builder = call->builder;
    TRY(batch_check(call, error));
    bool reports = false;
    for (int i = 1; i < call->output_count; i++) reports |= call->wanted[i];
    REQUIRE(!reports || batch->training_mode || call->opset < TRAINING_MODE_OPSET, error,
            "the running statistics are outputs only when training_mode is 1");

    ElementType type = call->inputs[BATCH_INPUT]->shape.type;
    Value *values[BATCH_INPUT_COUNT];
    for (int i = 0; i < BATCH_INPUT_COUNT; i++)
        values[i] = compose_cast(builder, call->inputs[i], working_type(type));
    if (reports || batch->training_mode) measure_batch(call, values);
    Value *variance = compose_with(builder, values[BATCH_VARIANCE], "Add", batch->epsilon);
    Value *deviation = emit(builder, VALUES(variance), "Sqrt");
    Value *factor = emit(builder, VALUES(values[BATCH_SCALE], deviation), "Div");
    Value *excess = emit(builder, VALUES(values[BATCH_MEAN], factor), "Mul");
    Value *shift = align_with(call, emit(builder, VALUES(values[BATCH_BIAS], excess), "Sub"));
    Value *scaled = emit(builder, VALUES(values[BATCH_INPUT], align_with(call, factor)), "Mul");
    call->outputs[0] = compose_cast(builder, compose_add(builder, scaled, shift), type);
    return builder->status;
}

static const Field batch_fields[] = {{FIELD(BatchNormalization, epsilon)},
                                     {FIELD(BatchNormalization, momentum)},
                                     {FIELD(BatchNormalization, training_mode)},
                                     {0}};
// Before training_mode, the number of outputs tells the mode.
static const Field old_batch_fields[] = {
    {FIELD(BatchNormalization, epsilon)}, {FIELD(BatchNormalization, momentum)},
    {FIELD(BatchNormalization, spatial)}, {IGNORED("is_test")},
    {IGNORED("consumed_inputs")},         {0}};

// ---- LpNormalization ----

typedef struct {
    int64_t axis, p;
} LpNormalization;

static Status lp_lower(const LowerCall *call, Error *error) {
    const LpNormalization *lp = call->attributes;
    Builder *builder = call->builder;
    REQUIRE(lp->p == 1 || lp->p == 2, error, "p is %" PRId64 ", expected 1 or 2", lp->p);
    ElementType type = call->inputs[0]->shape.type;
    Value *x = compose_cast(builder, call->inputs[0], working_type(type));
    Value *norm =
        emit(builder, VALUES(x, EMIT_INTEGERS(builder, lp->axis)), "ReduceL%d", (int)lp->p);
    // A row of zeros stays as it is.
    Value *is_zero = compose_with(builder, norm, "Equal", 0);
    Value *one = emit_scalar(builder, working_type(type), 1);
    Value *divisor = emit(builder, VALUES(is_zero, one, norm), "Where");
    call->outputs[0] = compose_cast(builder, emit(builder, VALUES(x, divisor), "Div"), type);
    return builder->status;
}

static const Field lp_fields[] = {{FIELD(LpNormalization, axis)}, {FIELD(LpNormalization, p)}, {0}};

// ---- MeanVarianceNormalization ----

typedef struct {
    Integers axes;
    float epsilon;
} MeanVariance;

static Status mean_variance_lower(const LowerCall *call, Error *error) {
    (void)error;
    const MeanVariance *attributes = call->attributes;
    Builder *builder = call->builder;
    ElementType type = call->inputs[0]->shape.type;
    Value *x = compose_cast(builder, call->inputs[0], working_type(type));
    Value *axes = emit_integers(builder, attributes->axes.items, attributes->axes.count);
    Value *centred = emit(builder, VALUES(x, emit(builder, VALUES(x, axes), "ReduceMean")), "Sub");
    Value *squares = emit(builder, VALUES(centred, centred), "Mul");
    Value *variance = emit(builder, VALUES(squares, axes), "ReduceMean");
    Value *deviation = emit(builder, VALUES(variance), "Sqrt");
    Value *divisor = compose_with(builder, deviation, "Add", attributes->epsilon);
    call->outputs[0] = compose_cast(builder, emit(builder, VALUES(centred, divisor), "Div"), type);
    return builder->status;
}

static const Field mean_variance_fields[] = {
    {FIELD(MeanVariance, axes)}, {FIELD(MeanVariance, epsilon)}, {0}};
static const int64_t all_but_channels[] = {0, 2, 3};

#define BATCH(fields)                           \
    .types = TYPES_FLOAT, .lower = batch_lower, \
    ATTRIBUTES(BatchNormalization, fields, .epsilon = 1e-5f, .momentum = 0.9f, .spatial = true)

const Operator statistics_operators[] = {
    {.name = "BatchNormalization",
     .opsets = {1, TRAINING_MODE_OPSET - 1},
     .signature = "X:T scale:T B:T mean:T var:T -> T T? T? T? T?",
     BATCH(old_batch_fields)},
    {.name = "BatchNormalization",
     .opsets = {TRAINING_MODE_OPSET, OPSET_LATEST},
     .signature = "X:T scale:real B:real input_mean:U input_var:U -> T U? U?",
     BATCH(batch_fields)},
    {.name = "LpNormalization",
     .signature = "input:T -> T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(LpNormalization, lp_fields, .axis = -1, .p = 2),
     .lower = lp_lower},
    {.name = "MeanVarianceNormalization",
     .opsets = {9, OPSET_LATEST},
     .signature = "X:T -> T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(MeanVariance, mean_variance_fields, .axes = {all_but_channels, 3},
                .epsilon = 1e-9f),
     .lower = mean_variance_lower},
    {0},
};
