// The inner loops of a training step (simd/training.c). Each takes one row.
#pragma once

#include "ops/training.h"

// The dropout of one row. A threshold of zero keeps everything.
typedef struct {
    uint64_t key;
    uint32_t threshold;
    float factor; // For what is kept.
} RowDropout;

static inline RowDropout row_dropout(const Dropping *dropping, const int64_t *seed, int64_t row) {
    if (!seed || dropping->ratio == 0) return (RowDropout){.factor = 1};
    return (RowDropout){dropout_row_key(*seed, dropping->stream, row), dropping_threshold(dropping),
                        1 / (1 - dropping->ratio)};
}

typedef struct {
    const float *dy, *x;
    const float *scale, *addend; // Either may be NULL.
    float mean, inverse_deviation;
    bool centred;
    float *dx;
    float *dscale, *dbias; // Sums, which the row adds to.
} NormalizedRow;

typedef struct {
    void (*mask)(const RowDropout *dropout, bool *kept, int64_t count);
    void (*drop)(const RowDropout *dropout, float *row, int64_t count);

    // The length of a row of an added mask without the keys that it hides at the end, unless it
    // hides them all.
    int64_t (*visible_length)(const float *mask, int64_t count);
    // Replaces scores by softmax(scale * scores + mask), and returns the logarithm of the
    // denominator. The mask may be NULL. A row that sees nothing gives zeros and plus infinity.
    float (*weigh)(float *scores, float scale, const float *mask, int64_t count);
    // From weights and the gradient of what dropout leaves of them, in place, to what it leaves and
    // the gradient of the scores.
    void (*weigh_backward)(const RowDropout *dropout, float scale, float *weights, float *gradient,
                           int64_t count);

    // The sum of exp(input - shift), and factor * exp(input - shift). No input exceeds the shift.
    double (*sum_powers)(const float *input, float shift, int64_t count);
    void (*powers)(const float *input, float shift, float factor, float *output, int64_t count);

    void (*normalize_backward)(const NormalizedRow *row, int64_t count);
} TrainingKernels;
