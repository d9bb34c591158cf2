// Products whose weights are kept in 16 bits: because the model has them so, because its floats
// lose nothing by it, or because the caller asked for bfloat16.
#pragma once

#include "cpu/gemm.h"
#include "cpu/packing.h"

// The narrowest type that holds the weights exactly: SARD_FLOAT32 or a 16-bit one. They are a
// constant, a Cast of a 16-bit constant, or a Concat of constants.
ElementType halves_exact_type(const Cpu *cpu, const Value *weights);

// Whether they are many enough for that to matter, or narrow already.
bool halves_are_worthwhile(const Value *weights);

// The type in which to keep a product's weights.
ElementType halves_choose(const Cpu *cpu, const Value *weights);

// The type in which the packed weights have been kept.
ElementType halves_type_of(const Value *weights);

// Packs a matrix whose bytes are `source`'s into panels of the filling's type, from a column on.
// In 16 bits that is the first of a panel.
void halves_fill(const Filling *filling, const Datum *source, const Matrix *matrix,
                 int64_t first_column);

// If the processor can multiply pairs of bfloat16 and the caller has allowed it, rounds the left
// operand, whose depth is the last axis of the order. The operand and the product then have a pair
// in place of each float.
void halves_pair_up(const BindCall *call, Gemm *gemm, Operand *left, const Order *order);
