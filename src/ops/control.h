// The operators that run subgraphs. Each subgraph's inputs end with what its node captures.
#pragma once

#include "ops/operator.h"

// If(condition) gives the outputs of one branch.
enum { IF_THEN, IF_ELSE }; // Positions among the node's subgraphs.

typedef struct {
    Graph *then_branch, *else_branch;
} If;

// Loop(trips?, condition?, state...) -> final state..., histories...
// body(trip, condition, state...)    -> condition, next state..., an entry for each history...
// The shapes of the body's inputs hold for every trip.
enum { LOOP_TRIPS, LOOP_CONDITION, LOOP_STATE };

typedef struct {
    Graph *body;
} Loop;

// Scan(state..., sources...) -> final state..., histories...
// body(state..., a slice of each source...) -> next state..., an entry for each history...
//
// BatchedScan(lengths?, state..., sources...), in Sard's domain, is the Scan of opset 8: a separate
// scan for each position along the first axis of everything.
typedef struct {
    Graph *body;
    int64_t source_count;
    Integers input_axes, input_directions, output_axes, output_directions;
    bool is_batched;
} Scan;

// SequenceMap(sequence, sequences or tensors...) runs the body on each item.
typedef Loop SequenceMap;
