// Operators that copy elements to new places: Concat, Tile, Trilu and ReverseSequence.
#include "ops/movement.h"
#include "ops/expect.h"

#include "ops/tensor/lists.h"

#include <inttypes.h>

// ---- Concat ----

static const Field concat_fields[] = {{FIELD(Concat, axis), .required = true}, {0}};
static const Field old_concat_fields[] = {{FIELD(Concat, axis)}, {0}};

static Status concat_append(Shape *output, const Shape *input, int index, int axis, Error *error) {
    if (input->rank == RANK_UNKNOWN) {
        output->dims[axis] = dim_unknown();
        return SARD_OK;
    }
    bool fits = input->rank == output->rank;
    for (int i = 0; fits && i < output->rank; i++)
        fits = i == axis || dim_unify(&output->dims[i], input->dims[i]);
    REQUIRE(fits, error,
            "input %d has the shape %s, expected one that differs from %s only in axis %d", index,
            shape_text(input).text, shape_text(output).text, axis);
    output->dims[axis] = dim_add(output->dims[axis], input->dims[axis]);
    return SARD_OK;
}

static Status concat_shape(const ShapeCall *call, Error *error) {
    const Concat *concat = call->attributes;
    Shape *output = &call->outputs[0];
    int first = 0;
    while (first < call->input_count && call->inputs[first].rank == RANK_UNKNOWN) first++;
    if (first == call->input_count) return SARD_OK;
    shape_copy_dims(output, &call->inputs[first]);
    TRY(axis_check(concat->axis, output->rank, error));
    int axis = axis_wrap(concat->axis, output->rank);
    for (int i = 0; i < call->input_count; i++)
        if (i != first) TRY(concat_append(output, &call->inputs[i], i, axis, error));
    return SARD_OK;
}

static Status concat_reference(const RunCall *call, Error *error) {
    (void)error;
    const Concat *concat = call->attributes;
    const Tensor *output = &call->outputs[0];
    int axis = axis_wrap(concat->axis, output->rank);
    int64_t rows = count_before(output, axis), width = count_from(output, axis), column = 0;
    for (int i = 0; i < call->input_count; i++) {
        int64_t length = count_from(&call->inputs[i], axis);
        for (int64_t row = 0; row < rows; row++)
            elements_move(&call->inputs[i], row * length, output, row * width + column, length);
        column += length;
    }
    return SARD_OK;
}

static Status old_concat_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, (Values){call->inputs, call->input_count}, "Concat", call->attributes);
}

// ---- Tile ----

static Status tile_shape(const ShapeCall *call, Error *error) {
    const Shape *input = &call->inputs[0];
    Shape *output = &call->outputs[0], repeats;
    TRY(sizes_read(&call->inputs[1], "repeats", &repeats, error));
    if (repeats.rank == RANK_UNKNOWN) shape_set_unknown_dims(&repeats, input->rank);
    REQUIRE(repeats.rank == input->rank, error,
            "input 'repeats' is %s, expected one item for each axis of %s",
            shape_text(&repeats).text, shape_text(input).text);
    output->rank = input->rank;
    for (int i = 0; i < input->rank; i++)
        output->dims[i] = dim_multiply(input->dims[i], repeats.dims[i]);
    return SARD_OK;
}

// Copies the input into a corner of the output, and then repeats that along one axis after another.
static Status tile_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    Tensor filled = *input;
    filled.data = output->data;
    for (int i = 0; i < input->rank; i++) filled.strides[i] = output->strides[i];
    tensor_copy(input, &filled);
    for (int axis = input->rank - 1; axis >= 0; axis--) {
        while (filled.dims[axis] < output->dims[axis]) {
            int64_t done = filled.dims[axis];
            filled.dims[axis] = minimum(done, output->dims[axis] - done);
            filled.count = count_from(&filled, 0);
            Tensor next = filled;
            next.data = element_at(output, done * output->strides[axis]);
            tensor_copy(&filled, &next);
            filled.dims[axis] += done;
        }
    }
    return SARD_OK;
}

// Opset 1 repeated one axis, and gave both numbers in the input's type.
static Status old_tile_lower(const LowerCall *call, Error *error) {
    (void)error;
    Builder *builder = call->builder;
    Value *vector = EMIT_INTEGERS(builder, 1), *numbers[2];
    for (int i = 0; i < 2; i++) {
        Value *number = emit(builder, VALUES(call->inputs[1 + i]), "Cast to=int64");
        numbers[i] = emit(builder, VALUES(number, vector), "Reshape");
    }
    Value *rank = emit(builder, VALUES(emit(builder, VALUES(call->inputs[0]), "Shape")), "Shape");
    Value *ones = emit(builder, VALUES(vector, rank), "Expand");
    Value *repeats = emit(builder, VALUES(ones, numbers[1], numbers[0]), "ScatterElements");
    return lower_to(call, VALUES(call->inputs[0], repeats), "Tile", NULL);
}

// ---- Trilu ----

static const Field trilu_fields[] = {{FIELD(Trilu, upper)}, {0}};

static Status trilu_shape(const ShapeCall *call, Error *error) {
    REQUIRE(call->inputs[0].rank >= 2, error,
            "the input has the shape %s, expected at least 2 axes",
            shape_text(&call->inputs[0]).text);
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return expect_single(&call->inputs[1], "k", error);
}

static Status trilu_reference(const RunCall *call, Error *error) {
    (void)error;
    const Trilu *trilu = call->attributes;
    const Tensor *input = &call->inputs[0], *shift = &call->inputs[1], *output = &call->outputs[0];
    int64_t height = input->dims[input->rank - 2], width = input->dims[input->rank - 1];
    int64_t k = tensor_is_present(shift) ? element_integer(shift->type, shift->data, 0) : 0;
    tensor_copy(input, output);
    for (int64_t row = 0; row < input->count / width; row++) {
        int64_t diagonal = row % height + clamp(k, -height, width);
        int64_t edge = clamp(diagonal + !trilu->upper, 0, width);
        if (trilu->upper) elements_fill(output, row * width, edge, NULL);
        else elements_fill(output, row * width + edge, width - edge, NULL);
    }
    return SARD_OK;
}

// ---- ReverseSequence ----

typedef struct {
    int64_t batch_axis, time_axis;
} ReverseSequence;

static const Field reverse_fields[] = {
    {FIELD(ReverseSequence, batch_axis)}, {FIELD(ReverseSequence, time_axis)}, {0}};

static Status reverse_shape(const ShapeCall *call, Error *error) {
    const ReverseSequence *reverse = call->attributes;
    const Shape *input = &call->inputs[0];
    int64_t batch = reverse->batch_axis, time = reverse->time_axis;
    REQUIRE((batch == 0 && time == 1) || (batch == 1 && time == 0), error,
            "batch_axis is %" PRId64 " and time_axis %" PRId64 ", expected 0 and 1 in either order",
            batch, time);
    REQUIRE(input->rank >= 2, error, "the input has the shape %s, expected at least 2 axes",
            shape_text(input).text);
    shape_copy_dims(&call->outputs[0], input);
    return EXPECT_DIMS(&call->inputs[1], "sequence_lens", error, input->dims[batch]);
}

static Status reverse_reference(const RunCall *call, Error *error) {
    const ReverseSequence *reverse = call->attributes;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    const int64_t *lengths = call->inputs[1].data;
    int64_t steps = input->dims[reverse->time_axis], stride = output->strides[reverse->time_axis];
    for (int64_t item = 0; item < input->dims[reverse->batch_axis]; item++) {
        int64_t length = lengths[item], start = item * output->strides[reverse->batch_axis];
        REQUIRE(length >= 0 && length <= steps, error,
                "sequence %" PRId64 " has the length %" PRId64 ", expected 0 to %" PRId64, item,
                length, steps);
        for (int64_t step = 0; step < steps; step++)
            elements_move(input, start + (step < length ? length - 1 - step : step) * stride,
                          output, start + step * stride, count_from(input, 2));
    }
    return SARD_OK;
}

const Operator movement_operators[] = {
    {"Concat", .opsets = {1, 3}, .signature = "inputs:T* -> T",
     ATTRIBUTES(Concat, old_concat_fields, .axis = 1), .lower = old_concat_lower},
    {"Concat", .opsets = {4, OPSET_LATEST}, .signature = "inputs:T* -> T",
     .flags = OPERATOR_MOVES | OPERATOR_ANY_RANK,
     ATTRIBUTES(Concat, concat_fields, .axis = INTEGER_ABSENT), .shape = concat_shape,
     .reference = concat_reference},
    {"Tile", .opsets = {1, 5}, .signature = "input:T tiles:number axis:number -> T",
     .lower = old_tile_lower},
    {"Tile", .opsets = {6, OPSET_LATEST}, .signature = "input:T repeats:index! -> T",
     .flags = OPERATOR_MOVES | OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK, .shape = tile_shape,
     .reference = tile_reference},
    {"Trilu", .signature = "input:T k:index? -> T", .flags = OPERATOR_MOVES | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Trilu, trilu_fields, .upper = true), .shape = trilu_shape,
     .reference = trilu_reference},
    {"ReverseSequence", .signature = "input:T sequence_lens:int64 -> T",
     .flags = OPERATOR_MOVES | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(ReverseSequence, reverse_fields, .batch_axis = 1), .shape = reverse_shape,
     .reference = reverse_reference},
    {0},
};
