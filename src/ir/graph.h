// The graph: nodes in an order in which they can run, and the values between them.
//
// A graph is closed. What a subgraph uses from an outer scope is either a constant of its own,
// which shares the outer one's datum, or is captured: passed as further inputs of the node, which
// arrive as the last inputs of each of its subgraphs.
#pragma once

#include "ir/shape.h"

typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Value Value;
typedef struct Operator Operator; // See ops/operator.h.
typedef struct Kernel Kernel;     // See plan/backend.h.
typedef struct Backend Backend;

// One input of one node.
typedef struct Use {
    Node *node;
    int index;
    struct Use *previous, *next;
} Use;

struct Value {
    const char *name; // The model's name for it, or "". A name always means the model's numbers.
    Shape shape;
    size_t number;  // Unique in its graph, and below the graph's value_count.
    Node *producer; // NULL for a constant or an input of the graph.
    Use *uses;      // Being an output of the graph counts as a use, by the graph's sink.
    size_t use_count;

    Datum *constant; // The value holds a reference. See datum_data before reading it.

    // A constant in the form that a back end wants: another layout, type or device. If `constant`
    // is NULL, only that back end's kernels can read the value.
    Datum *packed;
    const char *packing; // Names the layout. NULL means plain and dense.
};

struct Node {
    const char *name;
    const Operator *entry;
    void *attributes; // The operator's own struct.

    // Both are padded with NULL, which stands for "left out", to all that the operator can have.
    Value **inputs;
    Value **outputs;
    int input_count, output_count;
    int capture_count; // How many of the last inputs are captured by the subgraphs.

    Graph **subgraphs; // In the order of the operator's graph attributes.
    int subgraph_count;

    const char *history; // What has been fused into it, such as "+Add+Relu", or "".
    Use *uses;           // One for each input.
    Node *previous, *next;

    // Set when a back end takes the node. Otherwise its reference kernel runs on the host.
    const Backend *backend;
    const Kernel *kernel;
    void *prepared;  // The kernel's own.
    bool deferrable; // Its one consumer's kernel can do its work too: see Operand.deferred.
};

struct Graph {
    Arena *arena; // Shared with the subgraphs, as are the symbols.
    Symbols *symbols;
    const char *name;
    bool is_subgraph;
    LIST(Value *) inputs;
    Node *first, *last;
    Node sink; // Not in the list. Its inputs are the graph's outputs.
    size_t value_count;
};

Graph *graph_create(Arena *arena);
Graph *graph_create_subgraph(const Graph *outer);

// A tensor of no type and unknown rank, which nothing produces yet. The name is not copied.
Value *graph_add_value(Graph *graph, const char *name);

// Inputs with a dimension that is unknown get a symbol for it.
Value *graph_add_input(Graph *graph, const char *name, const Shape *shape);

// Takes a reference to the datum.
Value *graph_add_constant(Graph *graph, const char *name, Datum *datum);

void graph_set_outputs(Graph *graph, Value *const *outputs, int count);

// Adds a bare node before another (NULL means at the end), with every input and output left out.
// Use ops/builder.h instead, which also checks it and infers its shapes.
Node *graph_add_node(Graph *graph, Node *before, int input_count, int output_count);

// Takes the node out of the graph. Nothing may use its outputs any more.
void graph_remove_node(Graph *graph, Node *node);

// Moves the node to just before another (NULL means the end).
void graph_move_node(Graph *graph, Node *node, Node *before);

// `value` may be NULL.
void node_set_input(Node *node, int index, Value *value);
void node_set_output(Node *node, int index, Value *value);

// Gives the node a new number of inputs, keeping those that still fit.
void node_resize_inputs(Graph *graph, Node *node, int count);

static inline bool value_is_constant(const Value *value) {
    return value->constant || value->packed;
}

// Makes every use of `old` a use of `new`, the graph's outputs included.
void value_replace(Value *old, Value *new);

// Frees a constant's memory if nothing uses it, after which it must not be used again.
void value_drop_if_unused(Value *value);

// The node that is the value's only use; NULL if there are others, or if it is a graph output.
Node *value_sole_consumer(const Graph *graph, const Value *value);

// Replaces each unknown dimension by a new symbol.
void shape_name_unknowns(Shape *shape, Symbols *symbols);
