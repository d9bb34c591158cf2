// MaxPool and AveragePool.
#include "cpu/image.h"
#include "ops/pool.h"

enum { FEW_CHANNELS = 8, WIDE_WINDOW = 4 };

typedef struct {
    const SlidingKernels *kernels;
    const Pooling *pooling;
    ImageRows rows;
} Pool;

static void pool_rows(const void *arguments, Share share) {
    const Pool *step = arguments;
    const WindowAxis *down = &step->rows.down;
    for (int64_t index = share.first; index < share.end; index++) {
        TapRange taps;
        SlidingRow row = image_row(&step->rows, index, &taps);
        bool count_padding = step->pooling->count_include_pad;
        if (count_padding)
            taps = taps_within(down, index % down->output, -down->pad_before,
                               down->input + down->pad_after);
        if (step->pooling->kind == POOLING_MAX) step->kernels->max_pool(&row);
        else step->kernels->average_pool(&row, taps.end - taps.first, count_padding);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const ImageRows *rows = &((const Pool *)arguments)->rows;
    cpu_parallel(context, image_row_count(rows), image_row_cost(rows), pool_rows, arguments);
    return SARD_OK;
}

static void add_step(const BindCall *call, const Image *image, const Operand *output) {
    Pool *step = BINDER_STEP(call->binder, "pool", run, Pool);
    *step = (Pool){.kernels = cpu_of(call)->kernels->sliding, .pooling = call->attributes};
    image_rows_describe(&step->rows, image);
    binder_link(call->binder, (void *)&step->rows.input, &image->input);
    binder_link(call->binder, (void *)&step->rows.output, output);
}

// One axis of a dense operand, with those after it in memory as the channels.
static Operand bind_axis(const BindCall *call, const Operand *input, const Order *order, int axis,
                         WindowAxis window) {
    enum { ENOUGH_ROWS = 16 };
    static const WindowAxis single = {1, 1, 1, 1, 1, 0, 0};
    Tensor pooled = input->tensor;
    pooled.dims[axis] = window.output;
    Operand output = binder_temporary(call->binder, SARD_FLOAT32, pooled.rank, pooled.dims);
    tensor_set_order(&output.tensor, order->axes);

    // Threads share the rows, so with few of them the window goes down the image and not across.
    int64_t inner = input->tensor.strides[axis], outer = input->tensor.count / window.input / inner;
    bool goes_down = outer < ENOUGH_ROWS && inner > 4 * PANEL;
    Image image = {.input = *input, .spatial = 2, .axes = {single, single}};
    image.axes[!goes_down] = window;
    int64_t dims[] = {outer, inner, image.axes[0].input, image.axes[1].input};
    image.input.tensor = tensor_dense(SARD_FLOAT32, 4, dims, NULL);
    tensor_set_order(&image.input.tensor, order_channels_last(4).axes);
    add_step(call, &image, &output);
    return output;
}

// Both kinds of pooling can go axis by axis. An axis with too little after it in memory to fill a
// vector is first made the slowest.
static void bind_by_axes(const BindCall *call, const Image *image) {
    Operand current = image->input;
    for (int i = 0; i < image->spatial; i++) {
        int axis = 2 + i;
        Order order = order_with_last(&current.tensor, 0);
        Tensor dense = current.tensor;
        tensor_set_order(&dense, order.axes);
        if (dense.strides[axis] < FEW_CHANNELS) order = order_with_last(&dense, ~(1u << axis));
        current = binder_arrange(call->binder, &current, order.axes);
        current = bind_axis(call, &current, &order, axis, image->axes[i]);
    }
    call->outputs[0] = current;
}

static Status bind(const BindCall *call, Error *error) {
    const Tensor *input = &call->inputs[0].tensor;
    if (input->count == 0) return binder_use_reference(call, error);
    Image image =
        image_resolve(&call->inputs[0], &((const Pooling *)call->attributes)->window, NULL);
    bool is_wide = image.spatial == 2 &&
                   image.axes[0].kernel >= WIDE_WINDOW * image.axes[0].stride &&
                   image.axes[1].kernel >= WIDE_WINDOW * image.axes[1].stride;
    if (image.spatial > 2 || is_wide || input->dims[1] < FEW_CHANNELS) {
        bind_by_axes(call, &image);
        return SARD_OK;
    }
    binder_allocate(call->binder, &call->outputs[0], order_channels_last(input->rank).axes);
    image.input = arrange_dense_axis(call->binder, &image.input, 1);
    add_step(call, &image, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_pooling[] = {
    {"MaxPool", cpu_accepts_floats, NULL, {bind}},
    {"AveragePool", cpu_accepts_floats, NULL, {bind}},
    {0},
};
