#include "ops/control/container.h"

Shape shape_plain(const Shape *shape) {
    Shape plain = *shape;
    plain.data = NULL;
    plain.elements = NULL;
    return plain;
}

Shape shape_container(Arena *arena, SardKind kind, const Shape *item) {
    Shape plain = shape_plain(item);
    return (Shape){
        .kind = kind, .rank = RANK_UNKNOWN, .item = arena_copy(arena, &plain, 1, sizeof plain)};
}

// With no other shape, nothing holds.
bool shape_join(Arena *arena, Shape *shape, const Shape *other) {
    if (shape->item) {
        Shape item = *shape->item;
        if (!shape_join(arena, &item, other ? other->item : NULL)) return false;
        shape->item = arena_copy(arena, &item, 1, sizeof item);
        return true;
    }
    if (shape->rank == RANK_UNKNOWN) return false;
    if (!other || shape->rank != other->rank) {
        shape->rank = RANK_UNKNOWN;
        return true;
    }
    bool dropped = false;
    for (int i = 0; i < shape->rank; i++) {
        if (dim_is_unknown(shape->dims[i]) || dim_equal(shape->dims[i], other->dims[i])) continue;
        shape->dims[i] = dim_unknown();
        dropped = true;
    }
    return dropped;
}

bool shape_forget(Arena *arena, Shape *shape) { return shape_join(arena, shape, NULL); }

Status shape_as_typed(const ShapeCall *call, Error *error) {
    (void)call;
    (void)error;
    return SARD_OK;
}

Status sequence_check(const Shape *input, Error *error) {
    REQUIRE(input->kind == SARD_SEQUENCE, error, "its first input is %s, expected a sequence",
            shape_type_text(input).text);
    return SARD_OK;
}

Status subgraph_check(const ShapeCall *call, const char *name, const Graph *graph, int input_count,
                      int output_count, Error *error) {
    int own_count = (int)graph->inputs.count - call->node->capture_count;
    REQUIRE(own_count == input_count, error, "%s has %d inputs, expected %d", name, own_count,
            input_count);
    REQUIRE(graph->sink.input_count >= output_count, error, "%s has %d outputs, expected %d", name,
            graph->sink.input_count, output_count);
    return SARD_OK;
}

Datum **subgraph_arguments(const DynamicCall *call, const Graph *graph) {
    int count = (int)graph->inputs.count;
    Datum **arguments = ARENA_ARRAY(call->scratch, Datum *, (size_t)count);
    for (int back = 1; back <= call->node->capture_count; back++)
        arguments[count - back] = call->inputs[call->input_count - back];
    return arguments;
}

Status datum_scalar(Arena *scratch, Datum *datum, const char *name, int64_t *number, Error *error) {
    REQUIRE(datum->tensor.count == 1, error, "%s is %s, expected a single element", name,
            datum_text(datum).text);
    TRY(datum_place(scratch, datum, NULL, &datum, error));
    *number = element_integer(datum->tensor.type, datum->tensor.data, 0);
    return SARD_OK;
}

Dim shape_remove_axis(Shape *shape, int64_t axis) {
    if (axis < -shape->rank || axis >= shape->rank) {
        shape->rank = RANK_UNKNOWN;
        return dim_unknown();
    }
    int at = axis_wrap(axis, shape->rank--);
    Dim size = shape->dims[at];
    for (int i = at; i < shape->rank; i++) shape->dims[i] = shape->dims[i + 1];
    return size;
}

Tensor tensor_stretch(const Tensor *tensor, int axis, int64_t start, int64_t length) {
    Tensor view = *tensor;
    view.dims[axis] = length;
    view.count = count_from(&view, 0);
    if (tensor->count)
        view.data =
            (char *)view.data + start * view.strides[axis] * (int64_t)element_size(view.type);
    return view;
}

Tensor tensor_at(const Tensor *tensor, int axis, int64_t index) {
    Tensor view = tensor_stretch(tensor, axis, index, 1);
    for (view.rank--; axis < view.rank; axis++) {
        view.dims[axis] = view.dims[axis + 1];
        view.strides[axis] = view.strides[axis + 1];
    }
    return view;
}
