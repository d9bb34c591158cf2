#include "ir/graph.h"

// Shape functions read constants up to this size. They are copied out of the model's bytes at once.
enum { SMALL_CONSTANT = 1024 };

static Graph *create(Arena *arena, Symbols *symbols) {
    Graph *graph = ARENA_NEW(arena, Graph);
    *graph = (Graph){.arena = arena, .symbols = symbols, .name = ""};
    graph->sink = (Node){.name = "", .history = ""};
    return graph;
}

Graph *graph_create(Arena *arena) { return create(arena, symbols_create(arena)); }

Graph *graph_create_subgraph(const Graph *outer) {
    Graph *graph = create(outer->arena, outer->symbols);
    graph->is_subgraph = true;
    return graph;
}

static void release_data(void *object) {
    Value *value = object;
    datum_release(value->constant);
    datum_release(value->packed);
    value->constant = value->packed = NULL;
    value->shape.data = NULL;
}

Value *graph_add_value(Graph *graph, const char *name) {
    Value *value = ARENA_NEW(graph->arena, Value);
    value->name = name;
    value->shape.rank = RANK_UNKNOWN;
    value->number = graph->value_count++;
    arena_defer(graph->arena, release_data, value);
    return value;
}

void shape_name_unknowns(Shape *shape, Symbols *symbols) {
    for (int i = 0; i < shape->rank; i++)
        if (dim_is_unknown(shape->dims[i])) shape->dims[i] = dim_symbol(symbols);
}

Value *graph_add_input(Graph *graph, const char *name, const Shape *shape) {
    Value *value = graph_add_value(graph, name);
    value->shape = *shape;
    value->shape.data = NULL;
    shape_name_unknowns(&value->shape, graph->symbols);
    LIST_PUSH(graph->arena, &graph->inputs, value);
    return value;
}

Value *graph_add_constant(Graph *graph, const char *name, Datum *datum) {
    Value *value = graph_add_value(graph, name);
    value->constant = datum_retain(datum);
    shape_from_tensor(&value->shape, &datum->tensor);
    if (datum->storage != STORAGE_TRANSIENT || tensor_bytes(&datum->tensor) <= SMALL_CONSTANT)
        value->shape.data = datum_data(datum);
    return value;
}

void node_set_input(Node *node, int index, Value *value) {
    Use *use = &node->uses[index];
    Value *old = node->inputs[index];
    if (old) {
        *(use->previous ? &use->previous->next : &old->uses) = use->next;
        if (use->next) use->next->previous = use->previous;
        old->use_count--;
    }
    node->inputs[index] = value;
    if (!value) return;
    *use = (Use){.node = node, .index = index, .next = value->uses};
    if (value->uses) value->uses->previous = use;
    value->uses = use;
    value->use_count++;
}

void node_set_output(Node *node, int index, Value *value) {
    Value *old = node->outputs[index];
    if (old && old->producer == node) old->producer = NULL;
    node->outputs[index] = value;
    if (value) value->producer = node;
}

void node_resize_inputs(Graph *graph, Node *node, int count) {
    Value **inputs = ARENA_ARRAY(graph->arena, Value *, (size_t)count);
    Use *uses = ARENA_ARRAY(graph->arena, Use, (size_t)count);
    for (int i = 0; i < node->input_count; i++) {
        if (i < count) inputs[i] = node->inputs[i];
        node_set_input(node, i, NULL);
    }
    node->inputs = inputs;
    node->uses = uses;
    node->input_count = count;
    for (int i = 0; i < count; i++) {
        Value *value = inputs[i];
        inputs[i] = NULL;
        node_set_input(node, i, value);
    }
}

void graph_set_outputs(Graph *graph, Value *const *outputs, int count) {
    node_resize_inputs(graph, &graph->sink, count);
    for (int i = 0; i < count; i++) node_set_input(&graph->sink, i, outputs[i]);
}

static void link_node(Graph *graph, Node *node, Node *before) {
    if (before == &graph->sink) before = NULL;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
}

// The node keeps its own links, so that a walk that stands on it can go on.
static void unlink_node(Graph *graph, const Node *node) {
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
}

Node *graph_add_node(Graph *graph, Node *before, int input_count, int output_count) {
    Node *node = ARENA_NEW(graph->arena, Node);
    node->name = node->history = "";
    node_resize_inputs(graph, node, input_count);
    node->outputs = ARENA_ARRAY(graph->arena, Value *, (size_t)output_count);
    node->output_count = output_count;
    link_node(graph, node, before);
    return node;
}

void graph_remove_node(Graph *graph, Node *node) {
    for (int i = 0; i < node->input_count; i++) node_set_input(node, i, NULL);
    unlink_node(graph, node);
}

void graph_move_node(Graph *graph, Node *node, Node *before) {
    if (node == before) return;
    unlink_node(graph, node);
    link_node(graph, node, before);
}

void value_replace(Value *old, Value *new) {
    while (old != new && old->uses) node_set_input(old->uses->node, old->uses->index, new);
}

void value_drop_if_unused(Value *value) {
    if (value && value->use_count == 0) release_data(value);
}

Node *value_sole_consumer(const Graph *graph, const Value *value) {
    return value->use_count == 1 && value->uses->node != &graph->sink ? value->uses->node : NULL;
}
