// The state of one binding, shared by the planner's own files and by a back end's trials.
#pragma once

#include "plan/plan.h"

typedef struct Derived {
    const char *purpose;
    Operand source, result;
    struct Derived *next;
} Derived;

struct Binder {
    Plan *plan;
    const Backend *backend;
    const Node *node; // The one being bound.
    Arena *scratch;
    LIST(Region *) regions; // In the order of their first steps.
    LIST(Link) links;
    Derived *derived; // In the graph that is being bound.
    Status status;    // Of a service that has no way to return one.
    Error *error;
};

Region *binder_add_region(Binder *binder, RegionKind kind, size_t size);

// Gives an operand whose `data` is set a region at that address.
void binder_fix(Binder *binder, Operand *operand);

// Has the node's kernel, or else its reference kernel, add its steps.
Status binder_call_kernel(const BindCall *call, Error *error);

// Lays out the workspace and sorts the links, once every step has been added.
void binder_finish(Binder *binder);
