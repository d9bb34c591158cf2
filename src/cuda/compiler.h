// Turns the source of a launch into a function on the GPU.
#pragma once

#include "cuda/launch.h"
#include "plan/plan.h"

// The files of src/cuda/kernels, which the build embeds. Both lists end with NULL.
extern const char *const cuda_file_names[], *const cuda_file_texts[];

// Sets each launch's function: one that is loaded, or cached on disk, or else newly compiled.
Status cuda_find_functions(const CudaBackend *backend, const Step *steps, size_t count,
                           Arena *scratch, Error *error);

Status cuda_compiler_version(Label *version, Error *error);
