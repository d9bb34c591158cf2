// Loop, and SequenceMap.
#include "ops/control/trips.h"

static const Field body_fields[] = {{FIELD(Loop, body), .required = true}, {0}};

static Carried loop_carried(const Loop *loop, int input_count) {
    return (Carried){loop->body, LOOP_STATE, 1, (int)maximum(input_count - LOOP_STATE, 0)};
}

static Status loop_input(const void *attributes, const Shape *inputs, int input_count, int position,
                         Shape *shape, Error *error) {
    (void)attributes;
    if (position < LOOP_STATE) {
        // Both are scalars, which some exporters declare and use as vectors of one element.
        bool is_vector = shape->rank == 1;
        *shape = shape_unranked(position == LOOP_TRIPS ? SARD_INT64 : SARD_BOOL);
        shape_set_dims(shape, is_vector, &(Dim){.number = 1});
        return SARD_OK;
    }
    REQUIRE(position < input_count && shape_is_present(&inputs[position]), error,
            "the node gives no initial value for input %d", position);
    *shape = shape_plain(&inputs[position]);
    return SARD_OK;
}

static bool loop_loosen(const void *attributes, Shape *inputs, int count, int round) {
    Carried carried = loop_carried(attributes, count);
    return carried_loosen(&carried, inputs, round);
}

static Status loop_type(const ShapeCall *call, Error *error) {
    int input_count = call->input_count - call->node->capture_count;
    Carried carried = loop_carried(call->attributes, input_count);
    const Graph *body = carried.body;
    TRY(subgraph_check(call, "body", body, input_count,
                       1 + (int)maximum(carried.count, call->output_count), error));
    const Shape *condition = subgraph_output(body, 0);
    REQUIRE(condition->kind == SARD_TENSOR && condition->type == SARD_BOOL, error,
            "the body's first output is %s, expected a condition of tensor(bool)",
            shape_type_text(condition).text);
    TRY(carried_type(call, &carried, call->inputs + LOOP_STATE, error));
    for (int i = carried.count; i < body->sink.input_count - 1; i++) {
        Shape history;
        TRY(history_shape(body, 1 + i, dim_unknown(), 0, &history, error));
        if (i < call->output_count) call->outputs[i] = history;
    }
    return SARD_OK;
}

static Datum *make_scalar(Arena *holder, const Value *input, int64_t number) {
    Datum *datum = datum_tensor(holder, input->shape.type, input->shape.rank, &(int64_t){1});
    elements_convert(SARD_INT64, &number, input->shape.type, datum->tensor.data, 1);
    return datum;
}

static Status loop_evaluate(const DynamicCall *call, Error *error) {
    Arena *scratch = call->scratch;
    int64_t limit = INT64_MAX, goes_on = 1;
    if (call->inputs[LOOP_TRIPS])
        TRY(datum_scalar(scratch, call->inputs[LOOP_TRIPS], "the trip count", &limit, error));
    if (call->inputs[LOOP_CONDITION])
        TRY(datum_scalar(scratch, call->inputs[LOOP_CONDITION], "the condition", &goes_on, error));

    Carried carried = loop_carried(call->attributes, call->input_count - call->node->capture_count);
    Value *const *parameters = carried.body->inputs.items;
    Trips trips;
    trips_start(&trips, call, scratch, &carried, call->inputs + LOOP_STATE);
    trips.inputs[LOOP_CONDITION] = make_scalar(scratch, parameters[LOOP_CONDITION], 1);
    while (goes_on && trips.count < limit) {
        trips.inputs[LOOP_TRIPS] = make_scalar(trips.arena, parameters[LOOP_TRIPS], trips.count);
        TRY(trips_run(&trips, error));
        TRY(datum_scalar(trips.arena, trips.outputs[0], "the body's condition", &goes_on, error));
    }
    TRY(trips_finish(&trips, error));
    for (int i = 0; i < call->output_count; i++) {
        if (i < carried.count) call->outputs[i] = trips.state[i];
        else
            TRY(history_stack(scratch, &trips.histories[i - carried.count], 0, false,
                              &call->outputs[i], error));
    }
    return SARD_OK;
}

static Status map_input(const void *attributes, const Shape *inputs, int input_count, int position,
                        Shape *shape, Error *error) {
    (void)attributes;
    REQUIRE(position < input_count && shape_is_present(&inputs[position]), error,
            "the node gives no value for input %d", position);
    const Shape *input = &inputs[position];
    *shape = shape_plain(input->kind == SARD_SEQUENCE ? input->item : input);
    return SARD_OK;
}

static Status map_type(const ShapeCall *call, Error *error) {
    const SequenceMap *map = call->attributes;
    TRY(sequence_check(&call->inputs[0], error));
    TRY(subgraph_check(call, "body", map->body, call->input_count - call->node->capture_count,
                       call->output_count, error));
    for (int i = 0; i < call->output_count; i++) {
        Shape item = shape_plain(subgraph_output(map->body, i));
        REQUIRE(item.kind == SARD_TENSOR, error, "the body's output %d is %s, expected a tensor", i,
                shape_type_text(&item).text);
        // A symbol of the body's may have another value for each item.
        for (int axis = 0; axis < item.rank; axis++)
            if (!dim_is_integer(item.dims[axis])) item.dims[axis] = dim_unknown();
        call->outputs[i] = shape_container(call->arena, SARD_SEQUENCE, &item);
    }
    return SARD_OK;
}

static Status map_evaluate(const DynamicCall *call, Error *error) {
    const Graph *body = ((const SequenceMap *)call->attributes)->body;
    int input_count = call->input_count - call->node->capture_count;
    size_t length = call->inputs[0]->item_count;
    for (int i = 1; i < input_count; i++)
        REQUIRE(call->inputs[i]->kind != SARD_SEQUENCE || call->inputs[i]->item_count == length,
                error, "input %d has %zu items, expected %zu like the first", i,
                call->inputs[i]->item_count, length);

    Datum **arguments = subgraph_arguments(call, body);
    Datum **results = ARENA_ARRAY(call->scratch, Datum *, (size_t)body->sink.input_count);
    Datum **items = ARENA_ARRAY(call->scratch, Datum *, length * (size_t)call->output_count);
    for (size_t item = 0; item < length; item++) {
        for (int i = 0; i < input_count; i++) {
            Datum *input = call->inputs[i];
            arguments[i] = input->kind == SARD_SEQUENCE ? input->items[item] : input;
        }
        if (call->run_subgraph(call, 0, arguments, results, call->scratch, error))
            return error_prefix(error, "item %zu: ", item);
        for (int i = 0; i < call->output_count; i++)
            TRY(datum_place(call->scratch, results[i], NULL, &items[(size_t)i * length + item],
                            error));
    }
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] =
            datum_container(call->scratch, SARD_SEQUENCE, items + (size_t)i * length, length);
    return SARD_OK;
}

const Operator loop_operators[] = {
    {.name = "Loop",
     .signature = "M:int64? cond:bool? v_initial:any*? -> own*",
     .flags = OPERATOR_ANY_RANK | OPERATOR_PASSES_VALUES,
     ATTRIBUTES(Loop, body_fields, 0),
     .type = loop_type,
     .shape = shape_as_typed,
     .evaluate = loop_evaluate,
     .subgraph_input = loop_input,
     .subgraph_loosen = loop_loosen},
    {.name = "SequenceMap",
     .signature = "input_sequence:any additional_inputs:any*? -> own*",
     .flags = OPERATOR_ANY_RANK | OPERATOR_PASSES_VALUES,
     ATTRIBUTES(SequenceMap, body_fields, 0),
     .type = map_type,
     .evaluate = map_evaluate,
     .subgraph_input = map_input},
    {0},
};
