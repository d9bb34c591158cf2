// A program is a graph cut into stages. Nearly every model is one stage.
//
// A stage is a segment: nodes of one back end whose shapes all follow from what enters it, so that
// it can be bound into a plan. Or it is one dynamic node, which is evaluated on data. What passes
// between stages lies in numbered slots.
#pragma once

#include "plan/backend.h"

enum { NO_SLOT = -1, NO_OPERAND = -1, NO_OUTPUT = -1 };

// Where a run finds a value. With neither a slot nor a constant, it is left out.
typedef struct {
    int slot;
    Datum *constant;
} Source;

// A value that enters a stage.
typedef struct {
    Source source;
    int operand;    // In a segment.
    bool keyed;     // It decides a shape, so a plan holds for these very elements alone.
    bool dims_only; // Its elements are not read.
} Entry;

// A value that leaves a stage.
typedef struct {
    int slot;    // NO_SLOT for a dynamic node's output that nothing uses.
    int operand; // In a segment.
    int output;  // The graph's output that it is, or NO_OUTPUT.
} Exit;

// A node of a segment. The segment numbers its operands as they come.
typedef struct {
    const Node *node;
    int *inputs;      // Operands.
    int first_output; // The others follow it.
    bool decides;     // An output decides a shape, so the node is evaluated while binding.
    bool deferred;    // It is deferrable, and its consumer is in this segment.
    Program **subprograms;
} Item;

typedef struct {
    int operand;
    Operand value;
} Constant;

typedef struct {
    const Backend *backend; // NULL for a dynamic node, whose entries and exits are its own.
    LIST(Item) items;
    LIST(Entry) entries;
    LIST(Exit) exits;
    LIST(Constant) constants;
    LIST(int) finished; // The slots that no later stage reads.
    int operand_count;
    int widest_node; // The most inputs and outputs that a node has, together.
    int number;      // Of a segment, among all of the engine's.
} Stage;

// The graph's inputs are its first slots.
struct Program {
    const Graph *graph;
    LIST(Stage *) stages;
    Source *outputs;
    int slot_count;
    int number; // Among all of the engine's.
};

typedef struct {
    const Backend *host;   // Runs whatever no back end has taken, too.
    const Backend *device; // May be NULL.
    int program_count, segment_count;
} ProgramSet;

// Builds the program of a compiled graph, and those of its subgraphs, in the graph's arena.
Program *program_build(ProgramSet *set, const Graph *graph);
