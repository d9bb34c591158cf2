// Gives steps to the GPU, one by one or captured as a graph, and waits for them.
#pragma once

#include "cuda/launch.h"
#include "plan/plan.h"

// Some steps, and the block for their arguments. All functions here have the GPU entered.
typedef struct {
    Session *session;
    const Step *steps;
    size_t count;
    ParameterBlock *block;
    const volatile int *cancel; // Or NULL.
    bool only_queues;
} Batch;

// Comes first. It fills the parameter block, and leaves the signature in the session.
Status batch_describe(const Batch *batch, Error *error);

// The host opens the gates, and so waits for the GPU at each.
Status batch_enqueue(const Batch *batch, Error *error);

// The gates become conditional nodes.
Status batch_capture(const Batch *batch, ExecutableGraph *executable, Error *error);

// Waits for the steps, even after a failure, since their memory is about to be reused. Steps that
// were only queued leave their fault to a later run, which may have another plan.
Status batch_conclude(const Batch *batch, Status status, Error *error);

// Reads a gate's flag, and tells how many steps to pass over, or go back.
Status gate_decide(const GpuStep *step, Session *session, ptrdiff_t *jump, Error *error);
