// Chooses tiles for tiled_product.cuh, by a model of its time on an H100.
#include "cuda/ops/product.h"

#include <math.h>

enum {
    SLICE = 64,
    SLICE_BYTES = 128,
    TILE_ALIGNMENT = 1024,
    FEWEST_STAGES = 3,
    LARGEST_CLUSTER = 8
};

typedef struct {
    int rows, columns, stages, splits;
} Tiling;

// Each has about 96 KiB of stages, so that a block can start beside one of the kernel before.
static const Tiling tilings[] = {{64, 32, 8, 1}, {64, 64, 6, 1}, {128, 64, 4, 1}, {128, 128, 3, 1}};

typedef struct {
    int64_t rows, columns, slices;
} Sizes;

static Sizes sizes_of(const Product *product, int64_t rows) {
    const Tensor *weights = &product->weights.tensor;
    return (Sizes){rows, weights->dims[1], divide_up(weights->dims[0], SLICE)};
}

// In cycles. A multiprocessor's time goes into loading its blocks' slices and finishing their
// tiles.
static double estimate(Sizes sizes, Tiling tiling, int multiprocessors) {
    const double bytes_per_cycle = 40, per_result = 0.15, per_cluster = 1000;
    int64_t blocks = divide_up(sizes.rows, tiling.rows) * divide_up(sizes.columns, tiling.columns) *
                     tiling.splits;
    double loading = (double)divide_up(sizes.slices, tiling.splits) *
                     (tiling.rows + tiling.columns) * SLICE_BYTES / bytes_per_cycle;
    double finishing = per_result * tiling.rows * tiling.columns;
    return (double)divide_up(blocks, multiprocessors) * (loading + finishing) +
           (tiling.splits > 1 ? per_cluster : 0);
}

static Tiling choose_tiling(Sizes sizes, int multiprocessors) {
    Tiling best = tilings[0];
    for (size_t i = 0; i < COUNT_OF(tilings); i++)
        for (Tiling tiling = tilings[i]; tiling.splits <= minimum(LARGEST_CLUSTER, sizes.slices);
             tiling.splits *= 2)
            if (estimate(sizes, tiling, multiprocessors) < estimate(sizes, best, multiprocessors))
                best = tiling;
    if (divide_up(sizes.slices, best.splits) < FEWEST_STAGES) best.stages = FEWEST_STAGES;
    return best;
}

bool cuda_prefers_tiles(Binder *binder, ElementType type, int64_t rows, int64_t columns,
                        int64_t depth) {
    const CudaBackend *backend = binder_cuda(binder);
    if (backend->gpu->architecture != HOPPER || !type_is_16_bit(type) || rows > 1 << 30 ||
        maximum(columns, depth) > 1 << 20 || backend->options.libraries_only)
        return false;
    return 2.0 * (double)rows * (double)columns * (double)depth < 2e9;
}

void cuda_bind_tiles(Binder *binder, const Product *product, const Patches *patches) {
    static const DeviceCode code = {"tiled_product.cuh", "tiled_product", .checks = false};
    const Tensor *weights = &product->weights.tensor;
    Sizes sizes = sizes_of(product, product->output.tensor.dims[0]);
    Tiling tiling = choose_tiling(sizes, binder_cuda(binder)->gpu->multiprocessors);
    Geometry geometry = {
        .blocks = {(unsigned)(divide_up(sizes.rows, tiling.rows) *
                              divide_up(sizes.columns, tiling.columns)),
                   1, (unsigned)tiling.splits},
        .threads = (unsigned)(2 * tiling.rows),
        .shared_bytes = (unsigned)(tiling.stages * (tiling.rows + tiling.columns) * SLICE_BYTES +
                                   TILE_ALIGNMENT),
        .cluster = (unsigned)tiling.splits};
    ProductArguments *arguments =
        CUDA_LAUNCH(binder, &code, geometry, ProductArguments, "%s, %s, %s, %d, %d, %d",
                    type_of(&product->weights), patches ? "PatchReader" : "MatrixReader",
                    cuda_finish_type(product).text, tiling.rows, tiling.columns, tiling.stages);
    *arguments = (ProductArguments){.input_stride = product->input.tensor.strides[0],
                                    .weight_stride = weights->strides[1],
                                    .rows = (int)sizes.rows,
                                    .columns = (int)sizes.columns,
                                    .depth = (int)weights->dims[0]};
    if (patches) arguments->patches = *patches;
    cuda_link(binder, &arguments->input, &product->input);
    cuda_link(binder, &arguments->weights, &product->weights);
    cuda_link_epilogue(binder, &arguments->epilogue, product);
    binder_count_operations(binder, 2.0 * (double)sizes.rows * (double)weights->count);
}
