#include "ir/shape.h"

#include <inttypes.h>
#include <string.h>

void shape_from_tensor(Shape *shape, const Tensor *tensor) {
    shape->kind = SARD_TENSOR;
    shape->type = tensor->type;
    shape->rank = tensor->rank;
    shape->item = NULL;
    shape->data = NULL;
    shape->elements = NULL;
    for (int i = 0; i < tensor->rank; i++) shape->dims[i] = dim_integer(tensor->dims[i]);
}

bool shape_to_tensor(const Shape *shape, Tensor *tensor) {
    if (shape->rank == RANK_UNKNOWN) return false;
    tensor->type = shape->type;
    tensor->rank = shape->rank;
    tensor->count = 1;
    tensor->data = NULL;
    for (int i = 0; i < shape->rank; i++) {
        tensor->dims[i] = shape->dims[i].number;
        if (!dim_is_integer(shape->dims[i]) ||
            __builtin_mul_overflow(tensor->count, tensor->dims[i], &tensor->count))
            return false;
    }
    tensor_set_order(tensor, NULL);
    return true;
}

void shape_set_dims(Shape *shape, int rank, const Dim *dims) {
    shape->rank = rank;
    for (int i = 0; i < rank; i++) shape->dims[i] = dims[i];
}

void shape_copy_dims(Shape *shape, const Shape *source) {
    shape_set_dims(shape, source->rank, source->dims);
}

void shape_set_unknown_dims(Shape *shape, int rank) {
    shape->rank = rank;
    for (int i = 0; i < rank; i++) shape->dims[i] = dim_unknown();
}

Dim shape_count_between(const Shape *shape, int first, int end) {
    Dim count = dim_integer(1);
    for (int i = first; i < end; i++) count = dim_multiply(count, shape->dims[i]);
    return count;
}

Dim shape_count(const Shape *shape) {
    return shape->rank == RANK_UNKNOWN ? dim_unknown() : shape_count_between(shape, 0, shape->rank);
}

Dim shape_element(const Shape *shape, int64_t position) {
    if (shape->data)
        return dim_integer(element_integer(shape->type, shape->data, (size_t)position));
    return shape->elements ? shape->elements[position] : dim_unknown();
}

bool shape_same_dims(const Shape *a, const Shape *b) {
    if (a->rank != b->rank || a->rank == RANK_UNKNOWN) return false;
    for (int i = 0; i < a->rank; i++)
        if (!dim_equal(a->dims[i], b->dims[i])) return false;
    return true;
}

bool shape_same_type(const Shape *a, const Shape *b) {
    for (; a && b; a = a->item, b = b->item) {
        bool has_type = a->kind == SARD_TENSOR || a->kind == SARD_MAP;
        if (a->kind != b->kind || (has_type && a->type != b->type)) return false;
    }
    return a == b;
}

Status shape_broadcast(Shape *shape, const Shape *other, Error *error) {
    int rank = (int)maximum(shape->rank, other->rank);
    Dim dims[MAX_RANK];
    for (int back = 1; back <= rank; back++) {
        Dim *dim = &dims[rank - back];
        *dim = back <= shape->rank ? shape->dims[shape->rank - back] : dim_integer(1);
        REQUIRE(back > other->rank || dim_broadcast(dim, other->dims[other->rank - back]), error,
                "the shapes %s and %s do not broadcast: counted from the end, each pair of "
                "dimensions must be equal or include a 1",
                shape_text(shape).text, shape_text(other).text);
    }
    shape_set_dims(shape, rank, dims);
    return SARD_OK;
}

Status rank_check(int64_t rank, Error *error) {
    static const int64_t zeros[MAX_RANK];
    return dims_check(zeros, rank, error);
}

Status axis_check(int64_t axis, int rank, Error *error) {
    REQUIRE(rank > 0, error, "axis is %" PRId64 ", but the tensor is a scalar, which has none",
            axis);
    REQUIRE(axis >= -rank && axis < rank, error,
            "axis is %" PRId64 ", expected %d to %d for a tensor of rank %d", axis, -rank, rank - 1,
            rank);
    return SARD_OK;
}

Label shape_text(const Shape *shape) {
    if (shape->rank == RANK_UNKNOWN) return (Label){"[...]"};
    Label label = {"["};
    for (int i = 0; i < shape->rank; i++)
        label_append(&label, "%s%s", i ? ", " : "", dim_text(shape->dims[i]).text);
    label_append(&label, "]");
    return label;
}

Label shape_type_text(const Shape *shape) {
    static const char *const names[] = {[SARD_TENSOR] = "tensor",
                                        [SARD_SEQUENCE] = "seq",
                                        [SARD_MAP] = "map",
                                        [SARD_OPTIONAL] = "optional"};
    Label label = {""};
    int depth = 0;
    for (; shape; shape = shape->item, depth++) {
        label_append(&label, "%s(", names[shape->kind]);
        if (shape->kind == SARD_TENSOR) label_append(&label, "%s", element_name(shape->type));
        if (shape->kind == SARD_MAP) label_append(&label, "%s,", element_name(shape->type));
    }
    while (depth-- > 0) label_append(&label, ")");
    return label;
}
