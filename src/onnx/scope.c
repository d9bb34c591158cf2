// The names of a graph or a function's call, and the order in which its nodes are added.
#include "onnx/reader.h"

typedef struct Pending Pending;

typedef struct {
    Value *value;
    Pending *producer; // Until that node has been added.
} Binding;

// A node on its way into the graph.
struct Pending {
    const NodeProto *proto;
    Binding *outputs;
    Pending *waiter;    // The node that is waiting for this one.
    size_t list, index; // How far the search for what it needs has come. See next_need.
    bool started;
};

Status scope_open(Scope *scope, const Scope *outer, Graph *graph) {
    if (outer->depth == MAX_NESTING)
        return error_set(outer->reader->error, SARD_UNSUPPORTED,
                         "subgraphs and function calls are nested more than %d deep, which is "
                         "Sard's limit",
                         MAX_NESTING);
    *scope = *outer;
    scope->graph = graph;
    scope->arena = arena_child(outer->arena);
    scope->names = (Map){0};
    scope->depth++;
    return SARD_OK;
}

static Status bind_name(Scope *scope, const char *name, Binding *binding) {
    void **slot = map_insert_text(scope->arena, &scope->names, name);
    REQUIRE(!*slot, scope->reader->error,
            "the name '%s' is given to two values, expected each to have its own", name);
    *slot = binding;
    return SARD_OK;
}

Status scope_define(Scope *scope, const char *name, Value *value) {
    Binding *binding = ARENA_NEW(scope->arena, Binding);
    binding->value = value;
    return bind_name(scope, name, binding);
}

Status scope_find(const Scope *scope, const char *name, Value **value) {
    const Binding *binding = map_get_text(&scope->names, name);
    REQUIRE(binding && !binding->producer, scope->reader->error,
            "'%s' is not an input, an initializer or the output of any node", name);
    *value = binding->value;
    return SARD_OK;
}

const char *scope_name(const Scope *scope, const char *name) {
    if (!*scope->prefix) return reader_keep(scope->reader, name);
    return arena_format(scope->reader->arena, "%s/%s", scope->prefix, name);
}

Value *scope_add_constant(const Scope *scope, const char *name, Datum *datum) {
    Value *value = graph_add_constant(scope->graph, name, datum);
    LIST_PUSH(scope->reader->scratch, &scope->reader->constants, value);
    return value;
}

Value *scope_share_constant(const Scope *scope, const Value *constant) {
    Value *value = graph_add_value(scope->graph, constant->name);
    value->shape = constant->shape;
    value->constant = datum_retain(constant->constant);
    value->packed = datum_retain(constant->packed);
    value->packing = constant->packing;
    LIST_PUSH(scope->reader->scratch, &scope->reader->constants, value);
    return value;
}

// An engine's constant in a back end's layout.
static Status define_packed(Scope *scope, TensorProto *proto) {
    Reader *reader = scope->reader;
    Value model = {.name = scope_name(scope, proto->name),
                   .packing = reader_keep(reader, proto->packed->name)};
    Tensor tensor;
    TRY(tensor_describe(proto->data_type, &proto->dims, &tensor, reader->error));
    shape_from_tensor(&model.shape, &tensor);
    TRY(tensor_read(reader, proto->packed, &model.packed));
    datum_data(model.packed);
    return scope_define(scope, proto->name, scope_share_constant(scope, &model));
}

static Status define_initializer(Scope *scope, const char *name, Datum *datum, Map *defaults) {
    Binding *binding = map_get_text(&scope->names, name);
    if (binding && defaults && !value_is_constant(binding->value)) {
        *map_insert_text(scope->arena, defaults, name) = datum;
        return SARD_OK;
    }
    Value *value = scope_add_constant(scope, scope_name(scope, name), datum);
    if (!binding) return scope_define(scope, name, value);
    binding->value = value; // Some exporters repeat an initializer, and the last one counts.
    return SARD_OK;
}

Status scope_read_initializers(Scope *scope, const GraphProto *proto, Map *defaults) {
    Reader *reader = scope->reader;
    Datum *datum;
    for (size_t i = 0; i < proto->initializer.count; i++) {
        TensorProto *tensor = &proto->initializer.items[i];
        bool is_packed = tensor->packed && reader->weights;
        if (is_packed ? define_packed(scope, tensor) : initializer_read(reader, tensor, &datum))
            return error_prefix(reader->error, "initializer '%s': ", tensor->name);
        if (!is_packed) TRY(define_initializer(scope, tensor->name, datum, defaults));
    }
    for (size_t i = 0; i < proto->sparse_initializer.count; i++) {
        SparseTensorProto *sparse = &proto->sparse_initializer.items[i];
        const char *name = sparse->values ? sparse->values->name : "";
        if (sparse_initializer_read(reader, sparse, &datum))
            return error_prefix(reader->error, "initializer '%s': ", name);
        TRY(define_initializer(scope, name, datum, defaults));
    }
    return SARD_OK;
}

Status reader_spend(Reader *reader, size_t amount) {
    reader->work_left -= (int64_t)amount;
    if (reader->work_left >= 0) return SARD_OK;
    return error_set(reader->error, SARD_UNSUPPORTED,
                     "the model's functions and subgraphs expand to about a million nodes more "
                     "than its file holds, which is Sard's limit");
}

// The next name that the node needs: its inputs, then what each of its subgraphs uses. Or NULL.
static const char *next_need(Reader *reader, Pending *node) {
    const NodeProto *proto = node->proto;
    for (; node->list <= proto->attribute.count; node->list++, node->index = 0) {
        const Names *names = &proto->input;
        if (node->list) {
            GraphProto *graph = proto->attribute.items[node->list - 1].g;
            names = graph ? graph_outer_names(reader, graph) : NULL;
        }
        if (names && node->index < names->count) return names->items[node->index++];
    }
    return NULL;
}

static Status add_node(const Scope *scope, const Pending *node) {
    size_t count = node->proto->output.count;
    Value **outputs = ARENA_ARRAY(scope->arena, Value *, count);
    TRY(node_read(scope, node->proto, outputs));
    for (size_t i = 0; i < count; i++) node->outputs[i] = (Binding){.value = outputs[i]};
    return SARD_OK;
}

// Depth first, with the chain of waiters for a stack, since a graph can be any length.
static Status add_with_producers(const Scope *scope, Pending *node) {
    while (node) {
        node->started = true;
        const char *name = next_need(scope->reader, node);
        if (!name) {
            TRY(add_node(scope, node));
            node = node->waiter;
            continue;
        }
        const Binding *binding = map_get_text(&scope->names, name);
        if (!binding || !binding->producer) continue;
        REQUIRE(!binding->producer->started, scope->reader->error,
                "the graph has a cycle: the value '%s' depends on itself", name);
        binding->producer->waiter = node;
        node = binding->producer;
    }
    return SARD_OK;
}

Status scope_read_nodes(Scope *scope, const NodeProtos *nodes) {
    Pending *pending = ARENA_ARRAY(scope->arena, Pending, nodes->count);
    for (size_t i = 0; i < nodes->count; i++) {
        const Names *names = &nodes->items[i].output;
        pending[i].proto = &nodes->items[i];
        pending[i].outputs = ARENA_ARRAY(scope->arena, Binding, names->count);
        for (size_t j = 0; j < names->count; j++) {
            pending[i].outputs[j].producer = &pending[i];
            if (*names->items[j]) TRY(bind_name(scope, names->items[j], &pending[i].outputs[j]));
        }
    }
    for (size_t i = 0; i < nodes->count; i++)
        if (!pending[i].started) TRY(add_with_producers(scope, &pending[i]));
    return SARD_OK;
}

Status scope_read_body(Scope *scope, const GraphProto *proto) {
    Error *error = scope->reader->error;
    scope->graph->name = reader_keep(scope->reader, proto->name);
    TRY(scope_read_nodes(scope, &proto->node));
    Value **outputs = ARENA_ARRAY(scope->arena, Value *, proto->output.count);
    for (size_t i = 0; i < proto->output.count; i++) {
        const char *name = proto->output.items[i].name;
        REQUIRE(*name, error, "output %zu of the graph has no name", i);
        if (scope_find(scope, name, &outputs[i])) return error_prefix(error, "the output ");
        REQUIRE(outputs[i], error, "the output '%s' is an input that the call left out", name);
    }
    graph_set_outputs(scope->graph, outputs, (int)proto->output.count);
    return SARD_OK;
}
