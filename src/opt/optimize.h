// Rewrites of a graph that suit every device. None changes an answer beyond rounding.
#pragma once

#include "ir/graph.h"

typedef enum {
    OPTIMIZE_NONE,  // Only drops what nothing uses.
    OPTIMIZE_BASIC, // Folds constants and cleans up, within standard ONNX.
    OPTIMIZE_ALL,   // Fuses too.
} OptimizeLevel;

typedef struct {
    OptimizeLevel level;
    const char *disabled_rules; // Names between commas, or NULL. An unknown one is an error.
    // Arithmetic in 16-bit floats is done in 32 bits, for a device that has no other. This applies
    // at every level, and the graph's inputs and outputs keep their types.
    bool widen_halves;
    // Quantised products and arithmetic are fused into operators on bytes, for a device with those.
    bool integer_arithmetic;
    // For a device without: they become arithmetic on floats. If its products round their factors
    // to 16 bits, then they do that in place of a dynamic quantisation.
    bool float_arithmetic, narrow_products;
    const Log *log;
} OptimizeOptions;

// Rewrites the graph and its subgraphs. Constants that are no longer used are freed.
Status graph_optimize(Graph *graph, const OptimizeOptions *options, Error *error);

// Replaces a node whose inputs are all constants by its results, for a back end that has no use for
// a node that the optimiser left: a Concat, Cast or DequantizeLinear of weights. False, with
// nothing changed, if it cannot. The node keeps its `next` link.
bool node_fold(Graph *graph, Node *node);
