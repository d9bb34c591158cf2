// What passes between a graph and the subgraphs of its nodes.
#pragma once

#include "ir/graph.h"

// Tells the node's subgraphs what is known by now of the values that they capture.
void captures_pass_down(Node *node);

// Stops capturing what none of the node's subgraphs uses, and tells whether there was any.
bool captures_drop_unused(Graph *graph, Node *node);
