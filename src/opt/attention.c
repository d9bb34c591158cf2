// The rule that recognises attention: a product of queries and keys, steps that scale and mask the
// scores, a softmax, and a product with the values.
#include "opt/heads.h"

#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/normalization.h"

#include <math.h>

enum { MAX_STEPS = 8, MAX_VIEWS = 4 };

// A float below this stays as it is when any score short of 1e22 is added to it.
#define ABSORBING_SCORE (-1e30)

typedef enum {
    STEP_SCALE,
    STEP_SCALE_ROWS,   // By factors that are the same for every key.
    STEP_CAP,          // Tanh
    STEP_ADD,          // A bias or mask.
    STEP_SELECT,       // A Where that puts a constant in place of some scores.
    STEP_RESHAPE,      // The steps from here on see the scores in another shape,
    STEP_RESHAPE_BACK, // until this one undoes that.
} StepKind;

typedef struct {
    StepKind kind;
    Node *node;
    int side; // Which of the node's inputs holds the scores.
    double factor;
} Step;

typedef struct {
    const Node *product;       // Of the queries and keys.
    Step steps[MAX_STEPS + 1]; // From the product to the softmax.
    int step_count;
    int visits; // Limits the search.
    bool zero_nan_weights;
} Match;

static bool is_plain_product(const Node *node) {
    if (!node_is(node, "MatMul")) return false;
    const MatMul *matmul = node->attributes;
    return !node->inputs[MATMUL_BIAS] && !node->inputs[MATMUL_RESIDUAL] && matmul->alpha == 1 &&
           matmul->activation.function == FUNCTION_IDENTITY && value_is_fusable(node->outputs[0]) &&
           node->inputs[MATMUL_A]->shape.rank >= 2 && node->inputs[MATMUL_B]->shape.rank >= 2 &&
           !matmul->transpose_b && !node->inputs[MATMUL_B]->constant;
}

// Kernels take the softmax in 32 bits, so casts between kinds of float around it mean nothing.
static Value *before_casts(Value *value) {
    for (int i = 0; i < 2; i++) {
        const Node *cast = sole_function_of(value, FUNCTION_CAST);
        if (cast && value_is_fusable(value) && value_is_fusable(cast->inputs[0]))
            value = cast->inputs[0];
    }
    return value;
}

static bool absorbs_scores(const Value *fill) {
    double number;
    return constant_scalar(fill, &number) && number <= ABSORBING_SCORE;
}

// Whether the second Reshape undoes the first, so that nothing between them has broadcast the
// scores. With equal counts, one dimension follows from the others.
static bool undoes(const Node *back, const Node *there) {
    const Shape *before = &there->inputs[0]->shape;
    Shape between = reshape_as_written(there), after = reshape_as_written(back);
    if (shape_same_dims(before, &back->outputs[0]->shape)) return true;
    int unproven = 0;
    for (int i = 0; i < before->rank && before->rank == after.rank; i++)
        unproven += !dim_equal(before->dims[i], after.dims[i]);
    return before->rank == after.rank && unproven <= 1 &&
           dim_equal(shape_count(&between), shape_count(&after));
}

static bool match_scores(Match *match, Value *scores, const Node *back);

static bool match_step(Match *match, Step step, const Node *back) {
    if (!match_scores(match, step.node->inputs[step.side], back) || match->step_count == MAX_STEPS)
        return false;
    match->steps[match->step_count++] = step;
    return true;
}

static bool scales_rows(const Node *node, int side) {
    return (node_computes(node, FUNCTION_MUL) || (node_computes(node, FUNCTION_DIV) && !side)) &&
           dim_is(dim_from_end(&node->inputs[!side]->shape, 1), 1);
}

// Searches back for the product, and notes the steps on the way forth. `back` is a later Reshape
// that has yet to be paired with the one that it undoes.
static bool match_scores(Match *match, Value *scores, const Node *back) {
    Node *node = scores->producer;
    if (scores->use_count != 1 || ++match->visits > 4 * MAX_STEPS) return false;
    if (is_plain_product(node)) {
        match->product = node;
        match->step_count = 0;
        return !back;
    }
    Value *operand;
    double factor;
    if (scalar_multiple(scores, &operand, &factor))
        return factor > 0 &&
               match_step(match, (Step){STEP_SCALE, node, node->inputs[0] != operand, factor},
                          back);
    if (node_computes(node, FUNCTION_TANH))
        return match_step(match, (Step){STEP_CAP, node, 0, 0}, back);
    if (node_is(node, "Reshape") && !back)
        return match_step(match, (Step){STEP_RESHAPE_BACK, node, 0, 0}, node);
    if (node_is(node, "Reshape"))
        return undoes(back, node) && match_step(match, (Step){STEP_RESHAPE, node, 0, 0}, NULL);
    for (int side = 0; side < 2; side++) {
        if (!back && scales_rows(node, side) &&
            match_step(match, (Step){STEP_SCALE_ROWS, node, side, 0}, back))
            return true;
        if (node_computes(node, FUNCTION_ADD) &&
            match_step(match, (Step){STEP_ADD, node, side, 0}, back))
            return true;
        if (node_computes(node, FUNCTION_WHERE) && absorbs_scores(node->inputs[2 - side]) &&
            match_step(match, (Step){STEP_SELECT, node, 1 + side, 0}, back))
            return true;
    }
    return false;
}

// Where(IsNaN(weights), 0, weights)
static Value *before_nan_guard(Value *guarded) {
    const Node *where = sole_function_of(guarded, FUNCTION_WHERE);
    const Node *test = where ? sole_function_of(where->inputs[0], FUNCTION_IS_NAN) : NULL;
    double zero;
    if (!test || test->inputs[0] != where->inputs[2] || where->inputs[2]->use_count != 2 ||
        !constant_scalar(where->inputs[1], &zero) || zero != 0 ||
        where->inputs[1]->shape.rank > where->inputs[2]->shape.rank)
        return NULL;
    return where->inputs[2];
}

static bool keeps_rows(const Node *reshape) {
    Shape after = reshape_as_written(reshape);
    return after.rank >= 1 &&
           dim_equal(dim_from_end(&reshape->inputs[0]->shape, 1), dim_from_end(&after, 1));
}

static bool match_weights(Match *match, Value *weights) {
    Node *back = sole_producer_of(weights, "Reshape");
    if (back && !keeps_rows(back)) return false;
    weights = before_casts(back ? back->inputs[0] : weights);
    Value *unguarded = before_nan_guard(weights);
    match->zero_nan_weights = unguarded;
    const Node *softmax =
        unguarded ? producer_of(unguarded, "Softmax") : sole_producer_of(weights, "Softmax");
    if (!softmax) return false;
    int rank = softmax->outputs[0]->shape.rank;
    if (rank < 2 || axis_wrap(((const Softmax *)softmax->attributes)->axis, rank) != rank - 1 ||
        !match_scores(match, before_casts(softmax->inputs[0]), back))
        return false;
    if (back) match->steps[match->step_count++] = (Step){STEP_RESHAPE_BACK, back, 0, 0};
    return true;
}

// The scale and cap that the steps come to. Factors for rows must come before the cap, and both
// before every bias.
static bool combine_steps(const Match *match, double *scale, double *cap) {
    bool has_bias = false;
    for (const Step *step = match->steps; step < match->steps + match->step_count; step++) {
        bool is_early = step->kind == STEP_CAP || step->kind == STEP_SCALE_ROWS;
        if (is_early && (has_bias || *cap != 0)) return false;
        if (step->kind == STEP_CAP) *cap = 1;
        has_bias |= step->kind == STEP_ADD || step->kind == STEP_SELECT;
        if (step->kind != STEP_SCALE) continue;
        *scale *= step->factor;
        *cap *= step->factor;
    }
    return isnormal((float)*scale) && (*cap == 0 || isnormal((float)*cap));
}

// ---- The operands ----

typedef struct {
    Value *value;
    Node *views[MAX_VIEWS]; // Between the value and a scale that has been taken out, last first.
    int view_count;
    Value *unscaled; // What the first of those views is to read instead.
} Operand;

// Takes out a scalar factor that lies before the value, or before some views that lead only to it.
static Operand take_scale(Value *value, double *scale) {
    Operand operand = {.value = value};
    double factor;
    while (scalar_multiple(operand.value, &value, &factor) && operand.view_count++ < MAX_VIEWS) {
        operand.value = value;
        *scale *= factor;
    }
    value = operand.value;
    for (operand.view_count = 0; operand.view_count < MAX_VIEWS && value->use_count == 1;) {
        Node *view = value->producer;
        if (!node_reshapes(view) && !node_is(view, "Transpose")) break;
        operand.views[operand.view_count++] = view;
        value = view->inputs[0];
        if (!scalar_multiple(value, &operand.unscaled, &factor)) continue;
        *scale *= factor;
        break;
    }
    return operand;
}

// The views are copied, since the numbers that pass through them change.
static Value *emit_operand(Rewriter *rewriter, const Operand *operand) {
    if (!operand->unscaled) return operand->value;
    Value *value = operand->unscaled;
    for (int i = operand->view_count - 1; i >= 0; i--)
        value = emit_like(rewriter, operand->views[i], value);
    return value;
}

static Value *emit_scaled_rows(Builder *builder, const Match *match, Value *query) {
    for (const Step *step = match->steps; step < match->steps + match->step_count; step++)
        if (step->kind == STEP_SCALE_ROWS)
            query = emit(builder, VALUES(query, step->node->inputs[!step->side]), "%s",
                         step->node->entry->name);
    return query;
}

// ---- The bias ----

// A view with the dimensions of the scores, and no memory.
static Value *emit_phantom_scores(Builder *builder, Value *query, Value *key) {
    Value *one = EMIT_INTEGERS(builder, 1);
    Value *rows =
        emit(builder, VALUES(emit(builder, VALUES(query), "Shape end=-1"), one), "Concat axis=0");
    Value *columns = emit(builder,
                          VALUES(emit(builder, VALUES(key), "Shape end=-2"), one,
                                 emit(builder, VALUES(key), "Shape start=-2 end=-1")),
                          "Concat axis=0");
    Value *zero = emit_scalar(builder, query->shape.type, 0);
    return emit(builder, VALUES(emit(builder, VALUES(zero, rows), "Expand"), columns), "Expand");
}

// What the steps so far would make of scores that are all zero. NULL stands for zero.
typedef struct {
    Value *sum;
    const Node *reshape; // If the sum is in another shape than the scores,
    Value *earlier;      // with what came before that.
} Bias;

static Value *emit_sum(Builder *builder, Value *a, Value *b) {
    return a && b ? emit(builder, VALUES(a, b), "Add") : a ? a : b;
}

static Value *emit_multiple(Builder *builder, Value *value, double factor) {
    if (!value) return NULL;
    return emit(builder, VALUES(value, emit_scalar(builder, value->shape.type, factor)), "Mul");
}

static Value *emit_expanded(Builder *builder, Value *value, Value *like) {
    return emit(builder, VALUES(value, emit(builder, VALUES(like), "Shape")), "Expand");
}

// The sum, stretched over the reshaped scores and reshaped back as they are.
static Value *emit_reshaped_back(Rewriter *rewriter, const Bias *bias, const Node *back,
                                 Value *query, Value *key) {
    Builder *builder = &rewriter->builder;
    if (!bias->sum) return NULL;
    Value *scores = emit_phantom_scores(builder, query, key);
    if (bias->earlier) scores = emit_expanded(builder, scores, bias->earlier);
    scores = emit_like(rewriter, bias->reshape, scores);
    return emit_like(rewriter, back, emit_expanded(builder, bias->sum, scores));
}

static Value *emit_bias(Rewriter *rewriter, const Match *match, Value *query, Value *key) {
    Builder *builder = &rewriter->builder;
    Bias bias = {0};
    for (const Step *step = match->steps; step < match->steps + match->step_count; step++) {
        Value *const *inputs = step->node->inputs;
        switch (step->kind) {
        case STEP_SCALE:
            bias.sum = emit_multiple(builder, bias.sum, step->factor);
            bias.earlier = emit_multiple(builder, bias.earlier, step->factor);
            break;
        case STEP_ADD: bias.sum = emit_sum(builder, bias.sum, inputs[!step->side]); break;
        case STEP_SELECT: {
            Value *operands[] = {inputs[0], inputs[1], inputs[2]};
            operands[step->side] = bias.sum ? bias.sum : emit_scalar(builder, query->shape.type, 0);
            bias.sum = emit(builder, (Values){operands, 3}, "Where");
            break;
        }
        case STEP_RESHAPE: bias = (Bias){.reshape = step->node, .earlier = bias.sum}; break;
        case STEP_RESHAPE_BACK:
            bias = (Bias){
                .sum = emit_sum(builder, bias.earlier,
                                emit_reshaped_back(rewriter, &bias, step->node, query, key))};
            break;
        default: break;
        }
    }
    return bias.sum;
}

static bool fuse_attention(Rewriter *rewriter, Node *node) {
    Match match = {0};
    if (!is_plain_product(node) || !match_weights(&match, node->inputs[MATMUL_A]) ||
        match.product->outputs[0]->shape.type != node->outputs[0]->shape.type)
        return false;
    double scale = 1, cap = 0;
    Operand query = take_scale(match.product->inputs[MATMUL_A], &scale);
    Operand transposed_key = take_scale(match.product->inputs[MATMUL_B], &scale);
    if (!combine_steps(&match, &scale, &cap)) return false;

    Builder *builder = &rewriter->builder;
    Value *queries = emit_scaled_rows(builder, &match, emit_operand(rewriter, &query));
    Value *values = node->inputs[MATMUL_B];
    Value *keys = emit_swap_last_axes(rewriter, emit_operand(rewriter, &transposed_key));
    Value *bias = emit_bias(rewriter, &match, queries, keys);
    ScaledAttention attention = {.scale = (float)scale,
                                 .softcap = (float)cap,
                                 .group = share_repeated_heads(builder, &queries, &keys, &values),
                                 .zero_nan_weights = match.zero_nan_weights};
    Values inputs = VALUES(queries, keys, values, bias);
    return rewrite_fuse(rewriter, node->outputs[0],
                        emit_with(builder, inputs, "ScaledAttention", &attention));
}

const Rule attention_rules[] = {
    {"fuse_attention", STAGE_ATTENTION, "MatMul", fuse_attention},
    {0},
};
