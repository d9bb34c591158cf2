// Weighted sums of rows that lie anywhere, for the operators that resample an image.
#include "cpu/simd/table.h"

enum { WIDE = 4 };

// The first term starts the sum, so that a single tap of weight one copies exactly.
INLINE void blend_vectors(const float *input, const int64_t *offsets, const float *weights,
                          int64_t taps, float *output, int vectors, int64_t lanes) {
    Vector sums[WIDE];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        sums[v] = weights[0] * load_lanes(input + offsets[0] + v * LANES, lanes);
    for (int64_t tap = 1; tap < taps; tap++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[v] = vector_fma(vector_broadcast(weights[tap]),
                                 load_lanes(input + offsets[tap] + v * LANES, lanes), sums[v]);
    }
    UNROLLED
    for (int v = 0; v < vectors; v++) store_lanes(output + v * LANES, sums[v], lanes);
}

INLINE void blend_singly(Blend blend, int64_t taps) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < blend.rows; row++, blend.offsets += taps, blend.weights += taps) {
        float sum = blend.weights[0] * blend.input[blend.offsets[0]];
        for (int64_t tap = 1; tap < taps; tap++)
            sum += blend.weights[tap] * blend.input[blend.offsets[tap]];
        blend.output[row * blend.output_stride] = sum;
    }
}

static void blend_wide(Blend blend) {
    for (int64_t row = 0; row < blend.rows; row++) {
        int64_t done = 0;
        for (; done + WIDE * LANES <= blend.width; done += WIDE * LANES)
            blend_vectors(blend.input + done, blend.offsets, blend.weights, blend.taps,
                          blend.output + done, WIDE, LANES);
        FOR_EACH_VECTOR(blend.width - done,
                        blend_vectors(blend.input + done + i, blend.offsets, blend.weights,
                                      blend.taps, blend.output + done + i, 1, lanes));
        blend.offsets += blend.taps;
        blend.weights += blend.taps;
        blend.output += blend.output_stride;
    }
}

static void blend_rows(const Blend *blend) {
    if (blend->taps == 0)
        for (int64_t row = 0; row < blend->rows; row++)
            memset(blend->output + row * blend->output_stride, 0,
                   (size_t)blend->width * sizeof(float));
    else if (blend->width > 1) blend_wide(*blend);
    else if (blend->taps == 1) blend_singly(*blend, 1);
    else if (blend->taps == 2) blend_singly(*blend, 2);
    else blend_singly(*blend, blend->taps);
}

const BlendKernels FOR_THIS_SET(blend) = {blend_rows};
