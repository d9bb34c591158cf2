// What is known of a value before it exists: its type, its dimensions, and perhaps its elements.
#pragma once

#include "base/datum.h"
#include "ir/dim.h"

enum { RANK_UNKNOWN = -1 };

// Integer and bool tensors up to this size have their elements followed through shape arithmetic.
enum { MAX_SYMBOLIC_ELEMENTS = 64 };

typedef struct Shape Shape;
struct Shape {
    SardKind kind;
    ElementType type;  // A tensor's elements or a map's keys. Always known.
    int rank;          // May be RANK_UNKNOWN until binding. RANK_UNKNOWN for a container.
    const Shape *item; // What a sequence or optional holds, or a map's values.

    const void *data;    // All the elements, dense, where they are known and at hand.
    const Dim *elements; // Or those of a small integer or bool tensor, as far as they are known.

    Dim dims[MAX_RANK];
};

// False for an optional input that is left out.
static inline bool shape_is_present(const Shape *shape) {
    return shape->kind != SARD_TENSOR || shape->type != SARD_UNDEFINED;
}

// A tensor of unknown rank.
static inline Shape shape_unranked(ElementType type) {
    return (Shape){.type = type, .rank = RANK_UNKNOWN};
}

// Takes type and dimensions, and leaves the elements unknown.
void shape_from_tensor(Shape *shape, const Tensor *tensor);

// Gives a dense tensor without data, if every dimension is an integer.
bool shape_to_tensor(const Shape *shape, Tensor *tensor);

// These three keep the shape's type.
void shape_copy_dims(Shape *shape, const Shape *source);
void shape_set_dims(Shape *shape, int rank, const Dim *dims);
void shape_set_unknown_dims(Shape *shape, int rank);
#define SHAPE_SET(shape, ...) \
    shape_set_dims(shape, (int)COUNT_OF(((Dim[]){__VA_ARGS__})), (Dim[]){__VA_ARGS__})

// The product of dims[first] to dims[end - 1], and of all dimensions.
Dim shape_count_between(const Shape *shape, int first, int end);
Dim shape_count(const Shape *shape);

// The element at a row-major position of an integer or bool tensor; unknown if it is not known.
Dim shape_element(const Shape *shape, int64_t position);

// Whether both are tensors whose dimensions are proven equal.
bool shape_same_dims(const Shape *a, const Shape *b);

// Whether both have the same kinds and element types, all the way down.
bool shape_same_type(const Shape *a, const Shape *b);

// Broadcasts the shape with another, as numpy does. Both have a rank.
Status shape_broadcast(Shape *shape, const Shape *other, Error *error);

// Refuses a rank beyond the limit, before a shape function fills in that many dimensions.
Status rank_check(int64_t rank, Error *error);

// An axis may count from the end. Check it once, in the shape function; wrap it wherever needed.
Status axis_check(int64_t axis, int rank, Error *error);
static inline int axis_wrap(int64_t axis, int rank) { return (int)(axis < 0 ? axis + rank : axis); }

// "[2, ?]"
Label shape_text(const Shape *shape);

// "tensor(float)", "seq(map(int64,tensor(float)))"
Label shape_type_text(const Shape *shape);
