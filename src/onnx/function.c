// Inlining a call of one of the model's own functions.
#include "onnx/reader.h"

enum { MAX_PREFIX = 160 }; // Names would otherwise grow with every level of calls.

BoundAttribute attribute_bind(const Scope *scope, const AttributeProto *proto) {
    if (!*proto->ref_attr_name) return (BoundAttribute){proto, scope};
    const BoundAttribute *bound =
        scope->arguments ? map_get_text(scope->arguments, proto->ref_attr_name) : NULL;
    return bound ? *bound : (BoundAttribute){0};
}

// Adds attributes that were written in `origin`, over any of the same name.
static void bind_arguments(Arena *arena, const Scope *origin, const AttributeProtos *attributes,
                           Map *arguments) {
    for (size_t i = 0; i < attributes->count; i++) {
        BoundAttribute bound = attribute_bind(origin, &attributes->items[i]);
        if (!bound.proto) continue;
        void *copy = arena_copy(arena, &bound, 1, sizeof bound);
        *map_insert_text(arena, arguments, attributes->items[i].name) = copy;
    }
}

// The last part of a long name, from the start of a character.
static const char *shorten(const char *name) {
    size_t length = strlen(name);
    if (length > MAX_PREFIX) name += length - MAX_PREFIX;
    while ((*name & 0xC0) == 0x80) name++;
    return name;
}

Status function_inline(const Scope *caller, const NodeProto *call, const char *name,
                       LocalFunction *function, Value *const *inputs, Value **outputs) {
    const FunctionProto *proto = function->proto;
    Error *error = caller->reader->error;
    REQUIRE(!function->is_open, error, "the function calls itself, which ONNX does not allow");
    REQUIRE(call->input.count <= proto->input.count, error,
            "it has %zu inputs, and the function takes %zu", call->input.count, proto->input.count);
    REQUIRE(call->output.count <= proto->output.count, error,
            "it has %zu outputs, and the function gives %zu", call->output.count,
            proto->output.count);
    TRY(reader_spend(caller->reader, 16 * (proto->input.count + proto->attribute_proto.count)));

    Scope scope;
    Map arguments = {0};
    TRY(scope_open(&scope, caller, caller->graph));
    scope.opsets = &function->opsets;
    scope.arguments = &arguments;
    scope.prefix = shorten(name);
    bind_arguments(scope.arena, &scope, &proto->attribute_proto, &arguments);
    bind_arguments(scope.arena, caller, &call->attribute, &arguments);
    for (size_t i = 0; i < proto->input.count; i++)
        if (*proto->input.items[i])
            TRY(scope_define(&scope, proto->input.items[i],
                             i < call->input.count ? inputs[i] : NULL));

    function->is_open = true;
    TRY(scope_read_nodes(&scope, &proto->node));
    function->is_open = false;
    for (size_t i = 0; i < call->output.count; i++)
        if (*call->output.items[i] && scope_find(&scope, proto->output.items[i], &outputs[i]))
            return error_prefix(error, "the function's output ");
    arena_free(scope.arena);
    return SARD_OK;
}
