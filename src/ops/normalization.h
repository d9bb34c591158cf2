// The normalisations that back ends implement. Others are lowered to these or to arithmetic.
#pragma once

#include "ops/operator.h"

// LayerNormalization(x, scale, bias?) -> y, mean?, inverse deviation?
// RMSNormalization(x, scale) -> y
// Both normalise over all axes from `axis` on. Scale and bias broadcast to x.
typedef struct {
    int64_t axis;
    float epsilon;
    bool centred; // False for RMSNormalization, which subtracts no mean.
    ElementType stash_type;
} Normalization;

// GroupNormalization(x, scale, bias), with one scale and bias for each channel.
// InstanceNormalization has the same inputs and struct, and zero groups for "one for each channel".
typedef struct {
    int64_t groups;
    float epsilon;
    ElementType stash_type;
} GroupNormalization;

// Softmax(x) and LogSoftmax(x), along one axis.
typedef struct {
    int64_t axis;
    bool logarithm;
} Softmax;

// LRN(x) = x / (bias + alpha / size * sum)^beta, where the sum is of the squares in `size`
// neighbouring channels, (size - 1) / 2 of them before the element's own.
typedef struct {
    int64_t size;
    float alpha, beta, bias;
} LocalResponse;
