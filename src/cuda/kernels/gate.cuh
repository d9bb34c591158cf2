// Tells a conditional node of a graph whether to run its body.
#pragma once

#include "common.cuh"

extern "C" __device__ void cudaGraphSetConditional(uint64_t condition, unsigned value);

template <class = void> DEVICE void gate(const GateArguments &a, uint64_t condition) {
    bool negated = a.negated, *flag = global<bool>(a.flag);
    await_inputs();
    cudaGraphSetConditional(condition, *flag != negated);
}

// The node belongs to one graph, so it cannot come with the other arguments, which graphs share.
#undef KERNEL
#define KERNEL(name, threads, resident, ...)                                      \
    extern "C" __global__ void name(const GateArguments *a, uint64_t condition) { \
        __VA_ARGS__(*a, condition);                                               \
    }
