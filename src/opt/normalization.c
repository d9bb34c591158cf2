// Rules that recognise layer, RMS and group normalisation, and softmax, in their parts.
#include "opt/rule.h"

#include "ops/normalization.h"

#include <math.h>

// The sizes of scale and bias that are made here are limited, since no constant vouches for them.
enum { MAX_PARAMETERS = 1 << 20 };

typedef struct {
    Value *x, *scale, *bias; // Scale and bias may be NULL.
    Value *result;           // The last value that the match covers.
    int first, end;          // The normalised axes: the last ones, or else a single one.
    bool centred;
    double epsilon;
} Match;

// The data of a mean that keeps its axes and whose result has that many uses.
static Value *match_mean(const Value *mean, size_t uses, uint32_t *axes) {
    return mean->use_count == uses ? reduced_data(producer_of(mean, "ReduceMean"), axes) : NULL;
}

// The x of x * x.
static Value *squared(const Value *square) {
    const Node *product = sole_function_of(square, FUNCTION_MUL);
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
}

static bool set_axes(Match *match, uint32_t axes) {
    const Shape *shape = &match->x->shape;
    match->first = __builtin_ctz(axes);
    match->end = match->first + __builtin_popcount(axes);
    Dim count = shape_count_between(shape, match->first, match->end);
    return axes == (1u << match->end) - (1u << match->first) &&
           (match->end == shape->rank || match->end == match->first + 1) && dim_is_integer(count) &&
           count.number > 0 && count.number <= MAX_PARAMETERS;
}

// sqrt(mean(x * x) + epsilon), which sets x, its axes and epsilon.
static bool match_deviation(const Value *deviation, Match *match, uint32_t *axes) {
    const Node *root = sole_function_of(deviation, FUNCTION_SQRT);
    Value *variance;
    if (!root || !scalar_operand(sole_function_of(root->inputs[0], FUNCTION_ADD), &variance,
                                 &match->epsilon))
        return false;
    match->x = squared(match_mean(variance, 1, axes));
    return value_is_fusable(match->x) && match->epsilon >= 0 && isfinite(match->epsilon) &&
           set_axes(match, *axes);
}

static bool match_inverse_deviation(const Value *inverse, Match *match, uint32_t *axes) {
    const Node *reciprocal = sole_function_of(inverse, FUNCTION_RECIPROCAL);
    return reciprocal && match_deviation(reciprocal->inputs[0], match, axes);
}

// If x is y - mean(y) and nothing else needs it, y takes its place. Returns the mean.
static Value *match_centring(Match *match, uint32_t axes, size_t uses, size_t mean_uses) {
    const Node *difference = function_of(match->x, FUNCTION_SUB);
    uint32_t mean_axes;
    if (!difference || match->x->use_count != uses ||
        match_mean(difference->inputs[1], mean_uses, &mean_axes) != difference->inputs[0] ||
        mean_axes != axes)
        return NULL;
    match->x = difference->inputs[0];
    match->centred = true;
    return difference->inputs[1];
}

// Whether it varies along the normalised axes alone, and has their sizes or is a single number.
static bool fits_as_parameter(const Match *match, const Value *parameter) {
    const Shape *shape = &parameter->shape, *x = &match->x->shape;
    if (shape->rank == RANK_UNKNOWN || shape->rank > x->rank) return false;
    if (parameter->constant && dim_is(shape_count(shape), 1)) return true;
    for (int axis = 0; axis < x->rank; axis++) {
        bool normalised = axis >= match->first && axis < match->end;
        if (!dim_equal(dim_from_end(shape, x->rank - axis),
                       normalised ? x->dims[axis] : dim_integer(1)))
            return false;
    }
    return true;
}

// Extends the match over the result's only consumer, if that applies a parameter.
static Value *take_parameter(const Graph *graph, Match *match, Function function) {
    const Node *next = value_sole_consumer(graph, match->result);
    if (!node_computes(next, function)) return NULL;
    Value *parameter = other_operand(next, match->result);
    if (!fits_as_parameter(match, parameter)) return NULL;
    match->result = next->outputs[0];
    return parameter;
}

// Kernels compute in 32 bits anyway, so casts from a narrower type and back are part of the match.
static void take_casts(const Graph *graph, Match *match) {
    const Node *up = function_of(match->x, FUNCTION_CAST);
    const Node *down = value_sole_consumer(graph, match->result);
    if (!up || !node_computes(down, FUNCTION_CAST) || match->x->shape.type != SARD_FLOAT32) return;
    ElementType narrow = up->inputs[0]->shape.type;
    if (!type_is_half(narrow) || down->outputs[0]->shape.type != narrow) return;
    match->x = up->inputs[0];
    match->result = down->outputs[0];
}

// With exactly the normalised axes' dimensions. NULL gives ones.
static Value *emit_parameter(Rewriter *rewriter, const Match *match, Value *parameter) {
    int rank = match->end - match->first;
    int64_t dims[MAX_RANK], count = 1;
    for (int i = 0; i < rank; i++) count *= dims[i] = match->x->shape.dims[match->first + i].number;
    if (!parameter) parameter = emit_scalar(&rewriter->builder, match->x->shape.type, 1);
    if (parameter->constant && parameter->constant->tensor.count != count)
        return emit_numbers(rewriter, parameter->shape.type, rank, dims,
                            constant_numbers(rewriter, parameter, count));
    return parameter->shape.rank == rank ? parameter
                                         : emit_reshape(rewriter, parameter, dims, rank);
}

// An axis that is not last is moved there and back by views.
static bool emit_normalization(Rewriter *rewriter, const Match *match) {
    Builder *builder = &rewriter->builder;
    builder->before = match->result->producer;
    int rank = match->x->shape.rank, there[MAX_RANK], back[MAX_RANK];
    bool moves = match->end < rank;
    for (int i = 0; i < rank; i++) {
        there[i] = i == rank - 1 ? match->first : i + (i >= match->first);
        back[there[i]] = i;
    }
    Value *x = moves ? emit_transpose(rewriter, match->x, there) : match->x;
    Value *scale = emit_parameter(rewriter, match, match->scale);
    Value *bias = match->bias ? emit_parameter(rewriter, match, match->bias) : NULL;
    Value *result =
        emit(builder, bias ? VALUES(x, scale, bias) : VALUES(x, scale), "%s axis=%d epsilon=%s",
             match->centred ? "LayerNormalization" : "RMSNormalization", match->first - match->end,
             number_text(match->epsilon, 9).text);
    if (!moves || builder->status) return rewrite_fuse(rewriter, match->result, result);
    return rewrite_replace(rewriter, match->result, emit_transpose(rewriter, result, back));
}

// x / deviation, or x * (1 / deviation)
static bool match_division(const Node *node, Match *match, uint32_t *axes) {
    if (node_computes(node, FUNCTION_DIV))
        return match_deviation(node->inputs[1], match, axes) && match->x == node->inputs[0];
    for (int side = 0; side < 2 && node_computes(node, FUNCTION_MUL); side++)
        if (match_inverse_deviation(node->inputs[side], match, axes) &&
            match->x == node->inputs[!side])
            return true;
    return false;
}

// scale / deviation, as a product
static bool match_factor(const Value *factor, Match *match, uint32_t *axes) {
    const Node *product = function_of(factor, FUNCTION_MUL);
    for (int side = 0; side < 2 && product; side++) {
        if (!match_inverse_deviation(product->inputs[side], match, axes)) continue;
        match->scale = product->inputs[!side];
        return fits_as_parameter(match, match->scale);
    }
    return false;
}

// x * (scale / deviation)
static bool match_scaled_division(const Node *node, Match *match, uint32_t *axes) {
    for (int side = 0; side < 2 && node_computes(node, FUNCTION_MUL); side++)
        if (node->inputs[side]->use_count == 1 && match_factor(node->inputs[side], match, axes) &&
            match->x == node->inputs[!side])
            return true;
    return false;
}

static bool fuse_normalization(Rewriter *rewriter, Node *node) {
    Match match = {.result = node->outputs[0]};
    uint32_t axes;
    if (!match_division(node, &match, &axes) && !match_scaled_division(node, &match, &axes))
        return false;
    match_centring(&match, axes, 3, 1);
    if (!match.scale) {
        take_casts(rewriter->graph, &match);
        match.scale = take_parameter(rewriter->graph, &match, FUNCTION_MUL);
    }
    if (match.centred) match.bias = take_parameter(rewriter->graph, &match, FUNCTION_ADD);
    return emit_normalization(rewriter, &match);
}

// x * factor + (bias - mean * factor), where factor = scale / deviation
static bool match_distributed(const Value *scaled, const Value *shifted, Match *match) {
    const Node *product = sole_function_of(scaled, FUNCTION_MUL);
    const Node *difference = sole_function_of(shifted, FUNCTION_SUB);
    const Node *shift = difference ? sole_function_of(difference->inputs[1], FUNCTION_MUL) : NULL;
    for (int side = 0; side < 2 && product && shift; side++) {
        const Value *factor = product->inputs[side];
        uint32_t axes;
        if (factor->use_count != 2 || !match_factor(factor, match, &axes)) continue;
        const Value *mean = match_centring(match, axes, 2, 2);
        match->bias = difference->inputs[0];
        return mean && match->x == product->inputs[!side] && other_operand(shift, factor) == mean &&
               other_operand(shift, mean) == factor && fits_as_parameter(match, match->bias);
    }
    return false;
}

static bool fuse_distributed_normalization(Rewriter *rewriter, Node *sum) {
    for (int side = 0; side < 2; side++) {
        Match match = {.result = sum->outputs[0]};
        if (match_distributed(sum->inputs[side], sum->inputs[!side], &match))
            return emit_normalization(rewriter, &match);
    }
    return false;
}

// mean(x * x) - mean(x) * mean(x) becomes the mean of the centred squares, which also rounds less.
static bool spell_variance(Rewriter *rewriter, Node *node) {
    uint32_t axes, mean_axes;
    Value *x = squared(match_mean(node->inputs[0], 1, &axes)), *mean = squared(node->inputs[1]);
    if (!value_is_fusable(x) || !mean || match_mean(mean, mean->use_count, &mean_axes) != x ||
        mean_axes != axes)
        return false;
    Builder *builder = &rewriter->builder;
    Match centring = {.x = x};
    if (!match_centring(&centring, axes, x->use_count, 1))
        x = emit(builder, VALUES(x, mean), "Sub");
    Value *variance =
        emit_like(rewriter, node->inputs[0]->producer, emit(builder, VALUES(x, x), "Mul"));
    return rewrite_replace(rewriter, node->outputs[0], variance);
}

// A mean of squares needs no guard against being negative.
static bool remove_variance_guard(Rewriter *rewriter, Node *node) {
    uint32_t axes;
    return node_computes(node, FUNCTION_RELU) && value_is_fusable(node->inputs[0]) &&
           squared(match_mean(node->inputs[0], 1, &axes)) &&
           rewrite_replace(rewriter, node->outputs[0], node->inputs[0]);
}

// A parameter for each group becomes one for each channel.
static Value *emit_per_channel(Rewriter *rewriter, const Value *parameter, int64_t groups,
                               int64_t channels) {
    const double *given = constant_numbers(rewriter, parameter, groups);
    double *numbers = ARENA_ARRAY(rewriter->scratch, double, (size_t)channels);
    for (int64_t i = 0; i < channels; i++) numbers[i] = given[i / (channels / groups)];
    return emit_numbers(rewriter, parameter->shape.type, 1, &channels, numbers);
}

// The groups are made to look like channels, normalised one by one, and put back.
static bool fuse_group_normalization(Rewriter *rewriter, Node *reshape) {
    const Node *norm = sole_producer_of(reshape->inputs[0], "InstanceNormalization");
    const Node *grouping = norm ? sole_producer_of(norm->inputs[0], "Reshape") : NULL;
    if (!grouping || !norm->inputs[1]->constant || !norm->inputs[2]->constant) return false;
    Value *x = grouping->inputs[0], *result = reshape->outputs[0];
    const Shape *grouped = &norm->outputs[0]->shape;
    if (x->shape.rank < 3 || grouped->rank < 3 || !shape_same_dims(&x->shape, &result->shape) ||
        !dim_equal(grouped->dims[0], x->shape.dims[0]) || !value_is_fusable(x))
        return false;
    Dim groups = grouped->dims[1], channels = x->shape.dims[1];
    if (!dim_is_integer(groups) || !dim_is_integer(channels) || groups.number < 1 ||
        channels.number < 1 || channels.number > MAX_PARAMETERS || channels.number % groups.number)
        return false;

    GroupNormalization attributes = *(const GroupNormalization *)norm->attributes;
    attributes.groups = groups.number;
    Value *scale = emit_per_channel(rewriter, norm->inputs[1], groups.number, channels.number);
    Value *bias = emit_per_channel(rewriter, norm->inputs[2], groups.number, channels.number);
    return rewrite_fuse(
        rewriter, result,
        emit_with(&rewriter->builder, VALUES(x, scale, bias), "GroupNormalization", &attributes));
}

// ---- Softmax ----

// Matches sum(exp(x - max(x))) along one axis, and gives that difference and its exponential.
static Value *match_exponential_sum(const Value *sum, const Value **shifted, const Value **powers,
                                    int *axis) {
    uint32_t sum_axes, max_axes;
    *powers = reduced_data(sole_producer_of(sum, "ReduceSum"), &sum_axes);
    const Node *exponential = function_of(*powers, FUNCTION_EXP);
    const Node *shift = exponential ? function_of(exponential->inputs[0], FUNCTION_SUB) : NULL;
    if (!shift ||
        reduced_data(sole_producer_of(shift->inputs[1], "ReduceMax"), &max_axes) !=
            shift->inputs[0] ||
        max_axes != sum_axes || __builtin_popcount(sum_axes) != 1)
        return NULL;
    *shifted = shift->outputs[0];
    *axis = __builtin_ctz(sum_axes);
    return shift->inputs[0];
}

// powers / sum, or shifted - log(sum)
static bool fuse_softmax(Rewriter *rewriter, Node *node) {
    bool is_logarithm = node_is(node, "Sub");
    const Value *sum = node->inputs[1], *shifted, *powers;
    if (is_logarithm) {
        const Node *logarithm = sole_function_of(sum, FUNCTION_LOG);
        sum = logarithm ? logarithm->inputs[0] : NULL;
    }
    int axis;
    Value *x = match_exponential_sum(sum, &shifted, &powers, &axis);
    if (!x || node->inputs[0] != (is_logarithm ? shifted : powers) ||
        shifted->use_count + powers->use_count != 3)
        return false;
    return rewrite_fuse(rewriter, node->outputs[0],
                        emit(&rewriter->builder, VALUES(x), "%s axis=%d",
                             is_logarithm ? "LogSoftmax" : "Softmax", axis));
}

const Rule normalization_rules[] = {
    {"spell_variance", STAGE_SPELLING, "Sub", spell_variance},
    {"spell_variance", STAGE_SPELLING, NULL, remove_variance_guard},
    {"fuse_normalization", STAGE_PATTERN, "Div", fuse_normalization},
    {"fuse_normalization", STAGE_PATTERN, "Mul", fuse_normalization},
    {"fuse_normalization", STAGE_PATTERN, "Add", fuse_distributed_normalization},
    {"fuse_group_normalization", STAGE_PATTERN, "Reshape", fuse_group_normalization},
    {"fuse_softmax", STAGE_PATTERN, "Div", fuse_softmax},
    {"fuse_softmax", STAGE_PATTERN, "Sub", fuse_softmax},
    {0},
};
