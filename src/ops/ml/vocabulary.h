// Finding where a string or a number stands in a list of them.
#pragma once

#include "base/map.h"
#include "base/tensor.h"

typedef struct {
    Tensor words; // A dense vector of strings, integers or floats.
    Map places;
} Vocabulary;

// Indexes `words`. Of two that are equal the last counts, and NaN equals NaN.
void vocabulary_index(Arena *arena, Vocabulary *vocabulary);

// The place of one element of a dense tensor, or -1. It holds strings if the vocabulary does.
// Among integers, a float is looked for without its fraction.
int64_t vocabulary_find(const Vocabulary *vocabulary, const Tensor *tensor, int64_t index);
