// Det, and ONNX Runtime's Inverse, by Gaussian elimination.
#include "ops/operator.h"

#include <math.h>
#include <string.h>

static Status det_shape(const ShapeCall *call, Error *error) {
    const Shape *input = &call->inputs[0];
    int batch = input->rank - 2;
    REQUIRE(batch >= 0 && !dim_differs(input->dims[batch], input->dims[batch + 1]), error,
            "the input has the shape %s, expected square matrices", shape_text(input).text);
    shape_set_dims(&call->outputs[0], batch, input->dims);
    return SARD_OK;
}

// Swaps up the row with the largest element in the column, and returns the sign that this brings.
static double choose_pivot(double *matrix, int64_t size, int64_t width, int64_t column) {
    double *top = matrix + column * width, *best = top;
    for (double *row = top + width; row < matrix + size * width; row += width)
        if (fabs(row[column]) > fabs(best[column]) || isnan(row[column])) best = row;
    for (int64_t i = column; i < width; i++) {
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
        product *= choose_pivot(matrix, size, size, column);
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

static Status inverse_shape(const ShapeCall *call, Error *error) {
    TRY(det_shape(call, error));
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return SARD_OK;
}

// Takes [matrix | identity] to [identity | inverse]. A singular one gives infinities or NaN.
static void invert(double *pair, int64_t size) {
    int64_t width = 2 * size;
    for (int64_t column = 0; column < size; column++) {
        choose_pivot(pair, size, width, column);
        double *top = pair + column * width, pivot = top[column];
        for (int64_t i = column; i < width; i++) top[i] /= pivot;
        for (double *row = pair; row < pair + size * width; row += width) {
            double factor = row[column];
            for (int64_t i = column; row != top && i < width; i++) row[i] -= factor * top[i];
        }
    }
}

static Status inverse_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[0];
    int64_t size = input->dims[input->rank - 1];
    size_t row_bytes = (size_t)size * sizeof(double);
    double *pair = ARENA_ARRAY(call->scratch, double, (size_t)(2 * size * size));
    for (int64_t start = 0; start < input->count; start += size * size) {
        for (int64_t i = 0; i < size; i++) {
            double *row = pair + 2 * size * i;
            memcpy(row, (const double *)input->data + start + i * size, row_bytes);
            for (int64_t j = 0; j < size; j++) row[size + j] = i == j;
        }
        invert(pair, size);
        for (int64_t i = 0; i < size; i++)
            memcpy((double *)call->outputs[0].data + start + i * size, pair + 2 * size * i + size,
                   row_bytes);
    }
    return SARD_OK;
}

const Operator determinant_operators[] = {
    {"Det", .signature = "X:T -> T", .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,
     .shape = det_shape, .reference = det_reference},
    {"Inverse", DOMAIN_MICROSOFT, .signature = "X:T -> T", .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS, .shape = inverse_shape, .reference = inverse_reference},
    {0},
};
