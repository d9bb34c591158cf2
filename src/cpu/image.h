// What the convolutions and poolings share: the geometry of a channels-last image under a window.
#pragma once

#include "cpu/backend.h"
#include "ops/convolution.h"

typedef struct {
    Operand input; // With its channels dense.
    Tensor result; // The dimensions of the window's output.
    int spatial;
    WindowAxis axes[MAX_SPATIAL];
} Image;

// Resolves the window, and leaves the input as it is. `weights` is NULL for a pooling.
Image image_resolve(const Operand *operand, const Window *window, const Tensor *weights);

// Whether each output pixel comes from the same input pixel alone.
bool image_is_pointwise(const Image *image);

// The rows of an image with one or two spatial axes, for the kernels that slide along them.
typedef struct {
    const float *input;
    float *output;
    int64_t images, image_stride, row_stride;
    WindowAxis down;
    SlidingRow first; // Without its pointers and its count of rows.
} ImageRows;

// Fills in all but the pointers.
void image_rows_describe(ImageRows *rows, const Image *image);

// Row `index` of all the images' output rows, and the window's taps that meet the input.
SlidingRow image_row(const ImageRows *rows, int64_t index, TapRange *taps);

// How many rows there are, and about what each costs.
int64_t image_row_count(const ImageRows *rows);
int64_t image_row_cost(const ImageRows *rows);
