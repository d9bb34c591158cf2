// Rules that let a device whose strength is in floats run quantised graphs at its usual speed.
#include "opt/quantized.h"

// Quantising and dequantising alike is a function of floats, which a product can apply.
static bool fuse_byte_rounding(Rewriter *rewriter, Node *dequantizer) {
    Node *quantizer = producer_of(dequantizer->inputs[0], "QuantizeLinear");
    double scale, zero = 0;
    if (!quantizer || !converts_bytes_at_one_scale(quantizer) ||
        !converts_bytes_at_one_scale(dequantizer) || !quantizer_undoes(quantizer, dequantizer))
        return false;
    constant_scalar(quantizer->inputs[QUANTIZE_SCALE], &scale);
    constant_scalar(quantizer->inputs[QUANTIZE_ZERO], &zero);
    double lowest = element_infos[quantizer->outputs[0]->shape.type].lowest - zero;
    Value *input = quantizer->inputs[0];
    if (input->constant) return false;
    const Node *relu = lowest == 0 ? function_of(input, FUNCTION_RELU) : NULL;
    return rewrite_fuse(rewriter, dequantizer->outputs[0],
                        emit_unary(rewriter, relu ? relu->inputs[0] : input,
                                   (Formula){FUNCTION_BYTE_ROUND, (float)scale, (float)lowest}));
}

// The DynamicQuantizeLinear whose three results these are, if its rounding may be skipped.
static Node *dynamic_quantizer_of(const Rewriter *rewriter, const Value *bytes, const Value *scale,
                                  const Value *zero) {
    Node *node = producer_of(bytes, "DynamicQuantizeLinear");
    return node && rewriter->options->narrow_products && node->outputs[0] == bytes &&
                   node->outputs[1] == scale && zero && node->outputs[2] == zero
               ? node
               : NULL;
}

static bool skip_dynamic_pair(Rewriter *rewriter, Node *node) {
    Node *quantizer = dynamic_quantizer_of(rewriter, node->inputs[0], node->inputs[QUANTIZE_SCALE],
                                           node->inputs[QUANTIZE_ZERO]);
    return quantizer && node->outputs[0]->shape.type == SARD_FLOAT32 &&
           rewrite_replace(rewriter, node->outputs[0], quantizer->inputs[0]);
}

// Whether a constant has one element, or for a matrix one for each column, as the scale has.
static bool suits_weights(const Value *value, const Value *scale, const Node *product) {
    const Shape *weights = &product->inputs[INTEGER_WEIGHTS]->shape;
    if (!value->constant || value->shape.rank > 1 ||
        value->constant->tensor.count != scale->constant->tensor.count)
        return false;
    return value->constant->tensor.count == 1 ||
           (node_is(product, "MatMulInteger") && dim_equal(value->shape.dims[0], weights->dims[1]));
}

static bool multiply_as_floats(Rewriter *rewriter, Node *mul, Node *product, Value *input_scale,
                               Value *scale) {
    Value *const *inputs = product->inputs;
    Value *weights = inputs[INTEGER_WEIGHTS], *zero = inputs[INTEGER_WEIGHTS_ZERO];
    Node *quantizer = dynamic_quantizer_of(rewriter, inputs[INTEGER_INPUT], input_scale,
                                           inputs[INTEGER_INPUT_ZERO]);
    bool is_conv = node_is(product, "ConvInteger");
    if (!quantizer || !weights->constant || !scale->constant || inputs[INTEGER_SCALE] ||
        (!is_conv &&
         (weights->shape.rank != 2 || ((const MatMul *)product->attributes)->transpose_b)) ||
        !suits_weights(scale, scale, product) || (zero && !suits_weights(zero, scale, product)))
        return false;
    Builder *builder = &rewriter->builder;
    Value *floats = emit(builder, VALUES(weights, scale, zero), "DequantizeLinear axis=1");
    return rewrite_fuse(rewriter, mul->outputs[0],
                        emit_with(builder, VALUES(quantizer->inputs[0], floats),
                                  is_conv ? "Conv" : "MatMul", product->attributes));
}

// Cast(integer product) * (the input's scale * the weights' scale)
static bool skip_dynamic_product(Rewriter *rewriter, Node *mul) {
    for (int order = 0; order < 4 && mul->outputs[0]->shape.type == SARD_FLOAT32; order++) {
        Node *cast = sole_function_of(mul->inputs[order / 2], FUNCTION_CAST);
        Node *scales = function_of(mul->inputs[!(order / 2)], FUNCTION_MUL);
        Node *product = cast ? sole_producer_of(cast->inputs[0], "MatMulInteger") : NULL;
        if (cast && !product) product = sole_producer_of(cast->inputs[0], "ConvInteger");
        if (product && scales &&
            multiply_as_floats(rewriter, mul, product, scales->inputs[order % 2],
                               scales->inputs[!(order % 2)]))
            return true;
    }
    return false;
}

const Rule float_product_rules[] = {
    {"fuse_byte_rounding", STAGE_FLOAT, "DequantizeLinear", fuse_byte_rounding},
    {"skip_dynamic_rounding", STAGE_FLOAT, "DequantizeLinear", skip_dynamic_pair},
    {"skip_dynamic_rounding", STAGE_FLOAT, "Mul", skip_dynamic_product},
    {0},
};
