// Between floats and bytes.
#include "cpu/simd/epilogue.h"
#include "cpu/simd/integers.h"

static void quantize(const float *input, Quantization quantization, uint8_t *output,
                     int64_t count) {
    Rounding rounding = rounding_for(quantization.zero, quantization.is_signed);
    STORE_QUANTIZED(output, count, rounding, load_lanes(input + i, lanes) / quantization.scale);
}

INLINE Vector load_centred(const uint8_t *input, Quantization quantization, int64_t lanes) {
    uint32_t top = quantization.is_signed ? 128 : 0;
    return words_to_floats((load_bytes(input, lanes) ^ top) - ((uint32_t)quantization.zero + top));
}

static void dequantize(const uint8_t *input, Quantization quantization, float *output,
                       int64_t count) {
    FOR_EACH_VECTOR(count,
                    store_lanes(output + i,
                                load_centred(input + i, quantization, lanes) * quantization.scale,
                                lanes));
}

// One byte of each word, less the zero point. Set into the digits of a float, it needs no shuffle
// and no conversion.
INLINE Vector centred_byte(Words words, int byte, Quantization quantization) {
    int32_t top = quantization.is_signed ? 128 : 0;
    float base = byte % 2 ? 0x1p15f : 0x1p23f;
    Words digits =
        ((words ^ (uint32_t)top * 0x01010101u) >> byte / 2 * 16) & (255u << byte % 2 * 8);
    return (Vector)(digits | (Words)vector_broadcast(base)) -
           (base + (float)(quantization.zero + top));
}

static void add(const uint8_t *a, const uint8_t *b, const Quantization *quantizations,
                const Formula *activation, uint8_t *output, int64_t count) {
    const Quantization first = quantizations[0], second = quantizations[1],
                       result = quantizations[2];
    Activation clamp = activation_of(activation);
    Rounding rounding = rounding_within(rounding_for(result.zero, result.is_signed),
                                        clamp.low / result.scale, clamp.high / result.scale);
    Vector factors[] = {vector_broadcast(first.scale / result.scale),
                        vector_broadcast(second.scale / result.scale)};
    for (; count >= 4 * LANES;
         count -= 4 * LANES, a += 4 * LANES, b += 4 * LANES, output += 4 * LANES) {
        Vector sums[4];
        UNROLLED
        for (int byte = 0; byte < 4; byte++)
            sums[byte] = vector_fma(centred_byte(words_load(a), byte, first), factors[0],
                                    centred_byte(words_load(b), byte, second) * factors[1]);
        words_store(output, round_dealt(sums, rounding));
    }
    FOR_EACH_VECTOR(count, {
        Vector sum = vector_fma(load_centred(a + i, first, lanes), factors[0],
                                load_centred(b + i, second, lanes) * factors[1]);
        store_bytes(output + i, round_to_bytes(sum, rounding), lanes);
    });
}

static void look_up(const uint8_t *input, const uint8_t *restrict table, uint8_t *restrict output,
                    int64_t count) {
    int64_t i = 0;
#ifdef HAS_LOOK_UP
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        words_store(output + i, look_up_bytes(table, words_load(input + i)));
#endif
#pragma GCC unroll 8
    for (; i < count; i++) output[i] = table[input[i]];
}

// The range holds zero, so the zeros in a tail do no harm.
static void widen_range(const float *input, int64_t count, float *lowest, float *highest) {
    Vector low = vector_zero(), high = vector_zero();
    FOR_EACH_VECTOR(count, {
        Vector x = load_lanes(input + i, lanes);
        low = vector_min(x, low);
        high = vector_max(x, high);
    });
    for (int i = 0; i < LANES; i++) {
        *lowest = low[i] < *lowest ? low[i] : *lowest;
        *highest = high[i] > *highest ? high[i] : *highest;
    }
}

static void flip(const uint8_t *input, uint8_t *output, int64_t count) {
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        words_store(output + i, words_load(input + i) ^ 0x80808080u);
    for (; i < count; i++) output[i] = input[i] ^ 0x80;
}

const QuantizeKernels FOR_THIS_SET(quantize) = {quantize, dequantize,  add,
                                                look_up,  widen_range, flip};
