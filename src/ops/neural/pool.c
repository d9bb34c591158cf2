// MaxPool, AveragePool and LpPool, their global forms, and MaxUnpool.
#include "ops/pool.h"

#include "ops/compose.h"
#include "ops/neural/arithmetic.h"
#include "ops/neural/sliding.h"

#include <math.h>

static Status power_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Pooling *pooling = attributes;
    if (pooling->p != INTEGER_ABSENT) pooling->power = (float)pooling->p;
    REQUIRE(pooling->kind != POOLING_LP || pooling->power > 0, error,
            "p is %s, expected more than 0", number_text(pooling->power, 6).text);
    return SARD_OK;
}

static Status pool_prepare(Arena *arena, void *attributes, Error *error) {
    Pooling *pooling = attributes;
    REQUIRE(pooling->window.kernel_shape.count, error,
            "kernel_shape is missing, expected a size for each spatial axis");
    TRY(window_prepare(&pooling->window, error));
    return power_prepare(arena, attributes, error);
}

static Status pool_shape(const ShapeCall *call, Error *error) {
    const Pooling *pooling = call->attributes;
    TRY(window_shape(&pooling->window, &call->inputs[0], NULL, &call->outputs[0], error));
    if (pooling->kind == POOLING_MAX) shape_copy_dims(&call->outputs[1], &call->outputs[0]);
    return SARD_OK;
}

// The elements of an input plane under one window.
typedef struct {
    int64_t *offsets;
    int64_t count;
    double count_with_padding;
} Covered;

static void window_cover(const WindowAxis *axes, int spatial, const int64_t *position,
                         Covered *covered) {
    int64_t starts[MAX_SPATIAL], counts[MAX_SPATIAL], tap[MAX_SPATIAL] = {0};
    bool any = true;
    covered->count = 0;
    covered->count_with_padding = 1;
    for (int i = 0; i < spatial; i++) {
        const WindowAxis *axis = &axes[i];
        int64_t start = position[i] * axis->stride - axis->pad_before;
        int64_t first = divide_up(maximum(-start, 0), axis->dilation);
        int64_t end = divide_up(maximum(axis->input - start, 0), axis->dilation);
        int64_t padded_end = divide_up(axis->input + axis->pad_after - start, axis->dilation);
        starts[i] = start + first * axis->dilation;
        counts[i] = minimum(end, axis->kernel) - first;
        any &= counts[i] > 0;
        covered->count_with_padding *= (double)minimum(padded_end, axis->kernel);
    }
    if (!any) return;
    do {
        int64_t offset = 0;
        for (int i = 0; i < spatial; i++)
            offset = offset * axes[i].input + starts[i] + tap[i] * axes[i].dilation;
        covered->offsets[covered->count++] = offset;
    } while (index_next(tap, counts, spatial));
}

// The offset of the first largest element, or -1.
static int64_t find_largest(const double *plane, const Covered *covered) {
    int64_t best = covered->count ? covered->offsets[0] : -1;
    for (int64_t i = 1; i < covered->count && !isnan(plane[best]); i++)
        if (!(plane[covered->offsets[i]] <= plane[best])) best = covered->offsets[i];
    return best;
}

static double pool_sum(const Pooling *pooling, const double *plane, const Covered *covered) {
    double sum = 0;
    for (int64_t i = 0; i < covered->count; i++) {
        double number = plane[covered->offsets[i]];
        sum += pooling->kind == POOLING_LP ? pow(fabs(number), pooling->power) : number;
    }
    if (pooling->kind == POOLING_LP) return pow(sum, 1.0 / pooling->power);
    if (covered->count == 0) return 0;
    return sum /
           (pooling->count_include_pad ? covered->count_with_padding : (double)covered->count);
}

static int64_t to_column_major(int64_t offset, const Tensor *input) {
    int64_t result = 0;
    for (int axis = input->rank - 1; axis >= 2; axis--) {
        result = result * input->dims[axis] + offset % input->dims[axis];
        offset /= input->dims[axis];
    }
    return result;
}

static Status pool_reference(const RunCall *call, Error *error) {
    (void)error;
    const Pooling *pooling = call->attributes;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    int64_t *indices = pooling->kind == POOLING_MAX && tensor_is_present(&call->outputs[1])
                           ? call->outputs[1].data
                           : NULL;
    WindowAxis axes[MAX_SPATIAL];
    window_resolve(&pooling->window, input, NULL, axes);
    int64_t plane = count_from(input, 2), position[MAX_SPATIAL] = {0};
    const double *x = doubles_load(input, call->scratch);
    double *y = doubles_zeroed(call->scratch, output->count);
    Covered covered = {.offsets = ARENA_ARRAY(call->scratch, int64_t, (size_t)plane)};
    int64_t output_plane = count_from(output, 2);
    for (int64_t done = 0; done < output_plane; done++) {
        window_cover(axes, input->rank - 2, position, &covered);
        for (int64_t at = done, start = 0; at < output->count; at += output_plane, start += plane) {
            if (pooling->kind != POOLING_MAX) {
                y[at] = pool_sum(pooling, x + start, &covered);
                continue;
            }
            int64_t best = find_largest(x + start, &covered);
            y[at] = best < 0 ? element_infos[input->type].lowest : x[start + best];
            if (best >= 0 && pooling->column_major) best = to_column_major(best, input);
            if (indices) indices[at] = best < 0 ? -1 : start + best;
        }
        index_next(position, output->dims + 2, input->rank - 2);
    }
    doubles_store(y, output);
    return SARD_OK;
}

// The sum of the magnitudes to that power, to the reciprocal power.
static Value *emit_norm(Builder *builder, Value *x, Value *axes, double power) {
    Value *wide = compose_cast(builder, x, working_type(x->shape.type));
    Value *powers = compose_with(builder, emit(builder, VALUES(wide), "Abs"), "Pow", power);
    Value *sum = emit(builder, VALUES(powers, axes), "ReduceSum noop_with_empty_axes=1");
    return compose_cast(builder, compose_with(builder, sum, "Pow", 1 / power), x->shape.type);
}

static Status global_pool_lower(const LowerCall *call, Error *error) {
    const Pooling *pooling = call->attributes;
    Builder *builder = call->builder;
    Value *x = call->inputs[0];
    TRY(expect_rank(&x->shape, "X", 3, MAX_RANK, error));
    Value *axes = compose_axes_from(builder, x, 2);
    const char *reduction = pooling->kind == POOLING_MAX ? "ReduceMax" : "ReduceMean";
    call->outputs[0] = pooling->kind == POOLING_LP
                           ? emit_norm(builder, x, axes, pooling->power)
                           : emit(builder, VALUES(x, axes), "%s noop_with_empty_axes=1", reduction);
    return builder->status;
}

// ---- MaxUnpool ----

static Status unpool_shape(const ShapeCall *call, Error *error) {
    const Window *window = &((const Pooling *)call->attributes)->window;
    const Shape *input = &call->inputs[0], *given = &call->inputs[2];
    Shape *output = &call->outputs[0];
    TRY(expect_rank(input, "X", 3, MAX_RANK, error));
    int spatial = input->rank - 2;
    TRY(window_check(window, spatial, NULL, error));
    TRY(expect_like(&call->inputs[1], "I", input, error));
    TRY(EXPECT_DIMS(given, "output_shape", error, dim_integer(input->rank)));
    shape_copy_dims(output, input);
    for (int i = 0; i < spatial; i++) {
        int64_t stride = item_or(window->strides, i, 1);
        int64_t rest = window->kernel_shape.items[i] - stride - item_or(window->pads, i, 0) -
                       item_or(window->pads, spatial + i, 0);
        output->dims[2 + i] =
            dim_add(dim_multiply(input->dims[2 + i], dim_integer(stride)), dim_integer(rest));
    }
    for (int i = 0; shape_is_present(given) && i < input->rank; i++)
        output->dims[i] = shape_element(given, i);
    return SARD_OK;
}

static Status unpool_reference(const RunCall *call, Error *error) {
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    const int64_t *indices = call->inputs[1].data;
    double *y = tensor_clear(output);
    for (int64_t i = 0; i < input->count; i++) {
        REQUIRE(indices[i] >= 0 && indices[i] < output->count, error,
                "I holds the index %" PRId64 ", expected 0 to %" PRId64, indices[i],
                output->count - 1);
        y[indices[i]] = ((const double *)input->data)[i];
    }
    return SARD_OK;
}

#define POOL_FIELDS \
    WINDOW_FIELDS(Pooling), { FIELD_NAMED("ceil_mode", Pooling, window.ceil_mode) }

static const Field max_fields[] = {
    POOL_FIELDS, {FIELD_NAMED("storage_order", Pooling, column_major)}, {0}};
static const Field average_fields[] = {POOL_FIELDS, {FIELD(Pooling, count_include_pad)}, {0}};
static const Field lp_fields[] = {
    POOL_FIELDS, {FIELD(Pooling, p)}, {FIELD(Pooling, power), .fused = true}, {0}};
static const Field first_lp_fields[] = {POOL_FIELDS, {FIELD_NAMED("p", Pooling, power)}, {0}};
static const Field global_lp_fields[] = {{FIELD(Pooling, p)}, {0}};
static const Field first_global_lp_fields[] = {{FIELD_NAMED("p", Pooling, power)}, {0}};
static const Field no_fields[] = {{0}};
static const Field unpool_fields[] = {{FIELD_NAMED("kernel_shape", Pooling, window.kernel_shape)},
                                      {FIELD_NAMED("strides", Pooling, window.strides)},
                                      {FIELD_NAMED("pads", Pooling, window.pads)},
                                      {0}};

static Status first_lp_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, VALUES(call->inputs[0]), "LpPool", call->attributes);
}

#define POOLING(fields, its_kind) \
    ATTRIBUTES(Pooling, fields, .kind = (its_kind), .power = 2, .p = INTEGER_ABSENT)
#define SLIDING(fields, kind)                                                     \
    POOLING(fields, kind), .flags = OPERATOR_KEEPS_RANK, .prepare = pool_prepare, \
        .shape = pool_shape, .reference = pool_reference
#define GLOBAL(fields, kind)                                              \
    .signature = "X:T -> T", .types = TYPES_FLOAT, POOLING(fields, kind), \
    .prepare = power_prepare, .lower = global_pool_lower

const Operator pool_operators[] = {
    {.name = "MaxPool",
     .signature = "X:T -> T int64?",
     .types = TYPES_FLOAT | TYPE_BIT(SARD_INT8) | TYPE_BIT(SARD_UINT8),
     SLIDING(max_fields, POOLING_MAX)},
    {.name = "AveragePool",
     .signature = "X:T -> T",
     .types = TYPES_FLOAT,
     SLIDING(average_fields, POOLING_AVERAGE)},
    {.name = "LpPool",
     .opsets = {1, 1},
     .signature = "X:T -> T",
     .types = TYPES_FLOAT,
     POOLING(first_lp_fields, POOLING_LP),
     .lower = first_lp_lower},
    {.name = "LpPool",
     .opsets = {2, OPSET_LATEST},
     .signature = "X:T -> T",
     .types = TYPES_FLOAT,
     SLIDING(lp_fields, POOLING_LP)},
    {.name = "GlobalMaxPool", GLOBAL(no_fields, POOLING_MAX)},
    {.name = "GlobalAveragePool", GLOBAL(no_fields, POOLING_AVERAGE)},
    {.name = "GlobalLpPool", .opsets = {1, 1}, GLOBAL(first_global_lp_fields, POOLING_LP)},
    {.name = "GlobalLpPool", .opsets = {2, OPSET_LATEST}, GLOBAL(global_lp_fields, POOLING_LP)},
    {.name = "MaxUnpool",
     .opsets = {9, OPSET_LATEST},
     .signature = "X:T I:int64 output_shape:int64!? -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK,
     POOLING(unpool_fields, POOLING_MAX),
     .prepare = pool_prepare,
     .shape = unpool_shape,
     .reference = unpool_reference},
    {0},
};
