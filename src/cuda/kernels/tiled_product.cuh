// Products and convolutions of 16-bit floats on Hopper, for sizes at which the time goes into
// waiting rather than arithmetic. A block makes one ROWS x COLUMNS tile, with four warps for each
// 64 rows. The blocks of a cluster (along z) share out the depth.
//
// The weights are constant, and are on their way before the kernel in front has finished. The depth
// is a multiple of LANES, and the rows of both matrices are aligned.
#pragma once

#include "product.cuh"

// The depth is taken in slices of 128 bytes a row. Eight threads copy one row's slice.
constexpr int SLICE = 64, SLICE_BYTES = 128;

// Copies the slices of a matrix: each thread its piece of COUNT rows that are SPACING apart.
template <class T, int COUNT, int SPACING> struct MatrixReader {
    const T *origin, *rows[COUNT];

    DEVICE MatrixReader(void *data, int64_t stride, int first_row, int row_count)
        : origin(global<T>(data)) {
        // Rows beyond the end repeat the last. Their results are dropped.
        UNROLL for (int i = 0; i < COUNT; i++) rows[i] =
            origin + lesser(first_row + i * SPACING, row_count - 1) * stride;
    }
    DEVICE MatrixReader(const ProductArguments &a, int first_row)
        : MatrixReader(a.input, a.input_stride, first_row, a.rows) {}

    DEVICE void copy(const ProductArguments &a, int k, char *target) const {
        bool valid = k < a.depth;
        UNROLL for (int i = 0; i < COUNT; i++)
            copy_start(target + i * SPACING * SLICE_BYTES, rows[i] + (valid ? k : 0), valid);
    }
};

// The same for the patches of an image, which has fewer than 2^31 elements.
template <class T, int COUNT, int SPACING> struct PatchReader {
    const T *origin;
    int corner[COUNT], top[COUNT], left[COUNT];
    int height, width, channels;
    float per_channels, per_width;

    DEVICE PatchReader(const ProductArguments &a, int first_row) : origin(global<T>(a.input)) {
        const Patches &p = a.patches;
        height = p.input[0], width = p.input[1], channels = p.channels;
        per_channels = 1.0f / channels, per_width = 1.0f / p.kernel[1];
        UNROLL for (int i = 0; i < COUNT; i++) {
            unsigned pixel = lesser(first_row + i * SPACING, a.rows - 1);
            unsigned line = pixel / p.output[1], image = line / p.output[0];
            top[i] = int(line - image * p.output[0]) * p.stride[0] - p.pad[0];
            left[i] = int(pixel - line * p.output[1]) * p.stride[1] - p.pad[1];
            corner[i] = ((image * height + top[i]) * width + left[i]) * channels;
        }
    }

    DEVICE void copy(const ProductArguments &a, int k, char *target) const {
        const Patches &p = a.patches;
        // These divisions are exact for any depth below 2^20.
        int place = int((k + 0.5f) * per_channels), line = int((place + 0.5f) * per_width);
        int y = line * p.dilation[0], x = (place - line * p.kernel[1]) * p.dilation[1];
        int shift = (y * width + x) * channels + k - place * channels;
        UNROLL for (int i = 0; i < COUNT; i++) {
            bool valid = k < a.depth && unsigned(top[i] + y) < unsigned(height) &&
                         unsigned(left[i] + x) < unsigned(width);
            copy_start(target + i * SPACING * SLICE_BYTES, origin + (valid ? corner[i] + shift : 0),
                       valid);
        }
    }
};

// Passes the sums through shared memory, so that each thread finishes neighbouring columns, and
// each block of a cluster its share of the rows.
template <class F, int ROWS, int COLUMNS> struct TileEnd {
    static constexpr int ACROSS = COLUMNS / LANES, SPACING = 2 * ROWS / ACROSS,
                         PASSES = ROWS / SPACING;
    static constexpr int PITCH = COLUMNS + 8;
    int tile_row, tile_column, row, column, row_end, count;
    Lanes<typename F::Bias> bias;
    Lanes<typename F::Residual> residual[PASSES];

    DEVICE TileEnd(const ProductArguments &a, int top, int left) {
        int share = ROWS / gridDim.z;
        tile_row = blockIdx.z * share + threadIdx.x / ACROSS,
        tile_column = threadIdx.x % ACROSS * LANES;
        row = top + tile_row, column = left + tile_column;
        row_end = lesser<int>(top + (blockIdx.z + 1) * share, a.rows);
        count = lanes_before(a.columns, column);
        const Epilogue &e = a.epilogue;
        if constexpr (is_present<typename F::Bias>)
            bias = load_lanes(global<typename F::Bias>(e.bias) + column, 1, count);
        if constexpr (is_present<typename F::Residual>)
            UNROLL for (int i = 0; i < PASSES; i++) if (row + i * SPACING < row_end) residual[i] =
                load_lanes(global<typename F::Residual>(e.residual) +
                               (row + i * SPACING) * e.residual_stride + column,
                           1, count);
    }

    static DEVICE Lanes<float> total(const float *local) {
        if (gridDim.z == 1) return load_aligned(local, true);
        Lanes<float> sums = {};
#pragma unroll 1
        for (int pair = 0; pair < gridDim.z; pair += 2) UNROLL for (int i = 0; i < 4; i++) {
                float4 part = cluster_load(local + i % 2 * 4, pair + i / 2);
                float *sum = sums.at + i % 2 * 4;
                sum[0] += part.x, sum[1] += part.y, sum[2] += part.z, sum[3] += part.w;
            }
        return sums;
    }

    DEVICE void write(const Epilogue &e, const float (&sums)[COLUMNS / 2], float *tile) const {
        float *own =
            tile + (threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4) * PITCH + threadIdx.x % 4 * 2;
        __syncthreads();
        UNROLL for (int i = 0; i < COLUMNS / 4; i++) *
            (float2 *)(own + i % 2 * 8 * PITCH + i / 2 * 8) = {sums[2 * i], sums[2 * i + 1]};
        if (gridDim.z > 1) cluster_synchronize();
        else __syncthreads();
        UNROLL for (int i = 0; i < PASSES; i++) if (row + i * SPACING < row_end) {
            Lanes<float> values = total(tile + (tile_row + i * SPACING) * PITCH + tile_column);
            UNROLL for (int j = 0; j < LANES; j++) values.at[j] =
                F::apply(e, values.at[j], bias.at[j], residual[i].at[j]);
            store_lanes(global<typename F::Output>(e.output) +
                            (row + i * SPACING) * e.output_stride + column,
                        1, count, values);
        }
        // No block may leave while another reads its memory.
        if (gridDim.z > 1) __syncwarp(), cluster_synchronize();
    }
};

template <class T, template <class, int, int> class Reader, class F, int ROWS, int COLUMNS,
          int STAGES>
DEVICE void tiled_product(const ProductArguments &a) {
    const int SPACING = 2 * ROWS / 8, INPUT_BYTES = ROWS * SLICE_BYTES;
    const int STAGE_BYTES = INPUT_BYTES + COLUMNS * SLICE_BYTES;
    char *stages = dynamic_shared();
    stages += -shared_address(stages) % 1024;
    // Blocks that run together share rows of the input, which is the larger matrix if any is large.
    unsigned along = (a.columns + COLUMNS - 1) / COLUMNS;
    int top = blockIdx.x / along * ROWS, left = blockIdx.x % along * COLUMNS;
    int all = (a.depth + SLICE - 1) / SLICE, first = all * blockIdx.z / gridDim.z;
    int slices = all * (blockIdx.z + 1) / gridDim.z - first;

    int own_row = threadIdx.x / 8, piece = threadIdx.x % 8, k = first * SLICE + piece * LANES;
    char *own = stages + own_row * SLICE_BYTES + (piece ^ own_row % 8) * 16;
    MatrixReader<T, COLUMNS / SPACING, SPACING> weights(a.weights, a.weight_stride, left + own_row,
                                                        a.columns);
    Reader<T, ROWS / SPACING, SPACING> input(a, top + own_row);
    for (int i = 0; i < lesser(slices, STAGES - 1); i++)
        weights.copy(a, k + i * SLICE, own + i * STAGE_BYTES + INPUT_BYTES);
    for (int i = STAGES - 1 + piece; i < slices && top == 0; i += 8)
        for (const T *row : weights.rows) prefetch(row + (first + i) * SLICE);
    await_inputs();
#pragma unroll 1
    for (int i = 0; i < STAGES - 1; i++) {
        if (i < slices) input.copy(a, k + i * SLICE, own + i * STAGE_BYTES);
        copy_commit();
    }
    TileEnd<F, ROWS, COLUMNS> end(a, top, left);

    float sums[COLUMNS / 2] = {};
#pragma unroll 1
    for (int i = 0, stage = 0, vacant = STAGES - 1; i < slices; i++) {
        copy_wait<STAGES - 2>();
        publish_copies();
        __syncthreads();
        const char *tiles = stages + stage * STAGE_BYTES;
        group_multiply<is_same<T, bfloat>, COLUMNS>(
            sums, tiles + threadIdx.x / 128 * 64 * SLICE_BYTES, tiles + INPUT_BYTES);
        if (int next = i + STAGES - 1; next < slices) {
            input.copy(a, k + next * SLICE, own + vacant * STAGE_BYTES);
            weights.copy(a, k + next * SLICE, own + vacant * STAGE_BYTES + INPUT_BYTES);
        }
        copy_commit();
        vacant = stage;
        stage = stage + 1 == STAGES ? 0 : stage + 1;
        group_multiply_wait(sums);
    }
    end.write(a.epilogue, sums, (float *)stages);
}
