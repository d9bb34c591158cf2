// Dropout's random numbers, as ops/training.h defines them.
#pragma once

#include "common.cuh"

#include "training_arguments.h"

DEVICE uint64_t split_mix(uint64_t key, uint64_t position) {
    uint64_t bits = key + (position + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

DEVICE uint64_t dropout_key(const Dropout &dropout) {
    return split_mix(*global<uint64_t>(dropout.seed), dropout.stream);
}

DEVICE uint64_t dropout_row_key(const Dropout &dropout, int64_t row) {
    return split_mix(dropout_key(dropout), row);
}

DEVICE bool dropout_keeps(uint64_t row_key, uint32_t column, uint32_t threshold) {
    uint32_t bits = uint32_t(row_key) + column * 0x9E3779B9u;
    return (bits ^ bits >> 15 ^ uint32_t(row_key >> 32)) * 0x85EBCA6Bu >= threshold;
}

DEVICE Lanes<bool> dropout_lanes(uint64_t row_key, uint32_t first, uint32_t threshold) {
    Lanes<bool> kept;
    UNROLL for (int i = 0; i < LANES; i++) kept.at[i] =
        dropout_keeps(row_key, first + i, threshold);
    return kept;
}

// A warp takes up to SPAN elements of a row at a time, so that one key serves many.
template <int SPAN> DEVICE void dropout_mask(const MaskArguments &a) {
    int64_t spans = (a.width + SPAN - 1) / SPAN;
    uint32_t threshold = a.dropout.threshold;
    await_inputs();
    FOR_EACH(position, a.rows * spans * 32) {
        int64_t row = position / 32, start = peel(row, spans) * SPAN;
        int64_t end = lesser(start + SPAN, a.width);
        uint64_t key = dropout_row_key(a.dropout, row);
        for (int64_t first = start + threadIdx.x % 32 * LANES; first < end; first += 32 * LANES)
            store_lanes(global<bool>(a.mask) + row * a.width + first, 1, lanes_before(end, first),
                        dropout_lanes(key, first, threshold));
    }
}
