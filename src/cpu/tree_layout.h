// A forest as the CPU evaluates it.
#pragma once

#include "cpu/tree_kernels.h"
#include "ops/forest.h"

typedef struct {
    Arc arc;
    Branch next[2]; // For keys off the arc, and on it.
} TreeNode;

typedef struct {
    int64_t first_step, step_count;
    int32_t place_count;
    const Branch *leaves; // At each place.
    // If each leaf of each tree has one vote, and a tree's are all for one target: those.
    const float *weights;
    int32_t target;
} SweptTree;

typedef struct {
    SweptTree *trees;
    SweepStep *steps;
    int64_t step_count;
    LIST(Scale) scales;
    bool by_target; // Whether the trees have weights and targets.
} Sweeps;

typedef float Quartet __attribute__((vector_size(16), aligned(4)));

typedef struct {
    double threshold;
    int32_t feature;
} Mark;

// Distinct, and in order of feature and threshold.
typedef struct {
    const Mark *items;
    int64_t count;
} Marks;

typedef struct {
    const Forest *forest;
    const Marks *marks;   // NULL if the rows hold floats.
    LIST(TreeNode) nodes; // The forest's splits in their places, then further nodes that they need.
    LIST(int32_t) features; // That each column of keys holds.

    // Each leaf's weights for all targets, in that many Quartets; or NULL where most would be zero.
    Quartet *leaf_weights;
    int64_t quartets;

    const Sweeps *sweeps; // NULL if a tree is too large.
} TreeLayout;

const TreeLayout *tree_layout_create(Arena *arena, const Forest *forest, ElementType row_type);

// What a split compares with.
static inline const double *split_values(const Forest *forest, const Split *split, int32_t *count) {
    *count = split->test == TEST_MEMBER ? split->members.count : 1;
    return split->test == TEST_MEMBER ? forest->members + split->members.first : &split->threshold;
}

// For rows of another type than float (tree_marks.c).
const Marks *marks_create(Arena *arena, const Forest *forest);
Marks marks_of_feature(const Marks *marks, int32_t feature);

// A float that compares with the stand-ins of one feature's thresholds as the number does with
// them.
float marks_stand_in(Marks marks, double number);

// For a layout that has its nodes (tree_sweeps.c).
const Sweeps *tree_sweeps_create(Arena *arena, const TreeLayout *layout);
