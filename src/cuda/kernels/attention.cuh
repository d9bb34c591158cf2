// Attention in one pass over the keys, with a running softmax. See ops/attention.h for its rules.
#pragma once

#include "common.cuh"

DEVICE float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }

// What scores are measured against. Minus infinity would make NaN of those that are equal to it.
DEVICE float baseline(float peak) { return peak == -INFINITY ? 0 : peak; }

// One matrix of an operand.
template <class T> struct Matrix {
    T *data;
    int64_t row_stride, stride;

    DEVICE Matrix(const Strided &operand, int rank)
        : data(global<T>(operand.data)), row_stride(operand.strides[rank]),
          stride(operand.strides[rank + 1]) {}
    DEVICE T *at(int row, int column) const { return data + row * row_stride + column * stride; }
};

// The matrices of one item of the batch.
template <class Query, class Key, class Value, class Bias, class Output> struct Item {
    Matrix<Query> query;
    Matrix<Key> key;
    Matrix<Value> value;
    Matrix<Bias> bias;
    Matrix<Output> output;

    DEVICE Item(const AttentionArguments &a, int64_t item)
        : query(a.query, a.batch.rank), key(a.key, a.batch.rank), value(a.value, a.batch.rank),
          bias(a.bias, a.batch.rank), output(a.output, a.batch.rank) {
        unravel(a.batch, item, [&](int axis, int index) {
            query.data += index * a.query.strides[axis];
            key.data += index * a.key.strides[axis];
            value.data += index * a.value.strides[axis];
            bias.data += index * a.bias.strides[axis];
            output.data += index * a.output.strides[axis];
        });
    }
};

// Which keys each query of one item sees: from first(query) up to, but without, end(query).
struct Sight {
    static constexpr int FAR = 1 << 30; // Beyond any length, and too small to overflow.
    int behind = -FAR, ahead = FAR, length;

    DEVICE Sight(const AttentionArguments &a, int64_t item) : length(a.keys) {
        if (!(a.causal || a.window > 0 || a.lengths.data)) return;
        auto bounded = [](int64_t x, int64_t limit) { return greater(lesser(x, limit), -limit); };
        int64_t offset =
            a.offsets.data ? bounded(*locate<int64_t>(a.offsets, a.batch, item), 1ll << 60) : 0;
        if (a.lengths.data) length = bounded(*locate<int64_t>(a.lengths, a.batch, item), length);
        if (a.window > 0) behind = bounded(offset - a.window + 1, FAR);
        if (a.causal) ahead = bounded(offset + 1, FAR);
    }
    DEVICE int first(int query) const { return greater(lesser(query + behind, length), 0); }
    DEVICE int end(int query) const { return greater(lesser(query + ahead, length), 0); }
};

__noinline__ float capped(float score, float cap) { return cap * tanh(score / cap); }

// A row's output, from the weighted sum of its values and the sum of its weights.
struct Normalizer {
    float factor, otherwise;
    bool sound;

    DEVICE Normalizer(const AttentionArguments &a, const Sight &sight, int query, float total)
        : factor(__fdividef(1, total)),
          otherwise(a.zero_nan_weights || (a.zero_masked_rows && total == 0) ||
                            sight.first(query) >= sight.end(query)
                        ? 0
                        : NAN),
          sound(total > 0) {}
    DEVICE float operator()(float sum) const { return sound ? sum * factor : otherwise; }
};

// Turns dot products, which stand in the query's place, into weights. A warp takes a row.
template <class Bias, class Output> DEVICE void attention_weights(const AttentionArguments &a) {
    await_inputs();
    FOR_EACH(thread, 32 * a.batch.count * a.queries) {
        int64_t item = thread / 32;
        int row = peel(item, a.queries), lane = threadIdx.x % 32;
        const Item<float, float, float, Bias, Output> matrices(a, item);
        const Sight sight(a, item);
        int from = sight.first(row), to = sight.end(row);
        auto score = [&](int key) {
            float x = a.scale * *matrices.query.at(row, key);
            if (a.softcap != 0) x = capped(x, a.softcap);
            if constexpr (is_present<Bias>) x += widen(*matrices.bias.at(row, key));
            return x;
        };
        float peak = -INFINITY, total = 0;
        for (int key = from + lane; key < to; key += 32) peak = fmaxf(peak, score(key));
        float zero = baseline(across<32>(peak, Largest()));
        for (int key = from + lane; key < to; key += 32) total += quick_exp(score(key) - zero);
        const Normalizer normalize(a, sight, row, across<32>(total, Sum()));
        for (int key = lane; key < a.keys; key += 32) {
            float weight = key >= from && key < to ? quick_exp(score(key) - zero) : 0;
            *matrices.output.at(row, key) = convert<Output>(normalize(weight));
        }
    }
}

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

// One element of a row's output, as far as some of the keys tell it.
struct Share {
    float peak, total, sum;

    // Joins the shares that share_of(i) gives.
    template <int COUNT, class ShareOf> static DEVICE Share joined(ShareOf share_of) {
        Share all = {-INFINITY};
        UNROLL for (int i = 0; i < COUNT; i++) all.peak = fmaxf(all.peak, share_of(i).peak);
        UNROLL for (int i = 0; i < COUNT; i++) {
            Share share = share_of(i);
            float factor = quick_exp(share.peak - baseline(all.peak));
            all.total += factor * share.total, all.sum += factor * share.sum;
        }
        return all;
    }
};

// Gives the first block of a cluster what all have, for each of its first WIDTH threads.
template <int SPLITS, int WIDTH> DEVICE Share join_cluster(Share own) {
#if __CUDA_ARCH__ == 900
    __shared__ Share shares[SPLITS][WIDTH];
    cluster_synchronize();
    if (threadIdx.x < WIDTH) *(Share *)in_cluster(&shares[blockIdx.z][threadIdx.x].peak, 0) = own;
    cluster_synchronize();
    if (threadIdx.x < WIDTH && blockIdx.z == 0)
        return Share::joined<SPLITS>([&](int i) { return shares[i][threadIdx.x]; });
#endif
    return own;
}

// For any types and strides, without tensor cores; and the quickest way for a single query. A block
// takes QUERIES queries. GROUP threads share a key, and have KEYS keys on their way at once. The
// SPLITS blocks of a cluster take turns at the keys.
template <class Query, class Key, class Value, class Bias, class Output, int THREADS, int QUERIES,
          int GROUP, int SETS, bool ALIGNED, int SPLITS>
DEVICE void plain_attention(const AttentionArguments &a) {
    const int KEYS = SETS == 1 ? 4 : 1, GROUPS = THREADS / GROUP, WARPS = THREADS / 32,
              WIDTH = SETS * GROUP * LANES;
    __shared__ float peaks[WARPS][QUERIES], totals[WARPS][QUERIES], parts[WARPS][QUERIES][WIDTH];
    int start = threadIdx.x % GROUP * LANES, warp = threadIdx.x / 32;
    int64_t tiles = (a.queries + QUERIES - 1) / QUERIES;
    auto load = [&](const auto &matrix, int row, int set, int depth, bool wanted) {
        int column = start + set * GROUP * LANES;
        return load_lanes<ALIGNED>(matrix.at(row, column), matrix.stride,
                                   wanted ? lanes_before(depth, column) : 0);
    };
    for (int64_t task = blockIdx.x; task < a.batch.count * tiles; task += gridDim.x) {
        int64_t item = task;
        int top = peel(item, tiles) * QUERIES, bottom = lesser(top + QUERIES, a.queries) - 1;
        const Item<Query, Key, Value, Bias, Output> matrices(a, item);
        const auto &query = matrices.query;
        const auto &key = matrices.key;
        const auto &value = matrices.value;
        const auto &bias = matrices.bias;
        const auto &output = matrices.output;
        await_inputs();
        Sight sight(a, item);
        Lanes<Query> queries[QUERIES][SETS];
        Running<SETS> running[QUERIES];
        UNROLL for (int i = 0; i < QUERIES * SETS; i++) queries[i / SETS][i % SETS] =
            load(query, lesser(top + i / SETS, bottom), i % SETS, a.depth, true);

        for (int base = sight.first(top) + blockIdx.z * KEYS * GROUPS, end = sight.end(bottom);
             base < end; base += SPLITS * KEYS * GROUPS) {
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
                    dot = a.scale * across<GROUP>(dot, Sum());
                    scores[k] += a.softcap == 0 ? dot : capped(dot, a.softcap);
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
        static_assert(SPLITS == 1 || (QUERIES == 1 && WIDTH <= THREADS));
        for (int i = threadIdx.x; i < (SPLITS > 1 ? THREADS : QUERIES * WIDTH); i += THREADS) {
            int q = i / WIDTH, column = i % WIDTH;
            bool is_wanted = q < QUERIES && top + q <= bottom && column < a.value_depth;
            Share share = {};
            if (is_wanted)
                share = Share::joined<WARPS>(
                    [&](int w) { return Share{peaks[w][q], totals[w][q], parts[w][q][column]}; });
            if constexpr (SPLITS > 1) share = join_cluster<SPLITS, WIDTH>(share);
            if (is_wanted && blockIdx.z == 0)
                *output.at(top + q, column) =
                    convert<Output>(Normalizer(a, sight, top + q, share.total)(share.sum));
        }
    }
}
