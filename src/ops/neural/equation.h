// Einsum's equations.
#pragma once

#include "ops/operator.h"

// Letters are the labels from 0 to 51, in ASCII's order. The axes of an ellipsis take the highest.
enum {
    LETTER_COUNT = 52,
    LABEL_COUNT = LETTER_COUNT + MAX_RANK,
    MAX_OPERANDS = 32,
    NO_ELLIPSIS = -1
};

typedef uint64_t LabelSet;
#define LABEL_BIT(label) ((LabelSet)1 << (label))
#define ALL_LABELS UINT64_MAX
_Static_assert(LABEL_COUNT <= 64, "a set of labels fits one word");

typedef struct {
    int rank;
    int ellipsis; // The axis at which it starts.
    uint8_t labels[MAX_RANK];
} Term;

typedef struct {
    Term inputs[MAX_OPERANDS], output;
    // Zero, unless an operand with an ellipsis has no known rank. Then every ellipsis is given this
    // many axes, which is all that there is room for.
    int open_width;
} Equation;

LabelSet term_labels(const Term *term);

// Parses the equation, and checks it against the operands' shapes as far as they are known.
Status equation_parse(String text, Value *const *operands, int count, Equation *equation,
                      Error *error);
