// Conv and ConvTranspose.
#include "ops/convolution.h"

#include "ops/neural/arithmetic.h"
#include "ops/neural/sliding.h"

#include <string.h>

// Starts each channel of the result at its bias.
static void fill_with_bias(const Tensor *result, const Tensor *bias) {
    double *numbers = tensor_clear(result);
    if (!tensor_is_present(bias)) return;
    int64_t plane = count_from(result, 2);
    for (int64_t row = 0; row < count_before(result, 2); row++)
        for (int64_t i = 0; i < plane; i++)
            numbers[row * plane + i] = ((const double *)bias->data)[row % result->dims[1]];
}

static Status expect_groups(const Shape *weights, int64_t group, Error *error) {
    Dim first = weights->dims[0];
    REQUIRE(!dim_is_integer(first) || first.number % group == 0, error,
            "W has shape %s, expected a first dimension that divides into %" PRId64 " groups",
            shape_text(weights).text, group);
    return SARD_OK;
}

static Status expect_channels(const Shape *input, const Shape *weights, int64_t group, Dim channels,
                              Error *error) {
    REQUIRE(!dim_differs(input->dims[1], channels), error,
            "X has shape %s, expected %s channels for W of shape %s and group %" PRId64,
            shape_text(input).text, dim_text(channels).text, shape_text(weights).text, group);
    return expect_groups(weights, group, error);
}

// ---- Conv ----

static Status conv_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Conv *conv = attributes;
    TRY(expect_size(conv->group, "group", 1, error));
    TRY(activation_check(&conv->activation, error));
    return window_prepare(&conv->window, error);
}

Status conv_result_shape(const Conv *conv, const Shape *input, const Shape *weights,
                         const Shape *bias, Shape *result, Error *error) {
    TRY(window_shape(&conv->window, input, weights, result, error));
    Dim channels = dim_multiply(weights->dims[1], dim_integer(conv->group));
    TRY(expect_channels(input, weights, conv->group, channels, error));
    result->dims[1] = weights->dims[0];
    return EXPECT_DIMS(bias, "B", error, weights->dims[0]);
}

static Status conv_shape(const ShapeCall *call, Error *error) {
    const Shape *inputs = call->inputs, *residual = &inputs[CONV_RESIDUAL];
    Shape *output = &call->outputs[0];
    TRY(conv_result_shape(call->attributes, &inputs[CONV_INPUT], &inputs[CONV_WEIGHTS],
                          &inputs[CONV_BIAS], output, error));
    return shape_is_present(residual) ? shape_broadcast(output, residual, error) : SARD_OK;
}

// For each position in the kernel, gathers what it sees of a channel, and adds that to every filter
// of the channel's group.
static void convolve(const RunCall *call, const WindowAxis *axes, const Tensor *result) {
    const Conv *conv = call->attributes;
    const Tensor *input = &call->inputs[CONV_INPUT], *weights = &call->inputs[CONV_WEIGHTS];
    int64_t channels = weights->dims[1], filters = weights->dims[0] / conv->group;
    int64_t taps = count_from(weights, 2), plane = count_from(result, 2);
    int64_t *sources = ARENA_ARRAY(call->scratch, int64_t, (size_t)plane);
    double *seen = doubles_zeroed(call->scratch, plane);
    for (int64_t tap = 0; tap < taps; tap++) {
        window_sources(axes, input->rank - 2, tap, sources);
        for (int64_t row = 0; row < count_before(input, 2); row++) {
            const double *x = (const double *)input->data + row * count_from(input, 2);
            for (int64_t i = 0; i < plane; i++) seen[i] = sources[i] < 0 ? 0 : x[sources[i]];
            int64_t group = row / channels % conv->group;
            const double *w = (const double *)weights->data +
                              (group * filters * channels + row % channels) * taps + tap;
            double *y = (double *)result->data + row / channels * filters * plane;
            for (int64_t f = 0; f < filters; f++)
                add_scaled(y + f * plane, w[f * channels * taps], seen, plane);
        }
    }
}

static Status conv_reference(const RunCall *call, Error *error) {
    (void)error;
    const Conv *conv = call->attributes;
    const Tensor *input = &call->inputs[CONV_INPUT], *weights = &call->inputs[CONV_WEIGHTS];
    WindowAxis axes[MAX_SPATIAL];
    window_resolve(&conv->window, input, weights, axes);
    int64_t dims[MAX_RANK] = {input->dims[0], weights->dims[0]};
    for (int i = 2; i < input->rank; i++) dims[i] = axes[i - 2].output;
    Tensor result = tensor_dense(SARD_FLOAT64, input->rank, dims, NULL);
    result.data = doubles_zeroed(call->scratch, result.count);
    fill_with_bias(&result, &call->inputs[CONV_BIAS]);
    if (input->count) convolve(call, axes, &result);
    epilogue_apply(&result, &call->inputs[CONV_RESIDUAL], &conv->activation, &call->outputs[0],
                   call->scratch);
    return SARD_OK;
}

static const Field conv_fields[] = {
    WINDOW_FIELDS(Conv), {FIELD(Conv, group)}, ACTIVATION_FIELDS(Conv), {0}};

// ---- ConvTranspose ----

static Status conv_transpose_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    ConvTranspose *conv = attributes;
    TRY(expect_size(conv->group, "group", 1, error));
    TRY(list_check(conv->output_padding, "output_padding", 0, error));
    TRY(list_check(conv->output_shape, "output_shape", 0, error));
    return window_prepare(&conv->window, error);
}

// The output's size along a spatial axis before any padding is trimmed from it.
static Dim untrimmed_size(const ConvTranspose *conv, int axis, Dim input, Dim kernel) {
    int64_t stride = item_or(conv->window.strides, axis, 1);
    Dim last_start = dim_add(dim_multiply(input, dim_integer(stride)), dim_integer(-stride));
    return dim_add(dim_add(last_start, window_extent(&conv->window, axis, kernel)),
                   dim_integer(item_or(conv->output_padding, axis, 0)));
}

static bool trims_automatically(const ConvTranspose *conv) {
    return conv->output_shape.count || conv->window.auto_pad == PAD_SAME_UPPER ||
           conv->window.auto_pad == PAD_SAME_LOWER;
}

static Dim trimmed_size(const ConvTranspose *conv, int axis, int spatial, Dim input,
                        Dim untrimmed) {
    const Window *window = &conv->window;
    Integers given = conv->output_shape; // It may also name the batch and the channels.
    if (dim_is_invalid(untrimmed)) return untrimmed;
    if (given.count) return dim_integer(given.items[given.count - (size_t)(spatial - axis)]);
    if (trims_automatically(conv))
        return dim_multiply(input, dim_integer(item_or(window->strides, axis, 1)));
    return dim_add(untrimmed, dim_integer(-item_or(window->pads, axis, 0) -
                                          item_or(window->pads, spatial + axis, 0)));
}

static Status conv_transpose_shape(const ShapeCall *call, Error *error) {
    const ConvTranspose *conv = call->attributes;
    const Shape *input = &call->inputs[CONV_INPUT], *weights = &call->inputs[CONV_WEIGHTS];
    Shape *output = &call->outputs[0];
    TRY(expect_rank(input, "X", 3, MAX_RANK, error));
    int spatial = input->rank - 2;
    TRY(window_check(&conv->window, spatial, weights, error));
    TRY(list_check_count(conv->output_padding, "output_padding", spatial, error));
    if (conv->output_shape.count != (size_t)input->rank)
        TRY(list_check_count(conv->output_shape, "output_shape", spatial, error));
    TRY(expect_channels(input, weights, conv->group, weights->dims[0], error));
    shape_copy_dims(output, input);
    output->dims[1] = dim_multiply(weights->dims[1], dim_integer(conv->group));
    for (int i = 0; i < spatial; i++) {
        Dim untrimmed = untrimmed_size(conv, i, input->dims[2 + i], weights->dims[2 + i]);
        Dim size = trimmed_size(conv, i, spatial, input->dims[2 + i], untrimmed);
        if (dim_is(input->dims[2 + i], 0)) size = dim_maximum(size, dim_integer(0));
        REQUIRE(!dim_is_integer(size) || size.number >= 0, error,
                "X has shape %s, so axis %d of the result has size %s, which is less than the pads",
                shape_text(input).text, 2 + i, dim_text(untrimmed).text);
        output->dims[2 + i] = size;
    }
    return EXPECT_DIMS(&call->inputs[CONV_BIAS], "B", error, output->dims[1]);
}

void conv_transpose_resolve(const ConvTranspose *conv, const Tensor *input, const Tensor *weights,
                            WindowAxis *axes) {
    const Window *window = &conv->window;
    int spatial = input->rank - 2;
    for (int i = 0; i < spatial; i++) {
        Dim size = dim_integer(input->dims[2 + i]);
        Dim untrimmed = untrimmed_size(conv, i, size, dim_integer(weights->dims[2 + i]));
        int64_t output = maximum(trimmed_size(conv, i, spatial, size, untrimmed).number, 0);
        int64_t total = maximum(untrimmed.number - output, 0), before = item_or(window->pads, i, 0);
        if (trims_automatically(conv))
            before = window->auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
        axes[i] = (WindowAxis){.input = size.number,
                               .output = output,
                               .kernel = weights->dims[2 + i],
                               .stride = item_or(window->strides, i, 1),
                               .dilation = item_or(window->dilations, i, 1),
                               .pad_before = before,
                               .pad_after = total - before};
    }
}

// For each position in the kernel, mixes a group's channels into one filter, and scatters that.
static void spread(const RunCall *call, const WindowAxis *axes) {
    const ConvTranspose *conv = call->attributes;
    const Tensor *input = &call->inputs[CONV_INPUT], *weights = &call->inputs[CONV_WEIGHTS];
    const Tensor *output = &call->outputs[0];
    int64_t channels = weights->dims[0] / conv->group, filters = weights->dims[1];
    int64_t taps = count_from(weights, 2), plane = count_from(input, 2);
    int64_t *targets = ARENA_ARRAY(call->scratch, int64_t, (size_t)plane);
    double *mixed = doubles_zeroed(call->scratch, plane);
    for (int64_t tap = 0; tap < taps; tap++) {
        window_sources(axes, input->rank - 2, tap, targets);
        for (int64_t row = 0; row < count_before(output, 2); row++) {
            int64_t group = row / filters % conv->group;
            const double *x = (const double *)input->data + row / filters * channels * plane;
            const double *w = (const double *)weights->data +
                              (group * channels * filters + row % filters) * taps + tap;
            memset(mixed, 0, (size_t)plane * sizeof *mixed);
            for (int64_t c = 0; c < channels; c++)
                add_scaled(mixed, w[c * filters * taps], x + c * plane, plane);
            double *y = (double *)output->data + row * count_from(output, 2);
            for (int64_t i = 0; i < plane; i++)
                if (targets[i] >= 0) y[targets[i]] += mixed[i];
        }
    }
}

static Status conv_transpose_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[CONV_INPUT];
    fill_with_bias(&call->outputs[0], &call->inputs[CONV_BIAS]);
    if (input->count == 0) return SARD_OK;
    WindowAxis axes[MAX_SPATIAL];
    conv_transpose_resolve(call->attributes, input, &call->inputs[CONV_WEIGHTS], axes);
    for (int i = 0; i < input->rank - 2; i++) { // As the convolution that this is the transpose of.
        axes[i].input = axes[i].output;
        axes[i].output = input->dims[2 + i];
    }
    spread(call, axes);
    return SARD_OK;
}

static const Field conv_transpose_fields[] = {WINDOW_FIELDS(ConvTranspose),
                                              {FIELD(ConvTranspose, group)},
                                              {FIELD(ConvTranspose, output_padding)},
                                              {FIELD(ConvTranspose, output_shape)},
                                              {0}};

const Operator convolution_operators[] = {
    {.name = "Conv",
     .signature = "X:T W:T B:T? residual:T? -> T",
     .types = TYPES_FLOAT,
     .fused_inputs = 1,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(Conv, conv_fields, .group = 1),
     .prepare = conv_prepare,
     .shape = conv_shape,
     .reference = conv_reference},
    {.name = "ConvTranspose",
     .signature = "X:T W:T B:T? -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(ConvTranspose, conv_transpose_fields, .group = 1),
     .prepare = conv_transpose_prepare,
     .shape = conv_transpose_shape,
     .reference = conv_transpose_reference},
    {0},
};
