// The mixing of bits behind the random operators and dropout.
#pragma once

#include <stdint.h>

// The finaliser of SplitMix64, in which every bit of the result depends on every bit given.
static inline uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

// The number at a position of the sequence that the key starts.
static inline uint64_t split_mix(uint64_t key, uint64_t position) {
    return scramble(key + (position + 1) * 0x9E3779B97F4A7C15u);
}
