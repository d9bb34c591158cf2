// What the kernels with a sliding window share.
#pragma once

#include "cuda/ops/operands.h"
#include "ops/window.h"

// Sets the sizes, and refuses those that do not fit the kernels' 32-bit coordinates.
Status cuda_window_arguments(const WindowAxis *axes, const Tensor *output,
                             WindowArguments *arguments, Error *error);
