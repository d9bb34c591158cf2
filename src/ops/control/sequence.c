// Making, changing, splitting and joining sequences. Items are shared, never changed.
#include "ops/builder.h"
#include "ops/control/container.h"

#include <inttypes.h>

typedef struct {
    ElementType dtype;
} Empty;

static const Field empty_fields[] = {{FIELD(Empty, dtype)}, {0}};

static Status empty_type(const ShapeCall *call, Error *error) {
    (void)error;
    const Empty *empty = call->attributes;
    Shape item = shape_unranked(empty->dtype ? empty->dtype : SARD_FLOAT32);
    call->outputs[0] = shape_container(call->arena, SARD_SEQUENCE, &item);
    return SARD_OK;
}

static Status construct_type(const ShapeCall *call, Error *error) {
    (void)error;
    Shape item = call->inputs[0];
    for (int i = 1; i < call->input_count; i++) shape_join(call->arena, &item, &call->inputs[i]);
    call->outputs[0] = shape_container(call->arena, SARD_SEQUENCE, &item);
    return SARD_OK;
}

static Status construct_evaluate(const DynamicCall *call, Error *error) {
    (void)error;
    call->outputs[0] =
        datum_container(call->scratch, SARD_SEQUENCE, call->inputs, (size_t)call->input_count);
    return SARD_OK;
}

static Status length_type(const ShapeCall *call, Error *error) {
    call->outputs[0].rank = 0;
    return sequence_check(&call->inputs[0], error);
}

static Status length_evaluate(const DynamicCall *call, Error *error) {
    (void)error;
    call->outputs[0] = datum_tensor(call->scratch, SARD_INT64, 0, NULL);
    *(int64_t *)call->outputs[0]->tensor.data = (int64_t)call->inputs[0]->item_count;
    return SARD_OK;
}

// Reads a position, which may count from the end. It is `last` if left out, and no more than that.
static Status find_position(const DynamicCall *call, Datum *given, int64_t last, size_t *position,
                            Error *error) {
    int64_t count = (int64_t)call->inputs[0]->item_count, number = last;
    REQUIRE(last >= 0, error, "the sequence is empty");
    if (given) TRY(datum_scalar(call->scratch, given, "the position", &number, error));
    REQUIRE(number >= -count && number <= last, error,
            "the position is %" PRId64 ", expected %" PRId64 " to %" PRId64
            " for a sequence of %" PRId64,
            number, -count, last, count);
    *position = (size_t)(number < 0 ? number + count : number);
    return SARD_OK;
}

static Status at_type(const ShapeCall *call, Error *error) {
    TRY(sequence_check(&call->inputs[0], error));
    call->outputs[0] = *call->inputs[0].item;
    return SARD_OK;
}

static Status at_evaluate(const DynamicCall *call, Error *error) {
    const Datum *sequence = call->inputs[0];
    size_t position;
    TRY(find_position(call, call->inputs[1], (int64_t)sequence->item_count - 1, &position, error));
    call->outputs[0] = sequence->items[position];
    return SARD_OK;
}

static Status insert_type(const ShapeCall *call, Error *error) {
    const Shape *sequence = &call->inputs[0], *tensor = &call->inputs[1];
    TRY(sequence_check(sequence, error));
    REQUIRE(shape_same_type(sequence->item, tensor), error, "it cannot insert %s into %s",
            shape_type_text(tensor).text, shape_type_text(sequence).text);
    Shape item = *tensor;
    if (!node_is(call->node->inputs[0]->producer, "SequenceEmpty"))
        shape_join(call->arena, &item, sequence->item);
    call->outputs[0] = shape_container(call->arena, SARD_SEQUENCE, &item);
    return SARD_OK;
}

// Puts a new item before the one at a position or, given NULL, takes that one out.
static Status splice(const DynamicCall *call, Datum *given_position, Datum *item, Error *error) {
    const Datum *sequence = call->inputs[0];
    size_t position, count = 0;
    TRY(find_position(call, given_position, (int64_t)sequence->item_count - !item, &position,
                      error));
    Datum **items = arena_reserve(call->scratch, sequence->item_count + 1, sizeof(Datum *));
    for (size_t i = 0; i < position; i++) items[count++] = sequence->items[i];
    if (item) items[count++] = item;
    for (size_t i = position + !item; i < sequence->item_count; i++)
        items[count++] = sequence->items[i];
    call->outputs[0] = datum_container(call->scratch, SARD_SEQUENCE, items, count);
    return SARD_OK;
}

static Status insert_evaluate(const DynamicCall *call, Error *error) {
    return splice(call, call->inputs[2], call->inputs[1], error);
}

static Status erase_type(const ShapeCall *call, Error *error) {
    call->outputs[0] = call->inputs[0];
    return sequence_check(&call->inputs[0], error);
}

static Status erase_evaluate(const DynamicCall *call, Error *error) {
    return splice(call, call->inputs[1], NULL, error);
}

typedef struct {
    int64_t axis;
    bool keepdims;
} Split;

static const Field split_fields[] = {{FIELD(Split, axis)}, {FIELD(Split, keepdims)}, {0}};

// ONNX ignores keepdims beside a split, but this is how PyTorch writes unbind.
static Status split_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Value *size = call->inputs[1];
    if (size && size->shape.rank == 0 && dim_is(shape_element(&size->shape, 0), 1))
        return lower_to(call, VALUES(call->inputs[0]), "SplitToSequence", call->attributes);
    return lower_keep(call);
}

static Status split_type(const ShapeCall *call, Error *error) {
    (void)error;
    const Split *split = call->attributes;
    Shape item = call->inputs[0];
    bool has_sizes = shape_is_present(&call->inputs[1]);
    if (!has_sizes && !split->keepdims) shape_remove_axis(&item, split->axis);
    else if (split->axis < -item.rank || split->axis >= item.rank) item.rank = RANK_UNKNOWN;
    else item.dims[axis_wrap(split->axis, item.rank)] = has_sizes ? dim_unknown() : dim_integer(1);
    call->outputs[0] = shape_container(call->arena, SARD_SEQUENCE, &item);
    return SARD_OK;
}

// A scalar is the size of every part but the last, and a vector lists the sizes.
static Status split_sizes(Arena *arena, const Datum *given, int64_t total, Integers *sizes,
                          Error *error) {
    const Tensor *tensor = given ? &given->tensor : NULL;
    REQUIRE(!tensor || tensor->rank <= 1, error, "split is %s, expected a scalar or a vector",
            tensor_text(tensor).text);
    bool is_list = tensor && tensor->rank == 1;
    int64_t step = tensor && !is_list ? element_integer(tensor->type, tensor->data, 0) : 1;
    REQUIRE(step > 0, error, "split is %" PRId64 ", expected at least 1", step);
    size_t count = (size_t)(is_list ? tensor->count : divide_up(total, step));
    int64_t *items = ARENA_ARRAY(arena, int64_t, count), left = total;
    for (size_t i = 0; i < count && left >= 0; i++) {
        items[i] = is_list ? element_integer(tensor->type, tensor->data, i) : minimum(step, left);
        left = items[i] < 0 ? -1 : left - items[i];
    }
    REQUIRE(left == 0, error,
            "the sizes in split must not be negative, and must add up to %" PRId64, total);
    *sizes = (Integers){items, count};
    return SARD_OK;
}

static Status split_evaluate(const DynamicCall *call, Error *error) {
    const Split *split = call->attributes;
    const Tensor *input = &call->inputs[0]->tensor;
    TRY(axis_check(split->axis, input->rank, error));
    int axis = axis_wrap(split->axis, input->rank);
    Integers sizes;
    TRY(split_sizes(call->scratch, call->inputs[1], input->dims[axis], &sizes, error));
    Datum **items = ARENA_ARRAY(call->scratch, Datum *, sizes.count);
    int64_t start = 0;
    for (size_t i = 0; i < sizes.count; start += sizes.items[i++]) {
        Tensor part = call->inputs[1] || split->keepdims
                          ? tensor_stretch(input, axis, start, sizes.items[i])
                          : tensor_at(input, axis, start);
        items[i] = datum_copy(call->scratch, &part);
    }
    call->outputs[0] = datum_container(call->scratch, SARD_SEQUENCE, items, sizes.count);
    return SARD_OK;
}

typedef struct {
    int64_t axis;
    bool new_axis;
} Join;

static const Field join_fields[] = {
    {FIELD(Join, axis), .required = true}, {FIELD(Join, new_axis)}, {0}};

static Status join_type(const ShapeCall *call, Error *error) {
    TRY(sequence_check(&call->inputs[0], error));
    const Shape *item = call->inputs[0].item;
    REQUIRE(item->kind == SARD_TENSOR, error, "its input is %s, expected a sequence of tensors",
            shape_type_text(&call->inputs[0]).text);
    call->outputs[0].type = item->type;
    return SARD_OK;
}

static Status join_shape(const ShapeCall *call, Error *error) {
    const Join *join = call->attributes;
    const Shape *item = call->inputs[0].item;
    if (item->rank == RANK_UNKNOWN) return SARD_OK;
    int rank = item->rank + join->new_axis;
    TRY(rank_check(rank, error));
    TRY(axis_check(join->axis, rank, error));
    int axis = axis_wrap(join->axis, rank);
    shape_set_unknown_dims(&call->outputs[0], rank);
    for (int i = 0; i < rank; i++)
        if (i != axis) call->outputs[0].dims[i] = item->dims[i - (join->new_axis && i > axis)];
    return SARD_OK;
}

// The dimensions of the items joined along an axis.
static Status join_dims(const Datum *sequence, bool new_axis, int axis, int64_t *dims,
                        Error *error) {
    const Tensor *first = &sequence->items[0]->tensor;
    int rank = first->rank + new_axis;
    for (int i = 0; i < rank; i++)
        dims[i] = i == axis ? 0 : first->dims[i - (new_axis && i > axis)];
    for (size_t i = 0; i < sequence->item_count; i++) {
        const Tensor *item = &sequence->items[i]->tensor;
        bool fits = item->rank == first->rank;
        for (int j = 0; fits && j < item->rank; j++)
            fits = item->dims[j] == first->dims[j] || (j == axis && !new_axis);
        REQUIRE(fits, error, "item %zu is %s, which cannot be joined to the first, %s", i,
                tensor_text(item).text, tensor_text(first).text);
        dims[axis] += new_axis ? 1 : item->dims[axis];
        TRY(dims_check(dims, rank, error));
    }
    return SARD_OK;
}

static Status join_evaluate(const DynamicCall *call, Error *error) {
    const Join *join = call->attributes;
    const Datum *sequence = call->inputs[0];
    REQUIRE(sequence->item_count, error, "the sequence is empty, so the result has no shape");
    const Tensor *first = &sequence->items[0]->tensor;
    int rank = first->rank + join->new_axis;
    TRY(rank_check(rank, error));
    TRY(axis_check(join->axis, rank, error));
    int axis = axis_wrap(join->axis, rank);
    int64_t dims[MAX_RANK], start = 0;
    TRY(join_dims(sequence, join->new_axis, axis, dims, error));

    Datum *output = call->outputs[0] = datum_tensor(call->scratch, first->type, rank, dims);
    for (size_t i = 0; i < sequence->item_count; i++) {
        Datum *item;
        TRY(datum_place(call->scratch, sequence->items[i], NULL, &item, error));
        int64_t length = join->new_axis ? 1 : item->tensor.dims[axis];
        Tensor part = join->new_axis ? tensor_at(&output->tensor, axis, start)
                                     : tensor_stretch(&output->tensor, axis, start, length);
        tensor_copy(&item->tensor, &part);
        start += length;
    }
    if (first->type == SARD_STRING) datum_own_strings(output);
    return SARD_OK;
}

const Operator sequence_operators[] = {
    {.name = "SequenceEmpty",
     .signature = "-> own",
     ATTRIBUTES(Empty, empty_fields, 0),
     .type = empty_type,
     .evaluate = construct_evaluate},
    {.name = "SequenceConstruct",
     .signature = "inputs:T* -> own",
     .type = construct_type,
     .evaluate = construct_evaluate},
    {.name = "SequenceLength",
     .signature = "input_sequence:any -> int64",
     .type = length_type,
     .shape = shape_as_typed,
     .evaluate = length_evaluate},
    {.name = "SequenceAt",
     .signature = "input_sequence:any position:index -> own",
     .flags = OPERATOR_ANY_RANK,
     .type = at_type,
     .shape = shape_as_typed,
     .evaluate = at_evaluate},
    {.name = "SequenceInsert",
     .signature = "input_sequence:any tensor:tensor position:index? -> own",
     .type = insert_type,
     .evaluate = insert_evaluate},
    {.name = "SequenceErase",
     .signature = "input_sequence:any position:index? -> own",
     .type = erase_type,
     .evaluate = erase_evaluate},
    {.name = "SplitToSequence",
     .signature = "input:T split:index? -> own",
     ATTRIBUTES(Split, split_fields, .keepdims = true),
     .lower = split_lower,
     .type = split_type,
     .evaluate = split_evaluate},
    {.name = "ConcatFromSequence",
     .signature = "input_sequence:any -> own",
     ATTRIBUTES(Join, join_fields, 0),
     .type = join_type,
     .shape = join_shape,
     .evaluate = join_evaluate},
    {0},
};
