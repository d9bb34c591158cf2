// Applying an activation: a clamp costs next to nothing in registers, and any other is a second
// pass over results that are still in the first-level cache.
#pragma once

#include "cpu/simd/table.h"

#include <math.h>

typedef struct {
    float low, high;
    MapKernel afterwards; // NULL if the clamp does it all.
} Activation;

INLINE Activation activation_of(const Formula *formula) {
    switch (formula->function) {
    case FUNCTION_IDENTITY: return (Activation){-INFINITY, INFINITY, NULL};
    case FUNCTION_RELU: return (Activation){0, INFINITY, NULL};
    case FUNCTION_CLAMP: return (Activation){formula->alpha, formula->beta, NULL};
    default:
        return (Activation){-INFINITY, INFINITY, FOR_THIS_SET(map).functions[formula->function]};
    }
}

// Does nothing without a kernel.
INLINE void activate_rows(MapKernel kernel, const Formula *formula, float *data, int64_t rows,
                          int64_t columns, int64_t stride) {
    int64_t together = stride == columns ? rows : 1;
    for (int64_t row = 0; kernel && row < rows; row += together, data += together * stride)
        kernel(formula, (const float *[]){data}, data, together * columns);
}
