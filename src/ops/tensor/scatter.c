// Writing by index: ScatterElements, ScatterND, Scatter and TensorScatter.
#include "ops/expect.h"
#include "ops/tensor/functions.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>

static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};
static const Field scatter_fields[] = {
    {FIELD(Scatter, axis)}, {CHOICE("reduction", Scatter, reduction, reductions)}, {0}};

static Status scatter_type(const ShapeCall *call, Error *error) {
    ScatterReduction reduction = ((const Scatter *)call->attributes)->reduction;
    ElementType type = call->inputs[0].type;
    if (reduction == SCATTER_REPLACE || type_in(type, TYPES_NUMBER) ||
        (type == SARD_BOOL && reduction != SCATTER_MEAN))
        return SARD_OK;
    return error_set(error, SARD_UNSUPPORTED, "the reduction '%s' does not apply to %s",
                     reductions[reduction], element_name(type));
}

// Combines a run of updates with elements of the output, rounding to their type each time.
static Status combine(Function function, const Tensor *updates, int64_t from, const Tensor *output,
                      int64_t to, int64_t count, Error *error) {
    for (int64_t i = 0; i < count; i += FUNCTION_BLOCK) {
        Operand operands[] = {{output->type, element_at(output, to + i)},
                              {output->type, element_at(updates, from + i)}};
        TRY(function_apply(&(Formula){.function = function}, operands, operands[0],
                           (size_t)minimum(FUNCTION_BLOCK, count - i), error));
    }
    return SARD_OK;
}

// A mean in the making. Each term is divided first, so that no sum overflows. Integers are
// shifted to be unsigned, and `rest` collects their remainders.
typedef struct {
    uint64_t count;
    double real;
    uint64_t whole, rest;
} Mean;

static uint64_t shift_of(ElementType type) { return (uint64_t)(type != SARD_UINT64) << 63; }

static void mean_add(Mean *mean, const Tensor *tensor, int64_t offset) {
    if (type_in(tensor->type, TYPES_FLOAT)) {
        mean->real +=
            element_number(tensor->type, tensor->data, (size_t)offset) / (double)mean->count;
        return;
    }
    uint64_t term = (uint64_t)element_integer(tensor->type, tensor->data, (size_t)offset) ^
                    shift_of(tensor->type);
    mean->rest += term % mean->count;
    mean->whole += term / mean->count + mean->rest / mean->count;
    mean->rest %= mean->count;
}

static void scatter_means(const RunCall *call, const Offsets *offsets) {
    const Tensor *updates = &call->inputs[2], *output = &call->outputs[0];
    Mean *means = ARENA_ARRAY(call->scratch, Mean, (size_t)output->count);
    int64_t run = offsets->run;
    for (int64_t i = 0; i < output->count; i++) means[i].count = 1;
    for (int64_t i = 0; i < updates->count; i++) means[offsets->items[i / run] + i % run].count++;
    for (int64_t i = 0; i < updates->count; i++)
        mean_add(&means[offsets->items[i / run] + i % run], updates, i);
    ElementType wide = element_infos[output->type].wide;
    for (int64_t i = 0; i < output->count; i++) {
        Mean *mean = &means[i];
        if (mean->count == 1) continue;
        mean_add(mean, output, i);
        mean->whole ^= shift_of(output->type);
        elements_convert(wide, wide == SARD_FLOAT64 ? (void *)&mean->real : &mean->whole,
                         output->type, element_at(output, i), 1);
    }
}

static Status scatter_runs(const RunCall *call, const Offsets *offsets, Error *error) {
    static const Function functions[] = {[SCATTER_ADD] = FUNCTION_ADD,
                                         [SCATTER_MUL] = FUNCTION_MUL,
                                         [SCATTER_MAX] = FUNCTION_MAX,
                                         [SCATTER_MIN] = FUNCTION_MIN};
    ScatterReduction reduction = ((const Scatter *)call->attributes)->reduction;
    const Tensor *updates = &call->inputs[2], *output = &call->outputs[0];
    tensor_copy(&call->inputs[0], output);
    if (reduction == SCATTER_MEAN) {
        scatter_means(call, offsets);
        return SARD_OK;
    }
    for (int64_t i = 0, run = offsets->run; i < offsets->count; i++)
        if (reduction == SCATTER_REPLACE)
            elements_move(updates, i * run, output, offsets->items[i], run);
        else
            TRY(combine(functions[reduction], updates, i * run, output, offsets->items[i], run,
                        error));
    return SARD_OK;
}

static Status scatter_elements_shape(const ShapeCall *call, Error *error) {
    const Scatter *scatter = call->attributes;
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    TRY(element_indices_check(&call->inputs[0], &call->inputs[1], scatter->axis, error));
    return expect_like(&call->inputs[2], "updates", &call->inputs[1], error);
}

static Status scatter_elements_reference(const RunCall *call, Error *error) {
    const Scatter *scatter = call->attributes;
    Offsets offsets;
    TRY(element_offsets(&call->inputs[0], &call->inputs[1], scatter->axis, call->scratch, &offsets,
                        error));
    return scatter_runs(call, &offsets, error);
}

static Status old_scatter_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, (Values){call->inputs, call->input_count}, "ScatterElements",
                    call->attributes);
}

static Status scatter_nd_shape(const ShapeCall *call, Error *error) {
    Shape picked;
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    TRY(tuple_indices_shape(&call->inputs[0], &call->inputs[1], 0, &picked, error));
    return expect_like(&call->inputs[2], "updates", &picked, error);
}

static Status scatter_nd_reference(const RunCall *call, Error *error) {
    Offsets offsets;
    TRY(tuple_offsets(&call->inputs[0], &call->inputs[1], 0, call->scratch, &offsets, error));
    return scatter_runs(call, &offsets, error);
}

// ---- TensorScatter ----

static const char *const cache_modes[] = {"linear", "circular", NULL};
static const Field cache_fields[] = {
    {FIELD(TensorScatter, axis)}, {CHOICE("mode", TensorScatter, mode, cache_modes)}, {0}};

static Status cache_shape(const ShapeCall *call, Error *error) {
    const TensorScatter *scatter = call->attributes;
    const Shape *cache = &call->inputs[0], *update = &call->inputs[1], *starts = &call->inputs[2];
    TRY(axis_check(scatter->axis, cache->rank, error));
    int axis = axis_wrap(scatter->axis, cache->rank);
    REQUIRE(axis > 0, error, "axis is %" PRId64 ", which is the batch axis", scatter->axis);
    shape_copy_dims(&call->outputs[0], cache);

    Shape expected = *cache;
    if (update->rank == cache->rank)
        expected.dims[axis] = dim_minimum(update->dims[axis], cache->dims[axis]);
    TRY(expect_like(update, "update", &expected, error));
    return EXPECT_DIMS(starts, "write_indices", error, cache->dims[0]);
}

static Status cache_reference(const RunCall *call, Error *error) {
    const TensorScatter *scatter = call->attributes;
    const Tensor *update = &call->inputs[1], *starts = &call->inputs[2],
                 *output = &call->outputs[0];
    int axis = axis_wrap(scatter->axis, output->rank);
    int64_t capacity = output->dims[axis], length = update->dims[axis];
    int64_t run = count_from(output, axis + 1), rows_per_item = count_between(output, 1, axis);
    tensor_copy(&call->inputs[0], output);
    for (int64_t row = 0; row < count_before(output, axis); row++) {
        int64_t item = row / rows_per_item;
        int64_t start = tensor_is_present(starts) ? ((const int64_t *)starts->data)[item] : 0;
        if (scatter->mode == CACHE_CIRCULAR) start = start % capacity + capacity;
        else
            REQUIRE(start >= 0 && start <= capacity - length, error,
                    "write index %" PRId64 " is %" PRId64 ", expected 0 to %" PRId64 " for %" PRId64
                    " positions in a cache of %" PRId64,
                    item, start, capacity - length, length, capacity);
        for (int64_t i = 0; i < length; i++)
            elements_move(update, (row * length + i) * run, output,
                          (row * capacity + (start + i) % capacity) * run, run);
    }
    return SARD_OK;
}

#define SCATTERS .signature = "data:T indices:index updates:T -> T"

const Operator scatter_operators[] = {
    {"Scatter", SCATTERS, ATTRIBUTES(Scatter, scatter_fields, 0), .lower = old_scatter_lower},
    {"ScatterElements", SCATTERS, .flags = OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Scatter, scatter_fields, 0), .type = scatter_type, .shape = scatter_elements_shape,
     .reference = scatter_elements_reference},
    {"ScatterND", SCATTERS, .flags = OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Scatter, &scatter_fields[1], 0), .type = scatter_type, .shape = scatter_nd_shape,
     .reference = scatter_nd_reference},
    {"TensorScatter", .signature = "past_cache:T update:T write_indices:int64? -> T",
     .flags = OPERATOR_MOVES | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(TensorScatter, cache_fields, .axis = -2), .shape = cache_shape,
     .reference = cache_reference},
    {0},
};
