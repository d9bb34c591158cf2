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
