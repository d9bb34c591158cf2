// Products and convolutions of 16-bit floats on Hopper, for sizes at which the time goes into
// waiting rather than arithmetic. A block makes one ROWS x COLUMNS tile, with four warps for each
// 64 rows. The blocks of a cluster (along z) share out the depth.
//
// The weights are constant, and are on their way before the kernel in front has finished. The depth
// is a multiple of LANES, and the rows of both matrices are aligned.
#pragma once

#include "patches.cuh"

// Copies the slices of a matrix: each thread its piece of COUNT rows that are SPACING apart. Eight
// threads share a row.
template <class T, int COUNT, int SPACING> struct MatrixReader {
    const T *rows[COUNT];
    int depth;

    DEVICE MatrixReader(void *data, int64_t stride, int first_row, int row_count, int depth)
        : depth(depth) {
        // Rows beyond the end repeat the last. Their results are dropped.
        UNROLL for (int i = 0; i < COUNT; i++) rows[i] =
            global<T>(data) + lesser(first_row + i * SPACING, row_count - 1) * stride;
    }
    DEVICE MatrixReader(const ProductArguments &a, int first_row)
        : MatrixReader(a.input, a.input_stride, first_row, a.rows, a.depth) {}

    DEVICE void copy(int k, char *target) const {
        UNROLL for (int i = 0; i < COUNT; i++) copy_start(target + i * SPACING * SLICE_BYTES,
                                                          rows[i] + (k < depth ? k : 0), k < depth);
    }
};

// Passes the sums through shared memory, so that each thread finishes neighbouring columns. Each
// block of a cluster finishes a share of the rows, whose sums the others send to it.
template <class F, int ROWS, int COLUMNS, int SPLITS, int THREADS> struct TileEnd {
    static constexpr int ACROSS = COLUMNS / LANES, SPACING = THREADS / ACROSS,
                         SHARE = ROWS / SPLITS;
    static constexpr int PASSES = (SHARE + SPACING - 1) / SPACING, PITCH = COLUMNS + 8;
    const Epilogue e;
    int own_row = threadIdx.x / ACROSS, own_column = threadIdx.x % ACROSS * LANES, row, row_end,
        column;
    Lanes<typename F::Bias> bias;
    Lanes<typename F::Residual> residual[PASSES];

    DEVICE TileEnd(const ProductArguments &a, int top, int left) : e(a.epilogue) {
        top += blockIdx.z * SHARE;
        row = top + own_row, column = left + own_column;
        row_end = column < a.columns ? lesser(top + SHARE, a.rows) : 0;
    }

    DEVICE void load() {
        if constexpr (is_present<typename F::Bias>)
            bias = load_aligned(global<typename F::Bias>(e.bias) + column, row < row_end);
        if constexpr (is_present<typename F::Residual>)
            UNROLL for (int i = 0; i < PASSES; i++) residual[i] =
                load_aligned(global<typename F::Residual>(e.residual) +
                                 (row + i * SPACING) * e.residual_stride + column,
                             row + i * SPACING < row_end);
    }

    static DEVICE void send(const float (&sums)[COLUMNS / 2], float *tile) {
        UNROLL for (int half = 0; half < 2; half++) {
            int from = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
            float *first = tile + (blockIdx.z * SHARE + from % SHARE) * PITCH + threadIdx.x % 4 * 2;
            if constexpr (SPLITS > 1) first = in_cluster(first, from / SHARE);
            UNROLL for (int i = 0; i < COLUMNS / 8; i++) *
                (float2 *)(first + 8 * i) = {sums[4 * i + 2 * half], sums[4 * i + 2 * half + 1]};
        }
    }

    template <bool ALIGNED> DEVICE void write(const float *tile, int columns) const {
        UNROLL for (int i = 0; i < PASSES; i++) if (row + i * SPACING < row_end) {
            Lanes<float> values = {};
            UNROLL for (int split = 0; split < SPLITS; split++) {
                Lanes<float> part = load_aligned(
                    tile + (split * SHARE + own_row + i * SPACING) * PITCH + own_column, true);
                UNROLL for (int j = 0; j < LANES; j++) values.at[j] += part.at[j];
            }
            UNROLL for (int j = 0; j < LANES; j++) values.at[j] =
                F::apply(e, values.at[j], bias.at[j], residual[i].at[j]);
            store_lanes<ALIGNED>(global<typename F::Output>(e.output) +
                                     (row + i * SPACING) * e.output_stride + column,
                                 1, lanes_before(columns, column), values);
        }
    }
};

// The first 2 * ROWS threads multiply, and COPIERS more feed them.
template <class T, template <class, int, int> class Reader, class F, int ROWS, int COLUMNS,
          int STAGES, int SPLITS, bool ALIGNED>
DEVICE void tiled_product(const ProductArguments &a) {
    const int COPIERS = 128, SPACING = COPIERS / 8, MULTIPLIERS = 2 * ROWS;
    __shared__ uint64_t barriers[2 * STAGES];
    Ring<ROWS, COLUMNS, STAGES> ring(barriers);
    // A lone block has finished with its stages by then, but not so the others of a cluster.
    float *tile = (float *)(SPLITS > 1 ? ring.end() : ring.stages);
    if (threadIdx.x < 2 * STAGES)
        barrier_create(barriers + threadIdx.x, threadIdx.x < STAGES ? COPIERS : MULTIPLIERS / 32);
    if constexpr (SPLITS > 1) cluster_meet();
    __syncthreads();

    // Blocks that run together share rows of the input, which is the larger matrix if any is large.
    int columns = a.columns;
    unsigned along = (columns + COLUMNS - 1) / COLUMNS;
    int top = blockIdx.x / along * ROWS, left = blockIdx.x % along * COLUMNS;
    int all = (a.depth + SLICE - 1) / SLICE, first = all * blockIdx.z / SPLITS;
    int slices = all * (blockIdx.z + 1) / SPLITS - first;
    TileEnd<F, ROWS, COLUMNS, SPLITS, MULTIPLIERS + COPIERS> end(a, top, left);

    if (__shfl_sync(~0u, threadIdx.x >= MULTIPLIERS, 0)) {
        int row = (threadIdx.x - MULTIPLIERS) / 8, piece = threadIdx.x % 8,
            k = first * SLICE + piece * LANES;
        int place = row * SLICE_BYTES + (piece ^ row % 8) * 16;
        MatrixReader<T, COLUMNS / SPACING, SPACING> weights(a.weights, a.weight_stride, left + row,
                                                            columns, a.depth);
        Reader<T, ROWS / SPACING, SPACING> input(a, top + row);
#pragma unroll 1
        for (int i = 0; i < lesser(slices, STAGES); i++)
            weights.copy(k + i * SLICE, ring.weights() + i * ring.STAGE_BYTES + place);
#pragma unroll 1
        for (int i = STAGES + piece; i < slices && top == 0; i += 8)
            for (const T *line : weights.rows) prefetch(line + (first + i) * SLICE);
        await_inputs();
#pragma unroll 1
        for (int i = 0; i < slices; i++, k += SLICE, ring.advance()) {
            if (i >= STAGES) {
                barrier_wait(ring.emptied + ring.stage, ring.lap ^ 1);
                weights.copy(k, ring.weights() + place);
            }
            input.copy(k, ring.input() + place);
            barrier_arrive_after_copies(ring.filled + ring.stage);
        }
        end.load();
    } else {
        float sums[COLUMNS / 2] = {};
        await_inputs();
        end.load();
#pragma unroll 1
        for (int i = 0, previous = 0; i < slices; i++, previous = ring.stage, ring.advance()) {
            barrier_wait(ring.filled + ring.stage, ring.lap);
            publish_copies();
            group_multiply<is_same<T, bfloat>, COLUMNS>(
                sums, ring.input() + threadIdx.x / 128 * 64 * SLICE_BYTES, ring.weights());
            group_multiply_wait<1>();
            if (i > 0 && threadIdx.x % 32 == 0) barrier_arrive(ring.emptied + previous);
        }
        group_multiply_finish(sums);
        if constexpr (SPLITS == 1) synchronize_some(1, MULTIPLIERS);
        end.send(sums, tile);
    }
    __syncwarp();
    if constexpr (SPLITS > 1) cluster_synchronize();
    else __syncthreads();
    end.template write<ALIGNED>(tile, columns);
}
