// Element-wise work over operands with any strides. The formula is generated, as a struct with a
// function `compute`.
#pragma once

#include "dropout.cuh"
#include "functions.cuh"

template <int INPUTS> struct PointwiseArguments {
    Sweep sweep;
    Strided operands[1 + INPUTS];
};

template <class Formula, class Output, class... Inputs> struct Pointwise {
    static constexpr int COUNT = 1 + sizeof...(Inputs);
    typedef PointwiseArguments<sizeof...(Inputs)> Arguments;

    // Loads one input's lanes after another, and then computes.
    template <int NEXT, class... Rest> struct Loader {
        template <class... Loaded>
        static DEVICE auto finish(const Arguments &a, const int64_t *, int count,
                                  const Loaded &...loaded) {
            Lanes<decltype(Formula::compute(Checker{a.sweep.site}, loaded.at[0]...))> result;
            UNROLL for (int i = 0; i < LANES; i++) result.at[i] = Formula::compute(
                Checker{a.sweep.site, i < count, a.sweep.numbers}, loaded.at[i]...);
            return result;
        }
    };
    template <int NEXT, class First, class... Rest> struct Loader<NEXT, First, Rest...> {
        template <class... Loaded>
        static DEVICE auto finish(const Arguments &a, const int64_t *offsets, int count,
                                  const Loaded &...loaded) {
            const Strided &input = a.operands[NEXT];
            Lanes<First> lanes = load_lanes(global<First>(input.data) + offsets[NEXT],
                                            input.strides[a.sweep.lane_axis], count);
            return Loader<NEXT + 1, Rest...>::finish(a, offsets, count, loaded..., lanes);
        }
    };

    static DEVICE void sweep(const Arguments &a) {
        int lane_axis = a.sweep.lane_axis;
        FOR_EACH(position, a.sweep.extent.count) {
            int64_t offsets[COUNT] = {};
            int64_t first = 0;
            unravel(a.sweep.extent, position, [&](int axis, int64_t index) {
                if (axis == lane_axis) first = index *= LANES;
                UNROLL for (int i = 0; i < COUNT; i++) offsets[i] +=
                    index * a.operands[i].strides[axis];
            });
            store_lanes(
                global<Output>(a.operands[0].data) + offsets[0], a.operands[0].strides[lane_axis],
                lanes_before(a.sweep.output_width, first),
                Loader<1, Inputs...>::finish(a, offsets, lanes_before(a.sweep.width, first)));
        }
    }
};

template <class Formula, class Output, class... Inputs>
DEVICE void pointwise(const PointwiseArguments<sizeof...(Inputs)> &a) {
    await_inputs();
    Pointwise<Formula, Output, Inputs...>::sweep(a);
}

constexpr int SETS = 2; // That each thread has on their way at once.

// Dense inputs. `load` passes SETS sets of lanes of each, `step` apart, to a function.
template <class... Inputs> struct Streams {
    DEVICE Streams(const Strided *) {}
    template <class Use, class... Loaded>
    DEVICE void load(int64_t, int64_t, int64_t, Use use, const Loaded &...loaded) const {
        use(loaded...);
    }
};
template <class First, class... Rest> struct Streams<First, Rest...> {
    const First *data;
    Streams<Rest...> rest;

    DEVICE Streams(const Strided *operands)
        : data(global<First>(operands->data)), rest(operands + 1) {}
    template <class Use, class... Loaded>
    DEVICE void load(int64_t first, int64_t step, int64_t count, Use use,
                     const Loaded &...loaded) const {
        Lanes<First> sets[SETS];
        UNROLL for (int i = 0; i < SETS; i++) sets[i] =
            load_aligned(data + (first + i * step) * LANES, first + i * step < count);
        rest.load(first, step, count, use, loaded..., sets);
    }
};

// An input that has one element for all positions.
template <class T> struct Single {};
template <class T, class... Rest> struct Streams<Single<T>, Rest...> {
    T value;
    Streams<Rest...> rest;

    DEVICE Streams(const Strided *operands)
        : value(*global<T>(operands->data)), rest(operands + 1) {}
    template <class Use, class... Loaded>
    DEVICE void load(int64_t first, int64_t step, int64_t count, Use use,
                     const Loaded &...loaded) const {
        Lanes<T> sets[SETS];
        UNROLL for (int i = 0; i < SETS * LANES; i++) sets[i / LANES].at[i % LANES] = value;
        rest.load(first, step, count, use, loaded..., sets);
    }
};

// Its rows have whole sets of lanes.
template <class... Rest> struct Streams<InlineMask, Rest...> {
    const InlineMask mask;
    uint64_t key;
    Streams<Rest...> rest;

    DEVICE Streams(const Strided *operands)
        : mask(*(const InlineMask *)operands), key(dropout_key(mask.dropout)), rest(operands + 1) {}
    template <class Use, class... Loaded>
    DEVICE void load(int64_t first, int64_t step, int64_t count, Use use,
                     const Loaded &...loaded) const {
        Lanes<bool> sets[SETS];
        UNROLL for (int i = 0; i < SETS; i++) {
            int64_t row = (first + i * step) * LANES, column = peel(row, mask.width);
            sets[i] = dropout_lanes(split_mix(key, row), column, mask.dropout.threshold);
        }
        rest.load(first, step, count, use, loaded..., sets);
    }
};

// The same for large operands that are all dense and aligned, which needs no index arithmetic.
template <class Formula, class Output, class... Inputs>
DEVICE void flat_pointwise(const PointwiseArguments<sizeof...(Inputs)> &a) {
    int64_t count = a.sweep.extent.count, step = gridDim.x * (int64_t)blockDim.x;
    Output *output = global<Output>(a.operands[0].data);
    await_inputs();
    const Streams<Inputs...> inputs(a.operands + 1);
    for (int64_t first = blockIdx.x * blockDim.x + threadIdx.x; first < count; first += SETS * step)
        inputs.load(first, step, count, [&](const auto &...loaded) {
            UNROLL for (int set = 0; set < SETS; set++) {
                bool live = first + set * step < count;
                Lanes<decltype(Formula::compute(Checker{a.sweep.site}, loaded[0].at[0]...))> result;
                UNROLL for (int i = 0; i < LANES; i++) result.at[i] = Formula::compute(
                    Checker{a.sweep.site, live, a.sweep.numbers}, loaded[set].at[i]...);
                store_lanes<true>(output + (first + set * step) * LANES, 1, live, result);
            }
        });
}

struct Copy {
    template <class T> static DEVICE T compute(Checker, T x) { return x; }
};

struct CopyPairArguments {
    PointwiseArguments<1> first, second;
};

// Two copies for the price of one launch, which is what a Concat mostly needs.
template <class Output, class First, class Second>
DEVICE void copy_pair(const CopyPairArguments &a) {
    await_inputs();
    if (blockIdx.y == 0) Pointwise<Copy, Output, First>::sweep(a.first);
    else Pointwise<Copy, Output, Second>::sweep(a.second);
}
