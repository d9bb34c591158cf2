// MatMul, as a product of matrices where it can be one.
#include "cuda/ops/product.h"
#include "ops/quantized.h"

// Gives both factors two last axes, [rows, depth] and [depth, columns], and returns the same for
// the product, with the batch that they broadcast to.
static Tensor as_matrices(const MatMul *matmul, Operand *a, Operand *b) {
    if (a->tensor.rank == 1) operand_insert_axis(a, 0, 1, 0);
    if (b->tensor.rank == 1) operand_insert_axis(b, 1, 1, 0);
    else if (matmul->transpose_b) operand_move_axis_last(b, b->tensor.rank - 2);
    return matmul_product(&(MatMul){0}, &a->tensor, &b->tensor);
}

static Operand with_batch(const Operand *factor, const Operand *like, const Tensor *product) {
    Tensor shape = *product;
    for (int i = 1; i <= 2; i++)
        shape.dims[shape.rank - i] = like->tensor.dims[like->tensor.rank - i];
    return operand_broadcast(factor, shape.rank, shape.dims);
}

// Weights without a batch let the input's batch count as more rows.
static Status bind_shaped(Binder *binder, Product *product, const Tensor *shape, ElementType type,
                          Error *error) {
    const Tensor *b = &product->weights.tensor;
    Ending *ending = &product->ending;
    if (count_before(b, b->rank - 2) != 1) {
        product->input = with_batch(&product->input, &product->input, shape);
        product->weights = with_batch(&product->weights, &product->weights, shape);
        product->output = cuda_reshape(binder, &product->output, shape->rank, shape->dims);
        ending->residual = cuda_reshape(binder, &ending->residual, shape->rank, shape->dims);
        return cuda_bind_batched_product(binder, product, type, error);
    }
    int64_t rows = count_before(shape, shape->rank - 1), depth = b->dims[b->rank - 2],
            columns = b->dims[b->rank - 1];
    while (b->rank > 2) operand_remove_axis(&product->weights, 0);
    product->input = cuda_reshape(binder, &product->input, 2, (int64_t[]){rows, depth});
    product->output = cuda_reshape(binder, &product->output, 2, (int64_t[]){rows, columns});
    ending->residual = cuda_dense_rows(binder, &ending->residual, rows, columns);
    return cuda_bind_ragged_product(binder, product, type, error);
}

static Status bind_matmul(const BindCall *call, Error *error) {
    const MatMul *matmul = call->attributes;
    Binder *binder = call->binder;
    const Operand *output = cuda_allocate(call, 0, NULL);
    Product product = {call->inputs[MATMUL_A], call->inputs[MATMUL_B], *output,
                       ending_of(call, matmul->alpha)};
    Tensor plain = matmul_product(matmul, &product.input.tensor, &product.weights.tensor);
    // A residual that is larger than the product, or a bias that runs along its rows, is added
    // apart.
    bool is_fused = plain.count == output->tensor.count &&
                    (product.weights.tensor.rank > 1 || !is_present(&product.ending.bias));
    Ending ending = product.ending;
    if (is_fused) {
        product.ending.residual =
            operand_broadcast(&ending.residual, output->tensor.rank, output->tensor.dims);
    } else {
        product.output = cuda_temporary(binder, output->tensor.type, &plain, NULL);
        product.ending = (Ending){.alpha = 1};
    }
    Operand sum = product.output;
    Tensor shape = as_matrices(matmul, &product.input, &product.weights);
    ElementType type = product.weights.tensor.type;
    if (!cuda_is_constant(&product.weights)) type = product_type(cuda_backend(call->backend), type);
    TRY(bind_shaped(binder, &product, &shape, type, error));
    if (!is_fused) cuda_bind_ending(binder, &sum, &ending, output);
    return SARD_OK;
}

// ---- With a depth of one ----

// That is how rotary embeddings multiply positions and frequencies, which tensor cores would round
// so far that the angles meant nothing.
static bool is_outer_product(const Node *node) {
    if (!node_is(node, "MatMul")) return false;
    const Shape *a = &node->inputs[MATMUL_A]->shape, *b = &node->inputs[MATMUL_B]->shape;
    bool is_transposed = ((const MatMul *)node->attributes)->transpose_b;
    return a->rank >= 2 && b->rank >= 2 && type_in(a->type, TYPES_FLOAT) &&
           (dim_is(a->dims[a->rank - 1], 1) || dim_is(b->dims[b->rank - 2 + is_transposed], 1));
}

static Status bind_outer_product(const BindCall *call, Error *error) {
    (void)error;
    const MatMul *matmul = call->attributes;
    Binder *binder = call->binder;
    Operand a = call->inputs[MATMUL_A], b = call->inputs[MATMUL_B];
    Tensor shape = as_matrices(matmul, &a, &b);
    Ending ending = ending_of(call, matmul->alpha);
    const Operand *output = cuda_allocate(call, 0, NULL);
    ElementType wide = output->tensor.type == SARD_FLOAT64 ? SARD_FLOAT64 : SARD_FLOAT32;
    Operand sum = ending_is_empty(&ending) ? *output : cuda_temporary(binder, wide, &shape, NULL);
    cuda_bind_affine(binder, &a, &b, &(Operand){0}, &sum);
    if (!ending_is_empty(&ending)) cuda_bind_ending(binder, &sum, &ending, output);
    return SARD_OK;
}

// ---- Weights ----

// Tensor cores and Sard's own kernels all want each column's weights side by side.
static Status pack_weights(CudaBackend *backend, Graph *graph, Node *node, Error *error) {
    const MatMul *matmul = node->attributes;
    const Shape *weights = &node->inputs[MATMUL_B]->shape;
    int order[MAX_RANK];
    for (int i = 0; i < weights->rank; i++) order[i] = i;
    if (weights->rank >= 2 && !matmul->transpose_b) {
        order[weights->rank - 2]++;
        order[weights->rank - 1]--;
    }
    return weights_pack(backend, graph, node, MATMUL_B,
                        (WeightForm){product_type(backend, weights->type), order, 0}, error);
}

static Status pack_matmul(CudaBackend *backend, Graph *graph, Node *node, Error *error) {
    TRY(pack_weights(backend, graph, node, error));
    return weights_pack(backend, graph, node, MATMUL_BIAS,
                        (WeightForm){.type = node->outputs[0]->shape.type}, error);
}

// ---- Integers ----

// A zero point is one number, or one for each row of a or each column of b.
static Status bind_integer_matmul(const BindCall *call, Error *error) {
    (void)error;
    Operand a = call->inputs[INTEGER_INPUT], b = call->inputs[INTEGER_WEIGHTS];
    Operand a_zero = call->inputs[INTEGER_INPUT_ZERO], b_zero = call->inputs[INTEGER_WEIGHTS_ZERO];
    if (a_zero.tensor.rank == 1) operand_insert_axis(&a_zero, 1, 1, 0);
    Tensor shape = as_matrices(call->attributes, &a, &b);
    Operand output =
        cuda_reshape(call->binder, cuda_allocate(call, 0, NULL), shape.rank, shape.dims);
    Operand operands[PLAIN_OPERANDS] = {output, with_batch(&a, &a, &shape),
                                        with_batch(&b, &b, &shape), with_batch(&a_zero, &a, &shape),
                                        with_batch(&b_zero, &b, &shape)};
    cuda_bind_plain_product(call->binder, operands);
    return SARD_OK;
}

static bool is_unfused(const Node *node) { return !node->inputs[INTEGER_SCALE]; }

const GpuOperator gpu_matmul_operators[] = {
    {BINDS(bind_outer_product), .matches = is_outer_product, .types = TYPES_MIXED},
    {BINDS(bind_matmul), .name = "MatMul", .types = TYPES_PRODUCT, .pack = pack_matmul},
    {BINDS(bind_integer_matmul), .name = "MatMulInteger", .accepts = is_unfused,
     .pack = pack_weights},
    {.name = NULL},
};
