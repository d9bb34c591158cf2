// MaxPool and AveragePool over one or two spatial axes.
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

static Status bind(const BindCall *call, Error *error) {
    if (call->inputs[0].tensor.rank > 4) return binder_use_reference(call, error);
    const Pooling *pooling = call->attributes;
    Image image = image_resolve(&call->inputs[0], &pooling->window, NULL);
    image.input = arrange_dense_axis(call->binder, &image.input, 1);
    binder_allocate(call->binder, &call->outputs[0], order_channels_last(image.result.rank).axes);

    Pool *step = BINDER_STEP(call->binder, "pool", run, Pool);
    *step = (Pool){.kernels = cpu_of(call)->kernels->sliding, .pooling = pooling};
    image_rows_describe(&step->rows, &image);
    binder_link(call->binder, (void *)&step->rows.input, &image.input);
    binder_link(call->binder, (void *)&step->rows.output, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_pooling[] = {
    {"MaxPool", cpu_accepts_floats, NULL, {bind}},
    {"AveragePool", cpu_accepts_floats, NULL, {bind}},
    {0},
};
