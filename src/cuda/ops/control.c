// If, Loop and Scan as steps of the plan around them, with their subgraphs between gates. That
// needs subgraphs which run wholly on the GPU, and whose shapes depend on no branch or trip.
#include "ops/control.h"

#include "cuda/ops/operands.h"
#include "plan/plan.h"
#include "plan/schedule.h"

#include <inttypes.h>

// ---- Which nodes suit ----

static int own_input_count(const Node *node) { return node->input_count - node->capture_count; }

static int gate_depth(const Node *node) {
    int deepest = 0;
    for (int i = 0; i < node->subgraph_count; i++)
        for (const Node *inner = node->subgraphs[i]->first; inner; inner = inner->next)
            if (inner->subgraph_count) deepest = (int)maximum(deepest, gate_depth(inner));
    return 1 + deepest;
}

// Whether it is one segment, in which only captured inputs decide shapes. Those that do are marked,
// if there is a place for that.
static bool is_one_segment(const Node *node, const Graph *graph, bool *deciding) {
    Arena *scratch = arena_child(graph->arena);
    Schedule schedule = schedule_graph(scratch, graph, true);
    bool suits = schedule.count == 0 || schedule.placements[schedule.count - 1].turn == LANE_DEVICE;
    for (int back = 1; back <= (int)graph->inputs.count; back++) {
        if (!schedule.timings[graph->inputs.items[(int)graph->inputs.count - back]->number].decides)
            continue;
        suits &= back <= node->capture_count;
        if (suits && deciding) deciding[node->input_count - back] = true;
    }
    arena_free(scratch);
    return suits;
}

static bool suits_gates(const Node *node) {
    for (int i = 0; i < node->subgraph_count; i++)
        if (!is_one_segment(node, node->subgraphs[i], NULL)) return false;
    return gate_depth(node) <= DEEPEST_GATE;
}

static const Shape *result_shape(const Graph *graph, int position) {
    return &graph->sink.inputs[position]->shape;
}

static bool accepts_if(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !shape_same_dims(result_shape(node->subgraphs[IF_THEN], i),
                                                 result_shape(node->subgraphs[IF_ELSE], i)))
            return false;
    return suits_gates(node);
}

// Where a loop's state lies among the inputs, of both the node and its body, and the body's
// results.
typedef struct {
    int first_input, first_result, count;
} State;

static State state_of(const Node *node) {
    if (node_is(node, "Loop")) return (State){LOOP_STATE, 1, own_input_count(node) - LOOP_STATE};
    return (State){0, 0,
                   own_input_count(node) - (int)((const Scan *)node->attributes)->source_count};
}

static bool keeps_shapes(const Node *node) {
    const Graph *body = node->subgraphs[0];
    State state = state_of(node);
    for (int i = 0; i < state.count; i++)
        if (!shape_same_dims(&body->inputs.items[state.first_input + i]->shape,
                             result_shape(body, state.first_result + i)))
            return false;
    return suits_gates(node);
}

static bool has_history(const Node *node) {
    for (int i = state_of(node).count; i < node->output_count; i++)
        if (node->outputs[i]) return true;
    return false;
}

static bool is_true(const Value *value) {
    return value->constant && value->constant->tensor.count == 1 &&
           *(const bool *)value->constant->tensor.data;
}

// A history has an entry for each trip, so their number must be known beforehand.
static bool accepts_loop(const Node *node) {
    const Graph *body = node->subgraphs[0];
    const Value *first = node->inputs[LOOP_CONDITION], *next = body->sink.inputs[0];
    bool is_counted = node->inputs[LOOP_TRIPS] && (!first || is_true(first)) &&
                      (next == body->inputs.items[LOOP_CONDITION] || is_true(next));
    return (is_counted || !has_history(node)) && keeps_shapes(node);
}

static void note_deciding(Node *node, Arena *arena) {
    bool *deciding = node->prepared = ARENA_ARRAY(arena, bool, (size_t)node->input_count);
    for (int i = 0; i < node->subgraph_count; i++)
        is_one_segment(node, node->subgraphs[i], deciding);
    if (node_is(node, "Loop")) deciding[LOOP_TRIPS] = has_history(node);
}

// ---- Steps ----

static const Geometry one_thread = {.threads = 1};

static Status expect_single(const Operand *operand, const char *name, Error *error) {
    REQUIRE(!is_present(operand) || operand->tensor.count == 1, error,
            "%s is %s, expected a single element", name, tensor_text(&operand->tensor).text);
    return SARD_OK;
}

// Returns the gate, whose body is still to be measured.
static Gate *add_gate(Binder *binder, GateKind kind, const Operand *flag, bool negated) {
    static const DeviceCode code = {"gate.cuh", "gate", .checks = false};
    GateArguments *arguments = CUDA_LAUNCH(binder, &code, one_thread, GateArguments, "void");
    arguments->negated = negated;
    binder_link(binder, (void *)&arguments->flag, flag); // The host may read it too.
    GpuStep *step = binder_newest_arguments(binder);
    step->gate.kind = kind;
    return &step->gate;
}

// Shapes that a subgraph cannot take are an error only in a run that gets to it.
static Status fail_if_reached(const BindCall *call, Status status, const Error *error) {
    static const DeviceCode code = {"flow.cuh", "fail", .checks = true};
    if (status != SARD_INVALID_MODEL) return status;
    CUDA_LAUNCH(call->binder, &code, one_thread, FaultSite, "void");
    GpuStep *step = binder_newest_arguments(call->binder);
    step->failure = arena_copy(binder_arena(call->binder), error, 1, sizeof *error);
    return SARD_OK;
}

static Operand *room_for_results(const BindCall *call, int subgraph) {
    return ARENA_ARRAY(binder_arena(call->binder), Operand,
                       (size_t)call->node->subgraphs[subgraph]->sink.input_count);
}

static Status copy_alike(Binder *binder, const Operand *source, const Operand *target,
                         Error *error) {
    REQUIRE(tensor_same_dims(&source->tensor, &target->tensor), error,
            "a subgraph gives %s, expected %s", tensor_text(&source->tensor).text,
            tensor_text(&target->tensor).text);
    cuda_bind_copy(binder, source, target);
    return SARD_OK;
}

// ---- If ----

static Status bind_branch(const BindCall *call, int branch, bool allocates, Error *error) {
    Operand *results = room_for_results(call, branch);
    TRY(binder_inline(call, branch, call->inputs + 1, results, error));
    for (int i = 0; i < call->output_count; i++) {
        if (!call->node->outputs[i]) continue;
        if (allocates) {
            call->outputs[i] = (Operand){.tensor = results[i].tensor};
            cuda_allocate_like(call, i, &results[i].tensor);
        }
        TRY(copy_alike(call->binder, &results[i], &call->outputs[i], error));
    }
    return SARD_OK;
}

static Status bind_if(const BindCall *call, Error *error) {
    Binder *binder = call->binder;
    const Operand *condition = &call->inputs[0];
    TRY(expect_single(condition, "the condition", error));
    if (condition->tensor.data)
        return bind_branch(call, *(bool *)condition->tensor.data ? IF_THEN : IF_ELSE, true, error);
    bool has_outputs = false;
    for (int branch = IF_THEN; branch <= IF_ELSE; branch++) {
        Gate *gate = add_gate(binder, GATE_IF, condition, branch == IF_ELSE);
        size_t first = binder_step_count(binder);
        Status status = bind_branch(call, branch, !has_outputs, error);
        has_outputs |= !status;
        TRY(fail_if_reached(call, status, error));
        gate->body_steps = (int)(binder_step_count(binder) - first);
    }
    return has_outputs ? SARD_OK : error->code;
}

// ---- Loop and Scan ----

typedef struct {
    const BindCall *call;
    const Scan *scan; // NULL in a Loop.
    State state;
    int64_t length; // Of the histories.
    Operand limit, trips, goes_on;
    Operand *inputs, *results; // The body's.
} Looping;

static int64_t item_or_zero(Integers list, int position) {
    return (size_t)position < list.count ? list.items[position] : 0;
}

static void count_trip(const Looping *looping, const Operand *condition, bool starts) {
    static const DeviceCode code = {"flow.cuh", "count_trip", .checks = true};
    Binder *binder = looping->call->binder;
    TripArguments *arguments =
        CUDA_LAUNCH(binder, &code, one_thread, TripArguments, "%s", truth(starts));
    cuda_link(binder, &arguments->trips, &looping->trips);
    cuda_link(binder, &arguments->goes_on, &looping->goes_on);
    cuda_link(binder, &arguments->limit, &looping->limit);
    cuda_link(binder, &arguments->condition, condition);
}

static Looping start_looping(const BindCall *call) {
    Binder *binder = call->binder;
    Looping looping = {.call = call,
                       .state = state_of(call->node),
                       .trips = binder_temporary(binder, SARD_INT64, 0, NULL),
                       .goes_on = binder_temporary(binder, SARD_BOOL, 0, NULL),
                       .inputs = arena_copy(binder_arena(binder), call->inputs,
                                            (size_t)call->input_count, sizeof(Operand)),
                       .results = room_for_results(call, 0)};
    for (int i = 0; i < looping.state.count; i++) {
        Operand *state = &looping.inputs[looping.state.first_input + i], initial = *state;
        *state = cuda_temporary(binder, initial.tensor.type, &initial.tensor, NULL);
        cuda_bind_copy(binder, &initial, state);
        if (i < call->output_count) call->outputs[i] = *state;
    }
    return looping;
}

// A history keeps its memory from before the first trip, though only the body will tell its size.
static void reserve_histories(const Looping *looping) {
    const BindCall *call = looping->call;
    for (int i = looping->state.count; i < call->output_count; i++) {
        call->outputs[i] = binder_temporary(call->binder, SARD_UINT8, 0, NULL);
        binder_link(call->binder, ARENA_NEW(binder_arena(call->binder), void *), &call->outputs[i]);
    }
}

static Status record_history(const Looping *looping, int output, Error *error) {
    const Operand *entry = &looping->results[looping->state.first_result + output];
    const Scan *scan = looping->scan;
    int own = output - looping->state.count, rank = entry->tensor.rank + 1;
    int64_t given = scan ? item_or_zero(scan->output_axes, own) : 0;
    TRY(rank_check(rank, error));
    TRY(axis_check(given, rank, error));
    TRY(dims_check((int64_t[]){looping->length, entry->tensor.count}, 2, error));
    int axis = axis_wrap(given, rank);
    Operand stacked = *entry, *history = &looping->call->outputs[output];
    operand_insert_axis(&stacked, axis, looping->length, 0);
    history->tensor = tensor_dense(entry->tensor.type, rank, stacked.tensor.dims, NULL);
    history->region->size = tensor_bytes(&history->tensor);
    Operand target = *history;
    if (scan && item_or_zero(scan->output_directions, own)) operand_reverse(&target, axis);
    cuda_bind_slice_write(looping->call->binder, &target, axis, &looping->trips, entry);
    return SARD_OK;
}

// Whether the end of a trip changes the operand.
static bool is_overwritten(const Looping *looping, const Operand *operand) {
    for (int i = 0; i < looping->state.count; i++)
        if (operand->region == looping->inputs[looping->state.first_input + i].region) return true;
    return operand->region == looping->trips.region;
}

static Status bind_trip(const Looping *looping, Error *error) {
    const BindCall *call = looping->call;
    Binder *binder = call->binder;
    State state = looping->state;
    Operand *next = looping->results + state.first_result, none = {0};
    const Operand *condition = looping->scan ? &none : &looping->results[0];
    TRY(binder_inline(call, 0, looping->inputs, looping->results, error));
    TRY(expect_single(condition, "the body's condition", error));
    for (int i = state.count; i < call->output_count; i++)
        if (call->node->outputs[i]) TRY(record_history(looping, i, error));
    for (int i = 0; i < state.count; i++) {
        Operand result = next[i];
        if (!is_overwritten(looping, &result)) continue;
        next[i] = cuda_temporary(binder, result.tensor.type, &result.tensor, NULL);
        cuda_bind_copy(binder, &result, &next[i]);
    }
    count_trip(looping, condition, false);
    for (int i = 0; i < state.count; i++)
        TRY(copy_alike(binder, &next[i], &looping->inputs[state.first_input + i], error));
    return SARD_OK;
}

static int source_axis(const Scan *scan, int source, const Operand *operand) {
    return axis_wrap(item_or_zero(scan->input_axes, source), operand->tensor.rank);
}

static void read_sources(const Looping *looping) {
    const Scan *scan = looping->scan;
    for (int i = 0; scan && i < scan->source_count; i++) {
        Operand *input = &looping->inputs[looping->state.count + i], source = *input;
        int axis = source_axis(scan, i, &source);
        if (item_or_zero(scan->input_directions, i)) operand_reverse(&source, axis);
        *input = cuda_bind_slice_read(looping->call->binder, &source, axis, &looping->trips);
    }
}

static Status bind_looping(const Looping *looping, const Operand *condition, Error *error) {
    const BindCall *call = looping->call;
    Binder *binder = call->binder;
    count_trip(looping, condition, true);
    reserve_histories(looping);
    Gate *gate = add_gate(binder, GATE_WHILE, &looping->goes_on, false);
    size_t first = binder_step_count(binder);
    read_sources(looping);
    Status status = bind_trip(looping, error);
    TRY(fail_if_reached(call, status, error));
    if (status) count_trip(looping, condition, false);
    Gate *repeat = add_gate(binder, GATE_REPEAT, &looping->goes_on, false);
    gate->body_steps = repeat->body_steps = (int)(binder_step_count(binder) - first);
    binder_repeat(binder, first);
    return has_history(call->node) ? status : SARD_OK;
}

static Status bind_loop(const BindCall *call, Error *error) {
    static const bool yes = true;
    const Operand *limit = &call->inputs[LOOP_TRIPS], *condition = &call->inputs[LOOP_CONDITION];
    TRY(expect_single(limit, "the trip count", error));
    TRY(expect_single(condition, "the condition", error));
    Looping looping = start_looping(call);
    looping.limit = *limit;
    if (has_history(call->node)) looping.length = maximum(*(int64_t *)limit->tensor.data, 0);
    Tensor holds = tensor_dense(SARD_BOOL, 0, NULL, (void *)&yes);
    looping.inputs[LOOP_TRIPS] = looping.trips;
    looping.inputs[LOOP_CONDITION] = binder_known(call->binder, &holds);
    for (int i = 0; i < LOOP_STATE; i++)
        if (call->node->subgraphs[0]->inputs.items[i]->shape.rank == 1)
            operand_insert_axis(&looping.inputs[i], 0, 1, 1);
    return bind_looping(&looping, condition, error);
}

static Status bind_scan(const BindCall *call, Error *error) {
    Looping looping = start_looping(call);
    const Scan *scan = looping.scan = call->attributes;
    for (int i = 0; i < scan->source_count; i++) {
        const Operand *source = &call->inputs[looping.state.count + i];
        TRY(axis_check(item_or_zero(scan->input_axes, i), source->tensor.rank, error));
        int64_t length = source->tensor.dims[source_axis(scan, i, source)];
        REQUIRE(i == 0 || length == looping.length, error,
                "%s has %" PRId64 " steps, expected %" PRId64 " like the input before it",
                tensor_text(&source->tensor).text, length, looping.length);
        looping.length = length;
    }
    Tensor limit =
        tensor_dense(SARD_INT64, 0, NULL,
                     arena_copy(binder_arena(call->binder), &looping.length, 1, sizeof(int64_t)));
    looping.limit = binder_known(call->binder, &limit);
    return bind_looping(&looping, &(Operand){0}, error);
}

const GpuOperator gpu_control_operators[] = {
    {BINDS(bind_if), .name = "If", .accepts = accepts_if, .prepare = note_deciding},
    {BINDS(bind_loop), .name = "Loop", .accepts = accepts_loop, .prepare = note_deciding},
    {BINDS(bind_scan), .name = "Scan", .accepts = keeps_shapes, .prepare = note_deciding},
    {.name = NULL},
};
