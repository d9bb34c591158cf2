// Convolution, in any number of spatial axes.
#pragma once

#include "ops/elementwise.h"
#include "ops/window.h"

// Conv(x, weights, bias?, residual?) = activation(convolution + bias + residual). The residual and
// the activation are fused. The residual broadcasts with the convolution's result, either way.
enum { CONV_INPUT, CONV_WEIGHTS, CONV_BIAS, CONV_RESIDUAL };

typedef struct {
    Window window;
    int64_t group;
    Formula activation;
} Conv;

// Checks a convolution's operands, and sets the dimensions of its result before any residual.
Status conv_result_shape(const Conv *conv, const Shape *input, const Shape *weights,
                         const Shape *bias, Shape *result, Error *error);

// ConvTranspose(x, weights, bias?). In its WindowAxis the roles are swapped: input i adds to output
// i * stride - pad_before + k * dilation.
typedef struct {
    Window window;
    int64_t group;
    Integers output_padding, output_shape;
} ConvTranspose;

void conv_transpose_resolve(const ConvTranspose *conv, const Tensor *input, const Tensor *weights,
                            WindowAxis *axes);
