// The fused operators of a training step, in Sard's domain. A name that starts with d is the
// gradient of the loss with respect to the rest of the name.
#pragma once

#include "ops/operator.h"
#include "ops/scramble.h"

// ---- Dropout ----

// Whether an element is kept depends only on a seed, on `stream`, which tells apart the uses of one
// seed, and on the element's row and column. So a backward pass makes the mask again instead of
// storing it, and every device makes the same one.
typedef struct {
    float ratio; // The share that is dropped, below one.
    int64_t stream;
} Dropping;

Status dropping_check(const Dropping *dropping, const Shape *seed, Error *error);

static inline uint32_t dropping_threshold(const Dropping *dropping) {
    return (uint32_t)(dropping->ratio * 0x1p32);
}

// Rows are counted over all axes but the last. cuda/kernels/dropout.cuh repeats these two.
static inline uint64_t dropout_row_key(int64_t seed, int64_t stream, int64_t row) {
    return split_mix(split_mix((uint64_t)seed, (uint64_t)stream), (uint64_t)row);
}

#define DROPOUT_STEP 0x9E3779B9u
#define DROPOUT_MIXER 0x85EBCA6Bu

static inline bool dropout_keeps(uint64_t row_key, uint32_t column, uint32_t threshold) {
    uint32_t bits = (uint32_t)row_key + column * DROPOUT_STEP;
    return (bits ^ bits >> 15 ^ (uint32_t)(row_key >> 32)) * DROPOUT_MIXER >= threshold;
}

// DropoutMask(seed, shape) -> bool, true where an element is kept. Its attributes are a Dropping.

// ---- Attention ----

// TrainingAttention(query, key, value, mask?, seed?) -> y, log_sum
// AttentionGradient(dy, query, key, value, y, log_sum, mask?, seed?) -> dquery, dkey, dvalue
//
//     y = dropout(softmax(scale * query @ transpose(key) + mask)) @ value
//
// Tokens come before heads: query is [B, S, H, D], key [B, T, G, D], value [B, T, G, E] and y [B,
// S, H, E]. Each H / G neighbouring heads of the query share one of the others. The mask broadcasts
// to the weights [B, H, S, T], over which dropout counts its rows. It is added if it is a float,
// and hides a key where it is false. log_sum [B, H, S] is the logarithm of softmax's denominator. A
// query that sees no key gives zeros, and has a log_sum of plus infinity.
enum { TRAINED_QUERY, TRAINED_KEY, TRAINED_VALUE, TRAINED_MASK, TRAINED_SEED };
enum {
    GRADIENT_DY,
    GRADIENT_QUERY,
    GRADIENT_KEY,
    GRADIENT_VALUE,
    GRADIENT_Y,
    GRADIENT_LOG_SUM,
    GRADIENT_MASK,
    GRADIENT_SEED
};

typedef struct {
    float scale;
    bool causal; // Query s sees key t only if t <= s.
    Dropping dropping;
} TrainingAttention;

// ---- Normalisation ----

// NormalizationGradient(dy, x, scale?, addend?) -> dx, dscale?, dbias?
// For a LayerNormalization, or without `centred` an RMSNormalization, of the last axis. It works
// the statistics out again. The addend has x's dimensions, and is added to dx.
enum { NORMALIZED_DY, NORMALIZED_X, NORMALIZED_SCALE, NORMALIZED_ADDEND };

typedef struct {
    float epsilon;
    bool centred;
} NormalizationGradient;

// ---- Cross-entropy ----

// CrossEntropy(logits, labels) -> losses, log_sum
// CrossEntropyGradient(dlosses, logits, labels, log_sum) -> dlogits
// logits is [N, classes], and the others are [N]. A row whose label is `ignore_index` has a loss, a
// log_sum and a gradient of zero.
enum { ENTROPY_DLOSSES, ENTROPY_LOGITS, ENTROPY_LABELS, ENTROPY_LOG_SUM };

typedef struct {
    int64_t ignore_index;
} CrossEntropy;

Status label_check(int64_t label, int64_t classes, Error *error);
