// The one matrix product behind MatMul and the convolutions: it cuts the work into blocks for the
// caches and the threads.
#pragma once

#include "cpu/backend.h"

typedef struct Gemm Gemm;

// Fills table[segment][row] for `count` rows from `first`, with `left` the batch's start.
typedef void (*RowFinder)(const void *geometry, const float *left, int64_t first, int64_t count,
                          const float **table);

// For each batch, output = epilogue(left @ right). A step holds one as its arguments, and links the
// pointers.
struct Gemm {
    int64_t batches, rows, columns, segments, depth;

    const float *left;
    int64_t left_stride;
    RowFinder find_rows; // If set, it replaces the stride. More than one segment needs it.
    const void *geometry;
    const int64_t *offsets; // As in a GemmBlock.
    const float *padding;   // The zeros that it points to outside the image, or NULL.

    const float *right;
    bool packed; // In panels; or else a matrix with these strides, which is packed on the way.
    ElementType right_type; // Of the panels, if they are 16-bit ones. There is then one batch.
    int64_t right_row_stride, right_column_stride;

    float *output;
    int64_t output_stride;
    Epilogue epilogue;

    // Where a batch starts: tensor_offset of its number (NULL means at zero), or a multiple.
    const Tensor *left_batches, *right_batches;
    int64_t output_batch_stride, bias_batch_stride, residual_batch_stride;

    // Set by gemm_bind, the first only if it is NULL.
    const GemmKernels *kernels;
    const Kernels *others;
    int threads;
    int64_t row_blocks, column_blocks, block_columns;
    bool columns_outermost;
};

// Whether so few rows are better served by reading 16-bit panels as they are, once for each.
static inline bool gemm_reads_halves(const Gemm *gemm) {
    return type_is_half(gemm->right_type) && gemm->rows <= 3 && !gemm->find_rows &&
           gemm->segments == 1;
}

// A stride for rows of that length. Rows that lie a large power of two apart would fall in the same
// cache sets, which slows the kernels that take several at once.
static inline int64_t gemm_spaced(int64_t columns) { return columns + (columns % 512 ? 0 : PANEL); }

// For left_batches or right_batches: batches that start this far apart.
const Tensor *gemm_batch_starts(Binder *binder, int64_t batches, int64_t stride);

// Adds a step that packs an operand's matrices, which follow each other densely, and returns their
// panels. The operand gives the bytes.
Operand gemm_bind_packing(const BindCall *call, const Operand *source, Matrix matrix,
                          int64_t count);

// For one batch of many rows: adds a step that packs the right-hand side, which the panels replace.
void gemm_pack_ahead(const BindCall *call, Gemm *gemm, Operand *right);

// Adds the step for a product that lacks only its pointers and its blocks, and returns it for its
// output and its epilogue to be linked.
Gemm *gemm_bind(const BindCall *call, const Gemm *gemm, const Operand *left, const Operand *right);

// One block of any depth on this thread, in the same pieces as a step's.
void gemm_multiply(const GemmKernels *kernels, const GemmBlock *block);

// ---- Fused inputs ----

// The end of a MatMul or Conv. A residual that is larger than the product cannot be added in the
// product's own step, so a further step then adds it and applies the activation.
typedef struct {
    Operand product; // Where the product's step writes.
    Operand bias, residual;
    int64_t product_stride, residual_stride; // From row to row.
    Formula activation;
    bool apart;
} Ending;

// Call before adding the product's step. `product` has its dimensions, and is laid out in the
// order, with the last axis as its columns. The node's inputs 2 and 3 are the bias and the
// residual.
Ending ending_begin(const BindCall *call, const Tensor *product, const Order *order,
                    const Formula *activation);

// Links the newest step's epilogue and output, and adds the further step if there is need.
void ending_finish(const BindCall *call, const Ending *ending, const Formula *activation,
                   Epilogue *epilogue, float **output);
