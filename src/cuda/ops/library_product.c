// Hands a product to cuBLASLt, with as much of its ending as the library can fuse.
#include "cuda/blas.h"
#include "cuda/ops/matrices.h"
#include "cuda/ops/product.h"

// The last two axes are the matrix, and the one before them is the batch.
static bool describe_matrix(const Operand *operand, BlasMatrix *matrix) {
    const int64_t *dims = operand->tensor.dims, *strides = operand->tensor.strides;
    *matrix = (BlasMatrix){.batch_stride = dims[0] > 1 ? strides[0] : 0};
    for (int dense = 2; dense >= 1 && matrix->batch_stride >= 0; dense--) {
        int other = 3 - dense;
        matrix->is_transposed = dense == 1;
        matrix->pitch = dims[other] > 1 ? strides[other] : dims[dense];
        if ((dims[dense] == 1 || strides[dense] == 1) && matrix->pitch >= dims[dense] &&
            matrix->pitch <= INT32_MAX)
            return true;
    }
    return false;
}

// Gives the operand one batch axis, and a layout and an address that the library can use.
static Operand as_batch(Binder *binder, const Operand *operand, BlasMatrix *matrix) {
    const Tensor *tensor = &operand->tensor;
    int64_t dims[] = {count_before(tensor, tensor->rank - 2), tensor->dims[tensor->rank - 2],
                      tensor->dims[tensor->rank - 1]};
    Operand batch = cuda_reshape(binder, operand, 3, dims);
    if (!describe_matrix(&batch, matrix)) batch = binder_arrange(binder, &batch, NULL);
    batch = cuda_settle(binder, &batch);
    describe_matrix(&batch, matrix);
    return batch;
}

static bool fuses_activation(const Product *product, BlasProblem *problem) {
    Function function = product->ending.activation.function;
    // The library's tanh is only as exact as 16 bits need.
    if (function == FUNCTION_GELU_TANH && type_is_16_bit(product->output.tensor.type))
        problem->activation = BLAS_GELU_TANH;
    if (function == FUNCTION_RELU) problem->activation = BLAS_RELU;
    return problem->activation != BLAS_LINEAR;
}

// Moves what it can from the ending that is left into the problem and its operands.
static void fuse_ending(Binder *binder, const Product *product, BlasProblem *problem,
                        Operand *operands, Ending *left) {
    ElementType type = product->output.tensor.type;
    if (is_present(&left->bias)) {
        Operand bias = cuda_arrange(binder, &left->bias, type, NULL);
        operands[CALL_BIAS] = cuda_settle(binder, &bias);
        problem->has_bias = true;
        left->bias = (Operand){0};
    }
    const Tensor *residual = &left->residual.tensor;
    if (!left->inner.function && residual->type == type && tensor_is_dense(residual)) {
        operands[CALL_RESIDUAL] = as_batch(binder, &left->residual, &problem->residual);
        problem->has_residual = true;
        left->residual = (Operand){0};
    }
    if (!is_present(&left->residual) && fuses_activation(product, problem))
        left->activation.function = FUNCTION_IDENTITY;
}

// Rows that do not start aligned rule out the quick algorithms, so a large output with such rows is
// made with padding and then copied.
static Operand place_for_sum(Binder *binder, const Product *product) {
    const Tensor *output = &product->output.tensor;
    return cuda_wants_padded_rows(output) ? cuda_padded_temporary(binder, output) : product->output;
}

Status cuda_bind_library_product(Binder *binder, const Product *product, Way way, bool *done,
                                 Error *error) {
    const CudaBackend *backend = binder_cuda(binder);
    ElementType type = product->input.tensor.type, output_type = product->output.tensor.type;
    const Tensor *shape = &product->output.tensor;
    BlasProblem bare = {.type = type,
                        .output_type = output_type,
                        .tf32 = type == SARD_FLOAT32 && backend->options.tf32,
                        .batch = count_before(shape, shape->rank - 2),
                        .rows = shape->dims[shape->rank - 2],
                        .columns = shape->dims[shape->rank - 1],
                        .depth = product->input.tensor.dims[shape->rank - 1],
                        .alpha = product->ending.alpha,
                        .choice = way - WAY_LIBRARY};
    *done = false;
    if (!type_in(type, TYPES_FLOAT) || bare.depth == 0 ||
        maximum(maximum(bare.batch, bare.rows), maximum(bare.columns, bare.depth)) > INT32_MAX)
        return SARD_OK;
    Operand sum = place_for_sum(binder, product), operands[CALL_POINTERS] = {0};
    if (type == SARD_FLOAT32 && output_type != type)
        sum = cuda_temporary(binder, bare.output_type = type, shape, NULL);
    operands[CALL_INPUT] = as_batch(binder, &product->input, &bare.input);
    operands[CALL_WEIGHTS] = as_batch(binder, &product->weights, &bare.weights);
    operands[CALL_OUTPUT] = as_batch(binder, &sum, &bare.output);

    Ending unfused = product->ending;
    unfused.alpha = 1;
    Ending left = unfused;
    BlasProblem fused = bare;
    if (sum.tensor.type == output_type) fuse_ending(binder, product, &fused, operands, &left);
    const BlasPlan *plan;
    TRY(blas_plan(backend, &fused, &plan, error));
    if (!plan->is_supported) {
        left = unfused;
        operands[CALL_BIAS] = operands[CALL_RESIDUAL] = (Operand){0};
        TRY(blas_plan(backend, &bare, &plan, error));
        if (!plan->is_supported) return SARD_OK;
    }
    if (plan->workspace_size)
        operands[CALL_WORKSPACE] =
            binder_temporary(binder, SARD_UINT8, 1, (int64_t[]){(int64_t)plan->workspace_size});
    cuda_call_library(binder, "cuBLASLt", (LibraryCall){blas_enqueue, .plan = plan}, operands);
    binder_count_operations(binder, 2.0 * (double)shape->count * (double)bare.depth);
    if (!ending_is_empty(&left)) cuda_bind_ending(binder, &sum, &left, &product->output);
    else if (sum.region != product->output.region)
        cuda_bind_realigned(binder, &sum, &product->output);
    *done = true;
    return SARD_OK;
}
