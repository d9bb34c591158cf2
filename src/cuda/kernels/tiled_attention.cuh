// Attention on tensor cores, for 16-bit floats in dense, aligned rows of at most DEPTH elements.
// Each warp takes 16 queries, and the block takes the keys 64 at a time.
#pragma once

#include "attention.cuh"

constexpr int KEY_TILE = 64;

// Rows in shared memory, padded so that eight of them lie in different banks.
template <class T, int DEPTH, int ROWS> struct Tile {
    T rows[ROWS][DEPTH + 8];

    // Rows from `end` on, and columns from `depth` on, become zeros.
    template <int THREADS>
    DEVICE void fill(const Matrix<T> &matrix, int first, int end, int depth) {
        const int ACROSS = DEPTH <= 32 ? 4 : DEPTH <= 64 ? 8 : 16, SPACING = THREADS / ACROSS;
        int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * LANES;
        int left = column < depth ? end - first - row : 0;
        const T *source = matrix.data + (first + row) * matrix.row_stride + column;
        if (column >= DEPTH) return;
        UNROLL for (int i = 0; i < ROWS; i += SPACING, source += SPACING * matrix.row_stride)
            copy_start(&rows[row + i][column], source, i < left);
    }
};

// In a fragment of 16 x 8 sums, element i of a thread is in its row i / 2, and this column plus i
// % 2.
DEVICE int fragment_column() { return threadIdx.x % 4 * 2; }

template <class T> struct alignas(2 * sizeof(T)) Pair {
    T first, second;
};

// The bias for one of this thread's rows and a tile of keys.
template <class Bias>
DEVICE void load_bias(const Matrix<Bias> &bias, int row, int base, int keys,
                      Pair<Bias> (&pairs)[KEY_TILE / 8]) {
    const Bias *first = bias.at(row, base + fragment_column());
    if (base + KEY_TILE <= keys && bias.stride == 1 && uint64_t(first) % sizeof(Pair<Bias>) == 0) {
        UNROLL for (int i = 0; i < KEY_TILE / 8; i++) pairs[i] =
            *(const Pair<Bias> *)(first + 8 * i);
        return;
    }
    UNROLL for (int i = 0; i < KEY_TILE / 8; i++) {
        int key = base + fragment_column() + 8 * i;
        pairs[i] = {*bias.at(row, lesser(key, keys - 1)), *bias.at(row, lesser(key + 1, keys - 1))};
    }
}

template <class T, class Bias, class Output, int DEPTH, int WARPS, bool CAPPED>
DEVICE void tiled_attention(const AttentionArguments &a) {
    const int THREADS = 32 * WARPS, QUERIES = 16 * WARPS;
    const bool BFLOAT = is_same<T, bfloat>;
    struct Shared {
        Tile<T, DEPTH, QUERIES> queries;
        Tile<T, DEPTH, KEY_TILE> keys[2], values[2];
    } &shared = *(Shared *)dynamic_shared();
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int64_t item = blockIdx.x;
    int top = peel(item, (a.queries + QUERIES - 1) / QUERIES) * QUERIES;
    int bottom = lesser(top + QUERIES, a.queries) - 1, warp_top = top + 16 * warp;
    const Item<T, T, T, Bias, Output> matrices(a, item);
    const Matrix<T> &query = matrices.query, &key = matrices.key, &value = matrices.value;
    const auto &bias = matrices.bias;
    const auto &output = matrices.output;
    int rows[2] = {warp_top + lane / 4, warp_top + lane / 4 + 8};
    // Plain scores are scaled on their way into the exponential, which saves a step for each.
    const bool IS_PLAIN = !CAPPED && !is_present<Bias>;
    float scale = a.scale, exponent_scale = 1.44269504f * (IS_PLAIN ? scale : 1);
    await_inputs();

    Sight sight(a, item);
    int begin = sight.first(top), end = sight.end(bottom);
    auto fetch = [&](int base, int side) {
        shared.keys[side].template fill<THREADS>(key, base, end, a.depth);
        shared.values[side].template fill<THREADS>(value, base, end, a.value_depth);
    };
    if (begin < end) {
        shared.queries.template fill<THREADS>(query, top, a.queries, a.depth);
        fetch(begin, 0);
    }
    copy_commit();

    unsigned queries[DEPTH / 16][4];
    float sums[DEPTH / 8][4] = {}, peaks[2] = {-INFINITY, -INFINITY}, totals[2] = {};
    for (int base = begin, side = 0; base < end; base += KEY_TILE, side ^= 1) {
        if (base > begin) __syncthreads();
        if (base + KEY_TILE < end) fetch(base + KEY_TILE, side ^ 1);
        copy_commit();
        Pair<Bias> biases[2][KEY_TILE / 8];
        if constexpr (is_present<Bias>)
            UNROLL for (int r = 0; r < 2; r++)
                load_bias(bias, lesser(rows[r], bottom), base, a.keys, biases[r]);
        copy_wait<1>();
        __syncthreads();
        if (warp_top > bottom) continue;
        if (base == begin)
            UNROLL for (int d = 0; d < DEPTH / 16; d++) load_matrices<false>(
                queries[d], &shared.queries.rows[16 * warp + lane % 16][16 * d + lane / 16 * 8]);

        float scores[KEY_TILE / 8][4] = {};
        bool is_short = end - base <= 16;
        UNROLL for (int k = 0; k < KEY_TILE / 16; k++) if (k == 0 || !is_short)
            UNROLL for (int d = 0; d < DEPTH / 16; d++) {
            unsigned keys[4];
            load_matrices<false>(keys, &shared.keys[side].rows[16 * k + lane / 16 * 8 + lane % 8]
                                                              [16 * d + lane / 8 % 2 * 8]);
            warp_multiply<BFLOAT>(scores[2 * k], queries[d], keys[0], keys[1]);
            warp_multiply<BFLOAT>(scores[2 * k + 1], queries[d], keys[2], keys[3]);
        }

        bool all_seen =
            base >= sight.first(warp_top + 15) && base + KEY_TILE <= sight.end(warp_top);
        UNROLL for (int r = 0; r < 2; r++) {
            UNROLL for (int i = 0; i < KEY_TILE / 4; i++) {
                float &score = scores[i / 2][2 * r + i % 2];
                if constexpr (!IS_PLAIN)
                    score = CAPPED ? capped(score * scale, a.softcap) : score * scale;
                if constexpr (is_present<Bias>)
                    score += widen(i % 2 ? biases[r][i / 2].second : biases[r][i / 2].first);
            }
            if (__builtin_expect(!all_seen, false)) {
                int from = sight.first(rows[r]) - base - fragment_column(),
                    seen = greater(sight.end(rows[r]) - sight.first(rows[r]), 0);
                UNROLL for (int i = 0; i < KEY_TILE / 4;
                            i++) if (unsigned(i / 2 * 8 + i % 2 - from) >= seen)
                    scores[i / 2][2 * r + i % 2] = -INFINITY;
            }
            float peak = peaks[r];
            UNROLL for (int i = 0; i < KEY_TILE / 4; i++) peak =
                fmaxf(peak, scores[i / 2][2 * r + i % 2]);
            peak = across<4>(peak, [](float x, float y) { return fmaxf(x, y); });
            float zero = baseline(peak), factor = quick_exp2((peaks[r] - zero) * exponent_scale);
            peaks[r] = peak, totals[r] *= factor;
            UNROLL for (int i = 0; i < DEPTH / 4; i++) sums[i / 2][2 * r + i % 2] *= factor;
            UNROLL for (int i = 0; i < KEY_TILE / 4; i++) {
                float &score = scores[i / 2][2 * r + i % 2];
                totals[r] += score =
                    quick_exp2(IS_PLAIN ? fmaf(score, exponent_scale, -zero * exponent_scale)
                                        : (score - zero) * exponent_scale);
            }
        }

        UNROLL for (int k = 0; k < KEY_TILE / 16; k++) if (k == 0 || !is_short) {
            unsigned weights[4], values[4];
            UNROLL for (int i = 0; i < 4; i++) weights[i] = Element<T>::pack(
                scores[2 * k + i / 2][i % 2 * 2], scores[2 * k + i / 2][i % 2 * 2 + 1]);
            UNROLL for (int d = 0; d < DEPTH / 16; d++) {
                load_matrices<true>(
                    values, &shared.values[side].rows[16 * k + lane % 16][16 * d + lane / 16 * 8]);
                warp_multiply<BFLOAT>(sums[2 * d], weights, values[0], values[1]);
                warp_multiply<BFLOAT>(sums[2 * d + 1], weights, values[2], values[3]);
            }
        }
    }

    UNROLL for (int r = 0; r < 2; r++) {
        Normalizer normalize(a, sight, rows[r], across<4>(totals[r], Sum()));
        int width = rows[r] <= bottom ? a.value_depth : 0;
        Output *first = output.data + rows[r] * output.row_stride + fragment_column();
        UNROLL for (int d = 0; d < DEPTH / 8; d++) if (8 * d < width) *
            (Pair<Output> *)(first + 8 * d) = {convert<Output>(normalize(sums[d][2 * r])),
                                               convert<Output>(normalize(sums[d][2 * r + 1]))};
    }
}
