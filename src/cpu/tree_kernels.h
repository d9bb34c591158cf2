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

static inline Arc arc_between(int32_t first, int32_t last, int32_t column) {
    uint32_t turn = (uint32_t)INT32_MIN - (uint32_t)first;
    return (Arc){turn, (int32_t)((uint32_t)last + turn), column};
}

static inline bool arc_holds(Arc arc, int32_t key) {
    return (int32_t)((uint32_t)key + arc.turn) <= arc.last;
}

// A small tree is quicker swept than walked. Each row has a byte that says where in the tree it is,
// and each node in turn, from the root down, moves on the rows that are with it. That has no gather
// and no branch. Keys become bytes too: their ranks among the thresholds.
enum { SWEEP_ROWS = 256, SWEEP_ROW_STEP = 64, PLACES = 256 };

// The rank of a key is the number of cuts below it. A feature with more cuts has several scales.
typedef struct {
    int32_t column; // Of keys.
    int32_t size;   // A power of two. Cuts of KEY_NAN fill it up, and the last is always one.
    int32_t *cuts;
} Scale;

// A row at place `from` moves to `to`, if its rank on the scale is off an arc of the byte's circle.
// Each of the four bytes is repeated through its word.
typedef struct {
    uint32_t turn, last, from, to;
    int32_t scale;
} SweepStep;

typedef struct {
    // Turns floats into keys, in place.
    void (*make_keys)(int32_t *keys, int64_t count);
    // In these three, `rows` is a multiple of SWEEP_ROW_STEP. Ranks are [scale][rows].
    void (*rank)(const Scale *scale, const int32_t *keys, int64_t rows, uint8_t *ranks);
    void (*sweep)(const SweepStep *steps, int64_t count, const uint8_t *ranks, int64_t rows,
                  uint8_t *places);
    void (*add_weights)(const float *weights, const uint8_t *places, int64_t rows, float *sums);
    // From one row to each column of a [features, count] matrix.
    void (*squared_distances)(const float *row, const float *matrix, int64_t features,
                              int64_t count, float *output);
} TreeKernels;
