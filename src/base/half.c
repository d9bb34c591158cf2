#include "base/half.h"

#include <string.h>

// The compiler's own vectors, which every processor has in some form. A comparison gives a mask.
enum { LANES = 4 };
typedef int32_t Bits __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef uint32_t Word __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint16_t Halves __attribute__((vector_size(LANES * sizeof(uint16_t))));

enum {
    FLOAT_INFINITY = 0x7F800000,
    FLOAT_NAN = 0x7FC00000,
    FLOAT16_INFINITY = 0x7C00,
    FLOAT16_NAN = 0x7E00,
    FLOAT16_LEAST_NORMAL = 0x400,
    EXTRA_MANTISSA = 13,           // Bits that a float has beyond a float16.
    EXTRA_BIAS = (127 - 15) << 23, // The same for the exponent, in a float's bits.
    FLOAT16_OVERFLOW = 0x477FF000, // 65520, the first float that rounds to infinity.
};

static inline Bits choose(Bits mask, Bits a, Bits b) { return (mask & a) | (~mask & b); }
static inline Bits all(int32_t bits) { return (Bits){0} + bits; }

// Drops the lowest bits, rounding to nearest even.
static inline Bits round_off(Bits bits, int count) {
    return (Bits)(((Word)bits + ((1u << (count - 1)) - 1) + ((Word)bits >> count & 1)) >> count);
}

// Each of these four works on the magnitude.
static inline Bits from_float16(Bits half) {
    Bits tiny = (Bits)(__builtin_convertvector(half, Floats) * 0x1p-24f);
    Bits bits = choose(half < FLOAT16_LEAST_NORMAL, tiny, (half << EXTRA_MANTISSA) + EXTRA_BIAS);
    bits = choose(half == FLOAT16_INFINITY, all(FLOAT_INFINITY), bits);
    return choose(half > FLOAT16_INFINITY, all(FLOAT_NAN), bits);
}

static inline Bits to_float16(Bits bits) {
    // Beside one half, a float's last place is a float16's least step, so the sum rounds to it.
    Floats one_half = (Floats){0} + 0.5f;
    Bits tiny = (Bits)((Floats)bits + one_half) - (Bits)one_half;
    Bits half = choose(bits < (FLOAT16_LEAST_NORMAL << EXTRA_MANTISSA) + EXTRA_BIAS, tiny,
                       round_off(bits - EXTRA_BIAS, EXTRA_MANTISSA));
    half = choose(bits >= FLOAT16_OVERFLOW, all(FLOAT16_INFINITY), half);
    return choose(bits > FLOAT_INFINITY, all(FLOAT16_NAN), half);
}

static inline Bits from_bfloat16(Bits half) {
    return choose(half << 16 > FLOAT_INFINITY, all(FLOAT_NAN), half << 16);
}

static inline Bits to_bfloat16(Bits bits) {
    return choose(bits > FLOAT_INFINITY, all(FLOAT_NAN >> 16), round_off(bits, 16));
}

static inline void widen(bool is_float16, const uint16_t *source, float *target, size_t count) {
    Halves halves = {0};
    memcpy(&halves, source, count * sizeof *source);
    Word given = __builtin_convertvector(halves, Word);
    Bits magnitude = (Bits)(given & 0x7FFF);
    Word result = (Word)(is_float16 ? from_float16(magnitude) : from_bfloat16(magnitude));
    result |= (given & 0x8000) << 16;
    memcpy(target, &result, count * sizeof *target);
}

static inline void narrow(bool is_float16, const void *source, uint16_t *target, size_t count) {
    Word given = {0};
    memcpy(&given, source, count * sizeof(float));
    Bits magnitude = (Bits)(given & INT32_MAX);
    Word result = (Word)(is_float16 ? to_float16(magnitude) : to_bfloat16(magnitude));
    Halves halves = __builtin_convertvector(result | (given >> 16 & 0x8000), Halves);
    memcpy(target, &halves, count * sizeof *target);
}

bool halves_convert(ElementType from, const void *source, ElementType to, void *target,
                    size_t count) {
    ElementType half = from == SARD_FLOAT32 ? to : from;
    bool is_float16 = half == SARD_FLOAT16;
    if ((from != SARD_FLOAT32 && to != SARD_FLOAT32) || (!is_float16 && half != SARD_BFLOAT16))
        return false;
    size_t whole = count - count % LANES;
    if (from == half) {
        const uint16_t *halves = source;
        float *floats = target;
        for (size_t i = 0; i < whole; i += LANES) widen(is_float16, halves + i, floats + i, LANES);
        if (whole < count) widen(is_float16, halves + whole, floats + whole, count - whole);
    } else {
        const char (*floats)[sizeof(float)] = source; // A model's own bytes may be unaligned.
        uint16_t *halves = target;
        for (size_t i = 0; i < whole; i += LANES) narrow(is_float16, floats + i, halves + i, LANES);
        if (whole < count) narrow(is_float16, floats + whole, halves + whole, count - whole);
    }
    return true;
}
