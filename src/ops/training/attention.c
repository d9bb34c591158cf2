// TrainingAttention and AttentionGradient.
#include "ops/expect.h"
#include "ops/neural/arithmetic.h"
#include "ops/reduce.h"
#include "ops/training.h"

#include <math.h>

// `factors` are the query, key and value, and `extras` the mask and the seed.
static Status forward_shapes(const TrainingAttention *attention, const Shape *factors,
                             const Shape *extras, Shape *y, Shape *log_sum, Error *error) {
    const Shape *query = &factors[0], *key = &factors[1], *value = &factors[2];
    TRY(expect_rank(query, "the query", 4, 4, error));
    Dim batch = query->dims[0], queries = query->dims[1], heads = query->dims[2],
        any = dim_unknown();
    TRY(EXPECT_DIMS(key, "the key", error, batch, any, any, query->dims[3]));
    Dim keys = key->dims[1], groups = key->dims[2];
    TRY(EXPECT_DIMS(value, "the value", error, batch, keys, groups, any));
    REQUIRE(!dim_is_integer(heads) || !dim_is_integer(groups) ||
                (groups.number > 0 && heads.number % groups.number == 0),
            error, "the query has %s heads, expected a multiple of the key's %s",
            dim_text(heads).text, dim_text(groups).text);
    REQUIRE(!shape_is_present(extras) || extras->type == SARD_BOOL ||
                type_in(extras->type, TYPES_FLOAT),
            error, "the mask has type %s, expected bool or a float", element_name(extras->type));
    Shape weights = {.type = query->type};
    SHAPE_SET(&weights, batch, heads, queries, keys);
    TRY(expect_broadcast(&extras[0], "the mask", &weights, error));
    SHAPE_SET(y, batch, queries, heads, value->dims[3]);
    SHAPE_SET(log_sum, batch, heads, queries);
    return dropping_check(&attention->dropping, &extras[1], error);
}

static Status attention_shape(const ShapeCall *call, Error *error) {
    return forward_shapes(call->attributes, call->inputs, &call->inputs[TRAINED_MASK],
                          &call->outputs[0], &call->outputs[1], error);
}

static Status gradient_shape(const ShapeCall *call, Error *error) {
    const Shape *inputs = call->inputs;
    Shape y = {0}, log_sum = {0};
    TRY(forward_shapes(call->attributes, &inputs[GRADIENT_QUERY], &inputs[GRADIENT_MASK], &y,
                       &log_sum, error));
    TRY(expect_like(&inputs[GRADIENT_DY], "dy", &y, error));
    TRY(expect_like(&inputs[GRADIENT_Y], "y", &y, error));
    TRY(expect_like(&inputs[GRADIENT_LOG_SUM], "log_sum", &log_sum, error));
    for (int i = 0; i < 3; i++) shape_copy_dims(&call->outputs[i], &inputs[GRADIENT_QUERY + i]);
    return SARD_OK;
}

// One query of one head.
typedef struct {
    const TrainingAttention *attention;
    const Tensor *factors, *extras;
    int64_t index[3]; // Of the sequence, the head and the query.
    int64_t keys;
    double *scores, *dropout; // For each key. The second is what dropout multiplies by.
} Row;

static Row first_row(const RunCall *call, int first_factor, int first_extra) {
    const Tensor *factors = &call->inputs[first_factor];
    int64_t keys = factors[1].dims[1];
    return (Row){call->attributes,
                 factors,
                 &call->inputs[first_extra],
                 .keys = keys,
                 .scores = doubles_zeroed(call->scratch, keys),
                 .dropout = doubles_zeroed(call->scratch, keys)};
}

// A token's vector for the row's head, in a tensor with the query's heads or the key's.
static double *vector_at(const Row *row, const Tensor *tensor, int64_t token) {
    const int64_t *dims = tensor->dims;
    int64_t head = row->index[1] / (row->factors[0].dims[2] / dims[2]);
    return (double *)tensor->data + ((row->index[0] * dims[1] + token) * dims[2] + head) * dims[3];
}

static double mask_at(const Row *row, int64_t key) {
    const Tensor *mask = &row->extras[0];
    if (row->attention->causal && key > row->index[2]) return -INFINITY;
    if (!tensor_is_present(mask)) return 0;
    int64_t index[] = {row->index[0], row->index[1], row->index[2], key};
    int64_t at = leading_offset(mask, 0, index, 4);
    if (mask->type == SARD_FLOAT64) return ((const double *)mask->data)[at];
    return ((const int64_t *)mask->data)[at] ? 0 : -INFINITY;
}

// Rows are numbered as the elements of log_sum are.
static void score_row(Row *row, int64_t number) {
    const Tensor *query = &row->factors[0];
    const Dropping *dropping = &row->attention->dropping;
    row->index[0] = number / query->dims[1] / query->dims[2];
    row->index[1] = number / query->dims[1] % query->dims[2];
    row->index[2] = number % query->dims[1];
    uint64_t key = dropout_row_key(first_integer(&row->extras[1], 0), dropping->stream, number);
    for (int64_t t = 0; t < row->keys; t++) {
        row->scores[t] = mask_at(row, t);
        if (row->scores[t] != -INFINITY)
            row->scores[t] +=
                row->attention->scale * dot(vector_at(row, query, row->index[2]),
                                            vector_at(row, &row->factors[1], t), query->dims[3]);
        row->dropout[t] =
            dropout_keeps(key, (uint32_t)t, dropping_threshold(dropping)) / (1.0 - dropping->ratio);
    }
}

// Turns the scores into weights, and returns log_sum.
static double weigh_row(const Row *row) {
    double log_sum = log_sum_exp(row->scores, row->keys);
    if (log_sum != -INFINITY) softmax_row(row->scores, row->keys, false);
    else
        for (int64_t t = 0; t < row->keys; t++) row->scores[t] = 0;
    return log_sum == -INFINITY ? INFINITY : log_sum;
}

static Status attention_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *y = &call->outputs[0], *log_sums = &call->outputs[1];
    Row row = first_row(call, TRAINED_QUERY, TRAINED_MASK);
    tensor_clear(y);
    for (int64_t i = 0; i < log_sums->count; i++) {
        score_row(&row, i);
        ((double *)log_sums->data)[i] = weigh_row(&row);
        for (int64_t t = 0; t < row.keys; t++)
            add_scaled(vector_at(&row, y, row.index[2]), row.scores[t] * row.dropout[t],
                       vector_at(&row, &row.factors[2], t), y->dims[3]);
    }
    return SARD_OK;
}

static Status gradient_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *inputs = call->inputs, *outputs = call->outputs;
    int64_t depth = inputs[GRADIENT_KEY].dims[3], width = inputs[GRADIENT_VALUE].dims[3];
    Row row = first_row(call, GRADIENT_QUERY, GRADIENT_MASK);
    for (int i = 0; i < 3; i++) tensor_clear(&outputs[i]);
    for (int64_t i = 0; i < inputs[GRADIENT_LOG_SUM].count; i++) {
        score_row(&row, i);
        weigh_row(&row);
        int64_t s = row.index[2];
        const double *dy = vector_at(&row, &inputs[GRADIENT_DY], s);
        double mean = dot(dy, vector_at(&row, &inputs[GRADIENT_Y], s), width);
        for (int64_t t = 0; t < row.keys; t++) {
            double weight = row.scores[t];
            double dweight = row.dropout[t] * dot(dy, vector_at(&row, &row.factors[2], t), width);
            double dscore = row.attention->scale * weight * (dweight - mean);
            add_scaled(vector_at(&row, &outputs[0], s), dscore, vector_at(&row, &row.factors[1], t),
                       depth);
            add_scaled(vector_at(&row, &outputs[1], t), dscore, vector_at(&row, &row.factors[0], s),
                       depth);
            add_scaled(vector_at(&row, &outputs[2], t), weight * row.dropout[t], dy, width);
        }
    }
    return SARD_OK;
}

static const Field attention_fields[] = {
    {FIELD(TrainingAttention, scale)},
    {FIELD(TrainingAttention, causal)},
    {FIELD_NAMED("dropout", TrainingAttention, dropping.ratio)},
    {FIELD_NAMED("stream", TrainingAttention, dropping.stream)},
    {0}};

const Operator training_attention_operators[] = {
    {"TrainingAttention", DOMAIN_SARD,
     .signature = "query:T key:T value:T mask:tensor? seed:int64? -> T float", .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS, ATTRIBUTES(TrainingAttention, attention_fields, .scale = 1),
     .shape = attention_shape, .reference = attention_reference},
    {"AttentionGradient", DOMAIN_SARD,
     .signature = "dy:T query:T key:T value:T y:T log_sum:float mask:tensor? seed:int64? -> T T T",
     .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,
     ATTRIBUTES(TrainingAttention, attention_fields, .scale = 1), .shape = gradient_shape,
     .reference = gradient_reference},
    {0},
};
