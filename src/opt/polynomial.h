// Reads a small tree of arithmetic as a polynomial, so that a rule need not know how its terms are
// ordered or grouped.
#pragma once

#include "opt/rule.h"

enum { MAX_DEGREE = 3 };

// The sum of terms[i][j] * leaves[0]^i * leaves[1]^j.
typedef struct {
    Value *leaves[2]; // NULL where there are fewer.
    double terms[MAX_DEGREE + 1][MAX_DEGREE + 1];
} Polynomial;

// Expands through Add, Sub, Mul, Neg and Div by a scalar. A value that another operator gives, or
// that has several uses, is a leaf; but with `is_root` the first value may have any number of uses.
// False if there are too many leaves or nodes, or if a constant adds an axis.
bool polynomial_of(Value *value, bool is_root, Polynomial *polynomial);

void polynomial_swap_leaves(Polynomial *polynomial);

// Whether each term is as near to the exact one as constants of that type can come.
bool polynomial_matches(const Polynomial *found, const Polynomial *exact, ElementType type);
