// Scan, in its present form and in the batched one of opset 8.
#include "ops/builder.h"
#include "ops/control/trips.h"

#include <inttypes.h>

static const Field scan_fields[] = {
    {FIELD(Scan, body), .required = true},
    {FIELD_NAMED("num_scan_inputs", Scan, source_count), .required = true},
    {FIELD_NAMED("scan_input_axes", Scan, input_axes)},
    {FIELD_NAMED("scan_input_directions", Scan, input_directions)},
    {FIELD_NAMED("scan_output_axes", Scan, output_axes)},
    {FIELD_NAMED("scan_output_directions", Scan, output_directions)},
    {0},
};

static const Field batched_fields[] = {
    {FIELD(Scan, body), .required = true},
    {FIELD_NAMED("num_scan_inputs", Scan, source_count), .required = true},
    {FIELD_NAMED("directions", Scan, input_directions)},
    {0},
};

// Axes and directions that are left out are zero.
static int64_t item_of(Integers list, int position) {
    return (size_t)position < list.count ? list.items[position] : 0;
}

static Status check_list(const char *name, Integers list, int64_t count, Error *error) {
    REQUIRE(list.count == 0 || list.count == (uint64_t)count, error,
            "it has %zu %s, expected %" PRId64, list.count, name, count);
    return SARD_OK;
}

static Status scan_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    const Scan *scan = attributes;
    REQUIRE(scan->source_count >= 1 && scan->source_count <= INT32_MAX, error,
            "num_scan_inputs is %" PRId64 ", expected at least 1", scan->source_count);
    TRY(check_list("input axes", scan->input_axes, scan->source_count, error));
    return check_list("input directions", scan->input_directions, scan->source_count, error);
}

// `count` is that of the body's own inputs.
static Carried scan_carried(const Scan *scan, int count) {
    return (Carried){scan->body, 0, 0, (int)maximum(count - scan->source_count, 0)};
}

static Status scan_input(const void *attributes, const Shape *inputs, int input_count, int position,
                         Shape *shape, Error *error) {
    const Scan *scan = attributes;
    int count = input_count - scan->is_batched;
    REQUIRE(position < count && shape_is_present(&inputs[scan->is_batched + position]), error,
            "the node gives no value for input %d", position);
    *shape = shape_plain(&inputs[scan->is_batched + position]);
    if (scan->is_batched) shape_remove_axis(shape, 0);
    int source = position - scan_carried(scan, count).count;
    if (source >= 0) shape_remove_axis(shape, item_of(scan->input_axes, source));
    return SARD_OK;
}

static bool scan_loosen(const void *attributes, Shape *inputs, int count, int round) {
    Carried carried = scan_carried(attributes, count);
    return carried_loosen(&carried, inputs, round);
}

static Status scan_type(const ShapeCall *call, Error *error) {
    const Scan *scan = call->attributes;
    const Shape *inputs = call->inputs + scan->is_batched;
    int count = call->input_count - call->node->capture_count - scan->is_batched;
    REQUIRE(scan->source_count <= count, error,
            "num_scan_inputs is %" PRId64 ", but it has only %d inputs", scan->source_count, count);
    Carried carried = scan_carried(scan, count);
    TRY(subgraph_check(call, "body", scan->body, count,
                       (int)maximum(carried.count, call->output_count), error));
    int history_count = scan->body->sink.input_count - carried.count;
    TRY(check_list("output axes", scan->output_axes, history_count, error));
    TRY(check_list("output directions", scan->output_directions, history_count, error));
    TRY(carried_type(call, &carried, inputs, error));

    Shape source = inputs[carried.count];
    Dim length = shape_remove_axis(&source, item_of(scan->input_axes, 0));
    for (int i = 0; i < history_count; i++) {
        Shape history;
        TRY(history_shape(scan->body, carried.count + i, length, item_of(scan->output_axes, i),
                          &history, error));
        if (carried.count + i < call->output_count) call->outputs[carried.count + i] = history;
    }
    for (int i = 0; i < call->output_count && scan->is_batched; i++) {
        REQUIRE(call->outputs[i].kind == SARD_TENSOR, error, "its state must be tensors");
        call->outputs[i].rank = RANK_UNKNOWN;
    }
    return SARD_OK;
}

// The size that the tensors share, each along its own axis.
static Status shared_size(Datum *const *tensors, int count, Integers axes, int64_t *size,
                          Error *error) {
    for (int i = 0; i < count; i++) {
        const Tensor *tensor = &tensors[i]->tensor;
        TRY(axis_check(item_of(axes, i), tensor->rank, error));
        int64_t own = tensor->dims[axis_wrap(item_of(axes, i), tensor->rank)];
        REQUIRE(i == 0 || own == *size, error,
                "%s has %" PRId64 " steps, expected %" PRId64 " like the input before it",
                tensor_text(tensor).text, own, *size);
        *size = own;
    }
    return SARD_OK;
}

static Tensor source_slice(const Scan *scan, Datum *const *sources, int source, int64_t index) {
    const Tensor *tensor = &sources[source]->tensor;
    return tensor_at(tensor, axis_wrap(item_of(scan->input_axes, source), tensor->rank), index);
}

// One scan over the first `limit` steps, or all if that is negative. The sources are on the host.
static Status scan_once(const DynamicCall *call, Arena *holder, Datum *const *inputs, int count,
                        int64_t limit, Datum **outputs, Error *error) {
    const Scan *scan = call->attributes;
    Carried carried = scan_carried(scan, count);
    Datum *const *sources = inputs + carried.count;
    int64_t length = 0;
    TRY(shared_size(sources, count - carried.count, scan->input_axes, &length, error));
    REQUIRE(limit <= length, error, "a length is %" PRId64 ", but there are only %" PRId64 " steps",
            limit, length);
    if (limit < 0) limit = length;

    Trips trips;
    trips_start(&trips, call, holder, &carried, inputs);
    for (int64_t step = 0; step < limit; step++) {
        for (int i = 0; i < scan->source_count; i++) {
            bool backwards = item_of(scan->input_directions, i);
            Tensor slice = source_slice(scan, sources, i, backwards ? limit - 1 - step : step);
            trips.inputs[carried.count + i] = datum_copy(trips.arena, &slice);
        }
        TRY(trips_run(&trips, error));
    }
    for (int i = 0; i < scan->source_count && limit == 0; i++) {
        Tensor slice = source_slice(scan, sources, i, 0); // For its dimensions alone.
        trips.inputs[carried.count + i] = datum_borrow(holder, &slice, STORAGE_SHARED, sources[i]);
    }
    TRY(trips_finish(&trips, error));
    for (int i = 0; i < call->output_count; i++) {
        int own = i - carried.count;
        if (own < 0) {
            outputs[i] = trips.state[i];
            continue;
        }
        TRY(history_pad(holder, &trips.histories[own], length, error));
        TRY(history_stack(holder, &trips.histories[own], item_of(scan->output_axes, own),
                          item_of(scan->output_directions, own), &outputs[i], error));
    }
    return SARD_OK;
}

static Status scan_evaluate(const DynamicCall *call, Error *error) {
    int count = call->input_count - call->node->capture_count;
    Datum **inputs =
        arena_copy(call->scratch, (const void *)call->inputs, (size_t)count, sizeof(Datum *));
    for (int i = scan_carried(call->attributes, count).count; i < count; i++)
        TRY(datum_place(call->scratch, inputs[i], NULL, &inputs[i], error));
    return scan_once(call, call->scratch, inputs, count, -1, call->outputs, error);
}

static Status scan_row(const DynamicCall *call, Arena *holder, int64_t row, History *rows,
                       Error *error) {
    int count = call->input_count - call->node->capture_count - 1;
    Datum **inputs = ARENA_ARRAY(holder, Datum *, (size_t)count);
    for (int i = 0; i < count; i++) {
        Tensor slice = tensor_at(&call->inputs[1 + i]->tensor, 0, row);
        inputs[i] = datum_copy(holder, &slice);
    }
    const Datum *lengths = call->inputs[0];
    int64_t limit = lengths ? ((const int64_t *)lengths->tensor.data)[row] : -1;
    REQUIRE(!lengths || limit >= 0, error, "a length is %" PRId64 ", expected at least 0", limit);
    TRY(scan_once(call, holder, inputs, count, limit, call->outputs, error));
    for (int i = 0; i < call->output_count; i++) {
        TRY(datum_place(holder, call->outputs[i], NULL, &call->outputs[i], error));
        TRY(history_add(call->scratch, &rows[i], call->outputs[i], error));
    }
    return SARD_OK;
}

static Status batched_evaluate(const DynamicCall *call, Error *error) {
    int count = call->input_count - call->node->capture_count - 1;
    int64_t batch = 0;
    TRY(shared_size(call->inputs + 1, count, (Integers){0}, &batch, error));
    const Datum *lengths = call->inputs[0];
    REQUIRE(!lengths || lengths->tensor.count == batch, error,
            "sequence_lens is %s, expected %" PRId64 " lengths", datum_text(lengths).text, batch);

    History *rows = ARENA_ARRAY(call->scratch, History, (size_t)call->output_count);
    for (int i = 0; i < call->output_count; i++)
        rows[i].entry = tensor_dense(call->node->outputs[i]->shape.type, 0, NULL, NULL);
    Arena *holder = arena_child(call->scratch);
    for (int64_t row = 0; row < batch; row++) {
        TRY(scan_row(call, holder, row, rows, error));
        arena_reset(holder);
    }
    for (int i = 0; i < call->output_count; i++)
        TRY(history_stack(call->scratch, &rows[i], 0, false, &call->outputs[i], error));
    return SARD_OK;
}

static Status batched_lower(const LowerCall *call, Error *error) {
    (void)error;
    return lower_to(call, (Values){call->inputs, call->input_count}, "BatchedScan",
                    call->attributes);
}

#define SCAN_FUNCTIONS \
    .prepare = scan_prepare, .subgraph_input = scan_input, .subgraph_loosen = scan_loosen

const Operator scan_operators[] = {
    {.name = "Scan",
     .opsets = {9, OPSET_LATEST},
     .signature = "inputs:tensor* -> own*",
     .flags = OPERATOR_ANY_RANK | OPERATOR_PASSES_VALUES,
     ATTRIBUTES(Scan, scan_fields, 0),
     SCAN_FUNCTIONS,
     .type = scan_type,
     .shape = shape_as_typed,
     .evaluate = scan_evaluate},
    {.name = "Scan",
     .opsets = {1, 8},
     .signature = "sequence_lens:int64? inputs:tensor* -> own*",
     ATTRIBUTES(Scan, batched_fields, .is_batched = true),
     SCAN_FUNCTIONS,
     .lower = batched_lower},
    {.name = "BatchedScan",
     .domain = DOMAIN_SARD,
     .signature = "sequence_lens:int64? inputs:tensor* -> own*",
     ATTRIBUTES(Scan, batched_fields, .is_batched = true),
     SCAN_FUNCTIONS,
     .type = scan_type,
     .evaluate = batched_evaluate},
    {0},
};
