// Normalisations and softmax. GROUP threads share a row: one, a warp, or the whole block.
#pragma once

#include "common.cuh"

// A row that is read several times. Each thread keeps its first KEPT sets of lanes in registers,
// and reads the rest of a longer row again.
template <class T, int GROUP, int KEPT, bool ALIGNED> struct Row {
    static constexpr bool IS_LONG = GROUP == 1024; // Only the largest group meets such rows.
    const T *data;
    int64_t stride, width, start;
    Lanes<T> kept[KEPT];

    DEVICE Row(const RowArguments &a, int64_t row)
        : data(locate<T>(a.input, a.rows, row)), stride(a.input.strides[a.rows.rank]),
          width(a.width), start(threadIdx.x % GROUP * LANES) {}

    DEVICE void fetch() {
        UNROLL for (int i = 0; i < KEPT; i++) kept[i] = load(start + i * GROUP * LANES);
    }

    DEVICE int count(int64_t first) const {
        return ALIGNED ? (first < width) * LANES : lanes_before(width, first);
    }

    DEVICE Lanes<T> load(int64_t first) const {
        return load_lanes<ALIGNED>(data + (ALIGNED ? first : first * stride), stride, count(first));
    }

    // Calls visit(first, count, lanes) for each of this thread's sets.
    template <class Visit> DEVICE void each_set(Visit visit) const {
        int64_t first = start;
        UNROLL for (int i = 0; i < KEPT; i++, first += GROUP * LANES)
            visit(first, count(first), kept[i]);
#pragma unroll 1
        for (; IS_LONG && first < width; first += GROUP * LANES)
            visit(first, count(first), load(first));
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
template <class T, bool ALIGNED> struct RowOperand {
    T *data = nullptr;
    int64_t stride = 0;

    DEVICE RowOperand(const RowArguments &a, const Strided &operand, int64_t row) {
        if constexpr (is_present<T>)
            data = locate<T>(operand, a.rows, row),
            stride = ALIGNED ? 1 : operand.strides[a.rows.rank];
    }
    DEVICE Lanes<T> load(int64_t first, int count) const {
        if constexpr (is_present<T>)
            return load_lanes<ALIGNED>(data + first * stride, stride, count);
        else return {};
    }
    template <class M> DEVICE void store(int64_t first, int count, const Lanes<M> &lanes) const {
        store_lanes<ALIGNED>(data + first * stride, stride, count, lanes);
    }
};

#define FOR_EACH_ROW(row, count)                                                                \
    for (int64_t row = (blockIdx.x * (int64_t)blockDim.x + threadIdx.x) / GROUP; row < (count); \
         row += gridDim.x * (blockDim.x / GROUP))

template <class Input, class Output, class Scale, class Bias, class Statistic, bool CENTRED,
          int GROUP, int KEPT, bool ALIGNED>
DEVICE void normalize(const RowArguments &a) {
    typedef Math<Input> M;
    FOR_EACH_ROW(row, a.rows.count) {
        Row<Input, GROUP, KEPT, ALIGNED> input(a, row);
        RowOperand<Output, ALIGNED> output(a, a.output, row);
        RowOperand<Scale, ALIGNED> scale(a, a.scale, row);
        RowOperand<Bias, ALIGNED> bias(a, a.bias, row);
        M share = 1 / M(a.width);
        for (int64_t i = input.start; ALIGNED && row == 0 && i < a.width; i += GROUP * LANES) {
            if constexpr (is_present<Scale>) prefetch(scale.data + i);
            if constexpr (is_present<Bias>) prefetch(bias.data + i);
        }
        await_inputs();
        input.fetch();
        // Asked for now, so that they arrive while the sums are made.
        Lanes<Scale> scales[KEPT];
        Lanes<Bias> biases[KEPT];
        UNROLL for (int i = 0; i < KEPT; i++) {
            int64_t first = input.start + i * GROUP * LANES;
            scales[i] = scale.load(first, input.count(first));
            biases[i] = bias.load(first, input.count(first));
        }

        M mean = CENTRED ? input.fold(M(0), [](M x) { return x; }, Sum()) / M(a.width) : 0;
        M variance = share * input.fold(M(0), [&](M x) { return (x - mean) * (x - mean); }, Sum());
        M inverse = rsqrt(variance + a.epsilon);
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
            output.store(first, input.count(first), y);
        };
        int64_t first = input.start;
        UNROLL for (int i = 0; i < KEPT; i++, first += GROUP * LANES)
            finish(first, input.kept[i], scales[i], biases[i]);
#pragma unroll 1
        for (; input.IS_LONG && first < a.width; first += GROUP * LANES) {
            int count = input.count(first);
            finish(first, input.load(first), scale.load(first, count), bias.load(first, count));
        }
    }
}

template <class Input, class Output, bool LOGARITHM, int GROUP, int KEPT, bool ALIGNED>
DEVICE void softmax(const RowArguments &a) {
    typedef Math<Input> M;
    FOR_EACH_ROW(row, a.rows.count) {
        Row<Input, GROUP, KEPT, ALIGNED> input(a, row);
        RowOperand<Output, ALIGNED> output(a, a.output, row);
        await_inputs();
        input.fetch();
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
