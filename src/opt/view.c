// Rules that remove, merge and simplify views.
#include "opt/rule.h"

#include "ops/indexing.h"
#include "ops/movement.h"

static bool steps_forwards(const Node *slice) {
    return !slice->inputs[SLICE_STEPS] || constant_is_all(slice->inputs[SLICE_STEPS], 1);
}

// Whether the node can differ from its first input only by having other dimensions.
static bool changes_only_with_dims(const Node *node) {
    if (node_is(node, "Slice")) return steps_forwards(node);
    if (node_is(node, "Split")) return node->output_count == 1;
    return node_reshapes(node) || node_is(node, "Expand") || node_is(node, "Tile") ||
           node_is(node, "Concat");
}

static bool remove_idle_view(Rewriter *rewriter, Node *node) {
    if (node->input_count == 0 || !node->inputs[0] || !node->outputs[0]) return false;
    Value *input = node->inputs[0], *output = node->outputs[0];
    bool idle = node_is(node, "Pad") ? constant_is_all(node->inputs[PAD_PADS], 0)
                                     : changes_only_with_dims(node);
    return idle && shape_same_dims(&input->shape, &output->shape) &&
           rewrite_replace(rewriter, output, input);
}

// Whether a Reshape's target is known to hold exactly those dimensions, and so no -1.
static bool target_spells(const Node *reshape, const Shape *shape) {
    if (shape->rank == RANK_UNKNOWN || reshape->outputs[0]->shape.rank != shape->rank) return false;
    for (int i = 0; i < shape->rank; i++)
        if (!dim_equal(shape_element(&reshape->inputs[1]->shape, i), shape->dims[i])) return false;
    return true;
}

// With a constant target, the arithmetic that led to it is not needed.
static bool make_target_constant(Rewriter *rewriter, Node *reshape) {
    Value *input = reshape->inputs[0], *output = reshape->outputs[0];
    int64_t target[MAX_RANK];
    if (reshape->inputs[1]->constant || !reshape_target(&input->shape, &output->shape, target))
        return false;
    return rewrite_replace(rewriter, output,
                           emit_reshape(rewriter, input, target, output->shape.rank));
}

// Whether the Reshape would give the same from `source`: only a zero in the target, which copies a
// dimension, makes it depend on its input's shape.
static bool reshapes_alike_from(const Node *reshape, const Shape *source) {
    if (((const Reshape *)reshape->attributes)->allowzero) return true;
    const Shape *middle = &reshape->inputs[0]->shape;
    int rank = reshape->outputs[0]->shape.rank;
    for (int i = 0; i < rank; i++) {
        if (dim_differs(shape_element(&reshape->inputs[1]->shape, i), dim_integer(0))) continue;
        if (i >= source->rank || i >= middle->rank || !dim_equal(source->dims[i], middle->dims[i]))
            return false;
    }
    return rank != RANK_UNKNOWN;
}

static bool merge_reshapes(Rewriter *rewriter, Node *node) {
    if (!node_reshapes(node) || !node_reshapes(node->inputs[0]->producer)) return false;
    Value *source = node->inputs[0]->producer->inputs[0], *output = node->outputs[0];
    if (shape_same_dims(&source->shape, &output->shape))
        return rewrite_replace(rewriter, output, source);
    int64_t target[MAX_RANK];
    if (reshape_target(&source->shape, &output->shape, target))
        return rewrite_replace(rewriter, output,
                               emit_reshape(rewriter, source, target, output->shape.rank));
    if (!node_is(node, "Reshape")) return false;
    if (reshapes_alike_from(node, &source->shape)) return rewrite_input(rewriter, node, 0, source);
    return target_spells(node, &output->shape) &&
           rewrite_replace(
               rewriter, output,
               emit(&rewriter->builder, VALUES(source, node->inputs[1]), "Reshape allowzero=1"));
}

static bool merge_transposes(Rewriter *rewriter, Node *node) {
    int permutation[MAX_RANK], inner[MAX_RANK];
    if (!node_permutation(node, permutation)) return false;
    Value *input = node->inputs[0];
    bool moves = false;
    for (int i = 0; i < input->shape.rank; i++) moves |= permutation[i] != i;
    if (moves && !node_permutation(input->producer, inner)) return false;
    return rewrite_replace(rewriter, node->outputs[0],
                           moves ? emit_transpose(rewriter, input, permutation) : input);
}

// A batch of matrices is flattened, transposed and given its batch axes back. Where the last target
// lists the source's sizes, a zero among them gives the right shape or else fails.
static bool transpose_without_reshapes(Rewriter *rewriter, Node *outer) {
    Node *transpose = outer->inputs[0]->producer;
    Node *inner = node_swaps_last_axes(transpose) ? transpose->inputs[0]->producer : NULL;
    if (!node_reshapes(inner) || inner->inputs[0]->shape.rank < 2) return false;
    Value *source = inner->inputs[0], *output = outer->outputs[0];
    Shape swapped = source->shape;
    for (int back = 1; back <= 2; back++)
        swapped.dims[swapped.rank - back] = dim_from_end(&source->shape, 3 - back);

    bool is_spelt = node_is(inner, "Reshape") && target_spells(outer, &swapped);
    Shape flat = is_spelt ? reshape_as_written(inner) : inner->outputs[0]->shape;
    for (int back = 1; back <= 2; back++)
        if (!dim_equal(dim_from_end(&source->shape, back), dim_from_end(&flat, back))) return false;
    return (is_spelt || shape_same_dims(&swapped, &output->shape)) &&
           rewrite_replace(rewriter, output, emit_swap_last_axes(rewriter, source));
}

// An index that may be out of range stays with Gather, which reports it.
static bool gather_as_view(Rewriter *rewriter, Node *gather) {
    Value *data = gather->inputs[0], *output = gather->outputs[0];
    int64_t index;
    if (data->shape.elements || data->shape.rank < 1 || output->shape.rank == RANK_UNKNOWN ||
        gather->inputs[1]->shape.rank > 1 || !constant_integer(gather->inputs[1], &index))
        return false;
    int axis = axis_wrap(((const Gather *)gather->attributes)->axis, data->shape.rank);
    Dim size = data->shape.dims[axis];
    if (!dim_is_integer(size) || index < -size.number || index >= size.number) return false;
    if (index < 0) index += size.number;

    Builder *builder = &rewriter->builder;
    Value *axes = EMIT_INTEGERS(builder, axis);
    Value *part =
        emit(builder,
             VALUES(data, EMIT_INTEGERS(builder, index), EMIT_INTEGERS(builder, index + 1), axes),
             "Slice");
    if (gather->inputs[1]->shape.rank == 0) part = emit(builder, VALUES(part, axes), "Squeeze");
    return rewrite_replace(rewriter, output, part);
}

// Element-wise work on expanded operands is done once, and its result expanded.
static bool expand_last(Rewriter *rewriter, Node *node) {
    const Formula *formula = node_formula(node);
    if (!formula || node->outputs[0]->shape.elements) return false;
    // An integer division may fail on elements that an empty result does not have.
    if (formula->function >= FUNCTION_DIV && formula->function <= FUNCTION_POW &&
        !type_in(node->outputs[0]->shape.type, TYPES_FLOAT))
        return false;
    Value *operands[3], *dims = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Node *expand = producer_of(node->inputs[i], "Expand");
        double scalar;
        operands[i] = expand ? expand->inputs[0] : node->inputs[i];
        if (expand ? dims && dims != expand->inputs[1] : !constant_scalar(operands[i], &scalar))
            return false;
        if (producer_of(operands[i], "Expand")) return false; // No walk up a chain of them.
        if (expand) dims = expand->inputs[1];
    }
    if (!dims) return false;
    Builder *builder = &rewriter->builder;
    Value *once = emit_with(builder, (Values){operands, node->input_count}, node->entry->name,
                            node->attributes);
    return rewrite_replace(rewriter, node->outputs[0], emit(builder, VALUES(once, dims), "Expand"));
}

const Rule view_rules[] = {
    {"remove_idle_view", STAGE_CLEAN, NULL, remove_idle_view},
    {"transpose_without_reshapes", STAGE_CLEAN, "Reshape", transpose_without_reshapes},
    {"make_target_constant", STAGE_CLEAN, "Reshape", make_target_constant},
    {"merge_reshapes", STAGE_MERGE, NULL, merge_reshapes},
    {"merge_transposes", STAGE_CLEAN, "Transpose", merge_transposes},
    {"gather_as_view", STAGE_CLEAN, "Gather", gather_as_view},
    {"expand_last", STAGE_CLEAN, NULL, expand_last},
    {0},
};
