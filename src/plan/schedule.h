// Decides in which stage each node runs: always the earliest, which gives the fewest stages.
#pragma once

#include "plan/program.h"

// Stages go round in this order, and a turn is a place in that endless round.
typedef enum { LANE_DEVICE, LANE_HOST, LANE_DYNAMIC, LANE_COUNT } Lane;

typedef struct {
    int turn;     // Of the node that produces the value.
    bool early;   // It follows from constants and dimensions alone.
    bool decides; // A shape depends on its elements.
} Timing;

typedef struct {
    const Node *node;
    int turn;
    size_t position; // In the graph.
} Placement;

typedef struct {
    Timing *timings;       // By value number.
    Placement *placements; // By turn, and within a turn in the graph's order.
    size_t count;
} Schedule;

Schedule schedule_graph(Arena *arena, const Graph *graph, bool has_device);

// Whether a shape depends on one of the node's outputs, and they are all known while binding.
bool schedule_decides(const Schedule *schedule, const Node *node);
