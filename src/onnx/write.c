// Writing a graph. Every name is unique across the subgraphs, and every constant is an initializer
// of the main graph, so that shared ones are written once.
#include "onnx/reader.h"
#include "onnx/writer.h"

typedef struct {
    Writer *writer;
    const Graph *graph;
    const char **names; // By value number.
    LIST(NodeProto) nodes;
} Sheet;

static const char *take_from(Writer *writer, Map *taken, const char *wish) {
    const char *name = wish;
    while (!*name || map_get_text(taken, name))
        name = arena_format(writer->arena, "%s_%zu", *wish ? wish : "unnamed", writer->serial++);
    *map_insert_text(writer->arena, taken, name) = writer;
    return name;
}

static const char *take_name(Writer *writer, const char *wish) {
    return take_from(writer, &writer->names, wish);
}

static const char *write_constant(Writer *writer, const Value *value) {
    const Datum *datum = value->constant ? value->constant : value->packed;
    void **slot =
        map_insert(writer->arena, &writer->constants, (const void *)&datum, sizeof(Datum *));
    if (*slot) return *slot;
    const char *name = take_name(writer, value->name);
    *slot = (void *)name;
    Tensor tensor;
    shape_to_tensor(&value->shape, &tensor);
    if (value->constant) tensor.data = value->constant->tensor.data;
    TensorProto *proto = write_tensor(writer, name, &tensor);
    if (!value->constant) proto->packed = write_tensor(writer, value->packing, &datum->tensor);
    LIST_PUSH(writer->arena, &writer->initializers, *proto);
    return name;
}

static const char *name_of(Sheet *sheet, const Value *value) {
    if (!value) return "";
    if (value_is_constant(value)) return write_constant(sheet->writer, value);
    const char **name = &sheet->names[value->number];
    return *name ? *name : (*name = take_name(sheet->writer, value->name));
}

static Names names_of(Sheet *sheet, Value *const *values, int count) {
    while (count && !values[count - 1]) count--;
    Names names = {ARENA_ARRAY(sheet->writer->arena, const char *, (size_t)count), (size_t)count};
    for (int i = 0; i < count; i++) names.items[i] = name_of(sheet, values[i]);
    return names;
}

static Sheet start_sheet(Writer *writer, const Graph *graph) {
    return (Sheet){
        writer, graph, ARENA_ARRAY(writer->arena, const char *, graph->value_count), {0}};
}

static ValueInfoProto declare(Writer *writer, const char *name, const Value *value) {
    return (ValueInfoProto){
        .name = name, .type = write_type(writer, type_from_shape(writer->arena, &value->shape))};
}

static Status write_body(Sheet *sheet, GraphProto *proto);

static Status write_subgraph(Sheet *outer, const Node *node, const Graph *graph,
                             GraphProto **result) {
    Writer *writer = outer->writer;
    Sheet sheet = start_sheet(writer, graph);
    size_t input_count = graph->inputs.count - (size_t)node->capture_count;
    size_t output_count = (size_t)graph->sink.input_count;
    GraphProto *proto = *result = WRITER_KEEP(
        writer, GraphProto, .name = *graph->name ? graph->name : "body",
        .input = {ARENA_ARRAY(writer->arena, ValueInfoProto, input_count), input_count},
        .output = {ARENA_ARRAY(writer->arena, ValueInfoProto, output_count), output_count});
    Value *const *inputs = graph->inputs.items;
    for (size_t i = 0; i < input_count; i++)
        proto->input.items[i] = declare(writer, name_of(&sheet, inputs[i]), inputs[i]);
    for (int back = 1; back <= node->capture_count; back++)
        sheet.names[inputs[graph->inputs.count - (size_t)back]->number] =
            name_of(outer, node->inputs[node->input_count - back]);
    for (size_t i = 0; i < output_count; i++) {
        const Value *output = graph->sink.inputs[i];
        proto->output.items[i] = declare(writer, take_name(writer, output->name), output);
    }
    return write_body(&sheet, proto);
}

static const char *own_domain(const Operator *entry) { return entry->domain ? entry->domain : ""; }

static Status choose_domain(Writer *writer, const Node *node, bool is_fused, const char **domain) {
    const Operator *entry = node->entry;
    *domain = own_domain(entry);
    if (entry->flags & OPERATOR_CUSTOM) return SARD_OK;
    bool is_standard =
        !is_fused && operator_find(*domain, entry->name, write_opset(writer, *domain, 1)) == entry;
    if (is_standard && !writer->is_engine) return SARD_OK;
    if (operator_newest(entry->name) == entry) *domain = DOMAIN_SARD;
    else if (!is_standard)
        return error_set(writer->error, SARD_UNSUPPORTED,
                         "node '%s' (%s) has a form that Sard cannot write", node->name,
                         entry->name);
    return SARD_OK;
}

static Status write_node(Sheet *sheet, const Node *node) {
    Writer *writer = sheet->writer;
    const Operator *entry = node->entry;
    int own_count = node->input_count - node->capture_count;
    // A lowered node's parts share its name, which ONNX does not allow.
    NodeProto proto = {
        .name = writer->is_engine ? node->name : take_from(writer, &writer->node_names, node->name),
        .op_type = entry->name,
        .input = names_of(sheet, node->inputs, own_count),
        .output = names_of(sheet, node->outputs, node->output_count)};
    if (*node->history) proto.doc_string = (String){node->history, strlen(node->history)};
    bool is_fused = entry->fused_inputs && (int)proto.input.count > own_count - entry->fused_inputs;

    LIST(AttributeProto) attributes = {0};
    for (const Field *field = entry->fields; field && field->name; field++) {
        Attribute attribute;
        if (!attribute_export(entry, node->attributes, field, &attribute)) continue;
        is_fused |= field->fused;
        AttributeProto written = write_attribute(writer, &attribute);
        if (attribute.kind == ATTRIBUTE_GRAPH)
            TRY(write_subgraph(sheet, node, attribute.graph, &written.g));
        LIST_PUSH(writer->arena, &attributes, written);
    }
    proto.attribute = (AttributeProtos){attributes.items, attributes.count};
    TRY(choose_domain(writer, node, is_fused, &proto.domain));
    write_opset(writer, proto.domain, 1);
    LIST_PUSH(writer->arena, &sheet->nodes, proto);
    return SARD_OK;
}

// The outputs' names are settled. A value that has another gets that one through an Identity.
static Status write_body(Sheet *sheet, GraphProto *proto) {
    Arena *arena = sheet->writer->arena;
    Value *const *outputs = sheet->graph->sink.inputs;
    for (size_t i = 0; i < proto->output.count; i++)
        if (outputs[i]->producer && !value_is_constant(outputs[i]) &&
            !sheet->names[outputs[i]->number])
            sheet->names[outputs[i]->number] = proto->output.items[i].name;
    for (const Node *node = sheet->graph->first; node; node = node->next)
        TRY(write_node(sheet, node));

    Map given = {0};
    for (size_t i = 0; i < proto->output.count; i++) {
        const char *pair[] = {name_of(sheet, outputs[i]), proto->output.items[i].name};
        void **slot = map_insert_text(arena, &given, pair[1]);
        if (!*slot && !text_equal(pair[0], pair[1])) {
            const char **names = arena_copy(arena, (const void *)pair, 2, sizeof *pair);
            LIST_PUSH(
                arena, &sheet->nodes,
                (NodeProto){.op_type = "Identity", .input = {names, 1}, .output = {names + 1, 1}});
        }
        *slot = sheet;
    }
    proto->node = (NodeProtos){sheet->nodes.items, sheet->nodes.count};
    return SARD_OK;
}

// Each domain's opset is the oldest that serves every node.
static void raise_opsets(Writer *writer, const Graph *graph) {
    for (const Node *node = graph->first; node; node = node->next) {
        write_opset(writer, own_domain(node->entry), node->entry->opsets[0]);
        for (int i = 0; i < node->subgraph_count; i++) raise_opsets(writer, node->subgraphs[i]);
    }
}

Status write_model(Writer *writer) {
    const Model *model = writer->model;
    const SardModelInfo *info = &model->info;
    write_description(writer, true);
    write_opset(writer, "", OLDEST_WRITTEN_OPSET);
    for (size_t i = 0; i < info->operator_count; i++)
        if (info->operators[i].opset != OPSET_LATEST && !writer->is_engine)
            write_opset(writer, info->operators[i].domain, info->operators[i].opset);
    raise_opsets(writer, model->graph);

    Sheet sheet = start_sheet(writer, model->graph);
    for (size_t i = 0; i < info->input_count; i++) {
        const char *name = sheet.names[model->graph->inputs.items[i]->number] =
            info->inputs[i].name;
        *map_insert_text(writer->arena, &writer->names, name) = writer;
        const Datum *fallback = model->defaults[i];
        if (fallback && fallback->kind == SARD_OPTIONAL) fallback = fallback->items[0];
        if (fallback)
            LIST_PUSH(writer->arena, &writer->initializers,
                      *write_tensor(writer, name, &fallback->tensor));
    }
    for (size_t i = 0; i < info->output_count; i++)
        *map_insert_text(writer->arena, &writer->names, info->outputs[i].name) = writer;
    TRY(write_body(&sheet, writer->proto.graph));
    writer->proto.graph->initializer.items = writer->initializers.items;
    writer->proto.graph->initializer.count = writer->initializers.count;
    return SARD_OK;
}

static Status write_files(Writer *writer, const char *path) {
    TRY(write_model(writer));
    Pieces pieces = write_encoded(writer);
    if (pieces_size(&pieces) > MAX_PROTOBUF_SIZE) {
        const char *weights_path = arena_format(writer->arena, "%s.data", path);
        Pieces weights = {0};
        write_weights_apart(writer, path_name(weights_path), &weights);
        TRY(file_write(weights_path, &weights, writer->error));
        pieces = write_encoded(writer);
    }
    return file_write(path, &pieces, writer->error);
}

Status model_write(const Model *model, const char *path, Error *error) {
    Writer writer = {.arena = arena_child(model->graph->arena), .error = error, .model = model};
    Status status = write_files(&writer, path);
    arena_free(writer.arena);
    return status;
}
