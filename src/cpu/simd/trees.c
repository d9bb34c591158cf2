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

INLINE void sweep_step(const SweepStep *step, const int32_t *keys, int64_t rows, int32_t *slots,
                       bool off_is_slot, bool on_is_slot) {
    const int32_t *column = keys + step->arc.column * rows;
    const int32_t *off_slot = slots + (off_is_slot ? step->choices[0] * rows : 0);
    const int32_t *on_slot = slots + (on_is_slot ? step->choices[1] * rows : 0);
    int32_t *result = slots + step->slot * rows;
    Words turn = words_broadcast_from(&step->arc.turn), last = words_broadcast(step->arc.last);
    Vector off = (Vector)words_broadcast(step->choices[0]),
           on = (Vector)words_broadcast(step->choices[1]);
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; i += LANES) {
        if (off_is_slot) off = vector_load(off_slot + i);
        if (on_is_slot) on = vector_load(on_slot + i);
        vector_store(result + i,
                     select_above((Mask)(words_load(column + i) + turn), (Mask)last, off, on));
    }
}

INLINE void sweep_rows(const SweepStep *steps, int64_t count, const int32_t *keys, int64_t rows,
                       int32_t *slots) {
    for (const SweepStep *step = steps; step < steps + count; step++)
        if (!step->is_slot[0] && !step->is_slot[1])
            sweep_step(step, keys, rows, slots, false, false);
        else if (!step->is_slot[0]) sweep_step(step, keys, rows, slots, false, true);
        else sweep_step(step, keys, rows, slots, true, true);
}

static void sweep(const SweepStep *steps, int64_t count, const int32_t *keys, int64_t rows,
                  int32_t *slots) {
    if (rows == SWEEP_ROWS) sweep_rows(steps, count, keys, SWEEP_ROWS, slots);
    else sweep_rows(steps, count, keys, rows, slots);
}

static void add(const void *floats, float *sums, int64_t count) {
    FOR_EACH_VECTOR(count, store_lanes(sums + i,
                                       load_lanes(sums + i, lanes) +
                                           load_lanes((const float *)floats + i, lanes),
                                       lanes));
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

const TreeKernels FOR_THIS_SET(trees) = {make_keys, sweep, add, squared_distances};
