// Cross-entropy and its gradient, each in one pass over the logits. A block takes a row.
#pragma once

#include "attention.cuh"
#include "matrices.cuh"

// Whether the row counts towards the loss.
DEVICE bool is_counted(const EntropyArguments &a, int64_t label) {
    if (label == a.ignore_index) return false;
    if (label >= 0 && label < a.width) return true;
    if (threadIdx.x == 0) report_fault(a.site, label, a.width);
    return false;
}

template <int THREADS, class T> DEVICE float log_sum_of(const T *row, int64_t width) {
    float peak = -INFINITY, total = 0;
    each_set_of(row, width, [&](int64_t, int count, const Lanes<T> &lanes) {
        float x[LANES], old = peak;
        UNROLL for (int i = 0; i < LANES; i++) peak =
            fmaxf(peak, x[i] = i < count ? widen(lanes.at[i]) : -INFINITY);
        total *= quick_exp(old - baseline(peak));
        UNROLL for (int i = 0; i < LANES; i++) total += quick_exp(x[i] - baseline(peak));
    });
    float zero = baseline(across<THREADS>(peak, Largest()));
    return zero + logf(across<THREADS>(total * quick_exp(peak - zero), Sum()));
}

template <class T, class Loss, class Statistic, int THREADS>
DEVICE void cross_entropy(const EntropyArguments &a) {
    await_inputs();
    for (int64_t row = blockIdx.x; row < a.rows; row += gridDim.x) {
        const T *logits = row_of<T>(a.logits, row);
        int64_t label = global<int64_t>(a.labels)[row];
        bool counts = is_counted(a, label);
        // A fault may be reported late, so the loss shows it too.
        float chosen = counts ? widen(logits[label]) : label == a.ignore_index ? 0 : NAN;
        float log_sum = counts ? log_sum_of<THREADS>(logits, a.width) : 0;
        if (threadIdx.x > 0) continue;
        global<Statistic>(a.log_sum)[row] = convert<Statistic>(log_sum);
        global<Loss>(a.losses)[row] = convert<Loss>(log_sum - chosen);
    }
}

template <class T, class Output> DEVICE void cross_entropy_gradient(const EntropyArguments &a) {
    await_inputs();
    for (int64_t row = blockIdx.x; row < a.rows; row += gridDim.x) {
        int64_t label = global<int64_t>(a.labels)[row];
        float dloss = global<float>(a.losses)[row], log_sum = global<float>(a.log_sum)[row];
        bool counts = is_counted(a, label);
        auto differentiate = [&](int64_t first, const Lanes<T> &logits) {
            Lanes<float> slopes = {};
            int hot = lanes_before(label, first);
            if (counts)
                UNROLL for (int i = 0; i < LANES; i++) slopes.at[i] =
                    dloss * (quick_exp(widen(logits.at[i]) - log_sum) - (i == hot ? 1.f : 0.f));
            return slopes;
        };
        map_row(row_of<T>(a.logits, row), row_of<Output>(a.dlogits, row), a.width, differentiate);
    }
}
