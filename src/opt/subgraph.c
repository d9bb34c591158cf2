#include "opt/subgraph.h"

static Value **captured_inputs(const Node *node, const Graph *subgraph) {
    return subgraph->inputs.items + subgraph->inputs.count - node->capture_count;
}

static void pass_down(const Value *outer, Graph *subgraph, Value *inner) {
    if (inner->use_count == 0) return;
    if (outer->constant)
        value_replace(inner, graph_add_constant(subgraph, outer->name, outer->constant));
    else inner->shape = outer->shape;
}

void captures_pass_down(Node *node) {
    Value **outer = node->inputs + node->input_count - node->capture_count;
    for (int i = 0; i < node->subgraph_count; i++)
        for (int j = 0; j < node->capture_count; j++)
            pass_down(outer[j], node->subgraphs[i], captured_inputs(node, node->subgraphs[i])[j]);
}

static bool capture_is_used(const Node *node, int capture) {
    for (int i = 0; i < node->subgraph_count; i++)
        if (captured_inputs(node, node->subgraphs[i])[capture]->use_count) return true;
    return false;
}

bool captures_drop_unused(Graph *graph, Node *node) {
    int first = node->input_count - node->capture_count, kept = 0;
    for (int capture = 0; capture < node->capture_count; capture++) {
        Value *outer = node->inputs[first + capture];
        node_set_input(node, first + capture, NULL);
        if (!capture_is_used(node, capture)) {
            value_drop_if_unused(outer);
            continue;
        }
        for (int i = 0; i < node->subgraph_count; i++) {
            Value **inner = captured_inputs(node, node->subgraphs[i]);
            inner[kept] = inner[capture];
        }
        node_set_input(node, first + kept++, outer);
    }
    if (kept == node->capture_count) return false;
    for (int i = 0; i < node->subgraph_count; i++)
        node->subgraphs[i]->inputs.count -= (size_t)(node->capture_count - kept);
    node->capture_count = kept;
    node_resize_inputs(graph, node, first + kept);
    return true;
}
