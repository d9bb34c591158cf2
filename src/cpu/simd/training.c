// The rows of a training step: dropout, and the derivatives of softmax and normalisation.
#include "cpu/simd/functions.h"
#include "cpu/simd/table.h"

#include <math.h>
#include <string.h>

// ---- Dropout ----

// dropout_keeps, for a vector of columns from `first` on.
INLINE Mask keeps(const RowDropout *dropout, int64_t first) {
    Words bits = (Words)lane_numbers() * DROPOUT_STEP +
                 ((uint32_t)dropout->key + (uint32_t)first * DROPOUT_STEP);
    return (bits ^ bits >> 15 ^ (uint32_t)(dropout->key >> 32)) * DROPOUT_MIXER >=
           dropout->threshold;
}

INLINE Vector factors(const RowDropout *dropout, int64_t first) {
    return vector_select(keeps(dropout, first), vector_broadcast(dropout->factor), vector_zero());
}

// The compiler vectorises a loop of known length, and narrows to bytes better than we could.
static void mask(const RowDropout *dropout, bool *kept, int64_t count) {
    enum { RUN = 64 };
    const RowDropout own = *dropout;
    int64_t done = 0;
    for (; done + RUN <= count; done += RUN)
        for (int i = 0; i < RUN; i++)
            ((uint8_t *)kept + done)[i] =
                dropout_keeps(own.key, (uint32_t)done + (uint32_t)i, own.threshold);
    for (; done < count; done++) kept[done] = dropout_keeps(own.key, (uint32_t)done, own.threshold);
}

static void drop(const RowDropout *dropout, float *row, int64_t count) {
    const RowDropout own = *dropout;
    if (own.threshold == 0) return;
    FOR_EACH_VECTOR(count,
                    store_lanes(row + i, load_lanes(row + i, lanes) * factors(&own, i), lanes));
}

// ---- Softmax ----

// Models hide a key with the lowest float, or with minus infinity.
#define HIDDEN (-1e30f)

static int64_t visible_length(const float *mask, int64_t count) {
    int64_t length = count;
    while (length >= LANES && !mask_any(~(vector_load(mask + length - LANES) < HIDDEN)))
        length -= LANES;
    while (length > 0 && mask[length - 1] < HIDDEN) length--;
    return length ? length : count;
}

static float weigh(float *scores, float scale, const float *mask, int64_t count) {
    FOR_EACH_VECTOR(count, {
        Vector scaled = load_lanes(scores + i, lanes) * scale;
        store_lanes(scores + i, mask ? scaled + load_lanes(mask + i, lanes) : scaled, lanes);
    });
    float largest = FOR_THIS_SET(rows).reduce_row(REDUCE_MAX, scores, count);
    if (largest == -INFINITY) {
        memset(scores, 0, (size_t)count * sizeof(float));
        return INFINITY;
    }
    Vector total = vector_zero();
    FOR_EACH_VECTOR(count, {
        Vector powers = vector_exp_weight(load_lanes(scores + i, lanes) - largest);
        total += vector_fill_beyond(powers, lanes, 0);
        store_lanes(scores + i, powers, lanes);
    });
    float sum = vector_sum(total), factor = 1 / sum;
    FOR_EACH_VECTOR(count, store_lanes(scores + i, load_lanes(scores + i, lanes) * factor, lanes));
    return largest + logf(sum);
}

static void weigh_backward(const RowDropout *dropout, float scale, float *weights, float *gradient,
                           int64_t count) {
    drop(dropout, gradient, count);
    float mean;
    FOR_THIS_SET(thin).dot(
        &(ThinProduct){gradient, 1, count, 0, 1, (const float *[]){weights}, (float *[]){&mean}});
    FOR_EACH_VECTOR(count, {
        Vector gap = load_lanes(gradient + i, lanes) - mean;
        store_lanes(gradient + i, load_lanes(weights + i, lanes) * gap * scale, lanes);
    });
    drop(dropout, weights, count);
}

static double sum_powers(const float *input, float shift, int64_t count) {
    enum { PIECE = 128 * LANES }; // Summed apart, which keeps rounding small.
    double sum = 0;
    for (int64_t first = 0; first < count; first += PIECE) {
        Vector total = vector_zero();
        FOR_EACH_VECTOR(minimum(count - first, PIECE), {
            Vector powers = vector_exp_weight(load_lanes(input + first + i, lanes) - shift);
            total += vector_fill_beyond(powers, lanes, 0);
        });
        sum += vector_sum(total);
    }
    return sum;
}

static void powers(const float *input, float shift, float factor, float *output, int64_t count) {
    FOR_EACH_VECTOR(count, {
        Vector power = vector_exp_weight(load_lanes(input + i, lanes) - shift);
        store_lanes(output + i, power * factor, lanes);
    });
}

// ---- Normalisation ----

INLINE Vector unit_at(const NormalizedRow *row, int64_t i, int64_t lanes) {
    return (load_lanes(row->x + i, lanes) - row->mean) * row->inverse_deviation;
}

INLINE Vector dunit_at(const NormalizedRow *row, int64_t i, int64_t lanes) {
    Vector dy = load_lanes(row->dy + i, lanes);
    return row->scale ? dy * load_lanes(row->scale + i, lanes) : dy;
}

static void normalize_backward(const NormalizedRow *given, int64_t count) {
    const NormalizedRow row = *given;
    Vector sum = vector_zero(), along = vector_zero();
    FOR_EACH_VECTOR(count, {
        Vector dy = load_lanes(row.dy + i, lanes);
        Vector unit = unit_at(&row, i, lanes);
        Vector dunit = dunit_at(&row, i, lanes);
        sum += dunit;
        along = vector_fma(dunit, unit, along);
        store_lanes(row.dscale + i, vector_fma(dy, unit, load_lanes(row.dscale + i, lanes)), lanes);
        store_lanes(row.dbias + i, dy + load_lanes(row.dbias + i, lanes), lanes);
    });
    float shift = row.centred ? vector_sum(sum) / (float)count : 0;
    float slope = vector_sum(along) / (float)count;
    FOR_EACH_VECTOR(count, {
        Vector dx = (dunit_at(&row, i, lanes) - shift - unit_at(&row, i, lanes) * slope) *
                    row.inverse_deviation;
        store_lanes(row.dx + i, row.addend ? dx + load_lanes(row.addend + i, lanes) : dx, lanes);
    });
}

const TrainingKernels FOR_THIS_SET(training) = {
    mask, drop, visible_length, weigh, weigh_backward, sum_powers, powers, normalize_backward};
