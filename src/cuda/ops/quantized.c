// Quantising, its reverse, and products with weights of a few bits.
#include "ops/quantized.h"

#include "cuda/ops/product.h"

static QuantizeArguments *launch_elementwise(const BindCall *call, const char *function,
                                             const char *types, const Operand *input) {
    Binder *binder = call->binder;
    const Operand *output = cuda_allocate_like(call, 0, &input->tensor);
    const ElementInfo *range =
        &element_infos[is_present(output) ? output->tensor.type : SARD_UINT8];
    DeviceCode code = {"quantized.cuh", function, .checks = false};
    QuantizeArguments *arguments = CUDA_LAUNCH(
        binder, &code, cuda_each(binder, input->tensor.count), QuantizeArguments, "%s", types);
    *arguments = (QuantizeArguments){.count = input->tensor.count,
                                     .minimum = (float)range->lowest,
                                     .maximum = (float)range->highest};
    cuda_link(binder, &arguments->input, input);
    cuda_link(binder, &arguments->output, output);
    return arguments;
}

// With one scale the order of the elements does not matter, so an image stays channels-last.
static Operand arrange_input(const BindCall *call, bool has_one_scale) {
    int order[MAX_RANK];
    const Operand *output = &call->outputs[0];
    if (has_one_scale && is_present(output))
        tensor_get_order(&cuda_allocate_like(call, 0, &call->inputs[0].tensor)->tensor, order);
    return binder_arrange(call->binder, &call->inputs[0],
                          has_one_scale && is_present(output) ? order : NULL);
}

static Status bind_linear(const BindCall *call, Error *error) {
    (void)error;
    const Quantize *quantize = call->attributes;
    Binder *binder = call->binder;
    Operand scale = binder_arrange(binder, &call->inputs[QUANTIZE_SCALE], NULL);
    Operand zero = binder_arrange(binder, &call->inputs[QUANTIZE_ZERO], NULL);
    Operand input = arrange_input(call, scale.tensor.count == 1);
    bool quantizes = node_is(call->node, "QuantizeLinear");
    Label types = {""};
    cuda_spell(&types, "%s, %s, ", type_of(&input), type_of(&scale));
    if (quantizes)
        cuda_spell(&types, "%s, ",
                   quantize->precision ? cuda_type_name(quantize->precision) : type_of(&scale));
    cuda_spell(&types, "%s", type_of(&call->outputs[0]));
    QuantizeArguments *arguments =
        launch_elementwise(call, quantizes ? "quantize" : "dequantize", types.text, &input);
    ScaleLayout layout = scale_layout(quantize, &input.tensor, &scale.tensor);
    arguments->length = layout.length;
    arguments->inner = layout.inner;
    arguments->block = layout.block;
    arguments->outer_stride = layout.outer_stride;
    arguments->block_stride = layout.block_stride;
    arguments->inner_stride = layout.inner_stride;
    cuda_link(binder, &arguments->scale, &scale);
    cuda_link(binder, &arguments->zero, &zero);
    return SARD_OK;
}

static bool accepts_quantize(const Node *node) {
    ElementType type = node->outputs[0]->shape.type,
                precision = ((const Quantize *)node->attributes)->precision;
    return type_in(type, TYPES_INTEGER) && element_size(type) <= 2 &&
           type_in(node->inputs[QUANTIZE_SCALE]->shape.type, TYPES_FLOAT) &&
           cuda_type_name(precision);
}

static bool accepts_dequantize(const Node *node) {
    return type_in(node->inputs[QUANTIZE_INPUT]->shape.type, TYPES_INTEGER);
}

static Status bind_dynamic(const BindCall *call, Error *error) {
    (void)error;
    Binder *binder = call->binder;
    Operand input = arrange_input(call, true), ends[2];
    Tensor single = input.tensor;
    for (int i = 0; i < single.rank; i++) single.dims[i] = 1;
    for (int i = 0; i < 2; i++) {
        ends[i] = cuda_temporary(binder, SARD_FLOAT32, &single, NULL);
        cuda_bind_reduction(binder, i ? "Highest<float>" : "Lowest<float>", &input,
                            (1u << single.rank) - 1, &ends[i]);
    }
    QuantizeArguments *arguments =
        launch_elementwise(call, "quantize_dynamically", type_of(&input), &input);
    cuda_link(binder, &arguments->lowest, &ends[0]);
    cuda_link(binder, &arguments->highest, &ends[1]);
    cuda_link(binder, &arguments->scale, cuda_allocate(call, 1, NULL));
    cuda_link(binder, &arguments->zero, cuda_allocate(call, 2, NULL));
    return SARD_OK;
}

// ---- MatMulNBits ----

// The weights must be constants, since the kernels read them early.
static bool accepts_packed(const Node *node) {
    const MatMulNBits *packed = node->attributes;
    for (int i = NBITS_B; i <= NBITS_ZEROS; i++)
        if (node->inputs[i] &&
            (!node->inputs[i]->constant || node->inputs[i]->constant->tensor.count == 0))
            return false;
    return !node->inputs[NBITS_GROUPS] && maximum(packed->depth, packed->columns) <= 1 << 30;
}

static PackedArguments *launch_packed(const BindCall *call, const char *function, Geometry geometry,
                                      const char *before, const char *after) {
    const MatMulNBits *packed = call->attributes;
    Binder *binder = call->binder;
    DeviceCode code = {"quantized.cuh", function, .checks = false};
    PackedArguments *arguments =
        CUDA_LAUNCH(binder, &code, geometry, PackedArguments, "%s%s, %s, %d, %s", before,
                    type_of(&call->inputs[NBITS_SCALES]), type_of(&call->inputs[NBITS_ZEROS]),
                    (int)packed->bits, after);
    *arguments = (PackedArguments){.blocks = divide_up(packed->depth, packed->block_size),
                                   .columns = (int)packed->columns,
                                   .depth = (int)packed->depth,
                                   .block_shift = __builtin_ctzll((uint64_t)packed->block_size)};
    cuda_link(binder, &arguments->weights, &call->inputs[NBITS_B]);
    cuda_link(binder, &arguments->scales, &call->inputs[NBITS_SCALES]);
    cuda_link(binder, &arguments->zeros, &call->inputs[NBITS_ZEROS]);
    return arguments;
}

static void bind_few_packed_rows(const BindCall *call, const Product *product) {
    Binder *binder = call->binder;
    Operand input = cuda_arrange(binder, &product->input, product->input.tensor.type, NULL);
    int rows = (int)input.tensor.dims[0];
    Label before = {""}, after = cuda_finish_type(product);
    cuda_spell(&before, "%s, ", type_of(&input));
    cuda_spell(&after, ", %d", rows > 2 ? FEW_ROWS : rows);
    Geometry geometry = cuda_warp_per_column(product->output.tensor.dims[1]);
    if (rows == 1) geometry.resident = 8; // Each thread has few bytes on their way.
    PackedArguments *arguments =
        launch_packed(call, "packed_product", geometry, before.text, after.text);
    arguments->rows = rows;
    arguments->input_stride = input.tensor.strides[0];
    cuda_link(binder, &arguments->input, &input);
    cuda_link_epilogue(binder, &arguments->epilogue, product);
    binder_count_operations(binder, 2.0 * (double)input.tensor.count * arguments->columns);
}

// With more than a few rows, the weights are unpacked for each run and go to the tensor cores.
static Status bind_packed(const BindCall *call, Error *error) {
    const MatMulNBits *packed = call->attributes;
    Binder *binder = call->binder;
    const Operand *output = cuda_allocate(call, 0, NULL);
    int64_t rows = output->tensor.count / packed->columns;
    Product product = {
        .input = cuda_reshape(binder, &call->inputs[NBITS_A], 2, (int64_t[]){rows, packed->depth}),
        .output = cuda_reshape(binder, output, 2, (int64_t[]){rows, packed->columns}),
        .ending = {.alpha = 1, .bias = binder_arrange(binder, &call->inputs[NBITS_BIAS], NULL)}};
    if (rows <= FEW_ROWS && packed->depth % LANES == 0) {
        bind_few_packed_rows(call, &product);
        return SARD_OK;
    }
    ElementType type = product_type(cuda_backend(call->backend), product.input.tensor.type);
    product.weights =
        binder_temporary(binder, type, 2, (int64_t[]){packed->columns, packed->depth});
    PackedArguments *arguments = launch_packed(
        call, "unpack_weights", cuda_each(binder, product.weights.tensor.count / LANES), "",
        cuda_type_name(type));
    cuda_link(binder, &arguments->epilogue.output, &product.weights);
    operand_move_axis_last(&product.weights, 0);
    return cuda_bind_product(binder, &product, type, error);
}

const GpuOperator gpu_quantized_operators[] = {
    {BINDS(bind_linear), .name = "QuantizeLinear", .accepts = accepts_quantize,
     .types = TYPES_MIXED},
    {BINDS(bind_linear), .name = "DequantizeLinear", .accepts = accepts_dequantize,
     .types = TYPES_MIXED},
    {BINDS(bind_dynamic), .name = "DynamicQuantizeLinear"},
    {BINDS(bind_packed), .name = "MatMulNBits", .accepts = accepts_packed, .types = TYPES_PRODUCT},
    {.name = NULL},
};
