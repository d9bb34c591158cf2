// What the tensor operators share: reading the small inputs that hold sizes and axes, and
// moving elements of any size.
#pragma once

#include "ops/builder.h"

// A field of opset 1 that only hinted at working in place.
#define CONSUMED_INPUTS IGNORED("consumed_inputs")

enum { COUNT_UNKNOWN = -1, MAX_LIST_ITEMS = 2 * MAX_RANK };

typedef struct {
    int count; // May be COUNT_UNKNOWN. Zero for an input that is left out.
    Dim items[MAX_LIST_ITEMS];
} DimList;

// Reads a vector with one or two items for each axis of some tensor. A scalar or a matrix of one
// row will do, as old converters wrote them.
Status list_read(const Shape *input, const char *name, DimList *list, Error *error);

// Reads a list of sizes as the dimensions of a shape, whose rank may stay unknown.
Status sizes_read(const Shape *input, const char *name, Shape *sizes, Error *error);

// "[2, ?, -1]"
Label list_text(const DimList *list);

typedef struct {
    int count;     // May be COUNT_UNKNOWN.
    bool is_known; // Whether the items and the mask are.
    int items[MAX_RANK];
    uint32_t mask;
} Axes;

// Checks and wraps a list of distinct axes.
Status axes_from_list(const DimList *list, int rank, Axes *axes, Error *error);

// The same from an input. One that is left out stands for the first `default_count` axes.
Status axes_read(const Shape *input, int rank, int default_count, Axes *axes, Error *error);

// The same for an input that may name an axis twice, as ONNX Runtime allows, and so has no `items`.
// A scalar has one axis here, as in PyTorch, which stays out of the mask.
Status axis_set_read(const Shape *input, int rank, Axes *axes, Error *error);

// A tensor and its data as a shape function sees them, so that a kernel can share its arithmetic.
Shape shape_with_data(const Tensor *tensor);

// A constant from an attribute, or NULL if that is left out.
Value *emit_attribute(Builder *builder, Integers integers);

static inline void *element_at(const Tensor *tensor, int64_t offset) {
    return (char *)tensor->data + offset * (int64_t)element_size(tensor->type);
}

// Copies a run of elements, which may be empty, between the offsets of two tensors.
void elements_move(const Tensor *source, int64_t from, const Tensor *target, int64_t to,
                   int64_t count);

// Repeats one element. NULL stands for zero, or the empty string.
void elements_fill(const Tensor *target, int64_t first, int64_t count, const void *element);

// A dense tensor as the lines that run along one axis.
typedef struct {
    int64_t count, length, stride;
} Lines;

Lines lines_along(const Tensor *tensor, int64_t axis);

// The offset of a line's first element.
static inline int64_t line_start(const Lines *lines, int64_t line) {
    return line / lines->stride * lines->length * lines->stride + line % lines->stride;
}
