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
    if (reduction == REDUCE_L1) return total + vector_abs(x);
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

#define EACH_REDUCTION(X) X(REDUCE_SUM_SQUARE) X(REDUCE_L1) X(REDUCE_MAX) X(REDUCE_MIN)

static float reduce_row(Reduction reduction, const float *input, int64_t count) {
#define ROW_CASE(kind) \
    case kind: return reduce_row_as(kind, input, 0, count);
    switch (reduction) {
        EACH_REDUCTION(ROW_CASE)
    default: return reduce_row_as(REDUCE_SUM, input, 0, count);
    }
}

// Adds a piece of the rows to some vectors of the output.
INLINE void reduce_piece(Reduction reduction, const float *input, int64_t rows, int64_t stride,
                         float *output, int vectors, int64_t lanes) {
    Vector even[CHAINS], odd[CHAINS];
    UNROLLED for (int v = 0; v < vectors; v++) even[v] = odd[v] =
        vector_broadcast(identity_of(reduction));
    for (int64_t row = 0; row < rows; row++) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            Vector x = load_lanes(input + row * stride + v * LANES, lanes);
            Vector next = combine(reduction, even[v], x);
            even[v] = odd[v];
            odd[v] = next;
        }
    }
    UNROLLED
    for (int v = 0; v < vectors; v++, output += LANES)
        store_lanes(output,
                    merge(reduction, load_lanes(output, lanes), merge(reduction, even[v], odd[v])),
                    lanes);
}

INLINE void reduce_columns_as(Reduction reduction, const float *input, int64_t rows, int64_t stride,
                              float *output, int64_t columns) {
    FOR_THIS_SET(map).fill(identity_of(reduction), output, columns);
    for (int64_t first = 0; first < rows; first += ROWS_IN_PIECE) {
        int64_t count = minimum(rows - first, ROWS_IN_PIECE), i = 0;
        const float *piece = input + first * stride;
        for (; i + CHAINS * LANES <= columns; i += CHAINS * LANES)
            reduce_piece(reduction, piece + i, count, stride, output + i, CHAINS, LANES);
        for (; i < columns; i += LANES)
            reduce_piece(reduction, piece + i, count, stride, output + i, 1,
                         minimum(columns - i, LANES));
    }
}

static void reduce_columns(Reduction reduction, const float *input, int64_t rows, int64_t stride,
                           float *output, int64_t columns) {
#define COLUMNS_CASE(kind) \
    case kind: reduce_columns_as(kind, input, rows, stride, output, columns); break;
    switch (reduction) {
        EACH_REDUCTION(COLUMNS_CASE)
    default: reduce_columns_as(REDUCE_SUM, input, rows, stride, output, columns);
    }
}

// ---- Searches ----

// Once the extreme is known, each position that holds it bids, and the highest bid wins. A NaN is
// the extreme if there is one.
INLINE Vector raise_bids(Vector bids, Vector x, Vector extreme, Vector offers) {
    return vector_max(bids, (Vector)((Mask)offers & ((x == extreme) | (x != x))));
}

// What a position bids, and so too the position that made a bid.
INLINE int64_t bid_of(const ArgExtreme *search, int64_t position, int64_t count) {
    return search->select_last_index ? position : count - 1 - position;
}

static int64_t search_row(const ArgExtreme *search, const float *input, int64_t count) {
    Vector extreme =
        vector_broadcast(reduce_row(search->largest ? REDUCE_MAX : REDUCE_MIN, input, count));
    float step = search->select_last_index ? 1 : -1;
    Vector offers =
        __builtin_convertvector(lane_numbers(), Vector) * step + (float)bid_of(search, 0, count);
    Vector bids = vector_zero();
    FOR_EACH_VECTOR(count, {
        bids = raise_bids(bids, load_lanes(input + i, lanes), extreme,
                          vector_fill_beyond(offers, lanes, 0));
        offers += step * LANES;
    });
    return bid_of(search, (int64_t)fold_lanes(REDUCE_MAX, bids), count);
}

INLINE void search_lanes(const ArgExtreme *search, const float *input, int64_t rows, int64_t stride,
                         int64_t *output, int64_t lanes) {
    float sign = search->largest ? 1 : -1;
    Vector extreme = vector_broadcast(-INFINITY), bids = vector_zero();
    for (int64_t row = 0; row < rows; row++)
        extreme = vector_max_or_nan(extreme, sign * load_lanes(input + row * stride, lanes));
    for (int64_t row = 0; row < rows; row++)
        bids = raise_bids(bids, load_lanes(input + row * stride, lanes), sign * extreme,
                          vector_broadcast((float)bid_of(search, row, rows)));
    Mask won = __builtin_convertvector(bids, Mask);
    for (int64_t i = 0; i < lanes; i++) output[i] = bid_of(search, won[i], rows);
}

static void search_columns(const ArgExtreme *given, const float *input, int64_t rows,
                           int64_t stride, int64_t *output, int64_t columns) {
    const ArgExtreme search = *given;
    FOR_EACH_VECTOR(columns, search_lanes(&search, input + i, rows, stride, output + i, lanes));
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
    double sum = 0;
    for (int64_t first = 0; first < count; first += PIECE) {
        Vector total = vector_zero();
        FOR_EACH_VECTOR(minimum(count - first, PIECE), {
            Vector gap = load_lanes(scores + first + i, lanes) - largest;
            Vector powers =
                form == SOFTMAX_WEIGHTS ? vector_exp_weight(gap) : vector_exp_bounded(gap);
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

INLINE void softmax_lanes(bool logarithms, float *scores, int64_t size, int64_t stride,
                          int64_t lanes) {
    Vector largest = vector_broadcast(-INFINITY), one = vector_broadcast(1);
    for (int64_t at = 0; at < size; at += stride)
        largest = vector_max(load_lanes(scores + at, lanes), largest);
    Vector rest = vector_zero(), ties = -one; // Apart, as in log_of_sum.
    for (int64_t at = 0; at < size; at += stride) {
        Vector gap = load_lanes(scores + at, lanes) - largest, power = vector_exp_bounded(gap);
        rest += vector_select(gap == 0, vector_zero(), power);
        ties += vector_select(gap == 0, one, vector_zero());
        store_lanes(scores + at, logarithms ? gap : power, lanes);
    }
    rest += ties;
    Vector sum = 1 + rest, factor = 1 / sum;
    Vector shift =
        logarithms ? vector_log_normal(sum, (Mask){0}) + (rest - (sum - 1)) * factor : one;
    for (int64_t at = 0; at < size; at += stride) {
        Vector x = load_lanes(scores + at, lanes);
        store_lanes(scores + at, logarithms ? x - shift : x * factor, lanes);
    }
}

static void softmax_columns(SoftmaxForm form, float *scores, int64_t rows, int64_t stride,
                            int64_t columns) {
    FOR_EACH_VECTOR(columns, softmax_lanes(form == SOFTMAX_LOGARITHMS, scores + i, rows * stride,
                                           stride, lanes));
}

const RowKernels FOR_THIS_SET(rows) = {
    softmax,           softmax_columns, moments,        normalize,  column_moments,
    normalize_columns, reduce_row,      reduce_columns, search_row, search_columns};
