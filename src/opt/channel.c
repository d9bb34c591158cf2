// Rules that fold arithmetic with constants, one for each channel, into the weights and bias of the
// node before it. This is how a batch normalisation disappears.
#include "opt/product.h"

#include <math.h>
#include <string.h>

enum { MAX_CHANNELS = 1 << 22 };

// A node of the form weights * something + bias, with its inputs where a product has them.
typedef struct {
    Node *node;
    int64_t channels;
    int back;        // The channels' axis in its result, counted from the end.
    int weight_axis; // And in its weights.
} Linear;

static bool ends_in_scale_and_bias(const Node *node) {
    if (node_is(node, "ConvTranspose"))
        return ((const ConvTranspose *)node->attributes)->group == 1;
    return node_is(node, "GroupNormalization") || node_is(node, "InstanceNormalization");
}

static bool match_linear(const Value *value, Linear *linear) {
    Node *node = value->producer;
    if (!value_is_fusable(value) || value->use_count != 1) return false;
    if (!open_product_of(value) && !ends_in_scale_and_bias(node)) return false;

    const Shape *weights = &node->inputs[PRODUCT_WEIGHTS]->shape;
    int rank = node->inputs[PRODUCT_INPUT]->shape.rank;
    *linear = (Linear){node, 0, rank - 1, node_is(node, "ConvTranspose")};
    if (node_is(node, "MatMul")) {
        linear->back = 1;
        linear->weight_axis = weights->rank - 1 - ((MatMul *)node->attributes)->transpose_b;
        if (weights->rank < 2) return false;
    }
    if (linear->back < 1 || weights->rank <= linear->weight_axis) return false;
    Dim channels = weights->dims[linear->weight_axis];
    linear->channels = channels.number;
    return dim_is_integer(channels) && channels.number > 0 && channels.number <= MAX_CHANNELS;
}

// Whether the operand has one number for each channel, or one for all, and adds no axis.
static bool is_per_channel(const Linear *linear, const Value *operand) {
    int rank = linear->node->outputs[0]->shape.rank;
    return operand->shape.rank <= maximum(rank, linear->back) &&
           shape_varies_only_at(&operand->shape, linear->back, dim_integer(linear->channels));
}

static Value *residual_of(const Node *node) {
    return node->input_count > PRODUCT_RESIDUAL ? node->inputs[PRODUCT_RESIDUAL] : NULL;
}

static bool has_constant_bias(const Node *node) {
    const Value *bias = node->inputs[PRODUCT_BIAS];
    return !bias || bias->constant;
}

// Whether the numbers are finite, and stay so in that type.
static bool fit_in(ElementType type, const double *numbers, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(numbers[i]) <= element_infos[type].highest)) return false;
    return true;
}

static void set_bias(Rewriter *rewriter, const Linear *linear, const double *numbers) {
    ElementType type = linear->node->outputs[0]->shape.type;
    rewrite_input(rewriter, linear->node, PRODUCT_BIAS,
                  emit_numbers(rewriter, type, 1, &linear->channels, numbers));
}

static double *bias_numbers(Rewriter *rewriter, const Linear *linear) {
    const Value *bias = linear->node->inputs[PRODUCT_BIAS];
    return bias ? constant_numbers(rewriter, bias, linear->channels)
                : ARENA_ARRAY(rewriter->scratch, double, (size_t)linear->channels);
}

static bool add_to_bias(Rewriter *rewriter, const Linear *linear, Value *addend, double sign) {
    Node *node = linear->node;
    if (!node->inputs[PRODUCT_BIAS] && sign > 0 && addend->shape.rank == 1 &&
        dim_is(addend->shape.dims[0], linear->channels))
        return rewrite_input(rewriter, node, PRODUCT_BIAS, addend);
    if (!addend->constant || !has_constant_bias(node)) return false;
    double *bias = bias_numbers(rewriter, linear);
    const double *numbers = constant_numbers(rewriter, addend, linear->channels);
    for (int64_t i = 0; i < linear->channels; i++) bias[i] += sign * numbers[i];
    if (!fit_in(addend->shape.type, bias, linear->channels)) return false;
    set_bias(rewriter, linear, bias);
    return true;
}

static bool fuse_bias(Rewriter *rewriter, Node *node) {
    bool subtracts = node_is(node, "Sub");
    for (int side = 0; side <= !subtracts; side++) {
        Linear linear;
        Value *addend = node->inputs[!side];
        if (match_linear(node->inputs[side], &linear) && is_per_channel(&linear, addend) &&
            add_to_bias(rewriter, &linear, addend, subtracts ? -1 : 1))
            return rewrite_absorb(rewriter, linear.node, node);
    }
    return false;
}

// Each multiplies `count` weights, which may be unaligned, by factors that are `step` apart, and
// tells whether the results are all finite.
static bool scale_floats(const char *source, float *target, int64_t count, const float *factors,
                         int64_t step) {
    enum { LANES = 8 }; // Loops of a fixed length, for the compiler to vectorise.
    float checks[LANES] = {0}, block[LANES];
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        memcpy(block, source + done * (int64_t)sizeof(float), sizeof block);
        if (step)
            for (int i = 0; i < LANES; i++) block[i] *= factors[done + i];
        else
            for (int i = 0; i < LANES; i++) block[i] *= factors[0];
        for (int i = 0; i < LANES; i++) checks[i] += block[i] * 0; // NaN unless it is finite.
        memcpy(target + done, block, sizeof block);
    }
    for (; done < count; done++) {
        memcpy(block, source + done * (int64_t)sizeof(float), sizeof(float));
        target[done] = block[0] * factors[done * step];
        checks[0] += target[done] * 0;
    }
    for (int i = 1; i < LANES; i++) checks[0] += checks[i];
    return checks[0] == 0;
}

static bool scale_halves(ElementType type, const char *source, uint16_t *target, int64_t count,
                         const float *factors, int64_t step) {
    memcpy(target, source, (size_t)count * sizeof(uint16_t));
    for (int64_t i = 0; i < count; i++) {
        double scaled = small_float_decode(type, target[i]) * factors[i * step];
        if (!fit_in(type, &scaled, 1)) return false;
        target[i] = small_float_encode(type, scaled, false);
    }
    return true;
}

// A scaled copy of the weights, or NULL if that overflows. They are read where they lie.
static Datum *scaled_weights(Rewriter *rewriter, const Linear *linear, const double *numbers) {
    const Tensor *source = &linear->node->inputs[PRODUCT_WEIGHTS]->constant->tensor;
    if (source->count == 0) return NULL;
    Datum *copy = datum_like(rewriter->scratch, source, NULL);
    float *factors = ARENA_ARRAY(rewriter->scratch, float, (size_t)linear->channels);
    for (int64_t i = 0; i < linear->channels; i++) factors[i] = (float)numbers[i];

    // A run is the weights of one channel that lie together, or else one of every channel.
    int64_t inner = count_from(source, linear->weight_axis + 1), step = inner == 1;
    int64_t run = step ? linear->channels : inner;
    for (int64_t first = 0; first < source->count; first += run) {
        const char *from = (const char *)source->data + first * (int64_t)element_size(source->type);
        const float *own = factors + first / inner % linear->channels;
        void *to = copy->tensor.data;
        if (source->type == SARD_FLOAT32
                ? !scale_floats(from, (float *)to + first, run, own, step)
                : !scale_halves(source->type, from, (uint16_t *)to + first, run, own, step))
            return NULL;
    }
    return copy;
}

static bool scale_alpha(Rewriter *rewriter, Node *matmul, double factor) {
    float alpha = (float)(((const MatMul *)matmul->attributes)->alpha * factor);
    if (!isnormal(alpha)) return false;
    ((MatMul *)rewrite_attributes(rewriter, matmul))->alpha = alpha;
    return true;
}

static bool scale_weights(Rewriter *rewriter, const Linear *linear, const double *factors) {
    const Value *weights = linear->node->inputs[PRODUCT_WEIGHTS];
    if (!weights->constant || constant_is_shared(weights)) return false;
    Datum *scaled = scaled_weights(rewriter, linear, factors);
    return scaled && rewrite_input(rewriter, linear->node, PRODUCT_WEIGHTS,
                                   graph_add_constant(rewriter->graph, "", scaled));
}

static bool scale_linear(Rewriter *rewriter, const Linear *linear, const Value *scale,
                         bool divides) {
    Node *node = linear->node;
    double *factors = constant_numbers(rewriter, scale, linear->channels);
    double *bias = bias_numbers(rewriter, linear);
    for (int64_t i = 0; i < linear->channels; i++) {
        if (divides) factors[i] = 1 / factors[i];
        bias[i] *= factors[i];
    }
    if (!fit_in(SARD_FLOAT32, factors, linear->channels) ||
        !fit_in(scale->shape.type, bias, linear->channels))
        return false;
    bool is_alpha = node_is(node, "MatMul") && scale->constant->tensor.count == 1;
    if (is_alpha ? !scale_alpha(rewriter, node, factors[0])
                 : !scale_weights(rewriter, linear, factors))
        return false;
    if (node->inputs[PRODUCT_BIAS]) set_bias(rewriter, linear, bias);
    return true;
}

static bool fuse_scale(Rewriter *rewriter, Node *node) {
    bool divides = node_is(node, "Div");
    for (int side = 0; side <= !divides; side++) {
        Linear linear;
        const Value *scale = node->inputs[!side];
        if (scale->constant && match_linear(node->inputs[side], &linear) &&
            is_per_channel(&linear, scale) && !residual_of(linear.node) &&
            has_constant_bias(linear.node) && scale_linear(rewriter, &linear, scale, divides))
            return rewrite_absorb(rewriter, linear.node, node);
    }
    return false;
}

// A scalar factor of either operand of a MatMul.
static bool fuse_operand_scale(Rewriter *rewriter, Node *matmul) {
    for (int side = MATMUL_A; side <= MATMUL_B; side++) {
        Value *scaled = matmul->inputs[side], *operand;
        double factor;
        if (scaled->use_count == 1 && scalar_multiple(scaled, &operand, &factor) &&
            scale_alpha(rewriter, matmul, factor))
            return rewrite_input(rewriter, matmul, side, operand);
    }
    return false;
}

const Rule channel_rules[] = {
    {"fuse_bias", STAGE_LINEAR | STAGE_EPILOGUE, "Add", fuse_bias},
    {"fuse_bias", STAGE_LINEAR | STAGE_EPILOGUE, "Sub", fuse_bias},
    {"fuse_scale", STAGE_LINEAR, "Mul", fuse_scale},
    {"fuse_scale", STAGE_LINEAR, "Div", fuse_scale},
    {"fuse_scale", STAGE_LINEAR, "MatMul", fuse_operand_scale},
    {0},
};
