// Reading a node's subgraphs, and closing them over what they use of the outer scopes.
#include "onnx/reader.h"

typedef struct {
    Arena *arena;
    Map seen; // The names that the graph defines, and those found so far.
    LIST(const char *) found;
} Search;

static bool see(Search *search, const char *name) {
    void **slot = map_insert_text(search->arena, &search->seen, name);
    bool is_new = !*slot;
    *slot = search;
    return is_new;
}

static void note_uses(Search *search, const Names *names) {
    for (size_t i = 0; i < names->count; i++)
        if (*names->items[i] && see(search, names->items[i]))
            LIST_PUSH(search->arena, &search->found, names->items[i]);
}

const Names *graph_outer_names(Reader *reader, GraphProto *proto) {
    if (proto->outer_names) return proto->outer_names;
    Search search = {.arena = arena_child(reader->scratch)};
    search.seen = initializer_names(search.arena, proto);
    const NodeProto *nodes = proto->node.items;
    for (size_t i = 0; i < proto->input.count; i++) see(&search, proto->input.items[i].name);
    for (size_t i = 0; i < proto->node.count; i++)
        for (size_t j = 0; j < nodes[i].output.count; j++) see(&search, nodes[i].output.items[j]);

    for (size_t i = 0; i < proto->node.count; i++) {
        note_uses(&search, &nodes[i].input);
        for (size_t j = 0; j < nodes[i].attribute.count; j++) {
            GraphProto *inner = nodes[i].attribute.items[j].g;
            if (inner) note_uses(&search, graph_outer_names(reader, inner));
        }
    }
    for (size_t i = 0; i < proto->output.count; i++)
        note_uses(&search, &(Names){&proto->output.items[i].name, 1});

    size_t count = search.found.count;
    Names names = {arena_copy(reader->scratch, search.found.items, count, sizeof(char *)), count};
    arena_free(search.arena);
    return proto->outer_names = arena_copy(reader->scratch, &names, 1, sizeof names);
}

// The inputs of a node, which grow by what its subgraphs capture.
typedef struct {
    const Scope *scope;
    const NodeRequest *request;
    LIST(Value *) inputs;
    Map positions; // Of the captured values, by their addresses. Each is a size_t.
    Shape *shapes; // Of the node's own inputs.
} Closure;

static Status capture(Closure *closure, const Subgraph *subgraph) {
    const Scope *origin = subgraph->source.scope;
    Arena *arena = closure->scope->arena;
    Error *error = origin->reader->error;
    const Names *names = graph_outer_names(origin->reader, subgraph->source.proto->g);
    for (size_t i = 0; i < names->count; i++) {
        Value *value;
        TRY(scope_find(origin, names->items[i], &value));
        if (!value || value_is_constant(value)) continue;
        if (origin->graph != closure->scope->graph)
            return error_set(error, SARD_UNSUPPORTED,
                             "it uses '%s' from outside a function, within another subgraph; pass "
                             "that value to the function as an input",
                             names->items[i]);
        void **slot = map_insert(arena, &closure->positions, (void *)&value, sizeof(Value *));
        if (*slot) continue;
        *slot = arena_copy(arena, &closure->inputs.count, 1, sizeof(size_t));
        LIST_PUSH(arena, &closure->inputs, value);
    }
    return SARD_OK;
}

// Adds the captured values as the graph's last inputs, and defines every name from outside.
static Status define_outer(Scope *scope, const Closure *closure, const Subgraph *subgraph) {
    size_t first_capture = (size_t)closure->request->inputs.count;
    size_t own_count = scope->graph->inputs.count;
    for (size_t i = first_capture; i < closure->inputs.count; i++)
        graph_add_input(scope->graph, closure->inputs.items[i]->name,
                        &closure->inputs.items[i]->shape);

    const Names *names = graph_outer_names(scope->reader, subgraph->source.proto->g);
    for (size_t i = 0; i < names->count; i++) {
        Value *value;
        TRY(scope_find(subgraph->source.scope, names->items[i], &value));
        if (value && value_is_constant(value)) {
            value = scope_share_constant(scope, value);
        } else if (value) {
            const size_t *position = map_get(&closure->positions, (void *)&value, sizeof(Value *));
            value = scope->graph->inputs.items[own_count + *position - first_capture];
        }
        TRY(scope_define(scope, names->items[i], value));
    }
    return SARD_OK;
}

// A subgraph's own inputs.
typedef struct {
    const char **names;
    Shape *shapes;
    int count;
} Parameters;

static Status type_parameters(const Closure *closure, const GraphProto *proto,
                              Parameters *parameters) {
    Reader *reader = closure->scope->reader;
    Arena *arena = closure->scope->arena;
    const NodeRequest *request = closure->request;
    *parameters = (Parameters){ARENA_ARRAY(arena, const char *, proto->input.count),
                               ARENA_ARRAY(arena, Shape, proto->input.count), 0};
    Map initializers = initializer_names(arena, proto);
    for (size_t i = 0; i < proto->input.count; i++) {
        const ValueInfoProto *input = &proto->input.items[i];
        if (map_get_text(&initializers, input->name)) continue; // Old files list them all.
        REQUIRE(request->entry->subgraph_input, reader->error,
                "it has the input '%s', expected none", input->name);
        Shape *shape = &parameters->shapes[parameters->count];
        if (type_to_shape(reader->arena, type_read(reader, input->type), shape, reader->error))
            *shape = shape_unranked(SARD_UNDEFINED); // It need not declare one.
        TRY(request->entry->subgraph_input(request->attributes, closure->shapes,
                                           request->inputs.count, parameters->count, shape,
                                           reader->error));
        parameters->names[parameters->count++] = input->name;
    }
    return SARD_OK;
}

static Status read_once(const Closure *closure, const Subgraph *subgraph,
                        const Parameters *parameters) {
    const GraphProto *proto = subgraph->source.proto->g;
    size_t value_count = proto->input.count + proto->output.count + proto->initializer.count +
                         proto->outer_names->count + closure->inputs.count;
    TRY(reader_spend(closure->scope->reader, NODE_COST / 8 * value_count));
    Scope scope;
    TRY(scope_open(&scope, closure->scope, subgraph->graph));
    scope.opsets = subgraph->source.scope->opsets;
    scope.arguments = subgraph->source.scope->arguments;
    for (int i = 0; i < parameters->count; i++) {
        const char *name = parameters->names[i];
        Value *input =
            graph_add_input(scope.graph, scope_name(&scope, name), &parameters->shapes[i]);
        if (*name) TRY(scope_define(&scope, name, input));
    }
    TRY(define_outer(&scope, closure, subgraph));
    TRY(scope_read_initializers(&scope, proto, NULL));
    TRY(scope_read_body(&scope, proto));
    arena_free(scope.arena);
    return SARD_OK;
}

// Lets go of what a reading that is given up has used, and leaves its graph empty again.
static void forget(Reader *reader, Graph *graph, size_t first_constant) {
    for (size_t i = first_constant; i < reader->constants.count; i++) {
        Value *constant = reader->constants.items[i];
        while (constant->uses) node_set_input(constant->uses->node, constant->uses->index, NULL);
    }
    *graph = *graph_create_subgraph(graph);
}

// A loop's body is read for the shapes of its first trip, and again if later trips may differ.
static Status read_subgraph(const Closure *closure, const Subgraph *subgraph) {
    Reader *reader = closure->scope->reader;
    const NodeRequest *request = closure->request;
    Parameters parameters;
    TRY(type_parameters(closure, subgraph->source.proto->g, &parameters));
    for (int round = 0;; round++) {
        size_t first_constant = reader->constants.count;
        TRY(read_once(closure, subgraph, &parameters));
        if (!request->entry->subgraph_loosen ||
            !request->entry->subgraph_loosen(request->attributes, parameters.shapes,
                                             parameters.count, round))
            return SARD_OK;
        forget(reader, subgraph->graph, first_constant);
    }
}

Status subgraphs_read(const Scope *scope, const Subgraphs *subgraphs, NodeRequest *request) {
    Error *error = scope->reader->error;
    Values own = request->inputs;
    Closure closure = {.scope = scope,
                       .request = request,
                       .shapes = ARENA_ARRAY(scope->arena, Shape, (size_t)own.count)};
    for (int i = 0; i < own.count; i++) {
        LIST_PUSH(scope->arena, &closure.inputs, own.items[i]);
        closure.shapes[i] = own.items[i] ? own.items[i]->shape : shape_unranked(SARD_UNDEFINED);
    }
    for (size_t i = 0; i < subgraphs->count; i++)
        if (capture(&closure, &subgraphs->items[i]))
            return error_prefix(error, "%s: ", subgraphs->items[i].name);
    for (size_t i = 0; i < subgraphs->count; i++)
        if (read_subgraph(&closure, &subgraphs->items[i]))
            return error_prefix(error, "%s: ", subgraphs->items[i].name);
    request->inputs = (Values){closure.inputs.items, (int)closure.inputs.count};
    request->capture_count = request->inputs.count - own.count;
    return SARD_OK;
}
