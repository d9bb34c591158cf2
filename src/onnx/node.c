// Reading one node: its inputs, its attributes, and the names of what it gives.
#include "onnx/reader.h"
#include "ops/custom.h"

#include <inttypes.h>

// The earliest files state no type, so there the field that is present decides.
static Status find_kind(const AttributeProto *proto, AttributeKind *kind, Error *error) {
    *kind = ATTRIBUTE_TENSOR;
    if (proto->sparse_tensor) return SARD_OK;
    for (*kind = 0; *kind <= ATTRIBUTE_TYPE; (*kind)++) {
        const AttributeStorage *storage = &attribute_storages[*kind];
        if (proto->type ? proto->type == storage->type
                        : message_has(&proto->message, storage->field))
            return SARD_OK;
    }
    return error_set(error, SARD_UNSUPPORTED,
                     "its type is number %" PRId64 ", which no operator of Sard's takes",
                     proto->type);
}

static Status read_tensor(Reader *reader, const AttributeProto *proto, Datum **datum) {
    if (proto->sparse_tensor) return sparse_tensor_read(reader, proto->sparse_tensor, datum);
    REQUIRE(proto->t, reader->error, "it should hold a tensor, and holds nothing");
    return tensor_read(reader, proto->t, datum);
}

static Status read_value(const Scope *scope, const AttributeProto *proto, Attribute *attribute) {
    Reader *reader = scope->reader;
    Arena *arena = reader->arena;
    TRY(find_kind(proto, &attribute->kind, reader->error));
    if (!proto->t && !proto->sparse_tensor && !proto->g)
        TRY(reader_spend(reader, proto->message.encoded.length));
    switch (attribute->kind) {
    case ATTRIBUTE_INTEGER: attribute->integer = proto->i; break;
    case ATTRIBUTE_NUMBER: attribute->number = proto->f; break;
    case ATTRIBUTE_TEXT: attribute->text = reader_keep_bytes(reader, proto->s); break;
    case ATTRIBUTE_INTEGERS:
        attribute->integers =
            (Integers){arena_copy(arena, proto->ints.items, proto->ints.count, sizeof(int64_t)),
                       proto->ints.count};
        break;
    case ATTRIBUTE_NUMBERS:
        attribute->numbers =
            (Numbers){arena_copy(arena, proto->floats.items, proto->floats.count, sizeof(float)),
                      proto->floats.count};
        break;
    case ATTRIBUTE_TEXTS: {
        String *items = ARENA_ARRAY(arena, String, proto->strings.count);
        for (size_t i = 0; i < proto->strings.count; i++)
            items[i] = reader_keep_bytes(reader, proto->strings.items[i]);
        attribute->texts = (Texts){items, proto->strings.count};
        break;
    }
    case ATTRIBUTE_TENSOR:
        TRY(read_tensor(reader, proto, &attribute->tensor));
        datum_hold(arena, attribute->tensor);
        break;
    case ATTRIBUTE_GRAPH:
        REQUIRE(proto->g, reader->error, "it should hold a graph, and holds nothing");
        attribute->graph = graph_create_subgraph(scope->graph);
        break;
    default: {
        Shape *shape = ARENA_NEW(arena, Shape);
        attribute->type = shape;
        return type_to_shape(arena, type_read(reader, proto->tp), shape, reader->error);
    }
    }
    return SARD_OK;
}

static Status read_attributes(const Scope *scope, const NodeProto *proto, bool allow_fused,
                              NodeRequest *request, Subgraphs *subgraphs) {
    Reader *reader = scope->reader;
    Attribute *attributes = ARENA_ARRAY(scope->arena, Attribute, proto->attribute.count);
    size_t count = 0;
    for (size_t i = 0; i < proto->attribute.count; i++) {
        BoundAttribute bound = attribute_bind(scope, &proto->attribute.items[i]);
        if (!bound.proto) continue;
        Attribute *attribute = &attributes[count++];
        attribute->name = proto->attribute.items[i].name;
        if (read_value(scope, bound.proto, attribute))
            return error_prefix(reader->error, "attribute '%s': ", attribute->name);
        if (attribute->kind == ATTRIBUTE_GRAPH)
            LIST_PUSH(scope->arena, subgraphs,
                      (Subgraph){attribute->name, bound, attribute->graph});
    }
    request->entry = custom_specialize(request->entry, attributes, count, proto->input.count,
                                       proto->output.count);
    return attributes_parse(reader->arena, request->entry, attributes, count, allow_fused,
                            &request->attributes, reader->error);
}

static Status refuse_fused_inputs(const Operator *entry, int count, Error *error) {
    if (entry->fused_inputs == 0) return SARD_OK;
    int most = operator_signature(entry).input_count - entry->fused_inputs;
    REQUIRE(count <= most, error, "it has %d inputs, expected at most %d", count, most);
    return SARD_OK;
}

// Some exporters keep every weight in a Constant node. Taken as initializers, they are not copied.
static const AttributeProto *as_initializer(const Scope *scope, const NodeProto *proto,
                                            const Callee *callee) {
    if (!text_equal(proto->op_type, "Constant") || *callee->domain) return NULL;
    if (proto->attribute.count != 1 || proto->input.count || proto->output.count != 1) return NULL;
    const AttributeProto *value = attribute_bind(scope, proto->attribute.items).proto;
    return value && value->t && text_equal(proto->attribute.items->name, "value") ? value : NULL;
}

static Status add_operator(const Scope *scope, const NodeProto *proto, const Callee *callee,
                           const char *name, Values inputs, Value **outputs) {
    Reader *reader = scope->reader;
    while (inputs.count && !inputs.items[inputs.count - 1] && !callee->entry->subgraph_input)
        inputs.count--;
    bool *wanted = ARENA_ARRAY(scope->arena, bool, proto->output.count);
    for (size_t i = 0; i < proto->output.count; i++) wanted[i] = *proto->output.items[i];
    NodeRequest request = {.entry = callee->entry,
                           .opset = callee->opset,
                           .inputs = inputs,
                           .wanted = wanted,
                           .output_count = (int)proto->output.count};
    bool allow_fused = text_equal(callee->domain, DOMAIN_SARD);
    if (!allow_fused) TRY(refuse_fused_inputs(callee->entry, inputs.count, reader->error));
    Subgraphs subgraphs = {0};
    TRY(read_attributes(scope, proto, allow_fused, &request, &subgraphs));
    if (subgraphs.count) TRY(subgraphs_read(scope, &subgraphs, &request));
    Builder builder = {.graph = scope->graph, .name = name, .error = reader->error};
    const Node *last = scope->graph->last;
    TRY(builder_add_lenient(&builder, &request, outputs));
    if (allow_fused && proto->doc_string.length && scope->graph->last != last)
        scope->graph->last->history = reader_keep_bytes(reader, proto->doc_string).bytes;
    return SARD_OK;
}

static Status spend_on_names(Reader *reader, const Names *names) {
    size_t cost = 0;
    for (size_t i = 0; i < names->count; i++) cost += strlen(names->items[i]) + 2;
    return reader_spend(reader, cost);
}

static Status add_node(const Scope *scope, const NodeProto *proto, const char *name,
                       Value **outputs) {
    Reader *reader = scope->reader;
    TRY(reader_spend(reader, NODE_COST + strlen(name) + proto->attribute.count));
    TRY(spend_on_names(reader, &proto->input));
    TRY(spend_on_names(reader, &proto->output));
    Value **inputs = ARENA_ARRAY(scope->arena, Value *, proto->input.count);
    for (size_t i = 0; i < proto->input.count; i++)
        if (*proto->input.items[i] && scope_find(scope, proto->input.items[i], &inputs[i]))
            return error_prefix(reader->error, "the input ");

    Callee callee = callee_find(reader, scope->opsets, proto);
    if (callee.function)
        return function_inline(scope, proto, name, callee.function, inputs, outputs);
    // The survey passes a graph that is handed to a function, but it may be read elsewhere.
    REQUIRE(callee.entry, reader->error, "there is no such operator in opset %" PRId64,
            callee.opset);
    const AttributeProto *constant = as_initializer(scope, proto, &callee);
    if (!constant)
        return add_operator(scope, proto, &callee, name, (Values){inputs, (int)proto->input.count},
                            outputs);
    Datum *datum;
    TRY(read_tensor(reader, constant, &datum));
    outputs[0] = scope_add_constant(scope, "", datum);
    return SARD_OK;
}

Status node_read(const Scope *scope, const NodeProto *proto, Value **outputs) {
    const char *name = proto->name;
    for (size_t i = 0; !*name && i < proto->output.count; i++) name = proto->output.items[i];
    const char *full_name = scope_name(scope, name);
    size_t first_new = scope->graph->value_count;
    if (add_node(scope, proto, full_name, outputs))
        return error_prefix(scope->reader->error, "node '%s' (%s): ", name, proto->op_type);
    for (size_t i = proto->output.count; i-- > 0;) {
        const char *output = proto->output.items[i];
        if (*output && outputs[i] && outputs[i]->number >= first_new)
            outputs[i]->name = output == name ? full_name : scope_name(scope, output);
    }
    return SARD_OK;
}
