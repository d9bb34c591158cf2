// The shared memory through which the factors of a product reach Hopper's tensor cores.
#pragma once

#include "product.cuh"

// The depth is taken in slices of 128 bytes a row.
constexpr int SLICE = 64, SLICE_BYTES = 128;

// A ring of stages, each with a slice of both matrices and two barriers.
template <int ROWS, int COLUMNS, int STAGES> struct Ring {
    static constexpr int INPUT_BYTES = ROWS * SLICE_BYTES,
                         STAGE_BYTES = INPUT_BYTES + COLUMNS * SLICE_BYTES;
    char *stages = dynamic_shared() + -shared_address(dynamic_shared()) % 1024;
    uint64_t *filled, *emptied;
    int stage = 0, lap = 0;

    DEVICE Ring(uint64_t *barriers) : filled(barriers), emptied(barriers + STAGES) {}

    DEVICE char *input() const { return stages + stage * STAGE_BYTES; }
    DEVICE char *weights() const { return input() + INPUT_BYTES; }
    DEVICE char *end() const { return stages + STAGES * STAGE_BYTES; }
    DEVICE void advance() {
        if (++stage == STAGES) stage = 0, lap ^= 1;
    }
    DEVICE void skip(int count) {
        lap ^= (stage + count) / STAGES % 2;
        stage = (stage + count) % STAGES;
    }
};
