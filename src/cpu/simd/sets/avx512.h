// AVX-512, and its variant with VNNI. See vec.h.
#pragma once

#define LANES 16
#define VECTOR_REGISTERS 32
#define TILE_ROWS 6
#define TILE_VECTORS 4

#include "cpu/simd/sets/types.h"

#include <immintrin.h>

#define KEEP_IN_REGISTER(words) __asm__("" : "+v"(words))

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

INLINE Vector vector_spread(Vector a, Mask lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, a);
}

#define HAS_FLOAT16 true
INLINE Vector vector_from_float16(LaneHalves halves) { return _mm512_cvtph_ps((__m256i)halves); }
INLINE LaneHalves vector_to_float16(Vector x) { return (LaneHalves)_mm512_cvtps_ph(x, 0); }

// In this variant of the matrix product, each float of the factors holds a pair of bfloat16.
#ifdef MULTIPLIES_PAIRS
#define HAS_ACCUMULATE
INLINE Vector vector_accumulate(Vector sum, float a, Vector b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(vector_broadcast(a)), "v"(b));
    return sum;
}
#endif

// ---- Integers ----

INLINE Words words_from_bytes(LaneBytes bytes) {
    return (Words)_mm512_cvtepu8_epi32((__m128i)bytes);
}
INLINE LaneBytes bytes_from_words(Words a) { return (LaneBytes)_mm512_cvtepi32_epi8((__m512i)a); }

#define HAS_LOW_BYTES
INLINE Words low_bytes(const Words four[4]) {
    __m512i first = _mm512_packs_epi32((__m512i)four[0], (__m512i)four[1]);
    __m512i second = _mm512_packs_epi32((__m512i)four[2], (__m512i)four[3]);
    __m512i low = _mm512_set1_epi16(0xFF), bytes = _mm512_packus_epi16(first & low, second & low);
    Words order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (Words)_mm512_permutexvar_epi32((__m512i)order, bytes);
}

INLINE Words words_round(Vector a) { return (Words)_mm512_cvtps_epi32(a); }

INLINE Vector select_above(Mask a, Mask b, Vector yes, Vector no) {
    return _mm512_mask_blend_ps(_mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b), no, yes);
}

INLINE Words dot_shorts(Words a, Words b) {
    return (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
INLINE Shorts dot_byte_pairs(Words u, Words s) {
    return (Shorts)_mm512_maddubs_epi16((__m512i)u, (__m512i)s);
}

// For the low byte of each short, that entry of a table of 256 bytes, again in the low byte.
INLINE UnsignedShorts look_up_shorts(const uint8_t *table, UnsignedShorts x) {
    __m512i pairs[2];
    UNROLLED
    for (int half = 0; half < 2; half++)
        pairs[half] =
            _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128 * half), (__m512i)(x >> 1),
                                      _mm512_loadu_si512(table + 128 * half + 64));
    __m512i pair = _mm512_mask_blend_epi16(
        _mm512_test_epi16_mask((__m512i)x, _mm512_set1_epi16(128)), pairs[0], pairs[1]);
    return (UnsignedShorts)_mm512_mask_srli_epi16(
        pair, _mm512_test_epi16_mask((__m512i)x, _mm512_set1_epi16(1)), pair, 8);
}

#define HAS_LOOK_UP
INLINE Words look_up_bytes(const uint8_t *table, Words bytes) {
    UnsignedShorts x = (UnsignedShorts)bytes;
    return (Words)((look_up_shorts(table, x) & 0xFF) | look_up_shorts(table, x >> 8) << 8);
}

#ifdef __AVX512VNNI__

#define HAS_DOT_BYTES true
INLINE Words dot_bytes(Words sums, Words u, Words s, bool narrow) {
    (void)narrow;
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(u), "v"(s)); // GCC 12 spills the intrinsic.
    return sums;
}

#define HAS_SMALL_PRODUCT
INLINE Words add_small_product(Words sums, Words byte, Words number) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(byte), "v"(number));
    return sums;
}

#endif
