// Cutting broadcast tensors into blocks for the first-level cache, whatever their strides.
//
// A block is some positions of one axis with all the axes after it. So an input's elements lie in
// the same pattern for every block, and short rows cost no more than long ones.
#pragma once

#include "cpu/backend.h"

enum { BLOCK = 512 }; // The most elements in one.

// One tensor's share of the blocks.
typedef struct {
    Tensor starts;          // With one element for each block. Its data is the tensor's.
    const int64_t *offsets; // Of each run within a block, or NULL if a block is one run.
    int64_t run, stride;    // A run's length, and the step within it.
} Blocked;

typedef struct {
    Blocked *tensors;
    int64_t size, last_size; // The last block along the axis may be smaller.
} Blocks;

// The tensors are coalesced, and the first is dense.
Blocks blocks_cut(Arena *arena, const Tensor *tensors, int count);

// The elements of the block that starts at `start`: where they lie, or else gathered into `room`.
const void *block_gather(const Blocked *tensor, int64_t start, int64_t count, void *room);
