// Does the arithmetic of 16-bit floats in 32 bits. Values stay wide from node to node, and are
// narrowed only for a consumer that needs it. A Cast that the model asks for still rounds.
#include "opt/rule.h"

static Value **twin_slot(Rewriter *rewriter, const Value *narrow) {
    return (Value **)map_insert(rewriter->lasting, &rewriter->wide_twins, &narrow->number,
                                sizeof narrow->number);
}

static Value *twin_of(Rewriter *rewriter, const Value *narrow) {
    Value *wide = *twin_slot(rewriter, narrow);
    return wide && wide->use_count ? wide : NULL;
}

static bool is_half(const Value *value) {
    return value && value->shape.kind == SARD_TENSOR && type_is_half(value->shape.type);
}

// Whether the value exists only as the narrowed result of a node that has been widened.
static bool was_narrowed(Rewriter *rewriter, const Value *value) {
    return is_half(value) && node_is(value->producer, "Cast") &&
           twin_of(rewriter, value) == value->producer->inputs[0];
}

static bool is_worth_widening(Rewriter *rewriter, const Node *node) {
    bool has_half = false, has_narrowed = false;
    for (int i = 0; i < node->input_count; i++) {
        has_half |= is_half(node->inputs[i]);
        has_narrowed |= was_narrowed(rewriter, node->inputs[i]);
    }
    if (!has_half || node->subgraph_count || node_is(node, "BitCast")) return false;
    if (operator_newest(node->entry->name) != node->entry) return false; // It is the user's own.
    if (node_is(node, "Cast"))
        return has_narrowed && type_in(node->outputs[0]->shape.type, TYPES_FLOAT) &&
               element_size(node->outputs[0]->shape.type) >= sizeof(float);
    // Tables and caches that are only moved keep their size.
    bool computes =
        !node->entry->view && !(node->entry->flags & (OPERATOR_MOVES | OPERATOR_READS_DIMS));
    return computes || has_narrowed;
}

// Whether, with wide inputs, the node's narrow outputs become wide and the others stay as they are.
static bool accepts_wide_inputs(Rewriter *rewriter, const Node *node) {
    size_t count = (size_t)node->input_count + (size_t)node->output_count;
    Shape *inputs = ARENA_ARRAY(rewriter->scratch, Shape, count);
    Shape *outputs = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = node->inputs[i] ? node->inputs[i]->shape : shape_unranked(SARD_UNDEFINED);
        if (inputs[i].kind != SARD_TENSOR) return false;
        if (!is_half(node->inputs[i])) continue;
        inputs[i].type = SARD_FLOAT32;
        inputs[i].data = NULL;
    }
    ShapeCall call = {node,
                      node->attributes,
                      inputs,
                      outputs,
                      node->input_count,
                      node->output_count,
                      rewriter->scratch};
    Error error;
    if (signature_apply(node->entry, inputs, node->input_count, outputs, node->output_count,
                        &error) ||
        (node->entry->type && node->entry->type(&call, &error)))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        if (!output) continue;
        ElementType expected = is_half(output) ? SARD_FLOAT32 : output->shape.type;
        if (outputs[i].kind != SARD_TENSOR || outputs[i].type != expected) return false;
    }
    return true;
}

static void widen_input(Rewriter *rewriter, Node *node, int index) {
    Value *narrow = node->inputs[index], *wide = twin_of(rewriter, narrow);
    if (!wide) wide = emit(&rewriter->builder, VALUES(narrow), "Cast to=float");
    rewrite_input(rewriter, node, index, wide);
    if (narrow->constant && wide->producer && !is_left_for_back_ends(rewriter, wide->producer))
        rewrite_fold(rewriter, wide->producer);
    *twin_slot(rewriter, narrow) = node->inputs[index];
}

// The old value, with its name and its uses, becomes the result of a Cast after the node.
static void widen_output(Rewriter *rewriter, Node *node, int index) {
    Value *narrow = node->outputs[index], *wide = graph_add_value(rewriter->graph, "");
    wide->shape = narrow->shape;
    wide->shape.type = SARD_FLOAT32;
    node_set_output(node, index, wide);
    Value *cast = emit(&rewriter->builder, VALUES(wide), "Cast to=%d", (int)narrow->shape.type);
    if (cast->producer) node_set_output(cast->producer, 0, narrow);
    *twin_slot(rewriter, narrow) = wide;
}

static bool widen_halves(Rewriter *rewriter, Node *node) {
    if (!is_worth_widening(rewriter, node) || !accepts_wide_inputs(rewriter, node)) return false;
    for (int i = 0; i < node->input_count; i++)
        if (is_half(node->inputs[i])) widen_input(rewriter, node, i);
    rewriter->builder.before = node->next;
    for (int i = 0; i < node->output_count; i++)
        if (is_half(node->outputs[i])) widen_output(rewriter, node, i);
    return true;
}

const Rule widening_rules[] = {
    {"widen_halves", STAGE_WIDEN, NULL, widen_halves},
    {0},
};
