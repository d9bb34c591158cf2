// A tensor as kernels see it: a description of memory that somebody else owns.
#pragma once

#include "base/element.h"
#include "base/error.h"
#include "base/text.h"

enum { MAX_RANK = SARD_MAX_RANK };

// No tensor has more elements, nor any dimension a larger size, so that sizes in bytes and small
// sums of sizes cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 56)

typedef struct {
    ElementType type; // SARD_UNDEFINED stands for an optional tensor that is absent.
    int rank;
    int64_t count; // Of elements.
    void *data;    // May be NULL when count is zero.
    int64_t dims[MAX_RANK];
    int64_t strides[MAX_RANK]; // In elements. Zero repeats an element along the axis.
} Tensor;

// Refuses a rank or size that no tensor can have.
Status dims_check(const int64_t *dims, int64_t rank, Error *error);

// Describes dense memory, with the last axis fastest. The dimensions are known to be valid.
Tensor tensor_dense(ElementType type, int rank, const int64_t *dims, void *data);

// Sets the strides so that memory is dense with order[0] the slowest axis; NULL means 0, 1, 2...
void tensor_set_order(Tensor *tensor, const int *order);

// The axes from the slowest in memory to the fastest.
void tensor_get_order(const Tensor *tensor, int *order);

// Whether memory is dense in that order. The stride of an axis of size one does not matter.
bool tensor_has_order(const Tensor *tensor, const int *order);
static inline bool tensor_is_dense(const Tensor *tensor) { return tensor_has_order(tensor, NULL); }

bool tensor_same_dims(const Tensor *a, const Tensor *b);

// Changes the dimensions, keeping the elements' logical order, if other strides can express that.
bool tensor_reshape(Tensor *tensor, int rank, const int64_t *dims);

// Stretches to dimensions that it is known to broadcast to, with zero strides.
void tensor_broadcast(Tensor *tensor, int rank, const int64_t *dims);

// Axis i becomes what axis permutation[i] was.
void tensor_permute(Tensor *tensor, const int *permutation);

// Rewrites tensors that share their dimensions to the fewest axes (at least one) that still pair up
// the same elements, in the memory order of the first.
void tensors_coalesce(Tensor *tensors, int count);

// How many elements from `data` the element at a row-major position lies.
int64_t tensor_offset(const Tensor *tensor, int64_t position);

// The bytes from a tensor's lowest element to the end of its highest.
Tensor tensor_span(const Tensor *tensor);

// Copies between two tensors of one element size and shape. Strings are copied as references.
void tensor_copy(const Tensor *source, const Tensor *target);

// One row of such a copy. The strides count elements.
void elements_copy(const void *source, int64_t source_stride, void *target, int64_t target_stride,
                   int64_t count, size_t size);

// Steps an index through dims in row-major order; false once it has wrapped around to zeros.
bool index_next(int64_t *index, const int64_t *dims, int rank);

// The product of dims[first] to dims[end - 1].
static inline int64_t count_between(const Tensor *tensor, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++) count *= tensor->dims[i];
    return count;
}
static inline int64_t count_before(const Tensor *tensor, int axis) {
    return count_between(tensor, 0, axis);
}
static inline int64_t count_from(const Tensor *tensor, int axis) {
    return count_between(tensor, axis, tensor->rank);
}

static inline bool tensor_is_present(const Tensor *tensor) {
    return tensor->type != SARD_UNDEFINED;
}

static inline size_t tensor_bytes(const Tensor *tensor) {
    return (size_t)tensor->count * element_size(tensor->type);
}

// "float[2, 3]"
Label tensor_text(const Tensor *tensor);
