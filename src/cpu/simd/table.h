// This instruction set's tables of kernels, one from each source.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd/vec.h"

// A variant of a set has one more instruction. Only the sources that gain by it are compiled again.
#define FOR_THIS_VARIANT(name) NAME_FOR_SET(name, VARIANT)

extern const GemmKernels FOR_THIS_SET(gemm);
extern const HalfKernels FOR_THIS_SET(halves);
extern const MapKernels FOR_THIS_SET(map);
extern const LoopKernels FOR_THIS_SET(loops);
extern const DoubleKernels FOR_THIS_SET(doubles);
extern const ThinKernels FOR_THIS_SET(thin);
extern const RowKernels FOR_THIS_SET(rows);
extern const SlidingKernels FOR_THIS_SET(sliding);
extern const BlendKernels FOR_THIS_SET(blend);
extern const WinogradKernels FOR_THIS_SET(winograd);
extern const FourierKernels FOR_THIS_SET(fourier);
extern const TreeKernels FOR_THIS_SET(trees);
extern const TrainingKernels FOR_THIS_SET(training);
extern const QuantizeKernels FOR_THIS_SET(quantize);
extern const ByteKernels FOR_THIS_VARIANT(bytes);
extern const BlockKernels FOR_THIS_VARIANT(blocks);
