// GridSample and RoiAlign over a channels-last image: each output pixel is a blend of input pixels.
#include "cpu/footprint.h"

typedef struct {
    const BlendKernels *kernels;
    const void *attributes;
    Tensor image, output;
    const float *coordinates; // The grid, or the regions.
    Tensor indices;           // Each region's image.
} Sampling;

// Writes an output pixel.
static inline void sample_pixel(const Sampling *step, int64_t image, Footprint footprint,
                                int64_t pixel, void *scratch) {
    int64_t channels = step->image.dims[1];
    blend_pixel(step->kernels, &step->image, image * step->image.strides[0], footprint,
                (float *)step->output.data + pixel * channels, channels, scratch);
}

static Sampling *bind_sampling(const BindCall *call, const char *name, StepFunction function) {
    Binder *binder = call->binder;
    Operand image = arrange_dense_axis(binder, &call->inputs[0], 1);
    Operand coordinates = binder_arrange(binder, &call->inputs[1], NULL);
    binder_allocate(binder, &call->outputs[0], order_channels_last(4).axes);
    Sampling *step = BINDER_STEP(binder, name, function, Sampling);
    *step = (Sampling){.kernels = cpu_of(call)->kernels->blend,
                       .attributes = call->attributes,
                       .image = image.tensor,
                       .output = call->outputs[0].tensor};
    binder_link(binder, (void *)&step->image.data, &image);
    binder_link(binder, (void *)&step->coordinates, &coordinates);
    binder_link(binder, (void *)&step->output.data, &call->outputs[0]);
    return step;
}

// ---- GridSample ----

static void sample_points(const void *arguments, Share share) {
    const Sampling *step = arguments;
    int64_t points = count_from(&step->output, 2);
    for (int64_t i = share.first; i < share.end; i++) {
        Taps down, across;
        grid_taps(step->attributes, step->image.dims[2], step->coordinates[2 * i + 1], &down);
        grid_taps(step->attributes, step->image.dims[3], step->coordinates[2 * i], &across);
        sample_pixel(step, i / points, (Footprint){line_of(&down), line_of(&across), 1}, i,
                     share.scratch);
    }
}

static Status run_grid(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Tensor *output = &((const Sampling *)arguments)->output;
    cpu_parallel(context, output->count / output->dims[1], 100 + output->dims[1], sample_points,
                 arguments);
    return SARD_OK;
}

static Status bind_grid(const BindCall *call, Error *error) {
    if (call->inputs[0].tensor.rank != 4 || call->inputs[1].tensor.type != SARD_FLOAT32)
        return binder_use_reference(call, error);
    bind_sampling(call, "grid sample", run_grid);
    binder_need_scratch(call->binder, (size_t)MOST_TAPS * MOST_TAPS * TAP_SIZE);
    return SARD_OK;
}

// ---- RoiAlign ----

// Sums the weights that a bin's samples give each pixel. Neighbouring samples share pixels.
static void gather_line(const RoiBin *bin, Line *line) {
    line->count = 0;
    for (int64_t sample = bin->first; sample < bin->end; sample++) {
        Taps taps;
        roi_taps(bin, sample, &taps);
        for (int tap = 0; tap < taps.count; tap++) {
            int64_t at = line->count - 1;
            while (at >= 0 && line->indices[at] != taps.indices[tap]) at--;
            if (at < 0) {
                at = line->count++;
                line->indices[at] = taps.indices[tap];
                line->weights[at] = 0;
            }
            line->weights[at] += taps.weights[tap];
        }
    }
}

// The most pixels that a bin can meet along an axis.
static int64_t line_room(const Sampling *step, int axis) {
    int64_t samples = ((const RoiAlign *)step->attributes)->sampling_ratio;
    return samples ? minimum(2 * samples, step->image.dims[axis]) : step->image.dims[axis];
}

static Line take_line(char **scratch, int64_t room) {
    Line line = {0, (int64_t *)*scratch, (double *)*scratch + room};
    *scratch = (char *)(line.weights + room);
    return line;
}

// An item is one row of a region's bins.
static void align_rows(const void *arguments, Share share) {
    const Sampling *step = arguments;
    const RoiAlign *roi = step->attributes;
    Line down = take_line(&share.scratch, line_room(step, 2));
    Line across = take_line(&share.scratch, line_room(step, 3));
    for (int64_t row = share.first; row < share.end; row++) {
        int64_t region = row / roi->output_height,
                image = ((const int64_t *)step->indices.data)[region];
        const float *box = step->coordinates + 4 * region;
        RoiBin rows = roi_bin(roi, box[1], box[3], row % roi->output_height, roi->output_height,
                              step->image.dims[2]);
        gather_line(&rows, &down);
        for (int64_t i = 0; i < roi->output_width; i++) {
            RoiBin columns =
                roi_bin(roi, box[0], box[2], i, roi->output_width, step->image.dims[3]);
            gather_line(&columns, &across);
            double share_of_each = 1 / (double)maximum(rows.count * columns.count, 1);
            sample_pixel(step, image, (Footprint){down, across, share_of_each},
                         row * roi->output_width + i, share.scratch);
        }
    }
}

static Status run_align(const void *arguments, const StepContext *context, Error *error) {
    const Sampling *step = arguments;
    const int64_t *dims = step->output.dims;
    TRY(roi_check_indices(&step->indices, step->image.dims[0], error));
    cpu_parallel(context, dims[0] * dims[2], dims[3] * (200 + 4 * dims[1]), align_rows, step);
    return SARD_OK;
}

static Status bind_align(const BindCall *call, Error *error) {
    if (call->inputs[0].tensor.count == 0) return binder_use_reference(call, error);
    Operand indices = binder_arrange(call->binder, &call->inputs[2], NULL);
    Sampling *step = bind_sampling(call, "roi align", run_align);
    step->indices = indices.tensor;
    binder_link(call->binder, (void *)&step->indices.data, &indices);
    size_t down = (size_t)line_room(step, 2), across = (size_t)line_room(step, 3);
    binder_need_scratch(call->binder, (down + across) * (sizeof(int64_t) + sizeof(double)) +
                                          down * across * TAP_SIZE);
    return SARD_OK;
}

static bool accepts_align(const Node *node) {
    return cpu_accepts_floats(node) && ((const RoiAlign *)node->attributes)->mode == ROI_AVERAGE;
}

const CpuOperator cpu_sampling[] = {
    {"GridSample", cpu_accepts_floats, NULL, {bind_grid}},
    {"RoiAlign", accepts_align, NULL, {bind_align}},
    {0},
};
