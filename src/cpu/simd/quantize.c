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

static void add(const uint8_t *a, const uint8_t *b, const Quantization *quantizations,
                const Formula *activation, uint8_t *output, int64_t count) {
    const Quantization first = quantizations[0], second = quantizations[1],
                       result = quantizations[2];
    Activation clamp = activation_of(activation);
    Rounding rounding = rounding_within(rounding_for(result.zero, result.is_signed),
                                        clamp.low / result.scale, clamp.high / result.scale);
    Vector factors[] = {vector_broadcast(first.scale / result.scale),
                        vector_broadcast(second.scale / result.scale)};
    STORE_QUANTIZED(output, count, rounding,
                    vector_fma(load_centred(a + i, first, lanes), factors[0],
                               load_centred(b + i, second, lanes) * factors[1]));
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
