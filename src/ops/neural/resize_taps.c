// Which input positions each output position of Resize reads, and with what weights.
#include "ops/resize.h"

#include <math.h>

double cubic_weight(double distance, double a) {
    double x = fabs(distance);
    if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

static double unscale(const Resize *resize, const ResizeAxis *axis, double position) {
    double source = position * axis->denominator / axis->numerator;
    // A scale such as 0.6 has been rounded to a float, and so the quotient is good only to a
    // float's precision. Rounding it likewise finds the pixel that was meant.
    bool inexact = axis->numerator != floor(axis->numerator);
    return resize->mode == INTERPOLATE_NEAREST && inexact ? (float)source : source;
}

static double source_coordinate(const Resize *resize, const ResizeAxis *axis, double x) {
    double last = (double)axis->input - 1, steps = (double)axis->output - 1;
    switch (resize->coordinates) {
    case COORDINATES_HALF_PIXEL: return unscale(resize, axis, x + 0.5) - 0.5;
    case COORDINATES_HALF_PIXEL_SYMMETRIC: return unscale(resize, axis, x - steps / 2) + last / 2;
    case COORDINATES_PYTORCH_HALF_PIXEL: return steps ? unscale(resize, axis, x + 0.5) - 0.5 : 0;
    case COORDINATES_ALIGN_CORNERS: return steps ? x * last / steps : 0;
    case COORDINATES_ASYMMETRIC: return unscale(resize, axis, x);
    case COORDINATES_TF_HALF_PIXEL_FOR_NN: return unscale(resize, axis, x + 0.5);
    case COORDINATES_TF_CROP_AND_RESIZE: break;
    }
    if (!steps) return (axis->start + axis->end) * last / 2;
    if (x == steps) return axis->end * last;
    return axis->start * last + x * (axis->end - axis->start) * last / steps;
}

static double round_to_pixel(const Resize *resize, const ResizeAxis *axis, double x) {
    switch (resize->nearest) {
    case NEAREST_PREFER_FLOOR: return ceil(x - 0.5);
    case NEAREST_PREFER_CEIL: return floor(x + 0.5);
    case NEAREST_FLOOR: return floor(x);
    case NEAREST_CEIL: return ceil(x);
    case NEAREST_SIMPLE: break;
    }
    return axis->numerator < axis->denominator ? ceil(x) : floor(x);
}

// Antialiasing widens the filter by this much.
static double filter_stretch(const Resize *resize, const ResizeAxis *axis) {
    return resize->antialias ? fmax(axis->denominator / axis->numerator, 1) : 1;
}

int64_t resize_tap_count(const Resize *resize, const ResizeAxis *axis) {
    if (axis->unchanged || resize->mode == INTERPOLATE_NEAREST) return 1;
    double radius = resize->mode == INTERPOLATE_CUBIC ? 2 : 1;
    return 2 * (int64_t)ceil(radius * filter_stretch(resize, axis));
}

bool resize_taps(const Resize *resize, const ResizeAxis *axis, int64_t position, int64_t *indices,
                 double *weights) {
    int64_t count = resize_tap_count(resize, axis), last = axis->input - 1;
    double x =
        axis->unchanged ? (double)position : source_coordinate(resize, axis, (double)position);
    bool inside =
        resize->coordinates != COORDINATES_TF_CROP_AND_RESIZE || (x >= 0 && x <= (double)last);
    if (!inside) x = 0;
    if (count == 1) {
        indices[0] = clamp((int64_t)round_to_pixel(resize, axis, x), 0, last);
        weights[0] = 1;
        return inside;
    }
    double stretch = filter_stretch(resize, axis), sum = 0;
    int64_t first = (int64_t)floor(x) - count / 2 + 1;
    for (int64_t i = 0; i < count; i++) {
        double distance = ((double)(first + i) - x) / stretch;
        indices[i] = clamp(first + i, 0, last);
        weights[i] = resize->mode == INTERPOLATE_CUBIC
                         ? cubic_weight(distance, resize->cubic_coeff_a)
                         : fmax(1 - fabs(distance), 0);
        if (resize->exclude_outside && indices[i] != first + i) weights[i] = 0;
        sum += weights[i];
    }
    if ((resize->antialias || resize->exclude_outside) && sum != 0)
        for (int64_t i = 0; i < count; i++) weights[i] /= sum;
    return inside;
}
