// Rules that remove element-wise work that changes nothing, and give the rest one spelling.
#include "opt/rule.h"

#include <math.h>

typedef struct {
    Function function;
    bool either_side; // Otherwise only as the second operand.
    double number;
} Neutral;

static const Neutral neutrals[] = {
    {FUNCTION_ADD, true, 0},  {FUNCTION_SUB, false, 0},       {FUNCTION_MUL, true, 1},
    {FUNCTION_DIV, false, 1}, {FUNCTION_POW, false, 1},       {FUNCTION_AND, true, 1},
    {FUNCTION_OR, true, 0},   {FUNCTION_MIN, true, INFINITY}, {FUNCTION_MAX, true, -INFINITY},
};

// Whether broadcasting with the constant leaves the operand's shape as it is.
static bool keeps_shape(const Node *node, const Value *operand, const Value *constant) {
    return constant->shape.rank == 0 || shape_same_dims(&operand->shape, &node->outputs[0]->shape);
}

static bool remove_neutral_operand(Rewriter *rewriter, Node *node) {
    const Formula *formula = node_formula(node);
    for (size_t i = 0; formula && i < COUNT_OF(neutrals); i++) {
        if (neutrals[i].function != formula->function) continue;
        for (int side = 1; side >= !neutrals[i].either_side; side--) {
            Value *constant = node->inputs[side], *operand = node->inputs[!side];
            if (constant_is_all(constant, neutrals[i].number) &&
                keeps_shape(node, operand, constant))
                return rewrite_replace(rewriter, node->outputs[0], operand);
        }
    }
    return false;
}

static bool remove_decided_where(Rewriter *rewriter, Node *where) {
    bool is_true = constant_is_all(where->inputs[0], 1);
    if (!is_true && !constant_is_all(where->inputs[0], 0)) return false;
    Value *chosen = where->inputs[is_true ? 1 : 2];
    return shape_same_dims(&chosen->shape, &where->outputs[0]->shape) &&
           rewrite_replace(rewriter, where->outputs[0], chosen);
}

static bool holds_every_value(ElementType wide, ElementType narrow) {
    const ElementInfo *outer = &element_infos[wide], *inner = &element_infos[narrow];
    if (narrow == SARD_BOOL) return type_in(wide, TYPES_INTEGER) || wide == SARD_FLOAT32;
    if (type_in(narrow, TYPES_INTEGER))
        return type_in(wide, TYPES_INTEGER) && outer->lowest <= inner->lowest &&
               outer->highest >= inner->highest;
    return (wide == SARD_FLOAT64 && narrow == SARD_FLOAT32) ||
           ((wide == SARD_FLOAT64 || wide == SARD_FLOAT32) && type_is_half(narrow));
}

static bool simplify_cast(Rewriter *rewriter, Node *cast) {
    if (!node_computes(cast, FUNCTION_CAST)) return false;
    Value *input = cast->inputs[0];
    if (input->shape.type == cast->outputs[0]->shape.type)
        return rewrite_replace(rewriter, cast->outputs[0], input);
    Node *inner = function_of(input, FUNCTION_CAST);
    return inner && holds_every_value(input->shape.type, inner->inputs[0]->shape.type) &&
           rewrite_input(rewriter, cast, 0, inner->inputs[0]);
}

static Value *emit_power(Builder *builder, Value *x, double exponent) {
    if (exponent == 2) return emit(builder, VALUES(x, x), "Mul");
    if (exponent == 3) return emit(builder, VALUES(emit_power(builder, x, 2), x), "Mul");
    if (exponent == 0.5) return emit(builder, VALUES(x), "Sqrt");
    if (exponent == -0.5) return emit_power(builder, emit_power(builder, x, 0.5), -1);
    return exponent == -1 ? emit(builder, VALUES(x), "Reciprocal") : NULL;
}

static bool is_real(const Value *value) {
    return value_is_fusable(value) || value->shape.type == SARD_FLOAT64;
}

static bool expand_power(Rewriter *rewriter, Node *node) {
    Value *base;
    double exponent;
    if (!scalar_operand(node, &base, &exponent) || !is_real(base)) return false;
    Value *power = emit_power(&rewriter->builder, base, exponent);
    return power && rewrite_replace(rewriter, node->outputs[0], power);
}

static bool spell_reciprocal(Rewriter *rewriter, Node *node) {
    Value *one = node->inputs[0], *divisor = node->inputs[1];
    return is_real(divisor) && constant_is_all(one, 1) && keeps_shape(node, divisor, one) &&
           rewrite_replace(rewriter, node->outputs[0], emit_power(&rewriter->builder, divisor, -1));
}

typedef struct {
    Value *input;
    float low, high;
} Interval;

// Whether the node limits its input to an interval.
static bool match_interval(const Node *node, Interval *interval) {
    const Formula *formula = node ? node_formula(node) : NULL;
    if (!formula || !value_is_fusable(node->outputs[0])) return false;
    *interval = (Interval){node->inputs[0], -INFINITY, INFINITY};
    double bound = 0;
    switch (formula->function) {
    case FUNCTION_RELU: interval->low = 0; return true;
    case FUNCTION_CLAMP:
        interval->low = formula->alpha;
        interval->high = formula->beta;
        return true;
    case FUNCTION_MIN:
    case FUNCTION_MAX:
        if (!scalar_operand(node, &interval->input, &bound) || isnan(bound)) return false;
        *(formula->function == FUNCTION_MAX ? &interval->low : &interval->high) = (float)bound;
        return true;
    default: return false;
    }
}

static bool fuse_clamp(Rewriter *rewriter, Node *node) {
    Interval outer, inner;
    if (!match_interval(node, &outer)) return false;
    if (outer.input->use_count == 1 && match_interval(outer.input->producer, &inner))
        outer = (Interval){inner.input, fminf(fmaxf(inner.low, outer.low), outer.high),
                           fminf(fmaxf(inner.high, outer.low), outer.high)};
    else if (function_arity(node_formula(node)->function) == 1) return false;

    Formula formula = {FUNCTION_CLAMP, outer.low, outer.high};
    if (outer.low == 0 && outer.high == INFINITY) formula = (Formula){.function = FUNCTION_RELU};
    return rewrite_replace(rewriter, node->outputs[0], emit_unary(rewriter, outer.input, formula));
}

const Rule arithmetic_rules[] = {
    {"remove_neutral_operand", STAGE_CLEAN, NULL, remove_neutral_operand},
    {"remove_decided_where", STAGE_CLEAN, "Where", remove_decided_where},
    {"simplify_cast", STAGE_CLEAN, "Cast", simplify_cast},
    {"expand_power", STAGE_SPELLING, "Pow", expand_power},
    {"spell_reciprocal", STAGE_SPELLING, "Div", spell_reciprocal},
    {"fuse_clamp", STAGE_SPELLING, NULL, fuse_clamp},
    {0},
};
