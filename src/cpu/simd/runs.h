// Exact products of bytes on processors that multiply them only in pairs, into shorts.
//
// Widening each pair to 32 bits costs as much as multiplying it. But trained weights are mostly
// small, so over a run of several quads the pairs can be added up as shorts, and widened once. A
// short starts from -128 times the sum of its weights, as if the inputs ran from -128 to 127, and
// then it cannot overflow while the weights' magnitudes sum to 255 or less.
#pragma once

#include "cpu/quantized_kernels.h"
#include "cpu/simd/integers.h"

enum { PANEL_VECTORS = BYTE_PANEL / LANES, QUAD_BYTES = BYTE_PANEL * QUAD };

// ---- Finding the runs, which every instruction set does, since they are stored ----

// Adds a quad to the magnitudes of a run, and returns whether it may join.
INLINE bool run_extend(Shorts *magnitudes, const int8_t *quad) {
    Shorts fails = {0};
    UNROLLED
    for (int v = 0; v < PANEL_VECTORS; v++) {
        Shorts both = (Shorts)words_load(quad + v * LANES * QUAD);
        Shorts first = (Shorts)((UnsignedShorts)both << 8) >> 8, second = both >> 8;
        magnitudes[v] +=
            ((first ^ first >> 15) - (first >> 15)) + ((second ^ second >> 15) - (second >> 15));
        // The pair itself saturates beyond 128 * 255.
        fails |= (magnitudes[v] > 255) | (first + second > 128) | (first + second < -128);
    }
    return !mask_any((Mask)fails);
}

// Sets each quad's count of those that are left in its run, which is zero for a quad that is too
// large for any. Returns how many runs and such quads there are.
static int32_t runs_find(const int8_t *weights, int64_t quads, uint8_t *lengths) {
    int32_t count = 0;
    for (int64_t quad = 0; quad < quads; count++) {
        Shorts magnitudes[PANEL_VECTORS] = {0};
        int64_t length = 0, most = minimum(quads - quad, UINT8_MAX);
        while (length < most && run_extend(magnitudes, weights + (quad + length) * QUAD_BYTES))
            length++;
        do lengths[quad++] = (uint8_t)length;
        while (--length > 0);
    }
    return count;
}

// ---- Multiplying ----

enum { RUN_HEIGHT = 6 };

typedef struct {
    Words offsets[PANEL_VECTORS]; // What its shorts start from.
    int64_t first, end;           // In a row of the input. They are equal for a large quad.
} Run;

// Lists a panel's runs, cut where the input's segments end, and takes their offsets out of what the
// columns' sums start from. Returns the list's end.
INLINE Run *runs_list(const ByteStrip *strip, const BytePanel *panel, Run *run, uint32_t *starts) {
    const int8_t *quad = panel->weights;
    const uint8_t *lengths = (const uint8_t *)quad + strip->segments * strip->depth * BYTE_PANEL;
    for (int64_t segment = 0; segment < strip->segments; segment++) {
        int64_t k = strip->segment_offsets[segment];
        for (int64_t end = k + strip->depth; k < end; run++) {
            int64_t length = minimum(*lengths, (end - k) / QUAD), quads = maximum(length, 1);
            Words sums[PANEL_VECTORS] = {0};
            for (int64_t i = 0; i < length; i++)
                FOR_EACH_IN_TILE (1, PANEL_VECTORS)
                    sums[v] = add_byte_pairs(sums[v], words_broadcast(0x01010101),
                                             words_load(quad + i * QUAD_BYTES + v * LANES * QUAD));
            FOR_EACH_IN_TILE (1, PANEL_VECTORS) {
                run->offsets[v] = (Words)((Shorts)sums[v] * -128);
                words_store(starts + v * LANES,
                            add_shorts(words_load(starts + v * LANES), (Shorts)sums[v] * 128));
            }
            run->first = k;
            run->end = k + length * QUAD;
            k += quads * QUAD, quad += quads * QUAD_BYTES, lengths += quads;
        }
    }
    return run;
}

// Some rows by one panel.
typedef struct {
    const Run *runs, *end;
    const int8_t *weights;
    const uint8_t *const *row_starts;
    const uint32_t *start;
    uint32_t *sums;    // In rows of BYTE_STRIP.
    const char *fetch; // Each run fetches a little of the next strip.
    int64_t fetch_step;
} RunTile;

// The shorts take all the registers, so the 32-bit sums stay in memory.
INLINE void multiply_runs(RunTile *tile, int rows) {
    const uint8_t *left[RUN_HEIGHT];
    uint32_t *sums = tile->sums;
    Words start[PANEL_VECTORS];
    memcpy(start, tile->start, sizeof start);
    UNROLLED for (int r = 0; r < rows; r++) left[r] = tile->row_starts[r];
    FOR_EACH_IN_TILE (rows, PANEL_VECTORS) words_store(sums + r * BYTE_STRIP + v * LANES, start[v]);
    const int8_t *right = tile->weights;
    for (const Run *run = tile->runs; run < tile->end; run++) {
        __builtin_prefetch(tile->fetch, 0, 2);
        tile->fetch += tile->fetch_step;
        ptrdiff_t k = run->first;
        if (__builtin_expect(k == run->end, false)) {
            FOR_EACH_IN_TILE (rows, PANEL_VECTORS) {
                uint32_t *sum = sums + r * BYTE_STRIP + v * LANES;
                words_store(sum, dot_quad(words_load(sum), left[r] + k,
                                          words_load(right + v * LANES * QUAD), false));
            }
            right += QUAD_BYTES;
            continue;
        }
        Words shorts[RUN_HEIGHT][PANEL_VECTORS];
        FOR_EACH_IN_TILE (rows, PANEL_VECTORS) shorts[r][v] = run->offsets[v];
        do {
            HIDE(right);
            FOR_EACH_IN_TILE (rows, PANEL_VECTORS)
                shorts[r][v] = add_byte_pairs(shorts[r][v], words_broadcast_from(left[r] + k),
                                              words_load(right + v * LANES * QUAD));
            right += QUAD_BYTES;
        } while ((k += QUAD) < run->end);
        FOR_EACH_IN_TILE (rows, PANEL_VECTORS) {
            uint32_t *sum = sums + r * BYTE_STRIP + v * LANES;
            words_store(sum, add_shorts(words_load(sum), (Shorts)shorts[r][v]));
        }
    }
}
