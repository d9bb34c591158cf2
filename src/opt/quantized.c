// Rules that keep quantised tensors in bytes, and quantised weights at their size.
#include "opt/quantized.h"

#include <string.h>

bool converts_bytes(const Node *node) {
    ElementType precision = ((const Quantize *)node->attributes)->precision;
    TypeSet types = TYPE_BIT(node->inputs[0]->shape.type) | TYPE_BIT(node->outputs[0]->shape.type);
    return (types & TYPES_BYTE) && (types & TYPE_BIT(SARD_FLOAT32)) &&
           node->inputs[QUANTIZE_SCALE]->shape.type == SARD_FLOAT32 &&
           (!precision || precision == SARD_FLOAT32);
}

static bool is_single(const Value *value) {
    return !value || (value->shape.rank >= 0 && value->shape.rank <= 1 &&
                      dim_is(shape_count(&value->shape), 1));
}

static bool has_one_scale(const Node *node) {
    return is_single(node->inputs[QUANTIZE_SCALE]) && is_single(node->inputs[QUANTIZE_ZERO]);
}

bool converts_bytes_at_one_scale(const Node *node) {
    return converts_bytes(node) && has_one_scale(node);
}

Node *dequantizer_of(const Value *value) {
    Node *node = producer_of(value, "DequantizeLinear");
    return node && converts_bytes_at_one_scale(node) ? node : NULL;
}

Value *emit_zero_point(Rewriter *rewriter, const Node *quantizer) {
    Value *zero = quantizer->inputs[QUANTIZE_ZERO];
    return zero ? zero : emit_scalar(&rewriter->builder, quantizer->outputs[0]->shape.type, 0);
}

// ---- Between DequantizeLinear and QuantizeLinear ----

// The bounds keep every product with the scale a normal float.
bool quantizer_undoes(const Node *quantizer, const Node *dequantizer) {
    if (!dequantizer || quantizer->outputs[0]->shape.type != dequantizer->inputs[0]->shape.type)
        return false;
    double scales[2], zeros[2] = {0, 0};
    const Node *nodes[] = {quantizer, dequantizer};
    for (int i = 0; i < 2; i++) {
        const Value *zero = nodes[i]->inputs[QUANTIZE_ZERO];
        if (!constant_scalar(nodes[i]->inputs[QUANTIZE_SCALE], &scales[i]) ||
            (zero && !constant_scalar(zero, &zeros[i])))
            return false;
    }
    return scales[0] == scales[1] && zeros[0] == zeros[1] && scales[0] > 1e-30 && scales[0] < 1e30;
}

// Whether each of the node's results is one of the elements of its first input.
static bool only_selects(const Node *node) {
    if (node_is(node, "MaxPool")) return !node->outputs[1];
    return node->output_count == 1 && (node->entry->view || node_is(node, "Gather"));
}

static bool cancel_quantization(Rewriter *rewriter, Node *node) {
    Value *input = node->inputs[0];
    if (!converts_bytes_at_one_scale(node) || !input->producer) return false;
    if (quantizer_undoes(node, dequantizer_of(input)))
        return rewrite_replace(rewriter, node->outputs[0], input->producer->inputs[0]);
    Node *selector = input->producer;
    if (input->use_count != 1 || !only_selects(selector) ||
        !quantizer_undoes(node, dequantizer_of(selector->inputs[0])))
        return false;
    return rewrite_replace(rewriter, node->outputs[0],
                           emit_like(rewriter, selector, selector->inputs[0]->producer->inputs[0]));
}

static bool concatenate_bytes(Rewriter *rewriter, Node *node) {
    Node *concat = sole_producer_of(node->inputs[0], "Concat");
    if (!concat || !converts_bytes_at_one_scale(node)) return false;
    for (int i = 0; i < concat->input_count; i++)
        if (!dequantizer_of(concat->inputs[i])) return false;
    Value **parts = ARENA_ARRAY(rewriter->scratch, Value *, (size_t)concat->input_count);
    for (int i = 0; i < concat->input_count; i++)
        parts[i] = emit_like(rewriter, node, concat->inputs[i]);
    return rewrite_replace(rewriter, node->outputs[0],
                           emit_with(&rewriter->builder, (Values){parts, concat->input_count},
                                     "Concat", concat->attributes));
}

static bool fuse_requantization(Rewriter *rewriter, Node *node) {
    if (!converts_bytes_at_one_scale(node)) return false;
    Requantize requantize = {0};
    Value *value = node->inputs[0];
    const Formula *formula =
        value->use_count == 1 && value->producer ? node_formula(value->producer) : NULL;
    if (formula && activation_is_common(formula)) {
        requantize.activation = *formula;
        value = value->producer->inputs[0];
    }
    Value *operands[2] = {value, NULL};
    for (Function function = FUNCTION_ADD; function <= FUNCTION_MUL; function++) {
        Node *binary = sole_function_of(value, function);
        if (!binary) continue;
        requantize.function = function;
        for (int i = 0; i < 2; i++) operands[i] = binary->inputs[i];
    }
    Value *inputs[REQUANTIZE_INPUT_COUNT] = {node->inputs[QUANTIZE_SCALE]};
    for (int i = 0; i < 2 && operands[i]; i++) {
        const Node *source = dequantizer_of(operands[i]);
        if (!source) return false;
        for (int j = 0; j < 3; j++)
            inputs[(i ? REQUANTIZE_SECOND : REQUANTIZE_FIRST) + j] = source->inputs[j];
    }
    inputs[REQUANTIZE_OUTPUT_SCALE + 1] = emit_zero_point(rewriter, node);
    return rewrite_fuse(rewriter, node->outputs[0],
                        emit_with(&rewriter->builder, (Values){inputs, REQUANTIZE_INPUT_COUNT},
                                  "Requantize", &requantize));
}

// The bytes that the value is a function of, element by element.
static Value *looked_up_by(Value *value) {
    const Node *look_up = producer_of(value, "LookUp");
    return look_up && look_up->inputs[1]->constant ? look_up->inputs[0] : value;
}

// What the value is for each of those bytes.
static Value *emit_table_of(Rewriter *rewriter, Value *value) {
    if (looked_up_by(value) != value) return value->producer->inputs[1];
    Value *table = emit_blank(rewriter, value->shape.type, 1, (int64_t[]){BYTE_VALUES});
    for (int i = 0; i < BYTE_VALUES; i++) ((uint8_t *)table->constant->tensor.data)[i] = (uint8_t)i;
    return table;
}

// A chain of arithmetic on one tensor of bytes, such as x * sigmoid(x), is worked out beforehand.
static bool tabulate(Rewriter *rewriter, Node *node) {
    Value *first = node->inputs[REQUANTIZE_FIRST], *second = node->inputs[REQUANTIZE_SECOND];
    if (second && looked_up_by(second) != looked_up_by(first)) return false;
    Value *inputs[REQUANTIZE_INPUT_COUNT];
    for (int i = 0; i < REQUANTIZE_INPUT_COUNT; i++) {
        inputs[i] = node->inputs[i];
        bool is_parameter = inputs[i] && i != REQUANTIZE_FIRST && i != REQUANTIZE_SECOND;
        if (is_parameter && !inputs[i]->constant) return false;
    }
    inputs[REQUANTIZE_FIRST] = emit_table_of(rewriter, first);
    if (second) inputs[REQUANTIZE_SECOND] = emit_table_of(rewriter, second);
    Builder *builder = &rewriter->builder;
    Value *table = emit_with(builder, (Values){inputs, REQUANTIZE_INPUT_COUNT}, "Requantize",
                             node->attributes);
    Value *result = emit(builder, VALUES(looked_up_by(first), table), "LookUp");
    if (!builder->status) rewrite_fold(rewriter, table->producer);
    return rewrite_fuse(rewriter, node->outputs[0], result);
}

// ---- Weights ----

static Node *weight_dequantizer_of(const Value *value) {
    Node *node = producer_of(value, "DequantizeLinear");
    for (int i = 0; node && i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant) return NULL;
    return node && value->shape.rank != RANK_UNKNOWN &&
                   node->inputs[0]->shape.rank == value->shape.rank
               ? node
               : NULL;
}

// Only the rows that are looked up in a table are dequantised.
static bool gather_before_dequantizing(Rewriter *rewriter, Node *gather) {
    Node *source = weight_dequantizer_of(gather->inputs[0]);
    if (!source || !has_one_scale(source)) return false;
    return rewrite_replace(
        rewriter, gather->outputs[0],
        emit_like(rewriter, source, emit_like(rewriter, gather, source->inputs[0])));
}

static bool transpose_before_dequantizing(Rewriter *rewriter, Node *transpose) {
    Node *source = weight_dequantizer_of(transpose->inputs[0]);
    int permutation[MAX_RANK], rank = transpose->inputs[0]->shape.rank;
    if (!source || rank < 2 || !node_permutation(transpose, permutation)) return false;
    Quantize quantize = *(const Quantize *)source->attributes;
    for (int i = 0, axis = axis_wrap(quantize.axis, rank); i < rank; i++)
        if (permutation[i] == axis) quantize.axis = i;
    Value *inputs[3];
    for (int i = 0; i < 3; i++) {
        inputs[i] = source->inputs[i];
        if (inputs[i] && inputs[i]->shape.rank == rank)
            inputs[i] = emit_transposed_constant(rewriter, inputs[i], permutation, rank);
    }
    return rewrite_replace(
        rewriter, transpose->outputs[0],
        emit_with(&rewriter->builder, (Values){inputs, 3}, "DequantizeLinear", &quantize));
}

// Packs the columns of a matrix of small integers as MatMulNBits wants them, made unsigned.
static Value *emit_packed_columns(Rewriter *rewriter, Value *matrix, int64_t padded_depth) {
    const Tensor *tensor = &matrix->constant->tensor;
    const uint8_t *fields = datum_data(matrix->constant);
    int64_t bits = element_infos[tensor->type].bits, columns = tensor->dims[1],
            size = divide_up(padded_depth * bits, 8);
    int top = type_in(tensor->type, TYPES_SIGNED) << (bits - 1), mask = (1 << bits) - 1;
    Value *packed = emit_blank(rewriter, SARD_UINT8, 2, (int64_t[]){columns, size});
    uint8_t *bytes = memset(packed->constant->tensor.data, 0, (size_t)(columns * size));
    for (int64_t first = 0; first < columns; first += CACHE_LINE)
        for (int64_t k = 0; k < tensor->dims[0]; k++)
            for (int64_t column = first; column < minimum(first + CACHE_LINE, columns); column++)
                bytes[column * size + k * bits / 8] |=
                    (uint8_t)(((fields[k * columns + column] + top) & mask) << k * bits % 8);
    return packed;
}

// Weights with a scale for each block of a column are what MatMulNBits multiplies.
static bool multiply_blocks(Rewriter *rewriter, Node *node) {
    const MatMul *matmul = node->attributes;
    Node *source = weight_dequantizer_of(node->inputs[MATMUL_B]);
    if (!source || source->outputs[0]->use_count != 1 || matmul->transpose_b ||
        matmul->alpha != 1 || matmul->activation.function || node->inputs[MATMUL_BIAS] ||
        node->inputs[MATMUL_RESIDUAL])
        return false;
    const Quantize *quantize = source->attributes;
    Value *weights = source->inputs[0], *scales = source->inputs[QUANTIZE_SCALE],
          *zeros = source->inputs[QUANTIZE_ZERO];
    const Tensor *tensor = &weights->constant->tensor;
    int64_t size = quantize->block_size, bits = element_infos[tensor->type].bits;
    if (tensor->rank != 2 || scales->shape.rank != 2 || axis_wrap(quantize->axis, 2) != 0 ||
        size < 16 || (size & (size - 1)) || size > tensor->dims[0] || tensor->count == 0 ||
        !type_in(tensor->type, TYPES_INTEGER) || bits > 8 || scales->shape.type != SARD_FLOAT32 ||
        node->outputs[0]->shape.type != SARD_FLOAT32)
        return false;

    int64_t blocks = divide_up(tensor->dims[0], size);
    MatMulNBits product = {tensor->dims[0], tensor->dims[1], bits, size, 0, 0};
    if (zeros) {
        zeros = emit_packed_columns(rewriter, zeros, blocks);
    } else if (type_in(tensor->type, TYPES_UNSIGNED)) {
        zeros = emit_blank(rewriter, SARD_UINT8, 2,
                           (int64_t[]){product.columns, divide_up(blocks * bits, 8)});
        memset(zeros->constant->tensor.data, 0, tensor_bytes(&zeros->constant->tensor));
    }
    Values inputs =
        VALUES(node->inputs[MATMUL_A], emit_packed_columns(rewriter, weights, blocks * size),
               emit_transposed_constant(rewriter, scales, (int[]){1, 0}, 2), zeros);
    return rewrite_fuse(rewriter, node->outputs[0],
                        emit_with(&rewriter->builder, inputs, "MatMulNBits", &product));
}

// An int32 constant is a bias, which the products want as floats.
static bool fold_biases(Rewriter *rewriter, Node *node) {
    return node->inputs[0]->shape.type == SARD_INT32 && rewrite_fold(rewriter, node);
}

const Rule quantized_rules[] = {
    {"fold_dequantization", STAGE_INTEGER, "DequantizeLinear", fold_biases},
    {"dequantize_last", STAGE_INTEGER | STAGE_FLOAT, "Gather", gather_before_dequantizing},
    {"dequantize_last", STAGE_INTEGER | STAGE_FLOAT, "Transpose", transpose_before_dequantizing},
    {"multiply_blocks", STAGE_INTEGER | STAGE_FLOAT, "MatMul", multiply_blocks},
    {"keep_bytes", STAGE_INTEGER, "QuantizeLinear", cancel_quantization},
    {"keep_bytes", STAGE_INTEGER, "QuantizeLinear", concatenate_bytes},
    {"fuse_requantization", STAGE_INTEGER, "QuantizeLinear", fuse_requantization},
    {"tabulate_bytes", STAGE_INTEGER, "Requantize", tabulate},
    {"fold_dequantization", STAGE_DEQUANTIZE, "DequantizeLinear", rewrite_fold},
    {0},
};
