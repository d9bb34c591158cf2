// The two products that attention and its gradients are made of, on three kinds of tensor core. A
// block has four warps, and each holds 16 rows of every result. With tiles of DEPTH columns:
//
//     compare(scores, held, tile):  scores = held @ transpose(tile)
//     weigh(sums, weights, tile):   sums += weights @ tile
//
// Either may only start the work, so its result is passed to `finish` before it is read.
#pragma once

#include "common.cuh"

constexpr int ATTENTION_THREADS = 128;

// One thread's part of a result: two neighbours out of every eight columns, in two rows.
template <int COLUMNS> struct Fragment {
    static constexpr int COUNT = COLUMNS / 4; // In each row.
    float at[COLUMNS / 8][4] = {};

    static DEVICE int row(int r) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * r; }
    static DEVICE int column(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }
    DEVICE float &operator()(int r, int i) { return at[i / 2][2 * r + i % 2]; }

    // Sixteen columns, as the left factor of a product.
    template <class T> DEVICE void pack(int step, unsigned (&words)[4]) const {
        UNROLL for (int i = 0; i < 4; i++) words[i] =
            Element<T>::pack(at[2 * step + i / 2][i % 2 * 2], at[2 * step + i / 2][i % 2 * 2 + 1]);
    }
};

// For 16-bit floats on any GPU, and for float32.
template <class Stored, int WIDTH> struct WarpProducts {
    typedef Stored T;
    static constexpr int DEPTH = WIDTH;
    static constexpr bool BFLOAT = is_same<T, bfloat>;

    // Padded so that eight rows lie in different banks.
    template <int ROWS> struct alignas(16) Tile {
        T rows[ROWS][DEPTH + 16 / sizeof(T)];
        DEVICE T *at(int row, int column) { return &rows[row][column]; }
    };

    static DEVICE void publish() {}
    template <int COLUMNS> static DEVICE void finish(Fragment<COLUMNS> &) {}

    // Three products of the factors' upper and lower bits are nearly as exact as one in float32.
    static DEVICE void multiply_floats(float (&sums)[4], const float (&a)[4], float b0, float b1) {
        auto upper = [](float x) { return __uint_as_float(__float_as_uint(x) & 0xFFFFE000); };
        float high[4], low[4];
        UNROLL for (int i = 0; i < 4; i++) high[i] = upper(a[i]), low[i] = a[i] - high[i];
        warp_multiply_tf32(sums, low, upper(b0), upper(b1));
        warp_multiply_tf32(sums, high, b0 - upper(b0), b1 - upper(b1));
        warp_multiply_tf32(sums, high, upper(b0), upper(b1));
    }

    template <int ROWS>
    static DEVICE void compare(Fragment<ROWS> &scores, Tile<64> &held, Tile<ROWS> &tile) {
        int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16;
        if constexpr (is_same<T, float>) {
#pragma unroll 2
            for (int d = lane % 4; d < DEPTH; d += 8) {
                float left[4];
                UNROLL for (int i = 0; i < 4; i++) left[i] =
                    *held.at(scores.row(i % 2), d + i / 2 * 4);
                UNROLL for (int n = 0; n < ROWS / 8; n++)
                    multiply_floats(scores.at[n], left, *tile.at(8 * n + lane / 4, d),
                                    *tile.at(8 * n + lane / 4, d + 4));
            }
        } else {
            UNROLL for (int d = 0; d < DEPTH; d += 16) {
                unsigned left[4], right[4];
                load_matrices<false>(left, held.at(top + lane % 16, d + lane / 16 * 8));
                UNROLL for (int n = 0; n < ROWS / 16; n++) {
                    load_matrices<false>(
                        right, tile.at(16 * n + lane / 16 * 8 + lane % 8, d + lane / 8 % 2 * 8));
                    warp_multiply<BFLOAT>(scores.at[2 * n], left, right[0], right[1]);
                    warp_multiply<BFLOAT>(scores.at[2 * n + 1], left, right[2], right[3]);
                }
            }
        }
    }

    template <int ROWS>
    static DEVICE void weigh(Fragment<DEPTH> &sums, Fragment<ROWS> &weights, Tile<ROWS> &tile) {
        int lane = threadIdx.x % 32;
        if constexpr (is_same<T, float>) {
            // The terms come in the order in which the threads already hold the weights.
            UNROLL for (int k = 0; k < ROWS / 8; k++) UNROLL for (int n = 0; n < DEPTH / 8; n++) {
                const float *left = weights.at[k];
                multiply_floats(sums.at[n], {left[0], left[2], left[1], left[3]},
                                *tile.at(weights.column(2 * k), 8 * n + lane / 4),
                                *tile.at(weights.column(2 * k + 1), 8 * n + lane / 4));
            }
        } else {
            UNROLL for (int k = 0; k < ROWS / 16; k++) {
                unsigned left[4], right[4];
                weights.template pack<T>(k, left);
                UNROLL for (int n = 0; n < DEPTH / 16; n++) {
                    load_matrices<true>(right, tile.at(16 * k + lane % 16, 16 * n + lane / 16 * 8));
                    warp_multiply<BFLOAT>(sums.at[2 * n], left, right[0], right[1]);
                    warp_multiply<BFLOAT>(sums.at[2 * n + 1], left, right[2], right[3]);
                }
            }
        }
    }
};

#if __CUDA_ARCH__ == 900
// For 16-bit floats on Hopper, in panels of 64 x 64.
template <class Stored, int WIDTH> struct GroupProducts {
    typedef Stored T;
    static constexpr int DEPTH = WIDTH;
    static constexpr bool BFLOAT = is_same<T, bfloat>;
    typedef float Panel[32];

    // Permuted as tile_descriptor says.
    template <int ROWS> struct Tile {
        T panels[DEPTH / 64][ROWS][64];
        DEVICE T *at(int row, int column) {
            return &panels[column / 64][row][column % 64 ^ row % 8 * 8];
        }
    };

    static DEVICE void publish() { publish_copies(); }
    template <int COLUMNS> static DEVICE void finish(Fragment<COLUMNS> &result) {
        group_multiply_finish((float (&)[COLUMNS / 2]) result.at);
    }

    static DEVICE void compare(Fragment<64> &scores, Tile<64> &held, Tile<64> &tile) {
        group_multiply_afresh<BFLOAT>((Panel &)scores.at, held.panels[0], tile.panels[0]);
        UNROLL for (int i = 1; i < DEPTH / 64; i++)
            group_multiply<BFLOAT, 64>((Panel &)scores.at, held.panels[i], tile.panels[i]);
    }

    static DEVICE void weigh(Fragment<DEPTH> &sums, Fragment<64> &weights, Tile<64> &tile) {
        unsigned left[4][4];
        UNROLL for (int k = 0; k < 4; k++) weights.template pack<T>(k, left[k]);
        hold_in_registers((unsigned (&)[16])left);
        hold_in_registers((float (&)[DEPTH / 2]) sums.at);
        UNROLL for (int i = 0; i < DEPTH / 64; i++)
            group_multiply_held<BFLOAT>((Panel &)sums.at[8 * i], left, tile.panels[i]);
    }
};
#endif
