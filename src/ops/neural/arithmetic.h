// The plain arithmetic that reference kernels share. Unless it says otherwise, a function takes
// dense tensors in their wide types.
#pragma once

#include "ops/elementwise.h"

static inline double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static inline void add_scaled(double *restrict sums, double factor, const double *restrict terms,
                              int64_t count) {
    for (int64_t i = 0; i < count; i++) sums[i] += factor * terms[i];
}

static inline double *doubles_zeroed(Arena *scratch, int64_t count) {
    return ARENA_ARRAY(scratch, double, (size_t)count);
}

// Sets every element to zero, and returns them.
void *tensor_clear(const Tensor *tensor);

// For kernels that compute in doubles whatever the type. Storing into integers rounds to nearest
// and saturates, which changes `numbers`.
double *doubles_load(const Tensor *tensor, Arena *scratch);
void doubles_store(double *numbers, const Tensor *tensor);

// The elements stretched to the dimensions of `like`, dense.
const void *tensor_stretched(const Tensor *tensor, const Tensor *like, Arena *scratch);

// Where the block of the tensor's last `own_axes` axes starts, for an index into `rank` leading
// axes to which its other axes broadcast.
int64_t leading_offset(const Tensor *tensor, int own_axes, const int64_t *index, int rank);

// Adds a term that broadcasts to the sums, unless it is absent.
void tensor_add(const Tensor *sums, const Tensor *term, Arena *scratch);

// output = activation(result + residual), which is how products and convolutions end.
void epilogue_apply(const Tensor *result, const Tensor *residual, const Formula *activation,
                    const Tensor *output, Arena *scratch);

// Refuses an activation that does not map one float to another.
Status activation_check(const Formula *activation, Error *error);

// Turns a row into its softmax, or the logarithm of that.
void softmax_row(double *row, int64_t count, bool logarithm);

// The first element of a tensor of any numeric type, or `otherwise` if it is absent.
static inline int64_t first_integer(const Tensor *tensor, int64_t otherwise) {
    return tensor_is_present(tensor) ? element_integer(tensor->type, tensor->data, 0) : otherwise;
}
