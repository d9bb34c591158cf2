// Resize and Upsample.
#include "ops/resize.h"

#include "ops/compose.h"
#include "ops/neural/arithmetic.h"

#include <math.h>
#include <string.h>

static int listed_count(const Resize *resize, int rank) {
    return resize->axes.count ? (int)resize->axes.count : rank;
}

// The axis to which item i of the scales, the sizes and the region refers.
static int listed_axis(const Resize *resize, int i, int rank) {
    return resize->axes.count ? axis_wrap(resize->axes.items[i], rank) : i;
}

// The listed item whose ratio of size to input holds for all, under a policy that keeps the aspect.
static int leading_item(const Resize *resize, const int64_t *sizes, const Tensor *input) {
    int best = 0;
    for (int i = 1; i < listed_count(resize, input->rank); i++) {
        double of_this =
            (double)sizes[i] * (double)input->dims[listed_axis(resize, best, input->rank)];
        double of_best =
            (double)sizes[best] * (double)input->dims[listed_axis(resize, i, input->rank)];
        if (resize->aspect == ASPECT_NOT_LARGER ? of_this < of_best : of_this > of_best) best = i;
    }
    return best;
}

static Dim dim_from_size(double size) {
    return dim_integer((int64_t)fmin(size, 2.0 * (double)MAX_ELEMENTS));
}

static Dim scaled_dim(Dim dim, float scale) {
    int exponent;
    if (scale == floorf(scale)) return dim_multiply(dim, dim_from_size(scale));
    if (frexpf(scale, &exponent) == 0.5f) return dim_divide(dim, dim_from_size(1.0 / scale));
    // In a float's precision, so that 10 by 0.7 is 7.
    return dim_is_integer(dim) ? dim_from_size((float)dim.number * scale) : dim_unknown();
}

static Status apply_scales(const Resize *resize, const Shape *scales, Shape *output, Error *error) {
    for (int i = 0; i < listed_count(resize, output->rank); i++) {
        Dim *dim = &output->dims[listed_axis(resize, i, output->rank)];
        float scale = scales->data ? ((const float *)scales->data)[i] : 1;
        REQUIRE(scale > 0 && isfinite(scale), error,
                "item %d of scales is %s, expected a finite number above 0", i,
                number_text(scale, 6).text);
        *dim = scales->data ? scaled_dim(*dim, scale) : dim_unknown();
    }
    return SARD_OK;
}

static Status apply_sizes(const Resize *resize, const Shape *input, const Shape *sizes,
                          Shape *output, Error *error) {
    int count = listed_count(resize, input->rank);
    for (int i = 0; i < count; i++) {
        int axis = listed_axis(resize, i, input->rank);
        Dim size = shape_element(sizes, i);
        REQUIRE(!dim_is_integer(size) || size.number >= 0, error,
                "item %d of sizes is %" PRId64 ", expected at least 0", i, size.number);
        REQUIRE(!dim_is(input->dims[axis], 0) || !dim_differs(size, dim_integer(0)), error,
                "X has shape %s, and its empty axis %d cannot be resized to %s",
                shape_text(input).text, axis, dim_text(size).text);
        output->dims[axis] = resize->aspect == ASPECT_STRETCH ? size : dim_unknown();
    }
    Tensor x;
    if (resize->aspect == ASPECT_STRETCH || count == 0 || !sizes->data ||
        !shape_to_tensor(input, &x))
        return SARD_OK;
    int lead = leading_item(resize, sizes->data, &x);
    double size = (double)((const int64_t *)sizes->data)[lead];
    double original = (double)maximum(x.dims[listed_axis(resize, lead, x.rank)], 1);
    for (int i = 0; i < count; i++) {
        int axis = listed_axis(resize, i, x.rank);
        output->dims[axis] = dim_from_size((double)x.dims[axis] * size / original + 0.5);
    }
    return SARD_OK;
}

static Status check_axes(const Resize *resize, int rank, Error *error) {
    bool seen[MAX_RANK] = {false};
    for (size_t i = 0; i < resize->axes.count; i++) {
        TRY(axis_check(resize->axes.items[i], rank, error));
        int axis = axis_wrap(resize->axes.items[i], rank);
        REQUIRE(!seen[axis], error, "axes names axis %d twice", axis);
        seen[axis] = true;
    }
    return SARD_OK;
}

static bool may_be_given(const Shape *list) {
    return shape_is_present(list) && !dim_is(shape_count(list), 0);
}

static Status resize_shape(const ShapeCall *call, Error *error) {
    const Resize *resize = call->attributes;
    const Shape *input = &call->inputs[RESIZE_INPUT], *roi = &call->inputs[RESIZE_ROI];
    const Shape *scales = &call->inputs[RESIZE_SCALES], *sizes = &call->inputs[RESIZE_SIZES];
    Shape *output = &call->outputs[0];
    TRY(expect_rank(input, "X", 1, MAX_RANK, error));
    TRY(check_axes(resize, input->rank, error));
    int64_t count = listed_count(resize, input->rank);
    if (resize->coordinates == COORDINATES_TF_CROP_AND_RESIZE && may_be_given(roi))
        TRY(EXPECT_DIMS(roi, "roi", error, dim_integer(2 * count)));
    if (may_be_given(scales) == may_be_given(sizes)) {
        bool undecided = may_be_given(scales) && (!dim_is_integer(shape_count(scales)) ||
                                                  !dim_is_integer(shape_count(sizes)));
        REQUIRE(undecided, error, "%s given, expected exactly one of them",
                may_be_given(scales) ? "both scales and sizes are" : "neither scales nor sizes is");
        shape_set_unknown_dims(output, input->rank);
        return SARD_OK;
    }
    shape_copy_dims(output, input);
    if (may_be_given(sizes)) {
        TRY(EXPECT_DIMS(sizes, "sizes", error, dim_integer(count)));
        return apply_sizes(resize, input, sizes, output, error);
    }
    TRY(EXPECT_DIMS(scales, "scales", error, dim_integer(count)));
    return apply_scales(resize, scales, output, error);
}

static bool is_given(const Tensor *list) { return tensor_is_present(list) && list->count > 0; }

void resize_resolve(const Resize *resize, const Tensor *inputs, const Tensor *output,
                    ResizeAxis *axes) {
    const Tensor *x = &inputs[RESIZE_INPUT], *roi = &inputs[RESIZE_ROI];
    const Tensor *scales = &inputs[RESIZE_SCALES];
    const int64_t *sizes = inputs[RESIZE_SIZES].data;
    int count = listed_count(resize, x->rank);
    // Scales too close to one to change any size make a copy, in PyTorch and ONNX Runtime alike.
    bool keeps_size = tensor_same_dims(x, output);
    for (int i = 0; i < x->rank; i++)
        axes[i] = (ResizeAxis){x->dims[i], output->dims[i], 1, 1, 0, 1, true};
    for (int i = 0; i < count; i++) {
        ResizeAxis *axis = &axes[listed_axis(resize, i, x->rank)];
        if (is_given(scales)) {
            axis->numerator = element_number(scales->type, scales->data, (size_t)i);
        } else {
            int lead = resize->aspect == ASPECT_STRETCH ? i : leading_item(resize, sizes, x);
            axis->numerator = (double)sizes[lead];
            axis->denominator = (double)x->dims[listed_axis(resize, lead, x->rank)];
        }
        if (resize->coordinates == COORDINATES_TF_CROP_AND_RESIZE && is_given(roi)) {
            axis->start = element_number(roi->type, roi->data, (size_t)i);
            axis->end = element_number(roi->type, roi->data, (size_t)count + (size_t)i);
        }
        axis->unchanged = (keeps_size || axis->numerator == axis->denominator) &&
                          axis->start == 0 && axis->end == 1;
    }
}

// Resizes one axis of a tensor, which holds doubles unless the mode is nearest. `outside` is an
// element for positions beyond the input.
static Tensor resize_axis(const RunCall *call, const Tensor *source, int which,
                          const ResizeAxis *axis, const void *outside) {
    const Resize *resize = call->attributes;
    size_t size = element_size(source->type);
    int64_t outer = count_before(source, which), inner = count_from(source, which + 1);
    Tensor target = *source;
    target.dims[which] = axis->output;
    target = tensor_dense(source->type, source->rank, target.dims, NULL);
    target.data = arena_allocate(call->scratch, (size_t)target.count, size);
    int64_t taps = resize_tap_count(resize, axis);
    int64_t *indices = ARENA_ARRAY(call->scratch, int64_t, (size_t)taps);
    double *weights = doubles_zeroed(call->scratch, taps);
    for (int64_t position = 0; position < axis->output; position++) {
        bool inside = resize_taps(resize, axis, position, indices, weights);
        for (int64_t i = 0; i < outer; i++) {
            const char *from =
                (const char *)source->data + (size_t)(i * axis->input * inner) * size;
            void *to = (char *)target.data + (size_t)((i * axis->output + position) * inner) * size;
            if (!inside) elements_copy(outside, 0, to, 1, inner, size);
            else if (taps == 1)
                memcpy(to, from + (size_t)(indices[0] * inner) * size, (size_t)inner * size);
            else
                for (int64_t tap = 0; tap < taps; tap++)
                    add_scaled(to, weights[tap], (const double *)from + indices[tap] * inner,
                               inner);
        }
    }
    return target;
}

static Status resize_reference(const RunCall *call, Error *error) {
    (void)error;
    const Resize *resize = call->attributes;
    const Tensor *output = &call->outputs[0];
    Tensor current = call->inputs[RESIZE_INPUT];
    ResizeAxis axes[MAX_RANK];
    resize_resolve(resize, call->inputs, output, axes);
    if (resize->mode != INTERPOLATE_NEAREST) {
        current.data = doubles_load(&current, call->scratch);
        current.type = SARD_FLOAT64;
    }
    Datum *outside = datum_tensor(call->scratch, current.type, 0, NULL);
    if (element_infos[current.type].wide)
        doubles_store(&(double){resize->extrapolation_value}, &outside->tensor);
    else if (current.type != SARD_STRING) tensor_clear(&outside->tensor);

    // Shrinking first keeps every step no larger than the input or the output.
    for (int growing = 0; growing <= 1; growing++)
        for (int i = output->rank - 1; i >= 0; i--)
            if (!axes[i].unchanged && (axes[i].output > axes[i].input) == growing)
                current = resize_axis(call, &current, i, &axes[i], outside->tensor.data);
    if (resize->mode == INTERPOLATE_NEAREST) tensor_copy(&current, output);
    else doubles_store(current.data, output);
    return SARD_OK;
}

static Status resize_type(const ShapeCall *call, Error *error) {
    ElementType type = call->outputs[0].type = call->inputs[RESIZE_INPUT].type;
    REQUIRE(((const Resize *)call->attributes)->mode == INTERPOLATE_NEAREST ||
                element_infos[type].wide,
            error, "X holds %s, which can be resized only in the mode nearest", element_name(type));
    return SARD_OK;
}

static const char *const mode_names[] = {"nearest", "linear", "cubic", NULL};
static const char *const coordinate_names[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const nearest_names[] = {
    "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple", NULL};
static const char *const aspect_names[] = {"stretch", "not_larger", "not_smaller", NULL};

static const Field resize_fields[] = {
    {CHOICE("mode", Resize, mode, mode_names)},
    {CHOICE("coordinate_transformation_mode", Resize, coordinates, coordinate_names)},
    {CHOICE("nearest_mode", Resize, nearest, nearest_names)},
    {CHOICE("keep_aspect_ratio_policy", Resize, aspect, aspect_names)},
    {FIELD(Resize, axes)},
    {FIELD(Resize, antialias)},
    {FIELD(Resize, exclude_outside)},
    {FIELD(Resize, cubic_coeff_a)},
    {FIELD(Resize, extrapolation_value)},
    {0}};

// ---- Upsample, and Resize at opset 10 ----

typedef struct {
    Interpolation mode;
    Numbers scales;
    float height_scale, width_scale;
} Upsample;

static Status upsample_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Upsample *upsample = call->attributes;
    Builder *builder = call->builder;
    Value *scales = call->input_count > 1 ? call->inputs[1] : NULL;
    if (!scales) {
        const float image[] = {1, 1, upsample->height_scale, upsample->width_scale};
        Numbers list = upsample->scales.items ? upsample->scales : (Numbers){image, 4};
        scales = compose_floats(builder, list.items, list.count);
    }
    call->outputs[0] =
        emit(builder, VALUES(call->inputs[0], NULL, scales),
             "Resize mode=%s coordinate_transformation_mode=asymmetric nearest_mode=simple",
             upsample->mode == INTERPOLATE_NEAREST ? "nearest" : "linear");
    return builder->status;
}

static const char *const upsample_names[] = {"nearest", "linear", "bilinear", NULL};
#define UPSAMPLE_MODE {CHOICE("mode", Upsample, mode, upsample_names)}
static const Field image_fields[] = {UPSAMPLE_MODE,
                                     {FIELD(Upsample, height_scale), .required = true},
                                     {FIELD(Upsample, width_scale), .required = true},
                                     {0}};
static const Field scales_fields[] = {
    UPSAMPLE_MODE, {FIELD(Upsample, scales), .required = true}, {0}};
static const Field mode_fields[] = {UPSAMPLE_MODE, {0}};

#define UPSAMPLE(fields) \
    ATTRIBUTES(Upsample, fields, .mode = INTERPOLATE_NEAREST), .lower = upsample_lower

const Operator resize_operators[] = {
    {.name = "Upsample", .opsets = {1, 6}, .signature = "X:T -> T", UPSAMPLE(image_fields)},
    {.name = "Upsample", .opsets = {7, 8}, .signature = "X:T -> T", UPSAMPLE(scales_fields)},
    {.name = "Upsample",
     .opsets = {9, OPSET_LATEST},
     .signature = "X:T scales:float -> T",
     UPSAMPLE(mode_fields)},
    {.name = "Resize",
     .opsets = {10, 10},
     .signature = "X:T scales:float -> T",
     UPSAMPLE(mode_fields)},
    {.name = "Resize",
     .opsets = {11, OPSET_LATEST},
     .signature = "X:T roi:real!? scales:float!? sizes:int64!? -> own",
     .flags = OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Resize, resize_fields, .cubic_coeff_a = -0.75f),
     .type = resize_type,
     .shape = resize_shape,
     .reference = resize_reference},
    {0},
};
