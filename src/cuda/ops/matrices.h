// Passes over large matrices whose rows are dense.
#pragma once

#include "cuda/ops/operands.h"

#include "cuda/kernels/training_arguments.h"

// For the newest launch. The matrix may be absent, or a vector.
void cuda_link_rows(Binder *binder, Rows *rows, const Operand *matrix);

// Whether a product would be much slower with this tensor dense than with its rows padded.
bool cuda_wants_padded_rows(const Tensor *tensor);

// Memory with those dimensions, in which every row starts aligned.
Operand cuda_padded_temporary(Binder *binder, const Tensor *like);

// cuda_bind_copy, made for long rows that are aligned differently on the two sides.
void cuda_bind_realigned(Binder *binder, const Operand *source, const Operand *target);

// A copy with padded rows. All who ask share one.
Operand cuda_pad_rows(Binder *binder, const Operand *operand);

// Adds up the rows of a matrix into a dense vector. The sums are made in float32.
void cuda_bind_column_sums(Binder *binder, const Operand *matrix, const Operand *sums);

// Adds up the pieces of each row that are as long as a row of the sums. Both are dense, aligned
// matrices with whole sets of lanes.
void cuda_bind_piece_sums(Binder *binder, const Operand *matrix, const Operand *sums);
