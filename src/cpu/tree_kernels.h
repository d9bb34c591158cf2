// The inner loops for tree ensembles and support vectors (simd/trees.c). See kernels.h.
#pragma once

#include "base/common.h"

// Features are compared as keys: integers in the order of their floats, with NaN above them all.
// Seen as a circle, NaN then lies between the two infinities, so every comparison, whichever way
// it sends NaN, asks one question: is the key on this arc?
enum { KEY_LOWEST = -0x7F800001, KEY_HIGHEST = 0x7F800001, KEY_NAN = INT32_MAX };

typedef struct {
    uint32_t turn; // Brings the arc's start to INT32_MIN,
    int32_t last;  // and its end to here.
    int32_t column;
} Arc;

static inline bool arc_holds(Arc arc, int32_t key) {
    return (int32_t)((uint32_t)key + arc.turn) <= arc.last;
}

// A small tree is quicker swept than walked: from the leaves up, each node picks for every row
// between its children's results. That has no gather, and no branch that depends on a row.
enum { SWEEP_ROWS = 128, SWEEP_ROW_STEP = 16 };

typedef struct {
    Arc arc;
    int32_t choices[2]; // For rows off the arc and on it: a leaf's payload, or a slot.
    bool is_slot[2];    // Never the first alone.
    uint16_t slot;      // For the result.
} SweepStep;

typedef struct {
    // Turns floats into keys, in place.
    void (*make_keys)(int32_t *keys, int64_t count);
    // Keys are [column][rows] and slots [slot][rows]. `rows` is a multiple of SWEEP_ROW_STEP.
    void (*sweep)(const SweepStep *steps, int64_t count, const int32_t *keys, int64_t rows,
                  int32_t *slots);
    void (*add)(const void *floats, float *sums, int64_t count);
    // From one row to each column of a [features, count] matrix.
    void (*squared_distances)(const float *row, const float *matrix, int64_t features,
                              int64_t count, float *output);
} TreeKernels;
