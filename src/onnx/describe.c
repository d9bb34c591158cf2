// What a model says of itself: its ports and its metadata.
#include "onnx/reader.h"

// Before it, every initializer had to be listed as an input, which did not make it one.
enum { IR_WITH_DEFAULTS = 4 };

Map initializer_names(Arena *arena, const GraphProto *graph) {
    Map names = {0};
    for (size_t i = 0; i < graph->initializer.count; i++) {
        TensorProto *tensor = &graph->initializer.items[i];
        *map_insert_text(arena, &names, tensor->name) = tensor;
    }
    for (size_t i = 0; i < graph->sparse_initializer.count; i++) {
        TensorProto *values = graph->sparse_initializer.items[i].values;
        if (values) *map_insert_text(arena, &names, values->name) = values;
    }
    return names;
}

static SardPort read_port(const Reader *reader, const ValueInfoProto *proto, bool has_default) {
    const SardType *type = type_read(reader, proto->type);
    return (SardPort){reader_keep(reader, proto->name), type_name(reader->arena, type), type,
                      has_default};
}

static void describe_ports(const Reader *reader, SardModelInfo *info) {
    const GraphProto *graph = reader->proto.graph;
    Map initializers = initializer_names(reader->scratch, graph);
    SardPort *inputs = ARENA_ARRAY(reader->arena, SardPort, graph->input.count);
    bool allows_defaults = reader->proto.ir_version >= IR_WITH_DEFAULTS;
    for (int with_default = 0; with_default <= allows_defaults; with_default++)
        for (size_t i = 0; i < graph->input.count; i++) {
            const ValueInfoProto *input = &graph->input.items[i];
            if ((map_get_text(&initializers, input->name) != NULL) == with_default)
                inputs[info->input_count++] = read_port(reader, input, with_default);
        }
    info->inputs = inputs;

    SardPort *outputs = ARENA_ARRAY(reader->arena, SardPort, graph->output.count);
    for (size_t i = 0; i < graph->output.count; i++)
        outputs[i] = read_port(reader, &graph->output.items[i], false);
    info->outputs = outputs;
    info->output_count = graph->output.count;
}

static bool names_dimension(const TypeProto *type, const char *name) {
    for (int kind = SARD_TENSOR; type && kind <= SARD_OPTIONAL; kind++) {
        const KindProto *details = type->kinds[kind];
        for (size_t i = 0; details && details->shape && i < details->shape->dim.count; i++)
            if (text_equal(details->shape->dim.items[i].dim_param, name)) return true;
        if (details && names_dimension(details->item, name)) return true;
    }
    return false;
}

// Not an error, since one set of options may serve several models.
static void warn_of_idle_overrides(const Reader *reader) {
    const ModelSource *source = reader->source;
    const ValueInfos *inputs = &reader->proto.graph->input;
    for (size_t i = 0; i < source->override_count; i++) {
        const char *name = source->overrides[i].name;
        bool is_used = false;
        for (size_t j = 0; j < inputs->count && !is_used; j++)
            is_used = names_dimension(inputs->items[j].type, name);
        if (!is_used)
            log_message(source->log, SARD_LOG_WARNING,
                        "a size was given for '%s', which is no dimension of the model's inputs",
                        name);
    }
}

static const SardProperty *read_properties(const Reader *reader, const Entries *entries) {
    SardProperty *properties = ARENA_ARRAY(reader->arena, SardProperty, entries->count);
    for (size_t i = 0; i < entries->count; i++)
        properties[i] = (SardProperty){reader_keep(reader, entries->items[i].key),
                                       reader_keep(reader, entries->items[i].value)};
    return properties;
}

Status reader_describe(Reader *reader, SardModelInfo *info) {
    const ModelProto *proto = &reader->proto;
    bool has_version = message_has(&proto->message, MODEL_VERSION);
    *info = (SardModelInfo){
        .metadata = read_properties(reader, &proto->metadata_props),
        .metadata_count = proto->metadata_props.count,
        .producer_name = reader_keep(reader, proto->producer_name),
        .producer_version = reader_keep(reader, proto->producer_version),
        .domain = reader_keep(reader, proto->domain),
        .description = reader_keep(reader, proto->doc_string),
        .graph_name = reader_keep(reader, proto->graph->name),
        .graph_description = reader_keep(reader, proto->graph->doc_string),
        .model_version = has_version ? proto->model_version : INT64_MAX,
    };
    if (reader->weights) {
        info->engine_facts = read_properties(reader, &proto->graph->metadata_props);
        info->engine_fact_count = proto->graph->metadata_props.count;
    } else {
        warn_of_idle_overrides(reader); // An engine no longer names the dimensions that were fixed.
    }
    describe_ports(reader, info);
    return reader_survey(reader, info);
}
