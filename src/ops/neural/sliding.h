// What the operators with a sliding window share: attributes, checks, sizes and coordinates.
#pragma once

#include "ops/expect.h"
#include "ops/window.h"

extern const char *const auto_pad_names[];

// The fields of a Window named `window` in an operator's struct, apart from ceil_mode.
#define WINDOW_FIELDS(Struct)                                       \
    {CHOICE("auto_pad", Struct, window.auto_pad, auto_pad_names)},  \
        {FIELD_NAMED("kernel_shape", Struct, window.kernel_shape)}, \
        {FIELD_NAMED("strides", Struct, window.strides)},           \
        {FIELD_NAMED("dilations", Struct, window.dilations)}, {     \
        FIELD_NAMED("pads", Struct, window.pads)                    \
    }

// An item of a list that may be left out.
static inline int64_t item_or(Integers list, int index, int64_t otherwise) {
    return list.count ? list.items[index] : otherwise;
}

// Checks each item of a list by expect_size.
Status list_check(Integers list, const char *name, int64_t lowest, Error *error);

// Checks that a list is left out or has that many items.
Status list_check_count(Integers list, const char *name, int count, Error *error);

// Checks the attributes' values. Automatic padding overrides `pads`.
Status window_prepare(Window *window, Error *error);

// Checks the attributes' lengths against the number of spatial axes, and kernel_shape against a
// convolution's weights, which may be NULL.
Status window_check(const Window *window, int spatial, const Shape *weights, Error *error);

// How many positions the window takes along one spatial axis. It is below one if none fits.
Dim window_output(const Window *window, int axis, int spatial, Dim input, Dim kernel);

// The span of input that a window covers.
Dim window_extent(const Window *window, int axis, Dim kernel);

// Checks the window, and sets the output's rank, batch and spatial dimensions.
Status window_shape(const Window *window, const Shape *input, const Shape *weights, Shape *output,
                    Error *error);

// For one position in the kernel, counted in row-major order: which element of an input plane each
// element of an output plane reads, or -1 for padding. The output plane is not empty.
void window_sources(const WindowAxis *axes, int spatial, int64_t tap, int64_t *sources);
