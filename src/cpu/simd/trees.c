// Sweeping trees, and distances to support vectors.
#include "cpu/simd/integers.h"
#include "cpu/simd/table.h"

INLINE Vector keys_of(Vector floats) {
    Mask magnitude = (Mask)floats & INT32_MAX, sign = (Mask)floats >> 31;
    return vector_select(floats != floats, (Vector)words_broadcast(KEY_NAN),
                         (Vector)((magnitude ^ sign) - sign));
}

static void make_keys(int32_t *keys, int64_t count) {
    FOR_EACH_VECTOR(count, store_lanes(keys + i, keys_of(load_lanes(keys + i, lanes)), lanes));
}

// Several searches at once, since each step waits for a load.
static void rank(const Scale *scale, const int32_t *keys, int64_t rows, uint8_t *ranks) {
    enum { SEARCHES = 8 };
    for (int64_t row = 0; row < rows; row += SEARCHES) {
        uint32_t below[SEARCHES] = {0};
        for (uint32_t half = (uint32_t)scale->size / 2; half > 0; half /= 2) {
            const int32_t *cuts = scale->cuts + half - 1;
            UNROLLED
            for (int i = 0; i < SEARCHES; i++) {
                below[i] += half & -(uint32_t)(cuts[below[i]] < keys[row + i]);
                HIDE(below[i]);
            }
        }
        UNROLLED for (int i = 0; i < SEARCHES; i++) ranks[row + i] = (uint8_t)below[i];
    }
}

enum { VECTOR_ROWS = 4 * LANES, SWEEP_VECTORS = LANES == 16 ? 4 : 8 };

typedef int8_t SignedBytes __attribute__((vector_size(VECTOR_ROWS)));

INLINE void sweep_vectors(const SweepStep *steps, int64_t count, const uint8_t *ranks, int64_t rows,
                          int vectors, uint8_t *places) {
    SignedBytes at[SWEEP_VECTORS] = {0};
    for (const SweepStep *step = steps; step < steps + count; step++) {
        const uint8_t *own = ranks + step->scale * rows;
        Bytes turn = (Bytes)words_broadcast_from(&step->turn);
        SignedBytes last = (SignedBytes)words_broadcast_from(&step->last),
                    from = (SignedBytes)words_broadcast_from(&step->from),
                    to = (SignedBytes)words_broadcast_from(&step->to);
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            SignedBytes turned = (SignedBytes)((Bytes)words_load(own + v * VECTOR_ROWS) + turn);
            SignedBytes moves = (at[v] == from) & (turned > last);
            at[v] = (to & moves) | (at[v] & ~moves);
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) words_store(places + v * VECTOR_ROWS, (Words)at[v]);
}

static void sweep(const SweepStep *steps, int64_t count, const uint8_t *ranks, int64_t rows,
                  uint8_t *places) {
    int64_t done = 0;
    UNROLLED
    for (int vectors = SWEEP_VECTORS; vectors * VECTOR_ROWS >= SWEEP_ROW_STEP; vectors /= 2)
        for (; done + vectors * VECTOR_ROWS <= rows; done += vectors * VECTOR_ROWS)
            sweep_vectors(steps, count, ranks + done, rows, vectors, places + done);
}

static void add_weights(const float *weights, const uint8_t *places, int64_t rows, float *sums) {
    for (int64_t row = 0; row < rows; row += LANES) {
        Vector chosen = vector_zero();
        UNROLLED for (int i = 0; i < LANES; i++) chosen[i] = weights[places[row + i]];
        vector_store(sums + row, vector_load(sums + row) + chosen);
    }
}

// Several vectors at once, since each sum waits for its last addition.
INLINE void distances(const float *row, const float *matrix, int64_t features, int64_t stride,
                      int vectors, int64_t lanes, float *output) {
    Vector sums[4] = {0};
    for (int64_t k = 0; k < features; k++, matrix += stride)
        UNROLLED for (int v = 0; v < vectors; v++) {
            Vector difference = load_lanes(matrix + v * LANES, lanes) - row[k];
            sums[v] = vector_fma(difference, difference, sums[v]);
        }
    UNROLLED for (int v = 0; v < vectors; v++) store_lanes(output + v * LANES, sums[v], lanes);
}

static void squared_distances(const float *row, const float *matrix, int64_t features,
                              int64_t count, float *output) {
    int64_t done = 0;
    for (; done + 4 * LANES <= count; done += 4 * LANES)
        distances(row, matrix + done, features, count, 4, LANES, output + done);
    for (; done < count; done += LANES)
        distances(row, matrix + done, features, count, 1, minimum(count - done, LANES),
                  output + done);
}

const TreeKernels FOR_THIS_SET(trees) = {make_keys, rank, sweep, add_weights, squared_distances};
