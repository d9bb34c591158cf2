// The random operators' generators, which a model's nodes may leave unseeded.
#pragma once

#include "ir/graph.h"

// Gives each such node of the graph and its subgraphs a seed of its own, which follows from this.
// Returns the seed for whatever comes next.
uint64_t graph_seed(const Graph *graph, uint64_t seed);
