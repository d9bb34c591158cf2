// Convolutions with so little work for each pixel that they read the image straight into registers.
#pragma once

#include "patches.cuh"

// Finishes LANES neighbouring columns of one row. All rows are aligned.
template <class F>
DEVICE void finish_lanes(const Epilogue &e, int64_t row, int column, Lanes<float> sums) {
    Lanes<typename F::Bias> bias;
    Lanes<typename F::Residual> residual;
    if constexpr (is_present<typename F::Bias>)
        bias = load_aligned(global<typename F::Bias>(e.bias) + column, true);
    if constexpr (is_present<typename F::Residual>)
        residual = load_aligned(
            global<typename F::Residual>(e.residual) + row * e.residual_stride + column, true);
    UNROLL for (int i = 0; i < LANES; i++) sums.at[i] =
        F::apply(e, sums.at[i], bias.at[i], residual.at[i]);
    store_lanes<true>(global<typename F::Output>(e.output) + row * e.output_stride + column, 1,
                      LANES, sums);
}

// A thread takes LANES channels of STRIP neighbouring pixels, whose windows are WIDTH wide. With
// more than one, those are not dilated and are STRIDE apart. The channels are dense in all
// operands.
template <class Input, class Weight, class F, int WIDTH, int STRIP, int STRIDE>
DEVICE void depthwise(const DepthwiseArguments &arguments) {
    const int SPAN = (STRIP - 1) * STRIDE + WIDTH;
    const WindowArguments &a = arguments.window;
    const Slide down = a.axes[0], along = a.axes[1];
    const int sets = a.channels / LANES, strips = (along.output + STRIP - 1) / STRIP;
    await_inputs();
    FOR_EACH(task, a.images * down.output * strips * sets) {
        int64_t line = task;
        int channel = peel(line, sets) * LANES, x = peel(line, strips) * STRIP;
        int64_t image = line;
        int top = peel(image, down.output) * down.stride - down.pad_before,
            left = x * along.stride - along.pad_before;
        const Input *input = global<Input>(a.input.data) + image * a.input.strides[0] + channel;
        const Weight *weights = global<Weight>(a.weights.data) + channel;
        Lanes<float> sums[STRIP] = {};
#pragma unroll(STRIP == 1 && WIDTH <= 3 ? 3 : 1)
        for (int i = 0; i < down.kernel; i++) {
            int y = top + i * down.dilation;
            const Input *row = input + y * a.input.strides[2];
            Lanes<Input> pixels[SPAN];
            UNROLL for (int j = 0; j < SPAN; j++) {
                int column = left + j * (STRIP > 1 ? 1 : along.dilation);
                pixels[j] =
                    load_aligned(row + column * int64_t(sets * LANES),
                                 unsigned(y) < down.input && unsigned(column) < along.input);
            }
            UNROLL for (int j = 0; j < WIDTH; j++) {
                Lanes<Weight> factors =
                    load_aligned(weights + (i * WIDTH + j) * int64_t(sets * LANES), true);
                UNROLL for (int k = 0; k < STRIP * LANES; k++) sums[k / LANES].at[k % LANES] +=
                    widen(pixels[k / LANES * STRIDE + j].at[k % LANES]) *
                    widen(factors.at[k % LANES]);
            }
        }
        UNROLL for (int k = 0; k < STRIP; k++) if (x + k < along.output)
            finish_lanes<F>(arguments.epilogue, line * along.output + x + k, channel, sums[k]);
    }
}

// For a network's first layers, with a depth of at most 32 * STEPS. A block keeps the weights of 64
// columns in shared memory, and each warp makes tiles of 32 rows.
//
// A product may take its depth and its columns in any order. These are chosen so that a thread
// reads and writes LANES neighbours.
template <class T, class F, int STEPS> DEVICE void shallow_convolution(const ProductArguments &a) {
    const int TILE_ROWS = 32, TILE_COLUMNS = 64, PARTS = TILE_COLUMNS / 8;
    auto &weights = *(uint4(*)[STEPS][PARTS][32])dynamic_shared();
    int lane = threadIdx.x % 32, warps = blockDim.x / 32, left = blockIdx.y * TILE_COLUMNS;
    int rows = a.rows, columns = a.columns, own_k = lane % 4 * LANES;
    for (int i = threadIdx.x / 32; i < STEPS * PARTS; i += warps) {
        int k = i / PARTS * 32 + own_k, part = i % PARTS;
        int column = left + part / 4 * 32 + lane / 8 * LANES + part % 4 * 2 + lane / 4 % 2;
        bool valid = k < a.depth && column < columns;
        copy_start(&weights[i / PARTS][part][lane],
                   global<T>(a.weights) + (valid ? column * a.weight_stride + k : 0), valid);
    }
    copy_commit();
    copy_wait<0>();
    __syncthreads();
    const Epilogue e = a.epilogue;
    await_inputs();

    for (int top = (blockIdx.x * warps + threadIdx.x / 32) * TILE_ROWS; top < rows;
         top += gridDim.x * warps * TILE_ROWS) {
        PatchReader<T, 4, 8> reader(a, top + lane / 4);
        float sums[2][PARTS][4] = {};
        UNROLL for (int step = 0; step < STEPS; step++) {
            uint4 x[4];
            reader.visit(32 * step + own_k, [&](int i, const T *source, bool valid) {
                x[i] = valid ? *(const uint4 *)source : uint4{};
            });
            UNROLL for (int part = 0; part < PARTS; part++) {
                uint4 w = weights[step][part][lane];
                UNROLL for (int half = 0; half < 2; half++) {
                    uint4 upper = x[2 * half], lower = x[2 * half + 1];
                    warp_multiply<is_same<T, bfloat>>(
                        sums[half][part], {upper.x, lower.x, upper.y, lower.y}, w.x, w.y);
                    warp_multiply<is_same<T, bfloat>>(
                        sums[half][part], {upper.z, lower.z, upper.w, lower.w}, w.z, w.w);
                }
            }
        }
        UNROLL for (int i = 0; i < 4; i++) UNROLL for (int side = 0; side < 2; side++) {
            int row = top + 8 * i + lane / 4, column = left + 32 * side + own_k;
            Lanes<float> results;
            UNROLL for (int j = 0; j < LANES; j++) results.at[j] =
                sums[i / 2][4 * side + j / 2][i % 2 * 2 + j % 2];
            if (row < rows && column < columns) finish_lanes<F>(e, row, column, results);
        }
    }
}
