// Chooses tiles for tiled_product.cuh, by a model of its time on an H100.
#include "cuda/ops/product.h"

enum { COPIERS = 128, SLICE = 64, SLICE_BYTES = 128, FEWEST_STAGES = 3, LARGEST_CLUSTER = 8 };

typedef struct {
    int rows, columns, stages, splits;
} Tiling;

// Most have 96 KiB of stages, so that a block can start beside one of the kernel before.
static const Tiling tilings[] = {
    {64, 32, 8, 1}, {64, 64, 6, 1}, {64, 128, 4, 1}, {128, 64, 4, 1}, {128, 128, 4, 1}};

typedef struct {
    int64_t rows, columns, slices;
} Sizes;

static Sizes sizes_of(const Product *product, int64_t rows) {
    const Tensor *weights = &product->weights.tensor;
    return (Sizes){rows, weights->dims[1], divide_up(weights->dims[0], SLICE)};
}

// In the time that a multiprocessor takes to load one row of a slice. The numbers were fitted to
// timings of the layers of ResNet-50, BERT and ViT, where they choose within 15% of the best.
static double estimate(Sizes sizes, Tiling tiling, int multiprocessors) {
    const double per_result = 0.02, per_cluster = 600, per_split = 30;
    int64_t blocks = divide_up(sizes.rows, tiling.rows) * divide_up(sizes.columns, tiling.columns) *
                     tiling.splits;
    double each = (double)divide_up(sizes.slices, tiling.splits) * (tiling.rows + tiling.columns) +
                  per_result * tiling.rows * tiling.columns;
    if (tiling.splits == 1) return (double)divide_up(blocks, multiprocessors) * each;
    // Clusters cannot use every multiprocessor.
    return (double)divide_up(blocks, multiprocessors * 10 / 11) * each + per_cluster +
           per_split * tiling.splits;
}

static Tiling choose_tiling(Sizes sizes, int multiprocessors) {
    Tiling best = tilings[0];
    for (size_t i = 0; i < COUNT_OF(tilings); i++)
        for (Tiling tiling = tilings[i]; tiling.splits <= minimum(LARGEST_CLUSTER, sizes.slices);
             tiling.splits *= 2)
            if (estimate(sizes, tiling, multiprocessors) < estimate(sizes, best, multiprocessors))
                best = tiling;
    if (best.splits > 1) best.stages--;
    if (best.stages < FEWEST_STAGES || divide_up(sizes.slices, best.splits) <= FEWEST_STAGES)
        best.stages = FEWEST_STAGES;
    return best;
}

// The kernel reads whole sets of lanes of the bias and the residual.
static Operand with_whole_lanes(Binder *binder, const Operand *operand) {
    Tensor padded = operand->tensor;
    int last = padded.rank - 1;
    if (!is_present(operand) || (padded.dims[last] % LANES == 0 && cuda_has_aligned_rows(operand)))
        return *operand;
    padded.dims[last] = round_up(padded.dims[last], LANES);
    Operand copy = cuda_temporary(binder, padded.type, &padded, NULL);
    cuda_bind_padded_copy(binder, operand, &copy);
    return copy;
}

void cuda_bind_tiles(Binder *binder, const Product *given, const Patches *patches) {
    Product padded = *given, *product = &padded;
    padded.ending.bias = with_whole_lanes(binder, &given->ending.bias);
    padded.ending.residual = with_whole_lanes(binder, &given->ending.residual);
    static const DeviceCode code = {"tiled_product.cuh", "tiled_product", .checks = false};
    Sizes sizes = sizes_of(product, product->output.tensor.dims[0]);
    Tiling tiling = choose_tiling(sizes, binder_cuda(binder)->gpu->multiprocessors);
    int stage_bytes = tiling.stages * (tiling.rows + tiling.columns) * SLICE_BYTES;
    int sum_bytes = tiling.rows * (tiling.columns + 8) * (int)sizeof(float);
    bool is_aligned = sizes.columns % LANES == 0 && cuda_has_aligned_rows(&product->output);
    Geometry geometry = {
        .blocks = {(unsigned)(divide_up(sizes.rows, tiling.rows) *
                              divide_up(sizes.columns, tiling.columns)),
                   1, (unsigned)tiling.splits},
        .threads = (unsigned)(2 * tiling.rows + COPIERS),
        .shared_bytes =
            (unsigned)(stage_bytes + (tiling.splits > 1 ? sum_bytes : 0) + TILE_ALIGNMENT),
        .cluster = (unsigned)tiling.splits};
    ProductArguments *arguments =
        CUDA_LAUNCH(binder, &code, geometry, ProductArguments, "%s, %s, %s, %d, %d, %d, %d, %s",
                    type_of(&product->weights), patches ? "PatchReader" : "MatrixReader",
                    cuda_finish_type(product).text, tiling.rows, tiling.columns, tiling.stages,
                    tiling.splits, truth(is_aligned));
    cuda_link_product(binder, arguments, product, patches);
}
