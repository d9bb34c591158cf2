// An engine wrapped as a valid ONNX model: one EPContext node, which holds it or names its file.
#include "onnx/reader.h"
#include "onnx/writer.h"

#define OWN_SOURCE "Sard"

static const AttributeProto *find_attribute(const NodeProto *node, const char *name) {
    for (size_t i = 0; i < node->attribute.count; i++)
        if (text_equal(node->attribute.items[i].name, name)) return &node->attribute.items[i];
    return NULL;
}

static const char *text_attribute(Arena *arena, const NodeProto *node, const char *name) {
    const AttributeProto *attribute = find_attribute(node, name);
    return attribute ? arena_text(arena, attribute->s.bytes, attribute->s.length) : "";
}

static bool is_context(const NodeProto *node) {
    return text_equal(node->op_type, "EPContext") && text_equal(node->domain, DOMAIN_MICROSOFT);
}

const char *wrapper_problem(Arena *arena, const NodeProto *node) {
    if (!is_context(node)) return NULL;
    const char *source = text_attribute(arena, node, "source");
    if (text_equal(source, OWN_SOURCE))
        return "an engine must be its model's only node; compile the whole model instead";
    return arena_format(arena,
                        "it holds a model compiled by %s, which nothing else can run; load the "
                        "original .onnx file, or make an engine from that with 'sard compile'",
                        *source ? source : "another runtime");
}

bool is_wrapper(const Reader *reader) {
    const NodeProtos *nodes = &reader->proto.graph->node;
    return nodes->count == 1 && is_context(nodes->items) &&
           text_equal(text_attribute(reader->scratch, nodes->items, "source"), OWN_SOURCE);
}

static Status find_engine(Reader *reader, const char *location, const char **path) {
    const ModelSource *source = reader->source;
    const char *model_path = source->path ? source->path : source->wrapper_path;
    Status status =
        model_path || source->external_folder
            ? find_companion(reader->scratch, model_path, source->external_folder, location, path,
                             reader->error)
            : error_set(reader->error, SARD_INVALID_ARGUMENT,
                        "it is in the file '%s', and a model given as bytes has no folder; load it "
                        "by its path, or set the option ep.context_file_path to that",
                        location);
    if (!status) return SARD_OK;
    if (source->trusts_engine_path) {
        const char *folder = model_path ? path_folder(reader->scratch, model_path) : ".";
        const char *candidates[] = {path_join(reader->scratch, folder, location), location};
        for (size_t i = 0; i < COUNT_OF(candidates); i++)
            if (file_exists(*path = candidates[i])) return SARD_OK;
    } else if (status == SARD_INVALID_MODEL) {
        error_append(reader->error, " unless the option trust_engine_path is set");
    }
    return error_prefix(reader->error, "the model's engine: ");
}

Status wrapper_open(Reader *reader, const char **subject) {
    const NodeProto *node = reader->proto.graph->node.items;
    const AttributeProto *mode = find_attribute(node, "embed_mode");
    const AttributeProto *payload = find_attribute(node, "ep_cache_context");
    REQUIRE(payload, reader->error, "the EPContext node has no attribute 'ep_cache_context'");
    if (!mode || mode->i) {
        reader->bytes = payload->s;
        return SARD_OK;
    }
    const char *path;
    TRY(find_engine(reader, text_attribute(reader->scratch, node, "ep_cache_context"), &path));
    TRY(file_map(reader->scratch, path, &reader->file, reader->error));
    reader->bytes = file_bytes(reader->file);
    *subject = arena_format(reader->scratch, "'%s'", path);
    return SARD_OK;
}

// The engine may have more inputs, which have defaults.
Status wrapper_check(const GraphProto *wrapper, const GraphProto *engine, Error *error) {
    const ValueInfos *lists[][2] = {{&wrapper->input, &engine->input},
                                    {&wrapper->output, &engine->output}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const ValueInfos *outer = lists[i][0], *inner = lists[i][1];
        for (size_t j = 0; j < outer->count; j++)
            REQUIRE(j < inner->count && text_equal(outer->items[j].name, inner->items[j].name),
                    error,
                    "the model has '%s' where its engine does not, so one of them has been "
                    "changed; compile the model again",
                    outer->items[j].name);
    }
    return SARD_OK;
}

static Names port_names(Arena *arena, const ValueInfos *ports) {
    Names names = {ARENA_ARRAY(arena, const char *, ports->count), ports->count};
    for (size_t i = 0; i < ports->count; i++) names.items[i] = ports->items[i].name;
    return names;
}

static AttributeProto write_text(Writer *writer, const char *name, const char *text) {
    return write_attribute(
        writer, &(Attribute){.name = name, .kind = ATTRIBUTE_TEXT, .text = {text, strlen(text)}});
}

enum { PADDING, PAYLOAD }; // Positions among the node's attributes.

static AttributeProto *add_node(Writer *writer, const EngineTarget *target) {
    write_description(writer, false);
    write_opset(writer, DOMAIN_MICROSOFT, 1);
    GraphProto *graph = writer->proto.graph;
    if (!*graph->name) graph->name = "engine";
    Attribute mode = {.name = "embed_mode",
                      .kind = ATTRIBUTE_INTEGER,
                      .integer = target->form == ENGINE_EMBEDDED};
    AttributeProto attributes[] = {
        [PADDING] = write_text(writer, "notes", ""),
        [PAYLOAD] = write_text(writer, "ep_cache_context", ""),
        write_attribute(writer, &mode),
        write_text(writer, "source", OWN_SOURCE),
        write_text(writer, "ep_sdk_version", SARD_VERSION),
    };
    NodeProto *node = WRITER_KEEP(
        writer, NodeProto, .op_type = "EPContext", .domain = DOMAIN_MICROSOFT,
        .name = arena_format(writer->arena, "%sengine", target->prefix ? target->prefix : ""),
        .input = port_names(writer->arena, &graph->input),
        .output = port_names(writer->arena, &graph->output),
        .attribute = {arena_copy(writer->arena, attributes, 1, sizeof attributes),
                      COUNT_OF(attributes)});
    graph->node = (NodeProtos){node, 1};
    return node->attribute.items;
}

// The encoder leaves a large value in a piece of its own, so a stand-in of the engine's size shows
// where that goes. Blanks in the notes move it to a cache line's start, where it can be used as it
// lies.
static Status write_embedded(Writer *writer, const EngineTarget *target, const Pieces *engine) {
    static const char stand_in[1];
    AttributeProto *attributes = add_node(writer, target);
    attributes[PAYLOAD].s = (String){stand_in, pieces_size(engine)};
    Pieces whole = {0};
    for (int blanks = 0, is_aligned = false; !is_aligned; blanks++) {
        attributes[PADDING] =
            write_text(writer, "notes", arena_format(writer->arena, "%*s", blanks, ""));
        Pieces wrapper = write_encoded(writer);
        whole.count = 0;
        for (const String *piece = wrapper.items; piece < wrapper.items + wrapper.count; piece++) {
            if (piece->bytes != stand_in) {
                LIST_PUSH(writer->arena, &whole, *piece);
                continue;
            }
            is_aligned = pieces_size(&whole) % CACHE_LINE == 0;
            for (size_t i = 0; i < engine->count; i++)
                LIST_PUSH(writer->arena, &whole, engine->items[i]);
        }
    }
    if (pieces_size(&whole) > MAX_PROTOBUF_SIZE)
        return error_set(writer->error, SARD_UNSUPPORTED,
                         "the engine has %zu bytes, and an ONNX file holds at most 2 GB; keep the "
                         "engine in a file beside the model instead of embedding it",
                         pieces_size(engine));
    return file_write(target->path, &whole, writer->error);
}

Status wrapper_write(Writer *writer, const EngineTarget *target, const Pieces *engine) {
    if (target->form == ENGINE_EMBEDDED) return write_embedded(writer, target, engine);
    const char *path = arena_format(writer->arena, "%s_" OWN_SOURCE ".bin",
                                    path_without_extension(writer->arena, target->path));
    TRY(file_write(path, engine, writer->error));
    add_node(writer, target)[PAYLOAD] = write_text(writer, "ep_cache_context", path_name(path));
    Pieces wrapper = write_encoded(writer);
    return file_write(target->path, &wrapper, writer->error);
}
