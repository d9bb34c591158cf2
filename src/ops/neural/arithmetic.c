// The plain arithmetic that reference kernels share.
#include "ops/neural/arithmetic.h"

#include <math.h>
#include <string.h>

void *tensor_clear(const Tensor *tensor) {
    if (tensor_is_present(tensor) && tensor->count) memset(tensor->data, 0, tensor_bytes(tensor));
    return tensor->data;
}

double *doubles_load(const Tensor *tensor, Arena *scratch) {
    double *numbers = arena_reserve(scratch, (size_t)tensor->count, sizeof(double));
    if (tensor->count)
        elements_convert(tensor->type, tensor->data, SARD_FLOAT64, numbers, (size_t)tensor->count);
    return numbers;
}

void doubles_store(double *numbers, const Tensor *tensor) {
    const ElementInfo *info = &element_infos[tensor->type];
    if (type_in(tensor->type, TYPES_INTEGER))
        for (int64_t i = 0; i < tensor->count; i++)
            numbers[i] = fmin(fmax(nearbyint(numbers[i]), info->lowest), info->highest);
    elements_convert(SARD_FLOAT64, numbers, tensor->type, tensor->data, (size_t)tensor->count);
}

static void copy_stretched(Tensor source, const Tensor *target) {
    tensor_broadcast(&source, target->rank, target->dims);
    tensor_copy(&source, target);
}

const void *tensor_stretched(const Tensor *tensor, const Tensor *like, Arena *scratch) {
    if (tensor->count == like->count || like->count == 0) return tensor->data;
    void *data = arena_reserve(scratch, (size_t)like->count, element_size(tensor->type));
    Tensor stretched = tensor_dense(tensor->type, like->rank, like->dims, data);
    copy_stretched(*tensor, &stretched);
    return data;
}

int64_t leading_offset(const Tensor *tensor, int own_axes, const int64_t *index, int rank) {
    int64_t offset = 0;
    for (int axis = tensor->rank - own_axes - 1; axis >= 0; axis--) {
        rank--;
        if (tensor->dims[axis] != 1) offset += index[rank] * tensor->strides[axis];
    }
    return offset;
}

void tensor_add(const Tensor *sums, const Tensor *term, Arena *scratch) {
    if (!tensor_is_present(term)) return;
    const void *terms = tensor_stretched(term, sums, scratch);
    if (sums->type == SARD_FLOAT64) add_scaled(sums->data, 1, terms, sums->count);
    else
        for (int64_t i = 0; i < sums->count; i++)
            ((uint64_t *)sums->data)[i] += ((const uint64_t *)terms)[i];
}

void epilogue_apply(const Tensor *result, const Tensor *residual, const Formula *activation,
                    const Tensor *output, Arena *scratch) {
    copy_stretched(*result, output);
    tensor_add(output, residual, scratch);
    if (activation->function != FUNCTION_IDENTITY)
        formula_apply(activation, output->data, (size_t)output->count);
}

Status activation_check(const Formula *activation, Error *error) {
    Function function = activation->function;
    REQUIRE(function < FUNCTION_IS_NAN && function != FUNCTION_CAST, error,
            "activation is %s, expected a function of one float", function_names[function]);
    return SARD_OK;
}

void softmax_row(double *row, int64_t count, bool logarithm) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (row[i] > row[best]) best = i;
    // The largest term is one. Summing the others apart keeps a logarithm near zero accurate.
    double largest = row[best], others = 0;
    for (int64_t i = 0; i < count; i++) {
        double shifted = row[i] - largest, power = exp(shifted);
        others += i == best ? power - 1 : power;
        row[i] = logarithm ? shifted : power;
    }
    double sum = 1 + others, log_sum = log1p(others);
    for (int64_t i = 0; i < count; i++) row[i] = logarithm ? row[i] - log_sum : row[i] / sum;
}
