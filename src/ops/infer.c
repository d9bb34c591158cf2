#include "ops/infer.h"

enum { FEW_SHAPES = 16 };

Status node_blame(const Node *node, Error *error) {
    return error_prefix(error, "node '%s' (%s): ", node->name, node->entry->name);
}

Status shape_like_input(const ShapeCall *call, Error *error) {
    (void)error;
    for (int i = 0; i < call->output_count; i++)
        shape_copy_dims(&call->outputs[i], &call->inputs[0]);
    return SARD_OK;
}

// Refuses dimensions that no tensor can have. Those that are not integers yet count as one.
static Status check_dims(const Shape *shape, Error *error) {
    int64_t dims[MAX_RANK];
    for (int i = 0; i < shape->rank; i++) {
        REQUIRE(!dim_is_invalid(shape->dims[i]), error, "a size of its output overflows");
        dims[i] = dim_is_integer(shape->dims[i]) ? shape->dims[i].number : 1;
    }
    return shape->rank == RANK_UNKNOWN ? SARD_OK : dims_check(dims, shape->rank, error);
}

// Gives a shape function the elements that it needs, even if there are none.
static void expose_data(Shape *shape, const void *data) {
    static const int64_t nothing;
    shape->data = dim_is(shape_count(shape), 0) ? &nothing : data;
}

// Fills in the call's inputs, and tells whether the shape function can work with them.
static bool gather_inputs(const Node *node, Shape *inputs) {
    Signature signature = operator_signature(node->entry);
    unsigned flags = node->entry->flags;
    bool enough = true;
    for (int i = 0; i < node->input_count; i++) {
        Value *value = node->inputs[i];
        inputs[i] = value ? value->shape : shape_unranked(SARD_UNDEFINED);
        if (!value || value->shape.kind != SARD_TENSOR) continue;
        if (value->shape.rank == RANK_UNKNOWN) enough &= (flags & OPERATOR_ANY_RANK) != 0;
        if (i >= node->input_count - node->capture_count ||
            !signature_marks(signature.deciding, signature.input_count, i))
            continue;
        expose_data(&inputs[i], value->constant ? datum_data(value->constant) : NULL);
        if (!inputs[i].data) enough &= (flags & OPERATOR_SYMBOLIC) != 0;
    }
    return enough;
}

static Status infer_dims(const ShapeCall *call, Error *error) {
    TRY(call->node->entry->shape(call, error));
    for (int i = 0; i < call->output_count; i++) {
        call->outputs[i].data = NULL;
        call->outputs[i].elements = NULL;
        if (call->node->outputs[i]) TRY(check_dims(&call->outputs[i], error));
    }
    return SARD_OK;
}

static void forget_dims(const ShapeCall *call, int rank) {
    for (int i = 0; i < call->output_count; i++)
        if (call->outputs[i].kind == SARD_TENSOR) {
            call->outputs[i] = shape_unranked(call->outputs[i].type);
            shape_set_unknown_dims(&call->outputs[i], rank);
        }
}

static Status infer(Graph *graph, Node *node, Shape *shapes, Error *error) {
    const Operator *entry = node->entry;
    ShapeCall call = {.node = node,
                      .attributes = node->attributes,
                      .inputs = shapes,
                      .outputs = shapes + node->input_count,
                      .input_count = node->input_count,
                      .output_count = node->output_count,
                      .arena = graph->arena};
    bool can_shape = gather_inputs(node, shapes) && entry->shape;
    TRY(signature_apply(entry, call.inputs, call.input_count - node->capture_count, call.outputs,
                        call.output_count, error));
    if (entry->type) TRY(entry->type(&call, error));

    if (!can_shape) {
        forget_dims(&call, entry->flags & OPERATOR_KEEPS_RANK ? shapes[0].rank : RANK_UNKNOWN);
    } else if (infer_dims(&call, error)) {
        if (!graph->is_subgraph) return error->code;
        forget_dims(&call, RANK_UNKNOWN);
        can_shape = false;
    }
    for (int i = 0; i < call.output_count; i++)
        if (node->outputs[i]) shape_name_unknowns(&call.outputs[i], graph->symbols);
    if (can_shape) symbolic_propagate(&call);
    for (int i = 0; i < call.output_count; i++)
        if (node->outputs[i]) node->outputs[i]->shape = call.outputs[i];
    return SARD_OK;
}

Status node_infer(Graph *graph, Node *node, Error *error) {
    Shape few[FEW_SHAPES];
    size_t count = (size_t)node->input_count + (size_t)node->output_count;
    if (count <= FEW_SHAPES) return infer(graph, node, few, error);
    Arena *scratch = arena_child(graph->arena);
    Status status = infer(graph, node, ARENA_ARRAY(scratch, Shape, count), error);
    arena_free(scratch);
    return status;
}

static void start_shape(Shape *shape, ElementType type) {
    shape->kind = SARD_TENSOR;
    shape->type = type;
    shape->rank = RANK_UNKNOWN;
    shape->item = NULL;
    shape->data = NULL;
    shape->elements = NULL;
}

Status node_resolve(const Node *node, const Tensor *inputs, Tensor *outputs, Shape *shapes,
                    Error *error) {
    ShapeCall call = {.node = node,
                      .attributes = node->attributes,
                      .inputs = shapes,
                      .outputs = shapes + node->input_count,
                      .input_count = node->input_count,
                      .output_count = node->output_count};
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = &inputs[i];
        start_shape(&shapes[i], SARD_UNDEFINED);
        if (!tensor_is_present(input)) continue;
        shape_from_tensor(&shapes[i], input);
        if (input->count == 0 || (input->data && tensor_is_dense(input)))
            expose_data(&shapes[i], input->data);
    }
    for (int i = 0; i < node->output_count; i++)
        start_shape(&call.outputs[i],
                    node->outputs[i] ? node->outputs[i]->shape.type : SARD_UNDEFINED);
    TRY(node->entry->shape(&call, error));

    for (int i = 0; i < node->output_count; i++) {
        outputs[i].type = SARD_UNDEFINED;
        outputs[i].rank = 0;
        outputs[i].count = 0;
        outputs[i].data = NULL;
        if (!node->outputs[i]) continue;
        TRY(check_dims(&call.outputs[i], error));
        REQUIRE(shape_to_tensor(&call.outputs[i], &outputs[i]), error,
                "the shape of output %d does not follow from its inputs", i);
        outputs[i].type = node->outputs[i]->shape.type;
    }
    return SARD_OK;
}
