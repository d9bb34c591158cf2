#include "ops/builder.h"

#include "ops/infer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A request with its lists padded to all that the signature names.
static LowerCall pad(Builder *builder, const NodeRequest *request) {
    Arena *arena = builder->graph->arena;
    Signature signature = operator_signature(request->entry);
    int own_count = request->inputs.count - request->capture_count;
    int named_inputs = signature.input_count - signature.inputs_repeat;
    int named_outputs = signature.output_count - signature.outputs_repeat;
    int padded_count = (int)maximum(own_count, named_inputs);
    LowerCall call = {.builder = builder,
                      .entry = request->entry,
                      .attributes = request->attributes,
                      .input_count = padded_count + request->capture_count,
                      .output_count = (int)maximum(request->output_count, named_outputs),
                      .capture_count = request->capture_count,
                      .opset = request->opset};

    Value **inputs = ARENA_ARRAY(arena, Value *, (size_t)call.input_count);
    for (int i = 0; i < request->inputs.count; i++)
        inputs[i < own_count ? i : i - own_count + padded_count] = request->inputs.items[i];
    bool *wanted = ARENA_ARRAY(arena, bool, (size_t)call.output_count);
    for (int i = 0; i < request->output_count; i++)
        wanted[i] = !request->wanted || request->wanted[i];
    call.inputs = inputs;
    call.wanted = wanted;
    call.outputs = ARENA_ARRAY(arena, Value *, (size_t)call.output_count);
    return call;
}

static void collect_subgraphs(Arena *arena, Node *node) {
    LIST(Graph *) graphs = {0};
    for (const Field *field = node->entry->fields; field && field->name; field++) {
        if (field->kind != ATTRIBUTE_GRAPH) continue;
        Graph *graph = *(Graph **)((char *)node->attributes + field->offset);
        if (graph) LIST_PUSH(arena, &graphs, graph);
    }
    node->subgraphs = graphs.items;
    node->subgraph_count = (int)graphs.count;
}

Status lower_keep(const LowerCall *call) {
    Builder *builder = call->builder;
    if (builder->status) return builder->status;
    Graph *graph = builder->graph;
    Node *node = graph_add_node(graph, builder->before, call->input_count, call->output_count);
    node->name = builder->name ? builder->name : "";
    node->entry = call->entry;
    node->attributes = call->attributes;
    node->capture_count = call->capture_count;
    collect_subgraphs(graph->arena, node);
    for (int i = 0; i < call->input_count; i++) node_set_input(node, i, call->inputs[i]);

    // An output that is not optional exists whether or not anybody wants it.
    Signature signature = operator_signature(call->entry);
    for (int i = 0; i < call->output_count; i++) {
        if (!call->wanted[i] &&
            signature_marks(signature.optional_outputs, signature.output_count, i))
            continue;
        call->outputs[i] = graph_add_value(graph, "");
        node_set_output(node, i, call->outputs[i]);
    }
    return builder->status = node_infer(graph, node, builder->error);
}

static Status check_signature(const LowerCall *call, Error *error) {
    Arena *scratch = arena_child(call->builder->graph->arena);
    int count = call->input_count - call->capture_count;
    Shape *shapes = ARENA_ARRAY(scratch, Shape, (size_t)count + (size_t)call->output_count);
    for (int i = 0; i < count; i++)
        if (call->inputs[i]) shapes[i] = call->inputs[i]->shape;
    Status status =
        signature_apply(call->entry, shapes, count, shapes + count, call->output_count, error);
    arena_free(scratch);
    return status;
}

static Status add(const LowerCall *call, Error *error) {
    if (!call->entry->lower) return lower_keep(call);
    TRY(check_signature(call, error));
    TRY(call->entry->lower(call, error));
    TRY(call->builder->status);
    for (int i = 0; i < call->output_count; i++)
        if (call->wanted[i] && !call->outputs[i])
            return error_set(error, SARD_UNSUPPORTED, "Sard does not compute its output %d", i);
    return SARD_OK;
}

static void fill_with_dummies(Builder *builder, Value **outputs, int count) {
    for (int i = 0; i < count; i++) {
        outputs[i] = graph_add_value(builder->graph, "");
        outputs[i]->shape.type = SARD_FLOAT32;
    }
}

Status builder_add(Builder *builder, const NodeRequest *request, Value **outputs) {
    if (!builder->status) {
        LowerCall call = pad(builder, request);
        builder->status = add(&call, builder->error);
        for (int i = 0; i < request->output_count; i++) outputs[i] = call.outputs[i];
    }
    if (builder->status) fill_with_dummies(builder, outputs, request->output_count);
    return builder->status;
}

// Takes the attributes from the text, or without text from the struct.
static Status add_newest(Builder *builder, NodeRequest request, const char *name, const char *text,
                         const void *attributes, Value **outputs) {
    Arena *arena = builder->graph->arena;
    Error *error = builder->error;
    request.entry = operator_newest(name);
    request.opset = OPSET_LATEST;
    if (!builder->status && !request.entry)
        builder->status = error_set(error, SARD_UNSUPPORTED, "Sard has no operator %s", name);
    if (!builder->status)
        builder->status =
            text ? attributes_from_text(arena, request.entry, text, &request.attributes, error)
                 : attributes_copy(arena, request.entry, attributes, &request.attributes, error);
    return builder_add(builder, &request, outputs);
}

static void emit_formatted(Builder *builder, Values inputs, Value **outputs, int output_count,
                           const char *format, va_list arguments) {
    char text[1024];
    (void)vsnprintf(text, sizeof text, format, arguments);
    size_t length = strcspn(text, " ");
    const char *attributes = text + length + (text[length] == ' ');
    text[length] = '\0';
    add_newest(builder, (NodeRequest){.inputs = inputs, .output_count = output_count}, text,
               attributes, NULL, outputs);
}

Value *emit(Builder *builder, Values inputs, const char *format, ...) {
    Value *output;
    va_list arguments;
    va_start(arguments, format);
    emit_formatted(builder, inputs, &output, 1, format, arguments);
    va_end(arguments);
    return output;
}

void emit_many(Builder *builder, Values inputs, Value **outputs, int output_count,
               const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    emit_formatted(builder, inputs, outputs, output_count, format, arguments);
    va_end(arguments);
}

Value *emit_with(Builder *builder, Values inputs, const char *name, const void *attributes) {
    Value *output;
    add_newest(builder, (NodeRequest){.inputs = inputs, .output_count = 1}, name, NULL, attributes,
               &output);
    return output;
}

Status lower_to(const LowerCall *call, Values inputs, const char *name, const void *attributes) {
    NodeRequest request = {.inputs = inputs,
                           .capture_count = call->capture_count,
                           .wanted = call->wanted,
                           .output_count = call->output_count};
    return add_newest(call->builder, request, name, NULL, attributes, call->outputs);
}

static Value *emit_constant(Builder *builder, const Tensor *tensor) {
    return graph_add_constant(builder->graph, "", datum_copy(builder->graph->arena, tensor));
}

Value *emit_scalar(Builder *builder, ElementType type, double number) {
    String element = {"", 0}; // Large enough for every type, and harmless in those without numbers.
    if (type != SARD_STRING) memset(&element, 0, sizeof element);
    if (element_infos[type].wide) elements_convert(SARD_FLOAT64, &number, type, &element, 1);
    Tensor tensor = tensor_dense(type, 0, NULL, &element);
    return emit_constant(builder, &tensor);
}

Value *emit_integers(Builder *builder, const int64_t *items, size_t count) {
    Tensor tensor = tensor_dense(SARD_INT64, 1, (int64_t[]){(int64_t)count}, (void *)items);
    return emit_constant(builder, &tensor);
}
