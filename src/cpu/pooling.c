// MaxPool and AveragePool over up to three spatial axes.
#include "cpu/image.h"
#include "ops/pool.h"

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

// A dense, channels-last operand as images of another size.
static Image regrouped(const Operand *operand, int64_t images, WindowAxis down, WindowAxis across) {
    Image image = {.input = *operand, .spatial = 2, .axes = {down, across}};
    int64_t dims[] = {images, operand->tensor.dims[1], down.input, across.input};
    image.input.tensor = tensor_dense(SARD_FLOAT32, 4, dims, NULL);
    tensor_set_order(&image.input.tensor, order_channels_last(4).axes);
    return image;
}

// Both kinds of pooling can go axis by axis: first within each plane, and then across the planes.
static void bind_volume(const BindCall *call, const Image *volume, const Order *order) {
    const WindowAxis *axes = volume->axes;
    int64_t images = volume->result.dims[0], plane = axes[1].output * axes[2].output;
    Operand input = binder_arrange(call->binder, &volume->input, order->axes);
    Operand planes =
        binder_temporary(call->binder, SARD_FLOAT32, 4,
                         (int64_t[]){images, volume->result.dims[1], axes[0].input, plane});
    Image within = regrouped(&input, images * axes[0].input, axes[1], axes[2]);
    Image across = regrouped(&planes, images, axes[0], (WindowAxis){plane, plane, 1, 1, 1, 0, 0});
    add_step(call, &within, &planes);
    add_step(call, &across, &call->outputs[0]);
}

static Status bind(const BindCall *call, Error *error) {
    const Tensor *input = &call->inputs[0].tensor;
    if (input->rank > 5 || (input->rank == 5 && input->count == 0))
        return binder_use_reference(call, error);
    Image image =
        image_resolve(&call->inputs[0], &((const Pooling *)call->attributes)->window, NULL);
    Order order = order_channels_last(input->rank);
    binder_allocate(call->binder, &call->outputs[0], order.axes);
    if (image.spatial == 3) {
        bind_volume(call, &image, &order);
        return SARD_OK;
    }
    image.input = arrange_dense_axis(call->binder, &image.input, 1);
    add_step(call, &image, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_pooling[] = {
    {"MaxPool", cpu_accepts_floats, NULL, {bind}},
    {"AveragePool", cpu_accepts_floats, NULL, {bind}},
    {0},
};
