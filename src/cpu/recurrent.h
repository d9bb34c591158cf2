// The walk of a recurrent layer through time, once its inputs' share of every gate is known.
#pragma once

#include "cpu/backend.h"
#include "ops/recurrent.h"

// All are dense, and laid out as ops/recurrent.h says. What the node lacks is NULL.
typedef struct {
    const Kernels *kernels;
    const Recurrent *recurrent;
    int64_t steps, batch, size, directions;

    const float *projected; // The inputs' share and its bias: [T, B, D, G, H].
    const float *panels;    // The recurrence, with each gate in panels of its own.
    const float *bias, *peepholes, *first_hidden, *first_cell;
    Tensor lengths;
    float *history, *last_hidden, *last_cell;
    float *states; // Room for [WALK_STATES, D, B, H].
} Walk;

enum { WALK_STATES = 4 };

// Whether there are kernels for the layer's activations.
bool walk_is_possible(const Kernels *kernels, const Recurrent *recurrent);

// The step function, and the scratch that it needs.
Status walk_run(const void *arguments, const StepContext *context, Error *error);
size_t walk_scratch_size(void);
