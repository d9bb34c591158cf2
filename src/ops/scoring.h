// How the raw scores of a tree ensemble, linear model or SVM become its outputs.
#pragma once

#include "ops/operator.h"

// Numbered as TreeEnsemble numbers them.
typedef enum {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
    TRANSFORM_COUNT
} Transform;

extern const char *const transform_names[TRANSFORM_COUNT + 1];

// A binary classifier may have one score s, for its second class. This is then the first class's.
typedef enum { OPPOSITE_NONE, OPPOSITE_NEGATIVE, OPPOSITE_COMPLEMENT } Opposite;

typedef struct {
    Transform transform;
    Opposite opposite;
    double boundary; // With one score: the second class wins above it.
    Tensor labels;   // int64 or strings. Absent for a regressor.
} Scoring;

// The three attributes, for a struct with the members `scoring`, `label_integers` and
// `label_texts`.
#define TRANSFORM_FIELD(Struct) \
    {CHOICE("post_transform", Struct, scoring.transform, transform_names)}
#define LABEL_FIELDS(Struct, integers_name)                     \
    {FIELD_NAMED(integers_name, Struct, label_integers)}, {     \
        FIELD_NAMED("classlabels_strings", Struct, label_texts) \
    }

// How many scores are written for `count` raw ones.
static inline int64_t scoring_width(const Scoring *scoring, int64_t count) {
    return scoring->opposite ? 2 : count;
}

// The class that raw scores choose: the first of the highest.
int64_t scoring_choose(const Scoring *scoring, const double *scores, int64_t count);

// Transforms a row in place. It has room for scoring_width scores.
void scoring_transform(const Scoring *scoring, double *scores, int64_t count);

// Writes a class's label to one row of a dense tensor of labels.
void scoring_write_label(const Scoring *scoring, int64_t chosen, void *labels, int64_t row);
