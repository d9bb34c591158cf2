// Vectors of integers and of bytes. Each instruction set has these:
//   words_from_bytes     one unsigned byte for each lane
//   bytes_from_words     the low byte of each lane
//   words_round          to nearest even, for floats of modest size
//   select_above         a > b ? yes : no
//   dot_shorts           the sum of two products of signed shorts in each lane
//   dot_byte_pairs       the sum of two products of an unsigned and a signed byte in each short,
//                        for operands that are known not to overflow it
//   KEEP_IN_REGISTER     hides where a vector came from. Otherwise the compiler regroups chains of
//                        additions, which spills registers, and masks a word before broadcasting it
//   low_bytes            if HAS_LOW_BYTES: of each lane of four vectors, for lanes that fit a short
//   look_up_bytes        if HAS_LOOK_UP: for each byte, that entry of a table of 256
#pragma once

#include "cpu/simd/vec.h"

INLINE Words words_load(const void *source) { return (Words)vector_load(source); }
INLINE void words_store(void *target, Words words) { vector_store(target, (Vector)words); }
INLINE Words words_broadcast(int32_t word) { return (Words){0} + (uint32_t)word; }
INLINE Vector words_to_floats(Words words) { return __builtin_convertvector((Mask)words, Vector); }

INLINE Words words_broadcast_from(const void *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return words_broadcast(word);
}

#ifndef HAS_ADD_SHORTS
INLINE Words add_shorts(Words sums, Shorts shorts) {
    return sums + dot_shorts((Words)shorts, words_broadcast(0x00010001));
}
#endif

#ifndef HAS_ADD_BYTE_PAIRS
INLINE Words add_byte_pairs(Words shorts, Words u, Words s) {
    shorts = (Words)((Shorts)shorts + dot_byte_pairs(u, s));
    KEEP_IN_REGISTER(shorts);
    return shorts;
}
#endif

// Adds four products of an unsigned and a signed byte to each lane, exactly. `narrow` promises that
// no two of them overflow a short, which halves the work where there is no instruction for it.
#ifndef HAS_DOT_BYTES
#define HAS_DOT_BYTES false
INLINE Words dot_bytes(Words sums, Words u, Words s, bool narrow) {
    if (narrow) sums = add_shorts(sums, dot_byte_pairs(u, s));
    else {
        KEEP_IN_REGISTER(u);
        Words even = dot_shorts(u & 0x00FF00FF, (Words)((Shorts)((UnsignedShorts)s << 8) >> 8));
        sums += even + dot_shorts((Words)((UnsignedShorts)u >> 8), (Words)((Shorts)s >> 8));
    }
    KEEP_IN_REGISTER(sums);
    return sums;
}
#endif

// The same for unsigned bytes below 128, which can pass for signed ones.
#ifndef HAS_DOT_SMALL_BYTES
INLINE Words dot_small_bytes(Words sums, Words u, Words s) { return dot_bytes(sums, u, s, false); }
#endif

// The same with one quad of unsigned bytes for every lane, each byte less QUAD_OFFSET. That lets a
// set which multiplies only signed bytes leave the correction to the caller.
#ifndef HAS_DOT_QUAD
#define QUAD_OFFSET 0
INLINE Words dot_quad(Words sums, const void *quad, Words s, bool narrow) {
    return dot_bytes(sums, words_broadcast_from(quad), s, narrow);
}
#endif

// Whether to tell dot_quad of weights that are narrow.
#ifndef HAS_NARROW_PAYS
INLINE bool narrow_pays(void) { return !HAS_DOT_BYTES; }
#endif

// Adds the product of a byte and a number of nine bits to each lane.
#ifndef HAS_SMALL_PRODUCT
INLINE Words add_small_product(Words sums, Words byte, Words number) {
    return sums + (LANES > 4 ? dot_shorts(byte, number) : byte * number);
}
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

INLINE Words round_within(Vector quotients, Rounding rounding) {
    return words_round(vector_min(vector_max(quotients, rounding.low), rounding.high));
}

INLINE Words round_to_bytes(Vector quotients, Rounding rounding) {
    return round_within(quotients, rounding) + rounding.zero;
}

INLINE void store_four_rounded(uint8_t *target, const Words four[4], Rounding rounding) {
#ifdef HAS_LOW_BYTES
    words_store(target, (Words)((Bytes)low_bytes(four) + (uint8_t)rounding.zero[0]));
#else
    UNROLLED for (int v = 0; v < 4; v++)
        store_bytes(target + v * LANES, four[v] + rounding.zero, LANES);
#endif
}

// Vector j has the quotients for byte j of every lane.
INLINE Words round_dealt(const Vector quotients[4], Rounding rounding) {
    Words bytes = {0};
    UNROLLED
    for (int j = 0; j < 4; j++)
        bytes |= (round_within(quotients[j], rounding) << 8 * j) & (255u << 8 * j);
    return (Words)((Bytes)bytes + (uint8_t)rounding.zero[0]);
}

// Quantises a row. The expression gives its quotients, as in FOR_EACH_VECTOR.
#define STORE_QUANTIZED(target, count, rounding, ...)                                              \
    do {                                                                                           \
        int64_t i = 0, lanes = LANES;                                                              \
        while (i + 4 * LANES <= (count)) {                                                         \
            Words four[4];                                                                         \
            UNROLLED                                                                               \
            for (int v = 0; v < 4; v++, i += LANES) four[v] = round_within(__VA_ARGS__, rounding); \
            store_four_rounded((target) + i - 4 * LANES, four, rounding);                          \
        }                                                                                          \
        for (; (lanes = minimum((count) - i, LANES)) > 0; i += LANES)                              \
            store_bytes((target) + i, round_to_bytes(__VA_ARGS__, rounding), lanes);               \
    } while (0)

// Runs the statement for each row `r` and vector `v` of a tile.
#define FOR_EACH_IN_TILE(rows, vectors) \
    UNROLLED for (int r = 0; r < (rows); r++) UNROLLED for (int v = 0; v < (vectors); v++)
