// What every kernel uses: its arguments, index arithmetic, and moving eight elements at once.
#pragma once

#include "elements.cuh"

#include "arguments.h"

// Arguments lie in device memory, so that a captured graph can be replayed with other sizes and
// addresses. They are fetched while the kernel before is still running.
template <int THREADS, class Arguments>
DEVICE void run_kernel(void (*body)(const Arguments &), const uint64_t *source) {
    __shared__ uint64_t words[sizeof(Arguments) / 8];
#pragma unroll
    for (int i = 0; i < (int)sizeof(Arguments) / 8; i += THREADS)
        if (i + threadIdx.x < sizeof(Arguments) / 8)
            words[i + threadIdx.x] = source[i + threadIdx.x];
    __syncthreads();
    body(*(const Arguments *)words);
}

#define KERNEL(name, threads, ...)                                                          \
    extern "C" __global__ void __launch_bounds__(threads) name(const uint64_t *arguments) { \
        run_kernel<threads>(__VA_ARGS__, arguments);                                        \
    }

// Shares out `count` items among all threads, however many there are.
#define FOR_EACH(item, count)                                                           \
    for (int64_t item = blockIdx.x * (int64_t)blockDim.x + threadIdx.x; item < (count); \
         item += gridDim.x * (int64_t)blockDim.x)

#define UNROLL _Pragma("unroll")

template <class T> DEVICE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE T greater(T a, T b) { return a > b ? a : b; }

// Divides a position by a size and returns the remainder. Both are far more often small than not.
DEVICE int64_t peel(int64_t &position, int64_t size) {
    int64_t whole = position;
    if ((whole | size) >> 32) position = uint64_t(whole) / uint64_t(size);
    else position = uint32_t(whole) / uint32_t(size);
    return whole - position * size;
}

// Calls visit(axis, index) for each axis of a row-major position, the fastest first.
template <class Visit> DEVICE void unravel(const Extent &extent, int64_t position, Visit visit) {
#pragma unroll 1
    for (int axis = extent.rank - 1; axis > 0; axis--)
        visit(axis, peel(position, extent.dims[axis]));
    if (extent.rank > 0) visit(0, position);
}

DEVICE int64_t offset_of(const Extent &extent, const int64_t *strides, int64_t position) {
    int64_t offset = 0;
    unravel(extent, position, [&](int axis, int64_t index) { offset += index * strides[axis]; });
    return offset;
}

template <class T>
DEVICE T *locate(const Strided &operand, const Extent &extent, int64_t position) {
    return global<T>(operand.data) + offset_of(extent, operand.strides, position);
}

// Notes an index that is out of range, for the host to report. Any one of several may win.
DEVICE void report_fault(const FaultSite &site, int64_t index, int64_t size) {
    if (atomicExch(&site.fault->claimed, 1)) return;
    site.fault->step = site.step;
    site.fault->index = index;
    site.fault->size = size;
}

// ---- Lanes: neighbouring elements that one thread holds ----

template <class T> struct alignas(LANES * sizeof(T) < 16 ? LANES * sizeof(T) : 16) Lanes {
    T at[LANES];
};

template <class T> DEVICE bool moves_whole(const T *first, int64_t stride, int count) {
    return stride == 1 && count >= LANES && uint64_t(first) % alignof(Lanes<T>) == 0;
}

template <class T> DEVICE void move_whole(const Lanes<T> *source, Lanes<T> *target) {
    if constexpr (sizeof(T) == 1) *(uint2 *)target = *(const uint2 *)source;
    else
        UNROLL for (int i = 0; i < (int)sizeof(T) / 2; i++)((uint4 *)target)[i] =
            ((const uint4 *)source)[i];
}

// Lanes from `count` on are zero.
template <class T> DEVICE Lanes<T> load_lanes(const T *first, int64_t stride, int count) {
    Lanes<T> lanes;
    if (moves_whole(first, stride, count)) move_whole((const Lanes<T> *)first, &lanes);
    else UNROLL for (int i = 0; i < LANES; i++) lanes.at[i] = i < count ? first[i * stride] : T{};
    return lanes;
}

template <class T, class From>
DEVICE void store_lanes(T *first, int64_t stride, int count, const Lanes<From> &values) {
    Lanes<T> lanes;
    UNROLL for (int i = 0; i < LANES; i++) lanes.at[i] = convert<T>(values.at[i]);
    if (moves_whole(first, stride, count)) move_whole(&lanes, (Lanes<T> *)first);
    else UNROLL for (int i = 0; i < LANES; i++) if (i < count) first[i * stride] = lanes.at[i];
}

// How many of a thread's lanes lie before the end. It is negative well beyond the end.
DEVICE int lanes_before(int64_t end, int64_t first) {
    return int(greater<int64_t>(lesser<int64_t>(end - first, LANES), -1));
}

// ---- Combining a value from each thread ----

struct Sum {
    template <class T> DEVICE T operator()(T a, T b) const { return a + b; }
};
struct Largest {
    template <class T> DEVICE T operator()(T a, T b) const { return greater(a, b); }
};

// Over each GROUP neighbouring threads: part of a warp, or else the whole block.
template <int GROUP, class T, class Combine> DEVICE T across(T value, Combine combine) {
    UNROLL for (int step = (GROUP < 32 ? GROUP : 32) / 2; step > 0; step /= 2) value =
        combine(value, __shfl_xor_sync(~0u, value, step));
    if constexpr (GROUP > 32) {
        __shared__ T warps[GROUP / 32];
        __syncthreads();
        if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
        __syncthreads();
        value = across<GROUP / 32>(warps[threadIdx.x % (GROUP / 32)], combine);
    }
    return value;
}
