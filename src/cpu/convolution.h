// What the files of the float convolution share.
#pragma once

#include "cpu/gemm.h"
#include "cpu/image.h"

// A convolution as a product, with its operands arranged but not yet linked.
typedef struct {
    Gemm gemm;
    Image image;
    Operand weights;
} ConvProduct;

// Whether it is one product with panels of floats, and whether its window is one pixel too.
bool conv_is_plain(const Node *node);
bool conv_is_projection(const Node *node);

Image conv_image(const BindCall *call);

ConvProduct conv_product(const BindCall *call, const Operand *input);

// ---- Depthwise convolution (depthwise.c) ----

typedef struct {
    const Kernels *kernels;
    ImageRows rows;
    const float *panels;
    Epilogue epilogue;
} Depthwise;

// For the newest step. It leaves the input, the output and the epilogue to be linked.
void depthwise_describe(Depthwise *depthwise, const BindCall *call, const Image *image,
                        const Operand *panels);

// Computes one row from image_row, or some of its channels from the start of a panel on.
void depthwise_row(const Depthwise *depthwise, const SlidingRow *row, int64_t index, TapRange taps,
                   int64_t channel);

// ---- Squeeze-and-excite (excitation.c) ----
//
// An image is multiplied by a gate for each channel, and then projected. The gate can multiply the
// projection's weights instead, which are far fewer.

// Called as separable_offer_projection is. The product is the deferred Mul.
void excitation_offer(Node *projection);
bool excitation_pays(const BindCall *product, const BindCall *projection);
// Each image is a batch, for which the caller sets the strides of the output and the residual.
ConvProduct excitation_product(const BindCall *product, const BindCall *projection);

// ---- Separable blocks (separable.c) ----
//
// A depthwise convolution, with the convolution that feeds it, or the 1x1 that follows it, or both,
// as one step. What passes between them is several times larger than what enters and leaves, and
// here it stays in each thread's cache.

// Each is called for a node whose weights have just been packed, and makes its producer deferrable
// if the two can be in one block.
void separable_offer_depthwise(Node *depthwise);
void separable_offer_projection(Node *projection);

// The projection may be NULL.
bool separable_pays(const BindCall *depthwise, const BindCall *projection);
Status separable_bind(const BindCall *depthwise, const BindCall *projection, Error *error);
