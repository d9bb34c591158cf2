// MatMulInteger, ConvInteger and MaxPool on bytes. Constant weights are packed once, and others
// in a step of their own.
#include "cpu/image.h"
#include "cpu/packing.h"
#include "cpu/quantized_gemm.h"
#include "ops/pool.h"

#include <inttypes.h>

// ---- Weights ----

static bool is_convolution(const Node *node) { return node_is(node, "ConvInteger"); }

static int64_t group_count(const Node *node) {
    return is_convolution(node) ? ((const Conv *)node->attributes)->group : 1;
}

static bool is_depthwise(const Node *node, const Tensor *weights) {
    return group_count(node) > 1 && weights->dims[0] == group_count(node) && weights->dims[1] == 1;
}

// The weights are dense, but for the last two axes of a matrix product's.
static BytePacking packing_of(const Cpu *cpu, const Node *node, const Tensor *weights) {
    BytePacking packing = {cpu->kernels->bytes,
                           {weights->data, weights->type == SARD_INT8, .taps = 1},
                           .count = group_count(node)};
    ByteMatrix *matrix = &packing.first;
    int across = 0, down = 1;
    if (is_convolution(node)) {
        matrix->taps = count_from(weights, 2);
        matrix->tap_stride = 1;
    } else {
        bool transposed = ((const MatMul *)node->attributes)->transpose_b;
        across = weights->rank - 1 - transposed;
        down = weights->rank - 2 + transposed;
        packing.count = count_before(weights, weights->rank - 2);
    }
    matrix->columns = weights->dims[across] / group_count(node);
    matrix->column_stride = weights->strides[across];
    matrix->channels = weights->dims[down];
    matrix->channel_stride = weights->strides[down];
    packing.stride = matrix->columns * matrix->channels * matrix->taps;
    return packing;
}

static void fill_panels(const Filling *filling) {
    BytePacking packing =
        packing_of(filling->cpu, filling->node, &filling->weight->constant->tensor);
    packing.panels = filling->target;
    byte_packing_run(&packing, filling->cpu->backend.threads);
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const Value *value = node->inputs[INTEGER_WEIGHTS];
    Tensor weights;
    // Weights of a wrong shape are left for binding to refuse.
    if (!value_is_constant(value) || !shape_to_tensor(&value->shape, &weights) ||
        weights.count == 0 || weights.dims[0] % group_count(node) != 0 ||
        is_depthwise(node, &weights))
        return SARD_OK;
    BytePacking packing = packing_of(cpu, node, &weights);
    Label name = {""};
    label_append(
        &name, "%" PRId64 " byte panels with runs, of columns %" PRId64 " apart, %" PRId64 " taps",
        packing.count, packing.first.column_stride, packing.first.taps);
    return cpu_pack(cpu, graph, node, INTEGER_WEIGHTS,
                    &(Packing){name.text, byte_packing_size(&packing), fill_panels}, error);
}

static Status run_packing(const void *packing, const StepContext *context, Error *error) {
    (void)error;
    byte_packing_run(packing, context->threads);
    return SARD_OK;
}

static Operand bind_panels(const BindCall *call, ByteGemm *gemm) {
    Operand weights = call->inputs[INTEGER_WEIGHTS];
    bool packed = call->node->inputs[INTEGER_WEIGHTS]->packing != NULL;
    if (!packed) weights = binder_arrange(call->binder, &weights, NULL);
    BytePacking packing = packing_of(cpu_of(call), call->node, &weights.tensor);
    gemm->kernel = packing.kernels->multiply;
    gemm->is_product = true;
    gemm->weight_stride = byte_panel_size(&packing.first);
    if (packed) return weights;

    Operand panels = binder_temporary(call->binder, SARD_UINT8, 1,
                                      (int64_t[]){(int64_t)byte_packing_size(&packing)});
    BytePacking *step = BINDER_STEP(call->binder, "pack bytes", run_packing, BytePacking);
    *step = packing;
    binder_link(call->binder, (void *)&step->first.bytes, &weights);
    binder_link(call->binder, (void *)&step->panels, &panels);
    return panels;
}

// ---- What both products share ----

static bool accepts_product(const Node *node) {
    const Value *zeros = node->inputs[INTEGER_WEIGHTS_ZERO];
    bool has_vector_of_zeros = is_single_or_absent(zeros) || zeros->shape.rank == 1;
    return node->inputs[INTEGER_WEIGHTS]->shape.rank >= 2 + is_convolution(node) &&
           is_single_or_absent(node->inputs[INTEGER_INPUT_ZERO]) && has_vector_of_zeros &&
           activation_is_common(integer_product_activation(node));
}

static void link_per_column(Binder *binder, PerColumn *site, const Operand *operand) {
    site->stride = operand->tensor.count > 1 ? operand->tensor.strides[0] : 0;
    binder_link(binder, (void *)&site->data, operand);
}

// The output is laid out in the order, with the last axis as its columns.
static Status bind_product(const BindCall *call, ByteGemm *given, const Operand *weights,
                           const int *order, Error *error) {
    Binder *binder = call->binder;
    const Operand *inputs = call->inputs;
    const Tensor *result = &call->outputs[0].tensor;
    Operand input = inputs[INTEGER_INPUT], residual = inputs[INTEGER_RESIDUAL];
    if (tensor_is_present(&residual.tensor)) {
        residual.tensor.data = NULL;
        tensor_broadcast(&residual.tensor, result->rank, result->dims);
        residual = binder_arrange(binder, &residual, order);
    }
    TRY(byte_image_stage(call, &given->image, &input, &inputs[INTEGER_INPUT_ZERO], error));
    binder_allocate(binder, &call->outputs[0], order);

    ByteGemm *gemm =
        byte_gemm_bind(call, given->is_product ? "int8 gemm" : "int8 depthwise", given);
    gemm->input_quantization.is_signed = inputs[INTEGER_INPUT].tensor.type == SARD_INT8;
    gemm->signed_weights = inputs[INTEGER_WEIGHTS].tensor.type == SARD_INT8;
    gemm->activation = *integer_product_activation(call->node);
    binder_link(binder, (void *)&gemm->input, &input);
    binder_link(binder, (void *)&gemm->input_quantization.zero, &inputs[INTEGER_INPUT_ZERO]);
    binder_link(binder, (void *)&gemm->weights, weights);
    binder_link(binder, (void *)&gemm->residual, &residual);
    link_per_column(binder, &gemm->weight_zeros, &inputs[INTEGER_WEIGHTS_ZERO]);
    link_per_column(binder, &gemm->scales, &inputs[INTEGER_SCALE]);
    link_per_column(binder, &gemm->biases, &inputs[INTEGER_BIAS]);
    quantization_link(binder, &gemm->output_quantization, &inputs[INTEGER_OUTPUT_SCALE],
                      gemm->type);
    return SARD_OK;
}

static WindowAxis plain_axis(int64_t size) { return (WindowAxis){size, size, 1, 1, 1, 0, 0}; }

// ---- MatMulInteger ----

static Status bind_matmul(const BindCall *call, Error *error) {
    Tensor left = call->inputs[INTEGER_INPUT].tensor, product = call->outputs[0].tensor;
    const Tensor *right = &call->inputs[INTEGER_WEIGHTS].tensor;
    int64_t depth = left.dims[left.rank - 1], columns = product.dims[product.rank - 1];

    // The left as [batches..., rows, depth], with the result's batches and rows.
    int rank = (int)maximum(left.rank, right->rank);
    int64_t dims[MAX_RANK];
    for (int i = 0; i < rank - 2; i++) dims[i] = product.dims[i];
    dims[rank - 2] = left.rank > 1 ? product.dims[rank - 2] : 1;
    dims[rank - 1] = depth;
    tensor_broadcast(&left, rank, dims);
    ByteGemm gemm = {.image = {rank - 1, .channel_stride = left.strides[rank - 1], .groups = 1,
                               .channels = depth, .padded_channels = round_up(depth, QUAD)},
                     .rows = right->rank > 2 ? dims[rank - 2] : product.count / columns,
                     .columns = columns};
    for (int i = 0; i < rank - 1; i++) {
        gemm.image.axes[i] = plain_axis(dims[i]);
        gemm.image.strides[i] = left.strides[i];
    }
    gemm.batches = product.count / (gemm.rows * columns);
    if (right->rank > 2) {
        Tensor matrices = tensor_dense(right->type, right->rank - 2, right->dims, NULL);
        tensor_broadcast(&matrices, rank - 2, dims);
        gemm.weight_batches = arena_copy(binder_arena(call->binder), &matrices, 1, sizeof matrices);
    }
    Operand weights = bind_panels(call, &gemm);
    return bind_product(call, &gemm, &weights, NULL, error);
}

// ---- ConvInteger and MaxPool ----

// The channels come in groups for a product, and are otherwise read a panel's width at a time.
static ByteGemm gemm_over(const Image *image, int64_t groups, int64_t channel_step) {
    const Tensor *input = &image->input.tensor;
    int64_t channels = input->dims[1] / groups, filters = image->result.dims[1];
    ByteGemm gemm = {.image = {image->spatial + 1,
                               {plain_axis(input->dims[0])},
                               {input->strides[0]},
                               input->strides[1],
                               groups,
                               channels,
                               round_up(channels, channel_step)},
                     .batches = groups,
                     .rows = image->result.count / filters,
                     .columns = filters / groups};
    for (int i = 0; i < image->spatial; i++) {
        gemm.image.axes[i + 1] = image->axes[i];
        gemm.image.strides[i + 1] = input->strides[i + 2];
    }
    return gemm;
}

static Status bind_convolution(const BindCall *call, Error *error) {
    const Conv *conv = call->attributes;
    Operand weights = call->inputs[INTEGER_WEIGHTS];
    Image image = image_resolve(&call->inputs[0], &conv->window, &weights.tensor);
    bool depthwise = is_depthwise(call->node, &weights.tensor);
    ByteGemm gemm =
        depthwise ? gemm_over(&image, 1, BYTE_PANEL) : gemm_over(&image, conv->group, QUAD);
    if (depthwise) {
        Order filters_last;
        for (int i = 0; i < weights.tensor.rank; i++)
            filters_last.axes[i] = (i + 1) % weights.tensor.rank;
        weights = binder_arrange(call->binder, &weights, filters_last.axes);
        gemm.kernel = cpu_of(call)->kernels->bytes->depthwise;
        gemm.weight_stride = gemm.columns;
    } else {
        weights = bind_panels(call, &gemm);
    }
    return bind_product(call, &gemm, &weights, order_channels_last(image.result.rank).axes, error);
}

static bool accepts_pooling(const Node *node) {
    return type_in(node->inputs[0]->shape.type, TYPES_BYTE) && !node->outputs[1];
}

static Status bind_pooling(const BindCall *call, Error *error) {
    Image image =
        image_resolve(&call->inputs[0], &((const Pooling *)call->attributes)->window, NULL);
    ByteGemm gemm = gemm_over(&image, 1, BYTE_PANEL);
    gemm.kernel = cpu_of(call)->kernels->bytes->maximum;
    gemm.input_quantization.is_signed = gemm.output_quantization.is_signed =
        image.result.type == SARD_INT8;
    TRY(byte_image_stage(call, &gemm.image, &image.input, NULL, error));
    binder_allocate(call->binder, &call->outputs[0], order_channels_last(image.result.rank).axes);
    binder_link(call->binder, (void *)&byte_gemm_bind(call, "int8 pool", &gemm)->input,
                &image.input);
    return SARD_OK;
}

const CpuOperator cpu_quantized_products[] = {
    {"MatMulInteger", accepts_product, prepare, {bind_matmul}},
    {"ConvInteger", accepts_product, prepare, {bind_convolution}},
    {"MaxPool", accepts_pooling, NULL, {bind_pooling}},
    {0},
};
