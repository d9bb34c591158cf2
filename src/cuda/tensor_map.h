// Descriptions of 16-bit tensors for Hopper's copy engine, which moves boxes of them to and from
// shared memory. A box has rows of 128 bytes, permuted as the tensor cores want them, and holds
// zeros wherever it lies outside the tensor.
#pragma once

#include "cuda/backend.h"

enum { MAP_AXES = 4, BOX_WIDTH = 64 };

// The fastest axis comes first, and is dense.
typedef struct {
    unsigned rank;
    uint64_t dims[MAP_AXES], byte_strides[MAP_AXES - 1];
    unsigned box_rows; // Along the last axis, or in an image from one pixel to the next.

    // For an image [channels, width, height, batch], where a box follows the windows' corners: how
    // far the first and the last of those lie from the image's own corners, and how far apart.
    int first[2], last[2];
    unsigned steps[2];

    void *address;
    void *encoded_address;
    char encoded[TENSOR_MAP_BYTES];
} TensorMap;

// Brings `encoded` up to date with the address.
Status tensor_map_encode(TensorMap *map, Error *error);
