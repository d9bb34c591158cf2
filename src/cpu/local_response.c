// LRN, along the dense channels of each pixel.
#include "cpu/backend.h"
#include "ops/normalization.h"

#include <string.h>

typedef struct {
    const Kernels *kernels;
    const LocalResponse *local;
    const float *input;
    float *output;
    int64_t pixels, channels, input_stride;
    int64_t before, after; // The neighbours that count, as far as there can be any.
} Responses;

// Raises a row to the power beta, with `spare` as long. The usual power is two square roots.
static void raise_row(const Responses *step, float *row, float *spare) {
    const MapKernels *map = step->kernels->map;
    bool is_usual = step->local->beta == 0.75f;
    if (is_usual) {
        map_pair(map, FUNCTION_SQRT, row, NULL, row, step->channels);
        map_pair(map, FUNCTION_SQRT, row, NULL, spare, step->channels);
    } else {
        map->fill(step->local->beta, spare, step->channels);
    }
    map_pair(map, is_usual ? FUNCTION_MUL : FUNCTION_POW, row, spare, row, step->channels);
}

static void respond(const void *arguments, Share share) {
    const Responses *step = arguments;
    const LocalResponse *local = step->local;
    const RowKernels *rows = step->kernels->rows;
    int64_t channels = step->channels, span = step->before + 1 + step->after;
    float *sums = (float *)share.scratch, *padded = sums + channels,
          *squares = padded + step->before;
    memset(padded, 0, (size_t)(channels + span - 1) * sizeof(float));
    for (int64_t pixel = share.first; pixel < share.end; pixel++) {
        const float *input = step->input + pixel * step->input_stride;
        map_pair(step->kernels->map, FUNCTION_MUL, input, input, squares, channels);
        rows->reduce_columns(REDUCE_SUM, padded, span, 1, sums, channels);
        rows->normalize(sums, 0, local->alpha / (float)local->size, NULL, NULL, local->bias, sums,
                        channels);
        raise_row(step, sums, squares);
        map_pair(step->kernels->map, FUNCTION_DIV, input, sums, step->output + pixel * channels,
                 channels);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Responses *step = arguments;
    cpu_parallel(context, step->pixels, 4 * step->channels, respond, step);
    return SARD_OK;
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    const LocalResponse *local = call->attributes;
    Binder *binder = call->binder;
    Operand *output = &call->outputs[0];
    Order order = order_channels_last(output->tensor.rank);
    int64_t channels = output->tensor.dims[1], stride;
    Operand input = arrange_rows(binder, &call->inputs[0], &order, 1, &stride);
    binder_allocate(binder, output, order.axes);

    Responses *step = BINDER_STEP(binder, "local response", run, Responses);
    *step = (Responses){.kernels = cpu_of(call)->kernels,
                        .local = local,
                        .pixels = output->tensor.count / channels,
                        .channels = channels,
                        .input_stride = stride,
                        .before = minimum((local->size - 1) / 2, channels),
                        .after = minimum(local->size / 2, channels)};
    binder_need_scratch(binder,
                        (size_t)(2 * channels + step->before + step->after) * sizeof(float));
    binder_link(binder, (void *)&step->input, &input);
    binder_link(binder, (void *)&step->output, output);
    return SARD_OK;
}

const CpuOperator cpu_local_response[] = {{"LRN", cpu_accepts_floats, NULL, {bind}}, {0}};
