// DeformConv of images in one group: what the taps see is sampled into rows, for a matrix product.
#include "cpu/footprint.h"
#include "cpu/gemm.h"
#include "cpu/image.h"

// The rows of a whole image would be many times its size, so they are made in rounds.
enum { ROUND_FLOATS = 1 << 20, LEAST_ROWS = 96, MOST_ROUNDS = 4096 };

typedef struct {
    const BlendKernels *kernels;
    Tensor image;
    const float *offsets, *mask; // Channels-last. The mask may be NULL.
    float *rows;                 // [pixel, tap, channel]
    WindowAxis down, across;
    int64_t groups, first, count; // The groups of offsets, and this round's pixels.
} Sampling;

static void sample_taps(const Sampling *step, int64_t pixel, float *row, void *scratch) {
    static const GridSample linear = {INTERPOLATE_LINEAR, BEYOND_ZEROS, false};
    const WindowAxis *down = &step->down, *across = &step->across;
    int64_t channels = step->image.dims[1], members = channels / step->groups;
    int64_t line = pixel / across->output, start = line / down->output * step->image.strides[0];
    int64_t top = line % down->output * down->stride - down->pad_before;
    int64_t left = pixel % across->output * across->stride - across->pad_before;
    int64_t at = pixel * step->groups * down->kernel * across->kernel;
    for (int64_t channel = 0; channel < channels; channel += members)
        for (int64_t y = 0; y < down->kernel; y++)
            for (int64_t x = 0; x < across->kernel; x++, at++) {
                Taps rows, columns;
                pixel_taps(&linear, down->input,
                           (double)(top + y * down->dilation) + step->offsets[2 * at], &rows);
                pixel_taps(&linear, across->input,
                           (double)(left + x * across->dilation) + step->offsets[2 * at + 1],
                           &columns);
                Footprint footprint = {line_of(&rows), line_of(&columns),
                                       step->mask ? step->mask[at] : 1};
                blend_pixel(step->kernels, &step->image, start + channel, footprint,
                            row + (y * across->kernel + x) * channels + channel, members, scratch);
            }
}

static int64_t row_size(const Sampling *step) {
    return step->down.kernel * step->across.kernel * step->image.dims[1];
}

static void sample_pixels(const void *arguments, Share share) {
    const Sampling *step = arguments;
    for (int64_t i = share.first; i < share.end; i++)
        sample_taps(step, step->first + i, step->rows + i * row_size(step), share.scratch);
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Sampling *step = arguments;
    cpu_parallel(context, step->count, 4 * row_size(step), sample_pixels, step);
    return SARD_OK;
}

static Status bind(const BindCall *call, Error *error) {
    const DeformConv *deform = call->attributes;
    const Tensor *input = &call->inputs[DEFORM_INPUT].tensor;
    if (input->rank != 4 || input->count == 0) return binder_use_reference(call, error);
    Binder *binder = call->binder;
    Order order = order_channels_last(4);
    Operand inputs[DEFORM_MASK + 1], *weights = &inputs[DEFORM_WEIGHTS],
                                     *output = &call->outputs[0];
    for (int i = 0; i <= DEFORM_MASK; i++)
        inputs[i] = binder_arrange(binder, &call->inputs[i], i == DEFORM_BIAS ? NULL : order.axes);
    binder_allocate(binder, output, order.axes);
    Image image = image_resolve(&inputs[DEFORM_INPUT], &deform->conv.window, &weights->tensor);

    int64_t filters = output->tensor.dims[1], pixels = output->tensor.count / filters;
    int64_t depth = count_from(&weights->tensor, 1);
    int64_t most = maximum(maximum(ROUND_FLOATS / depth, LEAST_ROWS), pixels / MOST_ROUNDS);
    Gemm gemm = {.batches = 1,
                 .rows = pixels,
                 .columns = filters,
                 .segments = 1,
                 .depth = depth,
                 .left_stride = depth,
                 .right_row_stride = 1,
                 .right_column_stride = depth,
                 .output_stride = filters,
                 .epilogue = {.alpha = 1}};
    gemm_pack_ahead(call, &gemm, weights);
    Operand rows =
        binder_temporary(binder, SARD_FLOAT32, 2, (int64_t[]){minimum(most, pixels), depth});
    for (int64_t first = 0; first < pixels; first += most) {
        gemm.rows = minimum(pixels - first, most);
        Sampling *step = BINDER_STEP(binder, "deformed taps", run, Sampling);
        *step = (Sampling){cpu_of(call)->kernels->blend,
                           image.input.tensor,
                           .down = image.axes[0],
                           .across = image.axes[1],
                           .groups = deform->offset_group,
                           .first = first,
                           .count = gemm.rows};
        binder_need_scratch(binder, (size_t)MOST_TAPS * MOST_TAPS * TAP_SIZE);
        binder_link(binder, (void *)&step->image.data, &image.input);
        binder_link(binder, (void *)&step->offsets, &inputs[DEFORM_OFFSETS]);
        binder_link(binder, (void *)&step->mask, &inputs[DEFORM_MASK]);
        binder_link(binder, (void *)&step->rows, &rows);

        Operand part = *output;
        part.offset += first * filters;
        Gemm *product = gemm_bind(call, &gemm, &rows, weights);
        binder_link(binder, (void *)&product->epilogue.bias, &inputs[DEFORM_BIAS]);
        binder_link(binder, (void *)&product->output, &part);
    }
    return SARD_OK;
}

static bool accepts(const Node *node) {
    return cpu_accepts_floats(node) && ((const DeformConv *)node->attributes)->conv.group == 1;
}

const CpuOperator cpu_deformable[] = {{"DeformConv", accepts, NULL, {bind}}, {0}};
