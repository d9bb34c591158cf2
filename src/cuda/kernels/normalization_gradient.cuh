// The gradients of a normalisation, in one pass. GROUP threads share a row, with SETS sets each.
#pragma once

#include "matrices.cuh"

// One thread's share of a row, as it is stored. Lanes beyond the row's end are zero.
template <class T, int GROUP, int SETS, bool ALIGNED> struct Share {
    Lanes<T> sets[SETS];

    static DEVICE int first(int set) { return (set * GROUP + threadIdx.x % GROUP) * LANES; }
    static DEVICE int count(int set, int width) {
        return ALIGNED ? (first(set) < width) * LANES : width - first(set);
    }

    DEVICE void load(const Rows &matrix, int64_t row, int width) {
        if constexpr (is_present<T>)
            UNROLL for (int i = 0; i < SETS; i++) sets[i] =
                load_lanes<ALIGNED>(row_of<T>(matrix, row) + first(i), 1, count(i, width));
    }
    template <class Output> DEVICE void store(const Rows &matrix, int64_t row, int width) const {
        UNROLL for (int i = 0; i < SETS; i++) store_lanes<ALIGNED>(
            row_of<Output>(matrix, row) + first(i), 1, count(i, width), sets[i]);
    }
    DEVICE T &operator[](int i) { return sets[i / LANES].at[i % LANES]; }
    DEVICE float value_or(int i, float otherwise) {
        if constexpr (is_present<T>) return widen((*this)[i]);
        else return otherwise;
    }
};

// Writes the block's row of sums, to which each of its groups contributes.
template <int THREADS, int GROUP, int SETS, bool ALIGNED>
DEVICE void store_block_sums(const Share<float, GROUP, SETS, ALIGNED> &sums, const Rows &target,
                             int width) {
    if (!target.data) return;
    if constexpr (GROUP == THREADS) {
        sums.template store<float>(target, blockIdx.x, width);
    } else {
        __shared__ Lanes<float> parts[THREADS / GROUP][SETS * GROUP];
        __syncthreads();
        UNROLL for (int i = 0; i < SETS; i++) parts[threadIdx.x / GROUP][sums.first(i) / LANES] =
            sums.sets[i];
        __syncthreads();
        for (int column = threadIdx.x; column < width; column += THREADS) {
            float total = 0;
            UNROLL for (auto &part : parts) total += part[column / LANES].at[column % LANES];
            row_of<float>(target, blockIdx.x)[column] = total;
        }
    }
}

template <class Dy, class X, class Scale, class Addend, class Dx, bool CENTRED, int THREADS,
          int GROUP, int SETS, bool ALIGNED>
DEVICE void normalization_gradient(const NormalizationGradientArguments &a) {
    const int COUNT = SETS * LANES, GROUPS = THREADS / GROUP;
    int width = a.width;
    float share = 1.f / width;
    auto mean_of = [&](auto term) {
        float total = 0;
        UNROLL for (int i = 0; i < COUNT; i++) total += term(i);
        return share * across<GROUP>(total, Sum());
    };
    Share<float, GROUP, SETS, ALIGNED> dscale = {}, dbias = {}, work;
    Share<Scale, GROUP, SETS, ALIGNED> scale;
    await_inputs();
    scale.load(a.scale, 0, width);
    for (int64_t row = blockIdx.x * GROUPS + threadIdx.x / GROUP; row < a.rows;
         row += gridDim.x * GROUPS) {
        Share<X, GROUP, SETS, ALIGNED> x;
        Share<Dy, GROUP, SETS, ALIGNED> dy;
        Share<Addend, GROUP, SETS, ALIGNED> addend;
        x.load(a.x, row, width);
        dy.load(a.dy, row, width);
        addend.load(a.addend, row, width);

        // `work` is first the standardised row, and then the result.
        float mean = CENTRED ? mean_of([&](int i) { return widen(x[i]); }) : 0;
        UNROLL for (int i = 0; i < COUNT; i++) work[i] =
            i % LANES < x.count(i / LANES, width) ? widen(x[i]) - mean : 0;
        float inverse = rsqrtf(mean_of([&](int i) { return work[i] * work[i]; }) + a.epsilon);
        UNROLL for (int i = 0; i < COUNT; i++) {
            work[i] *= inverse;
            dscale[i] += widen(dy[i]) * work[i];
            dbias[i] += widen(dy[i]);
        }
        auto scaled = [&](int i) { return widen(dy[i]) * scale.value_or(i, 1); };
        float offset = CENTRED ? mean_of(scaled) : 0;
        float along = mean_of([&](int i) { return scaled(i) * work[i]; });
        UNROLL for (int i = 0; i < COUNT; i++) work[i] =
            inverse * (scaled(i) - offset - along * work[i]) + addend.value_or(i, 0);
        work.template store<Dx>(a.dx, row, width);
    }
    store_block_sums<THREADS>(dscale, a.dscale, width);
    store_block_sums<THREADS>(dbias, a.dbias, width);
}
