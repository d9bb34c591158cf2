// QuantizeLinear and DequantizeLinear as element-wise chains over which the scales are broadcast:
// for wider integers than bytes, and for scales that change every few elements.
#include "cpu/quantized.h"

enum { LIMIT = QUANTIZE_ZERO + 1, INPUT_COUNT };

static void reshape(Binder *binder, Operand *operand, int rank, const int64_t *dims) {
    if (!tensor_is_present(&operand->tensor) || tensor_reshape(&operand->tensor, rank, dims))
        return;
    *operand = binder_arrange(binder, operand, NULL);
    tensor_reshape(&operand->tensor, rank, dims);
}

// Shapes the scale and the zero point to broadcast over the input. With blocks, all three become
// [outer, blocks, block, inner]. False if the last block is short.
static bool align(const BindCall *call, Operand *inputs) {
    const Quantize *quantize = call->attributes;
    const Tensor *x = &call->inputs[QUANTIZE_INPUT].tensor;
    ScaleLayout layout = scale_layout(quantize, x, &inputs[QUANTIZE_SCALE].tensor);
    if (layout.length % layout.block != 0) return false;
    int64_t dims[MAX_RANK] = {layout.outer, layout.length / layout.block, layout.block,
                              layout.inner};
    int rank = 0;
    if (layout.inner_stride) {
        rank = 4;
        reshape(call->binder, &inputs[QUANTIZE_INPUT], rank, dims);
        dims[2] = 1;
    } else if (layout.length > 1) {
        rank = x->rank == 1 ? 1 : x->rank - axis_wrap(quantize->axis, x->rank);
        for (int i = 0; i < rank; i++) dims[i] = i ? 1 : layout.length;
    }
    reshape(call->binder, &inputs[QUANTIZE_SCALE], rank, dims);
    reshape(call->binder, &inputs[QUANTIZE_ZERO], rank, dims);
    return true;
}

static Operand known_float(Binder *binder, float number) {
    void *kept = arena_copy(binder_arena(binder), &number, 1, sizeof number);
    Tensor scalar = tensor_dense(SARD_FLOAT32, 0, NULL, kept);
    return binder_known(binder, &scalar);
}

static void bind_quantize(Binder *binder, Operand *inputs, Operand *output) {
    const ElementInfo *info = &element_infos[output->tensor.type];
    enum { QUOTIENT = INPUT_COUNT, ROUNDED, SUM, IS_ABOVE, RAISED, HELD };
    const Instruction chain[] = {
        {{.function = FUNCTION_DIV}, SARD_FLOAT32, {QUANTIZE_INPUT, QUANTIZE_SCALE}},
        {{.function = FUNCTION_ROUND}, SARD_FLOAT32, {QUOTIENT}},
        {{.function = FUNCTION_ADD}, SARD_FLOAT32, {ROUNDED, QUANTIZE_ZERO}},
        {{.function = FUNCTION_GREATER}, SARD_BOOL, {SUM, LIMIT}}, // Not so for NaN.
        {{.function = FUNCTION_WHERE}, SARD_FLOAT32, {IS_ABOVE, SUM, LIMIT}},
        {{FUNCTION_CLAMP, (float)info->lowest, (float)info->highest}, SARD_FLOAT32, {RAISED}},
        {{.function = FUNCTION_CAST}, output->tensor.type, {HELD}}};
    inputs[LIMIT] = known_float(binder, (float)info->lowest);
    cpu_bind_pointwise(binder, chain, COUNT_OF(chain), inputs, INPUT_COUNT, output);
}

static void bind_dequantize(Binder *binder, const Operand *inputs, Operand *output) {
    enum { NUMBER = QUANTIZE_ZERO + 1, CENTRED };
    static const Instruction chain[] = {
        {{.function = FUNCTION_CAST}, SARD_FLOAT32, {QUANTIZE_INPUT}},
        {{.function = FUNCTION_SUB}, SARD_FLOAT32, {NUMBER, QUANTIZE_ZERO}},
        {{.function = FUNCTION_MUL}, SARD_FLOAT32, {CENTRED, QUANTIZE_SCALE}}};
    cpu_bind_pointwise(binder, chain, COUNT_OF(chain), inputs, QUANTIZE_ZERO + 1, output);
}

Status quantized_chain_bind(const BindCall *call, Error *error) {
    Binder *binder = call->binder;
    Operand inputs[INPUT_COUNT], *zero = &inputs[QUANTIZE_ZERO], *output = &call->outputs[0];
    for (int i = 0; i <= QUANTIZE_ZERO; i++) inputs[i] = call->inputs[i];
    if (!align(call, inputs)) return binder_use_reference(call, error);
    *zero = tensor_is_present(&zero->tensor) ? cpu_bind_cast(binder, zero, SARD_FLOAT32)
                                             : known_float(binder, 0);
    Operand result = inputs[QUANTIZE_INPUT];
    result.tensor.type = output->tensor.type;
    if (output->tensor.type == SARD_FLOAT32) bind_dequantize(binder, inputs, &result);
    else bind_quantize(binder, inputs, &result);
    reshape(binder, &result, output->tensor.rank, output->tensor.dims);
    *output = result;
    return SARD_OK;
}

static bool accepts_quantize(const Node *node) {
    ElementType precision = ((const Quantize *)node->attributes)->precision;
    ElementType type = node->outputs[0]->shape.type;
    return node->inputs[QUANTIZE_INPUT]->shape.type == SARD_FLOAT32 &&
           node->inputs[QUANTIZE_SCALE]->shape.type == SARD_FLOAT32 &&
           (!precision || precision == SARD_FLOAT32) && type_fits_float(type);
}

// A float would round an int32 before its zero point is taken from it.
static bool accepts_dequantize(const Node *node) {
    return cpu_accepts_floats(node) && node->inputs[QUANTIZE_SCALE]->shape.type == SARD_FLOAT32 &&
           (node->inputs[QUANTIZE_INPUT]->shape.type != SARD_INT32 || !node->inputs[QUANTIZE_ZERO]);
}

const CpuOperator cpu_quantized_chains[] = {
    {"QuantizeLinear", accepts_quantize, NULL, {quantized_chain_bind}},
    {"DequantizeLinear", accepts_dequantize, NULL, {quantized_chain_bind}},
    {0},
};
