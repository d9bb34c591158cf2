// A tile of 32-bit sums of bytes, and the epilogue that turns it into results.
#pragma once

#include "cpu/simd/epilogue.h"
#include "cpu/simd/integers.h"

#if HAS_DOT_BYTES
#define HEIGHT 6
#define EACH_HEIGHT(X, ...) \
    X(1, __VA_ARGS__)       \
    X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)
#else
#define HEIGHT 4
#define EACH_HEIGHT(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__)
#endif
#define WIDTH (VECTOR_REGISTERS / 8) // In vectors.

// How many rows wait for the epilogue together.
enum { BATCH = 12 };
typedef uint32_t SumRow[BYTE_STRIP];

typedef struct {
    const ByteStrip *strip;
    Activation activation;
    Rounding rounding;
    float reciprocal;
    // The usual case in a quantised network: the output's scale is folded into the columns', and
    // the activation's limits into the rounding's.
    bool requantizes;
    _Alignas(CACHE_LINE) float scales[BYTE_STRIP], biases[BYTE_STRIP];
} Finisher;

static void prepare_finisher(const ByteStrip *strip, Finisher *finisher) {
    const Activation activation = finisher->activation = activation_of(&strip->activation);
    const float reciprocal = finisher->reciprocal = 1 / strip->quantization.scale;
    finisher->strip = strip;
    finisher->rounding = rounding_for(strip->quantization.zero, strip->quantization.is_signed);
    finisher->requantizes = element_size(strip->type) == 1 && !activation.afterwards &&
                            !strip->residual && scale_is_tame(strip->quantization.scale);
    if (!finisher->requantizes) return;
    finisher->rounding = rounding_within(finisher->rounding, activation.low * reciprocal,
                                         activation.high * reciprocal);
    for (int64_t i = 0; i < strip->columns; i += LANES) {
        vector_store(finisher->scales + i, vector_load(strip->scales + i) * reciprocal);
        vector_store(finisher->biases + i, vector_load(strip->biases + i) * reciprocal);
    }
}

INLINE Vector quotients_of(const Finisher *finisher, Words sums, int64_t column) {
    return vector_fma(words_to_floats(sums), vector_load(finisher->scales + column),
                      vector_load(finisher->biases + column));
}

// ---- From the first-level cache ----

typedef enum { FROM_SUMS, FROM_RESULTS } Source;
typedef enum { TO_WORDS, TO_BYTES, TO_ITSELF } Target;

INLINE void finish_rows(const Finisher *finisher, SumRow *sums, int64_t first, int64_t rows,
                        Source source, Target target) {
    // Copies, since bytes that are stored might be anything.
    const Activation clamp = finisher->activation;
    const Rounding rounding = finisher->rounding;
    const float reciprocal = finisher->reciprocal;
    const ByteStrip *strip = finisher->strip;
    const int64_t stride = strip->output_stride, columns = strip->columns;
    const float *residual = strip->residual;
    char *output = strip->output;
    FOR_EACH_VECTOR(columns, {
        Vector scale = vector_load(strip->scales + i), bias = vector_load(strip->biases + i);
        for (int64_t r = 0, at = first * stride + i; r < rows; r++, at += stride) {
            Vector x = vector_load(sums[r] + i);
            if (source == FROM_SUMS) {
                x = vector_fma(words_to_floats((Words)x), scale, bias);
                if (residual) x += load_lanes(residual + at, lanes);
                x = vector_clamp(x, clamp.low, clamp.high);
            }
            if (target == TO_ITSELF) vector_store(sums[r] + i, x);
            else if (target == TO_WORDS) store_lanes((float *)output + at, x, lanes);
            else store_bytes(output + at, round_to_bytes(x * reciprocal, rounding), lanes);
        }
    });
}

static void requantize_rows(const Finisher *finisher, SumRow *sums, int64_t first, int64_t rows) {
    const int64_t stride = finisher->strip->output_stride, columns = finisher->strip->columns;
    const Rounding rounding = finisher->rounding;
    uint8_t *output = (uint8_t *)finisher->strip->output + first * stride;
    for (int64_t r = 0; r < rows; r++, output += stride)
        STORE_QUANTIZED(output, columns, rounding,
                        quotients_of(finisher, words_load(sums[r] + i), i));
}

static void finish(const Finisher *finisher, SumRow *sums, int64_t first, int64_t rows) {
    const ByteStrip *strip = finisher->strip;
    bool to_bytes = element_size(strip->type) == 1;
    if (strip->type != SARD_INT32 && !finisher->activation.afterwards) {
        if (finisher->requantizes) requantize_rows(finisher, sums, first, rows);
        else if (to_bytes) finish_rows(finisher, sums, first, rows, FROM_SUMS, TO_BYTES);
        else finish_rows(finisher, sums, first, rows, FROM_SUMS, TO_WORDS);
        return;
    }
    if (strip->type != SARD_INT32) {
        finish_rows(finisher, sums, first, rows, FROM_SUMS, TO_ITSELF);
        activate_rows(finisher->activation.afterwards, &strip->activation, (float *)sums, rows,
                      strip->columns, BYTE_STRIP);
    }
    if (to_bytes) finish_rows(finisher, sums, first, rows, FROM_RESULTS, TO_BYTES);
    else finish_rows(finisher, sums, first, rows, FROM_RESULTS, TO_WORDS);
}

// ---- From the registers of a whole tile ----

// Only where a strip is one tile across, and a vector holds the bytes of its row.
enum { HAS_WHOLE_TILES = HAS_DOT_BYTES && WIDTH * LANES == BYTE_STRIP };

// The strip's columns are whole quads.
INLINE void store_requantized(const Finisher *finisher, int vectors, Words sums[HEIGHT][WIDTH],
                              int64_t at) {
    const Rounding rounding = finisher->rounding;
    const int64_t stride = finisher->strip->output_stride, quads = finisher->strip->columns / QUAD;
    char *output = finisher->strip->output + at;
    UNROLLED
    for (int r = 0; r < HEIGHT; r++, output += stride) {
        Words four[4] = {0}, bytes;
        UNROLLED
        for (int v = 0; v < vectors; v++)
            four[v] = round_within(quotients_of(finisher, sums[r][v], v * LANES), rounding);
        store_four_rounded((uint8_t *)&bytes, four, rounding);
        vector_store_tail(output, (Vector)bytes, quads);
    }
}

INLINE void store_floats(const Finisher *finisher, Words sums[HEIGHT][WIDTH], int64_t at) {
    const ByteStrip *strip = finisher->strip;
    const Activation activation = finisher->activation;
    const int64_t stride = strip->output_stride;
    const float *residual = strip->residual;
    float *output = (float *)strip->output;
    Vector results[HEIGHT][WIDTH];
    FOR_EACH_IN_TILE (HEIGHT, WIDTH)
        results[r][v] =
            vector_fma(words_to_floats(sums[r][v]), vector_load(strip->scales + v * LANES),
                       vector_load(strip->biases + v * LANES));
    if (residual)
        FOR_EACH_IN_TILE (HEIGHT, WIDTH)
            results[r][v] += vector_load(residual + at + r * stride + v * LANES);
    if (activation.low != -INFINITY || activation.high != INFINITY)
        FOR_EACH_IN_TILE (HEIGHT, WIDTH)
            results[r][v] = vector_clamp(results[r][v], activation.low, activation.high);
    if (activation.afterwards) { // In one run, and not on lines that may still be on their way.
        _Alignas(CACHE_LINE) float run[HEIGHT * WIDTH * LANES];
        FOR_EACH_IN_TILE (HEIGHT, WIDTH) vector_store(run + (r * WIDTH + v) * LANES, results[r][v]);
        activation.afterwards(&strip->activation, (const float *[]){run}, run, COUNT_OF(run));
        FOR_EACH_IN_TILE (HEIGHT, WIDTH) results[r][v] = vector_load(run + (r * WIDTH + v) * LANES);
    }
    FOR_EACH_IN_TILE (HEIGHT, WIDTH)
        vector_store(output + at + r * stride + v * LANES, results[r][v]);
}

// Asks for the lines that a tile will write and add at its end, so that they arrive meanwhile.
INLINE void fetch_ending(const ByteStrip *strip, int64_t at, bool to_bytes) {
    const int64_t size = to_bytes ? 1 : sizeof(float), stride = strip->output_stride;
    FOR_EACH_IN_TILE (HEIGHT, divide_up(WIDTH * LANES * size, CACHE_LINE))
        __builtin_prefetch(strip->output + (at + r * stride) * size + v * CACHE_LINE, 1);
    if (!to_bytes && strip->residual)
        FOR_EACH_IN_TILE (HEIGHT, WIDTH * LANES / PANEL)
            __builtin_prefetch(strip->residual + at + r * stride + v * PANEL);
}
