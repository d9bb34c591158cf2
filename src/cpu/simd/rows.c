// Kernels that run along rows: softmax, normalisation and reductions.
#include "cpu/simd/functions.h"
#include "cpu/simd/table.h"

#include <math.h>

// ---- Reductions ----

INLINE float identity_of(Reduction reduction) {
    return reduction == REDUCE_MAX ? -INFINITY : reduction == REDUCE_MIN ? INFINITY : 0;
}

INLINE Vector combine(Reduction reduction, Vector total, Vector x) {
    if (reduction == REDUCE_MAX) return vector_max_or_nan(total, x);
    if (reduction == REDUCE_MIN) return vector_min_or_nan(total, x);
    return reduction == REDUCE_SUM_SQUARE ? vector_fma(x, x, total) : total + x;
}

// Squares have been taken by the time that partial results meet.
INLINE Vector merge(Reduction reduction, Vector a, Vector b) {
    return combine(reduction == REDUCE_SUM_SQUARE ? REDUCE_SUM : reduction, a, b);
}

INLINE float fold_lanes(Reduction reduction, Vector total) {
    UNROLLED
    for (int width = LANES; width > 1; width /= 2)
        total = merge(reduction, vector_interleave_low(total, total),
                      vector_interleave_high(total, total));
    return total[0];
}

// Long sums go in pieces, and the pieces' totals are summed apart, which keeps rounding small.
enum { CHAINS = 4, PIECE = 64 * CHAINS * LANES, ROWS_IN_PIECE = 128 };

// Of input - centre.
INLINE float reduce_row_as(Reduction reduction, const float *input, float centre, int64_t count) {
    const Vector identity = vector_broadcast(identity_of(reduction));
    Vector total = identity;
    for (int64_t left = count, length; left > 0; left -= length, input += length) {
        length = minimum(left, PIECE);
        Vector chains[CHAINS] = {identity, identity, identity, identity};
        int64_t done = 0;
        for (; done + CHAINS * LANES <= length; done += CHAINS * LANES) {
            UNROLLED
            for (int c = 0; c < CHAINS; c++)
                chains[c] =
                    combine(reduction, chains[c], vector_load(input + done + c * LANES) - centre);
        }
        FOR_EACH_VECTOR(length - done, {
            Vector x = load_lanes(input + done + i, lanes) - centre;
            chains[0] = combine(reduction, chains[0], vector_fill_beyond(x, lanes, identity[0]));
        });
        total = merge(reduction, total,
                      merge(reduction, merge(reduction, chains[0], chains[1]),
                            merge(reduction, chains[2], chains[3])));
    }
    return fold_lanes(reduction, total);
}

static float reduce_row(Reduction reduction, const float *input, int64_t count) {
    switch (reduction) {
    case REDUCE_MAX: return reduce_row_as(REDUCE_MAX, input, 0, count);
    case REDUCE_MIN: return reduce_row_as(REDUCE_MIN, input, 0, count);
    case REDUCE_SUM_SQUARE: return reduce_row_as(REDUCE_SUM_SQUARE, input, 0, count);
    default: return reduce_row_as(REDUCE_SUM, input, 0, count);
    }
}

INLINE void reduce_columns_as(Reduction reduction, const float *input, int64_t rows, int64_t stride,
                              float *output, int64_t columns) {
    const Vector identity = vector_broadcast(identity_of(reduction));
    FOR_THIS_SET(map).fill(identity_of(reduction), output, columns);
    for (int64_t first = 0; first < rows; first += ROWS_IN_PIECE) {
        int64_t end = minimum(first + ROWS_IN_PIECE, rows);
        FOR_EACH_VECTOR(columns, {
            Vector even = identity;
            Vector odd = identity;
            for (int64_t row = first; row < end; row++) {
                Vector next = combine(reduction, even, load_lanes(input + row * stride + i, lanes));
                even = odd;
                odd = next;
            }
            store_lanes(
                output + i,
                merge(reduction, load_lanes(output + i, lanes), merge(reduction, even, odd)),
                lanes);
        });
    }
}

static void reduce_columns(Reduction reduction, const float *input, int64_t rows, int64_t stride,
                           float *output, int64_t columns) {
    switch (reduction) {
    case REDUCE_MAX: reduce_columns_as(REDUCE_MAX, input, rows, stride, output, columns); break;
    case REDUCE_MIN: reduce_columns_as(REDUCE_MIN, input, rows, stride, output, columns); break;
    case REDUCE_SUM_SQUARE:
        reduce_columns_as(REDUCE_SUM_SQUARE, input, rows, stride, output, columns);
        break;
    default: reduce_columns_as(REDUCE_SUM, input, rows, stride, output, columns);
    }
}

// ---- Normalisation ----

static void moments(const float *input, int64_t count, bool centred, float epsilon, float *mean,
                    float *inverse_deviation) {
    *mean = centred ? reduce_row(REDUCE_SUM, input, count) / (float)count : 0;
    float squares = reduce_row_as(REDUCE_SUM_SQUARE, input, *mean, count);
    *inverse_deviation = 1 / sqrtf(squares / (float)count + epsilon);
}

static void normalize(const float *input, float mean, float factor, const float *scale,
                      const float *bias, float shift, float *output, int64_t count) {
    FOR_EACH_VECTOR(count, {
        Vector unit = (load_lanes(input + i, lanes) - mean) * factor;
        Vector gain = scale ? load_lanes(scale + i, lanes) : vector_broadcast(1);
        Vector offset = bias ? load_lanes(bias + i, lanes) : vector_broadcast(shift);
        store_lanes(output + i, vector_fma(unit, gain, offset), lanes);
    });
}

// Joins some rows' moments to those of the `before` rows above them.
INLINE void add_moments(const float *input, int64_t rows, int64_t before, int64_t stride,
                        int64_t lanes, float *means, float *squares) {
    // About the first row, so that a large mean costs no digits.
    Vector first = load_lanes(input, lanes), sum = vector_zero(), own_squares = vector_zero();
    for (int64_t row = 1; row < rows; row++) sum += load_lanes(input + row * stride, lanes) - first;
    Vector mean = first + sum / (float)rows;
    for (int64_t row = 0; row < rows; row++) {
        Vector gap = load_lanes(input + row * stride, lanes) - mean;
        own_squares = vector_fma(gap, gap, own_squares);
    }
    if (before > 0) {
        float share = (float)rows / (float)(rows + before);
        Vector earlier = load_lanes(means, lanes), gap = mean - earlier;
        mean = earlier + gap * share;
        own_squares += load_lanes(squares, lanes) + gap * gap * ((float)before * share);
    }
    store_lanes(means, mean, lanes);
    store_lanes(squares, own_squares, lanes);
}

static void column_moments(const float *input, int64_t rows, int64_t stride, int64_t columns,
                           float *means, float *squares) {
    enum { ROWS_AT_ONCE = 16 }; // Few, so that the sums of neighbouring columns overlap in time.
    for (int64_t row = 0; row < rows; row += ROWS_AT_ONCE)
        FOR_EACH_VECTOR(columns,
                        add_moments(input + row * stride + i, minimum(rows - row, ROWS_AT_ONCE),
                                    row, stride, lanes, means + i, squares + i));
}

static void normalize_columns(const float *input, const float *means, const float *factors,
                              const float *bias, float *output, int64_t count) {
    FOR_EACH_VECTOR(count, {
        Vector centred = load_lanes(input + i, lanes) - load_lanes(means + i, lanes);
        store_lanes(
            output + i,
            vector_fma(centred, load_lanes(factors + i, lanes), load_lanes(bias + i, lanes)),
            lanes);
    });
}

// ---- Softmax ----

// Writes the scores and returns the largest. A NaN among them shows later, in their sum.
static float write_scores(const float *input, float scale, const float *bias, float *output,
                          int64_t count) {
    Vector largest = vector_broadcast(-INFINITY);
    FOR_EACH_VECTOR(count, {
        // Rounded before the bias is added, as separate operators would: beside a huge mask the
        // difference is whole units.
        Vector scores = load_lanes(input + i, lanes) * scale;
        if (bias) scores += load_lanes(bias + i, lanes);
        store_lanes(output + i, scores, lanes);
        largest = vector_max(vector_fill_beyond(scores, lanes, -INFINITY), largest);
    });
    return fold_lanes(REDUCE_MAX, largest);
}

// The largest scores' own terms, which are exactly one, are counted apart, so that a probability
// near one keeps the digits of its logarithm.
static double log_of_sum(const float *scores, float largest, int64_t count) {
    double rest = 0, ones = 0;
    for (int64_t first = 0; first < count; first += PIECE) {
        Vector total = vector_zero(), ties = vector_zero();
        FOR_EACH_VECTOR(minimum(count - first, PIECE), {
            Vector gap = vector_fill_beyond(load_lanes(scores + first + i, lanes) - largest, lanes,
                                            -INFINITY);
            total += vector_select(gap == 0, vector_zero(), vector_exp_bounded(gap));
            ties += vector_select(gap == 0, vector_broadcast(1), vector_zero());
        });
        rest += vector_sum(total);
        ones += vector_sum(ties);
    }
    return log1p(ones - 1 + rest);
}

// Replaces the scores by their powers, and returns the sum of those.
INLINE double exponentiate(SoftmaxForm form, float *scores, float largest, int64_t count) {
    enum { LEAST_WEIGHT = -87 }; // As a power of two.
    double sum = 0;
    for (int64_t first = 0; first < count; first += PIECE) {
        Vector total = vector_zero();
        FOR_EACH_VECTOR(minimum(count - first, PIECE), {
            Vector gap = load_lanes(scores + first + i, lanes) - largest;
            Vector powers = form == SOFTMAX_WEIGHTS ? vector_exp_above(gap, LEAST_WEIGHT)
                                                    : vector_exp_bounded(gap);
            total += vector_fill_beyond(powers, lanes, 0);
            store_lanes(scores + first + i, powers, lanes);
        });
        sum += vector_sum(total);
    }
    return sum;
}

static bool softmax(const float *input, float scale, const float *bias, SoftmaxForm form,
                    float *output, int64_t count) {
    float largest = write_scores(input, scale, bias, output, count);
    if (form == SOFTMAX_LOGARITHMS) {
        float shift = (float)-log_of_sum(output, largest, count);
        normalize(output, largest, 1, NULL, NULL, shift, output, count);
        return !isnan(shift);
    }
    float factor = 1 / (float)(form == SOFTMAX_WEIGHTS
                                   ? exponentiate(SOFTMAX_WEIGHTS, output, largest, count)
                                   : exponentiate(SOFTMAX_PROBABILITIES, output, largest, count));
    FOR_EACH_VECTOR(count, store_lanes(output + i, load_lanes(output + i, lanes) * factor, lanes));
    return !isnan(factor);
}

const RowKernels FOR_THIS_SET(rows) = {softmax,           moments,    normalize,     column_moments,
                                       normalize_columns, reduce_row, reduce_columns};
