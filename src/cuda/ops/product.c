#include "cuda/ops/product.h"

enum { WARP = 32, COLUMNS_PER_BLOCK = 4, PLAIN_TILE = 32 };

Label cuda_finish_type(const Product *product) {
    const Ending *ending = &product->ending;
    Label type = {""};
    cuda_spell(&type, "Finish<%s, %s, %s, function::%s>", type_of(&product->output),
               type_of(&ending->bias), type_of(&ending->residual),
               function_names[ending->activation.function]);
    return type;
}

void cuda_link_epilogue(Binder *binder, Epilogue *epilogue, const Product *product) {
    const Ending *ending = &product->ending;
    *epilogue = (Epilogue){
        .output_stride = product->output.tensor.strides[0],
        .residual_stride = is_present(&ending->residual) ? ending->residual.tensor.strides[0] : 0,
        .alpha = ending->alpha,
        .activation_alpha = ending->activation.alpha,
        .activation_beta = ending->activation.beta};
    cuda_link(binder, &epilogue->output, &product->output);
    cuda_link(binder, &epilogue->bias, &ending->bias);
    cuda_link(binder, &epilogue->residual, &ending->residual);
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
    *arguments = (ProductArguments){.input_stride = input.tensor.strides[0],
                                    .weight_stride = weights->strides[1],
                                    .rows = rows,
                                    .columns = (int)weights->dims[1],
                                    .depth = (int)weights->dims[0]};
    cuda_link(binder, &arguments->input, &input);
    cuda_link(binder, &arguments->weights, &product->weights);
    cuda_link_epilogue(binder, &arguments->epilogue, product);
    binder_count_operations(binder, 2.0 * rows * (double)weights->count);
}

void cuda_bind_plain_product(Binder *binder, Operand operands[5]) {
    static const DeviceCode code = {"product.cuh", "plain_product", .checks = false};
    Operand ordered[] = {operands[4], operands[0], operands[1], operands[2], operands[3]};
    Extent batch = operands_coalesce(ordered, COUNT_OF(ordered), 2);
    const int64_t *sizes = ordered[0].tensor.dims + batch.rank;
    int64_t tiles = batch.count * divide_up(sizes[0], PLAIN_TILE) * divide_up(sizes[1], PLAIN_TILE);
    PlainProductArguments *arguments = CUDA_LAUNCH(
        binder, &code, cuda_spread(binder, tiles, 1, BLOCK_THREADS), PlainProductArguments,
        "%s, %s, %s", type_of(&operands[0]), type_of(&operands[1]), type_of(&operands[4]));
    *arguments = (PlainProductArguments){.batch = batch,
                                         .rows = sizes[0],
                                         .columns = sizes[1],
                                         .depth = ordered[1].tensor.dims[batch.rank + 1]};
    Strided *sites[] = {&arguments->a, &arguments->b, &arguments->a_zero, &arguments->b_zero};
    for (size_t i = 0; i < COUNT_OF(sites); i++)
        cuda_link_strided(binder, sites[i], &ordered[i + 1]);
    cuda_link(binder, &arguments->output, &ordered[0]);
    binder_count_operations(binder,
                            2.0 * (double)ordered[0].tensor.count * (double)arguments->depth);
}

Status cuda_bind_batched_product(Binder *binder, const Product *product, ElementType type,
                                 Error *error) {
    Product converted = *product;
    converted.input = cuda_convert(binder, &product->input, type);
    converted.weights = cuda_convert(binder, &product->weights, type);
    bool done;
    TRY(cuda_bind_library_product(binder, &converted, &done, error));
    if (done) return SARD_OK;
    const Operand *output = &product->output;
    cuda_bind_plain_product(binder,
                            (Operand[5]){converted.input, converted.weights, [4] = *output});
    if (!ending_is_empty(&product->ending))
        cuda_bind_ending(binder, output, &product->ending, output);
    return SARD_OK;
}

Status cuda_bind_product(Binder *binder, const Product *product, ElementType type, Error *error) {
    int64_t rows = product->input.tensor.dims[0];
    if (!has_packed_weights(product) || binder_cuda(binder)->options.libraries_only)
        return cuda_bind_batched_product(binder, product, type, error);
    if (rows <= FEW_ROWS) {
        bind_few_rows(binder, product);
        return SARD_OK;
    }
    if (!cuda_prefers_tiles(binder, type, rows, product->weights.tensor.dims[1],
                            product->weights.tensor.dims[0]))
        return cuda_bind_batched_product(binder, product, type, error);
    Product arranged = *product;
    if (product->input.tensor.type != type || !cuda_has_aligned_rows(&product->input))
        arranged.input = cuda_arrange(binder, &product->input, type, NULL);
    cuda_bind_tiles(binder, &arranged, NULL);
    return SARD_OK;
}
