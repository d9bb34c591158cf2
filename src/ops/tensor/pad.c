// Pad, and CenterCropPad, which is made of it.
#include "ops/expect.h"
#include "ops/movement.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>

static const char *const pad_modes[] = {"constant", "reflect", "edge", "wrap", NULL};
static const Field pad_fields[] = {{CHOICE("mode", Pad, mode, pad_modes)}, {0}};

static Status find_amounts(const Shape *inputs, Dim *before, Dim *after, Error *error) {
    int rank = inputs[PAD_DATA].rank;
    DimList pads;
    Axes axes;
    TRY(list_read(&inputs[PAD_PADS], "pads", &pads, error));
    TRY(axes_read(&inputs[PAD_AXES], rank, rank, &axes, error));
    for (int i = 0; i < rank; i++)
        before[i] = after[i] =
            axes.is_known && !(axes.mask >> i & 1) ? dim_integer(0) : dim_unknown();
    if (!axes.is_known || pads.count == COUNT_UNKNOWN) return SARD_OK;
    REQUIRE(pads.count == 2 * axes.count, error,
            "input 'pads' is %s, expected %d items: two for each padded axis",
            list_text(&pads).text, 2 * axes.count);
    for (int i = 0; i < axes.count; i++) {
        before[axes.items[i]] = pads.items[i];
        after[axes.items[i]] = pads.items[axes.count + i];
    }
    return SARD_OK;
}

void pad_amounts(const Tensor *inputs, int64_t *before, int64_t *after) {
    Shape shapes[PAD_AXES + 1];
    for (int i = 0; i <= PAD_AXES; i++) shapes[i] = shape_with_data(&inputs[i]);
    Dim first[MAX_RANK] = {0}, last[MAX_RANK] = {0};
    Error unused; // The shape function has accepted the same inputs.
    (void)find_amounts(shapes, first, last, &unused);
    for (int i = 0; i < inputs[PAD_DATA].rank; i++) {
        before[i] = first[i].number;
        after[i] = last[i].number;
    }
}

static Status check_amounts(PadMode mode, int axis, int64_t size, int64_t before, int64_t after,
                            Error *error) {
    bool is_modest =
        minimum(before, after) >= -MAX_ELEMENTS && maximum(before, after) <= MAX_ELEMENTS;
    REQUIRE(is_modest && size + before + after >= 0, error,
            "axis %d, of size %" PRId64 ", cannot be padded by %" PRId64 " and %" PRId64, axis,
            size, before, after);
    int64_t kept = size + minimum(before, 0) + minimum(after, 0);
    REQUIRE(mode == PAD_CONSTANT || kept > 0 || size + before + after == 0, error,
            "axis %d has no element left for the mode '%s' to repeat", axis, pad_modes[mode]);
    return SARD_OK;
}

static Status pad_shape(const ShapeCall *call, Error *error) {
    const Pad *pad = call->attributes;
    const Shape *data = &call->inputs[PAD_DATA];
    Shape *output = &call->outputs[0];
    Dim before[MAX_RANK], after[MAX_RANK];
    TRY(find_amounts(call->inputs, before, after, error));
    if (pad->mode == PAD_CONSTANT)
        TRY(expect_single(&call->inputs[PAD_VALUE], "constant_value", error));
    output->rank = data->rank;
    for (int i = 0; i < data->rank; i++) {
        Dim size = data->dims[i];
        if (dim_is_integer(size) && dim_is_integer(before[i]) && dim_is_integer(after[i]))
            TRY(check_amounts(pad->mode, i, size.number, before[i].number, after[i].number, error));
        output->dims[i] = dim_add(size, dim_add(before[i], after[i]));
    }
    return SARD_OK;
}

int64_t pad_source(PadMode mode, int64_t position, int64_t size) {
    if (position >= 0 && position < size) return position;
    if (mode == PAD_CONSTANT) return -1;
    if (mode == PAD_EDGE || size == 1) return clamp(position, 0, size - 1);
    int64_t period = mode == PAD_WRAP ? size : 2 * (size - 1);
    position -= divide_down(position, period) * period;
    return position < size ? position : period - position;
}

typedef struct {
    PadMode mode;
    Tensor kept; // The input, cropped.
    int64_t before[MAX_RANK];
    const void *value;
    const Tensor *output;
} Padding;

// Fills the part of the output at `to` that has this axis and those after it.
static void pad_axis(const Padding *padding, int axis, int64_t from, int64_t to) {
    const Tensor *kept = &padding->kept, *output = padding->output;
    bool is_last = axis == output->rank - 1;
    int64_t block = count_from(output, axis + 1);
    for (int64_t i = 0; i < output->dims[axis];) {
        int64_t source = pad_source(padding->mode, i - padding->before[axis], kept->dims[axis]);
        int64_t start = from + source * kept->strides[axis], target = to + i * block;
        int64_t run = is_last && i == padding->before[axis] && source == 0 ? kept->dims[axis] : 1;
        if (source < 0) elements_fill(output, target, block, padding->value);
        else if (is_last) elements_move(kept, start, output, target, run);
        else pad_axis(padding, axis + 1, start, target);
        i += run;
    }
}

static Status pad_reference(const RunCall *call, Error *error) {
    (void)error;
    const Pad *pad = call->attributes;
    const Tensor *value = &call->inputs[PAD_VALUE], *output = &call->outputs[0];
    Padding padding = {.mode = pad->mode,
                       .kept = call->inputs[PAD_DATA],
                       .value = tensor_is_present(value) ? value->data : NULL,
                       .output = output};
    Tensor *kept = &padding.kept;
    int64_t after[MAX_RANK] = {0}, start = 0;
    pad_amounts(call->inputs, padding.before, after);
    for (int i = 0; i < kept->rank; i++) {
        int64_t cropped = maximum(-padding.before[i], 0);
        kept->dims[i] -= cropped + maximum(-after[i], 0);
        if (kept->dims[i] <= 0) {
            elements_fill(output, 0, output->count, padding.value);
            return SARD_OK;
        }
        start += cropped * kept->strides[i];
        padding.before[i] += cropped;
    }
    if (output->rank == 0) tensor_copy(kept, output);
    else pad_axis(&padding, 0, start, 0);
    return SARD_OK;
}

typedef struct {
    PadMode mode;
    Integers pads;
    float value;
} OldPad;

static const Field first_pad_fields[] = {{CHOICE("mode", OldPad, mode, pad_modes)},
                                         {FIELD_NAMED("paddings", OldPad, pads), .required = true},
                                         {FIELD(OldPad, value)},
                                         {0}};
static const Field old_pad_fields[] = {{CHOICE("mode", OldPad, mode, pad_modes)},
                                       {FIELD_NAMED("pads", OldPad, pads), .required = true},
                                       {FIELD(OldPad, value)},
                                       {0}};

static Status old_pad_lower(const LowerCall *call, Error *error) {
    (void)error;
    const OldPad *old = call->attributes;
    Value *data = call->inputs[0], *pads = emit_attribute(call->builder, old->pads);
    Value *value = emit_scalar(call->builder, data->shape.type, old->value);
    return lower_to(call, VALUES(data, pads, value), "Pad", &(Pad){old->mode});
}

typedef struct {
    Integers axes;
} CenterCropPad;

static const Field center_fields[] = {{FIELD(CenterCropPad, axes)}, {0}};

// Half of each change goes before. Div rounds towards zero, which leaves the odd element of both a
// crop and a pad at the end.
static Status center_lower(const LowerCall *call, Error *error) {
    (void)error;
    Builder *builder = call->builder;
    Value *data = call->inputs[0];
    Value *axes = emit_attribute(builder, ((const CenterCropPad *)call->attributes)->axes);
    Value *sizes = emit(builder, VALUES(data), "Shape");
    if (axes) sizes = emit(builder, VALUES(sizes, axes), "Gather");
    Value *wanted = emit(builder, VALUES(call->inputs[1]), "Cast to=int64");
    Value *change = emit(builder, VALUES(wanted, sizes), "Sub");
    Value *before = emit(builder, VALUES(change, emit_scalar(builder, SARD_INT64, 2)), "Div");
    Value *after = emit(builder, VALUES(change, before), "Sub");
    Value *pads = emit(builder, VALUES(before, after), "Concat axis=0");
    return lower_to(call, VALUES(data, pads, NULL, axes), "Pad", NULL);
}

const Operator pad_operators[] = {
    {"Pad", .opsets = {1, 1}, .signature = "data:T -> T", .types = TYPES_NUMBER,
     ATTRIBUTES(OldPad, first_pad_fields, 0), .lower = old_pad_lower},
    {"Pad", .opsets = {2, 10}, .signature = "data:T -> T", .types = TYPES_NUMBER,
     ATTRIBUTES(OldPad, old_pad_fields, 0), .lower = old_pad_lower},
    {"Pad", .opsets = {11, OPSET_LATEST},
     .signature = "data:T pads:index! constant_value:T? axes:index!? -> T",
     .flags = OPERATOR_MOVES | OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(Pad, pad_fields, 0), .shape = pad_shape, .reference = pad_reference},
    {"CenterCropPad", .signature = "input_data:T shape:index -> T",
     ATTRIBUTES(CenterCropPad, center_fields, {0}), .lower = center_lower},
    {0},
};
