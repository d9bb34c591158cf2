// What the operators on containers and subgraphs share.
#pragma once

#include "ops/control.h"

// The same shape, without anything known of its elements.
Shape shape_plain(const Shape *shape);

// The shape of a sequence or optional whose every item has the given one.
Shape shape_container(Arena *arena, SardKind kind, const Shape *item);

// Keeps of a shape what also holds for another of the same type. True if anything was dropped.
bool shape_join(Arena *arena, Shape *shape, const Shape *other);

// Keeps the type alone. True if anything was dropped.
bool shape_forget(Arena *arena, Shape *shape);

// A shape function for an operator whose `type` function has said all there is.
Status shape_as_typed(const ShapeCall *call, Error *error);

Status sequence_check(const Shape *input, Error *error);

// Checks a subgraph's numbers of inputs, without captures, and of outputs, which it may exceed.
Status subgraph_check(const ShapeCall *call, const char *name, const Graph *graph, int input_count,
                      int output_count, Error *error);

static inline const Shape *subgraph_output(const Graph *graph, int position) {
    return &graph->sink.inputs[position]->shape;
}

// Room for the inputs of one of the call's subgraphs, with the captured ones filled in.
Datum **subgraph_arguments(const DynamicCall *call, const Graph *graph);

// The one element of an integer or bool tensor, wherever it is. `name` is for the error.
Status datum_scalar(Arena *scratch, Datum *datum, const char *name, int64_t *number, Error *error);

// Returns the axis's size. A bad axis leaves the rank unknown, and is reported when the node runs.
Dim shape_remove_axis(Shape *shape, int64_t axis);

// Views of a host tensor: a stretch of one axis, and one position of it without that axis.
Tensor tensor_stretch(const Tensor *tensor, int axis, int64_t start, int64_t length);
Tensor tensor_at(const Tensor *tensor, int axis, int64_t index);
