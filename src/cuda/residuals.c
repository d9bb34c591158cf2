// Lets a product take a residual that is added after its activation, and a second activation after
// that. Quantised networks round both before and after each sum, and many detectors add last.
#include "cuda/ops/operands.h"
#include "opt/product.h"

// What a node does after adding its two inputs, or NULL if it does anything else.
static const Formula *after_sum(const Node *node) {
    static const Formula nothing;
    const Formula *own = node_formula(node);
    if (own) return own->function == FUNCTION_ADD ? &nothing : NULL;
    if (!node_is(node, "Pointwise")) return NULL;
    const Pointwise *chain = node->attributes;
    const Instruction *sum = chain->instructions, *last = sum + 1;
    bool fits = node->input_count == 2 && chain->count == 2 &&
                sum->formula.function == FUNCTION_ADD && sum->operands[0] != sum->operands[1] &&
                function_arity(last->formula.function) == 1 && last->operands[0] == 2 &&
                last->type == sum->type && last->formula.function != FUNCTION_CAST;
    return fits ? &last->formula : NULL;
}

// With constant weights, it is sure to run on the GPU's kernel and never on the reference one.
static Node *residual_taker(const Value *value) {
    Node *node = value->use_count == 1 ? value->producer : NULL;
    bool suits = (node_is(node, "MatMul") || node_is(node, "Conv")) && gpu_operator(node) &&
                 !node->inputs[PRODUCT_RESIDUAL] && value->shape.type != SARD_FLOAT64 &&
                 node->inputs[1]->constant && node->inputs[1]->shape.rank >= 2 &&
                 node->inputs[1]->constant->tensor.count > 0;
    return suits ? node : NULL;
}

static void take_residual(Graph *graph, Node *sum, const Formula *last) {
    for (int side = 0; side < 2; side++) {
        Node *product = residual_taker(sum->inputs[side]);
        Value *residual = sum->inputs[!side], *result = sum->outputs[0];
        if (!product || !shape_same_dims(&residual->shape, &sum->inputs[side]->shape)) continue;
        product->prepared = arena_copy(graph->arena, last, 1, sizeof *last);
        product->history =
            arena_format(graph->arena, "%s+%s%s", product->history, sum->entry->name, sum->history);
        node_set_input(product, PRODUCT_RESIDUAL, residual);
        graph_move_node(graph, product, sum);
        node_set_output(sum, 0, NULL);
        graph_remove_node(graph, sum);
        node_set_output(product, 0, result);
        return;
    }
}

void residuals_fuse(Graph *graph) {
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        const Formula *last = gpu_operator(node) ? after_sum(node) : NULL;
        if (last) take_residual(graph, node, last);
    }
}

Ending ending_of(const BindCall *call, float alpha) {
    const Formula *own = product_activation(call->node), *last = call->node->prepared;
    Ending ending = {alpha, binder_arrange(call->binder, &call->inputs[MATMUL_BIAS], NULL),
                     call->inputs[PRODUCT_RESIDUAL], .activation = last ? *last : *own};
    if (last) ending.inner = *own;
    return ending;
}
