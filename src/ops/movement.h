// The attributes of the operators that rearrange elements, describe a tensor or fill one.
#pragma once

#include "ops/operator.h"

// ---- Views ----
// Squeeze(data, axes?), Unsqueeze(data, axes), Expand(data, shape) and Slice have no attributes.

enum { SLICE_DATA, SLICE_STARTS, SLICE_ENDS, SLICE_AXES, SLICE_STEPS };

typedef struct {
    bool allowzero; // A zero in the shape is a size, rather than "as the input has it".
} Reshape;

typedef struct {
    int64_t axis;
} Flatten;

typedef struct {
    Integers perm; // Left out: the axes are reversed.
} Transpose;

// Output axis i is input axis permutation[i]. The node's shape has been checked for that rank.
void transpose_permutation(const Transpose *transpose, int rank, int *permutation);

// Split(input, split?). Without sizes the parts are equal, but for a smaller last one.
typedef struct {
    int64_t axis;
    int64_t num_outputs; // May be INTEGER_ABSENT. It only repeats the node's number of outputs.
} Split;

// ---- Copies ----
// Tile(input, repeats) has no attributes.

typedef struct {
    int64_t axis;
} Concat;

enum { PAD_DATA, PAD_PADS, PAD_VALUE, PAD_AXES };

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

typedef struct {
    PadMode mode;
} Pad;

// What a resolved Pad node adds to each axis. A negative amount crops, before anything is added.
void pad_amounts(const Tensor *inputs, int64_t *before, int64_t *after);

// Which of `size` elements shows at a position counted from the first of them; -1 for the constant.
int64_t pad_source(PadMode mode, int64_t position, int64_t size);

// Trilu(input, k?)
typedef struct {
    bool upper;
} Trilu;

// ---- Generators ----

// The operator "Shape".
typedef struct {
    int64_t start, end;
} ShapeOf;

// The axes from *first to *end - 1 are those that it reports.
void shape_of_range(const ShapeOf *shape_of, int rank, int *first, int *end);

typedef struct {
    Datum *value; // One element. NULL means a float zero.
} ConstantOfShape;
