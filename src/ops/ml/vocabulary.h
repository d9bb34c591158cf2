// Finding where a string or a number stands in a list of them.
#pragma once

#include "base/map.h"
#include "base/tensor.h"

typedef struct {
    Tensor words; // A dense vector of strings, integers or floats.
    Map places;
    // Categories are mostly small whole numbers, so the places of those are listed too.
    int64_t *direct;
    int64_t direct_count;
} Vocabulary;

// Indexes `words`. Of two that are equal the last counts, and NaN equals NaN.
void vocabulary_index(Arena *arena, Vocabulary *vocabulary);

// The place of one element of a dense tensor, or -1. It holds strings if the vocabulary does.
// Among integers, a float is looked for without its fraction.
int64_t vocabulary_find(const Vocabulary *vocabulary, const Tensor *tensor, int64_t index);

// The same for all its elements.
int64_t *vocabulary_find_all(const Vocabulary *vocabulary, const Tensor *tensor, Arena *scratch);
