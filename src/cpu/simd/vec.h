// The vector type and all that depends on the instruction set. The sources beside this header are
// compiled once for each set, and a new set is one more section here.
//
// A Vector takes C's operators, with a float as either operand. Comparing two gives a Mask.
// Loads and stores need no alignment. A tail is the first `count` lanes, from none to all of them.
// Where either operand of a minimum or maximum is NaN, the result is the second.
#pragma once

#include "base/common.h"

#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Mask __attribute__((vector_size(4 * LANES))); // Also a vector of integers.

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

// Gives each table of kernels its own name: FOR_THIS_SET(gemm) is gemm_avx2.
#define JOIN_NAMES(name, set) name##_##set
#define NAME_FOR_SET(name, set) JOIN_NAMES(name, set)
#define FOR_THIS_SET(name) NAME_FOR_SET(name, INSTRUCTION_SET)

INLINE Vector vector_load(const void *source) {
    Vector vector;
    memcpy(&vector, source, sizeof vector);
    return vector;
}

INLINE void vector_store(void *target, Vector vector) { memcpy(target, &vector, sizeof vector); }

#if defined(__AVX512F__) // ------------------------------------------------------------------------

#include <immintrin.h>

#define TILE_ROWS 6 // The GEMM's tile of accumulators.
#define TILE_VECTORS 4
#define VECTOR_REGISTERS 32

INLINE Vector vector_broadcast(float number) { return _mm512_set1_ps(number); }
INLINE Vector vector_fma(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Vector vector_min(Vector a, Vector b) { return _mm512_min_ps(a, b); }
INLINE Vector vector_max(Vector a, Vector b) { return _mm512_max_ps(a, b); }
INLINE Vector vector_sqrt(Vector a) { return _mm512_sqrt_ps(a); }
INLINE float vector_sum(Vector a) { return _mm512_reduce_add_ps(a); }

INLINE Vector vector_select(Mask mask, Vector yes, Vector no) {
    return (Vector)(((Mask)yes & mask) | ((Mask)no & ~mask));
}

INLINE Vector vector_load_tail(const void *source, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), source);
}

INLINE void vector_store_tail(void *target, Vector vector, int64_t count) {
    _mm512_mask_storeu_ps(target, (__mmask16)((1u << count) - 1), vector);
}

INLINE Vector vector_interleave_low(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

INLINE Vector vector_interleave_high(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15,
                                   31);
}

#elif defined(__AVX2__) // -------------------------------------------------------------------------

#include <immintrin.h>

#define TILE_ROWS 6
#define TILE_VECTORS 2
#define VECTOR_REGISTERS 16

INLINE Vector vector_broadcast(float number) { return _mm256_set1_ps(number); }
INLINE Vector vector_fma(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Vector vector_min(Vector a, Vector b) { return _mm256_min_ps(a, b); }
INLINE Vector vector_max(Vector a, Vector b) { return _mm256_max_ps(a, b); }
INLINE Vector vector_sqrt(Vector a) { return _mm256_sqrt_ps(a); }

INLINE float vector_sum(Vector a) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return half[0] + half[1];
}

INLINE Vector vector_select(Mask mask, Vector yes, Vector no) {
    return _mm256_blendv_ps(no, yes, (Vector)mask);
}

INLINE __m256i tail_mask(int64_t count) {
    return (__m256i)((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

INLINE Vector vector_load_tail(const void *source, int64_t count) {
    return _mm256_maskload_ps(source, tail_mask(count));
}

// Not the masked store, which is very slow on AMD's processors.
INLINE void vector_store_tail(void *target, Vector vector, int64_t count) {
    float *floats = target;
    if (count == LANES) {
        vector_store(target, vector);
        return;
    }
    __m128 half = _mm256_castps256_ps128(vector);
    if (count & 4) {
        _mm_storeu_ps(floats, half);
        half = _mm256_extractf128_ps(vector, 1);
    }
    if (count & 2) {
        memcpy(floats + (count & 4), &half, 2 * sizeof(float));
        half = _mm_movehl_ps(half, half);
    }
    if (count & 1) _mm_store_ss(floats + (count & 6), half);
}

INLINE Vector vector_interleave_low(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
}

INLINE Vector vector_interleave_high(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}

#else // Portable: the compiler maps four lanes to SSE2, NEON or whatever there is. ----------------

#define TILE_ROWS 3
#define TILE_VECTORS 4
#define VECTOR_REGISTERS 16

INLINE Vector vector_select(Mask mask, Vector yes, Vector no) {
    return (Vector)(((Mask)yes & mask) | ((Mask)no & ~mask));
}

INLINE Vector vector_broadcast(float number) { return (Vector){number, number, number, number}; }
INLINE Vector vector_fma(Vector a, Vector b, Vector c) { return a * b + c; }
INLINE Vector vector_min(Vector a, Vector b) { return vector_select(a < b, a, b); }
INLINE Vector vector_max(Vector a, Vector b) { return vector_select(a > b, a, b); }
INLINE float vector_sum(Vector a) { return (a[0] + a[2]) + (a[1] + a[3]); }

INLINE Vector vector_sqrt(Vector a) {
    for (int i = 0; i < LANES; i++) a[i] = __builtin_sqrtf(a[i]);
    return a;
}

INLINE Vector vector_load_tail(const void *source, int64_t count) {
    if (count == LANES) return vector_load(source);
    float lanes[LANES] = {0};
    memcpy(lanes, source, (size_t)count * sizeof(float));
    return vector_load(lanes);
}

INLINE void vector_store_tail(void *target, Vector vector, int64_t count) {
    if (count == LANES) vector_store(target, vector);
    else memcpy(target, &vector, (size_t)count * sizeof(float));
}

INLINE Vector vector_interleave_low(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 0, 4, 1, 5);
}

INLINE Vector vector_interleave_high(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

#endif // ------------------------------------------------------------------------------------------

// sum + a * b, in the sum's own register. With only sixteen, compilers otherwise move the sums
// about in an unrolled loop.
INLINE Vector vector_accumulate(Vector sum, Vector a, Vector b) {
#if LANES == 8
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return vector_fma(a, b, sum);
#endif
}

INLINE Vector vector_zero(void) { return (Vector){0}; }
INLINE Vector vector_abs(Vector a) { return (Vector)((Mask)a & INT32_MAX); }

INLINE Vector vector_copy_sign(Vector magnitude, Vector sign) {
    return (Vector)((Mask)vector_abs(magnitude) | ((Mask)sign & INT32_MIN));
}

// NaN stays NaN.
INLINE Vector vector_clamp(Vector a, float low, float high) {
    return vector_min(vector_broadcast(high), vector_max(vector_broadcast(low), a));
}

// A NaN in either operand wins.
INLINE Vector vector_max_or_nan(Vector a, Vector b) {
    return vector_select(a != a, a, vector_max(a, b));
}
INLINE Vector vector_min_or_nan(Vector a, Vector b) {
    return vector_select(a != a, a, vector_min(a, b));
}

// Keeps the tail, and puts `filler` in the other lanes.
INLINE Vector vector_fill_beyond(Vector vector, int64_t count, float filler) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (__builtin_constant_p(count) && count == LANES) return vector;
    return vector_select((Mask)vector_load(lanes) < (int32_t)count, vector,
                         vector_broadcast(filler));
}

// Runs the statement for each vector of a row, with `i` its start and `lanes` its length. The
// statement is compiled twice, so that only the tail pays for masks in the two functions below.
#define FOR_EACH_VECTOR(count, ...)                                                      \
    do {                                                                                 \
        int64_t i = 0;                                                                   \
        for (const int64_t lanes = LANES; i + LANES <= (count); i += LANES) __VA_ARGS__; \
        const int64_t lanes = (count) - i;                                               \
        if (lanes) __VA_ARGS__;                                                          \
    } while (0)

INLINE Vector load_lanes(const void *source, int64_t lanes) {
    if (__builtin_constant_p(lanes) && lanes == LANES) return vector_load(source);
    return vector_load_tail(source, lanes);
}

INLINE void store_lanes(void *target, Vector vector, int64_t lanes) {
    if (__builtin_constant_p(lanes) && lanes == LANES) vector_store(target, vector);
    else vector_store_tail(target, vector, lanes);
}

// Transposes a square of vectors.
INLINE void vectors_transpose(Vector square[LANES]) {
    UNROLLED
    for (int round = 1; round < LANES; round *= 2) {
        Vector mixed[LANES];
        UNROLLED
        for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = vector_interleave_low(square[i], square[i + LANES / 2]);
            mixed[2 * i + 1] = vector_interleave_high(square[i], square[i + LANES / 2]);
        }
        UNROLLED
        for (int i = 0; i < LANES; i++) square[i] = mixed[i];
    }
}
