// The caller's own operators, as rows like any other.
#pragma once

#include "ops/operator.h"

typedef LIST(SardOperator) CustomOperators;

// Checks a definition, and adds a copy that lives in the arena.
Status custom_add(Arena *arena, CustomOperators *operators, const SardOperator *definition,
                  Error *error);

// A table of rows that lives in the arena, with all that they refer to.
const Operator *custom_table(Arena *arena, const CustomOperators *operators);

// The row for one node. An open operator gets one of its own, with that node's counts and
// attributes. Any other row is returned as it is.
const Operator *custom_specialize(const Operator *entry, const Attribute *attributes,
                                  size_t attribute_count, size_t input_count, size_t output_count);
