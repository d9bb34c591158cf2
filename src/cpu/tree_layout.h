// A forest as the CPU evaluates it, for rows of floats.
#pragma once

#include "cpu/tree_kernels.h"
#include "ops/forest.h"

typedef struct {
    Arc arc;
    Branch next[2]; // For keys off the arc, and on it.
} TreeNode;

typedef struct {
    const Forest *forest;
    LIST(TreeNode) nodes; // The forest's splits in their places, then further nodes that they need.
    LIST(int32_t) features; // That each column of keys holds.

    // Where every leaf has one vote, and a tree's leaves all vote for one target: those targets and
    // the leaves' weights. Otherwise NULL.
    int32_t *tree_targets;
    float *leaf_weights;

    // Tree i is swept by the steps from first_steps[i] up to first_steps[i + 1]. A leaf's payload
    // is its weight if there are such, or else its branch. NULL if the trees are too large.
    int64_t *first_steps;
    SweepStep *steps;
    int64_t slot_count;
} TreeLayout;

const TreeLayout *tree_layout_create(Arena *arena, const Forest *forest);
