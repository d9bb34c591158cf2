// An engine: a model compiled for a device. Apart from its list of contexts, it never changes after
// it is built.
#pragma once

#include "plan/program.h"
#include "runtime/options.h"

typedef struct Context Context;

struct SardEngine {
    atomic_size_t references;
    Arena arena;
    Log log;
    Model model;
    ProgramSet programs;
    const Program *main;
    _Atomic(Context *) contexts;
};
