// The Reduce operators.
#include "ops/reduce.h"

#include "ops/tensor/lists.h"

#include <math.h>

static const Field reduce_fields[] = {
    {FIELD(Reduce, keepdims)}, {FIELD(Reduce, noop_with_empty_axes)}, {0}};

static Status find_axes(const Reduce *reduce, const Shape *list, int rank, Axes *axes,
                        Error *error) {
    TRY(axis_set_read(list, rank, axes, error));
    if (axes->count == 0 && !reduce->noop_with_empty_axes) axes->mask = (1u << rank) - 1;
    return SARD_OK;
}

uint32_t reduce_axes(const Reduce *reduce, const Tensor *inputs) {
    Shape list = shape_with_data(&inputs[1]);
    Axes axes = {0};
    Error unused; // The shape function has accepted the same inputs.
    (void)find_axes(reduce, &list, inputs[0].rank, &axes, &unused);
    return axes.mask;
}

bool node_reduce_axes(const Node *node, uint32_t *axes) {
    const Value *given = node->inputs[1];
    Shape list = given ? given->shape : shape_unranked(SARD_UNDEFINED);
    int rank = node->inputs[0]->shape.rank;
    Axes found;
    Error unused;
    if (rank == RANK_UNKNOWN || find_axes(node->attributes, &list, rank, &found, &unused))
        return false;
    *axes = found.mask;
    return found.is_known;
}

static Status reduce_shape(const ShapeCall *call, Error *error) {
    const Reduce *reduce = call->attributes;
    const Shape *data = &call->inputs[0];
    Shape *output = &call->outputs[0];
    Axes axes;
    TRY(find_axes(reduce, &call->inputs[1], data->rank, &axes, error));
    if (!axes.is_known) {
        if (reduce->keepdims) shape_set_unknown_dims(output, data->rank);
        else if (axes.count != COUNT_UNKNOWN)
            shape_set_unknown_dims(output, data->rank - axes.count);
        return SARD_OK;
    }
    output->rank = 0;
    for (int i = 0; i < data->rank; i++)
        if (!(axes.mask >> i & 1)) output->dims[output->rank++] = data->dims[i];
        else if (reduce->keepdims) output->dims[output->rank++] = dim_integer(1);
    return SARD_OK;
}

static double real_extreme(const double *row, int64_t count, double sign) {
    double extreme = -sign * INFINITY;
    for (int64_t i = 0; i < count; i++)
        if (sign * row[i] > sign * extreme || isnan(row[i])) extreme = row[i];
    return extreme;
}

double log_sum_exp(const double *row, int64_t count) {
    double largest = real_extreme(row, count, 1), sum = 0;
    if (!isfinite(largest)) return largest;
    for (int64_t i = 0; i < count; i++) sum += exp(row[i] - largest);
    return largest + log(sum);
}

static double reduce_reals(Reduction reduction, const double *row, int64_t count) {
    if (reduction == REDUCE_MAX) return real_extreme(row, count, 1);
    if (reduction == REDUCE_MIN) return real_extreme(row, count, -1);
    if (reduction == REDUCE_LOG_SUM_EXP) return log_sum_exp(row, count);
    double total = reduction == REDUCE_PROD;
    for (int64_t i = 0; i < count; i++)
        if (reduction == REDUCE_PROD) total *= row[i];
        else if (reduction == REDUCE_L1) total += fabs(row[i]);
        else if (reduction == REDUCE_L2 || reduction == REDUCE_SUM_SQUARE) total += row[i] * row[i];
        else total += row[i];
    if (reduction == REDUCE_MEAN) return total / (double)count;
    if (reduction == REDUCE_LOG_SUM) return log(total);
    return reduction == REDUCE_L2 ? sqrt(total) : total;
}

// Flipping the sign bit of a signed integer puts it in the order of unsigned ones. An empty row
// gives the end of the true type's range.
static uint64_t integer_extreme(Reduction reduction, ElementType type, const uint64_t *row,
                                int64_t count) {
    const ElementInfo *info = &element_infos[type];
    uint64_t flip = info->wide == SARD_INT64 ? (uint64_t)1 << 63 : 0, extreme;
    if (reduction == REDUCE_MIN) flip = ~flip;
    elements_convert(SARD_FLOAT64, reduction == REDUCE_MIN ? &info->highest : &info->lowest,
                     info->wide, &extreme, 1);
    for (int64_t i = 0; i < count; i++)
        if ((row[i] ^ flip) > (extreme ^ flip)) extreme = row[i];
    return extreme;
}

// Exact even where the sum would overflow. It rounds towards zero, and is zero for an empty row.
static uint64_t integer_mean(bool is_signed, const uint64_t *row, int64_t count) {
    if (count == 0) return 0;
    uint64_t whole = 0, rest = 0, divisor = (uint64_t)count, shift = (uint64_t)is_signed << 63;
    for (int64_t i = 0; i < count; i++) {
        rest += (row[i] ^ shift) % divisor;
        whole += (row[i] ^ shift) / divisor + rest / divisor;
        rest %= divisor;
    }
    return (whole + (whole < shift && rest > 0)) ^ shift;
}

static uint64_t reduce_integers(Reduction reduction, ElementType type, const uint64_t *row,
                                int64_t count) {
    bool is_signed = type != SARD_UINT64;
    if (reduction == REDUCE_MEAN) return integer_mean(is_signed, row, count);
    if (reduction == REDUCE_MAX || reduction == REDUCE_MIN)
        return integer_extreme(reduction, type, row, count);
    uint64_t total = reduction == REDUCE_PROD;
    for (int64_t i = 0; i < count; i++)
        if (reduction == REDUCE_PROD) total *= row[i];
        else if (reduction == REDUCE_SUM_SQUARE) total += row[i] * row[i];
        else if (reduction == REDUCE_L1 && is_signed && row[i] >> 63) total -= row[i];
        else total += row[i];
    return total;
}

// The data with the reduced axes last, so that each result comes from one dense row.
static Tensor gather_rows(const Tensor *data, uint32_t axes, Arena *scratch) {
    int permutation[MAX_RANK], count = 0;
    for (unsigned reduced = 0; reduced <= 1; reduced++)
        for (int i = 0; i < data->rank; i++)
            if ((axes >> i & 1) == reduced) permutation[count++] = i;
    Tensor rows = *data;
    tensor_permute(&rows, permutation);
    return tensor_is_dense(&rows) ? rows : datum_copy(scratch, &rows)->tensor;
}

static Status reduce_reference(const RunCall *call, Error *error) {
    (void)error;
    const Reduce *reduce = call->attributes;
    const Tensor *output = &call->outputs[0];
    Tensor rows = gather_rows(&call->inputs[0], reduce_axes(reduce, call->inputs), call->scratch);
    Reduction reduction = reduce->reduction;
    bool has_fractions = reduction == REDUCE_L2 || reduction >= REDUCE_LOG_SUM;
    ElementType wide = has_fractions ? SARD_FLOAT64 : element_infos[rows.type].wide;
    int64_t length = rows.count / output->count;
    void *row = arena_reserve(call->scratch, (size_t)length, element_size(wide));
    for (int64_t i = 0; i < output->count; i++) {
        if (length > 0)
            elements_convert(rows.type, element_at(&rows, i * length), wide, row, (size_t)length);
        union {
            double real;
            uint64_t integer;
        } result;
        if (wide == SARD_FLOAT64) result.real = reduce_reals(reduction, row, length);
        else result.integer = reduce_integers(reduction, rows.type, row, length);
        elements_convert(wide, &result, output->type, element_at(output, i), 1);
    }
    return SARD_OK;
}

const Reduce *node_reduce(const Node *node) {
    return node && node->entry && node->entry->fields == reduce_fields ? node->attributes : NULL;
}

typedef struct {
    Reduce reduce;
    Integers axes;
} OldReduce;

static const Field old_reduce_fields[] = {
    {FIELD_NAMED("keepdims", OldReduce, reduce.keepdims)}, {FIELD(OldReduce, axes)}, {0}};

static Status old_reduce_lower(const LowerCall *call, Error *error) {
    (void)error;
    const OldReduce *old = call->attributes;
    return lower_to(call, VALUES(call->inputs[0], emit_attribute(call->builder, old->axes)),
                    call->entry->name, &old->reduce);
}

// The axes became an input in the opset `since`.
#define REDUCE(text, name, since, set)                                                      \
    {text,                                                                                  \
     .opsets = {1, (since) - 1},                                                            \
     .signature = "data:T -> T",                                                            \
     .types = (set),                                                                        \
     ATTRIBUTES(OldReduce, old_reduce_fields, .reduce = {REDUCE_##name, .keepdims = true}), \
     .lower = old_reduce_lower},                                                            \
    {                                                                                       \
        text, .opsets = {since, OPSET_LATEST}, .signature = "data:T axes:index!? -> T",     \
            .types = (set), .flags = OPERATOR_SYMBOLIC,                                     \
            ATTRIBUTES(Reduce, reduce_fields, REDUCE_##name, .keepdims = true),             \
            .shape = reduce_shape, .reference = reduce_reference                            \
    }

const Operator reduce_operators[] = {
    REDUCE("ReduceSum", SUM, 13, TYPES_NUMBER),
    REDUCE("ReduceMean", MEAN, 18, TYPES_NUMBER),
    REDUCE("ReduceProd", PROD, 18, TYPES_NUMBER),
    REDUCE("ReduceMax", MAX, 18, TYPES_NUMBER | TYPE_BIT(SARD_BOOL)),
    REDUCE("ReduceMin", MIN, 18, TYPES_NUMBER | TYPE_BIT(SARD_BOOL)),
    REDUCE("ReduceL1", L1, 18, TYPES_NUMBER),
    REDUCE("ReduceL2", L2, 18, TYPES_NUMBER),
    REDUCE("ReduceSumSquare", SUM_SQUARE, 18, TYPES_NUMBER),
    REDUCE("ReduceLogSum", LOG_SUM, 18, TYPES_NUMBER),
    REDUCE("ReduceLogSumExp", LOG_SUM_EXP, 18, TYPES_NUMBER),
    {0},
};
