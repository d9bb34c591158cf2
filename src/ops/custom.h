// The caller's own operators, as rows like any other.
#pragma once

#include "ops/operator.h"

typedef LIST(SardOperator) CustomOperators;

// Checks a definition, and adds a copy that lives in the arena.
Status custom_add(Arena *arena, CustomOperators *operators, const SardOperator *definition,
                  Error *error);

// A table of rows that lives in the arena, with all that they refer to.
const Operator *custom_table(Arena *arena, const CustomOperators *operators);
