// 3x3 convolutions by Winograd's method, which needs a quarter of the multiplications with tiles of
// four outputs each way, and under half with tiles of two. The price is weights four times (or 1.8
// times) as large, so small images take the smaller tile and tiny ones none.
#pragma once

#include "cpu/backend.h"

// With fewer tiles than this, reading the weights costs more than the method saves.
enum { WINOGRAD_LEAST_TILES = 12 };

static inline int winograd_positions(int size) { return (size + 2) * (size + 2); }

// How many tiles cover one axis. A dilated filter sees `dilation` interleaved images, and a tile
// lies in one of them.
static inline int64_t winograd_tiles(int64_t outputs, int size, int64_t dilation) {
    int64_t whole = outputs / dilation / size;
    return whole * dilation + minimum(outputs - whole * dilation * size, dilation);
}

bool winograd_accepts(const Node *node);
Status winograd_prepare(Cpu *cpu, Graph *graph, Node *node, Error *error);

// The tile's size that a packing's name stands for, or zero for any other name.
int winograd_size_of(const char *name);

// Fills in the plain weights again, to within rounding.
void winograd_unpack(int size, const float *packed, const Tensor *weights);
