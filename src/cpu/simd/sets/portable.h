// Plain C: the compiler maps four lanes to SSE2 or whatever there is. See vec.h.
#pragma once

#define LANES 4
#define VECTOR_REGISTERS 16
#define TILE_ROWS 3
#define TILE_VECTORS 4

#include "cpu/simd/sets/four_lanes.h"

#define KEEP_IN_REGISTER(words) (void)(words)

INLINE Vector vector_fma(Vector a, Vector b, Vector c) { return a * b + c; }
INLINE Vector vector_min(Vector a, Vector b) { return vector_select(a < b, a, b); }
INLINE Vector vector_max(Vector a, Vector b) { return vector_select(a > b, a, b); }

INLINE Vector vector_sqrt(Vector a) {
    for (int i = 0; i < LANES; i++) a[i] = __builtin_sqrtf(a[i]);
    return a;
}

// ---- Integers ----

INLINE Words words_from_bytes(LaneBytes bytes) { return __builtin_convertvector(bytes, Words); }
INLINE LaneBytes bytes_from_words(Words a) { return __builtin_convertvector(a, LaneBytes); }
INLINE Words words_round(Vector a) { return (Words)(a + 0x1.8p23f) - 0x4B400000; }

// Every product that the kernels ask for fits a short.
INLINE Words dot_shorts(Words a, Words b) {
    Words products = (Words)((UnsignedShorts)a * (UnsignedShorts)b);
    return (Words)(((Mask)(products << 16) >> 16) + ((Mask)products >> 16));
}

INLINE Shorts dot_byte_pairs(Words u, Words s) {
    Shorts even = (Shorts)(u & 0x00FF00FF) * ((Shorts)((UnsignedShorts)s << 8) >> 8);
    return even + (Shorts)((UnsignedShorts)u >> 8) * ((Shorts)s >> 8);
}
