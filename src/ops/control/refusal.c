// Refuse(x), in Sard's domain, fails whenever it runs. It keeps a fault in a subgraph until then.
#include "ops/builder.h"

#include <string.h>

typedef struct {
    String reason;
} Refuse;

static const Field refuse_fields[] = {{FIELD(Refuse, reason), .required = true}, {0}};

static Status refuse_evaluate(const DynamicCall *call, Error *error) {
    const Refuse *refuse = call->attributes;
    return error_set(error, SARD_INVALID_MODEL, "%s", refuse->reason.bytes);
}

// Nothing is known of a Refuse's result but its type, so a lowering finds no fault with its shape.
static Values refuse_each(Builder *builder, Values inputs, const char *reason) {
    Arena *arena = builder->graph->arena;
    Refuse refuse = {{arena_text(arena, reason, strlen(reason)), strlen(reason)}};
    Value **refused = ARENA_ARRAY(arena, Value *, (size_t)inputs.count);
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i])
            refused[i] = emit_with(builder, VALUES(inputs.items[i]), "Refuse", &refuse);
    return (Values){refused, inputs.count};
}

Status builder_add_lenient(Builder *builder, const NodeRequest *request, Value **outputs) {
    Graph *graph = builder->graph;
    const Operator *entry = request->entry;
    const Node *last = graph->last;
    bool may_wait = graph->is_subgraph && entry->lower && !entry->subgraph_input &&
                    !(entry->flags & OPERATOR_CUSTOM);
    if (builder_add(builder, request, outputs) != SARD_INVALID_MODEL || !may_wait)
        return builder->status;

    Error fault = *builder->error;
    while (graph->last != last) graph_remove_node(graph, graph->last);
    builder->status = SARD_OK;
    NodeRequest shapeless = *request;
    shapeless.inputs = refuse_each(builder, request->inputs, fault.message);
    if (!builder_add(builder, &shapeless, outputs)) return SARD_OK;
    *builder->error = fault; // It does not lie in the shapes.
    return builder->status = fault.code;
}

const Operator refusal_operators[] = {
    {"Refuse", DOMAIN_SARD, .signature = "x:T -> T",
     ATTRIBUTES(Refuse, refuse_fields, .reason = {"", 0}), .evaluate = refuse_evaluate},
    {0},
};
