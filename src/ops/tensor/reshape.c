// The views that keep every element: Reshape, Flatten, Squeeze, Unsqueeze, Transpose and Expand.
#include "ops/movement.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>

static bool reshape_view(const RunCall *call, int output, View *view) {
    const Tensor *target = &call->outputs[output];
    return tensor_reshape(&view->tensor, target->rank, target->dims);
}

// ---- Reshape ----

static const Field reshape_fields[] = {{FIELD(Reshape, allowzero)}, {0}};

// Whether `whole` is provably `part` times something.
static bool is_multiple(Dim whole, Dim part) {
    return dim_equal(dim_multiply(dim_divide(whole, part), part), whole);
}

// Whether a symbolic item of the shape is the size itself, although a zero would copy the input's.
static bool stands_for_itself(const Shape *input, int axis, Dim item, bool has_wildcard) {
    if (dim_at_most(dim_integer(1), item)) return true;
    if (input->rank == RANK_UNKNOWN) return false;
    if (axis >= input->rank) return true; // There is nothing to copy, so a zero is refused.
    Dim size = input->dims[axis];
    if (is_multiple(size, item)) return true; // The copy is zero too.
    Dim factor = dim_is_integer(size) ? dim_unknown() : dim_divide(item, size);
    if (dim_is_integer(factor) && factor.number > 0 && is_multiple(item, size)) return true;
    // A zero here means an empty input, which no longer fits once the copy has replaced the zero.
    // That overlooks an input that is empty along a second axis too.
    bool is_factor = is_multiple(shape_count(input), item);
    for (int i = 0; i < input->rank; i++) is_factor |= dim_equal(input->dims[i], item);
    return !has_wildcard && is_factor;
}

// The size of one axis that makes the counts equal. Sizes that both shapes have are cancelled
// first, which keeps expressions small and settles the size in an empty tensor too.
static Dim remaining_size(const Shape *input, const Shape *output, int axis) {
    uint32_t cancelled = 0;
    Dim count = dim_integer(1), divisor = dim_integer(1);
    for (int i = 0; i < output->rank; i++) {
        if (i == axis) continue;
        int j = 0;
        while (j < input->rank &&
               (cancelled >> j & 1 || !dim_equal(input->dims[j], output->dims[i])))
            j++;
        if (j < input->rank) cancelled |= 1u << j;
        else divisor = dim_multiply(divisor, output->dims[i]);
    }
    for (int j = 0; j < input->rank; j++)
        if (!(cancelled >> j & 1)) count = dim_multiply(count, input->dims[j]);
    return dim_divide(count, divisor);
}

// The axis whose size the others fix, although its item is not known; or -1.
static int sole_unknown_axis(const Shape *output) {
    int found = -1;
    for (int i = 0; i < output->rank; i++) {
        if (dim_at_most(dim_integer(1), output->dims[i])) continue;
        if (found >= 0 || !dim_is_unknown(output->dims[i])) return -1;
        found = i;
    }
    return found;
}

static Status find_wildcard(const DimList *list, int *wildcard, Error *error) {
    *wildcard = -1;
    for (int i = 0; i < list->count; i++) {
        Dim item = list->items[i];
        if (!dim_is_integer(item) || item.number >= 0) continue;
        REQUIRE(item.number == -1 && *wildcard < 0, error,
                "the shape is %s, expected no negative size but for a single -1",
                list_text(list).text);
        *wildcard = i;
    }
    return SARD_OK;
}

static Status reshape_shape(const ShapeCall *call, Error *error) {
    const Reshape *reshape = call->attributes;
    const Shape *input = &call->inputs[0];
    Shape *output = &call->outputs[0];
    DimList list;
    int wildcard;
    TRY(list_read(&call->inputs[1], "shape", &list, error));
    if (list.count == COUNT_UNKNOWN) return SARD_OK;
    TRY(rank_check(list.count, error));
    TRY(find_wildcard(&list, &wildcard, error));

    shape_set_unknown_dims(output, list.count);
    for (int i = 0; i < list.count; i++) {
        Dim item = list.items[i];
        if (!dim_at_most(dim_integer(0), item)) continue;
        if (dim_is(item, 0) && !reshape->allowzero) {
            if (input->rank == RANK_UNKNOWN) continue;
            REQUIRE(i < input->rank, error, "the shape %s copies axis %d, which %s does not have",
                    list_text(&list).text, i, shape_text(input).text);
            output->dims[i] = input->dims[i];
        } else if (reshape->allowzero || stands_for_itself(input, i, item, wildcard >= 0)) {
            output->dims[i] = item;
        }
    }
    if (input->rank == RANK_UNKNOWN) return SARD_OK;
    if (wildcard < 0) wildcard = sole_unknown_axis(output);
    if (wildcard >= 0) output->dims[wildcard] = remaining_size(input, output, wildcard);
    Dim count = shape_count(output);
    REQUIRE(!dim_is_invalid(count) && !dim_differs(count, shape_count(input)), error,
            "the input's shape %s cannot become %s: the numbers of elements differ",
            shape_text(input).text, list_text(&list).text);
    return SARD_OK;
}

// ---- Flatten ----

static const Field flatten_fields[] = {{FIELD(Flatten, axis)}, {0}};

static Status flatten_shape(const ShapeCall *call, Error *error) {
    const Flatten *flatten = call->attributes;
    const Shape *input = &call->inputs[0];
    shape_set_unknown_dims(&call->outputs[0], 2);
    if (input->rank == RANK_UNKNOWN) return SARD_OK;
    REQUIRE(flatten->axis >= -input->rank && flatten->axis <= input->rank, error,
            "axis is %" PRId64 ", expected %d to %d", flatten->axis, -input->rank, input->rank);
    int axis = axis_wrap(flatten->axis, input->rank);
    SHAPE_SET(&call->outputs[0], shape_count_between(input, 0, axis),
              shape_count_between(input, axis, input->rank));
    return SARD_OK;
}

// ---- Squeeze and Unsqueeze ----

static Axes axes_of_size_one(const Shape *input) {
    Axes axes = {.is_known = true};
    for (int i = 0; i < input->rank; i++)
        if (dim_is(input->dims[i], 1)) axes.mask |= 1u << i;
        else if (!dim_differs(input->dims[i], dim_integer(1)))
            return (Axes){.count = COUNT_UNKNOWN};
    return axes;
}

static Status squeeze_shape(const ShapeCall *call, Error *error) {
    const Shape *input = &call->inputs[0];
    Shape *output = &call->outputs[0];
    Axes axes;
    TRY(axis_set_read(&call->inputs[1], input->rank, &axes, error));
    if (axes.count == 0) axes = axes_of_size_one(input); // An empty list too, as in ONNX Runtime.
    if (!axes.is_known) {
        if (axes.count != COUNT_UNKNOWN) shape_set_unknown_dims(output, input->rank - axes.count);
        return SARD_OK;
    }
    output->rank = 0;
    for (int i = 0; i < input->rank; i++)
        if (!(axes.mask >> i & 1)) output->dims[output->rank++] = input->dims[i];
        else
            REQUIRE(!dim_differs(input->dims[i], dim_integer(1)), error,
                    "axis %d of %s cannot be squeezed, since its size is not 1", i,
                    shape_text(input).text);
    return SARD_OK;
}

static Status unsqueeze_shape(const ShapeCall *call, Error *error) {
    const Shape *input = &call->inputs[0];
    Shape *output = &call->outputs[0];
    DimList list;
    Axes axes;
    TRY(list_read(&call->inputs[1], "axes", &list, error));
    if (list.count == COUNT_UNKNOWN) return SARD_OK;
    TRY(rank_check(input->rank + list.count, error));
    shape_set_unknown_dims(output, input->rank + list.count);
    TRY(axes_from_list(&list, output->rank, &axes, error));
    for (int i = 0, next = 0; i < output->rank && axes.is_known; i++)
        output->dims[i] = axes.mask >> i & 1 ? dim_integer(1) : input->dims[next++];
    return SARD_OK;
}

// ---- Transpose ----

static const Field transpose_fields[] = {{FIELD(Transpose, perm)}, {0}};

void transpose_permutation(const Transpose *transpose, int rank, int *permutation) {
    for (int i = 0; i < rank; i++)
        permutation[i] =
            transpose->perm.count ? axis_wrap(transpose->perm.items[i], rank) : rank - 1 - i;
}

static Status transpose_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    Integers perm = ((const Transpose *)attributes)->perm;
    TRY(rank_check((int64_t)perm.count, error));
    DimList list = {.count = (int)perm.count};
    for (int i = 0; i < list.count; i++) list.items[i] = dim_integer(perm.items[i]);
    Axes axes;
    if (axes_from_list(&list, list.count, &axes, error)) return error_prefix(error, "in perm, ");
    return SARD_OK;
}

static Status transpose_shape(const ShapeCall *call, Error *error) {
    const Transpose *transpose = call->attributes;
    const Shape *input = &call->inputs[0];
    Shape *output = &call->outputs[0];
    int count = (int)transpose->perm.count, permutation[MAX_RANK];
    if (input->rank == RANK_UNKNOWN) {
        if (count) shape_set_unknown_dims(output, count);
        return SARD_OK;
    }
    REQUIRE(count == 0 || count == input->rank, error,
            "perm has %d axes, expected %d for an input of shape %s", count, input->rank,
            shape_text(input).text);
    transpose_permutation(transpose, input->rank, permutation);
    output->rank = input->rank;
    for (int i = 0; i < input->rank; i++) output->dims[i] = input->dims[permutation[i]];
    return SARD_OK;
}

static bool transpose_view(const RunCall *call, int output, View *view) {
    (void)output;
    int permutation[MAX_RANK];
    transpose_permutation(call->attributes, view->tensor.rank, permutation);
    tensor_permute(&view->tensor, permutation);
    return true;
}

// ---- Expand ----

static Status expand_shape(const ShapeCall *call, Error *error) {
    Shape *output = &call->outputs[0], target;
    TRY(sizes_read(&call->inputs[1], "shape", &target, error));
    if (target.rank == RANK_UNKNOWN) return SARD_OK;
    shape_copy_dims(output, &call->inputs[0]);
    return shape_broadcast(output, &target, error);
}

static bool expand_view(const RunCall *call, int output, View *view) {
    const Tensor *target = &call->outputs[output];
    tensor_broadcast(&view->tensor, target->rank, target->dims);
    return true;
}

// ---- Old versions, whose second input was an attribute ----

typedef struct {
    Integers list;
} OldList;

static const Field old_shape_fields[] = {
    {FIELD_NAMED("shape", OldList, list), .required = true}, {CONSUMED_INPUTS}, {0}};
static const Field old_squeeze_fields[] = {{FIELD_NAMED("axes", OldList, list)}, {0}};
static const Field old_unsqueeze_fields[] = {{FIELD_NAMED("axes", OldList, list), .required = true},
                                             {0}};

static Status old_list_lower(const LowerCall *call, Error *error) {
    (void)error;
    Integers list = ((const OldList *)call->attributes)->list;
    return lower_to(call, VALUES(call->inputs[0], emit_attribute(call->builder, list)),
                    call->entry->name, NULL);
}

#define OLD_LIST(last, table)                                                         \
    .opsets = {1, last}, .signature = "data:T -> T", ATTRIBUTES(OldList, table, {0}), \
    .lower = old_list_lower

const Operator reshape_operators[] = {
    {"Reshape", OLD_LIST(4, old_shape_fields)},
    {"Reshape", .opsets = {5, OPSET_LATEST}, .signature = "data:T shape:index! -> T",
     .flags = OPERATOR_MOVES | OPERATOR_SYMBOLIC | OPERATOR_ANY_RANK,
     ATTRIBUTES(Reshape, reshape_fields, 0), .shape = reshape_shape, .view = reshape_view},
    {"Flatten", .signature = "input:T -> T", .flags = OPERATOR_MOVES | OPERATOR_ANY_RANK,
     ATTRIBUTES(Flatten, flatten_fields, .axis = 1), .shape = flatten_shape, .view = reshape_view},
    {"Squeeze", OLD_LIST(12, old_squeeze_fields)},
    {"Squeeze", .opsets = {13, OPSET_LATEST}, .signature = "data:T axes:index!? -> T",
     .flags = OPERATOR_MOVES | OPERATOR_SYMBOLIC, .shape = squeeze_shape, .view = reshape_view},
    {"Unsqueeze", OLD_LIST(12, old_unsqueeze_fields)},
    {"Unsqueeze", .opsets = {13, OPSET_LATEST}, .signature = "data:T axes:index! -> T",
     .flags = OPERATOR_MOVES | OPERATOR_SYMBOLIC, .shape = unsqueeze_shape, .view = reshape_view},
    {"Transpose", .signature = "data:T -> T", .flags = OPERATOR_MOVES | OPERATOR_ANY_RANK,
     ATTRIBUTES(Transpose, transpose_fields, {0}), .prepare = transpose_prepare,
     .shape = transpose_shape, .view = transpose_view},
    {"Expand", .signature = "input:T shape:index! -> T",
     .flags = OPERATOR_MOVES | OPERATOR_SYMBOLIC, .shape = expand_shape, .view = expand_view},
    {0},
};
