// Softmax and LogSoftmax.
#include "ops/compose.h"
#include "ops/neural/arithmetic.h"
#include "ops/normalization.h"

static Status softmax_shape(const ShapeCall *call, Error *error) {
    const Softmax *softmax = call->attributes;
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return axis_check(softmax->axis, call->inputs[0].rank, error);
}

static Status softmax_reference(const RunCall *call, Error *error) {
    (void)error;
    const Softmax *softmax = call->attributes;
    const Tensor *input = &call->inputs[0];
    int axis = axis_wrap(softmax->axis, input->rank);
    int64_t count = input->dims[axis], inner = count_from(input, axis + 1);
    double *row = doubles_zeroed(call->scratch, count);
    for (int64_t i = 0; i < input->count / count; i++) {
        int64_t start = i / inner * count * inner + i % inner;
        elements_copy((const double *)input->data + start, inner, row, 1, count, sizeof *row);
        softmax_row(row, count, softmax->logarithm);
        elements_copy(row, 1, (double *)call->outputs[0].data + start, inner, count, sizeof *row);
    }
    return SARD_OK;
}

// Whether every axis after this one is proven to have size one.
static bool is_innermost(const Shape *shape, int64_t axis) {
    if (shape->rank == RANK_UNKNOWN) return axis == -1;
    return dim_is(shape_count_between(shape, axis_wrap(axis, shape->rank) + 1, shape->rank), 1);
}

// Before opset 13 they work on all axes from `axis` on together.
static Status flattening_lower(const LowerCall *call, Error *error) {
    const Softmax *softmax = call->attributes;
    Builder *builder = call->builder;
    Value *x = call->inputs[0];
    if (x->shape.rank != RANK_UNKNOWN) TRY(axis_check(softmax->axis, x->shape.rank, error));
    if (is_innermost(&x->shape, softmax->axis))
        return lower_to(call, VALUES(x), call->entry->name, softmax);
    Value *rows = emit(builder, VALUES(x), "Flatten axis=%" PRId64, softmax->axis);
    Value *result = emit(builder, VALUES(rows), "%s", call->entry->name);
    call->outputs[0] = compose_reshape(builder, result, VALUES(emit(builder, VALUES(x), "Shape")));
    return builder->status;
}

static const Field softmax_fields[] = {{FIELD(Softmax, axis)}, {0}};

#define BOTH_VERSIONS(its_name, is_logarithm)                                          \
    {.name = (its_name),                                                               \
     .opsets = {1, 12},                                                                \
     .signature = "input:T -> T",                                                      \
     .types = TYPES_FLOAT,                                                             \
     ATTRIBUTES(Softmax, softmax_fields, .axis = 1, .logarithm = (is_logarithm)),      \
     .lower = flattening_lower},                                                       \
    {                                                                                  \
        .name = (its_name), .opsets = {13, OPSET_LATEST}, .signature = "input:T -> T", \
        .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,                                \
        ATTRIBUTES(Softmax, softmax_fields, .axis = -1, .logarithm = (is_logarithm)),  \
        .shape = softmax_shape, .reference = softmax_reference                         \
    }

const Operator softmax_operators[] = {
    BOTH_VERSIONS("Softmax", false),
    BOTH_VERSIONS("LogSoftmax", true),
    {0},
};
