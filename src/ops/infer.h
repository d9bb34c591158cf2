// Working out the types and shapes of a node's outputs.
#pragma once

#include "ops/operator.h"

// Sets the outputs' shapes from the inputs', with symbols, after checking the node. Call it again
// whenever the inputs have changed or become better known. In a subgraph, which may never run, a
// fault in the shapes only leaves the ranks unknown, and is reported if the node is ever bound.
Status node_infer(Graph *graph, Node *node, Error *error);

// The same with integers, for a plain or view node that node_infer has checked. The inputs that
// decide shapes have data. Each output that the node has becomes a dense tensor without data.
// `shapes` is room for all of the node's inputs and outputs.
Status node_resolve(const Node *node, const Tensor *inputs, Tensor *outputs, Shape *shapes,
                    Error *error);

// Adds "node 'conv1' (Conv): " to the error.
Status node_blame(const Node *node, Error *error);

// Follows the elements of small integer tensors through shape arithmetic, by setting `elements` in
// the call's outputs, whose dimensions are known. It is in ops/symbolic.c.
void symbolic_propagate(const ShapeCall *call);

// A shape function for operators whose outputs all have the dimensions of the first input.
Status shape_like_input(const ShapeCall *call, Error *error);
