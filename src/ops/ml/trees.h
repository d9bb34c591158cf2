// What the two ways of writing down a forest share.
#pragma once

#include "ops/forest.h"
#include "ops/ml/common.h"

// Makes room for a forest's parts, and sets their counts.
Status forest_allocate(Arena *arena, Forest *forest, size_t trees, size_t splits, size_t leaves,
                       size_t votes, Error *error);

// Each checks a number from the model and stores it.
Status forest_set_feature(Forest *forest, Split *split, int64_t feature, Error *error);
Status forest_set_vote(const Forest *forest, Vote *vote, int64_t target, double weight,
                       Error *error);

Status forest_refuse_cycles(Arena *arena, const Forest *forest, Error *error);

// An attribute's floats as doubles.
Status doubles_from(Arena *arena, const char *name, Tensor *list, Error *error);

Status forest_shape(const ShapeCall *call, Error *error);
Status forest_reference(const RunCall *call, Error *error);
