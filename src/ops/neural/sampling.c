// GridSample, AffineGrid and DeformConv.
#include "ops/sampling.h"

#include "ops/convolution.h"
#include "ops/neural/arithmetic.h"
#include "ops/neural/sliding.h"

#include <math.h>
#include <string.h>

// The pixel that shows at an index, or -1 for zero.
static int64_t pixel_at(const GridSample *sample, int64_t size, int64_t index) {
    if (index >= 0 && index < size) return index;
    if (sample->padding_mode == BEYOND_ZEROS || size == 0) return -1;
    if (sample->padding_mode == BEYOND_BORDER || size == 1) return clamp(index, 0, size - 1);
    int64_t period = 2 * (size - sample->align_corners);
    int64_t phase = index - divide_down(index, period) * period;
    return phase < size ? phase : period - phase - !sample->align_corners;
}

void pixel_taps(const GridSample *sample, int64_t size, double x, Taps *taps) {
    if (sample->mode == INTERPOLATE_LINEAR && x >= 0 && x < (double)(size - 1)) { // The usual case.
        int64_t low = (int64_t)x;
        taps->count = 2;
        for (int i = 0; i < 2; i++) taps->indices[i] = low + i;
        taps->weights[1] = x - (double)low;
        taps->weights[0] = 1 - taps->weights[1];
        return;
    }
    const double far = 0x1p50;
    x = x > -far ? (x < far ? x : far) : -far;
    int count = sample->mode == INTERPOLATE_NEAREST  ? 1
                : sample->mode == INTERPOLATE_LINEAR ? 2
                                                     : 4;
    int64_t below = (int64_t)x - (x < (double)(int64_t)x);
    int64_t first = count == 1 ? llrint(x) : below - count / 2 + 1;
    taps->count = 0;
    for (int64_t index = first; index < first + count; index++) {
        double distance = fabs((double)index - x);
        taps->indices[taps->count] = pixel_at(sample, size, index);
        taps->weights[taps->count] = count == 1   ? 1
                                     : count == 2 ? 1 - distance
                                                  : cubic_weight(distance, -0.75);
        taps->count += taps->indices[taps->count] >= 0;
    }
}

void grid_taps(const GridSample *sample, int64_t size, double coordinate, Taps *taps) {
    double span = (double)(size - sample->align_corners), reach = (coordinate + 1) * span;
    // Grids are made in floats, and a tie is a tie only to that precision.
    if (sample->mode == INTERPOLATE_NEAREST) reach = (float)(coordinate + 1) * (float)span;
    pixel_taps(sample, size, (reach - !sample->align_corners) / 2, taps);
}

// What a sample reads of a plane: every combination of its axes' taps.
typedef struct {
    int64_t count;
    int64_t *offsets;
    double *weights;
} Corners;

static Corners corners_create(Arena *scratch, int spatial) {
    size_t room = (size_t)1 << (2 * spatial);
    return (Corners){0, ARENA_ARRAY(scratch, int64_t, room), ARENA_ARRAY(scratch, double, room)};
}

static void corners_combine(Corners *corners, const Taps *taps, const Tensor *image) {
    corners->count = 1;
    corners->offsets[0] = 0;
    corners->weights[0] = 1;
    for (int axis = 2; axis < image->rank; axis++, taps++) {
        for (int64_t i = corners->count * taps->count - 1; i >= 0; i--) {
            int64_t old = i / taps->count, tap = i % taps->count;
            corners->offsets[i] = corners->offsets[old] * image->dims[axis] + taps->indices[tap];
            corners->weights[i] = corners->weights[old] * taps->weights[tap];
        }
        corners->count *= taps->count;
    }
}

static double corners_sum(const Corners *corners, const double *plane) {
    double sum = 0;
    for (int64_t i = 0; i < corners->count; i++)
        sum += corners->weights[i] * plane[corners->offsets[i]];
    return sum;
}

// ---- GridSample ----

static Status grid_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena, (void)error;
    GridSample *sample = attributes;
    if (sample->mode > INTERPOLATE_CUBIC) sample->mode -= INTERPOLATE_CUBIC; // The older names.
    return SARD_OK;
}

static Status grid_type(const ShapeCall *call, Error *error) {
    ElementType type = call->outputs[0].type = call->inputs[0].type;
    REQUIRE(((const GridSample *)call->attributes)->mode == INTERPOLATE_NEAREST ||
                element_infos[type].wide,
            error, "X holds %s, which can be sampled only in the mode nearest", element_name(type));
    return SARD_OK;
}

static Status grid_shape(const ShapeCall *call, Error *error) {
    const Shape *x = &call->inputs[0], *grid = &call->inputs[1];
    Shape *output = &call->outputs[0];
    TRY(expect_rank(x, "X", 3, MAX_RANK, error));
    Dim expected[MAX_RANK] = {x->dims[0]};
    for (int i = 1; i < x->rank; i++)
        expected[i] = i < x->rank - 1 ? dim_unknown() : dim_integer(x->rank - 2);
    TRY(expect_dims(grid, "the grid", x->rank, expected, error));
    shape_copy_dims(output, x);
    for (int i = 2; i < x->rank; i++) output->dims[i] = grid->dims[i - 1];
    return SARD_OK;
}

static Status grid_reference(const RunCall *call, Error *error) {
    (void)error;
    const GridSample *sample = call->attributes;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    bool moves = sample->mode == INTERPOLATE_NEAREST;
    const double *x = moves ? NULL : doubles_load(input, call->scratch);
    const double *grid = doubles_load(&call->inputs[1], call->scratch);
    double *y = doubles_zeroed(call->scratch, moves ? 0 : output->count);
    int spatial = input->rank - 2;
    int64_t channels = input->dims[1], plane = count_from(input, 2), points = count_from(output, 2);
    size_t size = element_size(input->type);
    Corners corners = corners_create(call->scratch, spatial);
    const Datum *zero = datum_tensor(call->scratch, input->type, 0, NULL);
    if (input->type != SARD_STRING) tensor_clear(&zero->tensor);
    for (int64_t i = 0; i < input->dims[0] * points; i++) {
        Taps taps[MAX_SPATIAL];
        for (int axis = 0; axis < spatial; axis++) // The grid names the last axis first.
            grid_taps(sample, input->dims[2 + axis], grid[(i + 1) * spatial - 1 - axis],
                      &taps[axis]);
        corners_combine(&corners, taps, input);
        for (int64_t row = i / points * channels; row < (i / points + 1) * channels; row++) {
            int64_t at = row * points + i % points;
            if (!moves) y[at] = corners_sum(&corners, x + row * plane);
            else
                memcpy((char *)output->data + (size_t)at * size,
                       corners.count
                           ? (char *)input->data + (size_t)(row * plane + corners.offsets[0]) * size
                           : zero->tensor.data,
                       size);
        }
    }
    if (!moves) doubles_store(y, output);
    return SARD_OK;
}

static const char *const mode_names[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
static const char *const beyond_names[] = {"zeros", "border", "reflection", NULL};
const Field grid_sample_fields[] = {
    {CHOICE("mode", GridSample, mode, mode_names)},
    {CHOICE("padding_mode", GridSample, padding_mode, beyond_names)},
    {FIELD(GridSample, align_corners)},
    {0}};

// ---- AffineGrid ----

static Status affine_shape(const ShapeCall *call, Error *error) {
    const Shape *size = &call->inputs[1];
    Shape *output = &call->outputs[0];
    TRY(expect_rank(size, "size", 1, 1, error));
    if (!dim_is_integer(size->dims[0])) return SARD_OK;
    int64_t rank = size->dims[0].number;
    REQUIRE(rank == 4 || rank == 5, error, "size has %" PRId64 " items, expected 4 or 5", rank);
    output->rank = (int)rank;
    output->dims[0] = shape_element(size, 0);
    for (int i = 2; i < rank; i++) output->dims[i - 1] = shape_element(size, i);
    output->dims[rank - 1] = dim_integer(rank - 2);
    return EXPECT_DIMS(&call->inputs[0], "theta", error, output->dims[0], dim_integer(rank - 2),
                       dim_integer(rank - 1));
}

static Status affine_reference(const RunCall *call, Error *error) {
    (void)error;
    bool aligned = ((const GridSample *)call->attributes)->align_corners;
    const Tensor *output = &call->outputs[0];
    int spatial = output->rank - 2;
    double *grid = output->data, point[4];
    int64_t index[MAX_RANK] = {0};
    do {
        for (int i = 0; i < spatial; i++) {
            int64_t span = maximum(output->dims[spatial - i] - aligned, 1);
            point[i] = (double)(2 * index[spatial - i] + !aligned) / (double)span - 1;
        }
        point[spatial] = 1;
        const double *theta = call->inputs[0].data;
        for (int i = 0; i < spatial; i++)
            *grid++ = dot(theta + (index[0] * spatial + i) * (spatial + 1), point, spatial + 1);
    } while (index_next(index, output->dims, output->rank - 1));
    return SARD_OK;
}

static const Field affine_fields[] = {{FIELD(GridSample, align_corners)}, {0}};

// ---- DeformConv ----

static Status deform_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    DeformConv *deform = attributes;
    TRY(expect_size(deform->conv.group, "group", 1, error));
    TRY(expect_size(deform->offset_group, "offset_group", 1, error));
    return window_prepare(&deform->conv.window, error);
}

static Status deform_shape(const ShapeCall *call, Error *error) {
    const DeformConv *deform = call->attributes;
    const Shape *x = &call->inputs[DEFORM_INPUT], *weights = &call->inputs[DEFORM_WEIGHTS];
    TRY(conv_result_shape(&deform->conv, x, weights, &call->inputs[DEFORM_BIAS], &call->outputs[0],
                          error));
    REQUIRE(!dim_is_integer(x->dims[1]) || x->dims[1].number % deform->offset_group == 0, error,
            "X has shape %s, expected channels that divide into %" PRId64 " offset groups",
            shape_text(x).text, deform->offset_group);
    Shape expected = call->outputs[0];
    expected.dims[1] =
        dim_multiply(shape_count_between(weights, 2, x->rank), dim_integer(deform->offset_group));
    TRY(expect_dims(&call->inputs[DEFORM_MASK], "the mask", x->rank, expected.dims, error));
    expected.dims[1] = dim_multiply(expected.dims[1], dim_integer(x->rank - 2));
    return expect_dims(&call->inputs[DEFORM_OFFSETS], "offset", x->rank, expected.dims, error);
}

// Gathers what the kernel sees at one output position of one image: [channels, taps].
static void deform_gather(const RunCall *call, const WindowAxis *axes, const int64_t *position,
                          int64_t point, Corners *corners, double *seen) {
    static const GridSample linear = {INTERPOLATE_LINEAR, BEYOND_ZEROS, false};
    const Tensor *input = &call->inputs[DEFORM_INPUT], *weights = &call->inputs[DEFORM_WEIGHTS];
    const Tensor *mask = &call->inputs[DEFORM_MASK];
    const double *offsets = call->inputs[DEFORM_OFFSETS].data;
    int spatial = input->rank - 2;
    int64_t groups = ((const DeformConv *)call->attributes)->offset_group,
            members = input->dims[1] / groups;
    int64_t tap_count = count_from(weights, 2), points = count_from(&call->outputs[0], 2);
    int64_t tap[MAX_SPATIAL] = {0};
    for (int64_t i = 0; i < groups * tap_count; i++, index_next(tap, weights->dims + 2, spatial)) {
        int64_t row = position[0] * groups * tap_count + i;
        Taps taps[MAX_SPATIAL];
        for (int j = 0; j < spatial; j++) {
            int64_t regular =
                position[2 + j] * axes[j].stride - axes[j].pad_before + tap[j] * axes[j].dilation;
            pixel_taps(&linear, axes[j].input,
                       (double)regular + offsets[(row * spatial + j) * points + point], &taps[j]);
        }
        corners_combine(corners, taps, input);
        double factor =
            tensor_is_present(mask) ? ((const double *)mask->data)[row * points + point] : 1;
        for (int64_t c = i / tap_count * members; c < (i / tap_count + 1) * members; c++) {
            const double *plane = (const double *)input->data + position[0] * input->strides[0] +
                                  c * count_from(input, 2);
            seen[c * tap_count + i % tap_count] = factor * corners_sum(corners, plane);
        }
    }
}

static Status deform_reference(const RunCall *call, Error *error) {
    (void)error;
    const Conv *conv = call->attributes;
    const Tensor *input = &call->inputs[DEFORM_INPUT], *weights = &call->inputs[DEFORM_WEIGHTS];
    const Tensor *bias = &call->inputs[DEFORM_BIAS], *output = &call->outputs[0];
    WindowAxis axes[MAX_SPATIAL];
    window_resolve(&conv->window, input, weights, axes);
    int64_t depth = count_from(weights, 1), filters = weights->dims[0],
            points = count_from(output, 2);
    double *seen = doubles_zeroed(call->scratch, depth * conv->group), *y = output->data;
    Corners corners = corners_create(call->scratch, input->rank - 2);
    int64_t position[MAX_RANK] = {0};
    for (int64_t i = 0; i < output->dims[0] * points; i++) {
        position[0] = i / points;
        deform_gather(call, axes, position, i % points, &corners, seen);
        for (int64_t f = 0; f < filters; f++)
            y[(position[0] * filters + f) * points + i % points] =
                dot((const double *)weights->data + f * depth,
                    seen + f / (filters / conv->group) * depth, depth) +
                (tensor_is_present(bias) ? ((const double *)bias->data)[f] : 0);
        index_next(position + 2, output->dims + 2, output->rank - 2);
    }
    return SARD_OK;
}

static const Field deform_fields[] = {
    {FIELD_NAMED("kernel_shape", DeformConv, conv.window.kernel_shape)},
    {FIELD_NAMED("strides", DeformConv, conv.window.strides)},
    {FIELD_NAMED("dilations", DeformConv, conv.window.dilations)},
    {FIELD_NAMED("pads", DeformConv, conv.window.pads)},
    {FIELD_NAMED("group", DeformConv, conv.group)},
    {FIELD(DeformConv, offset_group)},
    {0}};

const Operator sampling_operators[] = {
    {.name = "GridSample",
     .opsets = {16, OPSET_LATEST},
     .signature = "X:T grid:real -> own",
     .flags = OPERATOR_KEEPS_RANK,
     ATTRIBUTES(GridSample, grid_sample_fields, .mode = INTERPOLATE_LINEAR),
     .prepare = grid_prepare,
     .type = grid_type,
     .shape = grid_shape,
     .reference = grid_reference},
    {.name = "AffineGrid",
     .opsets = {20, OPSET_LATEST},
     .signature = "theta:T size:int64! -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_SYMBOLIC,
     ATTRIBUTES(GridSample, affine_fields, .align_corners = false),
     .shape = affine_shape,
     .reference = affine_reference},
    {.name = "DeformConv",
     .opsets = {19, OPSET_LATEST},
     .signature = "X:T W:T offset:T B:T? mask:T? -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(DeformConv, deform_fields, .conv.group = 1, .offset_group = 1),
     .prepare = deform_prepare,
     .shape = deform_shape,
     .reference = deform_reference},
    {0},
};
