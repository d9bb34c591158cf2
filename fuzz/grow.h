// Grows a valid graph of small tensors, with each choice taken from the fuzzer's bytes.
#pragma once

#include "ops/builder.h"

// A value, with the most that its elements can be in size. All are whole numbers, so that sums come
// out the same in any order, unless that is infinite.
typedef struct {
    Value *value;
    double bound;
} Grown;

typedef struct {
    String choices;
    Builder builder;
    LIST(Grown) values;
} Garden;

// From low to high, both included. Once the bytes are used up, it is always low.
int64_t choose(Garden *garden, int64_t low, int64_t high);

// Whole numbers from -2 to 2.
Datum *small_numbers(Arena *arena, int rank, const int64_t *dims, uint64_t seed);

void grow_graph(Garden *garden);
