// Large products and convolutions of 16-bit floats on Hopper. Each multiprocessor has one block,
// which makes tile after tile. One thread has the copy engine fill a ring of stages, and two groups
// of four warps multiply. Results and residuals pass through the copy engine too.
//
// Either the groups take turns, each with a tile of its own, so that one finishes its sums while
// the other has the tensor cores. Or they share a larger tile, which needs less traffic.
#pragma once

#include "ring.cuh"

// The ROWS x COLUMNS results of one group: in its registers, and then in panels of 64 columns.
template <class T, int ROWS, int COLUMNS> struct Results {
    static constexpr int PARTS = ROWS / 64, PANEL_BYTES = ROWS * SLICE_BYTES,
                         BYTES = COLUMNS / SLICE * PANEL_BYTES;
    float sums[PARTS][COLUMNS / 2];

    DEVICE Results(const T *bias, int left, int columns) {
        UNROLL for (int i = 0; i < COLUMNS / 8; i++) {
            int column = left + 8 * i + threadIdx.x % 4 * 2;
            unsigned pair = bias && column < columns ? *(const unsigned *)(bias + column) : 0;
            UNROLL for (int j = 0; j < 4 * PARTS; j++) sums[j / 4][4 * i + j % 4] =
                unpack(pair, j % 2);
        }
    }

    static DEVICE float unpack(unsigned pair, int side) {
        return widen(T{uint16_t(pair >> 16 * side)});
    }

    // Replaces the residual in the panels, if there is one, by the results.
    template <class Inner, class Activation>
    DEVICE void finish(char *panels, bool has_residual, FunctionNumbers numbers) const {
        int lane = threadIdx.x % 32;
        char *row = panels + (threadIdx.x % 128 / 32 * 16 + lane % 16) * SLICE_BYTES;
        UNROLL for (int part = 0; part < PARTS; part++)
            UNROLL for (int i = 0; i < COLUMNS / 16; i++) {
            char *place = row + part * 64 * SLICE_BYTES + i / 4 * PANEL_BYTES +
                          (i % 4 * 2 + lane / 16 ^ lane % 8) * 16;
            unsigned pairs[4] = {};
            if (has_residual) load_matrices<false>(pairs, place);
            UNROLL for (int j = 0; j < 4; j++) {
                auto result = [&](int side) {
                    float x = Inner::apply(sums[part][8 * i + 2 * j + side], numbers.inner[0],
                                           numbers.inner[1]);
                    return Activation::apply(x + unpack(pairs[j], side), numbers.activation[0],
                                             numbers.activation[1]);
                };
                pairs[j] = Element<T>::pack(result(0), result(1));
            }
            store_matrices(place, pairs);
        }
    }
};

// Asks for all slices of one tile.
template <class Stages>
DEVICE void request_tile(const StreamArguments &a, const Patches &p, Stages &ring, int top,
                         int left) {
    const char *maps = (const char *)a.maps;
    bool is_image = a.is_image;
    int line = top / p.output[1], image = line / p.output[0];
    int x = (top - line * p.output[1]) * p.stride[1] - p.pad[1],
        y = (line - image * p.output[0]) * p.stride[0] - p.pad[0];
    for (int down = 0, place = 0; down < p.kernel[0]; down++)
        for (int along = 0; along < p.kernel[1]; along++, place++)
#pragma unroll 1
            for (int channel = 0; channel < p.channels; channel += SLICE, ring.advance()) {
                uint64_t *filled = ring.filled + ring.stage;
                barrier_wait(ring.emptied + ring.stage, ring.lap ^ 1);
                barrier_expect(filled, ring.STAGE_BYTES);
                if (is_image)
                    patches_load(ring.input(), maps + MAP_INPUT * TENSOR_MAP_BYTES, filled, channel,
                                 x, y, image, along * p.dilation[1], down * p.dilation[0]);
                else
                    box_load(ring.input(), maps + MAP_INPUT * TENSOR_MAP_BYTES, filled, channel,
                             top);
                box_load(ring.weights(), maps + MAP_WEIGHTS * TENSOR_MAP_BYTES, filled, channel,
                         place, left);
            }
}

template <class T, class Inner, class Activation, int ROWS, int COLUMNS, int STAGES, bool SHARES>
DEVICE void streamed_product(const StreamArguments &a) {
    typedef Results<T, ROWS, COLUMNS> Sums;
    const int TILE_ROWS = SHARES ? 2 * ROWS : ROWS, GROUP = 128, WARPS = GROUP / 32;
    __shared__ uint64_t barriers[2 * STAGES], turns[2], panels_ready[2];
    Ring<TILE_ROWS, COLUMNS, STAGES> ring(barriers);
    const char *maps = (const char *)a.maps;
    if (threadIdx.x < 2 * STAGES)
        barrier_create(barriers + threadIdx.x, threadIdx.x < STAGES ? 1
                                               : SHARES             ? 2 * WARPS
                                                                    : WARPS);
    if (threadIdx.x < 2) {
        barrier_create(turns + threadIdx.x, WARPS);
        barrier_create(panels_ready + threadIdx.x, 1);
    }
    bool leads = threadIdx.x % GROUP == 0;
    if (leads)
        UNROLL for (int i = 0; i <= MAP_RESIDUAL; i++) map_acquire(maps + i * TENSOR_MAP_BYTES);
    publish_copies();
    __syncthreads();

    const Patches p = a.patches;
    int group = __shfl_sync(~0u, threadIdx.x / GROUP, 0), columns = a.columns;
    int along = (columns + COLUMNS - 1) / COLUMNS,
        tiles = (a.rows + TILE_ROWS - 1) / TILE_ROWS * along;
    int slices = p.kernel[0] * p.kernel[1] * ((p.channels + SLICE - 1) / SLICE);
    __builtin_assume(slices > 0); // Or else the compiler keeps the tensor cores waiting.
    await_inputs();
    if (group == 2) {
        for (int tile = blockIdx.x; leads && tile < tiles; tile += gridDim.x)
            request_tile(a, p, ring, tile / along * TILE_ROWS, tile % along * COLUMNS);
        return;
    }

    char *panels = ring.end() + group * Sums::BYTES;
    bool has_residual = a.has_residual;
    int own_top = SHARES ? group * ROWS : 0, lap = 0;
    if (!SHARES && group == 1) ring.skip(slices);
    for (int tile = blockIdx.x + (SHARES ? 0 : group * gridDim.x); tile < tiles;
         tile += (SHARES ? 1 : 2) * gridDim.x, lap ^= 1) {
        int top = tile / along * TILE_ROWS + own_top, left = tile % along * COLUMNS;
        Sums results(global<T>(a.bias), left, columns);
        if (!SHARES) barrier_wait(turns + group, lap ^ (group == 0));
        int previous = 0;
#pragma unroll 1
        for (int i = 0; i < slices; i++, previous = ring.stage, ring.advance()) {
            barrier_wait(ring.filled + ring.stage, ring.lap);
            UNROLL for (int part = 0; part < Sums::PARTS; part++)
                group_multiply<is_same<T, bfloat>, COLUMNS>(
                    results.sums[part], ring.input() + (own_top + 64 * part) * SLICE_BYTES,
                    ring.weights());
            // By now the last tile's results have most likely left the panels.
            if (leads && i == lesser(slices - 1, 2)) {
                box_stores_wait();
                barrier_expect(panels_ready + group, has_residual ? Sums::BYTES : 0);
                for (int j = 0; has_residual && j < COLUMNS / SLICE; j++)
                    box_load(panels + j * Sums::PANEL_BYTES, maps + MAP_RESIDUAL * TENSOR_MAP_BYTES,
                             panels_ready + group, left + j * SLICE, top);
            }
            __syncwarp();
            group_multiply_wait<Sums::PARTS>();
            if (i > 0 && threadIdx.x % 32 == 0) barrier_arrive(ring.emptied + previous);
        }
        if (!SHARES && threadIdx.x % 32 == 0) barrier_arrive(turns + !group);
        __syncwarp();
        UNROLL for (auto &sums : results.sums) group_multiply_finish(sums);
        if (threadIdx.x % 32 == 0) barrier_arrive(ring.emptied + previous);
        if (!SHARES) ring.skip(slices);

        barrier_wait(panels_ready + group, lap);
        __syncwarp();
        results.template finish<Inner, Activation>(panels, has_residual, a.functions);
        publish_copies();
        synchronize_some(1 + group, GROUP);
        for (int j = 0; leads && j < COLUMNS / SLICE; j++)
            box_store(maps + MAP_OUTPUT * TENSOR_MAP_BYTES, panels + j * Sums::PANEL_BYTES,
                      left + j * SLICE, top);
        __syncwarp();
    }
    if (leads) box_stores_wait();
}
