// MatMul of doubles, with one matrix on the right.
#include "cpu/backend.h"
#include "ops/matmul.h"

enum { ROWS_IN_ITEM = 4 };

typedef struct {
    const DoubleKernels *kernels;
    DoubleProduct product;
    int64_t rows;
} Step;

static void multiply_share(const void *arguments, Share share) {
    const Step *step = arguments;
    step->kernels->multiply(&step->product, share.first * ROWS_IN_ITEM,
                            minimum(share.end * ROWS_IN_ITEM, step->rows));
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Step *step = arguments;
    cpu_parallel(context, divide_up(step->rows, ROWS_IN_ITEM),
                 step->product.depth * step->product.columns, multiply_share, step);
    return SARD_OK;
}

static Status bind(const BindCall *call, Error *error) {
    const MatMul *matmul = call->attributes;
    Binder *binder = call->binder;
    Operand left = call->inputs[MATMUL_A], right = call->inputs[MATMUL_B],
            *output = &call->outputs[0];
    int64_t columns = output->tensor.dims[output->tensor.rank - 1],
            rows = output->tensor.count / columns, stride;
    // Few rows do not repay turning the weights round.
    if (right.tensor.count == 0 || (matmul->transpose_b && rows < ROWS_IN_ITEM))
        return binder_use_reference(call, error);
    if (matmul->transpose_b) tensor_permute(&right.tensor, (int[]){1, 0});
    Order order = order_with_last(&left.tensor, ~0u);
    left = arrange_rows(binder, &left, &order, 1, &stride);
    right = binder_arrange(binder, &right, NULL);
    Operand bias = binder_arrange(binder, &call->inputs[MATMUL_BIAS], NULL);
    binder_allocate(binder, output, NULL);

    Step *step = BINDER_STEP(binder, "gemm of doubles", run, Step);
    *step = (Step){cpu_of(call)->kernels->doubles,
                   {.depth = right.tensor.dims[0],
                    .columns = columns,
                    .left_stride = stride,
                    .alpha = matmul->alpha},
                   rows};
    binder_link(binder, (void *)&step->product.left, &left);
    binder_link(binder, (void *)&step->product.right, &right);
    binder_link(binder, (void *)&step->product.bias, &bias);
    binder_link(binder, (void *)&step->product.output, output);
    binder_count_operations(binder, 2.0 * (double)rows * (double)right.tensor.count);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    return node->outputs[0]->shape.type == SARD_FLOAT64 &&
           node->inputs[MATMUL_B]->shape.rank == 2 && !node->inputs[MATMUL_RESIDUAL] &&
           ((const MatMul *)node->attributes)->activation.function == FUNCTION_IDENTITY;
}

const CpuOperator cpu_double_matmul[] = {{"MatMul", accepts, NULL, {bind}}, {0}};
