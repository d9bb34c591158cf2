#include "base/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// So that no size in bytes overflows where size_t has 32 bits, whatever the type of element.
#define ADDRESSABLE_ELEMENTS (SIZE_MAX / 16)

Status dims_check(const int64_t *dims, int64_t rank, Error *error) {
    if (rank > MAX_RANK)
        return error_set(error, SARD_UNSUPPORTED, "the rank is %" PRId64 ", and Sard's limit is %d",
                         rank, MAX_RANK);
    REQUIRE(rank >= 0, error, "the rank is %" PRId64 ", expected at least 0", rank);
    // Zeros are passed over, so that no partial product overflows in an empty tensor either.
    int64_t count = 1;
    for (int i = 0; i < rank; i++) {
        REQUIRE(dims[i] >= 0, error, "the shape %s has a negative dimension",
                dims_text(dims, (int)rank).text);
        bool overflows = __builtin_mul_overflow(count, maximum(dims[i], 1), &count);
        REQUIRE(!overflows && count <= MAX_ELEMENTS, error,
                "the shape %s has more elements than any memory holds",
                dims_text(dims, (int)rank).text);
    }
    if ((uint64_t)count > ADDRESSABLE_ELEMENTS)
        return error_set(error, SARD_NO_MEMORY,
                         "the shape %s is too large for 32-bit memory, where a tensor has at most "
                         "%zu elements",
                         dims_text(dims, (int)rank).text, (size_t)ADDRESSABLE_ELEMENTS);
    return SARD_OK;
}

Tensor tensor_dense(ElementType type, int rank, const int64_t *dims, void *data) {
    Tensor tensor = {.type = type, .rank = rank, .count = 1, .data = data};
    for (int i = 0; i < rank; i++) {
        tensor.dims[i] = dims[i];
        tensor.count *= dims[i];
    }
    tensor_set_order(&tensor, NULL);
    return tensor;
}

void tensor_set_order(Tensor *tensor, const int *order) {
    int64_t stride = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        int axis = order ? order[i] : i;
        tensor->strides[axis] = stride;
        stride *= maximum(tensor->dims[axis], 1);
    }
}

// An axis that does not move through memory has no place in the order.
static bool axis_moves(const Tensor *tensor, int axis) {
    return tensor->dims[axis] > 1 && tensor->strides[axis] != 0;
}

void tensor_get_order(const Tensor *tensor, int *order) {
    for (int i = 0; i < tensor->rank; i++) order[i] = i;
    // Sorts the axes that move among their own places, and leaves the others where they are.
    for (int i = 0; i < tensor->rank; i++)
        for (int j = i + 1; j < tensor->rank && axis_moves(tensor, order[i]); j++) {
            int first = order[i], second = order[j];
            if (!axis_moves(tensor, second)) continue;
            if (llabs(tensor->strides[first]) >= llabs(tensor->strides[second])) continue;
            order[i] = second;
            order[j] = first;
        }
}

bool tensor_has_order(const Tensor *tensor, const int *order) {
    int64_t stride = 1;
    for (int i = tensor->rank - 1; i >= 0 && tensor->count > 0; i--) {
        int axis = order ? order[i] : i;
        if (tensor->dims[axis] > 1 && tensor->strides[axis] != stride) return false;
        stride *= tensor->dims[axis];
    }
    return true;
}

bool tensor_same_dims(const Tensor *a, const Tensor *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i]) return false;
    return true;
}

bool tensor_reshape(Tensor *tensor, int rank, const int64_t *dims) {
    int64_t strides[MAX_RANK];
    // Walks both shapes from the fastest axis. `run` counts the elements not yet handed to a new
    // axis in a stretch of old axes that memory steps through evenly.
    int64_t run = 1, stride = 1;
    for (int axis = rank - 1, old = tensor->rank - 1; axis >= 0; axis--) {
        int64_t size = maximum(dims[axis], 1);
        for (; tensor->count > 0 && size > 1 && run % size != 0; old--) {
            if (tensor->dims[old] == 1) continue;
            if (run == 1) stride = tensor->strides[old];
            else if (tensor->strides[old] != stride * run) return false;
            run *= tensor->dims[old];
        }
        strides[axis] = stride;
        stride *= size;
        if (size > 1) run /= size;
    }
    for (int i = 0; i < rank; i++) {
        tensor->dims[i] = dims[i];
        tensor->strides[i] = strides[i];
    }
    tensor->rank = rank;
    return true;
}

void tensor_broadcast(Tensor *tensor, int rank, const int64_t *dims) {
    tensor->count = 1;
    for (int axis = rank - 1, old = tensor->rank - 1; axis >= 0; axis--, old--) {
        bool kept = old >= 0 && tensor->dims[old] == dims[axis];
        tensor->strides[axis] = kept ? tensor->strides[old] : 0;
        tensor->dims[axis] = dims[axis];
        tensor->count *= dims[axis];
    }
    tensor->rank = rank;
}

void tensor_permute(Tensor *tensor, const int *permutation) {
    Tensor old = *tensor;
    for (int i = 0; i < old.rank; i++) {
        tensor->dims[i] = old.dims[permutation[i]];
        tensor->strides[i] = old.strides[permutation[i]];
    }
}

static bool axes_merge(const Tensor *tensors, int count, int outer, int inner) {
    for (int i = 0; i < count; i++)
        if (tensors[i].strides[outer] != tensors[i].strides[inner] * tensors[i].dims[inner])
            return false;
    return true;
}

void tensors_coalesce(Tensor *tensors, int count) {
    int order[MAX_RANK], rank = 0, old_rank = tensors[0].rank;
    tensor_get_order(&tensors[0], order);
    for (int i = 0; i < count; i++) tensor_permute(&tensors[i], order);
    for (int axis = 0; axis < old_rank; axis++) {
        int64_t size = tensors[0].dims[axis];
        if (size == 1) continue;
        if (rank > 0 && axes_merge(tensors, count, rank - 1, axis)) size *= tensors[0].dims[--rank];
        for (int i = 0; i < count; i++) {
            tensors[i].dims[rank] = size;
            tensors[i].strides[rank] = tensors[i].strides[axis];
        }
        rank++;
    }
    for (int i = 0; i < count; i++) {
        if (rank == 0) tensors[i].dims[0] = tensors[i].strides[0] = 1;
        tensors[i].rank = rank ? rank : 1;
    }
}

int64_t tensor_offset(const Tensor *tensor, int64_t position) {
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; axis >= 0 && position > 0; axis--) {
        offset += position % tensor->dims[axis] * tensor->strides[axis];
        position /= tensor->dims[axis];
    }
    return offset;
}

Tensor tensor_span(const Tensor *tensor) {
    if (tensor->count == 0) return tensor_dense(SARD_UINT8, 1, &tensor->count, NULL);
    int64_t low = 0, high = 0, size = (int64_t)element_size(tensor->type);
    for (int i = 0; i < tensor->rank; i++) {
        int64_t reach = (tensor->dims[i] - 1) * tensor->strides[i];
        *(reach < 0 ? &low : &high) += reach;
    }
    int64_t length = (high - low + 1) * size;
    return tensor_dense(SARD_UINT8, 1, &length, (char *)tensor->data + low * size);
}

bool index_next(int64_t *index, const int64_t *dims, int rank) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < dims[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

// Inlined for each common size, where memcpy becomes one move.
static inline void copy_each(const char *source, int64_t source_stride, char *target,
                             int64_t target_stride, int64_t count, int64_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * target_stride * size, source + i * source_stride * size, (size_t)size);
}

void elements_copy(const void *source, int64_t source_stride, void *target, int64_t target_stride,
                   int64_t count, size_t size) {
    if (source_stride == 1 && target_stride == 1) memcpy(target, source, (size_t)count * size);
    else if (size == 1) copy_each(source, source_stride, target, target_stride, count, 1);
    else if (size == 2) copy_each(source, source_stride, target, target_stride, count, 2);
    else if (size == 4) copy_each(source, source_stride, target, target_stride, count, 4);
    else if (size == 8) copy_each(source, source_stride, target, target_stride, count, 8);
    else copy_each(source, source_stride, target, target_stride, count, (int64_t)size);
}

void tensor_copy(const Tensor *source, const Tensor *target) {
    if (target->count == 0) return;
    Tensor pair[2] = {*target, *source};
    tensors_coalesce(pair, 2);
    int64_t size = (int64_t)element_size(target->type), index[MAX_RANK] = {0};
    int last = pair[0].rank - 1;
    do {
        int64_t to = 0, from = 0;
        for (int axis = 0; axis < last; axis++) {
            to += index[axis] * pair[0].strides[axis];
            from += index[axis] * pair[1].strides[axis];
        }
        elements_copy((const char *)source->data + from * size, pair[1].strides[last],
                      (char *)target->data + to * size, pair[0].strides[last], pair[0].dims[last],
                      (size_t)size);
    } while (index_next(index, pair[0].dims, last));
}

Label tensor_text(const Tensor *tensor) {
    Label label = {""};
    label_append(&label, "%s%s", element_name(tensor->type),
                 dims_text(tensor->dims, tensor->rank).text);
    return label;
}
