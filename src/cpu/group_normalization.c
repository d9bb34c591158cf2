// GroupNormalization and InstanceNormalization of an image that lies channels-last, which it stays.
// Pieces of the pixels give each channel's moments, those are joined by group, and a last pass
// applies them.
#include "cpu/group_normalization.h"

#include "ops/normalization.h"

#include <math.h>

enum { LEAST_CHANNELS = 8, LEAST_PIECE = 64, MOST_PIECES = 32 };

typedef struct {
    const RowKernels *kernels;
    const float *input, *scale, *bias;
    float *output;
    float *moments; // [image][piece][means, squares][channel]. The first piece's get the results.
    int64_t images, pixels, channels, stride, groups, pieces;
    float epsilon;
} Groups;

static int64_t first_pixel(const Groups *step, int64_t piece) {
    return piece / step->pieces * step->pixels + piece % step->pieces * step->pixels / step->pieces;
}

static int64_t pixels_in(const Groups *step, int64_t piece) {
    return first_pixel(step, piece + 1) - first_pixel(step, piece);
}

static void measure_pieces(const void *arguments, Share share) {
    const Groups *step = arguments;
    for (int64_t piece = share.first; piece < share.end; piece++) {
        float *means = step->moments + 2 * piece * step->channels;
        step->kernels->column_moments(step->input + first_pixel(step, piece) * step->stride,
                                      pixels_in(step, piece), step->stride, step->channels, means,
                                      means + step->channels);
    }
}

// Leaves each channel's mean and factor in place of the first piece's moments.
static void join_group(const Groups *step, int64_t image, int64_t first, int64_t width) {
    float *moments = step->moments + 2 * image * step->pieces * step->channels + first;
    double count = (double)(step->pixels * width), mean = 0, squares = 0;
    for (int64_t piece = 0; piece < step->pieces; piece++) {
        double share = (double)pixels_in(step, piece) / count;
        for (int64_t i = 0; i < width; i++) mean += share * moments[2 * piece * step->channels + i];
    }
    for (int64_t piece = 0; piece < step->pieces; piece++) {
        const float *means = moments + 2 * piece * step->channels;
        double pixels = (double)pixels_in(step, piece);
        for (int64_t i = 0; i < width; i++)
            squares += means[step->channels + i] + pixels * (means[i] - mean) * (means[i] - mean);
    }
    double factor = 1 / sqrt(squares / count + step->epsilon);
    for (int64_t i = 0; i < width; i++) {
        moments[i] = (float)mean;
        moments[step->channels + i] = (float)(factor * step->scale[first + i]);
    }
}

static void join_groups(const void *arguments, Share share) {
    const Groups *step = arguments;
    int64_t width = step->channels / step->groups;
    for (int64_t i = share.first; i < share.end; i++)
        join_group(step, i / step->groups, i % step->groups * width, width);
}

static void normalize_pieces(const void *arguments, Share share) {
    const Groups *step = arguments;
    for (int64_t piece = share.first; piece < share.end; piece++) {
        const float *means = step->moments + 2 * (piece - piece % step->pieces) * step->channels;
        for (int64_t pixel = first_pixel(step, piece), end = first_pixel(step, piece + 1);
             pixel < end; pixel++)
            step->kernels->normalize_columns(step->input + pixel * step->stride, means,
                                             means + step->channels, step->bias,
                                             step->output + pixel * step->channels, step->channels);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Groups *step = arguments;
    int64_t pieces = step->images * step->pieces,
            size = step->pixels / step->pieces * step->channels;
    cpu_parallel(context, pieces, 2 * size, measure_pieces, step);
    cpu_parallel(context, step->images * step->groups,
                 16 * step->pieces * (1 + step->channels / step->groups), join_groups, step);
    cpu_parallel(context, pieces, 2 * size, normalize_pieces, step);
    return SARD_OK;
}

bool groups_lie_channels_last(const Tensor *input) {
    return input->rank > 2 && input->strides[1] == 1 && input->dims[1] >= LEAST_CHANNELS &&
           count_from(input, 2) > 1;
}

void groups_bind_channels_last(const BindCall *call, const Operand *scale, const Operand *bias) {
    Binder *binder = call->binder;
    const GroupNormalization *attributes = call->attributes;
    const Tensor *tensor = &call->inputs[0].tensor;
    Groups groups = {.kernels = cpu_of(call)->kernels->rows,
                     .images = tensor->dims[0],
                     .pixels = count_from(tensor, 2),
                     .channels = tensor->dims[1],
                     .groups = attributes->groups ? attributes->groups : tensor->dims[1],
                     .pieces = clamp(count_from(tensor, 2) / LEAST_PIECE, 1, MOST_PIECES),
                     .epsilon = attributes->epsilon};
    Order order = order_channels_last(tensor->rank);
    Operand input = arrange_rows(binder, &call->inputs[0], &order, 1, &groups.stride);
    Operand moments = binder_temporary(
        binder, SARD_FLOAT32, 4, (int64_t[]){groups.images, groups.pieces, 2, groups.channels});
    binder_allocate(binder, &call->outputs[0], order.axes);

    Groups *step = BINDER_STEP(binder, "normalize channels", run, Groups);
    *step = groups;
    binder_link(binder, (void *)&step->input, &input);
    binder_link(binder, (void *)&step->scale, scale);
    binder_link(binder, (void *)&step->bias, bias);
    binder_link(binder, (void *)&step->moments, &moments);
    binder_link(binder, (void *)&step->output, &call->outputs[0]);
    binder_count_operations(binder, 5.0 * (double)tensor->count);
}
