#include "cpu/simd/table.h"

#define QUOTE(name) #name
#define TEXT_OF(name) QUOTE(name)

const Kernels FOR_THIS_VARIANT(kernels) = {
    .name = TEXT_OF(VARIANT),
    .gemm = &FOR_THIS_SET(gemm),
    .halves = &FOR_THIS_SET(halves),
    .map = &FOR_THIS_SET(map),
    .loops = &FOR_THIS_SET(loops),
    .doubles = &FOR_THIS_SET(doubles),
    .thin = &FOR_THIS_SET(thin),
    .rows = &FOR_THIS_SET(rows),
    .sliding = &FOR_THIS_SET(sliding),
    .blend = &FOR_THIS_SET(blend),
    .winograd = &FOR_THIS_SET(winograd),
    .fourier = &FOR_THIS_SET(fourier),
    .trees = &FOR_THIS_SET(trees),
    .training = &FOR_THIS_SET(training),
    .quantize = &FOR_THIS_SET(quantize),
    .bytes = &FOR_THIS_VARIANT(bytes),
    .blocks = &FOR_THIS_VARIANT(blocks),
};
