// Compares a tuned CPU kernel with its reference kernel, on seeded random graphs, for every
// instruction set that the machine has.
#pragma once

#include "ops/builder.h"
#include "support/harness.h"

typedef struct {
    Builder builder;
    Arena *arena;
    uint64_t random;
    LIST(Datum *) feeds;
} Trial;

// From low to high, both included.
int64_t trial_integer(Trial *trial, int64_t low, int64_t high);
bool trial_chance(Trial *trial, int percent);

#define DIMS(...) \
    (int)COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]) { __VA_ARGS__ }

// Random floats from -1 to 1, or for other types small whole numbers. An input's axes lie in memory
// in a random order, at times with gaps.
Value *trial_input(Trial *trial, ElementType type, int rank, const int64_t *dims);
Value *trial_weight(Trial *trial, int rank, const int64_t *dims);

// An input with these very elements.
Value *trial_feed(Trial *trial, Datum *datum);

// A weight, an input or nothing; and attribute text for a random activation.
Value *trial_optional(Trial *trial, int rank, const int64_t *dims);
const char *trial_activation(Trial *trial);

typedef struct {
    Value *(*build)(Trial *trial); // Returns the graph's output.
    int seeds;
    const char *kernel; // The start of a kernel's name that most seeds must reach.
    double tolerance;   // As a share of the largest finite value, or if `relative` of each.
    bool relative;
} Comparison;

// Also requires the same bits from one thread as from three.
void trial_compare(Arena *arena, Comparison comparison);
