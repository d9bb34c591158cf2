// Checks on inputs' shapes, with messages in one style. Each refuses only what is proven wrong, so
// an input that is left out passes, as does one of unknown rank.
#pragma once

#include "ops/operator.h"

#include <inttypes.h>

// Use MAX_RANK for no upper limit.
Status expect_rank(const Shape *shape, const char *name, int lowest, int highest, Error *error);

// dim_unknown() stands for any size.
Status expect_dims(const Shape *shape, const char *name, int rank, const Dim *dims, Error *error);
#define EXPECT_DIMS(shape, name, error, ...) \
    expect_dims(shape, name, (int)COUNT_OF(((Dim[]){__VA_ARGS__})), (Dim[]){__VA_ARGS__}, error)

Status expect_like(const Shape *shape, const char *name, const Shape *like, Error *error);

// It must broadcast to the target without enlarging it.
Status expect_broadcast(const Shape *shape, const char *name, const Shape *target, Error *error);

// Exactly one element, at any rank.
Status expect_single(const Shape *shape, const char *name, Error *error);

// For an attribute: a count or size from `lowest` up, and small enough to multiply with another.
Status expect_size(int64_t number, const char *name, int64_t lowest, Error *error);

// For lowerings: a value's shape, or that of an input left out.
static inline const Shape *shape_of(const Value *value) {
    static const Shape absent = {.rank = RANK_UNKNOWN};
    return value ? &value->shape : &absent;
}

// The size of an axis, which may count from the end; unknown if there is no such axis.
Dim shape_dim(const Shape *shape, int axis);

// Reads an input that holds one integer, no less than `lowest`. *number stays as it is if the input
// is left out, and may become unknown.
Status read_single(const Shape *shape, const char *name, int64_t lowest, Dim *number, Error *error);
