// Changing the graph during a sweep: replacing values, removing what that leaves unused, and
// adding the nodes and constants that several rules need.
#include "opt/rule.h"

#include "ops/movement.h"

#include <string.h>

// Longer histories are cut short, since a chain of any length can fold into one node.
enum { MAX_HISTORY = 160 };

typedef LIST(Node *) Nodes;

static void add_history(Graph *graph, Node *node, const Node *gone) {
    size_t length = strlen(node->history);
    if (length > MAX_HISTORY) return;
    const Formula *formula = node_is(gone, "Unary") ? node_formula(gone) : NULL;
    node->history = arena_format(graph->arena, "%s+%s", node->history,
                                 formula ? function_names[formula->function] : gone->entry->name);
}

static bool value_is_used(const Value *value) { return value && value->use_count; }

// From both ends, since a Split's many outputs lose their uses one by one, in order or in reverse.
static bool node_is_used(const Node *node) {
    for (int low = 0, high = node->output_count - 1; low <= high; low++, high--)
        if (value_is_used(node->outputs[low]) || value_is_used(node->outputs[high])) return true;
    return false;
}

static void free_constants(Graph *graph);

// Takes the node's inputs away. With a list, notes the producers that are left without a use.
static void release_inputs(Arena *arena, Node *node, Nodes *unused) {
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node->inputs[i];
        node_set_input(node, i, NULL);
        if (!input || input->use_count) continue;
        value_drop_if_unused(input);
        if (unused && input->producer && !node_is_used(input->producer))
            LIST_PUSH(arena, unused, input->producer);
    }
    for (int i = 0; i < node->subgraph_count; i++) free_constants(node->subgraphs[i]);
}

static void free_constants(Graph *graph) {
    for (Node *node = graph->first; node; node = node->next) release_inputs(NULL, node, NULL);
    release_inputs(NULL, &graph->sink, NULL);
}

// Returns the nodes that went, each before those that led to it.
static Nodes prune(Rewriter *rewriter, Node *first) {
    Nodes unused = {0};
    if (first && !node_is_used(first)) LIST_PUSH(rewriter->scratch, &unused, first);
    for (size_t next = 0; next < unused.count; next++) {
        Node *node = unused.items[next];
        release_inputs(rewriter->scratch, node, &unused);
        for (int i = 0; i < node->output_count; i++) node_set_output(node, i, NULL);
        if (rewriter->visited == node) rewriter->visited = node->previous;
        if (rewriter->builder.before == node) rewriter->builder.before = node->next;
        graph_remove_node(rewriter->graph, node);
    }
    return unused;
}

bool rewrite_prune(Rewriter *rewriter, Node *node) { return prune(rewriter, node).count > 0; }

static Nodes replace(Rewriter *rewriter, Value *old, Value *new) {
    if (!*new->name) new->name = old->name;
    value_replace(old, new);
    value_drop_if_unused(old);
    return prune(rewriter, old->producer);
}

bool rewrite_replace(Rewriter *rewriter, Value *old, Value *new) {
    replace(rewriter, old, new);
    return true;
}

bool rewrite_fuse(Rewriter *rewriter, Value *old, Value *new) {
    // What is known downstream is known in terms of the old value's symbols.
    if (old->shape.rank != RANK_UNKNOWN) shape_copy_dims(&new->shape, &old->shape);
    Nodes gone = replace(rewriter, old, new);
    Node *fused = new->producer;
    if (node_is(fused, "Pointwise"))
        for (size_t i = gone.count; i-- > 0;) add_history(rewriter->graph, fused, gone.items[i]);
    else if (fused && gone.count)
        fused->history =
            arena_format(rewriter->graph->arena, "%s (%zu nodes)", fused->history, gone.count);
    return true;
}

bool rewrite_absorb(Rewriter *rewriter, Node *producer, Node *consumer) {
    if (rewriter->visited == producer) rewriter->visited = producer->previous;
    graph_move_node(rewriter->graph, producer, consumer);
    add_history(rewriter->graph, producer, consumer);
    Value *result = consumer->outputs[0];
    node_set_output(consumer, 0, NULL);
    node_set_output(producer, 0, result);
    return rewrite_prune(rewriter, consumer);
}

bool rewrite_input(Rewriter *rewriter, Node *node, int index, Value *value) {
    Value *old = node->inputs[index];
    node_set_input(node, index, value);
    if (!old) return true;
    value_drop_if_unused(old);
    prune(rewriter, old->producer);
    return true;
}

void *rewrite_attributes(Rewriter *rewriter, Node *node) {
    return node->attributes = arena_copy(rewriter->graph->arena, node->attributes, 1,
                                         node->entry->attributes_size);
}

Value *emit_blank(Rewriter *rewriter, ElementType type, int rank, const int64_t *dims) {
    return graph_add_constant(rewriter->graph, "",
                              datum_tensor(rewriter->scratch, type, rank, dims));
}

Value *emit_numbers(Rewriter *rewriter, ElementType type, int rank, const int64_t *dims,
                    const double *numbers) {
    Value *value = emit_blank(rewriter, type, rank, dims);
    const Tensor *tensor = &value->constant->tensor;
    elements_convert(SARD_FLOAT64, numbers, type, tensor->data, (size_t)tensor->count);
    return value;
}

double *constant_numbers(Rewriter *rewriter, const Value *value, int64_t count) {
    double *numbers = ARENA_ARRAY(rewriter->scratch, double, (size_t)count);
    int64_t given = minimum(value->constant->tensor.count, count);
    elements_convert(value->shape.type, datum_data(value->constant), SARD_FLOAT64, numbers,
                     (size_t)given);
    for (int64_t i = given; i < count; i++) numbers[i] = numbers[0];
    return numbers;
}

Value *emit_like(Rewriter *rewriter, const Node *node, Value *input) {
    Value **inputs = arena_copy(rewriter->scratch, (const void *)node->inputs,
                                (size_t)node->input_count, sizeof(Value *));
    inputs[0] = input;
    return emit_with(&rewriter->builder, (Values){inputs, node->input_count}, node->entry->name,
                     node->attributes);
}

Value *emit_unary(Rewriter *rewriter, Value *input, Formula formula) {
    Value *result = emit_with(&rewriter->builder, VALUES(input), "Unary", &formula);
    if (result->producer) add_history(rewriter->graph, result->producer, result->producer);
    return result;
}

Value *emit_transpose(Rewriter *rewriter, Value *input, const int *permutation) {
    int rank = input->shape.rank, inner[MAX_RANK];
    bool merges = node_permutation(input->producer, inner), moves = false;
    if (merges) input = input->producer->inputs[0];
    int64_t *axes = ARENA_ARRAY(rewriter->graph->arena, int64_t, MAX_RANK);
    for (int i = 0; i < rank; i++) {
        axes[i] = merges ? inner[permutation[i]] : permutation[i];
        moves |= axes[i] != i;
    }
    if (!moves) return input;
    return emit_with(&rewriter->builder, VALUES(input), "Transpose",
                     &(Transpose){{axes, (size_t)rank}});
}

Value *emit_swap_last_axes(Rewriter *rewriter, Value *input) {
    int rank = input->shape.rank, permutation[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) permutation[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return emit_transpose(rewriter, input, permutation);
}

Value *emit_transposed_constant(Rewriter *rewriter, const Value *constant, const int *permutation,
                                int rank) {
    int64_t dims[MAX_RANK];
    for (int i = 0; i < rank; i++) dims[i] = dim_from_end(&constant->shape, rank - i).number;
    Tensor tensor =
        tensor_dense(constant->shape.type, rank, dims, (void *)datum_data(constant->constant));
    tensor_permute(&tensor, permutation);
    return graph_add_constant(rewriter->graph, "", datum_copy(rewriter->scratch, &tensor));
}

Value *emit_reshape(Rewriter *rewriter, Value *input, const int64_t *target, int rank) {
    Builder *builder = &rewriter->builder;
    return emit(builder, VALUES(input, emit_integers(builder, target, (size_t)rank)), "Reshape");
}
