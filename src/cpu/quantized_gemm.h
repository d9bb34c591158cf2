// The one step behind integer products, convolutions and poolings of bytes. It cuts the work into
// blocks of rows by strips of columns.
#pragma once

#include "cpu/quantized.h"

// One element for all columns, or one for each, or none.
typedef struct {
    const void *data;
    int64_t stride;
} PerColumn;

typedef struct {
    void (*kernel)(const ByteStrip *strip);
    bool is_product; // Otherwise column i reads channel i alone.
    ByteImage image;
    const uint8_t *input;
    LinkedQuantization input_quantization;
    const int64_t *segment_offsets;
    int64_t segments, depth;

    // A batch has weights of its own. It is a group of the channels, or else of the rows.
    int64_t batches, rows, columns; // The last two of one batch.
    const Tensor *weight_batches;   // Which matrix each batch uses, if not its own.
    const char *weights;
    int64_t weight_stride; // See ByteStrip.
    bool signed_weights;

    PerColumn weight_zeros, scales, biases;
    const float *residual;
    Formula activation;
    LinkedQuantization output_quantization;
    ElementType type;
    char *output;

    // Set by byte_gemm_bind.
    int threads;
    int64_t row_blocks, block_strips, column_blocks;
} ByteGemm;

// Adds the step for an image that has been staged, and returns it for its pointers to be linked.
ByteGemm *byte_gemm_bind(const BindCall *call, const char *name, const ByteGemm *given);

// ---- Packing ----

// Matrices that lie `stride` apart, each to be packed into panels of its own.
typedef struct {
    const ByteKernels *kernels;
    ByteMatrix first;
    int64_t count, stride;
    char *panels;
} BytePacking;

int64_t byte_panel_size(const ByteMatrix *matrix);
size_t byte_packing_size(const BytePacking *packing);
void byte_packing_run(const BytePacking *packing, int threads);
