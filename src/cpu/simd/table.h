// This instruction set's tables of kernels, one from each source.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd/vec.h"

extern const GemmKernels FOR_THIS_SET(gemm);
extern const MapKernels FOR_THIS_SET(map);
extern const RowKernels FOR_THIS_SET(rows);
extern const SlidingKernels FOR_THIS_SET(sliding);
extern const WinogradKernels FOR_THIS_SET(winograd);
