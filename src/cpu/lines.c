#include "cpu/lines.h"

enum {
    STRIP = 64,
    SHORT_LINE = 32, // Up to this length, a dense line costs more to sum up than to transpose.
    FEW_LINES = 4,
    LONGEST_COPY = 256,
};

static bool goes_by_rows(const LineStep *step) {
    return step->inner == 1 && (step->length > SHORT_LINE || step->outer <= FEW_LINES);
}

static void work_on_rows(const void *arguments, Share share) {
    const LineStep *step = arguments;
    for (int64_t line = share.first; line < share.end; line++)
        step->work->row(step, step->input + line * step->outer_stride, line);
}

// How many lines lie side by side.
static int64_t width_of(const LineStep *step) {
    return step->inner > 1 ? step->inner : step->outer;
}

static void work_on_strips(const void *arguments, Share share) {
    const LineStep *step = arguments;
    const GemmKernels *kernels = step->kernels->gemm;
    bool transposes = step->inner == 1;
    int64_t width = width_of(step), strips = divide_up(width, STRIP);
    for (int64_t index = share.first; index < share.end; index++) {
        int64_t outer = index / strips, column = index % strips * STRIP;
        int64_t count = minimum(width - column, STRIP), first = outer * width + column;
        int64_t across = transposes ? step->outer_stride : 1;
        const float *input = step->input + outer * step->outer_stride + column * across;
        Strip strip = {(float *)input, step->inner, first, count};
        if (transposes || step->work->rereads) {
            strip = (Strip){(float *)share.scratch, STRIP, first, count};
            kernels->copy(&(Matrix){(const char *)input, step->length, count, step->inner, across},
                          strip.numbers, STRIP);
        }
        step->work->strip(step, strip);
        if (!step->work->rewrites) continue;
        if (transposes)
            kernels->copy(&(Matrix){share.scratch, count, step->length, 1, STRIP},
                          (float *)step->output + first * step->length, step->length);
        else
            kernels->copy(&(Matrix){share.scratch, step->length, count, STRIP, 1},
                          (float *)step->output + outer * step->length * width + column, width);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const LineStep *step = arguments;
    int64_t cost = step->length * (1 + step->work->rereads + 2 * step->work->rewrites);
    int64_t width = width_of(step), lines = step->outer * step->inner;
    if (goes_by_rows(step)) cpu_parallel(context, lines, cost, work_on_rows, step);
    else
        cpu_parallel(context, lines / width * divide_up(width, STRIP), cost * minimum(width, STRIP),
                     work_on_strips, step);
    return SARD_OK;
}

// Returns how many of the order's last axes are not outer, or -1 if the line's do not lie together.
static int split_sizes(const Tensor *input, const Order *order, uint32_t axes, LineStep *step) {
    int dense_axes = 0;
    step->outer = step->length = step->inner = 1;
    for (int i = 0; i < input->rank; i++) {
        int64_t size = input->dims[order->axes[i]];
        bool is_along = axes >> order->axes[i] & 1;
        if (is_along && size > 1 && step->inner > 1) return -1;
        *(is_along ? &step->length : step->length > 1 ? &step->inner : &step->outer) *= size;
        dense_axes += step->length > 1;
    }
    return dense_axes;
}

void lines_bind(Binder *binder, const LineWork *work, const void *attributes, const Operand *input,
                uint32_t axes, Operand *output) {
    const Tensor *tensor = &input->tensor;
    LineStep lines = {.kernels = ((const Cpu *)binder_backend(binder))->kernels,
                      .work = work,
                      .attributes = attributes};
    Order order = order_with_last(tensor, 0);
    int dense_axes = split_sizes(tensor, &order, axes, &lines);
    if (dense_axes < 0 || (work->rereads && lines.length > LONGEST_COPY)) {
        order = order_with_last(tensor, axes);
        dense_axes = split_sizes(tensor, &order, axes, &lines);
    }
    Operand arranged = arrange_rows(binder, input, &order, dense_axes, &lines.outer_stride);
    allocate_reduced(binder, output, tensor, work->rewrites ? 0 : axes, &order);

    LineStep *step = BINDER_STEP(binder, work->name, run, LineStep);
    *step = lines;
    if (!goes_by_rows(step))
        binder_need_scratch(binder,
                            (size_t)minimum(lines.length, LONGEST_COPY) * STRIP * sizeof(float));
    binder_link(binder, (void *)&step->input, &arranged);
    binder_link(binder, (void *)&step->output, output);
    binder_count_operations(binder, (work->rewrites ? 5.0 : 1.0) * (double)tensor->count);
}
