// The one attention, in Sard's domain. Fusion produces it, and ONNX's and the vendors' attention
// operators are lowered to it. Splitting into heads and joining them again are views around it.
#pragma once

#include "ops/operator.h"

// ScaledAttention(query, key, value, bias?, offsets?, lengths?) =
//     softmax(cap(scale * query @ transpose(key)) + bias) @ value
//
// query is [..., S, D], key [..., T, D], value [..., T, E] and the result [..., S, E]. All have at
// least rank 2, and the bias any rank. Everything broadcasts just as it would in the separate
// MatMul, Add, Softmax and MatMul.
//
// offsets and lengths are int64, and broadcast to the leading axes "...". Query s stands at
// position p = s + offset. It sees key t only if t < length, t <= p where `causal` is set, and t >
// p - window where `window` is positive. Keys that it does not see are not even read.
enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_BIAS,
    ATTENTION_OFFSETS,
    ATTENTION_LENGTHS
};

typedef struct {
    float scale;
    float softcap; // cap(x) = softcap * tanh(x / softcap). Zero means no cap.
    // Query head h, on the third axis from the end, uses key and value head h / group.
    int64_t group;
    bool causal;
    int64_t window;
    // A query that sees no key gives zeros. So does, with the first of these, one whose bias is
    // minus infinity for each key that it sees, and with the second any whose weights are NaN.
    bool zero_masked_rows, zero_nan_weights;
} ScaledAttention;

// CacheAppend(past?, rows, starts, length) -> present, in Sard's domain.
//
// past is [B, H, P, D], rows [B, H, S, D] and present [B, H, length, D]. starts is int64 [B].
// Sequence b keeps its first starts[b] rows of the past, and the new rows follow them. What comes
// after those means nothing: it is zero, unless past and present are one buffer.
enum { CACHE_PAST, CACHE_ROWS, CACHE_STARTS, CACHE_LENGTH };

// Refuses starts that lie beyond the past, or leave no room for the new rows.
Status cache_check_starts(const Tensor *inputs, const Tensor *present, Error *error);
