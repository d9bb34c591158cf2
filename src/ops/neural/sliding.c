// The geometry of a sliding window.
#include "ops/neural/sliding.h"

// Old exporters write an empty name for NOTSET.
const char *const auto_pad_names[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "", NULL};

Status list_check(Integers list, const char *name, int64_t lowest, Error *error) {
    for (size_t i = 0; i < list.count; i++)
        if (expect_size(list.items[i], name, lowest, error))
            return error_prefix(error, "item %zu of ", i);
    return SARD_OK;
}

Status list_check_count(Integers list, const char *name, int count, Error *error) {
    REQUIRE(list.count == 0 || list.count == (size_t)count, error,
            "%s has %zu items, expected %d for this input", name, list.count, count);
    return SARD_OK;
}

Status window_prepare(Window *window, Error *error) {
    if (window->auto_pad > PAD_VALID) window->auto_pad = PAD_EXPLICIT;
    if (window->auto_pad != PAD_EXPLICIT) window->pads = (Integers){0};
    TRY(list_check(window->kernel_shape, "kernel_shape", 1, error));
    TRY(list_check(window->strides, "strides", 1, error));
    TRY(list_check(window->dilations, "dilations", 1, error));
    return list_check(window->pads, "pads", 0, error);
}

Status window_check(const Window *window, int spatial, const Shape *weights, Error *error) {
    TRY(list_check_count(window->kernel_shape, "kernel_shape", spatial, error));
    TRY(list_check_count(window->strides, "strides", spatial, error));
    TRY(list_check_count(window->dilations, "dilations", spatial, error));
    TRY(list_check_count(window->pads, "pads", 2 * spatial, error));
    if (!weights) return SARD_OK;
    TRY(expect_rank(weights, "W", spatial + 2, spatial + 2, error));
    for (int i = 0; i < spatial; i++) {
        Dim kernel = weights->dims[2 + i];
        REQUIRE(!dim_is(kernel, 0), error, "W has shape %s, expected a kernel that is not empty",
                shape_text(weights).text);
        REQUIRE(!window->kernel_shape.count ||
                    !dim_differs(kernel, dim_integer(window->kernel_shape.items[i])),
                error, "kernel_shape is %s, but W has shape %s",
                dims_text(window->kernel_shape.items, spatial).text, shape_text(weights).text);
    }
    return SARD_OK;
}

static bool pads_to_same(const Window *window) {
    return window->auto_pad == PAD_SAME_UPPER || window->auto_pad == PAD_SAME_LOWER;
}

Dim window_extent(const Window *window, int axis, Dim kernel) {
    int64_t dilation = item_or(window->dilations, axis, 1);
    return dim_add(dim_multiply(kernel, dim_integer(dilation)), dim_integer(1 - dilation));
}

Dim window_output(const Window *window, int axis, int spatial, Dim input, Dim kernel) {
    Dim stride = dim_integer(item_or(window->strides, axis, 1));
    Dim extent = window_extent(window, axis, kernel);
    if (dim_is_invalid(extent)) return extent;
    if (pads_to_same(window)) return dim_divide_up(input, stride);
    Dim to_end = dim_add(input, dim_integer(item_or(window->pads, axis, 0)));
    Dim padded = dim_add(to_end, dim_integer(item_or(window->pads, spatial + axis, 0)));
    Dim travel = dim_add(dim_subtract(padded, extent), stride);
    if (!window->ceil_mode) return dim_divide(travel, stride);
    // No window may start in the padding after the input.
    return dim_minimum(dim_divide_up(travel, stride), dim_divide_up(to_end, stride));
}

Status window_shape(const Window *window, const Shape *input, const Shape *weights, Shape *output,
                    Error *error) {
    TRY(expect_rank(input, "X", 3, MAX_RANK, error));
    int spatial = input->rank - 2;
    TRY(window_check(window, spatial, weights, error));
    shape_copy_dims(output, input);
    for (int i = 0; i < spatial; i++) {
        Dim size = input->dims[2 + i];
        Dim kernel = window->kernel_shape.count || !weights
                         ? dim_integer(item_or(window->kernel_shape, i, 1))
                         : weights->dims[2 + i];
        Dim count = window_output(window, i, spatial, size, kernel);
        int64_t fewest = weights && !dim_is(size, 0);
        REQUIRE(!dim_is_integer(count) || count.number >= fewest, error,
                "X has shape %s, but along axis %d the window spans %s, which is more than the "
                "input with its padding",
                shape_text(input).text, 2 + i, dim_text(window_extent(window, i, kernel)).text);
        output->dims[2 + i] = count;
    }
    return SARD_OK;
}

void window_resolve(const Window *window, const Tensor *input, const Tensor *weights,
                    WindowAxis *axes) {
    int spatial = input->rank - 2;
    for (int i = 0; i < spatial; i++) {
        WindowAxis *axis = &axes[i];
        *axis =
            (WindowAxis){.input = input->dims[2 + i],
                         .kernel = weights ? weights->dims[2 + i] : window->kernel_shape.items[i],
                         .stride = item_or(window->strides, i, 1),
                         .dilation = item_or(window->dilations, i, 1),
                         .pad_before = item_or(window->pads, i, 0),
                         .pad_after = item_or(window->pads, spatial + i, 0)};
        Dim kernel = dim_integer(axis->kernel);
        axis->output = window_output(window, i, spatial, dim_integer(axis->input), kernel).number;
        if (!pads_to_same(window)) continue;
        int64_t beyond_last_start = axis->input - (axis->output - 1) * axis->stride;
        int64_t total = maximum(window_extent(window, i, kernel).number - beyond_last_start, 0);
        axis->pad_before = window->auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
        axis->pad_after = total - axis->pad_before;
    }
}

void window_sources(const WindowAxis *axes, int spatial, int64_t tap, int64_t *sources) {
    int64_t shifts[MAX_SPATIAL], outputs[MAX_SPATIAL], index[MAX_SPATIAL] = {0};
    for (int i = spatial - 1; i >= 0; i--) {
        shifts[i] = tap % axes[i].kernel * axes[i].dilation - axes[i].pad_before;
        tap /= axes[i].kernel;
        outputs[i] = axes[i].output;
    }
    do {
        int64_t source = 0;
        for (int i = 0; i < spatial && source >= 0; i++) {
            int64_t position = index[i] * axes[i].stride + shifts[i];
            bool inside = position >= 0 && position < axes[i].input;
            source = inside ? source * axes[i].input + position : -1;
        }
        *sources++ = source;
    } while (index_next(index, outputs, spatial));
}
