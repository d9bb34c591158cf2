// Rules about what a product or convolution reads: its weights, its padding, and its siblings.
#include "opt/product.h"

#include "ops/movement.h"

// With more uses than this, one product's result would be too large and last too long.
enum { MAX_SIBLING_USES = 8 };

static bool fuse_transposed_weights(Rewriter *rewriter, Node *matmul) {
    const Node *transpose = matmul->inputs[MATMUL_B]->producer;
    if (!node_swaps_last_axes(transpose)) return false;
    const Value *weights = transpose->inputs[0];
    if (!weights->constant && weights->shape.rank != 2) return false;
    MatMul *attributes = rewrite_attributes(rewriter, matmul);
    attributes->transpose_b = !attributes->transpose_b;
    return rewrite_input(rewriter, matmul, MATMUL_B, transpose->inputs[0]);
}

// Rows are flattened for a product and its result is given their axes back. The product takes them
// as they are instead, so that what follows can be fused.
static bool keep_batch_axes(Rewriter *rewriter, Node *reshape) {
    const Node *matmul = sole_producer_of(reshape->inputs[0], "MatMul");
    if (!matmul || matmul->inputs[MATMUL_RESIDUAL] || matmul->inputs[MATMUL_B]->shape.rank != 2 ||
        matmul->inputs[MATMUL_A]->shape.rank < 1 ||
        !node_reshapes(matmul->inputs[MATMUL_A]->producer))
        return false;
    Value *rows = matmul->inputs[MATMUL_A]->producer->inputs[0], *result = reshape->outputs[0];
    Dim columns = dim_from_end(&reshape->inputs[0]->shape, 1);
    Shape wanted = result->shape;
    if (wanted.rank < 1 || !dim_is_integer(columns) || columns.number == 0 ||
        !dim_equal(columns, dim_from_end(&wanted, 1)))
        return false;
    wanted.dims[wanted.rank - 1] = dim_from_end(&matmul->inputs[MATMUL_A]->shape, 1);

    int64_t target[MAX_RANK];
    if (!shape_same_dims(&rows->shape, &wanted)) {
        if (!reshape_target(&rows->shape, &wanted, target)) return false;
        rows = emit_reshape(rewriter, rows, target, wanted.rank);
    }
    rewriter->builder.name = matmul->name;
    Value *product = emit_like(rewriter, matmul, rows);
    if (product->producer) product->producer->history = matmul->history;
    return rewrite_replace(rewriter, result, product);
}

// What a Pad with constant amounts adds to each axis, if it adds zeros.
static bool match_zero_padding(const Node *pad, int64_t *before, int64_t *after) {
    if (!pad || ((const Pad *)pad->attributes)->mode != PAD_CONSTANT ||
        (pad->inputs[PAD_VALUE] && !constant_is_all(pad->inputs[PAD_VALUE], 0)) ||
        pad->outputs[0]->shape.rank == RANK_UNKNOWN)
        return false;
    Tensor inputs[PAD_AXES + 1] = {0};
    inputs[PAD_DATA] =
        (Tensor){.type = pad->outputs[0]->shape.type, .rank = pad->outputs[0]->shape.rank};
    for (int i = PAD_PADS; i <= PAD_AXES; i++) {
        if (!pad->inputs[i]) continue;
        if (!pad->inputs[i]->constant) return false;
        datum_data(pad->inputs[i]->constant);
        inputs[i] = pad->inputs[i]->constant->tensor;
    }
    pad_amounts(inputs, before, after);
    return true;
}

static bool fuse_padding(Rewriter *rewriter, Node *node) {
    const Node *pad = producer_of(node->inputs[CONV_INPUT], "Pad");
    const Window *window = &((const Conv *)node->attributes)->window;
    int64_t before[MAX_RANK], after[MAX_RANK];
    int rank = node->outputs[0]->shape.rank, spatial = rank - 2;
    if (spatial < 1 || (window->auto_pad != PAD_EXPLICIT && window->auto_pad != PAD_VALID) ||
        !match_zero_padding(pad, before, after) || pad->outputs[0]->shape.rank != rank)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t most = axis < 2 ? 0 : INT16_MAX;
        if (minimum(before[axis], after[axis]) < 0 || maximum(before[axis], after[axis]) > most)
            return false;
    }

    bool has_pads = window->auto_pad == PAD_EXPLICIT && window->pads.count == 2 * (size_t)spatial;
    int64_t *pads = ARENA_ARRAY(rewriter->graph->arena, int64_t, 2 * (size_t)spatial);
    for (int i = 0; i < 2 * spatial; i++) {
        pads[i] = (has_pads ? window->pads.items[i] : 0) +
                  (i < spatial ? before[2 + i] : after[2 + i - spatial]);
        if (pads[i] > INT32_MAX) return false; // No Conv may have more.
    }
    Conv *conv = rewrite_attributes(rewriter, node);
    conv->window.auto_pad = PAD_EXPLICIT;
    conv->window.pads = (Integers){pads, 2 * (size_t)spatial};
    return rewrite_input(rewriter, node, CONV_INPUT, pad->inputs[PAD_DATA]);
}

// ---- Siblings: products of one input ----

static bool is_graph_output(const Graph *graph, const Value *value) {
    for (const Use *use = value->uses; use; use = use->next)
        if (use->node == &graph->sink) return true;
    return false;
}

// Shared weights would be packed again for each joint product, and an output would be copied.
static bool can_be_joined(const Graph *graph, const Node *node) {
    if (!node_is(node, "MatMul")) return false;
    const Value *weights = node->inputs[MATMUL_B], *bias = node->inputs[MATMUL_BIAS];
    return weights->constant && weights->shape.rank == 2 && weights->use_count == 1 &&
           !constant_is_shared(weights) && weights->constant->tensor.count > 0 &&
           (!bias || bias->constant) && !node->inputs[MATMUL_RESIDUAL] &&
           value_is_fusable(node->outputs[0]) && node->outputs[0]->use_count > 0 &&
           !is_graph_output(graph, node->outputs[0]);
}

static int find_siblings(const Graph *graph, const Node *first, Node **siblings) {
    const Value *input = first->inputs[MATMUL_A];
    if (input->use_count > MAX_SIBLING_USES || !can_be_joined(graph, first)) return 0;
    int count = 0, depth_axis = ((const MatMul *)first->attributes)->transpose_b;
    for (const Use *use = input->uses; use; use = use->next) {
        Node *node = use->node;
        if (use->index != MATMUL_A || !can_be_joined(graph, node) ||
            !attributes_equal(first->entry, first->attributes, node->attributes) ||
            !dim_equal(node->inputs[MATMUL_B]->shape.dims[depth_axis],
                       first->inputs[MATMUL_B]->shape.dims[depth_axis]))
            continue;
        // In the order of their weights in the model, which the list of uses does not keep.
        int at = count++;
        for (;
             at > 0 && siblings[at - 1]->inputs[MATMUL_B]->number > node->inputs[MATMUL_B]->number;
             at--)
            siblings[at] = siblings[at - 1];
        siblings[at] = node;
    }
    return count;
}

static Value *emit_joint_bias(Rewriter *rewriter, Node *const *siblings, const int64_t *sizes,
                              int count) {
    int64_t total = 0;
    bool has_bias = false;
    for (int i = 0; i < count; i++) {
        total += sizes[i];
        has_bias |= siblings[i]->inputs[MATMUL_BIAS] != NULL;
    }
    if (!has_bias) return NULL;
    double *numbers = ARENA_ARRAY(rewriter->scratch, double, (size_t)total), *next = numbers;
    for (int i = 0; i < count; next += sizes[i++]) {
        const Value *bias = siblings[i]->inputs[MATMUL_BIAS];
        const double *own = bias ? constant_numbers(rewriter, bias, sizes[i]) : NULL;
        for (int64_t j = 0; own && j < sizes[i]; j++) next[j] = own[j];
    }
    return emit_numbers(rewriter, siblings[0]->outputs[0]->shape.type, 1, &total, numbers);
}

// The sweep meets the earliest sibling first, so the joint product comes before all their uses.
static bool join_sibling_products(Rewriter *rewriter, Node *first) {
    Node *siblings[MAX_SIBLING_USES];
    int count = find_siblings(rewriter->graph, first, siblings);
    if (count < 2) return false;

    int axis = !((const MatMul *)first->attributes)->transpose_b;
    Value *weights[MAX_SIBLING_USES], *parts[MAX_SIBLING_USES];
    int64_t sizes[MAX_SIBLING_USES];
    for (int i = 0; i < count; i++) {
        weights[i] = siblings[i]->inputs[MATMUL_B];
        sizes[i] = weights[i]->shape.dims[axis].number;
    }
    Builder *builder = &rewriter->builder;
    Value *joint = emit(builder, (Values){weights, count}, "Concat axis=%d", axis);
    Value *bias = emit_joint_bias(rewriter, siblings, sizes, count);
    Value *product = emit_with(builder, VALUES(first->inputs[MATMUL_A], joint, bias), "MatMul",
                               first->attributes);
    emit_many(builder, VALUES(product, emit_integers(builder, sizes, (size_t)count)), parts, count,
              "Split axis=-1");
    if (product->producer)
        product->producer->history =
            arena_format(rewriter->graph->arena, "%s (%d siblings)", first->history, count);
    for (int i = 0; i < count; i++) rewrite_replace(rewriter, siblings[i]->outputs[0], parts[i]);
    return true;
}

const Rule operand_rules[] = {
    {"fuse_padding", STAGE_CLEAN, "Conv", fuse_padding},
    {"fuse_transposed_weights", STAGE_SPELLING, "MatMul", fuse_transposed_weights},
    {"keep_batch_axes", STAGE_LINEAR, "Reshape", keep_batch_axes},
    {"join_sibling_products", STAGE_SIBLINGS, "MatMul", join_sibling_products},
    {0},
};
