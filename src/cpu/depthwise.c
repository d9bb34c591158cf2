// Depthwise convolution, with one filter for each channel, and its like with groups of a few.
#include "cpu/convolution.h"
#include "cpu/packing.h"

static int64_t last_or_one(Integers list) { return list.count ? list.items[list.count - 1] : 1; }

static bool accepts(const Node *node) {
    const Conv *conv = node->attributes;
    const Shape *weights = &node->inputs[CONV_WEIGHTS]->shape;
    if (!cpu_accepts_floats(node) || (weights->rank != 3 && weights->rank != 4) ||
        conv->group == 1 || !dim_is_integer(weights->dims[1]) ||
        !dim_equal(weights->dims[0], dim_multiply(dim_integer(conv->group), weights->dims[1])))
        return false;
    int64_t width = weights->dims[1].number;
    return width == 1 ||
           ((width == 4 || width == 8 || width == 16) &&
            dim_is(weights->dims[weights->rank - 1], 3) && last_or_one(conv->window.strides) <= 2 &&
            last_or_one(conv->window.dilations) == 1);
}

static Matrix taps_of(const Tensor *weights) {
    int64_t depth = count_from(weights, 1);
    return (Matrix){weights->data, depth, weights->dims[0], 1, depth};
}

static void fill_taps(const Filling *filling) {
    Matrix taps = taps_of(&filling->weight->constant->tensor);
    filling->cpu->kernels->gemm->pack(&taps, filling->target, taps.rows * PANEL);
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    if (!value_is_constant(node->inputs[CONV_WEIGHTS])) return SARD_OK;
    Tensor weights;
    shape_to_tensor(&node->inputs[CONV_WEIGHTS]->shape, &weights);
    Packing packing = {PACKING_TAPS, panels_size(count_from(&weights, 1), weights.dims[0]),
                       fill_taps};
    TRY(cpu_pack(cpu, graph, node, CONV_WEIGHTS, &packing, error));
    separable_offer_depthwise(node);
    return SARD_OK;
}

void depthwise_row(const Depthwise *depthwise, const SlidingRow *row, int64_t index, TapRange taps,
                   int64_t channel) {
    Epilogue epilogue = depthwise->epilogue;
    if (epilogue.bias) epilogue.bias += channel;
    if (epilogue.residual)
        epilogue.residual += index * row->across.output * epilogue.residual_stride + channel;
    int64_t width = row->across.kernel, depth = row->group * depthwise->rows.down.kernel * width;
    depthwise->kernels->sliding->depthwise(
        row, depthwise->panels + channel * depth + taps.first * width * PANEL, depth * PANEL,
        &epilogue);
}

static void convolve_rows(const void *arguments, Share share) {
    const Depthwise *step = arguments;
    for (int64_t index = share.first; index < share.end; index++) {
        TapRange taps;
        SlidingRow row = image_row(&step->rows, index, &taps);
        depthwise_row(step, &row, index, taps, 0);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const ImageRows *rows = &((const Depthwise *)arguments)->rows;
    cpu_parallel(context, image_row_count(rows), image_row_cost(rows), convolve_rows, arguments);
    return SARD_OK;
}

// Weights that come at run time are packed by a step.
static Operand packed_taps(const BindCall *call) {
    if (call->node->inputs[CONV_WEIGHTS]->packing) return call->inputs[CONV_WEIGHTS];
    Operand weights = binder_arrange(call->binder, &call->inputs[CONV_WEIGHTS], NULL);
    return gemm_bind_packing(call, &weights, taps_of(&weights.tensor), 1);
}

void depthwise_describe(Depthwise *depthwise, const BindCall *call, const Image *image,
                        const Operand *panels) {
    depthwise->kernels = cpu_of(call)->kernels;
    image_rows_describe(&depthwise->rows, image);
    depthwise->rows.first.group = call->inputs[CONV_WEIGHTS].tensor.dims[1];
    binder_link(call->binder, (void *)&depthwise->panels, panels);
    binder_count_operations(call->binder,
                            2.0 * (double)image->result.count *
                                (double)count_from(&call->inputs[CONV_WEIGHTS].tensor, 1));
}

static Status bind(const BindCall *call, Error *error) {
    Operand input = call->inputs[CONV_INPUT];
    if (input.deferred && separable_pays(call, NULL)) return separable_bind(call, NULL, error);
    TRY(binder_realize(call->binder, &input, error));
    const Conv *conv = call->attributes;
    Operand panels = packed_taps(call);
    Image image = image_resolve(&input, &conv->window, &call->inputs[CONV_WEIGHTS].tensor);
    Order order = order_channels_last(image.result.rank);
    image.input = arrange_dense_axis(call->binder, &image.input, 1);
    Ending ending = ending_begin(call, &image.result, &order, &conv->activation);

    Depthwise *step = BINDER_STEP(call->binder, "depthwise", run, Depthwise);
    depthwise_describe(step, call, &image, &panels);
    step->rows.first.output_stride = ending.product_stride;
    binder_link(call->binder, (void *)&step->rows.input, &image.input);
    ending_finish(call, &ending, &conv->activation, &step->epilogue, &step->rows.output);
    return SARD_OK;
}

const CpuOperator cpu_depthwise[] = {{"Conv", accepts, prepare, {bind}}, {0}};
