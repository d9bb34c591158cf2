// Large products with a size that is no multiple of LANES, such as a vocabulary. The quick kernels
// want aligned rows of whole lanes, and the others take eight times as long. So the rows are
// padded, and the last few lines get a product of their own.
#include "cuda/ops/matrices.h"
#include "cuda/ops/product.h"

typedef enum { AXIS_ROWS, AXIS_COLUMNS, AXIS_DEPTH } ProductAxis;

static int dense_axis(const Operand *matrix) { return matrix->tensor.strides[1] == 1; }

static bool is_ragged(const Operand *matrix) {
    int axis = dense_axis(matrix);
    const Tensor *tensor = &matrix->tensor;
    return tensor->strides[axis] == 1 && tensor->dims[axis] % LANES &&
           tensor->dims[axis] > BLOCK_THREADS;
}

static Operand with_aligned_lines(Binder *binder, const Operand *factor) {
    if (!is_ragged(factor) || cuda_is_constant(factor)) return *factor;
    Operand lines = *factor;
    operand_move_axis_last(&lines, dense_axis(factor));
    if (!cuda_has_aligned_rows(&lines)) lines = cuda_pad_rows(binder, &lines);
    operand_move_axis_last(&lines, dense_axis(factor));
    return lines;
}

static Product product_part(const Product *whole, ProductAxis axis, int64_t start, int64_t length) {
    Product part = *whole;
    // For each operand, where it has the rows, the columns and the depth.
    struct {
        Operand *operand;
        int axes[3];
    } operands[] = {{&part.input, {0, -1, 1}},
                    {&part.weights, {-1, 1, 0}},
                    {&part.output, {0, 1, -1}},
                    {&part.ending.residual, {0, 1, -1}},
                    {&part.ending.bias, {-1, 0, -1}}};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        if (operands[i].axes[axis] >= 0)
            *operands[i].operand =
                operand_part(operands[i].operand, operands[i].axes[axis], start, length);
    return part;
}

// Along the depth, the result of the few lines becomes the residual of the bulk.
static Status bind_in_two(Binder *binder, const Product *product, ProductAxis axis, int64_t size,
                          Error *error) {
    ElementType type = product->input.tensor.type;
    int64_t whole = size - size % LANES;
    Product bulk = product_part(product, axis, 0, whole);
    Product rest = product_part(product, axis, whole, size - whole);
    if (axis == AXIS_DEPTH) {
        rest.output = cuda_temporary(binder, rest.output.tensor.type, &rest.output.tensor, NULL);
        rest.ending = (Ending){.alpha = rest.ending.alpha, .residual = rest.ending.residual};
        bulk.ending.residual = rest.output;
    }
    TRY(cuda_bind_product(binder, &rest, type, error));
    return cuda_bind_ragged_product(binder, &bulk, type, error);
}

Status cuda_bind_ragged_product(Binder *binder, const Product *product, ElementType type,
                                Error *error) {
    const double large = 1.5e9; // Operations.
    const Tensor *output = &product->output.tensor;
    int64_t depth = product->input.tensor.dims[1];
    if (!type_is_16_bit(type) || 2.0 * (double)output->count * (double)depth < large ||
        output->dims[0] <= FEW_ROWS || product->ending.inner.function)
        return cuda_bind_product(binder, product, type, error);

    Product aligned = *product;
    Operand *factors[] = {&aligned.input, &aligned.weights};
    for (int i = 0; i < 2; i++) {
        Operand converted = cuda_convert(binder, factors[i], type);
        *factors[i] = with_aligned_lines(binder, &converted);
    }
    if (is_ragged(&product->output)) {
        aligned.output = cuda_padded_temporary(binder, output);
        TRY(bind_in_two(binder, &aligned, AXIS_COLUMNS, output->dims[1], error));
        cuda_bind_realigned(binder, &aligned.output, &product->output);
        return SARD_OK;
    }
    if (is_ragged(&aligned.input) && dense_axis(&aligned.input) == 0)
        return bind_in_two(binder, &aligned, AXIS_ROWS, output->dims[0], error);
    if (is_ragged(&aligned.input) || is_ragged(&aligned.weights))
        return bind_in_two(binder, &aligned, AXIS_DEPTH, depth, error);
    return cuda_bind_product(binder, &aligned, type, error);
}
