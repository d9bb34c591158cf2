// Passes over large matrices whose rows are dense, but need not start aligned.
#pragma once

#include "common.cuh"

#include "training_arguments.h"

template <class T> DEVICE T *row_of(const Rows &matrix, int64_t row) {
    return global<T>(matrix.data) + row * matrix.pitch;
}

// Loads the aligned pieces of 16 bytes that hold the first `count` lanes, and shifts them into
// place. The other lanes mean nothing.
template <class T> DEVICE Lanes<T> load_unaligned(const T *first, int count) {
    const int WORDS = sizeof(Lanes<T>) / 4;
    int skipped = uint64_t(first) % 16, end = count > 0 ? skipped + count * (int)sizeof(T) : 0;
    const uint4 *source = (const uint4 *)((const char *)first - skipped);
    unsigned words[WORDS + 4];
    UNROLL for (int i = 0; i <= WORDS / 4; i++) {
        uint4 piece = 16 * i < end ? source[i] : uint4{};
        memcpy(words + 4 * i, &piece, sizeof piece);
    }
    UNROLL for (int i = 0; i < WORDS + 2; i++) words[i] = skipped & 8 ? words[i + 2] : words[i];
    UNROLL for (int i = 0; i < WORDS + 1; i++) words[i] = skipped & 4 ? words[i + 1] : words[i];
    Words<T> shifted;
    UNROLL for (int i = 0; i < WORDS; i++) shifted.at[i] =
        __funnelshift_r(words[i], words[i + 1], skipped % 4 * 8);
    return same_bits<Lanes<T>>(shifted);
}

// The block calls visit(first, count, lanes) for each set of a row, with several on their way.
template <class T, class Visit> DEVICE void each_set_of(const T *row, int64_t width, Visit visit) {
    const int BATCH = 4;
    int64_t step = blockDim.x * LANES;
    for (int64_t first = threadIdx.x * LANES; first < width; first += BATCH * step) {
        Lanes<T> sets[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) sets[i] =
            load_unaligned(row + first + i * step, lanes_before(width, first + i * step));
        UNROLL for (int i = 0; i < BATCH; i++) if (first + i * step < width)
            visit(first + i * step, lanes_before(width, first + i * step), sets[i]);
    }
}

// The block writes change(first, lanes) for each set of a row. The sets follow the target's
// alignment, so that both sides move in whole pieces.
template <class T, class Output, class Change>
DEVICE void map_row(const T *source, Output *target, int64_t width, Change change) {
    int head = lesser<int64_t>(-uint64_t(target) % 16 / sizeof(Output), width);
    if (threadIdx.x < head)
        target[threadIdx.x] =
            convert<Output>(change(threadIdx.x, Lanes<T>{source[threadIdx.x]}).at[0]);
    each_set_of(source + head, width - head, [&](int64_t first, int count, const Lanes<T> &lanes) {
        store_lanes(target + head + first, 1, count, change(head + first, lanes));
    });
}

template <class T> DEVICE void realign(const MatrixArguments &a) {
    await_inputs();
    for (int64_t row = blockIdx.x; row < a.rows; row += gridDim.x)
        map_row(row_of<T>(a.input, row), row_of<T>(a.output, row), a.width,
                [](int64_t, const Lanes<T> &lanes) { return lanes; });
}

// Both matrices are aligned, and have whole sets of lanes.
template <class T, int PIECES> DEVICE void add_pieces(const MatrixArguments &a) {
    await_inputs();
    FOR_EACH(position, a.rows * a.width / LANES) {
        int64_t row = position * LANES, column = peel(row, a.width);
        Lanes<float> sums = {};
        UNROLL for (int piece = 0; piece < PIECES; piece++) {
            Lanes<T> terms = load_aligned(row_of<T>(a.input, row) + piece * a.width + column, true);
            UNROLL for (int i = 0; i < LANES; i++) sums.at[i] += widen(terms.at[i]);
        }
        store_lanes<true>(row_of<T>(a.output, row) + column, 1, LANES, sums);
    }
}

// A block adds up SUMMED_COLUMNS columns over a part of the rows, and its y says which part.
template <class Input, class Output, int THREADS>
DEVICE void column_sums(const MatrixArguments &a) {
    const int ACROSS = SUMMED_COLUMNS / LANES, DOWN = THREADS / ACROSS, BATCH = 4;
    __shared__ float parts[THREADS / 32][SUMMED_COLUMNS];
    int64_t left = blockIdx.x * (int64_t)SUMMED_COLUMNS, step = gridDim.y * DOWN;
    int64_t column = left + threadIdx.x % ACROSS * LANES;
    int count = lanes_before(a.width, column);
    Lanes<float> sums = {};
    await_inputs();
    for (int64_t row = blockIdx.y * DOWN + threadIdx.x / ACROSS; row < a.rows;
         row += BATCH * step) {
        Lanes<Input> sets[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) sets[i] =
            load_lanes(row_of<Input>(a.input, row + i * step) + column, 1,
                       row + i * step < a.rows ? count : 0);
        UNROLL for (int i = 0; i < BATCH * LANES; i++) sums.at[i % LANES] +=
            widen(sets[i / LANES].at[i % LANES]);
    }
    UNROLL for (int i = 0; i < LANES; i++) {
        UNROLL for (int distance = ACROSS; distance < 32; distance *= 2) sums.at[i] +=
            __shfl_xor_sync(~0u, sums.at[i], distance);
        if (threadIdx.x % 32 < ACROSS) parts[threadIdx.x / 32][column - left + i] = sums.at[i];
    }
    __syncthreads();
    if (threadIdx.x >= lesser<int64_t>(a.width - left, SUMMED_COLUMNS)) return;
    float total = 0;
    UNROLL for (int i = 0; i < THREADS / 32; i++) total += parts[i][threadIdx.x];
    row_of<Output>(a.output, blockIdx.y)[left + threadIdx.x] = convert<Output>(total);
}
