#include "opt/heads.h"

// [..., H, T, D] -> [..., H, 1, T, D] -> [..., H, group, T, D] -> [..., H * group, T, D]
typedef struct {
    Value *source;
    int64_t group;
    Value *stretch; // The target of an Expand that may also broadcast other axes, or NULL.
} Repetition;

// An Expand gives at least the size that it is asked for, and the Reshape keeps the count. So where
// both are given the same size, that is what the Expand gave.
static bool match_axis(const Node *expand, int axis, Dim merged, Repetition *repetition) {
    Dim before = expand->inputs[0]->shape.dims[axis], after = expand->outputs[0]->shape.dims[axis];
    if (dim_equal(before, after) && dim_equal(after, merged)) return true;
    const Shape *target = &expand->inputs[1]->shape;
    repetition->stretch = expand->inputs[1];
    return node_is(expand, "Expand") && target->rank == 1 &&
           dim_is(target->dims[0], expand->outputs[0]->shape.rank) &&
           dim_equal(shape_element(target, axis), merged);
}

static bool match_repetition(const Value *repeated, Repetition *repetition) {
    const Node *merge = producer_of(repeated, "Reshape");
    const Node *expand = merge ? merge->inputs[0]->producer : NULL;
    if (!node_is(expand, "Expand") && !node_is(expand, "Tile")) return false;
    if (!node_reshapes(expand->inputs[0]->producer)) return false;
    Value *source = expand->inputs[0]->producer->inputs[0];
    const Shape *split = &expand->inputs[0]->shape, *expanded = &expand->outputs[0]->shape;
    int rank = source->shape.rank, heads = rank - 3;
    if (rank < 3 || split->rank != rank + 1 || expanded->rank != rank + 1 ||
        repeated->shape.rank != rank)
        return false;
    Dim count = source->shape.dims[heads], group = expanded->dims[heads + 1];
    if (!dim_is_integer(group) || group.number < 2 || !dim_is(split->dims[heads + 1], 1) ||
        !dim_equal(count, expanded->dims[heads]) ||
        !dim_equal(dim_multiply(count, group), repeated->shape.dims[heads]))
        return false;

    *repetition = (Repetition){source, group.number, NULL};
    for (int axis = 0; axis < rank; axis++) {
        int split_axis = axis + (axis > heads);
        if (!dim_equal(source->shape.dims[axis], split->dims[split_axis])) return false;
        if (axis != heads &&
            !match_axis(expand, split_axis, repeated->shape.dims[axis], repetition))
            return false;
    }
    return true;
}

static Value *emit_unrepeated(Builder *builder, const Repetition *repetition) {
    if (!repetition->stretch) return repetition->source;
    int rank = repetition->source->shape.rank;
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++) axes[i] = i + (i > rank - 3);
    Value *dims = emit(
        builder, VALUES(repetition->stretch, emit_integers(builder, axes, (size_t)rank)), "Gather");
    return emit(builder, VALUES(repetition->source, dims), "Expand");
}

int64_t share_repeated_heads(Builder *builder, Value **query, Value **key, Value **value) {
    Repetition keys, values;
    Dim heads = dim_from_end(&(*key)->shape, 3);
    if (!match_repetition(*key, &keys) || !match_repetition(*value, &values) ||
        keys.group != values.group || !dim_is_integer(heads) || heads.number == 0 ||
        !dim_equal(heads, dim_from_end(&(*value)->shape, 3)))
        return 1;
    // A group does not broadcast with the query, as the repeated heads did.
    if (!dim_equal(heads, dim_from_end(&(*query)->shape, 3)))
        *query =
            emit(builder, VALUES(*query, EMIT_INTEGERS(builder, heads.number, 1, 1)), "Expand");
    *key = emit_unrepeated(builder, &keys);
    *value = emit_unrepeated(builder, &values);
    return keys.group;
}
