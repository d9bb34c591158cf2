// Operators that make a tensor out of little: Constant, Shape, Size, ConstantOfShape, Range,
// EyeLike and OneHot.
#include "ops/expect.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>
#include <math.h>

// ---- Constant ----

typedef struct {
    Datum *value;
    float value_float;
    int64_t value_int;
    String value_string;
    Numbers value_floats;
    Integers value_ints;
    Texts value_strings;
} Constant;

static const Field constant_fields[] = {
    {FIELD(Constant, value)},
    {FIELD_NAMED("sparse_value", Constant, value)},
    {FIELD(Constant, value_float)},
    {FIELD(Constant, value_int)},
    {FIELD(Constant, value_string)},
    {FIELD(Constant, value_floats)},
    {FIELD(Constant, value_ints)},
    {FIELD(Constant, value_strings)},
    {0},
};

// NaN and the lowest integer are both likely values, so "left out" is marked by unlikely ones.
#define FLOAT_UNSET 0x1.5A5A5Ap-123f
#define INTEGER_UNSET (INT64_MIN + 0x5A5A5A5A)

static Tensor vector_of(ElementType type, const void *items, size_t count) {
    return tensor_dense(type, 1, (int64_t[]){(int64_t)count}, (void *)items);
}

static Status constant_lower(const LowerCall *call, Error *error) {
    Constant *constant = call->attributes;
    const struct {
        bool is_given;
        Tensor tensor;
    } forms[] = {
        {constant->value_float != FLOAT_UNSET,
         tensor_dense(SARD_FLOAT32, 0, NULL, &constant->value_float)},
        {constant->value_int != INTEGER_UNSET,
         tensor_dense(SARD_INT64, 0, NULL, &constant->value_int)},
        {constant->value_string.bytes != NULL,
         tensor_dense(SARD_STRING, 0, NULL, &constant->value_string)},
        {constant->value_floats.items != NULL,
         vector_of(SARD_FLOAT32, constant->value_floats.items, constant->value_floats.count)},
        {constant->value_ints.items != NULL,
         vector_of(SARD_INT64, constant->value_ints.items, constant->value_ints.count)},
        {constant->value_strings.items != NULL,
         vector_of(SARD_STRING, constant->value_strings.items, constant->value_strings.count)},
    };
    Graph *graph = call->builder->graph;
    Datum *datum = constant->value;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (!forms[i].is_given) continue;
        REQUIRE(!datum, error, "it has several attributes, expected one that holds its value");
        datum = datum_copy(graph->arena, &forms[i].tensor);
    }
    REQUIRE(datum, error, "it has no attribute, expected one that holds its value");
    call->outputs[0] = graph_add_constant(graph, "", datum);
    return SARD_OK;
}

// ---- Shape and Size ----

static const Field shape_of_fields[] = {{FIELD(ShapeOf, start)}, {FIELD(ShapeOf, end)}, {0}};

void shape_of_range(const ShapeOf *shape_of, int rank, int *first, int *end) {
    *first = axis_wrap(clamp(shape_of->start, -rank, rank), rank);
    *end = (int)maximum(axis_wrap(clamp(shape_of->end, -rank, rank), rank), *first);
}

static Status shape_of_shape(const ShapeCall *call, Error *error) {
    (void)error;
    int first, end, rank = call->inputs[0].rank;
    shape_set_unknown_dims(&call->outputs[0], 1);
    if (rank == RANK_UNKNOWN) return SARD_OK;
    shape_of_range(call->attributes, rank, &first, &end);
    call->outputs[0].dims[0] = dim_integer(end - first);
    return SARD_OK;
}

static Status shape_of_reference(const RunCall *call, Error *error) {
    (void)error;
    int first, end;
    shape_of_range(call->attributes, call->inputs[0].rank, &first, &end);
    int64_t *sizes = call->outputs[0].data;
    for (int i = first; i < end; i++) sizes[i - first] = call->inputs[0].dims[i];
    return SARD_OK;
}

static Status size_shape(const ShapeCall *call, Error *error) {
    (void)error;
    call->outputs[0].rank = 0;
    return SARD_OK;
}

static Status size_reference(const RunCall *call, Error *error) {
    (void)error;
    *(int64_t *)call->outputs[0].data = call->inputs[0].count;
    return SARD_OK;
}

// ---- ConstantOfShape ----

static const Field fill_fields[] = {{FIELD(ConstantOfShape, value)}, {0}};

static Status fill_type(const ShapeCall *call, Error *error) {
    const Datum *value = ((const ConstantOfShape *)call->attributes)->value;
    REQUIRE(!value || value->tensor.count == 1, error,
            "attribute 'value' is %s, expected a single element", datum_text(value).text);
    call->outputs[0].type = value ? value->tensor.type : SARD_FLOAT32;
    return SARD_OK;
}

static Status fill_shape(const ShapeCall *call, Error *error) {
    return sizes_read(&call->inputs[0], "shape", &call->outputs[0], error);
}

static Status fill_reference(const RunCall *call, Error *error) {
    (void)error;
    const Datum *value = ((const ConstantOfShape *)call->attributes)->value;
    elements_fill(&call->outputs[0], 0, call->outputs[0].count, value ? value->tensor.data : NULL);
    return SARD_OK;
}

// ---- Range ----

enum { RANGE_START, RANGE_LIMIT, RANGE_DELTA };

// Sard always computes in double precision, which is at least what stash_type can ask for.
static const Field range_fields[] = {{IGNORED("stash_type")}, {0}};

static Status real_range_length(const Shape *inputs, Dim *length, Error *error) {
    double numbers[3];
    for (int i = 0; i < 3; i++) {
        if (!inputs[i].data) return SARD_OK;
        numbers[i] = element_number(inputs[i].type, inputs[i].data, 0);
    }
    double span = numbers[RANGE_LIMIT] - numbers[RANGE_START];
    double count = ceil(span / numbers[RANGE_DELTA]);
    REQUIRE(numbers[RANGE_DELTA] != 0 && count <= (double)MAX_ELEMENTS, error,
            "the range from %s to %s in steps of %s has no end",
            number_text(numbers[RANGE_START], 9).text, number_text(numbers[RANGE_LIMIT], 9).text,
            number_text(numbers[RANGE_DELTA], 9).text);
    *length = dim_integer(count > 0 ? (int64_t)count : 0);
    return SARD_OK;
}

static Status integer_range_length(const Shape *inputs, Dim *length, Error *error) {
    Dim start = shape_element(&inputs[RANGE_START], 0),
        limit = shape_element(&inputs[RANGE_LIMIT], 0);
    Dim delta = shape_element(&inputs[RANGE_DELTA], 0);
    REQUIRE(!dim_is(delta, 0), error, "input 'delta' is 0");
    if (!dim_is_integer(delta)) return SARD_OK;
    Dim low = delta.number > 0 ? start : limit, high = delta.number > 0 ? limit : start;
    uint64_t step = delta.number > 0 ? (uint64_t)delta.number : -(uint64_t)delta.number;
    if (dim_at_most(high, low)) {
        *length = dim_integer(0);
    } else if (dim_is_integer(low) &&
               dim_is_integer(high)) { // The span may pass the highest int64.
        uint64_t count = ((uint64_t)high.number - (uint64_t)low.number - 1) / step + 1;
        *length = dim_integer(count <= INT64_MAX ? (int64_t)count : INT64_MAX);
    } else if (step <= MAX_ELEMENTS) {
        Dim span = dim_maximum(dim_subtract(high, low), dim_integer(0));
        *length = dim_divide_up(span, dim_integer((int64_t)step));
    }
    return SARD_OK;
}

static Status range_shape(const ShapeCall *call, Error *error) {
    static const char *const names[] = {"start", "limit", "delta"};
    Shape *output = &call->outputs[0];
    shape_set_unknown_dims(output, 1);
    for (int i = 0; i < 3; i++) TRY(expect_single(&call->inputs[i], names[i], error));
    return type_in(call->inputs[0].type, TYPES_FLOAT)
               ? real_range_length(call->inputs, &output->dims[0], error)
               : integer_range_length(call->inputs, &output->dims[0], error);
}

static Status range_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *output = &call->outputs[0];
    const void *start = call->inputs[RANGE_START].data, *delta = call->inputs[RANGE_DELTA].data;
    for (int64_t i = 0; i < output->count; i++)
        if (output->type == SARD_FLOAT64)
            ((double *)output->data)[i] =
                *(const double *)start + (double)i * *(const double *)delta;
        else
            ((uint64_t *)output->data)[i] =
                *(const uint64_t *)start + (uint64_t)i * *(const uint64_t *)delta;
    return SARD_OK;
}

// ---- EyeLike ----

typedef struct {
    ElementType dtype;
    int64_t k;
} EyeLike;

static const Field eye_fields[] = {{FIELD(EyeLike, dtype)}, {FIELD(EyeLike, k)}, {0}};

// A matrix of ones, cut down to one diagonal from both sides.
static Status eye_lower(const LowerCall *call, Error *error) {
    const EyeLike *eye = call->attributes;
    Builder *builder = call->builder;
    const Shape *input = &call->inputs[0]->shape;
    ElementType type = eye->dtype ? eye->dtype : input->type;
    REQUIRE(input->rank == RANK_UNKNOWN || input->rank == 2, error,
            "the input has the shape %s, expected a matrix", shape_text(input).text);
    REQUIRE(element_infos[type].wide, error, "the output would hold %s, expected numbers or bool",
            element_name(type));
    Value *sizes = emit(builder, VALUES(call->inputs[0]), "Shape");
    Value *ones = emit(builder, VALUES(emit_scalar(builder, type, 1), sizes), "Expand");
    Value *k = EMIT_INTEGERS(builder, eye->k);
    Value *upper = emit(builder, VALUES(ones, k), "Trilu upper=1");
    return lower_to(call, VALUES(upper, k), "Trilu", &(Trilu){.upper = false});
}

// ---- OneHot ----

static const Field one_hot_fields[] = {{FIELD(OneHot, axis)}, {0}};

static Status one_hot_shape(const ShapeCall *call, Error *error) {
    const OneHot *one_hot = call->attributes;
    const Shape *indices = &call->inputs[0], *values = &call->inputs[2];
    Shape *output = &call->outputs[0];
    TRY(expect_single(&call->inputs[1], "depth", error));
    REQUIRE(!dim_differs(shape_count(values), dim_integer(2)), error,
            "input 'values' has the shape %s, expected two elements", shape_text(values).text);
    Dim depth = shape_element(&call->inputs[1], 0);
    REQUIRE(!dim_is_integer(depth) || depth.number >= 0, error,
            "input 'depth' is %" PRId64 ", expected at least 0", depth.number);
    TRY(rank_check(indices->rank + 1, error));
    TRY(axis_check(one_hot->axis, indices->rank + 1, error));
    output->rank = indices->rank + 1;
    int axis = axis_wrap(one_hot->axis, output->rank);
    for (int i = 0; i < output->rank; i++)
        output->dims[i] = i == axis ? depth : indices->dims[i - (i > axis)];
    return SARD_OK;
}

static Status one_hot_reference(const RunCall *call, Error *error) {
    (void)error;
    const OneHot *one_hot = call->attributes;
    const Tensor *indices = &call->inputs[0], *values = &call->inputs[2],
                 *output = &call->outputs[0];
    Lines lines = lines_along(output, one_hot->axis);
    elements_fill(output, 0, output->count, values->data);
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t index = element_integer(indices->type, indices->data, (size_t)line);
        if (index < 0 && indices->type != SARD_UINT64) index += lines.length;
        if (index >= 0 && index < lines.length)
            elements_move(values, 1, output, line_start(&lines, line) + index * lines.stride, 1);
    }
    return SARD_OK;
}

const Operator generate_operators[] = {
    {"Constant", .signature = "-> own",
     ATTRIBUTES(Constant, constant_fields, .value_float = FLOAT_UNSET, .value_int = INTEGER_UNSET),
     .lower = constant_lower},
    {"Shape", .signature = "data:tensor -> int64", .flags = OPERATOR_READS_DIMS | OPERATOR_ANY_RANK,
     ATTRIBUTES(ShapeOf, shape_of_fields, .end = INT64_MAX), .shape = shape_of_shape,
     .reference = shape_of_reference},
    {"Size", .signature = "data:tensor -> int64", .flags = OPERATOR_READS_DIMS | OPERATOR_ANY_RANK,
     .shape = size_shape, .reference = size_reference},
    {"ConstantOfShape", .signature = "shape:index! -> own", .flags = OPERATOR_SYMBOLIC,
     ATTRIBUTES(ConstantOfShape, fill_fields, 0), .type = fill_type, .shape = fill_shape,
     .reference = fill_reference},
    {"Range", .signature = "start:T! limit:T! delta:T! -> T", .types = TYPES_FLOAT | TYPES_SIGNED,
     .flags = OPERATOR_WIDENS | OPERATOR_SYMBOLIC | OPERATOR_ANY_RANK, .fields = range_fields,
     .shape = range_shape, .reference = range_reference},
    {"EyeLike", .signature = "input:tensor -> own", ATTRIBUTES(EyeLike, eye_fields, 0),
     .lower = eye_lower},
    {"OneHot", .signature = "indices:number depth:number! values:T -> T",
     .flags = OPERATOR_MOVES | OPERATOR_SYMBOLIC, ATTRIBUTES(OneHot, one_hot_fields, .axis = -1),
     .shape = one_hot_shape, .reference = one_hot_reference},
    {0},
};
