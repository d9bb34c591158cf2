// Attention in one pass over the keys, with a running softmax. See ops/attention.h for its rules.
#pragma once

#include "common.cuh"

DEVICE float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }

// What scores are measured against. Minus infinity would make NaN of those that are equal to it.
DEVICE float baseline(float peak) { return peak == -INFINITY ? 0 : peak; }

// One matrix of an operand.
template <class T> struct Matrix {
    T *data = nullptr;
    int64_t row_stride = 0, stride = 0;

    DEVICE Matrix(const Strided &operand, const Extent &batch, int64_t item) {
        if constexpr (is_present<T>) {
            data = locate<T>(operand, batch, item);
            row_stride = operand.strides[batch.rank], stride = operand.strides[batch.rank + 1];
        }
    }
    DEVICE T *at(int row, int column) const { return data + row * row_stride + column * stride; }
};

// Which keys each query of one item sees: from first(query) up to, but without, end(query).
struct Sight {
    int64_t offset = 0, window;
    int length;
    bool causal;

    DEVICE Sight(const AttentionArguments &a, int64_t item)
        : window(a.window), length(a.keys), causal(a.causal) {
        const int64_t FAR = 1ll << 40; // Keeps the sums below from overflowing.
        if (a.offsets.data)
            offset = greater(lesser(*locate<int64_t>(a.offsets, a.batch, item), FAR), -FAR);
        if (a.lengths.data) length = within(*locate<int64_t>(a.lengths, a.batch, item));
    }
    DEVICE int within(int64_t key) const {
        return int(greater<int64_t>(lesser<int64_t>(key, length), 0));
    }
    DEVICE int first(int query) const {
        return window > 0 ? within(query + offset - window + 1) : 0;
    }
    DEVICE int end(int query) const { return causal ? within(query + offset + 1) : length; }
};

DEVICE float capped(float score, float cap) { return cap == 0 ? score : cap * tanh(score / cap); }

// A row's output, from the weighted sum of its values and the sum of its weights.
struct Normalizer {
    float factor, otherwise;
    bool sound;

    DEVICE Normalizer(const AttentionArguments &a, const Sight &sight, int query, float total)
        : factor(1 / total),
          otherwise(a.zero_nan_weights || sight.first(query) >= sight.end(query) ? 0 : NAN),
          sound(total > 0) {}
    DEVICE float operator()(float sum) const { return sound ? sum * factor : otherwise; }
};

// A running softmax over some of a row's keys, with SETS sets of lanes of its weighted values.
template <int SETS> struct Running {
    float peak = -INFINITY, total = 0;
    Lanes<float> sums[SETS] = {};

    // Afterwards the weights are relative to the larger of the two peaks.
    DEVICE void raise(float other) {
        other = fmaxf(peak, other);
        float factor = quick_exp(peak - baseline(other));
        peak = other, total *= factor;
        UNROLL for (int i = 0; i < SETS * LANES; i++) sums[i / LANES].at[i % LANES] *= factor;
    }

    DEVICE void merge_lanes(int distance) {
        raise(__shfl_xor_sync(~0u, peak, distance));
        total += __shfl_xor_sync(~0u, total, distance);
        UNROLL for (int i = 0; i < SETS * LANES; i++) {
            float &sum = sums[i / LANES].at[i % LANES];
            sum += __shfl_xor_sync(~0u, sum, distance);
        }
    }
};

// For any types and strides, without tensor cores; and the quickest way for a single query. A block
// takes QUERIES queries. GROUP threads share a key, and have KEYS keys on their way at once.
template <class Query, class Key, class Value, class Bias, class Output, int THREADS, int QUERIES,
          int GROUP, int SETS>
DEVICE void plain_attention(const AttentionArguments &a) {
    const int KEYS = SETS == 1 ? 4 : 1, GROUPS = THREADS / GROUP, WARPS = THREADS / 32,
              WIDTH = SETS * GROUP * LANES;
    __shared__ float peaks[WARPS][QUERIES], totals[WARPS][QUERIES], parts[WARPS][QUERIES][WIDTH];
    int start = threadIdx.x % GROUP * LANES, warp = threadIdx.x / 32;
    int64_t tiles = (a.queries + QUERIES - 1) / QUERIES;
    auto load = [&](const auto &matrix, int row, int set, int depth, bool wanted) {
        int column = start + set * GROUP * LANES;
        return load_lanes(matrix.at(row, column), matrix.stride,
                          wanted ? lanes_before(depth, column) : 0);
    };
    await_inputs();
    for (int64_t task = blockIdx.x; task < a.batch.count * tiles; task += gridDim.x) {
        int64_t item = task;
        int top = peel(item, tiles) * QUERIES, bottom = lesser(top + QUERIES, a.queries) - 1;
        Matrix<Query> query(a.query, a.batch, item);
        Matrix<Key> key(a.key, a.batch, item);
        Matrix<Value> value(a.value, a.batch, item);
        Matrix<Bias> bias(a.bias, a.batch, item);
        Sight sight(a, item);
        Lanes<Query> queries[QUERIES][SETS];
        Running<SETS> running[QUERIES];
        UNROLL for (int i = 0; i < QUERIES * SETS; i++) queries[i / SETS][i % SETS] =
            load(query, lesser(top + i / SETS, bottom), i % SETS, a.depth, true);

        for (int base = sight.first(top), end = sight.end(bottom); base < end;
             base += KEYS * GROUPS) {
            int first = base + threadIdx.x / GROUP;
            Lanes<Key> keys[KEYS][SETS];
            Lanes<Value> values[KEYS][SETS];
            UNROLL for (int i = 0; i < KEYS * SETS; i++) {
                int row = first + i / SETS * GROUPS;
                keys[i / SETS][i % SETS] = load(key, row, i % SETS, a.depth, row < end);
                values[i / SETS][i % SETS] = load(value, row, i % SETS, a.value_depth, row < end);
            }
            UNROLL for (int q = 0; q < QUERIES; q++) {
                int row = lesser(top + q, bottom), from = sight.first(row), to = sight.end(row);
                float scores[KEYS] = {}, peak = -INFINITY;
                bool seen[KEYS];
                UNROLL for (int k = 0; k < KEYS; k++) {
                    seen[k] = first + k * GROUPS >= from && first + k * GROUPS < to;
                    if constexpr (is_present<Bias>)
                        if (seen[k]) scores[k] = widen(*bias.at(row, first + k * GROUPS));
                }
                UNROLL for (int k = 0; k < KEYS; k++) {
                    float dot = 0;
                    UNROLL for (int i = 0; i < SETS * LANES; i++) dot +=
                        widen(queries[q][i / LANES].at[i % LANES]) *
                        widen(keys[k][i / LANES].at[i % LANES]);
                    scores[k] += capped(a.scale * across<GROUP>(dot, Sum()), a.softcap);
                    if (seen[k]) peak = fmaxf(peak, scores[k]);
                }
                Running<SETS> &run = running[q];
                run.raise(peak);
                UNROLL for (int k = 0; k < KEYS; k++) if (seen[k]) {
                    float weight = quick_exp(scores[k] - baseline(run.peak));
                    run.total += weight;
                    UNROLL for (int i = 0; i < SETS * LANES; i++) run.sums[i / LANES]
                        .at[i % LANES] += weight * widen(values[k][i / LANES].at[i % LANES]);
                }
            }
        }

        __syncthreads();
        UNROLL for (int q = 0; q < QUERIES; q++) {
            Running<SETS> &run = running[q];
            UNROLL for (int distance = GROUP; distance < 32; distance *= 2)
                run.merge_lanes(distance);
            if (threadIdx.x % 32 >= GROUP) continue;
            peaks[warp][q] = run.peak, totals[warp][q] = run.total;
            UNROLL for (int i = 0; i < SETS * LANES; i++)
                parts[warp][q][start + i / LANES * GROUP * LANES + i % LANES] =
                    run.sums[i / LANES].at[i % LANES];
        }
        __syncthreads();
        Matrix<Output> output(a.output, a.batch, item);
        for (int i = threadIdx.x; i < QUERIES * WIDTH; i += THREADS) {
            int q = i / WIDTH, column = i % WIDTH;
            if (top + q > bottom || column >= a.value_depth) continue;
            float peak = -INFINITY, total = 0, sum = 0;
            UNROLL for (int w = 0; w < WARPS; w++) peak = fmaxf(peak, peaks[w][q]);
            UNROLL for (int w = 0; w < WARPS; w++) {
                float factor = quick_exp(peaks[w][q] - baseline(peak));
                total += factor * totals[w][q], sum += factor * parts[w][q][column];
            }
            *output.at(top + q, column) =
                convert<Output>(Normalizer(a, sight, top + q, total)(sum));
        }
    }
}
