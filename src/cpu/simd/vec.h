// Vectors of floats. The sources beside this header are compiled once for each instruction set, and
// all that depends on the set is in its file under sets/.
//
// A Vector takes C's operators, with a float as either operand. Comparing two gives a Mask.
// Loads and stores need no alignment. A tail is the first `count` lanes, from none to all of them.
// Where either operand of a minimum or maximum is NaN, the result is the second.
//
// Each set has LANES, VECTOR_REGISTERS, the matrix product's TILE_ROWS by TILE_VECTORS sums, and
// vector_broadcast, _fma, _min, _max, _sqrt, _sum, _select, _load_tail, _store_tail,
// _interleave_low and _interleave_high; with more than four lanes, also _spread, which
// picks lanes within groups of four or more. integers.h lists the rest. A function that is under a
// HAS_ macro in either header is a default, which a set may replace.
#pragma once

#if defined(__AVX512F__)
#include "cpu/simd/sets/avx512.h"
#elif defined(__AVX2__)
#include "cpu/simd/sets/avx2.h"
#elif defined(WITH_NEON) // Every Arm64 build has NEON, the portable one too.
#include "cpu/simd/sets/neon.h"
#elif defined(__wasm_simd128__)
#include "cpu/simd/sets/wasm.h"
#else
#include "cpu/simd/sets/portable.h"
#endif

// Gives each table of kernels its own name: FOR_THIS_SET(gemm) is gemm_avx2.
#define JOIN_NAMES(name, set) name##_##set
#define NAME_FOR_SET(name, set) JOIN_NAMES(name, set)
#define FOR_THIS_SET(name) NAME_FOR_SET(name, INSTRUCTION_SET)

// sum + a * b, in the sum's own register.
#ifndef HAS_ACCUMULATE
INLINE Vector vector_accumulate(Vector sum, float a, Vector b) {
    return vector_fma(vector_broadcast(a), b, sum);
}
#endif

INLINE Vector vector_zero(void) { return (Vector){0}; }
INLINE Vector vector_abs(Vector a) { return (Vector)((Mask)a & INT32_MAX); }

INLINE Vector vector_copy_sign(Vector magnitude, Vector sign) {
    return (Vector)((Mask)vector_abs(magnitude) | ((Mask)sign & INT32_MIN));
}

// Hides a number's origin. Compilers otherwise work out what follows from it outside the loop, and
// keep that in memory.
#define HIDE(number) __asm__("" : "+r"(number))

INLINE bool mask_any(Mask mask) {
    typedef uint64_t Pairs __attribute__((vector_size(4 * LANES)));
    uint64_t any = 0;
    UNROLLED for (int i = 0; i < LANES / 2; i++) any |= ((Pairs)mask)[i];
    return any;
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

INLINE Mask lane_numbers(void) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Mask)vector_load(lanes);
}

// Keeps the tail, and puts `filler` in the other lanes.
INLINE Vector vector_fill_beyond(Vector vector, int64_t count, float filler) {
    if (__builtin_constant_p(count) && count == LANES) return vector;
    return vector_select(lane_numbers() < (int32_t)count, vector, vector_broadcast(filler));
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

// Deals the elements of some vectors round, so that vector j has elements j, j + count and so on.
// That transposes a square. The count is a power of two, up to LANES.
INLINE void vectors_deal(Vector *vectors, int count) {
    UNROLLED
    for (int round = 1; round < LANES; round *= 2) {
        Vector mixed[LANES];
        UNROLLED
        for (int i = 0; i < count / 2; i++) {
            mixed[2 * i] = vector_interleave_low(vectors[i], vectors[i + count / 2]);
            mixed[2 * i + 1] = vector_interleave_high(vectors[i], vectors[i + count / 2]);
        }
        UNROLLED
        for (int i = 0; i < count; i++) vectors[i] = mixed[i];
    }
}
