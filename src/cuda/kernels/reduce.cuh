// Reductions. A reducer has a State that starts empty, takes in elements, merges and finishes.
#pragma once

#include "functions.cuh"

template <class T> DEVICE Math<T> extreme(bool highest) {
    if constexpr (is_real<T>) return highest ? INFINITY : -INFINITY;
    else if constexpr (is_same<T, bool>) return highest;
    else if constexpr (is_signed<T>) return T(~0ull >> (65 - 8 * sizeof(T))) ^ -T(!highest);
    else return highest ? T(~0ull) : 0;
}

// Integers are summed in 64 bits.
template <class T> DEVICE auto total_type() {
    if constexpr (is_real<T> || is_same<T, uint64_t>) return Math<T>();
    else return int64_t();
}

namespace reducer {

#define REDUCER(Name, start, term, merged, result)                               \
    template <class T> struct Name {                                             \
        typedef decltype(total_type<T>()) State;                                 \
        static DEVICE State empty() { return start; }                            \
        static DEVICE State take(State x, int64_t) { return term; }              \
        static DEVICE State merge(State a, State b) { return merged; }           \
        static DEVICE auto finish(State total, int64_t count) { return result; } \
    };

REDUCER(Sum, 0, x, a + b, total)
REDUCER(Mean, 0, x, a + b, is_real<T> || count ? total / State(count) : 0)
REDUCER(Prod, 1, x, a *b, total)
REDUCER(Max, extreme<T>(false), x, a > b || a != a ? a : b, total)
REDUCER(Min, extreme<T>(true), x, a < b || a != a ? a : b, total)
REDUCER(L1, 0, x < 0 ? -x : x, a + b, total)
REDUCER(SumSquare, 0, x *x, a + b, total)
REDUCER(RealL2, 0, x *x, a + b, sqrt(total))
REDUCER(RealLogSum, 0, x, a + b, log(total))

// These take integers as doubles.
template <class T> using Real = decltype(real(Math<T>()));
template <class T> using L2 = RealL2<Real<T>>;
template <class T> using LogSum = RealLogSum<Real<T>>;

// These two pass over NaN, and include zero.
REDUCER(Lowest, 0, x, b < a ? b : a, total)
REDUCER(Highest, 0, x, b > a ? b : a, total)

template <class T> struct LogSumExp {
    typedef Real<T> M;
    struct State {
        M peak, total; // The total is of exp(x - peak).
    };
    static DEVICE State empty() { return {-INFINITY, 0}; }
    static DEVICE State take(M x, int64_t) { return {x, 1}; }
    static DEVICE State merge(State a, State b) {
        State high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
        return {high.peak,
                high.total + low.total * (low.peak == high.peak ? 1 : exp(low.peak - high.peak))};
    }
    static DEVICE M finish(State state, int64_t) { return state.peak + log(state.total); }
};

template <class T, bool LARGEST, bool LAST> struct Position {
    struct State {
        Math<T> value;
        int64_t index;
    };
    static DEVICE State empty() { return {0, -1}; }
    static DEVICE State take(Math<T> x, int64_t index) { return {x, index}; }
    static DEVICE bool beats(Math<T> x, Math<T> y) {
        return x != x ? y == y : LARGEST ? x > y : x < y;
    }
    static DEVICE State merge(State a, State b) {
        if (b.index < 0 || (a.index >= 0 && beats(a.value, b.value))) return a;
        if (a.index < 0 || beats(b.value, a.value)) return b;
        return (a.index > b.index) == LAST ? a : b;
    }
    static DEVICE int64_t finish(State state, int64_t) { return state.index; }
};

} // namespace reducer

// With COMBINES it merges the states that a launch without it has left.
template <class R, class Input, class Output, bool COMBINES>
DEVICE void reduce(const ReduceArguments &a) {
    typedef typename R::State State;
    static_assert(sizeof(State) <= STATE_BYTES);
    __shared__ State partial[256];
    int each_block = blockDim.x / a.group, parts = COMBINES ? 1 : a.parts;
    int member = a.interleaved ? threadIdx.x / each_block : threadIdx.x % a.group;
    int slot = a.interleaved ? threadIdx.x % each_block : threadIdx.x / a.group;
    int64_t count = COMBINES ? a.parts : a.reduced.count, share = (count + parts - 1) / parts;
    int64_t rounds = (a.kept.count + each_block - 1) / each_block;
    await_inputs();
    for (int64_t task = blockIdx.x; task < rounds * parts; task += gridDim.x) {
        int64_t part = task, position = peel(part, rounds) * each_block + slot;
        int64_t end = position < a.kept.count ? lesser((part + 1) * share, count) : 0;
        const Input *input = locate<Input>(a.input, a.kept, position);
        State state = R::empty(), *states = (State *)a.states + position * a.parts;
        auto fold = [&](auto element) {
#pragma unroll 8
            for (int64_t i = part * share + member; i < end; i += a.group)
                state = R::merge(state, element(i));
        };
        int64_t stride = a.reduced_strides[0];
        if constexpr (COMBINES) fold([&](int64_t i) { return states[i]; });
        else if (a.reduced.rank == 1)
            fold([&](int64_t i) { return R::take(widen(input[i * stride]), i); });
        else
            fold([&](int64_t i) {
                return R::take(widen(input[offset_of(a.reduced, a.reduced_strides, i)]), i);
            });

        for (int distance = a.group / 2; distance > 0; distance /= 2) {
            partial[threadIdx.x] = state;
            __syncthreads();
            if (member < distance)
                state = R::merge(
                    state, partial[threadIdx.x + distance * (a.interleaved ? each_block : 1)]);
            __syncthreads();
        }
        if (member > 0 || position >= a.kept.count) continue;
        if (parts > 1) states[part] = state;
        else
            *locate<Output>(a.output, a.kept, position) =
                convert<Output>(R::finish(state, a.reduced.count));
    }
}

// Running totals, a warp for each line.
template <class R, class T> DEVICE void accumulate(const LineArguments &a) {
    typedef typename R::State State;
    int lane = threadIdx.x % 32, last = a.lines.rank;
    await_inputs();
    FOR_EACH(thread, 32 * a.lines.count) {
        const T *input = locate<T>(a.input, a.lines, thread / 32);
        T *output = locate<T>(a.output, a.lines, thread / 32);
        State carried = R::empty();
        for (int64_t i = lane; i - lane < a.length; i += 32) {
            int64_t from = i - a.exclusive;
            State state =
                from >= 0 && i < a.length ? widen(input[from * a.input.strides[last]]) : R::empty();
            UNROLL for (int distance = 1; distance < 32; distance *= 2) {
                State earlier = __shfl_sync(~0u, state, (lane - distance) & 31);
                if (lane >= distance) state = R::merge(earlier, state);
            }
            state = R::merge(carried, state);
            if (i < a.length) output[i * a.output.strides[last]] = convert<T>(state);
            carried = __shfl_sync(~0u, state, 31);
        }
    }
}

// A block for each span of a line. A bitonic network sorts runs of positions as long as the number
// wanted, and then keeps the better half of each pair of runs until one is left. A long line takes
// several launches, each with longer spans.
template <class T> DEVICE void top_elements(const LineArguments &a) {
    int last = a.lines.rank;
    unsigned run = 1, span = a.span, spans = a.padded / span;
    while (run < a.wanted) run *= 2;
    await_inputs();
    for (int64_t task = blockIdx.x; task < a.lines.count * spans; task += gridDim.x) {
        int64_t line = task / spans;
        const T *input = locate<T>(a.input, a.lines, line);
        unsigned *ranking = global<unsigned>(a.ranking) + task * span;
        auto precedes = [&](unsigned i, unsigned j) {
            if (i >= a.length || j >= a.length) return i < j;
            Math<T> x = widen(input[i * a.input.strides[last]]),
                    y = widen(input[j * a.input.strides[last]]);
            if (x == y || (x != x && y != y)) return i < j;
            return (x > y || x != x) == a.descending;
        };
        // In each stretch of `size` that starts at a multiple of `spacing`, orders i and i ^ flip.
        auto exchange = [&](unsigned spacing, unsigned size, unsigned distance, unsigned flip) {
            __syncthreads();
            for (unsigned pair = threadIdx.x; pair < span / spacing * (size / 2);
                 pair += blockDim.x) {
                unsigned within = pair % (size / 2), i = pair / (size / 2) * spacing +
                                                         within / distance * 2 * distance +
                                                         within % distance;
                unsigned first = ranking[i], second = ranking[i ^ flip];
                if (precedes(second, first)) ranking[i] = second, ranking[i ^ flip] = first;
            }
        };
        for (unsigned i = threadIdx.x; i < span && !a.merged; i += blockDim.x)
            ranking[i] = task % spans * span + i;
        for (unsigned size = 2; size <= run && !a.merged; size *= 2)
            for (unsigned distance = size / 2; distance > 0; distance /= 2)
                exchange(run, run, distance, distance == size / 2 ? size - 1 : distance);
        for (unsigned spacing = 2 * greater<unsigned>(run, a.merged); spacing <= span;
             spacing *= 2) {
            exchange(spacing, 2 * run, run, spacing / 2 | (run - 1));
            for (unsigned distance = run / 2; distance > 0; distance /= 2)
                exchange(spacing, run, distance, distance);
        }
        __syncthreads();
        for (int64_t i = threadIdx.x; i < a.wanted && spans == 1; i += blockDim.x) {
            if (a.output.data)
                locate<T>(a.output, a.lines, line)[i * a.output.strides[last]] =
                    input[ranking[i] * a.input.strides[last]];
            if (a.indices.data)
                locate<int64_t>(a.indices, a.lines, line)[i * a.indices.strides[last]] = ranking[i];
        }
    }
}
