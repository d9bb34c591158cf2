// Attention on tensor cores, for dense, aligned rows of at most Products::DEPTH elements. A block
// takes 64 queries, and the keys 64 at a time.
#pragma once

#include "attention.cuh"
#include "attention_products.cuh"

constexpr int TOKEN_TILE = 64;
typedef Fragment<TOKEN_TILE> TileScores;

template <class T> struct alignas(2 * sizeof(T)) Pair {
    T first, second;
};

// Rows from `end` on, and columns from `depth` on, become zeros.
template <int DEPTH, class Tile, class T>
DEVICE void fill_tile(Tile &tile, const Matrix<T> &matrix, int first, int end, int depth) {
    const int EACH = 16 / sizeof(T), PIECES = DEPTH / EACH;
    const int ACROSS = PIECES <= 4    ? 4
                       : PIECES <= 8  ? 8
                       : PIECES <= 16 ? 16
                                      : 32,
              SPACING = ATTENTION_THREADS / ACROSS;
    int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * EACH;
    int left = column < depth ? end - first - row : 0;
    const T *source = matrix.data + (first + row) * matrix.row_stride + column;
    if (column >= DEPTH) return;
    UNROLL for (int i = 0; i < TOKEN_TILE; i += SPACING, source += SPACING * matrix.row_stride)
        copy_start(tile.at(row + i, column), source, i < left);
}

// The bias for one of this thread's rows and a tile of keys.
template <class Bias>
DEVICE void load_bias(const Matrix<Bias> &bias, int row, int base, int keys,
                      Pair<Bias> (&pairs)[TOKEN_TILE / 8]) {
    const Bias *first = bias.at(row, base + TileScores::column(0));
    if (base + TOKEN_TILE <= keys && bias.stride == 1 &&
        uint64_t(first) % sizeof(Pair<Bias>) == 0) {
        UNROLL for (int i = 0; i < TOKEN_TILE / 8; i++) pairs[i] =
            *(const Pair<Bias> *)(first + 8 * i);
        return;
    }
    UNROLL for (int i = 0; i < TOKEN_TILE / 8; i++) {
        int key = base + TileScores::column(2 * i);
        pairs[i] = {*bias.at(row, lesser(key, keys - 1)), *bias.at(row, lesser(key + 1, keys - 1))};
    }
}

// The running softmax of one of this thread's rows.
struct RunningRow {
    float peak = -INFINITY, total = 0;

    // Turns the first COUNT scores into weights and the rest into zeros. Returns the factor for the
    // sums so far.
    template <int COUNT, bool IS_SCALED>
    DEVICE float weigh(TileScores &scores, int r, float exponent_scale) {
        float highest = peak;
        UNROLL for (int i = 0; i < COUNT; i++) highest = fmaxf(highest, scores(r, i));
        highest = across<4>(highest, [](float x, float y) { return fmaxf(x, y); });
        float zero = baseline(highest), factor = quick_exp2((peak - zero) * exponent_scale);
        peak = highest, total *= factor;
        UNROLL for (int i = 0; i < COUNT; i++) total += scores(r, i) =
            quick_exp2(IS_SCALED ? (scores(r, i) - zero) * exponent_scale
                                 : fmaf(scores(r, i), exponent_scale, -zero * exponent_scale));
        UNROLL for (int i = COUNT; i < TileScores::COUNT; i++) scores(r, i) = 0;
        return factor;
    }
};

// Each warp passes its results through its rows of a tile, so that it can write 16 bytes a thread.
template <int DEPTH, class Tile, class T>
DEVICE void write_through(Tile &tile, Fragment<DEPTH> &results, const Matrix<T> &output, int top,
                          int end, int depth) {
    const int EACH = 16 / sizeof(T), PIECES = DEPTH / EACH;
    UNROLL for (int r = 0; r < 2; r++) UNROLL for (int i = 0; i < results.COUNT; i += 2) *
        (Pair<T> *)tile.at(results.row(r), results.column(i)) = {convert<T>(results(r, i)),
                                                                 convert<T>(results(r, i + 1))};
    __syncwarp();
    UNROLL for (int i = 0; i < 16 * PIECES; i += 32) {
        int piece = i + threadIdx.x % 32, row = threadIdx.x / 32 * 16 + piece / PIECES,
            column = piece % PIECES * EACH;
        if (top + row < end && column < depth)
            *(uint4 *)(output.data + (top + row) * output.row_stride + column) =
                *(const uint4 *)tile.at(row, column);
    }
}

template <class Products, class Bias, class Output, bool CAPPED>
DEVICE void tiled_attention(const AttentionArguments &a) {
    typedef typename Products::T T;
    const int DEPTH = Products::DEPTH, FEW_KEYS = 16;
    struct Shared {
        typename Products::template Tile<TOKEN_TILE> queries, keys[2], values[2];
    } &shared = *(Shared *)(dynamic_shared() + -shared_address(dynamic_shared()) % 1024);
    int64_t item = blockIdx.x;
    int top = peel(item, (a.queries + TOKEN_TILE - 1) / TOKEN_TILE) * TOKEN_TILE;
    int bottom = lesser(top + TOKEN_TILE, a.queries) - 1, warp_top = top + threadIdx.x / 32 * 16;
    const Item<T, T, T, Bias, Output> matrices(a, item);
    // Plain scores are scaled on their way into the exponential, which saves a step for each.
    const bool IS_SCALED = CAPPED || is_present<Bias>;
    float scale = a.scale, exponent_scale = 1.44269504f * (IS_SCALED ? 1 : scale);
    await_inputs();

    Sight sight(a, item);
    int begin = sight.first(top), end = sight.end(bottom);
    auto fetch = [&](int base, int side) {
        fill_tile<DEPTH>(shared.keys[side], matrices.key, base, end, a.depth);
        fill_tile<DEPTH>(shared.values[side], matrices.value, base, end, a.value_depth);
    };
    if (begin < end) {
        fill_tile<DEPTH>(shared.queries, matrices.query, top, a.queries, a.depth);
        fetch(begin, 0);
    }
    copy_commit();

    Fragment<DEPTH> sums;
    RunningRow running[2];
    for (int base = begin, side = 0; base < end; base += TOKEN_TILE, side ^= 1) {
        if (base + TOKEN_TILE < end) fetch(base + TOKEN_TILE, side ^ 1);
        copy_commit();
        Pair<Bias> biases[2][TOKEN_TILE / 8];
        if constexpr (is_present<Bias>)
            UNROLL for (int r = 0; r < 2; r++) load_bias(
                matrices.bias, lesser(top + sums.row(r), bottom), base, a.keys, biases[r]);
        copy_wait<1>();
        Products::publish();
        __syncthreads();
        TileScores scores;
        Products::compare(scores, shared.queries, shared.keys[side]);
        Products::finish(scores);

        bool all_seen =
            base >= sight.first(warp_top + 15) && base + TOKEN_TILE <= sight.end(warp_top);
        auto weigh = [&]<int COUNT>(int r) {
            UNROLL for (int i = 0; i < COUNT; i++) {
                float &score = scores(r, i);
                if constexpr (IS_SCALED)
                    score = CAPPED ? capped(score * scale, a.softcap) : score * scale;
                if constexpr (is_present<Bias>)
                    score += widen(i % 2 ? biases[r][i / 2].second : biases[r][i / 2].first);
            }
            if (__builtin_expect(!all_seen, false)) {
                int row = top + scores.row(r), from = sight.first(row) - base - scores.column(0);
                unsigned seen = greater(sight.end(row) - sight.first(row), 0);
                UNROLL for (int i = 0; i < COUNT; i++) if (unsigned(i / 2 * 8 + i % 2 - from) >=
                                                           seen) scores(r, i) = -INFINITY;
            }
            float factor = running[r].weigh<COUNT, IS_SCALED>(scores, r, exponent_scale);
            UNROLL for (int i = 0; i < sums.COUNT; i++) sums(r, i) *= factor;
        };
        if (warp_top <= bottom && end - base > FEW_KEYS)
            UNROLL for (int r = 0; r < 2; r++) weigh.template operator()<TileScores::COUNT>(r);
        else if (warp_top <= bottom)
            UNROLL for (int r = 0; r < 2; r++) weigh.template operator()<FEW_KEYS / 4>(r);
        Products::weigh(sums, scores, shared.values[side]);
        Products::finish(sums);
        __syncthreads();
    }

    UNROLL for (int r = 0; r < 2; r++) {
        Normalizer normalize(a, sight, top + sums.row(r), across<4>(running[r].total, Sum()));
        UNROLL for (int i = 0; i < sums.COUNT; i++) sums(r, i) = normalize(sums(r, i));
    }
    if constexpr (is_same<Output, T>) {
        write_through(shared.queries, sums, matrices.output, top, a.queries, a.value_depth);
    } else {
        UNROLL for (int r = 0; r < 2; r++)
                UNROLL for (int i = 0; i < sums.COUNT; i += 2) if (top + sums.row(r) <= bottom &&
                                                                   sums.column(i) < a.value_depth) *
            (Pair<Output> *)matrices.output.at(top + sums.row(r), sums.column(i)) = {
            convert<Output>(sums(r, i)), convert<Output>(sums(r, i + 1))};
    }
}
