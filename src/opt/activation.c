// Rules that recognise activation functions in the arithmetic that defines them.
#include "opt/polynomial.h"

#include <math.h>

#define ROOT_TWO_OVER_PI 0.7978845608028654

// result(x) = x * (offset + weight * gate(linear * x + cubic * x^3))
typedef struct {
    Function result;
    Formula gate;
    double offset, weight, linear, cubic;
} Gated;

static const Gated gated_functions[] = {
    {FUNCTION_GELU, {.function = FUNCTION_ERF}, 0.5, 0.5, M_SQRT1_2, 0},
    {FUNCTION_GELU, {.function = FUNCTION_ERF}, 0.5, -0.5, -M_SQRT1_2, 0}, // By way of erfc.
    {FUNCTION_GELU_TANH,
     {.function = FUNCTION_TANH},
     0.5,
     0.5,
     ROOT_TWO_OVER_PI,
     ROOT_TWO_OVER_PI * 0.044715},
    {FUNCTION_HARD_SWISH, {FUNCTION_HARD_SIGMOID, 1.0f / 6, 0.5f}, 0, 1, 1, 0},
};

// A gate with its argument, and the polynomial in x and the gate that gives the result.
typedef struct {
    Value *x;
    const Node *gate;
    Polynomial outer;
    ElementType type;
} Gating;

static bool outer_is(const Gating *gating, double offset, double weight) {
    Polynomial exact = {{gating->x, gating->gate->outputs[0]}, {[1] = {offset, weight}}};
    return polynomial_matches(&gating->outer, &exact, gating->type);
}

static bool is_cubic_of(Value *value, Value *x, double constant, double linear, double cubic) {
    Polynomial found, exact = {{x}, {{constant}, {linear}, {0}, {cubic}}};
    return polynomial_of(value, false, &found) && polynomial_matches(&found, &exact, x->shape.type);
}

static bool gate_is(const Gating *gating, Formula exact) {
    const Formula *gate = node_formula(gating->gate);
    return gate->function == exact.function &&
           nearly_equal(gate->alpha, exact.alpha, gating->type) &&
           nearly_equal(gate->beta, exact.beta, gating->type);
}

// The slope and intercept of a value that is linear in one leaf.
static bool match_line(Value *value, Value **x, double *slope, double *intercept) {
    Polynomial line;
    if (!polynomial_of(value, false, &line)) return false;
    *x = line.leaves[0];
    *slope = line.terms[1][0];
    *intercept = line.terms[0][0];
    return isnormal((float)*slope) && is_cubic_of(value, *x, *intercept, *slope, 0);
}

static Formula recognise(const Gating *gating) {
    Value *x = gating->x, *argument = gating->gate->inputs[0], *leaf;
    for (const Gated *known = gated_functions; known < gated_functions + COUNT_OF(gated_functions);
         known++)
        if (gate_is(gating, known->gate) && outer_is(gating, known->offset, known->weight) &&
            is_cubic_of(argument, x, 0, known->linear, known->cubic))
            return (Formula){.function = known->result};

    if (gate_is(gating, (Formula){FUNCTION_CLAMP, 0, 6}) && outer_is(gating, 0, 1.0 / 6) &&
        is_cubic_of(argument, x, 3, 1, 0))
        return (Formula){.function = FUNCTION_HARD_SWISH};
    if (!outer_is(gating, 0, 1)) return (Formula){0};

    const Node *softplus = sole_function_of(argument, FUNCTION_SOFTPLUS);
    if (node_computes(gating->gate, FUNCTION_TANH) && softplus && softplus->inputs[0] == x)
        return (Formula){.function = FUNCTION_MISH};
    double slope, intercept;
    if (node_computes(gating->gate, FUNCTION_SIGMOID) &&
        match_line(argument, &leaf, &slope, &intercept) && leaf == x && intercept == 0)
        return (Formula){.function = FUNCTION_SWISH, .alpha = (float)slope};
    return (Formula){0};
}

static bool is_sole_unary(const Value *value) {
    const Formula *formula = value->producer ? node_formula(value->producer) : NULL;
    return value->use_count == 1 && formula && function_arity(formula->function) == 1;
}

static bool expand_result(const Node *node, Polynomial *polynomial) {
    const Formula *formula = node_formula(node);
    return formula && function_arity(formula->function) == 2 &&
           value_is_fusable(node->outputs[0]) && polynomial_of(node->outputs[0], true, polynomial);
}

static bool fuse_gated_activation(Rewriter *rewriter, Node *node) {
    Gating gating;
    if (!expand_result(node, &gating.outer) || !gating.outer.leaves[1]) return false;
    if (!is_sole_unary(gating.outer.leaves[1])) polynomial_swap_leaves(&gating.outer);
    if (!is_sole_unary(gating.outer.leaves[1])) return false;
    gating.x = gating.outer.leaves[0];
    gating.gate = gating.outer.leaves[1]->producer;
    gating.type = node->outputs[0]->shape.type;
    Formula formula = recognise(&gating);
    return formula.function != FUNCTION_IDENTITY &&
           rewrite_fuse(rewriter, node->outputs[0], emit_unary(rewriter, gating.x, formula));
}

// clamp(slope * x + intercept, 0, top) / top
static bool fuse_hard_sigmoid(Rewriter *rewriter, Node *node) {
    Value *result = node->outputs[0], *clamped = result, *x;
    double factor = 1, slope, intercept;
    if (!value_is_fusable(result)) return false;
    if (scalar_multiple(result, &clamped, &factor) && clamped->use_count > 1) return false;
    const Node *clamp = function_of(clamped, FUNCTION_CLAMP);
    if (!clamp || node_formula(clamp)->alpha != 0 || factor < 0 ||
        !nearly_equal(node_formula(clamp)->beta * factor, 1, result->shape.type) ||
        !match_line(clamp->inputs[0], &x, &slope, &intercept) || x == clamp->inputs[0])
        return false;
    Formula formula = {FUNCTION_HARD_SIGMOID, (float)(slope * factor), (float)(intercept * factor)};
    return rewrite_fuse(rewriter, result, emit_unary(rewriter, x, formula));
}

const Rule activation_rules[] = {
    {"fuse_gated_activation", STAGE_PATTERN, NULL, fuse_gated_activation},
    {"fuse_hard_sigmoid", STAGE_PATTERN, NULL, fuse_hard_sigmoid},
    {0},
};
