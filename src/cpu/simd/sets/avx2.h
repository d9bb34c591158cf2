// AVX2 with FMA. See vec.h.
#pragma once

#define LANES 8
#define VECTOR_REGISTERS 16
#define TILE_ROWS 6
#define TILE_VECTORS 2

#include "cpu/simd/sets/types.h"

#include <immintrin.h>

#define KEEP_IN_REGISTER(words) __asm__("" : "+v"(words))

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

// With only sixteen registers, compilers otherwise move the sums about in an unrolled loop.
#define HAS_ACCUMULATE
INLINE Vector vector_accumulate(Vector sum, float a, Vector b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(vector_broadcast(a)), "x"(b));
    return sum;
}

// Within fours, which are the only groups smaller than a vector.
INLINE Vector vector_spread(Vector a, Mask lanes) {
    return _mm256_permutevar_ps(a, (__m256i)lanes);
}

#define HAS_FLOAT16 true
INLINE Vector vector_from_float16(LaneHalves halves) { return _mm256_cvtph_ps((__m128i)halves); }
INLINE LaneHalves vector_to_float16(Vector x) { return (LaneHalves)_mm256_cvtps_ph(x, 0); }

// ---- Integers ----

INLINE Words words_from_bytes(LaneBytes bytes) {
    return (Words)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
}

INLINE LaneBytes bytes_from_words(Words a) {
    __m256i low = _mm256_shuffle_epi8((__m256i)a, _mm256_set1_epi32(0x0C080400));
    __m128i both =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    return (LaneBytes)_mm_cvtsi128_si64(both);
}

#define HAS_LOW_BYTES
INLINE Words low_bytes(const Words four[4]) {
    __m256i first = _mm256_packs_epi32((__m256i)four[0], (__m256i)four[1]);
    __m256i second = _mm256_packs_epi32((__m256i)four[2], (__m256i)four[3]);
    __m256i low = _mm256_set1_epi16(0xFF), bytes = _mm256_packus_epi16(first & low, second & low);
    return (Words)_mm256_permutevar8x32_epi32(bytes, (__m256i)(Words){0, 4, 1, 5, 2, 6, 3, 7});
}

INLINE Words words_round(Vector a) { return (Words)_mm256_cvtps_epi32(a); }
INLINE Vector select_above(Mask a, Mask b, Vector yes, Vector no) {
    return vector_select(a > b, yes, no);
}
INLINE Words dot_shorts(Words a, Words b) {
    return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}
INLINE Shorts dot_byte_pairs(Words u, Words s) {
    return (Shorts)_mm256_maddubs_epi16((__m256i)u, (__m256i)s);
}

// As for vector_accumulate.
#define HAS_ADD_BYTE_PAIRS
INLINE Words add_byte_pairs(Words shorts, Words u, Words s) {
    Words pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
            : "+x"(shorts), "=&x"(pairs)
            : "x"(u), "x"(s));
    return shorts;
}
