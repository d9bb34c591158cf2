// Reading a whole model: its inputs with their defaults, its graph, and a check of its outputs.
#include "onnx/reader.h"

static Status add_inputs(Scope *scope, const SardModelInfo *info) {
    Reader *reader = scope->reader;
    for (size_t i = 0; i < info->input_count; i++) {
        const SardPort *port = &info->inputs[i];
        Shape shape;
        if (type_to_shape(reader->arena, port->type, &shape, reader->error))
            return error_prefix(reader->error, "input '%s': ", port->name);
        // The items of a sequence are often declared with the shape of just one of them.
        for (Shape *part = &shape; part->item; part = (Shape *)part->item)
            ((Shape *)part->item)->rank = RANK_UNKNOWN;
        TRY(scope_define(scope, port->name, graph_add_input(scope->graph, port->name, &shape)));
    }
    return SARD_OK;
}

static bool fits(const Shape *declared, const Tensor *tensor) {
    if (declared->kind == SARD_OPTIONAL) declared = declared->item;
    if (declared->kind != SARD_TENSOR || declared->type != tensor->type) return false;
    if (declared->rank != RANK_UNKNOWN && declared->rank != tensor->rank) return false;
    for (int i = 0; i < declared->rank; i++)
        if (dim_differs(declared->dims[i], dim_integer(tensor->dims[i]))) return false;
    return true;
}

static Status keep_defaults(const Reader *reader, const Map *defaults, Model *model) {
    model->defaults = ARENA_ARRAY(reader->arena, Datum *, model->info.input_count);
    for (size_t i = 0; i < model->info.input_count; i++) {
        const Value *input = model->graph->inputs.items[i];
        Datum *datum = map_get_text(defaults, input->name);
        if (!datum) continue;
        REQUIRE(fits(&input->shape, &datum->tensor), reader->error,
                "input '%s' is declared as %s with the shape %s, but its initializer is %s",
                input->name, shape_type_text(&input->shape).text, shape_text(&input->shape).text,
                datum_text(datum).text);
        datum_data(datum_hold(reader->arena, datum));
        if (input->shape.kind == SARD_OPTIONAL)
            datum = datum_container(reader->arena, SARD_OPTIONAL, &datum, 1);
        model->defaults[i] = datum;
    }
    return SARD_OK;
}

// Whether the graph gives what is declared, as far as anything is.
static bool type_agrees(const SardType *type, const Shape *shape) {
    if (type->kind == SARD_TENSOR && !type->element) return true;
    bool has_element = type->kind == SARD_TENSOR || type->kind == SARD_MAP;
    if (type->kind != shape->kind || (has_element && type->element != shape->type)) return false;
    return !type->item || type_agrees(type->item, shape->item);
}

static bool type_is_complete(const SardType *type) {
    return type->item ? type_is_complete(type->item) : type->element != SARD_UNDEFINED;
}

// The names of the inputs' dimensions, by their symbols.
static Map names_by_symbol(const Reader *reader, const Model *model) {
    Map names = {0};
    for (size_t i = 0; i < model->info.input_count; i++) {
        const Shape *shape = &model->graph->inputs.items[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            *map_insert(reader->scratch, &names, (const void *)&shape->dims[axis].expression,
                        sizeof(void *)) = (void *)model->info.inputs[i].type->dim_names[axis];
    }
    return names;
}

// Gives each dimension without a size the one that is known, or else a name if it lacks that too.
// The type is the port's own.
static void complete_dims(const SardType *type, const Shape *shape, const Map *names) {
    for (int axis = 0; type->rank == shape->rank && axis < type->rank; axis++) {
        if (type->dims[axis] >= 0) continue;
        Dim dim = shape->dims[axis];
        const char *name = map_get(names, (const void *)&dim.expression, sizeof(void *));
        const char **declared = (const char **)&type->dim_names[axis];
        if (dim_is_integer(dim)) ((int64_t *)type->dims)[axis] = dim.number, *declared = "";
        else if (name && dim.number == 0 && !**declared) *declared = name;
    }
}

// Declared shapes are often stale, so they describe the outputs and bind nothing.
static Status check_outputs(const Reader *reader, Model *model) {
    SardPort *ports = (SardPort *)model->info.outputs;
    Map names = names_by_symbol(reader, model);
    for (size_t i = 0; i < model->info.output_count; i++) {
        const Shape *shape = &model->graph->sink.inputs[i]->shape;
        const SardType *type = ports[i].type;
        REQUIRE(type_agrees(type, shape), reader->error,
                "output '%s' is declared as %s, but the graph gives %s", ports[i].name,
                ports[i].type_name, shape_type_text(shape).text);
        if (!type_is_complete(type) || (!type->item && type->rank == RANK_UNKNOWN)) {
            ports[i].type = type_from_shape(reader->arena, shape);
            ports[i].type_name = type_name(reader->arena, ports[i].type);
        }
        complete_dims(ports[i].type, shape, &names);
    }
    return SARD_OK;
}

static Status take_substitutes(Reader *reader) {
    const Substitutes *files = &reader->source->files, *given = &reader->source->initializers;
    for (size_t i = 0; i < files->count; i++)
        *map_insert_text(reader->scratch, &reader->external_files, files->items[i].name) =
            files->items[i].datum;
    if (given->count == 0) return SARD_OK;
    if (reader->weights)
        return error_set(reader->error, SARD_INVALID_ARGUMENT,
                         "initializers can be replaced only in the original model, and this is a "
                         "saved engine");
    Map names = initializer_names(reader->scratch, reader->proto.graph);
    for (const Substitute *item = given->items; item < given->items + given->count; item++) {
        *map_insert_text(reader->scratch, &reader->substitutes, item->name) = item->datum;
        if (!map_get_text(&names, item->name))
            log_message(reader->source->log, SARD_LOG_WARNING,
                        "a value was given for '%s', which is no initializer of the main graph",
                        item->name);
    }
    return SARD_OK;
}

static Status read_model(Reader *reader, Model *model) {
    TRY(take_substitutes(reader));
    TRY(reader_describe(reader, &model->info));
    TRY(reader_check_support(reader, &model->info));
    model->cache = engine_read_cache(reader);
    model->graph = graph_create(reader->arena);
    Scope scope = {.reader = reader,
                   .graph = model->graph,
                   .arena = reader->scratch,
                   .opsets = &reader->opsets,
                   .prefix = ""};
    Map defaults = {0};
    TRY(add_inputs(&scope, &model->info));
    TRY(scope_read_initializers(&scope, reader->proto.graph, &defaults));
    TRY(keep_defaults(reader, &defaults, model));
    TRY(scope_read_body(&scope, reader->proto.graph));
    // Nothing could find these later, and they would keep the file mapped.
    for (size_t i = 0; i < reader->constants.count; i++)
        value_drop_if_unused(reader->constants.items[i]);
    return check_outputs(reader, model);
}

Status model_read(Arena *arena, const ModelSource *source, Model *model, Error *error) {
    Reader reader;
    *model = (Model){0};
    Status status = reader_open(&reader, arena, source, error);
    if (!status) status = read_model(&reader, model);
    arena_free(reader.scratch);
    return status;
}

Status model_describe(Arena *arena, const ModelSource *source, SardModelInfo *info, Error *error) {
    Reader reader;
    Status status = reader_open(&reader, arena, source, error);
    if (!status) status = reader_describe(&reader, info);
    arena_free(reader.scratch);
    return status;
}
