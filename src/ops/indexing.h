// The attributes of the operators that read or write elements by index.
#pragma once

#include "ops/operator.h"

// Gather(data, indices) and GatherElements(data, indices).
typedef struct {
    int64_t axis;
} Gather;

typedef struct {
    int64_t batch_dims;
} GatherND;

typedef enum {
    SCATTER_REPLACE, // Of several updates to one element, the last stays.
    SCATTER_ADD,
    SCATTER_MUL,
    SCATTER_MAX,
    SCATTER_MIN,
    SCATTER_MEAN
} ScatterReduction;

// ScatterElements(data, indices, updates), and ScatterND, which has no axis.
typedef struct {
    int64_t axis;
    ScatterReduction reduction;
} Scatter;

typedef enum { CACHE_LINEAR, CACHE_CIRCULAR } CacheMode;

// TensorScatter(past_cache, update, write_indices?)
typedef struct {
    int64_t axis;
    CacheMode mode;
} TensorScatter;

// OneHot(indices, depth, values)
typedef struct {
    int64_t axis;
} OneHot;

// An element of an int32 or int64 tensor, by its offset in memory.
static inline int64_t index_at(const Tensor *indices, int64_t offset) {
    return indices->type == SARD_INT64 ? ((const int64_t *)indices->data)[offset]
                                       : ((const int32_t *)indices->data)[offset];
}

// Refuses an index that is out of range for an axis of that size, and names its position.
Status index_check(int64_t given, int64_t position, int64_t size, Error *error);

// Reads the index at a position of a dense int32 or int64 tensor, for an axis of that size. One
// that counts from the end is wrapped, and one out of range is an error that says so.
Status index_read(const Tensor *indices, int64_t position, int64_t size, int64_t *index,
                  Error *error);
