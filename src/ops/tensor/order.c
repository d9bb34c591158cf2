// Operators that look for the largest or smallest elements: ArgMax, ArgMin, Hardmax and TopK.
#include "ops/tensor/order.h"
#include "ops/expect.h"

#include "ops/reduce.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SIGN_BIT ((uint64_t)1 << 63)

static uint64_t real_key(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    if (isnan(number)) return KEY_NAN;
    return bits ^
           (-(uint64_t)(number < 0) | (~bits & SIGN_BIT)); // Signs are too erratic to branch on.
}

static void find_keys(const Tensor *tensor, int64_t first, int64_t count, uint64_t *keys) {
    ElementType wide = element_infos[tensor->type].wide;
    elements_convert(tensor->type, element_at(tensor, first), wide, keys, (size_t)count);
    for (int64_t i = 0; i < count && wide != SARD_UINT64; i++)
        keys[i] = wide == SARD_INT64 ? keys[i] ^ SIGN_BIT : real_key(keys[i]);
}

uint64_t *order_keys(const Tensor *tensor, Arena *scratch) {
    uint64_t *keys = arena_reserve(scratch, (size_t)tensor->count, sizeof *keys);
    if (tensor->count > 0) find_keys(tensor, 0, tensor->count, keys);
    return keys;
}

// ---- ArgMax and ArgMin ----

static const Field arg_fields[] = {{FIELD(ArgExtreme, axis)},
                                   {FIELD(ArgExtreme, keepdims)},
                                   {FIELD(ArgExtreme, select_last_index)},
                                   {0}};

static Status arg_shape(const ShapeCall *call, Error *error) {
    const ArgExtreme *arg = call->attributes;
    const Shape *data = &call->inputs[0];
    Shape *output = &call->outputs[0];
    TRY(axis_check(arg->axis, data->rank, error));
    int axis = axis_wrap(arg->axis, data->rank);
    output->rank = 0;
    for (int i = 0; i < data->rank; i++)
        if (i != axis) output->dims[output->rank++] = data->dims[i];
        else if (arg->keepdims) output->dims[output->rank++] = dim_integer(1);
    REQUIRE(!dim_is(data->dims[axis], 0) || !dim_differs(shape_count(output), dim_integer(0)),
            error, "axis %d of %s is empty, so it has no %s element", axis, shape_text(data).text,
            arg->largest ? "largest" : "smallest");
    return SARD_OK;
}

enum { KEY_BLOCK = 256 };

// Searches some neighbouring lines together, so that memory is read in its own order.
static void search_lines(const ArgExtreme *arg, const Tensor *data, const Lines *lines,
                         int64_t start, int64_t width, int64_t *found) {
    uint64_t keys[KEY_BLOCK], best[KEY_BLOCK];
    memset(best, 0, (size_t)width * sizeof *best);
    memset(found, 0, (size_t)width * sizeof *found);
    bool has_nan = type_in(data->type, TYPES_FLOAT);
    int64_t most_steps = width == lines->stride ? KEY_BLOCK / width : 1;
    for (int64_t step = 0; step < lines->length;) {
        int64_t end = minimum(step + most_steps, lines->length);
        find_keys(data, start + step * lines->stride, (end - step) * width, keys);
        for (const uint64_t *row = keys; step < end; step++, row += width)
            for (int64_t i = 0; i < width; i++) {
                uint64_t key = arg->largest || (has_nan && row[i] == KEY_NAN) ? row[i] : ~row[i];
                if (key < best[i] || (key == best[i] && !arg->select_last_index)) continue;
                best[i] = key;
                found[i] = step;
            }
    }
}

static void find_extremes(const ArgExtreme *arg, const Tensor *data, int64_t *found) {
    Lines lines = lines_along(data, arg->axis);
    for (int64_t line = 0, width; line < lines.count; line += width) {
        width = minimum(KEY_BLOCK, lines.stride - line % lines.stride);
        search_lines(arg, data, &lines, line_start(&lines, line), width, found + line);
    }
}

static Status arg_reference(const RunCall *call, Error *error) {
    (void)error;
    find_extremes(call->attributes, &call->inputs[0], call->outputs[0].data);
    return SARD_OK;
}

// ---- Hardmax ----

static const Field hardmax_fields[] = {{FIELD(ArgExtreme, axis)}, {0}};

static Status hardmax_shape(const ShapeCall *call, Error *error) {
    const ArgExtreme *arg = call->attributes;
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return axis_check(arg->axis, call->inputs[0].rank, error);
}

static Status hardmax_reference(const RunCall *call, Error *error) {
    (void)error;
    const ArgExtreme *arg = call->attributes;
    const Tensor *output = &call->outputs[0];
    Lines lines = lines_along(output, arg->axis);
    int64_t *found = ARENA_ARRAY(call->scratch, int64_t, (size_t)lines.count);
    find_extremes(arg, &call->inputs[0], found);
    elements_fill(output, 0, output->count, NULL);
    for (int64_t line = 0; line < lines.count; line++) {
        void *element = element_at(output, line_start(&lines, line) + found[line] * lines.stride);
        elements_convert(SARD_FLOAT64, &(double){1}, output->type, element, 1);
    }
    return SARD_OK;
}

// Before opset 13 it took all the axes from `axis` on as one.
static Status old_hardmax_lower(const LowerCall *call, Error *error) {
    (void)error;
    const ArgExtreme *arg = call->attributes;
    Builder *builder = call->builder;
    Value *matrix = emit(builder, VALUES(call->inputs[0]), "Flatten axis=%" PRId64, arg->axis);
    Value *marked = emit(builder, VALUES(matrix), "Hardmax");
    Value *sizes = emit(builder, VALUES(call->inputs[0]), "Shape");
    call->outputs[0] = emit(builder, VALUES(marked, sizes), "Reshape allowzero=1");
    return SARD_OK;
}

// ---- TopK ----

// Sorted results also serve a model that does not ask for them.
static const Field top_fields[] = {
    {FIELD(TopK, axis)}, {FIELD(TopK, largest)}, {IGNORED("sorted")}, {0}};

static Status top_shape(const ShapeCall *call, Error *error) {
    const TopK *top = call->attributes;
    const Shape *input = &call->inputs[0];
    TRY(axis_check(top->axis, input->rank, error));
    TRY(expect_single(&call->inputs[1], "K", error));
    int axis = axis_wrap(top->axis, input->rank);
    Dim k = shape_element(&call->inputs[1], 0), size = input->dims[axis];
    if (dim_is_integer(k))
        REQUIRE(k.number >= 0 && (!dim_is_integer(size) || k.number <= size.number), error,
                "K is %" PRId64 ", expected 0 to the size of axis %d in %s", k.number, axis,
                shape_text(input).text);
    for (int i = 0; i < 2; i++) {
        shape_copy_dims(&call->outputs[i], input);
        call->outputs[i].dims[axis] = k;
    }
    return SARD_OK;
}

typedef struct {
    uint64_t key;
    int64_t index;
} Candidate;

static bool is_better(Candidate a, Candidate b) {
    return a.key > b.key || (a.key == b.key && a.index < b.index);
}

// Puts a candidate at a place of a heap whose root is the worst, and lets it sink.
static void sink(Candidate *heap, int64_t count, int64_t place, Candidate candidate) {
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        if (child + 1 < count && is_better(heap[child], heap[child + 1])) child++;
        if (!is_better(candidate, heap[child])) break;
        heap[place] = heap[child];
    }
    heap[place] = candidate;
}

// Leaves the best k of a line in order. The keys are inverted by `flip` to find the smallest.
static void select_best(const uint64_t *keys, const Lines *lines, uint64_t flip, Candidate *best,
                        int64_t k) {
    for (int64_t i = k - 1; i >= 0; i--)
        sink(best, k, i, (Candidate){keys[i * lines->stride] ^ flip, i});
    for (int64_t i = k; i < lines->length; i++) {
        Candidate candidate = {keys[i * lines->stride] ^ flip, i};
        if (candidate.key > best[0].key) sink(best, k, 0, candidate);
    }
    for (int64_t last = k - 1; last > 0; last--) {
        Candidate worst = best[0];
        sink(best, last, 0, best[last]);
        best[last] = worst;
    }
}

static Status top_reference(const RunCall *call, Error *error) {
    (void)error;
    const TopK *top = call->attributes;
    const Tensor *input = &call->inputs[0], *values = &call->outputs[0];
    int64_t *indices = call->outputs[1].data;
    const uint64_t *keys = order_keys(input, call->scratch);
    Lines lines = lines_along(input, top->axis), results = lines_along(values, top->axis);
    Candidate *best = arena_reserve(call->scratch, (size_t)results.length, sizeof *best);
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t from = line_start(&lines, line), to = line_start(&results, line);
        select_best(keys + from, &lines, top->largest ? 0 : UINT64_MAX, best, results.length);
        for (int64_t i = 0; i < results.length; i++, to += results.stride) {
            elements_move(input, from + best[i].index * lines.stride, values, to, 1);
            indices[to] = best[i].index;
        }
    }
    return SARD_OK;
}

typedef struct {
    int64_t axis, k;
} OldTopK;

static const Field old_top_fields[] = {
    {FIELD(OldTopK, axis)}, {FIELD(OldTopK, k), .required = true}, {0}};

static Status old_top_lower(const LowerCall *call, Error *error) {
    (void)error;
    const OldTopK *old = call->attributes;
    return lower_to(call, VALUES(call->inputs[0], EMIT_INTEGERS(call->builder, old->k)), "TopK",
                    &(TopK){old->axis, .largest = true});
}

#define ARG_EXTREME(is_largest)                                                    \
    .signature = "data:T -> int64", .types = TYPES_NUMBER | TYPE_BIT(SARD_BOOL),   \
    ATTRIBUTES(ArgExtreme, arg_fields, .largest = (is_largest), .keepdims = true), \
    .shape = arg_shape, .reference = arg_reference

const Operator order_operators[] = {
    {"ArgMax", ARG_EXTREME(true)},
    {"ArgMin", ARG_EXTREME(false)},
    {"Hardmax", .opsets = {1, 12}, .signature = "input:T -> T", .types = TYPES_FLOAT,
     ATTRIBUTES(ArgExtreme, hardmax_fields, .axis = 1), .lower = old_hardmax_lower},
    {"Hardmax", .opsets = {13, OPSET_LATEST}, .signature = "input:T -> T", .types = TYPES_FLOAT,
     ATTRIBUTES(ArgExtreme, hardmax_fields, .largest = true, .axis = -1), .shape = hardmax_shape,
     .reference = hardmax_reference},
    {"TopK", .opsets = {1, 9}, .signature = "X:T -> T int64", .types = TYPES_NUMBER,
     ATTRIBUTES(OldTopK, old_top_fields, .axis = -1), .lower = old_top_lower},
    {"TopK", .opsets = {10, OPSET_LATEST}, .signature = "X:T K:index! -> T int64",
     .types = TYPES_NUMBER, .flags = OPERATOR_SYMBOLIC | OPERATOR_KEEPS_RANK,
     ATTRIBUTES(TopK, top_fields, .axis = -1, .largest = true), .shape = top_shape,
     .reference = top_reference},
    {0},
};
