// Det, by Gaussian elimination.
#include "ops/operator.h"

#include <math.h>

static Status det_shape(const ShapeCall *call, Error *error) {
    const Shape *input = &call->inputs[0];
    int batch = input->rank - 2;
    REQUIRE(batch >= 0 && !dim_differs(input->dims[batch], input->dims[batch + 1]), error,
            "the input has the shape %s, expected square matrices", shape_text(input).text);
    shape_set_dims(&call->outputs[0], batch, input->dims);
    return SARD_OK;
}

// Swaps up the row with the largest element in the column, and returns the sign that this brings.
static double choose_pivot(double *matrix, int64_t size, int64_t column) {
    double *top = matrix + column * size, *best = top;
    for (double *row = top + size; row < matrix + size * size; row += size)
        if (fabs(row[column]) > fabs(best[column]) || isnan(row[column])) best = row;
    for (int64_t i = column; i < size; i++) {
        double element = top[i];
        top[i] = best[i];
        best[i] = element;
    }
    return best == top ? 1 : -1;
}

// Overwrites the matrix.
static double determinant(double *matrix, int64_t size) {
    double product = 1;
    for (int64_t column = 0; column < size; column++) {
        product *= choose_pivot(matrix, size, column);
        double *top = matrix + column * size;
        product *= top[column];
        if (top[column] == 0) continue;
        for (double *row = top + size; row < matrix + size * size; row += size) {
            double factor = row[column] / top[column];
            for (int64_t i = column + 1; i < size; i++) row[i] -= factor * top[i];
        }
    }
    return product;
}

static Status det_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    int64_t size = input->dims[input->rank - 1];
    double *matrices = arena_copy(call->scratch, input->data, (size_t)input->count, sizeof(double));
    for (int64_t i = 0; i < output->count; i++)
        ((double *)output->data)[i] = size ? determinant(matrices + i * size * size, size) : 1;
    return SARD_OK;
}

const Operator determinant_operators[] = {
    {"Det", .signature = "X:T -> T", .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,
     .shape = det_shape, .reference = det_reference},
    {0},
};
