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
    // If it had nothing to do, the next kernel still relies on this one having waited.
    await_inputs();
}

#define KERNEL(name, threads, resident, ...)                        \
    extern "C" __global__ void __launch_bounds__(threads, resident) \
        name(const uint64_t *arguments) {                           \
        run_kernel<threads>(__VA_ARGS__, arguments);                \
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

// The same as words, in which form they can be on their way without being waited for.
template <class T> struct alignas(Lanes<T>) Words {
    unsigned at[sizeof(Lanes<T>) / 4];
};

template <class To, class From> DEVICE To same_bits(const From &from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> DEVICE void move_whole(const void *source, void *target) {
    if constexpr (sizeof(T) == 1) *(uint2 *)target = *(const uint2 *)source;
    else
        UNROLL for (int i = 0; i < (int)sizeof(T) / 2; i++)((uint4 *)target)[i] =
            ((const uint4 *)source)[i];
}

template <class T> DEVICE Lanes<T> load_aligned(const T *first, bool valid) {
    Words<T> words = {};
    if (valid) move_whole<T>(first, &words);
    return same_bits<Lanes<T>>(words);
}

// Lanes from `count` on are zero. ALIGNED promises that they move whole, if at all, and that saves
// much: a short kernel spends most of its time waiting, for its data and for its own instructions.
template <bool ALIGNED = false, class T>
DEVICE Lanes<T> load_lanes(const T *first, int64_t stride, int count) {
    if constexpr (ALIGNED) return load_aligned(first, count > 0);
    Words<T> words;
    if (__builtin_expect(moves_whole(first, stride, count), true)) {
        move_whole<T>(first, &words);
    } else {
        Lanes<T> lanes;
        UNROLL for (int i = 0; i < LANES; i++, first += stride) lanes.at[i] =
            i < count ? *first : T{};
        words = same_bits<Words<T>>(lanes);
    }
    return same_bits<Lanes<T>>(words);
}

template <bool ALIGNED = false, class T, class From>
DEVICE void store_lanes(T *first, int64_t stride, int count, const Lanes<From> &values) {
    Words<T> words;
    Lanes<T> lanes;
    if constexpr (is_16_bit_real<T> && is_same<From, float>) {
        UNROLL for (int i = 0; i < LANES / 2; i++) words.at[i] =
            Element<T>::pack(values.at[2 * i], values.at[2 * i + 1]);
        lanes = same_bits<Lanes<T>>(words);
    } else {
        UNROLL for (int i = 0; i < LANES; i++) lanes.at[i] = convert<T>(values.at[i]);
        words = same_bits<Words<T>>(lanes);
    }
    if (ALIGNED ? count > 0 : __builtin_expect(moves_whole(first, stride, count), true))
        move_whole<T>(&words, first);
    else if constexpr (!ALIGNED)
        UNROLL for (int i = 0; i < LANES; i++, first += stride) if (i < count) *first = lanes.at[i];
}

// How many of a thread's lanes lie before the end. It is negative well beyond the end.
DEVICE int lanes_before(int64_t end, int64_t first) {
    return int(greater<int64_t>(lesser<int64_t>(end - first, LANES), -1));
}

// One position of a Mapping. source(axis, index) gives the index in the input.
template <class Input, class Output, bool IN_LANES> struct Mapped {
    const Input *input;
    Output *output;
    int64_t input_stride, output_stride;
    int count = 1;

    template <class Source>
    DEVICE Mapped(const Mapping &m, int64_t position, Source source)
        : input(global<Input>(m.input.data)), output(global<Output>(m.output.data)) {
        int last = m.extent.rank - 1;
        input_stride = IN_LANES ? m.input.strides[last] : 0;
        output_stride = IN_LANES ? m.output.strides[last] : 0;
        unravel(m.extent, position, [&](int axis, int64_t index) {
            if (IN_LANES && axis == last) count = lanes_before(m.width, index *= LANES);
            output += index * m.output.strides[axis];
            input += source(axis, index) * m.input.strides[axis];
        });
    }
    DEVICE Lanes<Input> load(int64_t offset = 0) const {
        return load_lanes(input + offset, input_stride, count);
    }
    template <class T> DEVICE void store(const Lanes<T> &lanes) const {
        store_lanes(output, output_stride, count, lanes);
    }
    template <class T> DEVICE void fill(T value) const {
        Lanes<T> lanes;
        UNROLL for (T &lane : lanes.at) lane = value;
        store(lanes);
    }
};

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
