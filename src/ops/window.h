// The sliding window that convolutions and poolings share.
#pragma once

#include "ops/operator.h"

enum { MAX_SPATIAL = MAX_RANK - 2 };

typedef enum { PAD_EXPLICIT, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

typedef struct {
    AutoPad auto_pad;
    Integers kernel_shape, strides, dilations, pads;
    bool ceil_mode; // Poolings only.
} Window;

// The window along one spatial axis, with defaults and automatic padding worked out. Output o reads
// input o * stride - pad_before + k * dilation, for each k below kernel.
typedef struct {
    int64_t input, output, kernel, stride, dilation;
    int64_t pad_before, pad_after; // With ceil_mode the last window may reach beyond pad_after.
} WindowAxis;

// Fills one WindowAxis for each spatial axis of a node whose shapes have been checked. `weights` is
// a convolution's, or NULL for a pooling.
void window_resolve(const Window *window, const Tensor *input, const Tensor *weights,
                    WindowAxis *axes);
