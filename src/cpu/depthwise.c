// Depthwise convolution: one filter for each channel.
#include "cpu/convolution.h"
#include "cpu/packing.h"

typedef struct {
    const Kernels *kernels;
    ImageRows rows;
    const float *weights;
    Epilogue epilogue;
} Depthwise;

static bool accepts(const Node *node) {
    const Conv *conv = node->attributes;
    const Shape *weights = &node->inputs[CONV_WEIGHTS]->shape;
    return cpu_accepts_floats(node) && (weights->rank == 3 || weights->rank == 4) &&
           conv->group > 1 && dim_is(weights->dims[0], conv->group) && dim_is(weights->dims[1], 1);
}

// [tap][channel]
static void fill_taps(const Cpu *cpu, const Node *node, const Value *weights, void *target) {
    (void)node;
    const Tensor *tensor = &weights->constant->tensor;
    int64_t taps = count_from(tensor, 2), channels = tensor->dims[0];
    cpu->kernels->gemm->copy(&(Matrix){tensor->data, taps, channels, 1, taps}, target,
                             round_up(channels, PANEL));
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    if (!value_is_constant(node->inputs[CONV_WEIGHTS])) return SARD_OK;
    Tensor weights;
    shape_to_tensor(&node->inputs[CONV_WEIGHTS]->shape, &weights);
    Packing packing = {PACKING_TAPS, panels_size(count_from(&weights, 2), weights.dims[0]),
                       fill_taps};
    TRY(cpu_pack(cpu, graph, node, CONV_WEIGHTS, &packing, error));
    separable_offer_depthwise(node);
    return SARD_OK;
}

void depthwise_row(const Kernels *kernels, const SlidingRow *row, int64_t index, TapRange taps,
                   const float *weights, Epilogue epilogue) {
    if (epilogue.residual)
        epilogue.residual += index * row->across.output * epilogue.residual_stride;
    int64_t skipped = taps.first * row->across.kernel * round_up(row->channels, PANEL);
    kernels->sliding->depthwise(row, weights + skipped, &epilogue);
}

static void convolve_rows(const void *arguments, Share share) {
    const Depthwise *step = arguments;
    for (int64_t index = share.first; index < share.end; index++) {
        TapRange taps;
        SlidingRow row = image_row(&step->rows, index, &taps);
        depthwise_row(step->kernels, &row, index, taps, step->weights, step->epilogue);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const ImageRows *rows = &((const Depthwise *)arguments)->rows;
    cpu_parallel(context, image_row_count(rows), image_row_cost(rows), convolve_rows, arguments);
    return SARD_OK;
}

// Weights that come at run time are copied into the packed layout by a step.
static Operand packed_taps(const BindCall *call) {
    const Operand *weights = &call->inputs[CONV_WEIGHTS];
    if (call->node->inputs[CONV_WEIGHTS]->packing) return *weights;
    Tensor padded = weights->tensor;
    padded.dims[0] = round_up(padded.dims[0], PANEL);
    Operand whole = binder_temporary(call->binder, SARD_FLOAT32, padded.rank, padded.dims);
    tensor_set_order(&whole.tensor, order_with_last(&whole.tensor, 1).axes);
    Operand taps = operand_slice(&whole, 0, 0, weights->tensor.dims[0]);
    cpu_bind_copy(call->binder, weights, &taps);
    return taps;
}

static Status bind(const BindCall *call, Error *error) {
    Operand input = call->inputs[CONV_INPUT];
    if (input.deferred && separable_pays(call, NULL)) return separable_bind(call, NULL, error);
    TRY(binder_realize(call->binder, &input, error));
    const Conv *conv = call->attributes;
    Operand taps = packed_taps(call);
    const Operand *weights = &taps;
    Image image = image_resolve(&input, &conv->window, &weights->tensor);
    Order order = order_channels_last(image.result.rank);
    image.input = arrange_dense_axis(call->binder, &image.input, 1);
    Ending ending = ending_begin(call, &image.result, &order, &conv->activation);

    Depthwise *step = BINDER_STEP(call->binder, "depthwise", run, Depthwise);
    step->kernels = cpu_of(call)->kernels;
    image_rows_describe(&step->rows, &image);
    binder_link(call->binder, (void *)&step->rows.input, &image.input);
    binder_link(call->binder, (void *)&step->weights, weights);
    binder_count_operations(call->binder, 2.0 * (double)image.result.count *
                                              (double)count_from(&weights->tensor, 2));
    ending_finish(call, &ending, &conv->activation, &step->epilogue, &step->rows.output);
    return SARD_OK;
}

const CpuOperator cpu_depthwise[] = {{"Conv", accepts, prepare, {bind}}, {0}};
