// The views that keep a part: Slice and Split.
#include "ops/movement.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>
#include <stdlib.h>

// ---- Slice ----

// What is kept of one axis.
typedef struct {
    Dim start, length;
    int64_t step;
} Cut;

// Where a start or an end lies in an axis, held within `low` and `high`.
static Dim place(Dim position, Dim size, Dim low, Dim high) {
    if (dim_is_integer(position) && position.number >= MAX_ELEMENTS) return high;
    if (dim_is_integer(position) && position.number < -MAX_ELEMENTS) return low;
    if (dim_at_most(dim_integer(0), position)) return dim_minimum(position, high);
    if (dim_at_most(position, dim_integer(-1))) return dim_maximum(dim_add(position, size), low);
    return dim_unknown();
}

static Cut cut_axis(Dim size, Dim start, Dim end, int64_t step) {
    Dim zero = dim_integer(0), span;
    Cut cut = {.step = clamp(step, -MAX_ELEMENTS, MAX_ELEMENTS)};
    if (step > 0) {
        cut.start = place(start, size, zero, size);
        span = dim_subtract(place(end, size, zero, size), cut.start);
    } else {
        Dim before = dim_integer(-1), last = dim_add(size, before);
        // To ONNX Runtime these mean "no end" in either direction, and models rely on it.
        if (dim_is(end, INT64_MAX) || dim_is(end, INT32_MAX)) end = dim_integer(INT64_MIN);
        cut.start = dim_minimum(place(start, size, zero, last), last);
        span = dim_subtract(cut.start, place(end, size, before, last));
    }
    cut.length = dim_divide_up(dim_maximum(span, zero), dim_integer(llabs(cut.step)));
    return cut;
}

static Status read_bounds(const Shape *input, const char *name, int count, DimList *list,
                          Error *error) {
    TRY(list_read(input, name, list, error));
    REQUIRE(!shape_is_present(input) || list->count == COUNT_UNKNOWN || list->count == count, error,
            "input '%s' has %d items, expected %d: one for each sliced axis", name, list->count,
            count);
    for (int i = 0; i < count; i++)
        if (!shape_is_present(input)) list->items[i] = dim_integer(1);
        else if (list->count == COUNT_UNKNOWN) list->items[i] = dim_unknown();
    return SARD_OK;
}

// Finds the cut of every axis of the data.
static Status find_cuts(const Shape *inputs, Cut *cuts, Error *error) {
    const Shape *data = &inputs[SLICE_DATA];
    DimList starts, ends, steps;
    Axes axes;
    TRY(list_read(&inputs[SLICE_STARTS], "starts", &starts, error));
    TRY(axes_read(&inputs[SLICE_AXES], data->rank, starts.count, &axes, error));
    for (int i = 0; i < data->rank; i++)
        cuts[i] = (Cut){dim_integer(0), axes.is_known ? data->dims[i] : dim_unknown(), 1};
    if (!axes.is_known) return SARD_OK;

    TRY(read_bounds(&inputs[SLICE_STARTS], "starts", axes.count, &starts, error));
    TRY(read_bounds(&inputs[SLICE_ENDS], "ends", axes.count, &ends, error));
    TRY(read_bounds(&inputs[SLICE_STEPS], "steps", axes.count, &steps, error));
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        Dim step = steps.items[i];
        REQUIRE(!dim_is(step, 0), error, "the step for axis %d is 0", axis);
        if (dim_is_integer(step))
            cuts[axis] = cut_axis(data->dims[axis], starts.items[i], ends.items[i], step.number);
        else cuts[axis].length = dim_unknown();
    }
    return SARD_OK;
}

static Status slice_shape(const ShapeCall *call, Error *error) {
    Shape *output = &call->outputs[0];
    Cut cuts[MAX_RANK];
    TRY(find_cuts(call->inputs, cuts, error));
    output->rank = call->inputs[SLICE_DATA].rank;
    for (int i = 0; i < output->rank; i++) output->dims[i] = cuts[i].length;
    return SARD_OK;
}

static bool slice_view(const RunCall *call, int output, View *view) {
    Shape inputs[SLICE_STEPS + 1];
    for (int i = 0; i <= SLICE_STEPS; i++) inputs[i] = shape_with_data(&call->inputs[i]);
    Cut cuts[MAX_RANK];
    Error unused; // The shape function has accepted the same inputs.
    if (find_cuts(inputs, cuts, &unused)) return false;
    for (int i = 0; i < inputs[SLICE_DATA].rank && call->outputs[output].count > 0; i++) {
        view->offset += cuts[i].start.number * view->tensor.strides[i];
        if (cuts[i].length.number > 1) view->tensor.strides[i] *= cuts[i].step;
    }
    return true;
}

typedef struct {
    Integers starts, ends, axes;
} OldSlice;

static const Field old_slice_fields[] = {{FIELD(OldSlice, starts), .required = true},
                                         {FIELD(OldSlice, ends), .required = true},
                                         {FIELD(OldSlice, axes)},
                                         {0}};

static Status old_slice_lower(const LowerCall *call, Error *error) {
    (void)error;
    const OldSlice *slice = call->attributes;
    Builder *builder = call->builder;
    return lower_to(call,
                    VALUES(call->inputs[0], emit_attribute(builder, slice->starts),
                           emit_attribute(builder, slice->ends),
                           emit_attribute(builder, slice->axes)),
                    "Slice", NULL);
}

// ---- Split ----

static const Field split_fields[] = {{FIELD(Split, axis)}, {FIELD(Split, num_outputs)}, {0}};

// Some exporters pass an empty list where they mean none.
static bool has_sizes(const Shape *sizes) {
    return shape_is_present(sizes) && !dim_is(shape_count(sizes), 0);
}

static Status split_by_sizes(const ShapeCall *call, int axis, Error *error) {
    const Shape *sizes = &call->inputs[1];
    Dim count = shape_count(sizes), total = dim_integer(0);
    REQUIRE(!dim_differs(count, dim_integer(call->output_count)), error,
            "input 'split' has the shape %s, expected one size for each of the %d outputs",
            shape_text(sizes).text, call->output_count);
    for (int i = 0; i < call->output_count; i++) {
        Dim size = dim_is_integer(count) ? shape_element(sizes, i) : dim_unknown();
        REQUIRE(!dim_is_integer(size) || size.number >= 0, error,
                "the size of part %d is %" PRId64 ", expected at least 0", i, size.number);
        call->outputs[i].dims[axis] = size;
        total = dim_add(total, size);
    }
    REQUIRE(!dim_is_invalid(total) && !dim_differs(total, call->inputs[0].dims[axis]), error,
            "the sizes add up to %s, expected the size of axis %d in %s", dim_text(total).text,
            axis, shape_text(&call->inputs[0]).text);
    return SARD_OK;
}

static Status split_evenly(const ShapeCall *call, int axis, Error *error) {
    int last = call->output_count - 1;
    Dim size = call->inputs[0].dims[axis], part = dim_divide_up(size, dim_integer(last + 1));
    Dim rest = dim_subtract(size, dim_multiply(part, dim_integer(last)));
    REQUIRE(!dim_is_integer(rest) || rest.number >= 0, error,
            "axis %d of %s cannot be split into %d parts of which only the last is smaller", axis,
            shape_text(&call->inputs[0]).text, last + 1);
    for (int i = 0; i <= last; i++) call->outputs[i].dims[axis] = i < last ? part : rest;
    return SARD_OK;
}

static Status split_shape(const ShapeCall *call, Error *error) {
    const Split *split = call->attributes;
    const Shape *input = &call->inputs[0];
    REQUIRE(call->output_count > 0, error, "it has no output");
    REQUIRE(split->num_outputs == INTEGER_ABSENT || split->num_outputs == call->output_count, error,
            "num_outputs is %" PRId64 ", but it has %d outputs", split->num_outputs,
            call->output_count);
    TRY(axis_check(split->axis, input->rank, error));
    for (int i = 0; i < call->output_count; i++) shape_copy_dims(&call->outputs[i], input);
    int axis = axis_wrap(split->axis, input->rank);
    return has_sizes(&call->inputs[1]) ? split_by_sizes(call, axis, error)
                                       : split_evenly(call, axis, error);
}

static bool split_view(const RunCall *call, int output, View *view) {
    const Split *split = call->attributes;
    int axis = axis_wrap(split->axis, view->tensor.rank);
    view->offset = view->taken * view->tensor.strides[axis];
    view->taken += call->outputs[output].dims[axis];
    return true;
}

typedef struct {
    int64_t axis;
    Integers split;
} OldSplit;

static const Field old_split_fields[] = {{FIELD(OldSplit, axis)}, {FIELD(OldSplit, split)}, {0}};

static Status old_split_lower(const LowerCall *call, Error *error) {
    (void)error;
    const OldSplit *old = call->attributes;
    Value *sizes = call->inputs[1] ? emit(call->builder, VALUES(call->inputs[1]), "Cast to=int64")
                                   : emit_attribute(call->builder, old->split);
    return lower_to(call, VALUES(call->inputs[0], sizes), "Split",
                    &(Split){old->axis, INTEGER_ABSENT});
}

#define VIEW_FLAGS (OPERATOR_MOVES | OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK)

const Operator slice_operators[] = {
    {"Slice", .opsets = {1, 9}, .signature = "data:T -> T",
     ATTRIBUTES(OldSlice, old_slice_fields, .axes = {0}), .lower = old_slice_lower},
    {"Slice", .opsets = {10, OPSET_LATEST},
     .signature = "data:T starts:index! ends:index! axes:index!? steps:index!? -> T",
     .flags = VIEW_FLAGS, .shape = slice_shape, .view = slice_view},
    {"Split", .opsets = {1, 12}, .signature = "input:T split:number? -> T*",
     ATTRIBUTES(OldSplit, old_split_fields, 0), .lower = old_split_lower},
    {"Split", .opsets = {13, OPSET_LATEST}, .signature = "input:T split:index!? -> T*",
     .flags = VIEW_FLAGS, ATTRIBUTES(Split, split_fields, .num_outputs = INTEGER_ABSENT),
     .shape = split_shape, .view = split_view},
    {0},
};
