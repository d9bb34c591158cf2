// Bytes under a window. A copy of bytes is cheap beside a product, so borders, signs and odd
// numbers of channels are all dealt with here, and never in an inner loop.
#include "cpu/quantized.h"

#include <string.h>

typedef struct {
    const QuantizeKernels *kernels;
    ByteImage source;
    int64_t extents[MAX_RANK], lines; // A line runs along the last axis.
    const uint8_t *input, *zero;
    uint8_t filler; // If there is no zero point.
    bool flips;
    uint8_t *output;
} Staging;

// The positions along an axis that the window reaches, with its padding.
static int64_t extent_of(const WindowAxis *axis) {
    return (axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

// NULL for a line that lies in the padding.
static const uint8_t *source_line(const Staging *step, int64_t line) {
    const ByteImage *image = &step->source;
    int64_t offset = 0;
    for (int i = image->rank - 2; i >= 0; line /= step->extents[i--]) {
        int64_t at = line % step->extents[i] - image->axes[i].pad_before;
        if (at < 0 || at >= image->axes[i].input) return NULL;
        offset += at * image->strides[i];
    }
    return step->input + offset;
}

// Leaves the padded channels as they are.
static void copy_pixels(const ByteImage *image, const uint8_t *source, int64_t count,
                        uint8_t *target) {
    int64_t stride = image->strides[image->rank - 1],
            pixel = image->groups * image->padded_channels;
    if (image->channel_stride == 1 && image->channels == image->padded_channels &&
        stride == pixel) {
        memcpy(target, source, (size_t)(count * pixel));
        return;
    }
    bool by_pixel = image->channel_stride == 1 && image->channels > QUAD;
    for (int64_t group = 0; group < image->groups; group++, target += image->padded_channels) {
        const uint8_t *first = source + group * image->channels * image->channel_stride;
        for (int64_t i = 0; i < (by_pixel ? count : image->channels); i++)
            if (by_pixel) memcpy(target + i * pixel, first + i * stride, (size_t)image->channels);
            else
                elements_copy(first + i * image->channel_stride, stride, target + i, pixel, count,
                              1);
    }
}

static void stage_lines(const void *arguments, Share share) {
    const Staging *step = arguments;
    const ByteImage *image = &step->source;
    const WindowAxis *across = &image->axes[image->rank - 1];
    int64_t pixel = image->groups * image->padded_channels, width = step->extents[image->rank - 1];
    for (int64_t line = share.first; line < share.end; line++) {
        uint8_t *target = step->output + line * width * pixel;
        const uint8_t *source = source_line(step, line);
        int64_t count = minimum(across->input, width - across->pad_before);
        bool copies = source && count > 0 && image->channels > 0;
        int64_t first = copies ? across->pad_before * pixel : 0;
        int64_t end =
            first + (copies && image->channels == image->padded_channels ? count * pixel : 0);
        int filler = step->zero ? *step->zero : step->filler;
        memset(target, filler, (size_t)first);
        memset(target + end, filler, (size_t)(width * pixel - end));
        if (copies) copy_pixels(image, source, count, target + first);
        if (step->flips) step->kernels->flip(target, target, width * pixel);
    }
}

static Status run_staging(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Staging *step = arguments;
    const ByteImage *image = &step->source;
    int64_t size = step->extents[image->rank - 1] * image->groups * image->padded_channels;
    cpu_parallel(context, step->lines, size / 2 + 1, stage_lines, step);
    return SARD_OK;
}

static bool is_ready(const ByteImage *image, ElementType type) {
    for (int i = 0; i < image->rank; i++)
        if (image->axes[i].pad_before != 0 || extent_of(&image->axes[i]) > image->axes[i].input)
            return false;
    return type == SARD_UINT8 && image->channel_stride == 1 &&
           image->channels == image->padded_channels && image->channels > 0;
}

Status byte_image_stage(const BindCall *call, ByteImage *image, Operand *input, const Operand *zero,
                        Error *error) {
    if (is_ready(image, input->tensor.type)) return SARD_OK;
    int64_t dims[MAX_RANK + 1];
    for (int i = 0; i < image->rank; i++) dims[i] = extent_of(&image->axes[i]);
    dims[image->rank] = maximum(image->groups * image->padded_channels, 1);
    if (dims_check(dims, image->rank + 1, error))
        return error_prefix(error, "its input with the padding: ");
    Operand staged = binder_temporary(call->binder, SARD_UINT8, image->rank + 1, dims);

    bool flips = input->tensor.type == SARD_INT8;
    Staging *step = BINDER_STEP(call->binder, "stage bytes", run_staging, Staging);
    *step = (Staging){.kernels = cpu_of(call)->kernels->quantize,
                      .source = *image,
                      .lines = count_before(&staged.tensor, image->rank - 1),
                      .filler = flips && !zero ? 0x80 : 0,
                      .flips = flips};
    binder_link(call->binder, (void *)&step->input, input);
    binder_link(call->binder, (void *)&step->output, &staged);
    if (zero) binder_link(call->binder, (void *)&step->zero, zero);
    for (int i = 0; i < image->rank; i++) {
        step->extents[i] = dims[i];
        image->strides[i] = staged.tensor.strides[i];
    }
    *input = staged;
    return SARD_OK;
}

void byte_image_rows(const ByteImage *image, const uint8_t *bytes, int64_t first, int64_t count,
                     const uint8_t **starts) {
    int last = image->rank - 1;
    const WindowAxis *across = &image->axes[last];
    int64_t step = across->stride * image->strides[last];
    for (int64_t done = 0; done < count;) {
        int64_t offset = 0, rest = first + done;
        int64_t end = minimum(count, done + across->output - rest % across->output);
        for (int i = last; i >= 0; rest /= image->axes[i--].output)
            offset += rest % image->axes[i].output * image->axes[i].stride * image->strides[i];
        for (; done < end; offset += step) starts[done++] = bytes + offset;
    }
}

const int64_t *byte_image_segments(Arena *arena, const ByteImage *image, int64_t *count,
                                   int64_t *depth) {
    int last = image->rank - 1;
    int64_t kernel[MAX_RANK], tap[MAX_RANK] = {0};
    *count = 1;
    for (int i = 0; i <= last; i++) {
        kernel[i] = image->axes[i].kernel;
        if (i == last && depth && image->axes[i].dilation * image->strides[i] == *depth) {
            *depth *= kernel[i];
            kernel[i] = 1;
        }
        *count *= kernel[i];
    }
    int64_t *offsets = ARENA_ARRAY(arena, int64_t, (size_t)*count);
    for (int64_t segment = 0; segment < *count; segment++, index_next(tap, kernel, image->rank))
        for (int i = 0; i <= last; i++)
            offsets[segment] += tap[i] * image->axes[i].dilation * image->strides[i];
    return offsets;
}
