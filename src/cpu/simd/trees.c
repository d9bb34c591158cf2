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

static void sweep(const SweepStep *steps, int64_t count, const int32_t *keys, int64_t rows,
                  int32_t *slots) {
    for (const SweepStep *step = steps; step < steps + count; step++) {
        // A leaf is read like a slot that does not advance.
        Words leaves[2];
        const int32_t *choices[2];
        int64_t advance[2];
        UNROLLED
        for (int side = 0; side < 2; side++) {
            leaves[side] = words_broadcast(step->choices[side]);
            advance[side] = -(int64_t)step->is_slot[side];
            uintptr_t leaf = (uintptr_t)&leaves[side];
            uintptr_t slot =
                (uintptr_t)slots + (uintptr_t)(step->choices[side] * rows) * sizeof *slots;
            choices[side] = (const int32_t *)(leaf ^ ((leaf ^ slot) & (uintptr_t)advance[side]));
            advance[side] &= LANES;
        }
        Words turn = words_broadcast((int32_t)step->arc.turn);
        Mask last = (Mask)words_broadcast(step->arc.last);
        const int32_t *column = keys + step->arc.column * rows;
        int32_t *result = slots + step->slot * rows;
        for (int64_t i = 0; i < rows;
             i += LANES, choices[0] += advance[0], choices[1] += advance[1]) {
            Mask key = (Mask)(words_load(column + i) + turn);
            vector_store(result + i,
                         select_above(key, last, vector_load(choices[0]), vector_load(choices[1])));
        }
    }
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
