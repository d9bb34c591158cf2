// A forest as the CPU evaluates it, for rows of floats.
#pragma once

#include "cpu/tree_kernels.h"
#include "ops/forest.h"

typedef struct {
    Arc arc;
    Branch next[2]; // For keys off the arc, and on it.
} TreeNode;

typedef float Quartet __attribute__((vector_size(16), aligned(4)));

typedef struct {
    const Forest *forest;
    LIST(TreeNode) nodes; // The forest's splits in their places, then further nodes that they need.
    LIST(int32_t) features; // That each column of keys holds.

    // Each leaf's weights for all targets, in that many Quartets; or NULL where most would be zero.
    Quartet *leaf_weights;
    int64_t quartets;

    // Tree i is swept by the steps from first_steps[i] up to first_steps[i + 1]. A leaf's payload
    // is its weight if there are tree_targets, or else its branch. NULL if the trees are too large.
    int64_t *first_steps;
    SweepStep *steps;
    int64_t slot_count;

    // Where each swept tree's leaves have one vote, all for one target: those targets. Or NULL.
    int32_t *tree_targets;
} TreeLayout;

const TreeLayout *tree_layout_create(Arena *arena, const Forest *forest);
