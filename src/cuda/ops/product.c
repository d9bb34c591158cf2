#include "cuda/ops/product.h"

#include "cuda/ops/tuning.h"
#include "ops/quantized.h"

enum { COLUMNS_PER_BLOCK = 4, PLAIN_TILE = 32, BYTE_TILE = 64 };

Label cuda_finish_type(const Product *product) {
    const Ending *ending = &product->ending;
    Label type = {""};
    cuda_spell(&type, "Finish<%s, %s, %s, function::%s, function::%s>", type_of(&product->output),
               type_of(&ending->bias), type_of(&ending->residual),
               function_names[ending->inner.function], function_names[ending->activation.function]);
    return type;
}

void cuda_link_epilogue(Binder *binder, Epilogue *epilogue, const Product *product) {
    const Ending *ending = &product->ending;
    *epilogue = (Epilogue){
        .output_stride = product->output.tensor.strides[0],
        .residual_stride = is_present(&ending->residual) ? ending->residual.tensor.strides[0] : 0,
        .alpha = ending->alpha,
        .functions = cuda_function_numbers(ending)};
    cuda_link(binder, &epilogue->output, &product->output);
    cuda_link(binder, &epilogue->bias, &ending->bias);
    cuda_link(binder, &epilogue->residual, &ending->residual);
}

void cuda_link_product(Binder *binder, ProductArguments *arguments, const Product *product,
                       const Patches *patches) {
    const Tensor *weights = &product->weights.tensor;
    *arguments = (ProductArguments){.input_stride = product->input.tensor.strides[0],
                                    .weight_stride = weights->strides[1],
                                    .rows = (int)product->output.tensor.dims[0],
                                    .columns = (int)weights->dims[1],
                                    .depth = (int)weights->dims[0]};
    if (patches) arguments->patches = *patches;
    cuda_link(binder, &arguments->input, &product->input);
    cuda_link(binder, &arguments->weights, &product->weights);
    cuda_link_epilogue(binder, &arguments->epilogue, product);
    binder_count_operations(binder, 2.0 * arguments->rows * (double)weights->count);
}

Geometry cuda_warp_per_column(int64_t columns) {
    return (Geometry){.blocks = {(unsigned)divide_up(columns, COLUMNS_PER_BLOCK)},
                      .threads = WARP * COLUMNS_PER_BLOCK};
}

// What Sard's own kernels need of the weights.
static bool has_packed_weights(const Product *product) {
    Operand by_column = product->weights;
    operand_move_axis_last(&by_column, 0);
    const Tensor *weights = &by_column.tensor;
    return cuda_is_constant(&by_column) && cuda_has_aligned_rows(&by_column) &&
           weights->dims[1] % LANES == 0 && weights->count > 0 &&
           maximum(weights->dims[0], weights->dims[1]) <= 1 << 20 &&
           (weights->type == SARD_FLOAT32 || type_is_16_bit(weights->type));
}

static void bind_few_rows(Binder *binder, const Product *product) {
    static const DeviceCode code = {"product.cuh", "few_rows_product", .checks = false};
    enum { BATCH_BYTES = 24 }; // For each lane of a set: 48 registers of weights.
    const Tensor *weights = &product->weights.tensor;
    Operand input = product->input;
    if (!cuda_has_aligned_rows(&input))
        input = cuda_arrange(binder, &input, input.tensor.type, NULL);
    int rows = (int)input.tensor.dims[0];
    int64_t sets = divide_up(weights->dims[0], (int64_t)WARP * LANES);
    int64_t batch =
        divide_up(sets, divide_up(sets, BATCH_BYTES / (int64_t)element_size(weights->type)));
    ProductArguments *arguments =
        CUDA_LAUNCH(binder, &code, cuda_warp_per_column(weights->dims[1]), ProductArguments,
                    "%s, %s, %s, %d, %d", type_of(&input), type_of(&product->weights),
                    cuda_finish_type(product).text, rows > 2 ? FEW_ROWS : rows, (int)batch);
    cuda_link_product(binder, arguments,
                      &(Product){input, product->weights, product->output, product->ending}, NULL);
}

static bool suits_byte_product(const Operand *a, Operand b) {
    operand_move_axis_last(&b, b.tensor.rank - 2);
    return type_in(a->tensor.type, TYPES_BYTE) && type_in(b.tensor.type, TYPES_BYTE) &&
           a->tensor.dims[a->tensor.rank - 1] % DEVICE_ALIGNMENT == 0 && cuda_has_aligned_rows(a) &&
           cuda_has_aligned_rows(&b);
}

void cuda_bind_plain_product(Binder *binder, Operand operands[PLAIN_OPERANDS]) {
    static const DeviceCode plain = {"product.cuh", "plain_product", .checks = false},
                            bytes = {"quantized.cuh", "byte_product", .checks = false};
    const Operand *output = &operands[PLAIN_OUTPUT], *a = &operands[PLAIN_A],
                  *b = &operands[PLAIN_B];
    bool has_bytes = output->tensor.type == SARD_INT32 && suits_byte_product(a, *b);
    int tile = has_bytes ? BYTE_TILE : PLAIN_TILE;
    Extent batch = operands_coalesce(operands, PLAIN_OPERANDS, 2);
    const int64_t *sizes = output->tensor.dims + batch.rank;
    int64_t tiles = batch.count * divide_up(sizes[0], tile) * divide_up(sizes[1], tile);
    PlainProductArguments *arguments =
        CUDA_LAUNCH(binder, has_bytes ? &bytes : &plain,
                    cuda_spread(binder, tiles, 1, has_bytes ? 4 * WARP : BLOCK_THREADS),
                    PlainProductArguments, "%s, %s, %s", type_of(a), type_of(b), type_of(output));
    *arguments = (PlainProductArguments){.batch = batch,
                                         .rows = sizes[0],
                                         .columns = sizes[1],
                                         .depth = a->tensor.dims[batch.rank + 1]};
    Strided *sites[] = {&arguments->a, &arguments->b, &arguments->a_zero, &arguments->b_zero};
    for (size_t i = 0; i < COUNT_OF(sites); i++)
        cuda_link_strided(binder, sites[i], &operands[PLAIN_A + i]);
    cuda_link(binder, &arguments->output, output);
    binder_count_operations(binder, 2.0 * (double)output->tensor.count * (double)arguments->depth);
}

bool cuda_has_own_ways(Binder *binder, ElementType type, int64_t rows, int64_t columns,
                       int64_t depth) {
    return binder_cuda(binder)->gpu->architecture == HOPPER && type_is_16_bit(type) &&
           rows <= 1 << 30 && maximum(columns, depth) <= 1 << 20;
}

bool cuda_bind_own_way(Binder *binder, const Product *product, const Patches *patches, Way way) {
    if (way == WAY_DIRECT) return cuda_bind_shallow(binder, product, patches);
    if (way != WAY_TILES) return cuda_bind_stream(binder, product, patches, way);
    cuda_bind_tiles(binder, product, patches);
    return true;
}

// The contest has a task if Sard's own kernels may take part.
static Status bind_one_way(Binder *binder, const Product *product, const Contest *contest, Way way,
                           bool *done, Error *error) {
    Product arranged = *product;
    if (way < WAY_TILES) {
        arranged.input = cuda_convert(binder, &product->input, contest->type);
        arranged.weights = cuda_convert(binder, &product->weights, contest->type);
        return cuda_bind_library_product(binder, &arranged, way, done, error);
    }
    if (!contest->task) return SARD_OK;
    if (product->input.tensor.type != contest->type || !cuda_has_aligned_rows(&product->input))
        arranged.input = cuda_arrange(binder, &product->input, contest->type, NULL);
    *done = cuda_bind_own_way(binder, &arranged, NULL, way);
    return SARD_OK;
}

static Status bind_fastest(Binder *binder, const Product *product, ElementType type, bool is_packed,
                           Error *error) {
    const Operand *output = &product->output;
    int last = output->tensor.rank - 1;
    Contest contest = {.bind = bind_one_way,
                       .library = LIBRARY_BLAS,
                       .usual = WAY_TILES,
                       .type = type,
                       .rows = count_before(&output->tensor, last),
                       .columns = output->tensor.dims[last],
                       .depth = product->input.tensor.dims[last]};
    if (is_packed && cuda_has_own_ways(binder, type, contest.rows, contest.columns, contest.depth))
        contest.task = product;
    cuda_spell(&contest.details, "%d %s", last, truth(contest.task));
    bool done;
    TRY(cuda_bind_fastest(binder, product, &contest, &done, error));
    if (done) return SARD_OK;
    Operand operands[PLAIN_OPERANDS] = {*output, cuda_convert(binder, &product->input, type),
                                        cuda_convert(binder, &product->weights, type)};
    cuda_bind_plain_product(binder, operands);
    if (!ending_is_empty(&product->ending))
        cuda_bind_ending(binder, output, &product->ending, output);
    return SARD_OK;
}

Status cuda_bind_batched_product(Binder *binder, const Product *product, ElementType type,
                                 Error *error) {
    return bind_fastest(binder, product, type, false, error);
}

Status cuda_bind_product(Binder *binder, const Product *product, ElementType type, Error *error) {
    bool is_packed = has_packed_weights(product);
    if (!is_packed || product->input.tensor.dims[0] > FEW_ROWS || binder_cuda(binder)->options.way)
        return bind_fastest(binder, product, type, is_packed, error);
    bind_few_rows(binder, product);
    return SARD_OK;
}
