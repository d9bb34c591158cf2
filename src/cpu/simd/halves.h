// Vectors of 16-bit floats.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd/integers.h"

#ifndef HAS_FLOAT16
#define HAS_FLOAT16 false
INLINE Vector vector_from_float16(LaneHalves halves) {
    Words bits = __builtin_convertvector(halves, Words), magnitude = (bits & 0x7FFF) << 13;
    Words beyond = (Words)((Mask)magnitude >= 0x7C00 << 13) & 0x7F800000; // Infinity and NaN.
    return (Vector)((Words)((Vector)magnitude * 0x1p112f) | beyond | (bits & 0x8000) << 16);
}

// Cuts off the bits that do not fit.
INLINE LaneHalves vector_to_float16(Vector x) {
    Vector magnitude = vector_abs(x);
    Words finite = (Words)(vector_min(magnitude, vector_broadcast(65536)) * 0x1p-112f) >> 13;
    return __builtin_convertvector(finite | ((Words)(x != x) & 0x200) | ((Words)x >> 16 & 0x8000),
                                   LaneHalves);
}
#endif

// Vector `v` of one of the two rows that a panel holds at `pair`.
INLINE Vector load_half_row(ElementType type, const float *pair, int row, int v) {
    if (type == SARD_BFLOAT16) {
        Words both = words_load(pair + v * LANES);
        return (Vector)(row ? both & 0xFFFF0000 : both << 16);
    }
    LaneHalves halves;
    memcpy(&halves, (const uint16_t *)pair + row * PANEL + v * LANES, sizeof halves);
    return vector_from_float16(halves);
}
