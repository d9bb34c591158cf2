// Regular expressions, by PCRE2, which is loaded when a model first has one.
#pragma once

#include "base/tensor.h"

typedef struct Pattern Pattern; // Any number of threads may use one at once.
typedef struct Matcher Matcher; // One thread's memory for matching.

// Both last as long as their arena.
Status pattern_compile(Arena *arena, String source, const Pattern **compiled, Error *error);
Matcher *matcher_create(Arena *arena, const Pattern *pattern);

// For these two the text is well-formed UTF-8. A match that takes too much work is an error.

Status matcher_matches_all(Matcher *matcher, String text, bool *matches, Error *error);

// The longest of the leftmost matches from an offset on. It is empty only if there is none.
Status matcher_find(Matcher *matcher, String text, size_t offset, String *found, Error *error);
