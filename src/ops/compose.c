// Small phrases of standard operators.
#include "ops/compose.h"

Value *compose_cast(Builder *builder, Value *value, ElementType type) {
    if (!value || value->shape.type == type) return value;
    return emit(builder, VALUES(value), "Cast to=%d", (int)type);
}

Value *compose_scale(Builder *builder, Value *value, double factor) {
    return factor == 1 ? value : compose_with(builder, value, "Mul", factor);
}

Value *compose_add(Builder *builder, Value *value, Value *term_or_null) {
    return term_or_null ? emit(builder, VALUES(value, term_or_null), "Add") : value;
}

Value *compose_with(Builder *builder, Value *value, const char *name, double number) {
    return emit(builder, VALUES(value, emit_scalar(builder, value->shape.type, number)), "%s",
                name);
}

Value *compose_dim(Builder *builder, Value *value, int axis) {
    Dim dim = shape_dim(&value->shape, axis);
    if (dim_is_integer(dim)) return EMIT_INTEGERS(builder, dim.number);
    Value *dims = emit(builder, VALUES(value), "Shape");
    return emit(builder, VALUES(dims, EMIT_INTEGERS(builder, axis)), "Gather");
}

Value *compose_reshape(Builder *builder, Value *value, Values dims) {
    Value *joined = dims.count == 1 ? dims.items[0] : emit(builder, dims, "Concat axis=0");
    return emit(builder, VALUES(value, joined), "Reshape allowzero=1");
}

Value *compose_slice(Builder *builder, Value *value, int axis, int64_t start, int64_t end) {
    Value *starts = EMIT_INTEGERS(builder, start), *ends = EMIT_INTEGERS(builder, end);
    return emit(builder, VALUES(value, starts, ends, EMIT_INTEGERS(builder, axis)), "Slice");
}

Value *compose_unsqueeze(Builder *builder, Value *value, int axis) {
    return emit(builder, VALUES(value, EMIT_INTEGERS(builder, axis)), "Unsqueeze");
}

Value *compose_squeeze(Builder *builder, Value *value, int axis) {
    return emit(builder, VALUES(value, EMIT_INTEGERS(builder, axis)), "Squeeze");
}

Value *compose_axes_from(Builder *builder, Value *value, int first) {
    if (value->shape.rank != RANK_UNKNOWN) {
        int64_t axes[MAX_RANK];
        size_t count = 0;
        for (int axis = first; axis < value->shape.rank; axis++) axes[count++] = axis;
        return emit_integers(builder, axes, count);
    }
    Value *rank = emit(builder, VALUES(emit(builder, VALUES(value), "Shape")), "Size");
    Value *start = emit_scalar(builder, SARD_INT64, first);
    return emit(builder, VALUES(start, rank, emit_scalar(builder, SARD_INT64, 1)), "Range");
}

Value *compose_per_channel(Builder *builder, Value *vector, Value *like) {
    if (like->shape.rank != RANK_UNKNOWN) {
        int64_t axes[MAX_RANK];
        size_t count = 0;
        for (int axis = 2; axis < like->shape.rank; axis++) axes[count++] = axis - 1;
        if (count == 0) return vector;
        return emit(builder, VALUES(vector, emit_integers(builder, axes, count)), "Unsqueeze");
    }
    Value *spatial = emit(builder, VALUES(compose_axes_from(builder, like, 2)), "Shape");
    Value *ones = emit(builder, VALUES(EMIT_INTEGERS(builder, 1), spatial), "Expand");
    return compose_reshape(builder, vector, VALUES(compose_dim(builder, vector, 0), ones));
}

Value *compose_transpose(Builder *builder, Value *value, const int *permutation, int rank) {
    Label list = {""};
    bool moves = false;
    for (int i = 0; i < rank; i++) {
        label_append(&list, "%s%d", i ? "," : "", permutation[i]);
        moves |= permutation[i] != i;
    }
    return moves ? emit(builder, VALUES(value), "Transpose perm=[%s]", list.text) : value;
}

// Without a rank there is no permutation to write, so the matrices are stacked along one axis.
static Value *swap_last_unranked(Builder *builder, Value *value) {
    Value *batch = emit(builder, VALUES(value), "Shape end=-2");
    Value *matrix = emit(builder, VALUES(value), "Shape start=-2");
    Value *count = emit(builder, VALUES(batch), "ReduceProd");
    Value *rows = emit(builder, VALUES(compose_slice(builder, matrix, 0, 0, -1)), "ReduceProd");
    Value *columns = compose_slice(builder, matrix, 0, -1, INT64_MAX);
    Value *stack = compose_reshape(builder, value, VALUES(count, rows, columns));
    Value *swapped = emit(builder, VALUES(stack), "Transpose perm=[0,2,1]");
    return compose_reshape(builder, swapped,
                           VALUES(batch, columns, compose_slice(builder, matrix, 0, 0, -1)));
}

Value *compose_swap_last(Builder *builder, Value *value) {
    int rank = value->shape.rank, permutation[MAX_RANK];
    if (rank == RANK_UNKNOWN) return swap_last_unranked(builder, value);
    if (rank < 2) return value;
    for (int i = 0; i < rank; i++) permutation[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return compose_transpose(builder, value, permutation, rank);
}

Value *compose_floats(Builder *builder, const float *items, size_t count) {
    Tensor vector = tensor_dense(SARD_FLOAT32, 1, &(int64_t){(int64_t)count}, (void *)items);
    return graph_add_constant(builder->graph, "", datum_copy(builder->graph->arena, &vector));
}

Value *compose_ranked(Builder *builder, Value *value, int rank) {
    if (value->shape.rank != RANK_UNKNOWN) return value;
    Value *dims = emit(builder, VALUES(value), "Shape");
    return compose_reshape(
        builder, value,
        VALUES(compose_reshape(builder, dims, VALUES(EMIT_INTEGERS(builder, rank)))));
}

Value *compose_positions(Builder *builder, Value *value, int axis) {
    Value *count = compose_squeeze(builder, compose_dim(builder, value, axis), 0);
    Value *zero = emit_scalar(builder, SARD_INT64, 0);
    return emit(builder, VALUES(zero, count, emit_scalar(builder, SARD_INT64, 1)), "Range");
}

Value *compose_gather_along(Builder *builder, Value *value, Value *indices, int axis) {
    Value *before = emit(builder, VALUES(value), "Shape end=%d", axis);
    Value *after = emit(builder, VALUES(value), "Shape start=%d", axis + 1);
    Value *dims = emit(builder, VALUES(before, EMIT_INTEGERS(builder, 1), after), "Concat axis=0");
    return emit(builder, VALUES(value, emit(builder, VALUES(indices, dims), "Expand")),
                "GatherElements axis=%d", axis);
}

void compose_copy(Builder *builder, const Node *node, Value **copies) {
    Arena *arena = builder->graph->arena;
    Value **inputs = ARENA_ARRAY(arena, Value *, (size_t)node->input_count);
    Value **outputs = ARENA_ARRAY(arena, Value *, (size_t)node->output_count);
    bool *wanted = ARENA_ARRAY(arena, bool, (size_t)node->output_count);
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node->inputs[i];
        inputs[i] = input && copies[input->number] ? copies[input->number] : input;
    }
    for (int i = 0; i < node->output_count; i++) wanted[i] = node->outputs[i];
    NodeRequest request = {.entry = node->entry,
                           .opset = OPSET_LATEST,
                           .attributes =
                               arena_copy(arena, node->attributes, 1, node->entry->attributes_size),
                           .inputs = {inputs, node->input_count},
                           .capture_count = node->capture_count,
                           .wanted = wanted,
                           .output_count = node->output_count};
    builder_add(builder, &request, outputs);
    for (int i = 0; i < node->output_count; i++)
        if (wanted[i]) copies[node->outputs[i]->number] = outputs[i];
}
