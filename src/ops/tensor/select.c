// Operators whose data decides how much they keep: NonZero, Compress and Unique.
#include "ops/tensor/lists.h"
#include "ops/tensor/order.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static Datum *create_vector(Arena *holder, int64_t count) {
    return datum_tensor(holder, SARD_INT64, 1, &count);
}

static bool is_complex(const Tensor *tensor) {
    return tensor->type == SARD_COMPLEX64 || tensor->type == SARD_COMPLEX128;
}

// The real and imaginary parts, in turn, as one vector.
static Tensor complex_parts(const Tensor *tensor) {
    ElementType part = tensor->type == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64;
    return tensor_dense(part, 1, (int64_t[]){2 * tensor->count}, tensor->data);
}

// ---- NonZero ----

static Status non_zero_shape(const ShapeCall *call, Error *error) {
    (void)error;
    int rank = call->inputs[0].rank;
    SHAPE_SET(&call->outputs[0], rank == RANK_UNKNOWN ? dim_unknown() : dim_integer(rank),
              dim_unknown());
    return SARD_OK;
}

static const uint8_t *mark_non_zero(const Tensor *tensor, Arena *scratch) {
    uint8_t *marks = arena_reserve(scratch, (size_t)tensor->count, 1);
    if (element_infos[tensor->type].wide) {
        elements_convert(tensor->type, tensor->data, SARD_BOOL, marks, (size_t)tensor->count);
        return marks;
    }
    const String *strings = tensor->data;
    const uint8_t *parts = NULL;
    if (is_complex(tensor)) {
        Tensor reals = complex_parts(tensor);
        parts = mark_non_zero(&reals, scratch);
    }
    for (int64_t i = 0; i < tensor->count; i++)
        marks[i] = parts ? parts[2 * i] || parts[2 * i + 1] : strings[i].length > 0;
    return marks;
}

static Status non_zero_evaluate(const DynamicCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[0]->tensor;
    const uint8_t *marks = mark_non_zero(input, call->scratch);
    int64_t count = 0, found = 0, index[MAX_RANK] = {0};
    for (int64_t i = 0; i < input->count; i++) count += marks[i];
    call->outputs[0] = datum_tensor(call->scratch, SARD_INT64, 2, (int64_t[]){input->rank, count});
    int64_t *coordinates = call->outputs[0]->tensor.data;
    for (int64_t i = 0; found < count; i++, index_next(index, input->dims, input->rank)) {
        if (!marks[i]) continue;
        for (int axis = 0; axis < input->rank; axis++)
            coordinates[axis * count + found] = index[axis];
        found++;
    }
    return SARD_OK;
}

// ---- What Compress and Unique share ----

typedef struct {
    int64_t axis; // INTEGER_ABSENT: the input is taken as a vector.
    bool sorted;
} Selection;

static const Field unique_fields[] = {{FIELD(Selection, sorted)}, {FIELD(Selection, axis)}, {0}};

// The first output is the input with some slices left out, and any others are vectors.
static Status selection_shape(const ShapeCall *call, Error *error) {
    const Selection *selection = call->attributes;
    const Shape *input = &call->inputs[0];
    for (int i = 0; i < call->output_count; i++) shape_set_unknown_dims(&call->outputs[i], 1);
    if (selection->axis == INTEGER_ABSENT) return SARD_OK;
    shape_copy_dims(&call->outputs[0], input);
    if (input->rank == RANK_UNKNOWN) return SARD_OK;
    TRY(axis_check(selection->axis, input->rank, error));
    call->outputs[0].dims[axis_wrap(selection->axis, input->rank)] = dim_unknown();
    return SARD_OK;
}

// A dense tensor as slices across one axis.
typedef struct {
    Tensor tensor;
    int axis;
    int64_t count;     // Of slices.
    int64_t rows, run; // Each slice is so many runs of elements.
} Slices;

static Status slices_of_input(const DynamicCall *call, Slices *slices, Error *error) {
    int64_t axis = ((const Selection *)call->attributes)->axis;
    Tensor tensor = call->inputs[0]->tensor;
    if (axis == INTEGER_ABSENT) {
        tensor = tensor_dense(tensor.type, 1, &tensor.count, tensor.data);
        axis = 0;
    }
    TRY(axis_check(axis, tensor.rank, error));
    int wrapped = axis_wrap(axis, tensor.rank);
    *slices = (Slices){tensor, wrapped, tensor.dims[wrapped],
                       tensor.count ? count_before(&tensor, wrapped) : 0,
                       count_from(&tensor, wrapped + 1)};
    return SARD_OK;
}

static int64_t run_offset(const Slices *slices, int64_t slice, int64_t row) {
    return (row * slices->count + slice) * slices->run;
}

static Datum *take_slices(const Slices *slices, const int64_t *kept, int64_t count, Arena *holder) {
    Tensor like = slices->tensor;
    like.dims[slices->axis] = count;
    Datum *result = datum_tensor(holder, like.type, like.rank, like.dims);
    for (int64_t row = 0; row < slices->rows; row++)
        for (int64_t i = 0; i < count; i++)
            elements_move(&slices->tensor, run_offset(slices, kept[i], row), &result->tensor,
                          (row * count + i) * slices->run, slices->run);
    if (like.type == SARD_STRING) datum_own_strings(result);
    return result;
}

// ---- Compress ----

static Status compress_evaluate(const DynamicCall *call, Error *error) {
    const Tensor *condition = &call->inputs[1]->tensor;
    REQUIRE(condition->rank == 1, error, "input 'condition' is %s, expected a vector",
            tensor_text(condition).text);
    Slices slices;
    TRY(slices_of_input(call, &slices, error));
    int64_t count = 0, *kept = arena_reserve(call->scratch, (size_t)condition->count, sizeof *kept);
    for (int64_t i = 0; i < condition->count; i++) {
        if (!((const uint8_t *)condition->data)[i]) continue;
        REQUIRE(i < slices.count, error,
                "the condition selects item %" PRId64 ", but there are only %" PRId64, i,
                slices.count);
        kept[count++] = i;
    }
    call->outputs[0] = take_slices(&slices, kept, count, call->scratch);
    return SARD_OK;
}

// ---- Unique ----

typedef struct {
    Slices slices;
    const uint64_t *keys; // NULL for strings.
} Comparison;

static Comparison comparison_of(Slices slices, Arena *scratch) {
    if (slices.tensor.type == SARD_STRING) return (Comparison){slices, NULL};
    if (is_complex(&slices.tensor)) {
        slices.tensor = complex_parts(&slices.tensor);
        slices.run *= 2;
    }
    return (Comparison){slices, order_keys(&slices.tensor, scratch)};
}

// Each carries the comparison, since qsort passes nothing else.
typedef struct {
    const Comparison *comparison;
    int64_t slice;
} Entry;

#define SIGN_OF_DIFFERENCE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_elements(const Comparison *comparison, int64_t a, int64_t b) {
    if (comparison->keys) return SIGN_OF_DIFFERENCE(comparison->keys[a], comparison->keys[b]);
    const String *strings = comparison->slices.tensor.data, *x = &strings[a], *y = &strings[b];
    size_t shared = x->length < y->length ? x->length : y->length;
    int order = shared ? memcmp(x->bytes, y->bytes, shared) : 0;
    return order ? order : SIGN_OF_DIFFERENCE(x->length, y->length);
}

static int compare_slices(const Entry *a, const Entry *b) {
    const Slices *slices = &a->comparison->slices;
    for (int64_t row = 0; row < slices->rows; row++)
        for (int64_t i = 0; i < slices->run; i++) {
            int order = compare_elements(a->comparison, run_offset(slices, a->slice, row) + i,
                                         run_offset(slices, b->slice, row) + i);
            if (order) return order;
        }
    return 0;
}

static int compare_entries(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    int order = compare_slices(a, b);
    return order ? order : SIGN_OF_DIFFERENCE(a->slice, b->slice);
}

// Sets each slice's leader, the first slice that equals it. Lists the leaders, in ascending order
// of their contents or else of their places, and returns how many there are.
static int64_t find_leaders(const Slices *slices, bool sorted, int64_t *leader_of, int64_t *leaders,
                            Arena *scratch) {
    Comparison comparison = comparison_of(*slices, scratch);
    Entry *entries = arena_reserve(scratch, (size_t)slices->count, sizeof *entries);
    for (int64_t i = 0; i < slices->count; i++) entries[i] = (Entry){&comparison, i};
    if (slices->count > 1) qsort(entries, (size_t)slices->count, sizeof *entries, compare_entries);

    int64_t count = 0;
    for (int64_t i = 0; i < slices->count; i++) {
        if (i == 0 || compare_slices(&entries[i - 1], &entries[i]))
            leaders[count++] = entries[i].slice;
        leader_of[entries[i].slice] = leaders[count - 1];
    }
    for (int64_t i = 0, next = 0; !sorted && i < slices->count; i++)
        if (leader_of[i] == i) leaders[next++] = i;
    return count;
}

static Status unique_evaluate(const DynamicCall *call, Error *error) {
    const Selection *selection = call->attributes;
    Arena *scratch = call->scratch;
    Slices slices;
    TRY(slices_of_input(call, &slices, error));
    int64_t *leader_of = ARENA_ARRAY(scratch, int64_t, (size_t)slices.count);
    int64_t *leaders = ARENA_ARRAY(scratch, int64_t, (size_t)slices.count);
    int64_t count = find_leaders(&slices, selection->sorted, leader_of, leaders, scratch);

    Datum *results[] = {take_slices(&slices, leaders, count, scratch),
                        create_vector(scratch, count), create_vector(scratch, slices.count),
                        create_vector(scratch, count)};
    int64_t *firsts = results[1]->tensor.data, *groups = results[2]->tensor.data;
    int64_t *counts = results[3]->tensor.data;
    for (int64_t group = 0; group < count; group++) {
        firsts[group] = leaders[group];
        groups[leaders[group]] = group;
        counts[group] = 0;
    }
    for (int64_t i = 0; i < slices.count; i++) {
        groups[i] = groups[leader_of[i]];
        counts[groups[i]]++;
    }
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (call->node->outputs[i]) call->outputs[i] = results[i];
    return SARD_OK;
}

const Operator select_operators[] = {
    {"NonZero", .signature = "X:tensor -> int64", .flags = OPERATOR_ANY_RANK,
     .shape = non_zero_shape, .evaluate = non_zero_evaluate},
    {"Compress", .signature = "input:T condition:bool -> T", .flags = OPERATOR_ANY_RANK,
     ATTRIBUTES(Selection, &unique_fields[1], .axis = INTEGER_ABSENT), .shape = selection_shape,
     .evaluate = compress_evaluate},
    {"Unique", .signature = "X:T -> T int64? int64? int64?", .flags = OPERATOR_ANY_RANK,
     ATTRIBUTES(Selection, unique_fields, .axis = INTEGER_ABSENT, .sorted = true),
     .shape = selection_shape, .evaluate = unique_evaluate},
    {0},
};
