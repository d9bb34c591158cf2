// RoiAlign and MaxRoiPool, which pool regions of interest to one size.
#include "ops/compose.h"
#include "ops/neural/arithmetic.h"
#include "ops/neural/sliding.h"
#include "ops/sampling.h"

#include <math.h>

// Rounds down to an integer from 0 to `limit`. NaN gives 0.
static int64_t floor_within(double number, int64_t limit) {
    return number > 0 ? (number < (double)limit ? (int64_t)number : limit) : 0;
}

// ---- RoiAlign ----

// A bin costs its square however small the image is, in a step that cannot be cancelled.
enum { MAX_SAMPLING_RATIO = 256 };

RoiBin roi_bin(const RoiAlign *roi, double start, double end, int64_t index, int64_t bins,
               int64_t size) {
    bool half_pixel = roi->coordinates == ROI_HALF_PIXEL;
    double shift = half_pixel ? 0.5 : 0, narrowest = half_pixel ? -INFINITY : 1;
    double low = start * roi->spatial_scale - shift, high = end * roi->spatial_scale - shift;
    double width = fmax(high - low, narrowest) / (double)bins;
    // In a float's precision, in which a whole number of pixels to a bin was meant.
    float rough_width = fmaxf((float)high - (float)low, (float)narrowest) / (float)bins;
    RoiBin bin = {.size = size, .count = roi->sampling_ratio};
    if (bin.count == 0) bin.count = floor_within(ceilf(rough_width), INT32_MAX);
    bin.step = width / (double)maximum(bin.count, 1);
    bin.origin = low + (double)index * width + bin.step / 2;
    bin.end = bin.count;
    if (roi->sampling_ratio == 0) { // A huge region must not cost more than the image.
        bin.first = floor_within((-1 - bin.origin) / bin.step, bin.count);
        bin.end = floor_within(((double)size - bin.origin) / bin.step + 2, bin.count);
    }
    return bin;
}

void roi_taps(const RoiBin *bin, int64_t sample, Taps *taps) {
    double x = bin->origin + (double)sample * bin->step;
    taps->count = x >= -1 && x <= (double)bin->size && bin->size > 0 ? 2 : 0;
    if (taps->count == 0) return;
    int64_t low = floor_within(x, bin->size - 1);
    taps->indices[0] = low;
    taps->indices[1] = minimum(low + 1, bin->size - 1);
    taps->weights[1] = x > 0 && low < bin->size - 1 ? x - (double)low : 0;
    taps->weights[0] = 1 - taps->weights[1];
}

Status roi_check_indices(const Tensor *indices, int64_t batch, Error *error) {
    for (int64_t i = 0; i < indices->count; i++) {
        int64_t index = ((const int64_t *)indices->data)[i];
        REQUIRE(index >= 0 && index < batch, error,
                "region %" PRId64 " is in image %" PRId64 ", but the batch has %" PRId64, i, index,
                batch);
    }
    return SARD_OK;
}

static Status align_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    const RoiAlign *roi = attributes;
    TRY(expect_size(roi->output_height, "output_height", 1, error));
    TRY(expect_size(roi->output_width, "output_width", 1, error));
    TRY(expect_size(roi->sampling_ratio, "sampling_ratio", 0, error));
    if (roi->sampling_ratio <= MAX_SAMPLING_RATIO) return SARD_OK;
    return error_set(error, SARD_UNSUPPORTED,
                     "sampling_ratio is %" PRId64 ", and Sard's limit is %d", roi->sampling_ratio,
                     MAX_SAMPLING_RATIO);
}

static Status align_shape(const ShapeCall *call, Error *error) {
    const RoiAlign *roi = call->attributes;
    const Shape *x = &call->inputs[0], *regions = &call->inputs[1];
    TRY(expect_rank(x, "X", 4, 4, error));
    TRY(EXPECT_DIMS(regions, "rois", error, dim_unknown(), dim_integer(4)));
    SHAPE_SET(&call->outputs[0], shape_dim(regions, 0), shape_dim(x, 1),
              dim_integer(roi->output_height), dim_integer(roi->output_width));
    return EXPECT_DIMS(&call->inputs[2], "batch_indices", error, shape_dim(regions, 0));
}

// ONNX defines the maximum over each sample's weighted corners, not over the samples.
static double pool_bin(RoiMode mode, const double *plane, const RoiBin *down,
                       const RoiBin *across) {
    double sum = 0, largest = -INFINITY;
    int64_t on_image = 0, count = down->count * across->count;
    for (int64_t i = down->first; i < down->end; i++)
        for (int64_t j = across->first; j < across->end; j++) {
            Taps rows, columns;
            roi_taps(down, i, &rows);
            roi_taps(across, j, &columns);
            if (!rows.count || !columns.count) continue;
            on_image++;
            for (int corner = 0; corner < 4; corner++) {
                double term =
                    rows.weights[corner / 2] * columns.weights[corner % 2] *
                    plane[rows.indices[corner / 2] * across->size + columns.indices[corner % 2]];
                sum += term;
                largest = fmax(largest, term);
            }
        }
    if (count == 0) return 0;
    if (mode == ROI_AVERAGE) return sum / (double)count;
    return on_image < count ? fmax(largest, 0) : largest;
}

static Status align_reference(const RunCall *call, Error *error) {
    const RoiAlign *roi = call->attributes;
    const Tensor *x = &call->inputs[0], *indices = &call->inputs[2], *output = &call->outputs[0];
    TRY(roi_check_indices(indices, x->dims[0], error));
    int64_t channels = x->dims[1], bins = count_from(output, 2);
    for (int64_t i = 0; i < output->dims[0] * bins; i++) {
        int64_t region = i / bins, bin = i % bins, image = ((const int64_t *)indices->data)[region];
        const double *box = (const double *)call->inputs[1].data + 4 * region;
        RoiBin down =
            roi_bin(roi, box[1], box[3], bin / roi->output_width, roi->output_height, x->dims[2]);
        RoiBin across =
            roi_bin(roi, box[0], box[2], bin % roi->output_width, roi->output_width, x->dims[3]);
        for (int64_t c = 0; c < channels; c++) {
            const double *plane =
                (const double *)x->data + (image * channels + c) * count_from(x, 2);
            ((double *)output->data)[(region * channels + c) * bins + bin] =
                pool_bin(roi->mode, plane, &down, &across);
        }
    }
    return SARD_OK;
}

static Status first_align_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, (Values){call->inputs, call->input_count}, "RoiAlign", call->attributes);
}

static const char *const mode_names[] = {"avg", "max", NULL};
static const char *const coordinate_names[] = {"half_pixel", "output_half_pixel", NULL};
static const Field align_fields[] = {
    {CHOICE("mode", RoiAlign, mode, mode_names)},
    {CHOICE("coordinate_transformation_mode", RoiAlign, coordinates, coordinate_names)},
    {FIELD(RoiAlign, output_height)},
    {FIELD(RoiAlign, output_width)},
    {FIELD(RoiAlign, sampling_ratio)},
    {FIELD(RoiAlign, spatial_scale)},
    {0}};

// ---- MaxRoiPool ----

typedef struct {
    Integers pooled_shape;
    float spatial_scale;
} RoiPool;

static Status pool_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Integers shape = ((RoiPool *)attributes)->pooled_shape;
    REQUIRE(shape.count == 2, error, "pooled_shape has %zu items, expected 2", shape.count);
    return list_check(shape, "pooled_shape", 1, error);
}

static Status pool_shape(const ShapeCall *call, Error *error) {
    const int64_t *pooled = ((const RoiPool *)call->attributes)->pooled_shape.items;
    const Shape *x = &call->inputs[0], *regions = &call->inputs[1];
    TRY(expect_rank(x, "X", 4, 4, error));
    SHAPE_SET(&call->outputs[0], shape_dim(regions, 0), shape_dim(x, 1), dim_integer(pooled[0]),
              dim_integer(pooled[1]));
    return EXPECT_DIMS(regions, "rois", error, dim_unknown(), dim_integer(5));
}

typedef struct {
    int64_t first, end;
} Span;

// The whole pixels of one bin, along an axis (0 for down) of a box that includes both its corners.
// The arithmetic is in floats, as in the network that defined this operator.
static Span bin_span(const RoiPool *pool, const double *box, int axis, int64_t bin, int64_t size) {
    float start = roundf((float)box[1 - axis] * pool->spatial_scale);
    float end = roundf((float)box[3 - axis] * pool->spatial_scale);
    float width = fmaxf(end - start + 1, 1) / (float)pool->pooled_shape.items[axis];
    return (Span){floor_within(floorf((float)bin * width) + start, size),
                  floor_within(ceilf((float)(bin + 1) * width) + start, size)};
}

static Status pool_reference(const RunCall *call, Error *error) {
    const Tensor *x = &call->inputs[0], *output = &call->outputs[0];
    double *y = output->data;
    int64_t at[4] = {0};
    do {
        const double *region = (const double *)call->inputs[1].data + 5 * at[0];
        REQUIRE(region[0] >= 0 && region[0] < (double)x->dims[0], error,
                "region %" PRId64 " is in image %s, but the batch has %" PRId64, at[0],
                number_text(region[0], 6).text, x->dims[0]);
        int64_t plane = ((int64_t)region[0] * x->dims[1] + at[1]) * count_from(x, 2);
        Span down = bin_span(call->attributes, region + 1, 0, at[2], x->dims[2]);
        Span across = bin_span(call->attributes, region + 1, 1, at[3], x->dims[3]);
        *y = down.first < down.end && across.first < across.end ? -INFINITY : 0;
        for (int64_t i = down.first; i < down.end; i++)
            for (int64_t j = across.first; j < across.end; j++)
                *y = fmax(*y, ((const double *)x->data)[plane + i * x->dims[3] + j]);
        y++;
    } while (index_next(at, output->dims, 4));
    return SARD_OK;
}

static const Field pool_fields[] = {
    {FIELD(RoiPool, pooled_shape), .required = true}, {FIELD(RoiPool, spatial_scale)}, {0}};

#define ROI_ALIGN(its_coordinates)                                                                \
    .name = "RoiAlign", .signature = "X:T rois:T batch_indices:int64 -> T", .types = TYPES_FLOAT, \
    ATTRIBUTES(RoiAlign, align_fields, .coordinates = (its_coordinates), .output_height = 1,      \
               .output_width = 1, .spatial_scale = 1)

const Operator regions_operators[] = {
    {ROI_ALIGN(ROI_OUTPUT_HALF_PIXEL), .opsets = {10, 15}, .lower = first_align_lower},
    {ROI_ALIGN(ROI_HALF_PIXEL), .opsets = {16, OPSET_LATEST},
     .flags = OPERATOR_WIDENS | OPERATOR_ANY_RANK, .prepare = align_prepare, .shape = align_shape,
     .reference = align_reference},
    {.name = "MaxRoiPool",
     .signature = "X:T rois:T -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_ANY_RANK,
     ATTRIBUTES(RoiPool, pool_fields, .spatial_scale = 1),
     .prepare = pool_prepare,
     .shape = pool_shape,
     .reference = pool_reference},
    {0},
};
