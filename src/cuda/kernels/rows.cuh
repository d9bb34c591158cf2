// Normalisations and softmax. GROUP threads share a row: a warp, or the whole block.
#pragma once

#include "common.cuh"

// A row that is read several times. Each thread keeps its first KEPT sets of lanes in registers,
// and reads the rest of a longer row again.
template <class T, int GROUP, int KEPT> struct Row {
    const T *data;
    int64_t stride, width, start;
    Lanes<T> kept[KEPT];

    DEVICE Row(const RowArguments &a, int64_t row)
        : data(locate<T>(a.input, a.rows, row)), stride(a.input.strides[a.rows.rank]),
          width(a.width), start(threadIdx.x % GROUP * LANES) {
        UNROLL for (int i = 0; i < KEPT; i++) kept[i] = load(start + i * GROUP * LANES);
    }

    DEVICE Lanes<T> load(int64_t first) const {
        return load_lanes(data + first * stride, stride, lanes_before(width, first));
    }

    // Calls visit(first, count, lanes) for each of this thread's sets.
    template <class Visit> DEVICE void each_set(Visit visit) const {
        int64_t first = start;
        UNROLL for (int i = 0; i < KEPT; i++, first += GROUP * LANES)
            visit(first, lanes_before(width, first), kept[i]);
#pragma unroll 1
        for (; first < width; first += GROUP * LANES)
            visit(first, lanes_before(width, first), load(first));
    }

    template <class M, class Term, class Combine>
    DEVICE M fold(M total, Term term, Combine combine) const {
        each_set([&](int64_t, int count, const Lanes<T> &lanes) {
            UNROLL for (int i = 0; i < LANES; i++) if (i < count) total =
                combine(total, term(M(widen(lanes.at[i]))));
        });
        return across<GROUP>(total, combine);
    }
};

// One row of an operand that may be left out.
template <class T> struct RowOperand {
    T *data = nullptr;
    int64_t stride = 0;

    DEVICE RowOperand(const RowArguments &a, const Strided &operand, int64_t row) {
        if constexpr (is_present<T>)
            data = locate<T>(operand, a.rows, row), stride = operand.strides[a.rows.rank];
    }
    DEVICE Lanes<T> load(int64_t first, int count) const {
        if constexpr (is_present<T>) return load_lanes(data + first * stride, stride, count);
        else return {};
    }
    template <class M> DEVICE void store(int64_t first, int count, const Lanes<M> &lanes) const {
        store_lanes(data + first * stride, stride, count, lanes);
    }
};

#define FOR_EACH_ROW(row, count)                                                                \
    for (int64_t row = (blockIdx.x * (int64_t)blockDim.x + threadIdx.x) / GROUP; row < (count); \
         row += gridDim.x * (blockDim.x / GROUP))

template <class Input, class Output, class Scale, class Bias, class Statistic, bool CENTRED,
          int GROUP, int KEPT>
DEVICE void normalize(const RowArguments &a) {
    typedef Math<Input> M;
    await_inputs();
    FOR_EACH_ROW(row, a.rows.count) {
        Row<Input, GROUP, KEPT> input(a, row);
        RowOperand<Output> output(a, a.output, row);
        RowOperand<Scale> scale(a, a.scale, row);
        RowOperand<Bias> bias(a, a.bias, row);
        // Asked for now, so that they arrive while the sums are made.
        Lanes<Scale> scales[KEPT];
        Lanes<Bias> biases[KEPT];
        UNROLL for (int i = 0; i < KEPT; i++) {
            int64_t first = input.start + i * GROUP * LANES;
            scales[i] = scale.load(first, lanes_before(a.width, first));
            biases[i] = bias.load(first, lanes_before(a.width, first));
        }

        M share = 1 / M(a.width);
        M mean = CENTRED ? input.fold(M(0), [](M x) { return x; }, Sum()) / M(a.width) : 0;
        M variance = share * input.fold(M(0), [&](M x) { return (x - mean) * (x - mean); }, Sum());
        M inverse = 1 / sqrt(variance + a.epsilon);
        if constexpr (is_present<Statistic>) {
            if (a.mean && input.start == 0)
                global<Statistic>(a.mean)[row] = convert<Statistic>(mean);
            if (a.inverse_deviation && input.start == 0)
                global<Statistic>(a.inverse_deviation)[row] = convert<Statistic>(inverse);
        }

        auto finish = [&](int64_t first, const Lanes<Input> &x, const Lanes<Scale> &factor,
                          const Lanes<Bias> &shift) {
            Lanes<M> y;
            UNROLL for (int i = 0; i < LANES; i++) {
                y.at[i] = (widen(x.at[i]) - mean) * inverse;
                if constexpr (is_present<Scale>) y.at[i] *= widen(factor.at[i]);
                if constexpr (is_present<Bias>) y.at[i] += widen(shift.at[i]);
            }
            output.store(first, lanes_before(a.width, first), y);
        };
        int64_t first = input.start;
        UNROLL for (int i = 0; i < KEPT; i++, first += GROUP * LANES)
            finish(first, input.kept[i], scales[i], biases[i]);
#pragma unroll 1
        for (; first < a.width; first += GROUP * LANES) {
            int count = lanes_before(a.width, first);
            finish(first, input.load(first), scale.load(first, count), bias.load(first, count));
        }
    }
}

template <class Input, class Output, bool LOGARITHM, int GROUP, int KEPT>
DEVICE void softmax(const RowArguments &a) {
    typedef Math<Input> M;
    await_inputs();
    FOR_EACH_ROW(row, a.rows.count) {
        Row<Input, GROUP, KEPT> input(a, row);
        RowOperand<Output> output(a, a.output, row);
        M peak = input.fold(M(-INFINITY), [](M x) { return x; }, Largest());
        M total = input.fold(M(0), [&](M x) { return exp(x - peak); }, Sum());
        M adjustment = LOGARITHM ? log(total) : 1 / total;
        input.each_set([&](int64_t first, int count, const Lanes<Input> &x) {
            Lanes<M> y;
            UNROLL for (int i = 0; i < LANES; i++) {
                M shifted = widen(x.at[i]) - peak;
                y.at[i] = LOGARITHM ? shifted - adjustment : exp(shifted) * adjustment;
            }
            output.store(first, count, y);
        });
    }
}
