// MatMul of doubles.
#include "cpu/backend.h"
#include "ops/matmul.h"

// Each block of rows packs the right-hand matrix for itself.
enum { BLOCK_ROWS = 64 };

typedef struct {
    const DoubleKernels *kernels;
    DoubleProduct product;              // The first of the batches.
    Tensor left_batches, right_batches; // Where each starts.
    int64_t blocks;                     // In each.
} Step;

static void multiply_blocks(const void *arguments, Share share) {
    const Step *step = arguments;
    for (int64_t i = share.first; i < share.end; i++) {
        DoubleProduct part = step->product;
        int64_t batch = i / step->blocks, row = i % step->blocks * BLOCK_ROWS;
        part.left += tensor_offset(&step->left_batches, batch) + row * part.left_stride;
        part.right += tensor_offset(&step->right_batches, batch);
        part.output += (batch * part.rows + row) * part.columns;
        part.rows = minimum(part.rows - row, BLOCK_ROWS);
        step->kernels->multiply(&part);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Step *step = arguments;
    const DoubleProduct *product = &step->product;
    cpu_parallel(context, step->left_batches.count * step->blocks,
                 minimum(product->rows, BLOCK_ROWS) * product->depth * product->columns / 4,
                 multiply_blocks, step);
    return SARD_OK;
}

static Tensor batches_of(Tensor matrices, const Tensor *product) {
    matrices.rank -= 2;
    tensor_broadcast(&matrices, product->rank - 2, product->dims);
    return matrices;
}

static Status bind(const BindCall *call, Error *error) {
    const MatMul *matmul = call->attributes;
    Binder *binder = call->binder;
    Operand left = call->inputs[MATMUL_A], *output = &call->outputs[0];
    const Tensor *right = &call->inputs[MATMUL_B].tensor;
    if (right->count == 0 || right->rank < 2 || (left.tensor.rank < 2 && right->rank > 2))
        return binder_use_reference(call, error);
    left = arrange_dense_axis(binder, &left, left.tensor.rank - 1);
    Operand bias = binder_arrange(binder, &call->inputs[MATMUL_BIAS], NULL);
    binder_allocate(binder, output, NULL);

    int down = right->rank - 2 + matmul->transpose_b,
        across = right->rank - 1 - matmul->transpose_b;
    // Batches that share one right-hand matrix are only more rows.
    Tensor product = output->tensor;
    int64_t depth = right->dims[down], as_rows[] = {left.tensor.count / depth, depth};
    if (right->rank == 2 && tensor_reshape(&left.tensor, 2, as_rows)) product.rank = 2;
    int64_t rows = left.tensor.dims[left.tensor.rank - 2];
    Step *step = BINDER_STEP(binder, "gemm of doubles", run, Step);
    *step = (Step){cpu_of(call)->kernels->doubles,
                   {.rows = rows,
                    .depth = depth,
                    .columns = right->dims[across],
                    .left_stride = left.tensor.strides[left.tensor.rank - 2],
                    .right_row_stride = right->strides[down],
                    .right_column_stride = right->strides[across],
                    .alpha = matmul->alpha},
                   batches_of(left.tensor, &product),
                   batches_of(*right, &product),
                   divide_up(rows, BLOCK_ROWS)};
    binder_link(binder, (void *)&step->product.left, &left);
    binder_link(binder, (void *)&step->product.right, &call->inputs[MATMUL_B]);
    binder_link(binder, (void *)&step->product.bias, &bias);
    binder_link(binder, (void *)&step->product.output, output);
    binder_count_operations(binder, 2.0 * (double)output->tensor.count * (double)depth);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    return node->outputs[0]->shape.type == SARD_FLOAT64 && !node->inputs[MATMUL_RESIDUAL] &&
           ((const MatMul *)node->attributes)->activation.function == FUNCTION_IDENTITY;
}

const CpuOperator cpu_double_matmul[] = {{"MatMul", accepts, NULL, {bind}}, {0}};
