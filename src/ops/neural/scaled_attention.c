// ScaledAttention, the one attention that has kernels.
#include "ops/attention.h"
#include "ops/expect.h"
#include "ops/neural/arithmetic.h"

#include <math.h>

static Status attention_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    const ScaledAttention *attention = attributes;
    TRY(expect_size(attention->group, "group", 1, error));
    return expect_size(attention->window, "window", 0, error);
}

// Broadcasts the shape with the operand's leading axes, which are followed by two of size one.
static Status join_leading(Shape *shape, const Shape *operand, const char *name, int64_t group,
                           Error *error) {
    Shape leading;
    shape_copy_dims(&leading, operand);
    leading.dims[leading.rank - 1] = leading.dims[leading.rank - 2] = dim_integer(1);
    if (group > 1) {
        Dim *heads = &leading.dims[leading.rank - 3], of_query = shape->dims[shape->rank - 3];
        REQUIRE(!dim_differs(dim_multiply(*heads, dim_integer(group)), of_query), error,
                "%s has shape %s, expected one head for every %" PRId64 " of the query's %s", name,
                shape_text(operand).text, group, dim_text(of_query).text);
        *heads = dim_integer(1);
    }
    if (shape_broadcast(shape, &leading, error))
        return error_prefix(error, "%s has shape %s: ", name, shape_text(operand).text);
    return SARD_OK;
}

static Status attention_shape(const ShapeCall *call, Error *error) {
    int64_t group = ((const ScaledAttention *)call->attributes)->group;
    const Shape *query = &call->inputs[ATTENTION_QUERY], *key = &call->inputs[ATTENTION_KEY];
    const Shape *value = &call->inputs[ATTENTION_VALUE], *bias = &call->inputs[ATTENTION_BIAS];
    Shape *output = &call->outputs[0];
    int lowest = group > 1 ? 3 : 2;
    TRY(expect_rank(query, "the query", lowest, MAX_RANK, error));
    TRY(expect_rank(key, "the key", lowest, MAX_RANK, error));
    TRY(expect_rank(value, "the value", lowest, MAX_RANK, error));
    REQUIRE(!dim_differs(shape_dim(query, -1), shape_dim(key, -1)), error,
            "the query has shape %s and the key %s, expected the same last dimension",
            shape_text(query).text, shape_text(key).text);

    // The output passes through the shape of the scores.
    shape_copy_dims(output, query);
    output->dims[output->rank - 1] = shape_dim(key, -2);
    TRY(join_leading(output, key, "the key", group, error));
    if (shape_is_present(bias) && shape_broadcast(output, bias, error))
        return error_prefix(error, "the mask does not fit the scores: ");
    REQUIRE(!dim_differs(shape_dim(output, -1), shape_dim(value, -2)), error,
            "the value has shape %s, expected %s rows, one for each key", shape_text(value).text,
            dim_text(shape_dim(output, -1)).text);
    TRY(join_leading(output, value, "the value", group, error));
    output->dims[output->rank - 1] = shape_dim(value, -1);

    Shape leading = {.type = output->type};
    shape_set_dims(&leading, output->rank - 2, output->dims);
    TRY(expect_broadcast(&call->inputs[ATTENTION_OFFSETS], "offsets", &leading, error));
    return expect_broadcast(&call->inputs[ATTENTION_LENGTHS], "lengths", &leading, error);
}

// One matrix of an operand. A dimension of size one has a stride of zero, and so broadcasts.
typedef struct {
    const double *numbers;
    int64_t down, across;
} Matrix;

static Matrix matrix_at(const Tensor *tensor, const int64_t *index, int rank, int64_t group) {
    static const double zero = 0;
    if (!tensor_is_present(tensor) || tensor->count == 0) return (Matrix){&zero, 0, 0};
    int64_t shared[MAX_RANK];
    for (int i = 0; i < rank; i++) shared[i] = i == rank - 1 ? index[i] / group : index[i];
    int64_t rows = tensor->rank > 1 ? tensor->dims[tensor->rank - 2] : 1;
    int64_t columns = tensor->rank > 0 ? tensor->dims[tensor->rank - 1] : 1;
    return (Matrix){(const double *)tensor->data + leading_offset(tensor, 2, shared, rank),
                    rows == 1 ? 0 : columns, columns != 1};
}

static int64_t integer_at(const Tensor *tensor, const int64_t *index, int rank, int64_t otherwise) {
    if (!tensor_is_present(tensor)) return otherwise;
    int64_t number = ((const int64_t *)tensor->data)[leading_offset(tensor, 0, index, rank)];
    return clamp(number, -4 * MAX_ELEMENTS, 4 * MAX_ELEMENTS);
}

// Computes the matrix of the output at an index into the leading axes.
static void attend(const RunCall *call, const int64_t *index, double *weights, double *result) {
    const ScaledAttention *attention = call->attributes;
    const Tensor *inputs = call->inputs, *output = &call->outputs[0];
    int rank = output->rank - 2;
    int64_t depth = inputs[ATTENTION_QUERY].dims[inputs[ATTENTION_QUERY].rank - 1];
    int64_t keys = inputs[ATTENTION_VALUE].dims[inputs[ATTENTION_VALUE].rank - 2];
    int64_t width = output->dims[rank + 1];
    Matrix query = matrix_at(&inputs[ATTENTION_QUERY], index, rank, 1);
    Matrix key = matrix_at(&inputs[ATTENTION_KEY], index, rank, attention->group);
    Matrix value = matrix_at(&inputs[ATTENTION_VALUE], index, rank, attention->group);
    Matrix bias = matrix_at(&inputs[ATTENTION_BIAS], index, rank, 1);
    int64_t offset = integer_at(&inputs[ATTENTION_OFFSETS], index, rank, 0);
    int64_t length = minimum(integer_at(&inputs[ATTENTION_LENGTHS], index, rank, keys), keys);
    for (int64_t s = 0; s < output->dims[rank]; s++) {
        int64_t first = attention->window ? maximum(s + offset - attention->window + 1, 0) : 0;
        int64_t end = attention->causal ? minimum(s + offset + 1, length) : length;
        bool is_masked = attention->zero_masked_rows;
        for (int64_t t = first; t < end; t++) {
            double score = attention->scale *
                           dot(query.numbers + s * query.down, key.numbers + t * key.down, depth);
            if (attention->softcap != 0)
                score = attention->softcap * tanh(score / attention->softcap);
            double term = bias.numbers[s * bias.down + t * bias.across];
            weights[t] = score + term;
            is_masked &= term == -INFINITY;
        }
        if (first >= end || is_masked) continue;
        softmax_row(weights + first, end - first, false);
        for (int64_t t = first; t < end; t++) {
            double weight = attention->zero_nan_weights && isnan(weights[t]) ? 0 : weights[t];
            add_scaled(result + s * width, weight, value.numbers + t * value.down, width);
        }
    }
}

static Status attention_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *value = &call->inputs[ATTENTION_VALUE], *output = &call->outputs[0];
    double *weights = doubles_zeroed(call->scratch, value->dims[value->rank - 2]);
    double *result = tensor_clear(output);
    int64_t index[MAX_RANK] = {0};
    do {
        attend(call, index, weights, result);
        result += count_from(output, output->rank - 2);
    } while (index_next(index, output->dims, output->rank - 2));
    return SARD_OK;
}

static const Field attention_fields[] = {{FIELD(ScaledAttention, scale)},
                                         {FIELD(ScaledAttention, softcap)},
                                         {FIELD(ScaledAttention, group)},
                                         {FIELD(ScaledAttention, causal)},
                                         {FIELD(ScaledAttention, window)},
                                         {FIELD(ScaledAttention, zero_masked_rows)},
                                         {FIELD(ScaledAttention, zero_nan_weights)},
                                         {0}};

const Operator scaled_attention_operators[] = {
    {.name = "ScaledAttention",
     .domain = DOMAIN_SARD,
     .signature = "query:T key:T value:T bias:T? offsets:int64? lengths:int64? -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(ScaledAttention, attention_fields, .scale = 1, .group = 1),
     .prepare = attention_prepare,
     .shape = attention_shape,
     .reference = attention_reference},
    {0},
};
