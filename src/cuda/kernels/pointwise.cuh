// Element-wise work over operands with any strides. The formula is generated, as a struct with a
// function `compute`.
#pragma once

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
        static DEVICE Lanes<Output> finish(const Arguments &a, const int64_t *, int count,
                                           const Loaded &...loaded) {
            Lanes<Output> result;
            UNROLL for (int i = 0; i < LANES; i++) result.at[i] = convert<Output>(
                Formula::compute(Checker{a.sweep.site, i < count}, loaded.at[i]...));
            return result;
        }
    };
    template <int NEXT, class First, class... Rest> struct Loader<NEXT, First, Rest...> {
        template <class... Loaded>
        static DEVICE Lanes<Output> finish(const Arguments &a, const int64_t *offsets, int count,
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
