// The normalisations that have kernels: over trailing axes, over groups of channels, and LRN.
#include "ops/normalization.h"

#include "ops/compose.h"
#include "ops/neural/arithmetic.h"

#include <math.h>

typedef struct {
    double mean, inverse_deviation;
} Moments;

static Moments moments_of(const double *row, int64_t count, bool centred, double epsilon) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; centred && i < count; i++) sum += row[i];
    double mean = centred ? sum / (double)count : 0;
    for (int64_t i = 0; i < count; i++) squares += (row[i] - mean) * (row[i] - mean);
    return (Moments){mean, 1 / sqrt(squares / (double)count + epsilon)};
}

// ---- LayerNormalization and RMSNormalization ----

static Status layer_type(const ShapeCall *call, Error *error) {
    const Normalization *normalization = call->attributes;
    REQUIRE(type_in(normalization->stash_type, TYPES_FLOAT), error,
            "stash_type is %s, expected a float type", element_name(normalization->stash_type));
    call->outputs[1].type = call->outputs[2].type = normalization->stash_type;
    return SARD_OK;
}

static Status rms_type(const ShapeCall *call, Error *error) {
    (void)error;
    call->outputs[0].type = call->inputs[1].type;
    return SARD_OK;
}

static Status layer_shape(const ShapeCall *call, Error *error) {
    const Normalization *normalization = call->attributes;
    const Shape *input = &call->inputs[0];
    TRY(axis_check(normalization->axis, input->rank, error));
    TRY(expect_broadcast(&call->inputs[1], "the scale", input, error));
    shape_copy_dims(&call->outputs[0], input);
    if (!normalization->centred) return SARD_OK;
    for (int output = 1; output <= 2; output++) {
        shape_copy_dims(&call->outputs[output], input);
        for (int i = axis_wrap(normalization->axis, input->rank); i < input->rank; i++)
            call->outputs[output].dims[i] = dim_integer(1);
    }
    return expect_broadcast(&call->inputs[2], "the bias", input, error);
}

static void store_if_present(const Tensor *tensor, int64_t index, double number) {
    if (tensor_is_present(tensor)) ((double *)tensor->data)[index] = number;
}

static Status layer_reference(const RunCall *call, Error *error) {
    (void)error;
    const Normalization *normalization = call->attributes;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    int axis = axis_wrap(normalization->axis, input->rank);
    int64_t count = count_from(input, axis);
    const double *x = input->data,
                 *scale = tensor_stretched(&call->inputs[1], input, call->scratch);
    for (int64_t row = 0; row < count_before(input, axis); row++) {
        Moments moments = moments_of(count ? x + row * count : x, count, normalization->centred,
                                     normalization->epsilon);
        for (int64_t i = row * count; i < (row + 1) * count; i++)
            ((double *)output->data)[i] =
                (x[i] - moments.mean) * moments.inverse_deviation * scale[i];
        if (!normalization->centred) continue;
        store_if_present(&call->outputs[1], row, moments.mean);
        store_if_present(&call->outputs[2], row, moments.inverse_deviation);
    }
    if (normalization->centred) tensor_add(output, &call->inputs[2], call->scratch);
    return SARD_OK;
}

// ONNX Runtime had this operator in the default domain long before opset 17 did. There the result
// has the type of the scale, which may not be that of X.
static Status first_layer_lower(const LowerCall *call, Error *error) {
    (void)error;
    Builder *builder = call->builder;
    ElementType given = call->inputs[0]->shape.type, wanted = call->inputs[1]->shape.type;
    ElementType wider = element_size(given) > element_size(wanted) ? given : wanted;
    Value *inputs[3];
    for (int i = 0; i < 3; i++) inputs[i] = compose_cast(builder, call->inputs[i], wider);
    TRY(lower_to(call, (Values){inputs, 3}, "LayerNormalization", call->attributes));
    call->outputs[0] = compose_cast(builder, call->outputs[0], wanted);
    return builder->status;
}

static const Field layer_fields[] = {{FIELD(Normalization, axis)},
                                     {FIELD(Normalization, epsilon)},
                                     {FIELD(Normalization, stash_type)},
                                     {0}};

// ---- GroupNormalization and InstanceNormalization ----

static Status group_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    return expect_size(((GroupNormalization *)attributes)->groups, "num_groups", 1, error);
}

static Status group_shape(const ShapeCall *call, Error *error) {
    int64_t groups = ((const GroupNormalization *)call->attributes)->groups;
    const Shape *input = &call->inputs[0];
    TRY(expect_rank(input, "X", 2, MAX_RANK, error));
    Dim channels = input->dims[1];
    REQUIRE(!groups || !dim_is_integer(channels) || channels.number % groups == 0, error,
            "X has shape %s, expected channels that divide into %" PRId64 " groups",
            shape_text(input).text, groups);
    shape_copy_dims(&call->outputs[0], input);
    TRY(EXPECT_DIMS(&call->inputs[1], "the scale", error, channels));
    return EXPECT_DIMS(&call->inputs[2], "the bias", error, channels);
}

static Status group_reference(const RunCall *call, Error *error) {
    (void)error;
    const GroupNormalization *normalization = call->attributes;
    const Tensor *input = &call->inputs[0];
    const double *x = input->data, *scale = call->inputs[1].data, *bias = call->inputs[2].data;
    double *y = call->outputs[0].data;
    int64_t channels = input->dims[1], plane = count_from(input, 2);
    int64_t members = normalization->groups ? channels / normalization->groups : 1;
    for (int64_t first = 0; first < count_before(input, 2); first += members) {
        Moments moments =
            moments_of(x + first * plane, members * plane, true, normalization->epsilon);
        for (int64_t row = first; row < first + members; row++) {
            double factor = moments.inverse_deviation * scale[row % channels];
            for (int64_t i = row * plane; i < (row + 1) * plane; i++)
                y[i] = (x[i] - moments.mean) * factor + bias[row % channels];
        }
    }
    return SARD_OK;
}

// Opset 18 has one scale and bias for each group, though some exporters wrote one for each channel.
static Value *repeat_for_channels(Builder *builder, Value *vector, Value *x) {
    Value *channels = compose_dim(builder, x, 1);
    Value *repeats = emit(builder, VALUES(channels, compose_dim(builder, vector, 0)), "Div");
    Value *dims = emit(builder, VALUES(EMIT_INTEGERS(builder, 1), repeats), "Concat axis=0");
    Value *table = emit(builder, VALUES(compose_unsqueeze(builder, vector, 1), dims), "Expand");
    return compose_reshape(builder, table, VALUES(channels));
}

static Status first_group_lower(const LowerCall *call, Error *error) {
    (void)error;
    Value *x = call->inputs[0];
    Value *scale = repeat_for_channels(call->builder, call->inputs[1], x);
    Value *bias = repeat_for_channels(call->builder, call->inputs[2], x);
    TRY(call->builder->status);
    return lower_to(call, VALUES(x, scale, bias), "GroupNormalization", call->attributes);
}

static const Field group_fields[] = {
    {FIELD_NAMED("num_groups", GroupNormalization, groups), .required = true},
    {FIELD(GroupNormalization, epsilon)},
    {FIELD(GroupNormalization, stash_type)},
    {0}};
static const Field instance_fields[] = {
    {FIELD(GroupNormalization, epsilon)}, {IGNORED("consumed_inputs")}, {0}};

// ---- LRN ----

static Status local_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    return expect_size(((LocalResponse *)attributes)->size, "size", 1, error);
}

static Status local_shape(const ShapeCall *call, Error *error) {
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return expect_rank(&call->inputs[0], "X", 2, MAX_RANK, error);
}

static Status local_reference(const RunCall *call, Error *error) {
    (void)error;
    const LocalResponse *local = call->attributes;
    const Tensor *input = &call->inputs[0];
    const double *x = input->data;
    double *y = tensor_clear(&call->outputs[0]), share = local->alpha / (double)local->size;
    int64_t channels = input->dims[1], plane = count_from(input, 2);
    for (int64_t row = 0; row < count_before(input, 2); row++) {
        int64_t first = row - minimum(row % channels, (local->size - 1) / 2);
        int64_t last = row + minimum(channels - 1 - row % channels, local->size / 2);
        for (int64_t other = first; other <= last; other++)
            for (int64_t i = 0; i < plane; i++)
                y[row * plane + i] += x[other * plane + i] * x[other * plane + i];
        for (int64_t i = row * plane; i < (row + 1) * plane; i++)
            y[i] = x[i] / pow(local->bias + share * y[i], local->beta);
    }
    return SARD_OK;
}

static const Field local_fields[] = {{FIELD(LocalResponse, size), .required = true},
                                     {FIELD(LocalResponse, alpha)},
                                     {FIELD(LocalResponse, beta)},
                                     {FIELD(LocalResponse, bias)},
                                     {0}};

#define STATISTICS .epsilon = 1e-5f, .stash_type = SARD_FLOAT32

const Operator normalization_operators[] = {
    {.name = "LayerNormalization",
     .opsets = {1, 16},
     .signature = "X:real Scale:T B:T? -> T own? own?",
     .types = TYPES_FLOAT,
     ATTRIBUTES(Normalization, layer_fields, .axis = -1, .centred = true, STATISTICS),
     .lower = first_layer_lower},
    {.name = "LayerNormalization",
     .opsets = {17, OPSET_LATEST},
     .signature = "X:T Scale:T B:T? -> T own? own?",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Normalization, layer_fields, .axis = -1, .centred = true, STATISTICS),
     .type = layer_type,
     .shape = layer_shape,
     .reference = layer_reference},
    {.name = "RMSNormalization",
     .opsets = {23, OPSET_LATEST},
     .signature = "X:T scale:real -> own",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Normalization, layer_fields, .axis = -1, STATISTICS),
     .type = rms_type,
     .shape = layer_shape,
     .reference = layer_reference},
    {.name = "GroupNormalization",
     .opsets = {18, 20},
     .signature = "X:T scale:T bias:T -> T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(GroupNormalization, group_fields, STATISTICS),
     .lower = first_group_lower},
    {.name = "GroupNormalization",
     .opsets = {21, OPSET_LATEST},
     .signature = "X:T scale:T bias:T -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(GroupNormalization, group_fields, STATISTICS),
     .prepare = group_prepare,
     .shape = group_shape,
     .reference = group_reference},
    {.name = "InstanceNormalization",
     .signature = "input:T scale:T B:T -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(GroupNormalization, instance_fields, STATISTICS),
     .shape = group_shape,
     .reference = group_reference},
    {.name = "LRN",
     .signature = "X:T -> T",
     .types = TYPES_FLOAT,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(LocalResponse, local_fields, .alpha = 1e-4f, .beta = 0.75f, .bias = 1),
     .prepare = local_prepare,
     .shape = local_shape,
     .reference = local_reference},
    {0},
};
