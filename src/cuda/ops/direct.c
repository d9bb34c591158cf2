// Binds direct.cuh.
#include "cuda/ops/product.h"

static bool has_aligned_ending(const Product *product) {
    const Operand *operands[] = {&product->output, &product->ending.bias,
                                 &product->ending.residual};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        if (is_present(operands[i]) && !cuda_has_aligned_rows(operands[i])) return false;
    return product->output.tensor.dims[1] % LANES == 0;
}

bool cuda_bind_shallow(Binder *binder, const Product *product, const Patches *patches) {
    static const DeviceCode code = {"direct.cuh", "shallow_convolution", .checks = false};
    enum { STEP = 32, MOST_STEPS = 13, TILE_COLUMNS = 64, THREADS = 128, RESIDENT = 3 };
    const Tensor *weights = &product->weights.tensor;
    int steps = (int)divide_up(weights->dims[0], STEP);
    int rows = (int)product->output.tensor.dims[0];
    // A matrix is an image of one column. With a whole slice of depth it has better ways.
    Patches column = {{rows, 1}, {rows, 1}, {1, 1},
                      {1, 1},    {1, 1},    .channels = (int)weights->dims[0]};
    bool suits = patches ? steps <= MOST_STEPS && weights->dims[1] <= 2 * TILE_COLUMNS
                         : weights->dims[0] < 2 * STEP && tensor_is_dense(&product->input.tensor) &&
                               product->input.tensor.count <= 1 << 30;
    if (!suits || !has_aligned_ending(product)) return false;
    Geometry geometry = {
        .blocks = {(unsigned)(RESIDENT * binder_cuda(binder)->gpu->multiprocessors),
                   (unsigned)divide_up(weights->dims[1], TILE_COLUMNS)},
        .threads = THREADS,
        .shared_bytes = (unsigned)(steps * STEP * TILE_COLUMNS * 2),
        .resident = RESIDENT};
    cuda_link_product(binder,
                      CUDA_LAUNCH(binder, &code, geometry, ProductArguments, "%s, %s, %d",
                                  type_of(&product->weights), cuda_finish_type(product).text,
                                  steps),
                      product, patches ? patches : &column);
    return true;
}

bool cuda_bind_depthwise(Binder *binder, const Product *product, const WindowArguments *window) {
    static const DeviceCode code = {"direct.cuh", "depthwise", .checks = false};
    enum { WIDEST = 15, WIDEST_IN_STRIPS = 7, STRIP = 4, ENOUGH_FOR_STRIPS = 1 << 19 };
    const Slide *along = &window->axes[1];
    int64_t count = product->output.tensor.count;
    if (!has_aligned_ending(product) || along->kernel > WIDEST || window->channels > INT32_MAX)
        return false;
    bool has_strips = count >= ENOUGH_FOR_STRIPS && along->dilation == 1 && along->stride <= 2 &&
                      along->kernel <= WIDEST_IN_STRIPS;
    int strip = has_strips ? STRIP / along->stride : 1;
    Geometry geometry =
        cuda_spread(binder, count / LANES / strip, BLOCK_THREADS / 2, BLOCK_THREADS / 2);
    geometry.resident = along->kernel > 3 ? 3 : 4;
    DepthwiseArguments *arguments = CUDA_LAUNCH(
        binder, &code, geometry, DepthwiseArguments, "%s, %s, %s, %d, %d, %d",
        type_of(&product->input), type_of(&product->weights), cuda_finish_type(product).text,
        along->kernel, strip, has_strips ? along->stride : 1);
    arguments->window = *window;
    cuda_link_strided(binder, &arguments->window.input, &product->input);
    cuda_link_strided(binder, &arguments->window.weights, &product->weights);
    cuda_link_epilogue(binder, &arguments->epilogue, product);
    binder_count_operations(binder, 2.0 * (double)product->output.tensor.dims[0] *
                                        (double)product->weights.tensor.count);
    return true;
}
