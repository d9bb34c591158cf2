#include "ops/tensor/lists.h"

#include <inttypes.h>
#include <string.h>

Status list_read(const Shape *input, const char *name, DimList *list, Error *error) {
    list->count = 0;
    if (!shape_is_present(input)) return SARD_OK;
    bool is_row = input->rank == 2 && !dim_differs(input->dims[0], dim_integer(1));
    REQUIRE(input->rank <= 1 || is_row, error, "input '%s' has the shape %s, expected a vector",
            name, shape_text(input).text);
    Dim count = shape_count(input);
    if (!dim_is_integer(count)) {
        list->count = COUNT_UNKNOWN;
        return SARD_OK;
    }
    if (count.number > MAX_LIST_ITEMS)
        return error_set(error, SARD_UNSUPPORTED,
                         "input '%s' has %" PRId64 " items, and Sard's limit on rank is %d", name,
                         count.number, MAX_RANK);
    list->count = (int)count.number;
    for (int i = 0; i < list->count; i++) list->items[i] = shape_element(input, i);
    return SARD_OK;
}

Status sizes_read(const Shape *input, const char *name, Shape *sizes, Error *error) {
    DimList list;
    sizes->rank = RANK_UNKNOWN;
    TRY(list_read(input, name, &list, error));
    if (list.count == COUNT_UNKNOWN) return SARD_OK;
    TRY(rank_check(list.count, error));
    for (int i = 0; i < list.count; i++)
        REQUIRE(!dim_is_integer(list.items[i]) || list.items[i].number >= 0, error,
                "input '%s' is %s, expected no negative number", name, list_text(&list).text);
    shape_set_dims(sizes, list.count, list.items);
    return SARD_OK;
}

Label list_text(const DimList *list) {
    Label label = {"["};
    for (int i = 0; i < list->count; i++)
        label_append(&label, "%s%s", i ? ", " : "", dim_text(list->items[i]).text);
    label_append(&label, "]");
    return label;
}

Status axes_from_list(const DimList *list, int rank, Axes *axes, Error *error) {
    *axes = (Axes){.count = list->count, .is_known = list->count != COUNT_UNKNOWN};
    REQUIRE(list->count <= rank, error, "%d axes are too many for a tensor of rank %d", list->count,
            rank);
    for (int i = 0; i < list->count; i++) {
        Dim item = list->items[i];
        axes->is_known &= dim_is_integer(item);
        if (!dim_is_integer(item)) continue;
        TRY(axis_check(item.number, rank, error));
        int axis = axes->items[i] = axis_wrap(item.number, rank);
        REQUIRE(!(axes->mask >> axis & 1), error, "the axes %s name axis %d twice",
                list_text(list).text, axis);
        axes->mask |= 1u << axis;
    }
    return SARD_OK;
}

Status axes_read(const Shape *input, int rank, int default_count, Axes *axes, Error *error) {
    DimList list;
    TRY(list_read(input, "axes", &list, error));
    if (!shape_is_present(input)) {
        list.count = default_count;
        for (int i = 0; i < default_count; i++) list.items[i] = dim_integer(i);
    }
    return axes_from_list(&list, rank, axes, error);
}

Status axis_set_read(const Shape *input, int rank, Axes *axes, Error *error) {
    DimList list;
    TRY(list_read(input, "axes", &list, error));
    *axes = (Axes){.count = list.count, .is_known = list.count != COUNT_UNKNOWN};
    for (int i = 0; i < list.count; i++) {
        Dim item = list.items[i];
        axes->is_known &= dim_is_integer(item);
        if (!dim_is_integer(item)) continue;
        TRY(axis_check(item.number, rank ? rank : 1, error));
        if (rank) axes->mask |= 1u << axis_wrap(item.number, rank);
    }
    if (!axes->is_known && (list.count > 1 || rank == 0)) axes->count = COUNT_UNKNOWN;
    return SARD_OK;
}

Shape shape_with_data(const Tensor *tensor) {
    if (!tensor_is_present(tensor)) return shape_unranked(SARD_UNDEFINED);
    Shape shape;
    shape_from_tensor(&shape, tensor);
    shape.data = tensor->data;
    return shape;
}

Value *emit_attribute(Builder *builder, Integers integers) {
    return integers.items ? emit_integers(builder, integers.items, integers.count) : NULL;
}

void elements_move(const Tensor *source, int64_t from, const Tensor *target, int64_t to,
                   int64_t count) {
    if (count > 0)
        memcpy(element_at(target, to), element_at(source, from),
               (size_t)count * element_size(target->type));
}

void elements_fill(const Tensor *target, int64_t first, int64_t count, const void *element) {
    static const String empty = {"", 0};
    size_t size = element_size(target->type);
    if (count <= 0) return;
    if (!element && target->type == SARD_STRING) element = &empty;
    if (element) elements_copy(element, 0, element_at(target, first), 1, count, size);
    else memset(element_at(target, first), 0, (size_t)count * size);
}

Lines lines_along(const Tensor *tensor, int64_t axis) {
    int wrapped = axis_wrap(axis, tensor->rank);
    int64_t stride = count_from(tensor, wrapped + 1);
    return (Lines){count_before(tensor, wrapped) * stride, tensor->dims[wrapped], stride};
}
