// The libraries' plans, which are slow to make, and so are made once for each GPU and problem.
#pragma once

#include "cuda/backend.h"

// Fills in a zeroed plan for the problem at its start. It has the GPU entered and the build lock.
typedef Status (*PlanMaker)(const CudaBackend *backend, void *plan, Error *error);

// A plan starts with its problem, whose bytes (padding too) identify it.
Status library_plan(const CudaBackend *backend, const void *problem, size_t problem_size,
                    size_t plan_size, PlanMaker make, const void **plan, Error *error);
