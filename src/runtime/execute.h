// Runs a program, stage by stage, in a context.
#pragma once

#include "runtime/context.h"

// Runs the program on its inputs, and sets each output to a datum on any device that `holder`
// holds. `targets` is NULL, or has for each output a dense tensor or NULL. A stage writes straight
// into a target where it can, and the output is then that very target.
Status program_run(Context *context, const Program *program, Datum *const *inputs,
                   Datum *const *targets, Datum **outputs, Arena *holder, Error *error);

// Whether one back end can do all of a run in the caller's memory, so that nothing has to wait.
bool program_can_be_queued(const Program *program, Datum *const *inputs, Datum *const *targets);

// Tells the run's observer of a step that has finished. A dynamic node's has no plan.
void observe_step(const Context *context, const Plan *plan, const Step *step, const Datum *result,
                  uint64_t nanoseconds, Arena *scratch);
