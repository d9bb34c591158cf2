// A plan is a segment bound to one set of shapes: a flat list of steps with their memory laid out.
// Running it allocates nothing, looks nothing up and does no shape work.
#pragma once

#include "plan/program.h"

typedef enum {
    REGION_WORKSPACE, // Part of the context's memory, and reused once its last step has run.
    REGION_EXTERNAL,  // An entry or exit, whose address comes with each run.
    REGION_FIXED,     // A constant, or a value that was worked out while binding.
} RegionKind;

struct Region {
    RegionKind kind;
    size_t size;
    size_t place;              // The offset in the workspace, or the number of the external.
    int first_step, last_step; // -1 if no step uses it.
    char *address;             // Of a fixed region.
    const Device *device;
    bool stays; // It may not become an exit, since a step wants the same address in every run.
    Region *next_finished; // For laying out the workspace.
};

// A pointer in a step's arguments that has to be set.
typedef struct {
    void *site;
    const Region *region;
    int64_t offset; // In bytes.
} Link;

typedef struct {
    StepFunction function;
    void *arguments;
    size_t size; // Of the arguments.
    // The rest is for observers.
    const char *kernel;
    const Node *node;
    double operations;
    uint64_t bytes;
    Tensor *result; // The node's first output, if this is its last step.
} Step;

typedef struct {
    Tensor tensor;
    Datum *known; // The exit itself, if binding has worked it out.
} PlannedExit;

struct Plan {
    Arena arena;
    const Stage *stage;
    Tensor *entries; // What it was bound for. Keyed ones have data.
    PlannedExit *exits;
    LIST(Step) steps;
    LIST(Link) workspace_links;
    LIST(Link) external_links; // Externals are numbered entries first, then exits.
    size_t workspace_size;
    size_t scratch_size;      // For each thread.
    bool holds_device_memory; // For values that were worked out while binding.
    char *linked_workspace;   // What the workspace links point into now.
};

// Binds a segment for these entries, into a plan that is empty apart from its arena's spare room.
// Keyed entries are dense and on the host.
Status plan_bind(Plan *plan, const Stage *stage, Datum *const *entries, Arena *scratch,
                 Error *error);

bool plan_matches(const Plan *plan, Datum *const *entries);

// Points the steps at a workspace, and at one run's entries and exits.
void plan_link(Plan *plan, char *workspace, Datum *const *externals);

// Empties a plan so that it can be bound again.
void plan_clear(Plan *plan);

Region *region_fixed(Arena *arena, const Datum *datum);

// Gives each workspace region an offset, so that no two overlap while both are in use. The regions
// come in the order of their first steps. Returns the workspace's size.
size_t regions_lay_out(Region *const *regions, size_t count, size_t step_count, bool threaded,
                       Arena *scratch);

// The back end that takes no node, so that reference kernels run them all.
Backend *reference_backend_create(Arena *arena);
