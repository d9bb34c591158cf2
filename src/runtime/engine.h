// An engine: a model compiled for a device. Apart from its list of contexts, it never changes after
// it is built.
#pragma once

#include "base/map.h"
#include "plan/program.h"
#include "runtime/options.h"

typedef struct Context Context;
typedef struct Rehearsal Rehearsal;

struct SardEngine {
    atomic_size_t references;
    Arena arena;
    Budget *budget; // For loading and for all runs together. May be NULL.
    Log log;
    Model model;
    Map inputs, outputs; // Each SardPort by its name.
    ProgramSet programs;
    const Program *main;
    Rehearsal *rehearsal; // Set while loading, for a run that is one.
    // The workspace that the largest profiled shapes need, with which each context starts.
    size_t host_reserve, device_reserve;
    _Atomic(Context *) contexts;
};
