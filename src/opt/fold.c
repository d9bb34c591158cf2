// Constant folding: nodes whose inputs are all constants are run now.
#include "opt/rule.h"

#include "ops/evaluate.h"
#include "ops/matmul.h"

enum {
    MAX_GROWTH = 4 << 20,            // Bytes by which one node's results may outgrow its inputs.
    MAX_MULTIPLICATIONS = 256 << 20, // For the reference kernel, which is slow.
};

static bool can_evaluate(const Node *node) {
    if (node->subgraph_count || node->entry->flags & OPERATOR_RANDOM) return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->shape.kind != SARD_TENSOR) return false;
    return true;
}

// The same bytes with other dimensions, so that a weight is not read.
static Datum *reshaped(Arena *holder, const Node *node) {
    Datum *source = node->inputs[0]->constant;
    Tensor tensor;
    if (!shape_to_tensor(&node->outputs[0]->shape, &tensor)) return NULL;
    tensor.data = source->tensor.data;
    if (source->storage == STORAGE_TRANSIENT)
        return datum_borrow(holder, &tensor, STORAGE_TRANSIENT, source->owner);
    return datum_borrow(holder, &tensor, STORAGE_SHARED, source);
}

static bool evaluate(const Node *node, Datum **results, Arena *scratch) {
    if (node_reshapes(node) && constant_is_large(node->inputs[0]))
        return (results[0] = reshaped(scratch, node));

    Datum **inputs = ARENA_ARRAY(scratch, Datum *, (size_t)node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? node->inputs[i]->constant : NULL;
    DynamicCall call = {.node = node,
                        .attributes = node->attributes,
                        .inputs = inputs,
                        .outputs = results,
                        .input_count = node->input_count,
                        .output_count = node->output_count,
                        .scratch = scratch};
    Error error;
    if (node_evaluate(&call, &error)) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && datum_place(scratch, results[i], NULL, &results[i], &error))
            return false;
    return true;
}

bool rewrite_fold(Rewriter *rewriter, Node *node) {
    if (!can_evaluate(node)) return false;
    Datum **results = ARENA_ARRAY(rewriter->scratch, Datum *, (size_t)node->output_count);
    if (!evaluate(node, results, rewriter->scratch)) return false;
    for (int i = 0; i < node->output_count; i++) {
        Value *old = node->outputs[i];
        if (old && old->use_count)
            rewrite_replace(rewriter, old, graph_add_constant(rewriter->graph, "", results[i]));
    }
    return true;
}

bool node_fold(Graph *graph, Node *node) {
    Rewriter rewriter = {.graph = graph, .scratch = arena_child(graph->arena)};
    bool folded = rewrite_fold(&rewriter, node);
    arena_free(rewriter.scratch);
    return folded;
}

static bool only_feeds_matmul_weights(const Value *value) {
    for (const Use *use = value->uses; use; use = use->next)
        if (!node_is(use->node, "MatMul") || use->index != MATMUL_B) return false;
    return true;
}

static bool joins_matrices(const Node *node) {
    return node_is(node, "Concat") && node->outputs[0]->shape.rank == 2;
}

bool is_left_for_back_ends(const Rewriter *rewriter, const Node *node) {
    if (node_is(node, "DequantizeLinear")) return true;
    bool reads_weights = false;
    for (int i = 0; i < node->input_count; i++) reads_weights |= constant_is_large(node->inputs[i]);
    if (!reads_weights) return false;
    ElementType from = node->inputs[0]->shape.type;
    if (node_is(node, "Cast") && rewriter->options->widen_halves && type_is_half(from))
        return node->outputs[0]->shape.type == SARD_FLOAT32 && node->outputs[0]->shape.rank == 2 &&
               only_feeds_matmul_weights(node->outputs[0]);
    if (node_is(node, "Cast"))
        return element_size(node->outputs[0]->shape.type) > element_size(from);
    return rewriter->options->level == OPTIMIZE_ALL &&
           (node_swaps_last_axes(node) || joins_matrices(node)) &&
           only_feeds_matmul_weights(node->outputs[0]);
}

static bool takes_too_long(const Node *node) {
    if (!node_is(node, "MatMul")) return false;
    Dim work = dim_multiply(shape_count(&node->outputs[0]->shape),
                            dim_from_end(&node->inputs[MATMUL_A]->shape, 1));
    return !dim_at_most(work, dim_integer(MAX_MULTIPLICATIONS));
}

// By how many bytes the results outgrow the inputs. Only an operator that finds its results' sizes
// by running may leave them open.
static bool measure_growth(const Node *node, double *growth) {
    *growth = 0;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) *growth -= (double)tensor_bytes(&node->inputs[i]->constant->tensor);
    for (int i = 0; i < node->output_count; i++) {
        Tensor tensor;
        if (!node->outputs[i]) continue;
        if (shape_to_tensor(&node->outputs[i]->shape, &tensor))
            *growth += (double)tensor_bytes(&tensor);
        else if (!node->entry->evaluate) return false;
    }
    return true;
}

static bool fold_constants(Rewriter *rewriter, Node *node) {
    if (!can_evaluate(node) || is_left_for_back_ends(rewriter, node)) return false;
    double growth;
    if (takes_too_long(node) || !measure_growth(node, &growth)) return false;
    if (node_is(node, "Cast")) growth = 0;
    if (growth > (double)minimum(MAX_GROWTH, *rewriter->growth_left)) return false;
    if (!rewrite_fold(rewriter, node)) return false;
    if (growth > 0) *rewriter->growth_left -= (int64_t)growth;
    return true;
}

// An embedding table that is also a product's weights is looked up as it lies, where folding its
// Transpose would make a second copy.
static bool gather_before_transpose(Rewriter *rewriter, Node *transpose) {
    Value *table = transpose->inputs[0];
    Node *gather = value_sole_consumer(rewriter->graph, transpose->outputs[0]);
    if (!constant_is_large(table) || table->use_count < 2 || table->shape.rank != 2 ||
        !node_swaps_last_axes(transpose) || !node_is(gather, "Gather") ||
        gather->inputs[0] != transpose->outputs[0] || node_integer(gather, "axis") != 0)
        return false;
    int rank = gather->outputs[0]->shape.rank, permutation[MAX_RANK];
    if (rank == RANK_UNKNOWN) return false;
    for (int i = 0; i < rank; i++) permutation[i] = (i + 1) % rank;
    Builder *builder = &rewriter->builder;
    builder->before = gather;
    builder->name = gather->name;
    Value *columns = emit(builder, VALUES(table, gather->inputs[1]), "Gather axis=1");
    return rewrite_replace(rewriter, gather->outputs[0],
                           emit_transpose(rewriter, columns, permutation));
}

const Rule fold_rules[] = {
    {"gather_before_transpose", STAGE_CLEAN, "Transpose", gather_before_transpose},
    {"fold_constants", STAGE_CLEAN, NULL, fold_constants},
    {0},
};
