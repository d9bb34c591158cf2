// Depthwise products and maxima of bytes, in which each column reads a channel of its own.
#pragma once

#include "cpu/simd/quantized_tile.h"

// ---- A lane for each channel ----

enum { PIXELS = BATCH / 2 };

INLINE void slide_vector(const ByteStrip *strip, const uint8_t *const *pixels, int64_t column,
                         int64_t lanes, bool is_maximum, SumRow *results) {
    uint32_t top = strip->signed_weights ? 128 : 0;
    Words zeros = words_load(strip->weight_zeros + column) + top, total = {0}, sums[PIXELS] = {0};
    for (int64_t tap = 0; tap < strip->segments; tap++) {
        Words weights = {0};
        if (!is_maximum)
            weights =
                (load_bytes(strip->weights + tap * strip->weight_stride + column, lanes) ^ top) -
                zeros;
        total += weights;
        int64_t offset = strip->segment_offsets[tap] + column;
        UNROLLED
        for (int r = 0; r < PIXELS; r++) {
            Words x = load_bytes(pixels[r] + offset, LANES);
            if (is_maximum)
                sums[r] = (Words)select_above((Mask)x, (Mask)sums[r], (Vector)x, (Vector)sums[r]);
            else sums[r] = add_small_product(sums[r], x, weights);
        }
    }
    Words excess = (is_maximum ? words_broadcast(1) : total) * (uint32_t)strip->input_zero;
    UNROLLED
    for (int r = 0; r < PIXELS; r++) words_store(results[r] + column, sums[r] - excess);
}

INLINE void slide(const Finisher *finisher, bool is_maximum) {
    const ByteStrip *strip = finisher->strip;
    _Alignas(CACHE_LINE) SumRow sums[BATCH];
    for (int64_t first = 0; first < strip->rows; first += BATCH) {
        int64_t rows = minimum(strip->rows - first, BATCH);
        const uint8_t *pixels[BATCH];
        for (int64_t r = 0; r < BATCH; r++)
            pixels[r] = strip->row_starts[first + minimum(r, rows - 1)];
        for (int64_t r = 0; r < rows; r += PIXELS)
            FOR_EACH_VECTOR(strip->columns,
                            slide_vector(strip, pixels + r, i, lanes, is_maximum, sums + r));
        finish(finisher, sums, first, rows);
    }
}

// ---- A byte for each channel ----

// The bytes are multiplied as they lie, once for each byte of a lane, by weights whose other three
// bytes are zero. So lane i of the sums for byte j belongs to column 4 i + j.
enum { MOST_MASKED_TAPS = 49, MASKED_PIXELS = 4 };

typedef struct {
    Words weights[MOST_MASKED_TAPS][QUAD], starts[QUAD];
    Vector scales[QUAD], biases[QUAD];
} MaskedFilter;

static bool masks_serve(const Finisher *finisher) {
    const ByteStrip *strip = finisher->strip;
    if (!HAS_WHOLE_TILES || !finisher->requantizes || strip->columns % QUAD ||
        strip->segments > MOST_MASKED_TAPS)
        return false;
    Mask uneven = {0};
    FOR_EACH_VECTOR(strip->columns, uneven |= (Mask)vector_fill_beyond(
                                        (Vector)(words_load(strip->weight_zeros + i) -
                                                 (strip->signed_weights ? 0 : 128)),
                                        lanes, 0));
    return !mask_any(uneven);
}

// From the order of the columns to that of the sums.
INLINE void deal_columns(const float *columns, int64_t count, Vector dealt[QUAD]) {
    UNROLLED
    for (int v = 0; v < QUAD; v++)
        dealt[v] = v * LANES < count ? vector_load(columns + v * LANES) : vector_zero();
    vectors_deal(dealt, QUAD);
}

static void mask_filter(const Finisher *finisher, MaskedFilter *filter) {
    const ByteStrip *strip = finisher->strip;
    Words totals[QUAD] = {0};
    for (int64_t tap = 0; tap < strip->segments; tap++) {
        Words weights = (Words)vector_load_tail(strip->weights + tap * strip->weight_stride,
                                                strip->columns / QUAD) ^
                        (strip->signed_weights ? 0 : 0x80808080u);
        UNROLLED
        for (int j = 0; j < QUAD; j++) {
            filter->weights[tap][j] = weights & 255u << 8 * j;
            totals[j] =
                dot_bytes(totals[j], words_broadcast(0x01010101), filter->weights[tap][j], false);
        }
    }
    for (int j = 0; j < QUAD; j++) filter->starts[j] = totals[j] * (uint32_t)-strip->input_zero;
    deal_columns(finisher->scales, strip->columns, filter->scales);
    deal_columns(finisher->biases, strip->columns, filter->biases);
}

INLINE void add_masked_taps(const ByteStrip *strip, const MaskedFilter *filter,
                            const uint8_t *const *pixels, Words sums[MASKED_PIXELS][QUAD]) {
    FOR_EACH_IN_TILE (MASKED_PIXELS, QUAD) sums[r][v] = filter->starts[v];
    for (int64_t tap = 0; tap < strip->segments; tap++)
        FOR_EACH_IN_TILE (MASKED_PIXELS, QUAD) {
            Vector x =
                vector_load_tail(pixels[r] + strip->segment_offsets[tap], strip->columns / QUAD);
            sums[r][v] = dot_bytes(sums[r][v], (Words)x, filter->weights[tap][v], false);
        }
}

static __attribute__((noinline)) void slide_masked(const Finisher *finisher) {
    const ByteStrip *strip = finisher->strip;
    const Rounding rounding = finisher->rounding;
    const int64_t rows = strip->rows, stride = strip->output_stride, quads = strip->columns / QUAD;
    MaskedFilter filter;
    mask_filter(finisher, &filter);
    char *output = strip->output;
    for (int64_t first = 0; first < rows; first += MASKED_PIXELS) {
        const uint8_t *pixels[MASKED_PIXELS];
        UNROLLED
        for (int r = 0; r < MASKED_PIXELS; r++)
            pixels[r] = strip->row_starts[minimum(first + r, rows - 1)];
        Words sums[MASKED_PIXELS][QUAD];
        add_masked_taps(strip, &filter, pixels, sums);
        UNROLLED
        for (int r = 0; r < MASKED_PIXELS; r++, output += stride) {
            if (first + r >= rows) continue;
            Vector quotients[QUAD];
            UNROLLED
            for (int j = 0; j < QUAD; j++)
                quotients[j] =
                    vector_fma(words_to_floats(sums[r][j]), filter.scales[j], filter.biases[j]);
            vector_store_tail(output, (Vector)round_dealt(quotients, rounding), quads);
        }
    }
}

static void depthwise(const ByteStrip *strip) {
    Finisher finisher;
    prepare_finisher(strip, &finisher);
    if (masks_serve(&finisher)) slide_masked(&finisher);
    else slide(&finisher, false);
}

static void window_maximum(const ByteStrip *strip) {
    Finisher finisher;
    prepare_finisher(strip, &finisher);
    slide(&finisher, true);
}
