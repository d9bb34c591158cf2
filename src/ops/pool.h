// Pooling over a sliding window. The global poolings are lowered to reductions.
#pragma once

#include "ops/window.h"

typedef enum { POOLING_MAX, POOLING_AVERAGE, POOLING_LP } PoolingKind;

// MaxPool(x) -> y, indices?     AveragePool(x)     LpPool(x)
//
// Padding takes no part in a maximum, and a NaN wins it. What a window reaches beyond pad_after is
// never counted. A window that meets no element gives the type's lowest finite value as its
// maximum, -1 as its index, and otherwise zero.
typedef struct {
    Window window;
    PoolingKind kind;
    bool count_include_pad;
    bool column_major; // Of the indices, within each channel.
    float power;       // LpPool's p.
    int64_t p;         // The same as models give it since opset 2.
} Pooling;
