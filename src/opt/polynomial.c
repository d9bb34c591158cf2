#include "opt/polynomial.h"

#include <math.h>

enum { MAX_NODES = 12, TERMS = MAX_DEGREE + 1 };

typedef struct {
    double of[TERMS][TERMS];
} Terms;

typedef struct {
    Value **leaves;
    int nodes;
    int constant_rank; // The highest so far.
} Expansion;

static bool as_leaf(Expansion *expansion, Value *value, Terms *terms) {
    for (int i = 0; i < 2; i++) {
        if (!expansion->leaves[i]) expansion->leaves[i] = value;
        if (expansion->leaves[i] != value) continue;
        terms->of[i == 0][i == 1] = 1;
        return true;
    }
    return false;
}

static void add_multiple(Terms *sum, const Terms *terms, double factor) {
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++) sum->of[i][j] += factor * terms->of[i][j];
}

static bool multiply(const Terms *a, const Terms *b, Terms *product) {
    for (int left = 0; left < TERMS * TERMS; left++)
        for (int right = 0; right < TERMS * TERMS; right++) {
            double term = a->of[left / TERMS][left % TERMS] * b->of[right / TERMS][right % TERMS];
            int i = left / TERMS + right / TERMS, j = left % TERMS + right % TERMS;
            if (term == 0) continue;
            if (i >= TERMS || j >= TERMS) return false;
            product->of[i][j] += term;
        }
    return true;
}

static bool is_arithmetic(const Node *node) {
    double divisor;
    if (node_computes(node, FUNCTION_DIV)) return constant_scalar(node->inputs[1], &divisor);
    return node_computes(node, FUNCTION_ADD) || node_computes(node, FUNCTION_SUB) ||
           node_computes(node, FUNCTION_MUL) || node_computes(node, FUNCTION_NEG);
}

static bool expand(Expansion *expansion, Value *value, bool is_root, Terms *terms) {
    *terms = (Terms){0};
    if (constant_scalar(value, &terms->of[0][0])) {
        expansion->constant_rank = (int)maximum(expansion->constant_rank, value->shape.rank);
        // A zero would hide a leaf that still broadcasts, or is NaN.
        return isnormal(terms->of[0][0]);
    }
    const Node *node = value->producer;
    if ((!is_root && value->use_count > 1) || !is_arithmetic(node))
        return as_leaf(expansion, value, terms);

    Function function = node_formula(node)->function;
    Terms a, b = {0};
    if (++expansion->nodes > MAX_NODES || !expand(expansion, node->inputs[0], false, &a))
        return false;
    if (function != FUNCTION_NEG && !expand(expansion, node->inputs[1], false, &b)) return false;
    switch (function) {
    case FUNCTION_MUL: return multiply(&a, &b, terms);
    case FUNCTION_DIV: add_multiple(terms, &a, 1 / b.of[0][0]); return true;
    case FUNCTION_NEG: add_multiple(terms, &a, -1); return true;
    default:
        *terms = a;
        add_multiple(terms, &b, function == FUNCTION_ADD ? 1 : -1);
        return true;
    }
}

bool polynomial_of(Value *value, bool is_root, Polynomial *polynomial) {
    *polynomial = (Polynomial){0};
    Expansion expansion = {.leaves = polynomial->leaves};
    Terms terms;
    if (!expand(&expansion, value, is_root, &terms) || !polynomial->leaves[0]) return false;
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++) polynomial->terms[i][j] = terms.of[i][j];
    for (int i = 0; i < 2 && polynomial->leaves[i]; i++)
        if (expansion.constant_rank > maximum(polynomial->leaves[i]->shape.rank, 0)) return false;
    return true;
}

void polynomial_swap_leaves(Polynomial *polynomial) {
    Polynomial old = *polynomial;
    for (int i = 0; i < 2; i++) polynomial->leaves[i] = old.leaves[!i];
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++) polynomial->terms[i][j] = old.terms[j][i];
}

bool polynomial_matches(const Polynomial *found, const Polynomial *exact, ElementType type) {
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++)
            if (!nearly_equal(found->terms[i][j], exact->terms[i][j], type)) return false;
    return found->leaves[0] == exact->leaves[0] && found->leaves[1] == exact->leaves[1];
}
