// Takes a new engine through its shape profiles on made-up inputs, so that the first real runs find
// their plans bound, their GPU kernels compiled and tuned, and the size of their memory settled.
#pragma once

#include "runtime/engine.h"
#include "runtime/profile.h"

struct Rehearsal {
    bool binds_only; // No step runs, so it ends where a shape depends on a result.
    int stages_left; // Made-up inputs may keep a loop going for ever.
};

// An engine that is being saved is taken through every point, to gather all of their kernels. Only
// a lack of memory is an error: any other failure may be the made-up inputs' fault.
Status rehearse(SardEngine *engine, const Profiles *profiles, const SardOptions *options,
                bool is_thorough, Error *error);

// Ends a rehearsal with SARD_CANCELLED at the first stage that it should not enter. NULL stands
// for handing over the results.
Status rehearsal_admit(Rehearsal *rehearsal, const Program *program, const Stage *stage,
                       Error *error);
