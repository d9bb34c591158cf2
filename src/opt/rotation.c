// The rule that makes one pass of a rotary embedding, x * cos + concat(-upper, lower) * sin, where
// lower and upper are the halves of x's last axis. With the halves on an axis of their own,
// swapping them is a view, and the sign goes to the sines, which all layers share.
#include "opt/rule.h"

#include "ops/movement.h"

// The tensor of which the value is one half along the last axis.
static Value *whole_of(const Value *half, bool is_upper) {
    const Node *node = half->producer;
    if (!node_is(node, "Slice") && !node_is(node, "Split")) return NULL;
    Value *whole = node->inputs[0];
    Shape expected = whole->shape;
    Dim size = dim_from_end(&expected, 1);
    if (expected.rank < 1 || !dim_is_integer(size) || size.number < 2 || size.number % 2)
        return NULL;
    expected.dims[expected.rank - 1] = dim_integer(size.number / 2);
    if (!shape_same_dims(&expected, &half->shape)) return NULL;
    if (node_is(node, "Split"))
        return node->output_count == 2 && node->outputs[is_upper] == half ? whole : NULL;

    int64_t start;
    const Value *steps = node->inputs[SLICE_STEPS];
    if (!constant_integer(node->inputs[SLICE_STARTS], &start) ||
        (steps && !constant_is_all(steps, 1)))
        return NULL;
    if (start < 0) start += size.number;
    return start == (is_upper ? size.number / 2 : 0) ? whole : NULL;
}

// The x of concat(-upper, lower).
static Value *match_rotated(const Value *rotated) {
    const Node *concat = sole_producer_of(rotated, "Concat");
    if (!concat || concat->input_count != 2) return NULL;
    const Node *negation = sole_function_of(concat->inputs[0], FUNCTION_NEG);
    Value *x = negation ? whole_of(negation->inputs[0], true) : NULL;
    return x && x == whole_of(concat->inputs[1], false) &&
                   shape_same_dims(&x->shape, &rotated->shape)
               ? x
               : NULL;
}

// Keeps all axes but the last, in place of which come the given ones.
static Value *emit_with_last_axes(Rewriter *rewriter, Value *value, int kept, const int64_t *last,
                                  int count) {
    int64_t target[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) target[kept + i] = last[i];
    return emit_reshape(rewriter, value, target, kept + count);
}

static Value *emit_halved(Rewriter *rewriter, Value *value) {
    int last = value->shape.rank - 1;
    return emit_with_last_axes(rewriter, value, last,
                               (int64_t[]){2, value->shape.dims[last].number / 2}, 2);
}

static Value *emit_rotation(Rewriter *rewriter, Value *x, Value *cosines, Value *sines) {
    Builder *builder = &rewriter->builder;
    Value *halves = emit_halved(rewriter, x), *minus_one = EMIT_INTEGERS(builder, -1);
    Value *swapped = emit(builder,
                          VALUES(halves, minus_one, EMIT_INTEGERS(builder, -3),
                                 EMIT_INTEGERS(builder, -2), minus_one),
                          "Slice");
    Value *signs = emit_numbers(rewriter, x->shape.type, 2, (int64_t[]){2, 1}, (double[]){-1, 1});
    Value *signed_sines = emit(builder, VALUES(emit_halved(rewriter, sines), signs), "Mul");
    Value *straight = emit(builder, VALUES(halves, emit_halved(rewriter, cosines)), "Mul");
    Value *crossed = emit(builder, VALUES(swapped, signed_sines), "Mul");
    Value *sum = emit(builder, VALUES(straight, crossed), "Add");
    if (builder->status) return sum;
    return emit_with_last_axes(rewriter, sum, sum->shape.rank - 2,
                               &x->shape.dims[x->shape.rank - 1].number, 1);
}

static bool has_last_axis_of(const Value *factors, const Value *x) {
    return dim_equal(dim_from_end(&factors->shape, 1), dim_from_end(&x->shape, 1));
}

static bool fuse_rotation(Rewriter *rewriter, Node *add) {
    Value *result = add->outputs[0];
    if (!value_is_fusable(result) || result->shape.rank < 1 || result->shape.rank == MAX_RANK)
        return false;
    for (int order = 0; order < 4; order++) {
        const Node *straight = sole_function_of(add->inputs[order / 2], FUNCTION_MUL);
        const Node *crossed = sole_function_of(add->inputs[!(order / 2)], FUNCTION_MUL);
        Value *x = straight && crossed ? match_rotated(crossed->inputs[order % 2]) : NULL;
        if (!x || (straight->inputs[0] != x && straight->inputs[1] != x)) continue;
        Value *cosines = other_operand(straight, x), *sines = crossed->inputs[!(order % 2)];
        if (has_last_axis_of(cosines, x) && has_last_axis_of(sines, x))
            return rewrite_replace(rewriter, result, emit_rotation(rewriter, x, cosines, sines));
    }
    return false;
}

const Rule rotation_rules[] = {
    {"fuse_rotation", STAGE_LINEAR, "Add", fuse_rotation},
    {0},
};
