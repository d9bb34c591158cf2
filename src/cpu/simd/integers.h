// Vectors of integers and of bytes, and all about them that depends on the instruction set.
#pragma once

#include "cpu/simd/vec.h"

// Words wrap around, unlike a Mask. Each may also hold four bytes or two shorts.
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef int16_t Shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(4 * LANES)));
typedef uint8_t LaneBytes __attribute__((vector_size(LANES)));

INLINE Words words_load(const void *source) { return (Words)vector_load(source); }
INLINE void words_store(void *target, Words words) { vector_store(target, (Vector)words); }
INLINE Words words_broadcast(int32_t word) { return (Words){0} + (uint32_t)word; }
INLINE Vector words_to_floats(Words words) { return __builtin_convertvector((Mask)words, Vector); }

INLINE Words words_broadcast_from(const void *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return words_broadcast(word);
}

// Each set has these:
//   words_from_bytes     one unsigned byte for each lane
//   bytes_from_words     the low byte of each lane
//   words_round          to nearest even, for floats of modest size
//   select_above         a > b ? yes : no
//   dot_shorts           the sum of two products of signed shorts in each lane
//   dot_byte_pairs       the sum of two products of an unsigned and a signed byte in each short,
//                        for operands that are known not to overflow it

#if defined(__AVX512F__) // ------------------------------------------------------------------------

INLINE Words words_from_bytes(LaneBytes bytes) {
    return (Words)_mm512_cvtepu8_epi32((__m128i)bytes);
}
INLINE LaneBytes bytes_from_words(Words a) { return (LaneBytes)_mm512_cvtepi32_epi8((__m512i)a); }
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
#define HAS_LOOK_UP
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

#elif defined(__AVX2__) // -------------------------------------------------------------------------

INLINE Words words_from_bytes(LaneBytes bytes) {
    return (Words)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
}

INLINE LaneBytes bytes_from_words(Words a) {
    __m256i low = _mm256_shuffle_epi8((__m256i)a, _mm256_set1_epi32(0x0C080400));
    __m128i both =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    return (LaneBytes)_mm_cvtsi128_si64(both);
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

#else // -------------------------------------------------------------------------------------------

INLINE Words words_from_bytes(LaneBytes bytes) { return __builtin_convertvector(bytes, Words); }
INLINE LaneBytes bytes_from_words(Words a) { return __builtin_convertvector(a, LaneBytes); }
INLINE Words words_round(Vector a) { return (Words)(a + 0x1.8p23f) - 0x4B400000; }
INLINE Vector select_above(Mask a, Mask b, Vector yes, Vector no) {
    return vector_select(a > b, yes, no);
}

// Every product that the kernels ask for fits a short.
INLINE Words dot_shorts(Words a, Words b) {
    Words products = (Words)((UnsignedShorts)a * (UnsignedShorts)b);
    return (Words)(((Mask)(products << 16) >> 16) + ((Mask)products >> 16));
}

INLINE Shorts dot_byte_pairs(Words u, Words s) {
    Shorts even = (Shorts)(u & 0x00FF00FF) * ((Shorts)((UnsignedShorts)s << 8) >> 8);
    return even + (Shorts)((UnsignedShorts)u >> 8) * ((Shorts)s >> 8);
}

#endif // ------------------------------------------------------------------------------------------

INLINE Words add_shorts(Words sums, Shorts shorts) {
    return sums + dot_shorts((Words)shorts, words_broadcast(0x00010001));
}

// Hides where a vector came from. Otherwise the compiler regroups chains of integer additions,
// which spills registers, and masks a word before broadcasting it, which is slower.
#if defined(__AVX2__)
#define KEEP_IN_REGISTER(words) __asm__("" : "+v"(words))
#else
#define KEEP_IN_REGISTER(words) (void)(words)
#endif

INLINE Words add_byte_pairs(Words shorts, Words u, Words s) {
    shorts = (Words)((Shorts)shorts + dot_byte_pairs(u, s));
    KEEP_IN_REGISTER(shorts);
    return shorts;
}

// Adds four products of an unsigned and a signed byte to each lane, exactly. `narrow` promises that
// no two of them overflow a short, which halves the work where there is no instruction for it.
INLINE Words dot_bytes(Words sums, Words u, Words s, bool narrow) {
#if defined(__AVX512VNNI__)
    (void)narrow;
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(u), "v"(s)); // GCC 12 spills the intrinsic.
    return sums;
#else
    if (narrow) sums = add_shorts(sums, dot_byte_pairs(u, s));
    else {
        KEEP_IN_REGISTER(u);
        Words even = dot_shorts(u & 0x00FF00FF, (Words)((Shorts)((UnsignedShorts)s << 8) >> 8));
        sums += even + dot_shorts((Words)((UnsignedShorts)u >> 8), (Words)((Shorts)s >> 8));
    }
    KEEP_IN_REGISTER(sums);
    return sums;
#endif
}

// Adds the product of a byte and a number of nine bits to each lane.
INLINE Words add_small_product(Words sums, Words byte, Words number) {
#if defined(__AVX512VNNI__)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(byte), "v"(number));
    return sums;
#else
    return sums + (LANES > 4 ? dot_shorts(byte, number) : byte * number);
#endif
}

#if defined(__AVX512VNNI__)
#define HAS_DOT_BYTES true
#else
#define HAS_DOT_BYTES false
#endif

// The first `lanes` lanes, from and to one byte each.
INLINE Words load_bytes(const void *source, int64_t lanes) {
    LaneBytes bytes = {0};
    if (lanes == LANES) memcpy(&bytes, source, LANES);
    else memcpy(&bytes, source, (size_t)lanes);
    return words_from_bytes(bytes);
}

INLINE void store_bytes(void *target, Words words, int64_t lanes) {
    LaneBytes bytes = bytes_from_words(words);
    if (lanes == LANES) memcpy(target, &bytes, LANES);
    else memcpy(target, &bytes, (size_t)lanes);
}

// The highest lane of a vector without NaN.
INLINE float vector_highest(Vector a) {
    UNROLLED
    for (int round = 1; round < LANES; round *= 2)
        a = vector_max(vector_interleave_low(a, a), vector_interleave_high(a, a));
    return a[0];
}

// Quantises quotients to bytes. NaN gives the lowest.
typedef struct {
    Vector low, high; // Without the zero point.
    Words zero;
} Rounding;

INLINE Rounding rounding_for(int32_t zero, bool is_signed) {
    float low = (float)((is_signed ? INT8_MIN : 0) - zero);
    return (Rounding){vector_broadcast(low), vector_broadcast(low + UINT8_MAX),
                      words_broadcast(zero)};
}

// The same after a clamp, whose limits are quotients too.
INLINE Rounding rounding_within(Rounding rounding, float low, float high) {
    Vector top = vector_min(vector_max(vector_broadcast(high), rounding.low), rounding.high);
    return (Rounding){vector_min(vector_max(vector_broadcast(low), rounding.low), top), top,
                      rounding.zero};
}

INLINE Words round_to_bytes(Vector quotients, Rounding rounding) {
    return words_round(vector_min(vector_max(quotients, rounding.low), rounding.high)) +
           rounding.zero;
}

// Runs the statement for each row `r` and vector `v` of a tile.
#define FOR_EACH_IN_TILE(rows, vectors) \
    UNROLLED for (int r = 0; r < (rows); r++) UNROLLED for (int v = 0; v < (vectors); v++)
