// Small phrases of standard operators, from which lowerings are composed. None needs to know a
// rank or a size: what can be known beforehand, the optimiser folds.
#pragma once

#include "ops/builder.h"
#include "ops/expect.h"

// The type that a chain of arithmetic on this type is done in: double stays, and all else is float.
static inline ElementType working_type(ElementType type) {
    return type == SARD_FLOAT64 ? SARD_FLOAT64 : SARD_FLOAT32;
}

// Each of these adds nothing where it would change nothing. Casting NULL gives NULL.
Value *compose_cast(Builder *builder, Value *value, ElementType type);
Value *compose_scale(Builder *builder, Value *value, double factor);
Value *compose_add(Builder *builder, Value *value, Value *term_or_null);

// A binary operator whose second operand is a number of the first's type.
Value *compose_with(Builder *builder, Value *value, const char *name, double number);

// The size of one axis, which may count from the end, as a vector of one element.
Value *compose_dim(Builder *builder, Value *value, int axis);

// Reshapes to the int64 vectors joined together, in which zero means zero.
Value *compose_reshape(Builder *builder, Value *value, Values dims);

// Positions `start` up to `end` of one axis.
Value *compose_slice(Builder *builder, Value *value, int axis, int64_t start, int64_t end);

// Inserts an axis of size one, or removes it.
Value *compose_unsqueeze(Builder *builder, Value *value, int axis);
Value *compose_squeeze(Builder *builder, Value *value, int axis);

// The numbers of the value's axes from `first` on.
Value *compose_axes_from(Builder *builder, Value *value, int first);

// Shapes a vector so that it broadcasts along the second axis of `like`.
Value *compose_per_channel(Builder *builder, Value *vector, Value *like);

// Swaps the last two axes. A vector stays as it is.
Value *compose_swap_last(Builder *builder, Value *value);

// Axis i becomes what axis permutation[i] was.
Value *compose_transpose(Builder *builder, Value *value, const int *permutation, int rank);

// A constant vector.
Value *compose_floats(Builder *builder, const float *items, size_t count);

// A value of unknown rank gets this one, and any other is an error once it is known.
Value *compose_ranked(Builder *builder, Value *value, int rank);

// 0, 1, 2... for each position along an axis, as int64.
Value *compose_positions(Builder *builder, Value *value, int axis);

// GatherElements, with indices that broadcast along the other axes. The axis is not negative.
Value *compose_gather_along(Builder *builder, Value *value, Value *indices, int axis);

// Adds a copy of a node, perhaps of another graph. `copies` is indexed by the numbers of that
// graph's values: it gives each input's replacement (NULL keeps it), and receives the outputs.
void compose_copy(Builder *builder, const Node *node, Value **copies);
