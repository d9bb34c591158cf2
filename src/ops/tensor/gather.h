// The two ways of indexing that gathering and scattering share: one index for each element, and a
// tuple of indices for each slice.
#pragma once

#include "ops/indexing.h"

// The runs of elements that some indices pick from dense data.
typedef struct {
    int64_t *items; // Where each starts.
    int64_t count, run;
} Offsets;

Status element_indices_check(const Shape *data, const Shape *indices, int64_t axis, Error *error);
Status element_offsets(const Tensor *data, const Tensor *indices, int64_t axis, Arena *scratch,
                       Offsets *offsets, Error *error);

// Checks the shapes, and gives the dimensions of what is picked. Its rank may stay unknown.
Status tuple_indices_shape(const Shape *data, const Shape *indices, int64_t batch_dims,
                           Shape *picked, Error *error);
Status tuple_offsets(const Tensor *data, const Tensor *indices, int batch_dims, Arena *scratch,
                     Offsets *offsets, Error *error);
