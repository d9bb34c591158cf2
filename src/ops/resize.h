// Resize, to which Upsample is lowered. It works on one axis at a time, in any order, and all
// kernels take their coordinates from resize_taps.
#pragma once

#include "ops/operator.h"

// Resize(x, roi?, scales?, sizes?). An empty tensor counts as left out.
enum { RESIZE_INPUT, RESIZE_ROI, RESIZE_SCALES, RESIZE_SIZES };

typedef enum { INTERPOLATE_NEAREST, INTERPOLATE_LINEAR, INTERPOLATE_CUBIC } Interpolation;

typedef enum {
    COORDINATES_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_TF_HALF_PIXEL_FOR_NN,
    COORDINATES_TF_CROP_AND_RESIZE,
} Coordinates;

typedef enum {
    NEAREST_PREFER_FLOOR,
    NEAREST_PREFER_CEIL,
    NEAREST_FLOOR,
    NEAREST_CEIL,
    NEAREST_SIMPLE, // The rule before opset 11: up when shrinking, and otherwise down.
} Nearest;

typedef enum { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER } Aspect;

typedef struct {
    Interpolation mode;
    Coordinates coordinates;
    Nearest nearest;
    Aspect aspect;
    Integers axes;
    bool antialias, exclude_outside;
    float cubic_coeff_a, extrapolation_value;
} Resize;

typedef struct {
    int64_t input, output;
    // The scale is their ratio. Sizes give two integers, so that ties are decided exactly.
    double numerator, denominator;
    double start, end; // The region of interest.
    bool unchanged;    // Each position is a copy of the same one in the input.
} ResizeAxis;

// Fills one ResizeAxis for each axis of a bound node. Of the inputs, only x may lack data.
void resize_resolve(const Resize *resize, const Tensor *inputs, const Tensor *output,
                    ResizeAxis *axes);

// How many input positions each output position reads, along an axis that is not empty.
int64_t resize_tap_count(const Resize *resize, const ResizeAxis *axis);

// Writes that many indices, all within the input and in rising order, and their weights. False if
// the position lies outside the input, and so takes the extrapolation value.
bool resize_taps(const Resize *resize, const ResizeAxis *axis, int64_t position, int64_t *indices,
                 double *weights);

// The weight of a sample at that distance in cubic convolution with the coefficient a.
double cubic_weight(double distance, double a);
