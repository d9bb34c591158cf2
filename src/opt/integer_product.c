// Rules that make MatMulInteger and ConvInteger of products between dequantised bytes, and give
// them what follows: a scale, a bias, a residual, an activation, and the quantisation of the
// result.
#include "opt/quantized.h"

// With more terms than this, a sum of products of bytes might not fit 32 bits.
enum { MAX_EXACT_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

// The DequantizeLinear of constant bytes with one scale, or one for each position along the axis.
static Node *weights_dequantizer_of(const Value *weights, int axis) {
    Node *node = producer_of(weights, "DequantizeLinear");
    if (!node || !converts_bytes(node) || !node->inputs[0]->constant) return NULL;
    const Tensor *bytes = &node->inputs[0]->constant->tensor;
    if (bytes->count == 0 || bytes->count / bytes->dims[axis] > MAX_EXACT_DEPTH) return NULL;
    const Quantize *quantize = node->attributes;
    bool along_axis = quantize->block_size == 0 && node->inputs[QUANTIZE_SCALE]->shape.rank == 1 &&
                      axis_wrap(quantize->axis, bytes->rank) == axis;
    return along_axis || converts_bytes_at_one_scale(node) ? node : NULL;
}

static Value *emit_product_of(Rewriter *rewriter, Value *a, Value *b) {
    return emit(&rewriter->builder, VALUES(a, b), "Mul");
}

static bool multiply_integers(Rewriter *rewriter, Node *node) {
    bool is_conv = node_is(node, "Conv");
    const MatMul *matmul = node->attributes;
    int rank = node->inputs[1]->shape.rank;
    if (is_conv ? rank < 3 : (rank != 2 || matmul->alpha != 1)) return false;
    Node *input = dequantizer_of(node->inputs[0]);
    Node *weights = weights_dequantizer_of(node->inputs[1], !is_conv && !matmul->transpose_b);
    const Formula *activation =
        is_conv ? &((const Conv *)node->attributes)->activation : &matmul->activation;
    if (!input || !weights || node->inputs[MATMUL_RESIDUAL] ||
        activation->function != FUNCTION_IDENTITY)
        return false;

    Value *scale =
        emit_product_of(rewriter, input->inputs[QUANTIZE_SCALE], weights->inputs[QUANTIZE_SCALE]);
    Values inputs = VALUES(input->inputs[0], weights->inputs[0], input->inputs[QUANTIZE_ZERO],
                           weights->inputs[QUANTIZE_ZERO], scale, node->inputs[MATMUL_BIAS]);
    return rewrite_fuse(rewriter, node->outputs[0],
                        emit_with(&rewriter->builder, inputs,
                                  is_conv ? "ConvInteger" : "MatMulInteger", node->attributes));
}

// ---- What follows ----

// The integer product that gives the value to one consumer, if it has no activation, and none of
// its inputs from `first_free` on.
static Node *open_from(const Value *value, int first_free) {
    Node *node = value->use_count == 1 ? value->producer : NULL;
    if (!node_is(node, "MatMulInteger") && !node_is(node, "ConvInteger")) return NULL;
    for (int i = first_free; i < INTEGER_INPUT_COUNT; i++)
        if (node->inputs[i]) return NULL;
    bool is_last = first_free == INTEGER_OUTPUT_SCALE;
    return is_last || integer_product_activation(node)->function == FUNCTION_IDENTITY ? node : NULL;
}

static Node *scaled_from(const Value *value, int first_free) {
    return value->shape.type == SARD_FLOAT32 ? open_from(value, first_free) : NULL;
}

// A vector from a value that broadcasts along the product's channels alone, or NULL.
static Value *emit_per_channel(Rewriter *rewriter, const Node *product, Value *value) {
    const Shape *result = &product->outputs[0]->shape, *shape = &value->shape;
    const Shape *weights = &product->inputs[INTEGER_WEIGHTS]->shape;
    bool is_conv = node_is(product, "ConvInteger");
    int least_rank = (int)maximum(result->rank, is_conv ? weights->rank : 1);
    if (weights->rank < 2 || shape->rank == RANK_UNKNOWN || shape->rank > least_rank) return NULL;
    Dim channels =
        is_conv ? weights->dims[0]
                : dim_from_end(weights, 1 + ((const MatMul *)product->attributes)->transpose_b);
    if (!shape_varies_only_at(shape, is_conv ? weights->rank - 1 : 1, channels)) return NULL;
    return shape->rank <= 1 ? value : emit_reshape(rewriter, value, (int64_t[]){-1}, 1);
}

static bool fuse_scale(Rewriter *rewriter, Node *mul) {
    for (int side = 0; side < 2; side++) {
        Value *value = mul->inputs[side];
        Node *cast =
            value->shape.type == SARD_FLOAT32 ? sole_function_of(value, FUNCTION_CAST) : NULL;
        Node *product =
            cast ? open_from(cast->inputs[0], INTEGER_SCALE) : scaled_from(value, INTEGER_BIAS);
        Value *scale = product ? emit_per_channel(rewriter, product, mul->inputs[!side]) : NULL;
        if (!scale) continue;
        if (cast) rewrite_replace(rewriter, value, cast->inputs[0]);
        else scale = emit_product_of(rewriter, product->inputs[INTEGER_SCALE], scale);
        rewrite_input(rewriter, product, INTEGER_SCALE, scale);
        return rewrite_absorb(rewriter, product, mul);
    }
    return false;
}

// After attention under a mask, the batch and the length are only known to broadcast.
static bool can_be_residual(const Node *product, const Shape *addend) {
    const Shape *result = &product->outputs[0]->shape;
    if (shape_same_dims(result, addend)) return true;
    return node_is(product, "MatMulInteger") && result->rank >= 2 && addend->rank == result->rank &&
           dim_equal(dim_from_end(result, 1), dim_from_end(addend, 1)) &&
           !shape_is_repeated_in(result, addend) && !shape_is_repeated_in(addend, result);
}

static bool fuse_addend(Rewriter *rewriter, Node *add) {
    for (int side = 0; side < 2; side++) {
        Value *value = add->inputs[side], *addend = add->inputs[!side];
        Node *product = scaled_from(value, INTEGER_RESIDUAL);
        if (!product) continue;
        Value *bias =
            product->inputs[INTEGER_BIAS] ? NULL : emit_per_channel(rewriter, product, addend);
        if (!bias && !can_be_residual(product, &addend->shape)) continue;
        rewrite_input(rewriter, product, bias ? INTEGER_BIAS : INTEGER_RESIDUAL,
                      bias ? bias : addend);
        return rewrite_absorb(rewriter, product, add);
    }
    return false;
}

static bool fuse_activation(Rewriter *rewriter, Node *node) {
    const Formula *formula = node_formula(node);
    if (!formula || !activation_is_common(formula)) return false;
    Node *product = scaled_from(node->inputs[0], INTEGER_RESIDUAL + 1);
    if (!product || integer_product_activation(product)->function != FUNCTION_IDENTITY)
        return false;
    rewrite_attributes(rewriter, product);
    *integer_product_activation(product) = *formula;
    return rewrite_absorb(rewriter, product, node);
}

static bool fuse_quantization(Rewriter *rewriter, Node *node) {
    Node *product = scaled_from(node->inputs[0], INTEGER_OUTPUT_SCALE);
    if (!product || !converts_bytes_at_one_scale(node)) return false;
    rewrite_input(rewriter, product, INTEGER_OUTPUT_SCALE, node->inputs[QUANTIZE_SCALE]);
    rewrite_input(rewriter, product, INTEGER_OUTPUT_ZERO, emit_zero_point(rewriter, node));
    return rewrite_absorb(rewriter, product, node);
}

const Rule integer_product_rules[] = {
    {"multiply_integers", STAGE_INTEGER, "MatMul", multiply_integers},
    {"multiply_integers", STAGE_INTEGER, "Conv", multiply_integers},
    {"fuse_integer_epilogue", STAGE_INTEGER, "Mul", fuse_scale},
    {"fuse_integer_epilogue", STAGE_INTEGER, "Add", fuse_addend},
    {"fuse_integer_epilogue", STAGE_INTEGER, NULL, fuse_activation},
    {"fuse_integer_epilogue", STAGE_INTEGER, "QuantizeLinear", fuse_quantization},
    {0},
};
