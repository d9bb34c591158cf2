// The one form behind TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier. It is the
// first member of their attributes. Each takes [rows, features] or one row, and its last output is
// the scores; a classifier's first is the labels.
#pragma once

#include "ops/scoring.h"

// Both are numbered as TreeEnsemble numbers them.
typedef enum {
    TEST_AT_MOST,
    TEST_BELOW,
    TEST_AT_LEAST,
    TEST_ABOVE,
    TEST_EQUAL,
    TEST_UNEQUAL,
    TEST_MEMBER,
    TEST_COUNT
} Test;
typedef enum { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

// The index of a split, or if negative the complement of a leaf's.
typedef int32_t Branch;

typedef struct {
    union {
        double threshold;
        struct {
            int32_t first, count;
        } members;
    };
    int32_t feature;
    Branch next[2]; // Where a row goes if it fails the test, and if it passes.
    uint8_t test;
    bool missing_passes; // NaN passes TEST_UNEQUAL in any case.
} Split;

typedef struct {
    double weight;
    int32_t target;
} Vote;

// Every index is in range and there is no cycle, but several branches may lead to one place.
typedef struct {
    Branch *roots;
    Split *splits;
    double *members;
    Vote *votes;
    int32_t *first_votes; // Leaf i has the votes from first_votes[i] up to first_votes[i + 1].
    int32_t tree_count, split_count, leaf_count;
    int64_t feature_count; // That a row must have at least.
    int64_t target_count;  // Of raw scores.
    Aggregate aggregate;
    Tensor base; // Doubles to add to the first scores.
    Scoring scoring;
} Forest;

// Turns one row's aggregated votes into its scores, in place, and returns the chosen class. An
// average is still a sum. There is room for scoring_width scores.
int64_t forest_finish(const Forest *forest, double *scores);
