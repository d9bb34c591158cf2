// What the sets of four lanes do alike, since none has masked loads and compilers do well with
// the rest.
#pragma once

#include "cpu/simd/sets/types.h"

INLINE Vector vector_broadcast(float number) { return (Vector){number, number, number, number}; }
INLINE float vector_sum(Vector a) { return (a[0] + a[2]) + (a[1] + a[3]); }

INLINE Vector vector_select(Mask mask, Vector yes, Vector no) {
    return (Vector)(((Mask)yes & mask) | ((Mask)no & ~mask));
}

INLINE Vector select_above(Mask a, Mask b, Vector yes, Vector no) {
    return vector_select(a > b, yes, no);
}

// Lane by lane, since a call of memcpy would drive the caller's sums out of their registers.
INLINE Vector vector_load_tail(const void *source, int64_t count) {
    if (count == LANES) return vector_load(source);
    Words words = {0};
    UNROLLED
    for (int i = 0; i < LANES - 1; i++) {
        if (i >= count) break;
        uint32_t word;
        memcpy(&word, (const char *)source + i * sizeof word, sizeof word);
        words[i] = word;
    }
    return (Vector)words;
}

INLINE void vector_store_tail(void *target, Vector vector, int64_t count) {
    if (count == LANES) {
        vector_store(target, vector);
        return;
    }
    UNROLLED
    for (int i = 0; i < LANES - 1; i++) {
        if (i >= count) break;
        uint32_t word = ((Words)vector)[i];
        memcpy((char *)target + i * sizeof word, &word, sizeof word);
    }
}

INLINE Vector vector_interleave_low(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 0, 4, 1, 5);
}

INLINE Vector vector_interleave_high(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 2, 6, 3, 7);
}
