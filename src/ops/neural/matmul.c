// MatMul, Gemm, which is lowered to it, and GroupedMatMul.
#include "ops/matmul.h"

#include "ops/compose.h"
#include "ops/neural/arithmetic.h"

#include <math.h>

static Status matmul_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    return activation_check(&((MatMul *)attributes)->activation, error);
}

static Status matmul_type(const ShapeCall *call, Error *error) {
    const MatMul *matmul = call->attributes;
    REQUIRE(type_in(call->inputs[MATMUL_A].type, TYPES_FLOAT) ||
                (matmul->alpha == 1 && matmul->activation.function == FUNCTION_IDENTITY),
            error, "a product of integers takes neither alpha nor an activation");
    call->outputs[0].type = call->inputs[MATMUL_A].type;
    return SARD_OK;
}

static Status product_shape(const MatMul *matmul, const Shape *a, const Shape *b, Shape *product,
                            Error *error) {
    int inner = b->rank == 1 || matmul->transpose_b ? b->rank - 1 : b->rank - 2;
    REQUIRE(!dim_differs(a->dims[a->rank - 1], b->dims[inner]), error,
            "cannot multiply %s by %s%s: the inner dimensions are %s and %s, expected them equal",
            shape_text(a).text, matmul->transpose_b ? "the transpose of " : "", shape_text(b).text,
            dim_text(a->dims[a->rank - 1]).text, dim_text(b->dims[inner]).text);
    shape_set_dims(product, (int)maximum(a->rank - 2, 0), a->dims);
    if (b->rank > 2) {
        Shape batch;
        shape_set_dims(&batch, b->rank - 2, b->dims);
        if (shape_broadcast(product, &batch, error))
            return error_prefix(error, "cannot multiply %s by %s: ", shape_text(a).text,
                                shape_text(b).text);
    }
    if (a->rank > 1) product->dims[product->rank++] = a->dims[a->rank - 2];
    if (b->rank > 1) product->dims[product->rank++] = b->dims[b->rank - 1 - matmul->transpose_b];
    return SARD_OK;
}

static Status matmul_shape(const ShapeCall *call, Error *error) {
    const MatMul *matmul = call->attributes;
    const Shape *a = &call->inputs[MATMUL_A], *b = &call->inputs[MATMUL_B];
    const Shape *bias = &call->inputs[MATMUL_BIAS], *residual = &call->inputs[MATMUL_RESIDUAL];
    Shape *output = &call->outputs[0];
    TRY(expect_rank(a, "A", 1, MAX_RANK, error));
    TRY(expect_rank(b, "B", matmul->transpose_b ? 2 : 1, MAX_RANK, error));
    TRY(product_shape(matmul, a, b, output, error));
    if (shape_is_present(bias)) {
        TRY(expect_rank(output, "a product with a bias", 1, MAX_RANK, error));
        TRY(EXPECT_DIMS(bias, "the bias", error, output->dims[output->rank - 1]));
    }
    return shape_is_present(residual) ? shape_broadcast(output, residual, error) : SARD_OK;
}

Tensor matmul_product(const MatMul *matmul, const Tensor *a, const Tensor *b) {
    int rank = (int)maximum(maximum(a->rank, b->rank) - 2, 0);
    int64_t dims[MAX_RANK];
    for (int back = 1; back <= rank; back++) {
        int64_t of_a = back <= a->rank - 2 ? a->dims[a->rank - 2 - back] : 1;
        int64_t of_b = back <= b->rank - 2 ? b->dims[b->rank - 2 - back] : 1;
        dims[rank - back] = of_a == 1 ? of_b : of_a;
    }
    if (a->rank > 1) dims[rank++] = a->dims[a->rank - 2];
    if (b->rank > 1) dims[rank++] = b->dims[b->rank - 1 - matmul->transpose_b];
    return tensor_dense(a->type, rank, dims, NULL);
}

typedef struct {
    int64_t rows, depth, columns;
    bool transpose_b;
} Sizes;

static void multiply_doubles(Sizes sizes, const double *a, const double *b, double *c) {
    for (int64_t i = 0; i < sizes.rows; i++, a += sizes.depth, c += sizes.columns)
        if (sizes.transpose_b)
            for (int64_t j = 0; j < sizes.columns; j++)
                c[j] = dot(a, b + j * sizes.depth, sizes.depth);
        else
            for (int64_t k = 0; k < sizes.depth; k++)
                add_scaled(c, a[k], b + k * sizes.columns, sizes.columns);
}

// Unsigned arithmetic wraps around, and gives signed integers the right bits too.
static void multiply_integers(Sizes sizes, const uint64_t *a, const uint64_t *b, uint64_t *c) {
    int64_t down = sizes.transpose_b ? 1 : sizes.columns;
    int64_t across = sizes.transpose_b ? sizes.depth : 1;
    for (int64_t i = 0; i < sizes.rows; i++, a += sizes.depth, c += sizes.columns)
        for (int64_t k = 0; k < sizes.depth; k++)
            for (int64_t j = 0; j < sizes.columns; j++) c[j] += a[k] * b[k * down + j * across];
}

static void multiply(const MatMul *matmul, const Tensor *a, const Tensor *b,
                     const Tensor *product) {
    Sizes sizes = {.rows = a->rank > 1 ? a->dims[a->rank - 2] : 1,
                   .depth = a->dims[a->rank - 1],
                   .columns = b->rank > 1 ? product->dims[product->rank - 1] : 1,
                   .transpose_b = matmul->transpose_b};
    if (sizes.depth == 0) return;
    int batch_rank = product->rank - (a->rank > 1) - (b->rank > 1);
    int64_t index[MAX_RANK] = {0}, done = 0;
    do {
        int64_t left = leading_offset(a, 2, index, batch_rank);
        int64_t right = leading_offset(b, 2, index, batch_rank);
        if (product->type == SARD_FLOAT64)
            multiply_doubles(sizes, (double *)a->data + left, (double *)b->data + right,
                             (double *)product->data + done);
        else
            multiply_integers(sizes, (uint64_t *)a->data + left, (uint64_t *)b->data + right,
                              (uint64_t *)product->data + done);
        done += sizes.rows * sizes.columns;
    } while (index_next(index, product->dims, batch_rank));
}

static Status matmul_reference(const RunCall *call, Error *error) {
    (void)error;
    const MatMul *matmul = call->attributes;
    const Tensor *a = &call->inputs[MATMUL_A], *b = &call->inputs[MATMUL_B];
    Tensor product = matmul_product(matmul, a, b);
    product.data = doubles_zeroed(call->scratch, product.count);
    multiply(matmul, a, b, &product);
    if (matmul->alpha != 1)
        for (int64_t i = 0; i < product.count; i++) ((double *)product.data)[i] *= matmul->alpha;
    tensor_add(&product, &call->inputs[MATMUL_BIAS], call->scratch);
    epilogue_apply(&product, &call->inputs[MATMUL_RESIDUAL], &matmul->activation, &call->outputs[0],
                   call->scratch);
    return SARD_OK;
}

static const Field matmul_fields[] = {{FIELD(MatMul, transpose_b), .fused = true},
                                      {FIELD(MatMul, alpha), .fused = true},
                                      ACTIVATION_FIELDS(MatMul),
                                      {0}};

typedef struct {
    float alpha, beta;
    bool transpose_a, transpose_b;
} Gemm;

enum { GEMM_ANY_RANK_OPSET = 29 };

static Status gemm_lower(const LowerCall *call, Error *error) {
    const Gemm *gemm = call->attributes;
    Builder *builder = call->builder;
    Value *a = call->inputs[0], *b = call->inputs[1], *c = call->inputs[2];
    bool any_rank = call->opset >= GEMM_ANY_RANK_OPSET;
    TRY(expect_rank(&a->shape, "A", any_rank ? 1 : 2, any_rank ? MAX_RANK : 2, error));
    TRY(expect_rank(&b->shape, "B", 2, 2, error));
    if (gemm->transpose_a)
        a = any_rank ? compose_swap_last(builder, a)
                     : emit(builder, VALUES(a), "Transpose perm=[1,0]");
    if (gemm->transpose_b) b = emit(builder, VALUES(b), "Transpose perm=[1,0]");
    Value *result = emit(builder, VALUES(a, b), "MatMul");
    TRY(builder->status);
    TRY(expect_broadcast(shape_of(c), "C", &result->shape, error));

    ElementType type = result->shape.type, working = type;
    if (type_in(type, TYPES_INTEGER) &&
        (gemm->alpha != truncf(gemm->alpha) || gemm->beta != truncf(gemm->beta)))
        working = SARD_FLOAT64;
    result = compose_scale(builder, compose_cast(builder, result, working), gemm->alpha);
    if (c && gemm->beta != 0)
        result = compose_add(builder, result,
                             compose_scale(builder, compose_cast(builder, c, working), gemm->beta));
    call->outputs[0] = compose_cast(builder, result, type);
    return builder->status;
}

static const Field gemm_fields[] = {{FIELD(Gemm, alpha)},
                                    {FIELD(Gemm, beta)},
                                    {FIELD_NAMED("transA", Gemm, transpose_a)},
                                    {FIELD_NAMED("transB", Gemm, transpose_b)},
                                    {IGNORED("broadcast")},
                                    {0}};

enum { GROUPED_INPUT, GROUPED_WEIGHTS, GROUPED_INDICES, GROUPED_BIAS };

static Status grouped_shape(const ShapeCall *call, Error *error) {
    bool transposed = ((const Gemm *)call->attributes)->transpose_b;
    const Shape *input = &call->inputs[GROUPED_INPUT], *weights = &call->inputs[GROUPED_WEIGHTS];
    const Shape *indices = &call->inputs[GROUPED_INDICES];
    TRY(expect_rank(input, "the input", 2, 2, error));
    Dim expected[] = {dim_unknown(), dim_unknown(), dim_unknown()};
    expected[1 + transposed] = input->dims[1];
    TRY(expect_dims(weights, "weights", 3, expected, error));
    TRY(EXPECT_DIMS(indices, "group_indices", error, input->dims[0], dim_unknown()));
    Dim columns = weights->dims[2 - transposed];
    SHAPE_SET(&call->outputs[0], input->dims[0], indices->dims[1], columns);
    return EXPECT_DIMS(&call->inputs[GROUPED_BIAS], "the bias", error, weights->dims[0], columns);
}

static Status grouped_reference(const RunCall *call, Error *error) {
    const Tensor *input = &call->inputs[GROUPED_INPUT], *weights = &call->inputs[GROUPED_WEIGHTS];
    const Tensor *indices = &call->inputs[GROUPED_INDICES], *bias = &call->inputs[GROUPED_BIAS];
    Sizes sizes = {1, input->dims[1], call->outputs[0].dims[2],
                   ((const Gemm *)call->attributes)->transpose_b};
    double *y = tensor_clear(&call->outputs[0]);
    for (int64_t i = 0; i < indices->count; i++, y += sizes.columns) {
        int64_t group = ((const int64_t *)indices->data)[i];
        REQUIRE(group >= 0 && group < weights->dims[0], error,
                "group_indices holds %" PRId64 ", expected 0 to %" PRId64, group,
                weights->dims[0] - 1);
        multiply_doubles(sizes, (const double *)input->data + i / indices->dims[1] * sizes.depth,
                         (const double *)weights->data + group * sizes.depth * sizes.columns, y);
        if (tensor_is_present(bias))
            add_scaled(y, 1, (const double *)bias->data + group * sizes.columns, sizes.columns);
    }
    return SARD_OK;
}

static const Field grouped_fields[] = {{FIELD_NAMED("transB", Gemm, transpose_b)}, {0}};

const Operator matmul_operators[] = {
    {.name = "MatMul",
     .signature = "A:T B:T bias:T? residual:T? -> own",
     .types = TYPES_NUMBER,
     .fused_inputs = 2,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(MatMul, matmul_fields, .alpha = 1),
     .prepare = matmul_prepare,
     .type = matmul_type,
     .shape = matmul_shape,
     .reference = matmul_reference},
    {.name = "Gemm",
     .signature = "A:T B:T C:T? -> T",
     .types = TYPES_NUMBER,
     ATTRIBUTES(Gemm, gemm_fields, .alpha = 1, .beta = 1),
     .lower = gemm_lower},
    {.name = "GroupedMatMul",
     .opsets = {29, OPSET_LATEST},
     .signature = "input:T weights:T group_indices:index bias:T? -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(Gemm, grouped_fields, .transpose_b = false),
     .shape = grouped_shape,
     .reference = grouped_reference},
    {0},
};
