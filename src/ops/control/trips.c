#include "ops/control/trips.h"

#include <inttypes.h>
#include <string.h>

// A body may take an optional and give back what it holds, or the reverse.
static const Shape *unwrapped(const Shape *shape) {
    return shape->kind == SARD_OPTIONAL ? shape->item : shape;
}

// The shape, in an optional or not as `like` is.
static Shape wrapped_like(Arena *arena, const Shape *shape, const Shape *like) {
    shape = unwrapped(shape);
    return like->kind == SARD_OPTIONAL ? shape_container(arena, SARD_OPTIONAL, shape)
                                       : shape_plain(shape);
}

static Status convert(Arena *holder, Datum **datum, const Shape *like, Error *error) {
    if ((*datum)->kind == like->kind) return SARD_OK;
    if (like->kind == SARD_OPTIONAL) {
        *datum = datum_container(holder, SARD_OPTIONAL, datum, 1);
        return SARD_OK;
    }
    REQUIRE((*datum)->item_count, error, "its state is an empty optional, where %s is needed",
            shape_type_text(like).text);
    *datum = (*datum)->items[0];
    return SARD_OK;
}

Status carried_type(const ShapeCall *call, const Carried *carried, const Shape *initial,
                    Error *error) {
    for (int i = 0; i < carried->count; i++) {
        const Shape *next = subgraph_output(carried->body, carried->first_output + i);
        REQUIRE(shape_same_type(unwrapped(&initial[i]), unwrapped(next)), error,
                "state %d starts as %s, but the body turns it into %s", i,
                shape_type_text(&initial[i]).text, shape_type_text(next).text);
        if (i >= call->output_count) continue;
        call->outputs[i] = wrapped_like(call->arena, &initial[i], next);
        shape_join(call->arena, &call->outputs[i], next);
    }
    return SARD_OK;
}

bool carried_loosen(const Carried *carried, Shape *inputs, int round) {
    enum { CAREFUL_ROUNDS = 3 }; // Then everything goes, which bounds the number of readings.
    const Graph *body = carried->body;
    if (body->sink.input_count < carried->first_output + carried->count) return false;
    Shape *state = inputs + carried->first_input;
    bool dropped = false;
    for (int i = 0; i < carried->count; i++) {
        const Shape *output = subgraph_output(body, carried->first_output + i);
        Shape next = wrapped_like(body->arena, output, &state[i]);
        dropped |= shape_join(body->arena, &state[i], &next);
    }
    for (int i = 0; i < carried->count && dropped && round >= CAREFUL_ROUNDS; i++)
        shape_forget(body->arena, &state[i]);
    return dropped;
}

// Finds one of the body's inputs that has the dimension.
static bool find_dim(const Graph *body, Dim dim, size_t *input, int *axis) {
    for (*input = 0; *input < body->inputs.count; ++*input) {
        const Shape *shape = &body->inputs.items[*input]->shape;
        for (*axis = 0; *axis < shape->rank; ++*axis)
            if (dim_equal(shape->dims[*axis], dim)) return true;
    }
    return false;
}

Status history_shape(const Graph *body, int position, Dim length, int64_t axis, Shape *shape,
                     Error *error) {
    const Shape *entry = subgraph_output(body, position);
    REQUIRE(entry->kind == SARD_TENSOR, error,
            "the body's output %d is %s, but only tensors can be stacked", position,
            shape_type_text(entry).text);
    *shape = shape_unranked(entry->type);
    // Anything else is found when it runs.
    if (entry->rank == RANK_UNKNOWN || entry->rank == MAX_RANK) return SARD_OK;
    if (axis < -entry->rank - 1 || axis > entry->rank) return SARD_OK;

    shape->rank = entry->rank + 1;
    int at = axis_wrap(axis, shape->rank), found_axis;
    shape->dims[at] = length;
    for (int i = 0; i < entry->rank; i++) {
        // Only what will also be known if the body never runs.
        size_t input;
        Dim dim = entry->dims[i];
        bool is_known = dim_is_integer(dim) || find_dim(body, dim, &input, &found_axis);
        shape->dims[i + (i >= at)] = is_known ? dim : dim_unknown();
    }
    return SARD_OK;
}

// What the entry would have been, with zero for each size that only running the body could tell.
static Status guess_entry(const Trips *trips, const Shape *shape, Tensor *entry, Error *error) {
    int64_t dims[MAX_RANK];
    for (int i = 0; i < shape->rank; i++) {
        size_t input;
        int axis;
        dims[i] = dim_is_integer(shape->dims[i]) ? shape->dims[i].number : 0;
        if (!dim_is_integer(shape->dims[i]) &&
            find_dim(trips->carried.body, shape->dims[i], &input, &axis) &&
            axis < trips->inputs[input]->tensor.rank)
            dims[i] = trips->inputs[input]->tensor.dims[axis];
    }
    int rank = (int)maximum(shape->rank, 0);
    TRY(dims_check(dims, rank, error));
    *entry = tensor_dense(shape->type, rank, dims, NULL);
    return SARD_OK;
}

static void reserve(Arena *arena, History *history, int64_t length) {
    if (length <= history->capacity) return;
    size_t size = tensor_bytes(&history->entry);
    int64_t capacity = maximum(length, 2 * history->capacity);
    char *bytes = arena_reserve(arena, (size_t)capacity, size);
    if (history->length) memcpy(bytes, history->bytes, (size_t)history->length * size);
    history->bytes = bytes;
    history->capacity = capacity;
}

Status history_add(Arena *arena, History *history, Datum *entry, Error *error) {
    const Tensor *tensor = &entry->tensor;
    if (history->length == 0)
        history->entry = tensor_dense(tensor->type, tensor->rank, tensor->dims, NULL);
    REQUIRE(tensor_same_dims(tensor, &history->entry), error,
            "the body gave %s after %s, but what is stacked must keep its shape",
            tensor_text(tensor).text, tensor_text(&history->entry).text);
    reserve(arena, history, history->length + 1);
    void *target = history->bytes + (size_t)history->length++ * tensor_bytes(tensor);
    if (tensor->count) memcpy(target, tensor->data, tensor_bytes(tensor));
    String *strings = target;
    for (int64_t i = 0; tensor->type == SARD_STRING && i < tensor->count; i++)
        strings[i].bytes = arena_copy(arena, strings[i].bytes, strings[i].length, 1);
    return SARD_OK;
}

Status history_pad(Arena *arena, History *history, int64_t length, Error *error) {
    TRY(dims_check((int64_t[]){length, history->entry.count}, 2, error));
    if (length <= history->length) return SARD_OK;
    reserve(arena, history, length);
    size_t size = tensor_bytes(&history->entry);
    memset(history->bytes + (size_t)history->length * size, 0,
           (size_t)(length - history->length) * size);
    history->length = length;
    return SARD_OK;
}

Status history_stack(Arena *arena, const History *history, int64_t axis, bool reversed,
                     Datum **stacked, Error *error) {
    const Tensor *entry = &history->entry;
    int rank = entry->rank + 1;
    TRY(rank_check(rank, error));
    TRY(axis_check(axis, rank, error));
    int at = axis_wrap(axis, rank);
    Tensor view = {.type = entry->type, .rank = rank, .data = history->bytes};
    view.dims[at] = history->length;
    view.strides[at] = reversed ? -entry->count : entry->count;
    for (int i = 0; i < entry->rank; i++) {
        view.dims[i + (i >= at)] = entry->dims[i];
        view.strides[i + (i >= at)] = entry->strides[i];
    }
    TRY(dims_check(view.dims, rank, error));
    view.count = history->length * entry->count;
    if (reversed && view.count)
        view.data = history->bytes + (size_t)(history->length - 1) * tensor_bytes(entry);
    *stacked = datum_copy(arena, &view);
    return SARD_OK;
}

void trips_start(Trips *trips, const DynamicCall *call, Arena *holder, const Carried *carried,
                 Datum *const *initial) {
    int output_count = carried->body->sink.input_count;
    int history_count = output_count - carried->first_output - carried->count;
    *trips = (Trips){.call = call, .carried = *carried, .history_count = history_count};
    trips->holder = holder;
    trips->inputs = subgraph_arguments(call, carried->body);
    trips->outputs = ARENA_ARRAY(holder, Datum *, (size_t)output_count);
    trips->histories = ARENA_ARRAY(holder, History, (size_t)history_count);
    trips->arena = arena_child(holder);
    trips->last_arena = arena_child(holder);
    trips->state = trips->inputs + carried->first_input;
    for (int i = 0; i < carried->count; i++) trips->state[i] = initial[i];
}

static Status run_once(Trips *trips, Error *error) {
    const Carried *carried = &trips->carried;
    for (int i = 0; i < carried->count; i++)
        TRY(convert(trips->arena, &trips->state[i],
                    &carried->body->inputs.items[carried->first_input + i]->shape, error));
    TRY(trips->call->run_subgraph(trips->call, 0, trips->inputs, trips->outputs, trips->arena,
                                  error));
    Datum **next = trips->outputs + carried->first_output;
    for (int i = 0; i < carried->count; i++) trips->state[i] = datum_hold(trips->arena, next[i]);
    for (int i = 0; i < trips->history_count; i++) {
        Datum *entry;
        TRY(datum_place(trips->arena, next[carried->count + i], NULL, &entry, error));
        TRY(history_add(trips->holder, &trips->histories[i], entry, error));
    }
    return SARD_OK;
}

Status trips_run(Trips *trips, Error *error) {
    if (run_once(trips, error)) return error_prefix(error, "trip %" PRId64 ": ", trips->count);
    Arena *spent = trips->last_arena;
    trips->last_arena = trips->arena;
    trips->arena = spent;
    arena_reset(spent);
    trips->count++;
    return SARD_OK;
}

Status trips_finish(Trips *trips, Error *error) {
    if (trips->count) return SARD_OK;
    const Carried *carried = &trips->carried;
    for (int i = 0; i < trips->history_count; i++)
        TRY(guess_entry(trips,
                        subgraph_output(carried->body, carried->first_output + carried->count + i),
                        &trips->histories[i].entry, error));
    for (int i = 0; i < carried->count; i++)
        TRY(convert(trips->arena, &trips->state[i],
                    subgraph_output(carried->body, carried->first_output + i), error));
    return SARD_OK;
}
