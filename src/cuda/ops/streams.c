// Binds streamed_product.cuh.
#include "cuda/ops/product.h"

enum { SLICE_BYTES = 128, SHARED_BYTES = 224 << 10, MOST_STAGES = 8, THREADS = 2 * 128 + WARP };

// The rows and columns of each group of warps, and whether the two share a tile.
typedef struct {
    int rows, columns;
    bool shares;
} Grouping;

static const Grouping groupings[STREAM_WAYS] = {
    {128, 128, false}, {128, 64, false}, {64, 128, false}, {64, 192, true}, {64, 256, true}};

static bool suits_copy_engine(const Operand *operand, ElementType type) {
    const Tensor *tensor = &operand->tensor;
    return !is_present(operand) ||
           (tensor->type == type && cuda_has_aligned_rows(operand) &&
            tensor->dims[1] % LANES == 0 && tensor->strides[0] >= tensor->dims[1] &&
            tensor->count <= 1 << 30);
}

static TensorMap map_matrix(const Operand *matrix, int box_rows) {
    const Tensor *tensor = &matrix->tensor;
    return (TensorMap){.rank = 2,
                       .dims = {(uint64_t)tensor->dims[1], (uint64_t)tensor->dims[0]},
                       .byte_strides = {2 * (uint64_t)tensor->strides[0]},
                       .box_rows = (unsigned)box_rows};
}

static TensorMap map_weights(const Tensor *weights, int channels, int box_rows) {
    return (TensorMap){.rank = 3,
                       .dims = {(uint64_t)channels, (uint64_t)(weights->dims[0] / channels),
                                (uint64_t)weights->dims[1]},
                       .byte_strides = {2 * (uint64_t)channels, 2 * (uint64_t)weights->strides[1]},
                       .box_rows = (unsigned)box_rows};
}

// False if the windows are beyond what the copy engine can follow.
static bool map_image(const Tensor *image, const Patches *p, int box_rows, TensorMap *map) {
    enum { FARTHEST = 127, LONGEST_STEP = 8, FEWEST_ELEMENTS = 1 << 16 }; // Drivers get less wrong.
    *map = (TensorMap){.rank = MAP_AXES,
                       .dims = {(uint64_t)p->channels, (uint64_t)p->input[1], (uint64_t)p->input[0],
                                (uint64_t)image->dims[0]},
                       .box_rows = (unsigned)box_rows};
    for (int i = 0; i < MAP_AXES - 1; i++)
        map->byte_strides[i] = (i ? map->byte_strides[i - 1] : 2) * map->dims[i];
    bool suits = image->count >= FEWEST_ELEMENTS && p->channels >= BOX_WIDTH / 2;
    for (int i = 0; i < 2; i++) {
        int last = (p->output[i] - 1) * p->stride[i] - p->pad[i] - (p->input[i] - 1);
        map->first[1 - i] = -p->pad[i];
        map->last[1 - i] = last;
        map->steps[1 - i] = (unsigned)p->stride[i];
        suits &= maximum(maximum(p->pad[i], (p->kernel[i] - 1) * p->dilation[i]),
                         maximum(last, -last)) <= FARTHEST &&
                 p->stride[i] <= LONGEST_STEP;
    }
    return suits;
}

bool cuda_bind_stream(Binder *binder, const Product *product, const Patches *patches, Way way) {
    static const DeviceCode code = {"streamed_product.cuh", "streamed_product", .checks = false};
    const Grouping *grouping = &groupings[way - WAY_STREAM];
    const Tensor *weights = &product->weights.tensor;
    const Ending *ending = &product->ending;
    int tile_rows = grouping->rows * (1 + grouping->shares);
    if (ending->alpha != 1 || !suits_copy_engine(&product->output, weights->type) ||
        !suits_copy_engine(&ending->residual, weights->type) ||
        (!patches && !suits_copy_engine(&product->input, weights->type)))
        return false;
    Patches whole = {{1, 1}, {1, 1}, {1, 1}, .channels = (int)weights->dims[0]};
    Operand operands[] = {product->input, product->weights, product->output,
                          is_present(&ending->residual) ? ending->residual : product->output};
    TensorMap maps[] = {
        map_matrix(&operands[MAP_INPUT], tile_rows),
        map_weights(weights, (patches ? patches : &whole)->channels, grouping->columns),
        map_matrix(&operands[MAP_OUTPUT], grouping->rows),
        map_matrix(&operands[MAP_RESIDUAL], grouping->rows)};
    if (patches && !map_image(&product->input.tensor, patches, tile_rows, &maps[MAP_INPUT]))
        return false;

    Operand bias = cuda_arrange(binder, &ending->bias, weights->type, NULL);
    int panel_bytes = 2 * grouping->rows * grouping->columns * 2;
    int stage_bytes = (tile_rows + grouping->columns) * SLICE_BYTES;
    int stages = (int)minimum((SHARED_BYTES - panel_bytes) / stage_bytes, MOST_STAGES);
    Geometry geometry = {.blocks = {(unsigned)binder_cuda(binder)->gpu->multiprocessors},
                         .threads = THREADS,
                         .shared_bytes =
                             (unsigned)(stages * stage_bytes + panel_bytes + TILE_ALIGNMENT)};
    StreamArguments *arguments = CUDA_LAUNCH(
        binder, &code, geometry, StreamArguments, "%s, function::%s, function::%s, %d, %d, %d, %s",
        type_of(&product->weights), function_names[ending->inner.function],
        function_names[ending->activation.function], grouping->rows, grouping->columns, stages,
        truth(grouping->shares));
    *arguments = (StreamArguments){.rows = (int)product->output.tensor.dims[0],
                                   .columns = (int)weights->dims[1],
                                   .functions = cuda_function_numbers(ending),
                                   .is_image = patches != NULL,
                                   .has_residual = is_present(&ending->residual),
                                   .patches = patches ? *patches : whole};
    cuda_link(binder, &arguments->bias, &bias);
    cuda_link_maps(binder, maps, operands, COUNT_OF(maps));
    binder_count_operations(binder, 2.0 * arguments->rows * (double)weights->count);
    return true;
}
