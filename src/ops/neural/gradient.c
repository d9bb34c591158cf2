// Gradient, lowered by differentiating the nodes between its variables and its target in reverse.
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reduce.h"

typedef struct {
    Texts xs, zs;
    String y;
} Gradient;

// One node on the way back: its operands and result, and the gradient of the result.
typedef struct {
    Builder *builder;
    const Node *node;
    Value *inputs[3], *output, *gradient;
} Backward;

static Value *unary(const Backward *back, const char *name, Value *x) {
    return emit(back->builder, VALUES(x), "%s", name);
}
static Value *binary(const Backward *back, const char *name, Value *a, Value *b) {
    return emit(back->builder, VALUES(a, b), "%s", name);
}
static Value *number(const Backward *back, double x) {
    return emit_scalar(back->builder, back->gradient->shape.type, x);
}
static Value *chain(const Backward *back, Value *derivative) {
    return binary(back, "Mul", back->gradient, derivative);
}
static Value *shaped_like(const Backward *back, Value *value, Value *like) {
    return compose_reshape(back->builder, value, VALUES(unary(back, "Shape", like)));
}

// Sums over the axes along which an operand was broadcast.
static Value *unbroadcast(const Backward *back, Value *gradient, Value *operand) {
    Builder *builder = back->builder;
    if (shape_same_dims(&gradient->shape, &operand->shape)) return gradient;
    Value *dims = unary(back, "Shape", operand);
    Value *lacking = binary(back, "Sub", unary(back, "Shape", unary(back, "Shape", gradient)),
                            unary(back, "Shape", dims));
    Value *ones = binary(back, "Expand", EMIT_INTEGERS(builder, 1), lacking);
    Value *is_one =
        compose_with(builder, emit(builder, VALUES(ones, dims), "Concat axis=0"), "Equal", 1);
    Value *axes = compose_squeeze(builder, unary(back, "NonZero", is_one), 0);
    return shaped_like(
        back, emit(builder, VALUES(gradient, axes), "ReduceSum noop_with_empty_axes=1"), operand);
}

// ---- The rules. Each gives the gradient of one input, or NULL if it cannot. ----

static Value *elementwise_rule(const Backward *back, int input) {
    Value *x = back->inputs[input], *other = back->inputs[input ? 0 : 1], *y = back->output,
          *g = back->gradient;
    switch (node_formula(back->node)->function) {
    case FUNCTION_ADD: return g;
    case FUNCTION_CAST: return compose_cast(back->builder, g, x->shape.type);
    case FUNCTION_SUB: return input ? unary(back, "Neg", g) : g;
    case FUNCTION_NEG: return unary(back, "Neg", g);
    case FUNCTION_MUL: return chain(back, other);
    case FUNCTION_DIV:
        return input ? chain(back, unary(back, "Neg", binary(back, "Div", y, x)))
                     : binary(back, "Div", g, other);
    case FUNCTION_ABS: return chain(back, unary(back, "Sign", x));
    case FUNCTION_EXP: return chain(back, y);
    case FUNCTION_LOG: return binary(back, "Div", g, x);
    case FUNCTION_SQRT: return binary(back, "Div", g, binary(back, "Add", y, y));
    case FUNCTION_SIN: return chain(back, unary(back, "Cos", x));
    case FUNCTION_COS: return chain(back, unary(back, "Neg", unary(back, "Sin", x)));
    case FUNCTION_RELU: return chain(back, unary(back, "Sign", y));
    case FUNCTION_TANH:
        return chain(back, binary(back, "Sub", number(back, 1), binary(back, "Mul", y, y)));
    case FUNCTION_SIGMOID: return chain(back, binary(back, "Sub", y, binary(back, "Mul", y, y)));
    case FUNCTION_POW:
        if (input)
            return compose_cast(back->builder,
                                chain(back, binary(back, "Mul", y, unary(back, "Log", other))),
                                x->shape.type);
        other = compose_cast(back->builder, other, x->shape.type);
        return chain(back,
                     binary(back, "Mul", other,
                            binary(back, "Pow", x, binary(back, "Sub", other, number(back, 1)))));
    default: return NULL;
    }
}

static Value *reshape_rule(const Backward *back, int input) {
    return shaped_like(back, back->gradient, back->inputs[input]);
}

static Value *expand_rule(const Backward *back, int input) {
    return unbroadcast(back, back->gradient, back->inputs[input]);
}

static Value *transpose_rule(const Backward *back, int input) {
    int rank = back->inputs[input]->shape.rank, permutation[MAX_RANK], inverse[MAX_RANK];
    if (rank == RANK_UNKNOWN) return NULL;
    transpose_permutation(back->node->attributes, rank, permutation);
    for (int i = 0; i < rank; i++) inverse[permutation[i]] = i;
    return compose_transpose(back->builder, back->gradient, inverse, rank);
}

static Value *matmul_rule(const Backward *back, int input) {
    if (back->inputs[0]->shape.rank < 2 || back->inputs[1]->shape.rank < 2) return NULL;
    Value *other = compose_swap_last(back->builder, back->inputs[!input]);
    Value *product = input ? binary(back, "MatMul", other, back->gradient)
                           : binary(back, "MatMul", back->gradient, other);
    return unbroadcast(back, product, back->inputs[input]);
}

static Value *sum_rule(const Backward *back, int input) {
    Reduce reduce = *(const Reduce *)back->node->attributes;
    reduce.keepdims = true;
    Value *kept = emit_with(back->builder, VALUES(back->inputs[0], back->inputs[1]),
                            back->node->entry->name, &reduce);
    return binary(back, "Expand", shaped_like(back, back->gradient, kept),
                  unary(back, "Shape", back->inputs[input]));
}

static Value *mean_rule(const Backward *back, int input) {
    Value *count = binary(back, "Div", unary(back, "Size", back->inputs[input]),
                          unary(back, "Size", back->output));
    return binary(back, "Div", sum_rule(back, input),
                  compose_cast(back->builder, count, back->gradient->shape.type));
}

static Value *softmax_rule(const Backward *back, int input) {
    (void)input;
    const Softmax *softmax = back->node->attributes;
    Value *terms = softmax->logarithm ? back->gradient : chain(back, back->output);
    Value *sum = binary(back, "ReduceSum", terms, emit_integers(back->builder, &softmax->axis, 1));
    Value *shares = softmax->logarithm ? unary(back, "Exp", back->output) : back->output;
    return binary(back, "Sub", terms, binary(back, "Mul", shares, sum));
}

static const struct {
    const char *name;
    Value *(*rule)(const Backward *back, int input);
} rules[] = {
    {"Identity", reshape_rule}, {"Reshape", reshape_rule},     {"Flatten", reshape_rule},
    {"Squeeze", reshape_rule},  {"Unsqueeze", reshape_rule},   {"Expand", expand_rule},
    {"MatMul", matmul_rule},    {"Transpose", transpose_rule}, {"ReduceSum", sum_rule},
    {"ReduceMean", mean_rule},  {"Softmax", softmax_rule},     {"LogSoftmax", softmax_rule}};

static Value *differentiate(const Backward *back, int input) {
    if (node_formula(back->node)) {
        Value *gradient = elementwise_rule(back, input);
        return gradient ? unbroadcast(back, gradient, back->inputs[input]) : NULL;
    }
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (node_is(back->node, rules[i].name)) return rules[i].rule(back, input);
    return NULL;
}

// ---- The two passes ----

// Each is indexed by the numbers of the values that the graph had beforehand.
typedef struct {
    Value **copies; // The value for the operator's own inputs, or NULL if it is the same.
    bool *varies;   // It depends on a variable.
    Value **gradients;
} Tape;

static Status find_value(const Graph *graph, String name, Value **found, Error *error) {
    *found = NULL;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (text_equal(graph->inputs.items[i]->name, name.bytes)) *found = graph->inputs.items[i];
    for (const Node *node = graph->first; node && !*found; node = node->next)
        for (int i = 0; i < node->input_count + node->output_count; i++) {
            Value *value =
                i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
            if (value && text_equal(value->name, name.bytes)) *found = value;
        }
    REQUIRE(*found && name.length, error,
            "it names '%s', but no earlier node uses or computes that", name.bytes);
    return SARD_OK;
}

// Computes anew whatever follows from inputs that differ from the values that they stand for.
static void run_forward(Builder *builder, const Tape *tape, const Node *last,
                        const bool *is_variable) {
    for (const Node *node = builder->graph->first; last && node->previous != last;
         node = node->next) {
        bool varies = false, differs = false, is_cut = false;
        for (int i = 0; i < node->input_count; i++) {
            varies |= node->inputs[i] && tape->varies[node->inputs[i]->number];
            differs |= node->inputs[i] && tape->copies[node->inputs[i]->number];
        }
        for (int i = 0; i < node->output_count; i++) {
            const Value *output = node->outputs[i];
            if (!output) continue;
            is_cut |= is_variable[output->number];
            if (!is_variable[output->number])
                tape->varies[output->number] = varies && type_in(output->shape.type, TYPES_FLOAT);
        }
        if (differs && !is_cut) compose_copy(builder, node, tape->copies);
        if (!node->next) break;
    }
}

static Value *current(const Tape *tape, Value *value) {
    return value && tape->copies[value->number] ? tape->copies[value->number] : value;
}

static Status run_backward(Builder *builder, const Tape *tape, const Node *node,
                           const bool *is_variable, Error *error) {
    for (int which = 0; which < node->output_count; which++) {
        Value *output = node->outputs[which];
        if (!output || !tape->gradients[output->number] || is_variable[output->number]) continue;
        Backward back = {builder, node, .output = current(tape, output),
                         .gradient = tape->gradients[output->number]};
        for (int i = 0; i < minimum(node->input_count, COUNT_OF(back.inputs)); i++)
            back.inputs[i] = current(tape, node->inputs[i]);
        for (int i = 0; i < node->input_count; i++) {
            const Value *input = node->inputs[i];
            if (!input || !tape->varies[input->number]) continue;
            Value *gradient = i < 2 ? differentiate(&back, i) : NULL;
            if (!gradient)
                return error_set(error, SARD_UNSUPPORTED,
                                 "Sard cannot differentiate node '%s' (%s)", node->name,
                                 node->entry->name);
            tape->gradients[input->number] =
                compose_add(builder, gradient, tape->gradients[input->number]);
        }
    }
    return builder->status;
}

static Value *filled_like(Builder *builder, Value *like, double filler) {
    return emit(builder,
                VALUES(emit_scalar(builder, like->shape.type, filler),
                       emit(builder, VALUES(like), "Shape")),
                "Expand");
}

static Status gradient_lower(const LowerCall *call, Error *error) {
    const Gradient *gradient = call->attributes;
    Builder *builder = call->builder;
    Graph *graph = builder->graph;
    size_t xs = gradient->xs.count, named = xs + gradient->zs.count;
    REQUIRE((size_t)call->input_count == named && (size_t)call->output_count <= xs, error,
            "it has %d inputs and %d outputs, expected %zu and %zu to match xs and zs",
            call->input_count, call->output_count, named, xs);
    Tape tape = {ARENA_ARRAY(graph->arena, Value *, graph->value_count),
                 ARENA_ARRAY(graph->arena, bool, graph->value_count),
                 ARENA_ARRAY(graph->arena, Value *, graph->value_count)};
    bool *is_variable = ARENA_ARRAY(graph->arena, bool, graph->value_count);
    Value *target, **variables = ARENA_ARRAY(graph->arena, Value *, named);
    TRY(find_value(graph, gradient->y, &target, error));
    for (size_t i = 0; i < named; i++) {
        TRY(find_value(graph, i < xs ? gradient->xs.items[i] : gradient->zs.items[i - xs],
                       &variables[i], error));
        is_variable[variables[i]->number] = true;
        tape.varies[variables[i]->number] = i < xs;
        if (call->inputs[i] != variables[i]) tape.copies[variables[i]->number] = call->inputs[i];
    }
    run_forward(builder, &tape, target->producer, is_variable);
    tape.gradients[target->number] = filled_like(builder, current(&tape, target), 1);
    for (const Node *node = target->producer; node; node = node->previous)
        TRY(run_backward(builder, &tape, node, is_variable, error));
    for (int i = 0; i < call->output_count; i++) {
        Value *found = tape.gradients[variables[i]->number];
        call->outputs[i] = found ? found : filled_like(builder, call->inputs[i], 0);
    }
    return builder->status;
}

static const Field gradient_fields[] = {{FIELD(Gradient, xs), .required = true},
                                        {FIELD(Gradient, zs)},
                                        {FIELD(Gradient, y), .required = true},
                                        {0}};

const Operator gradient_operators[] = {
    {.name = "Gradient",
     .domain = DOMAIN_TRAINING,
     .signature = "Inputs:tensor* -> own*",
     ATTRIBUTES(Gradient, gradient_fields, .y = {"", 0}),
     .lower = gradient_lower},
    {0},
};
