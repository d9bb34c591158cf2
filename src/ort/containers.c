// Sequences and maps.
#include <string.h>

#include "internal.h"

// Wraps a container, and keeps alive the values whose memory it shares.
static OrtStatus *wrap_holding(SardValue *container, const OrtValue *const *values, size_t count,
                               OrtValue **result) {
    OrtValue **held;
    ALLOCATE(held, count);
    OrtStatus *status = value_wrap(container, result);
    if (status) {
        free(held);
        return status;
    }
    for (size_t i = 0; i < count; i++) held[i] = value_retain(values[i]);
    (*result)->held = held;
    (*result)->held_count = count;
    return NULL;
}

// SARD_UNDEFINED for a container.
static SardElementType element_of(const OrtValue *value) {
    SardTensor tensor = {0};
    sard_tensor_describe(value->value, &tensor);
    return tensor.type;
}

static OrtStatus *check_items(const OrtValue *const *values, size_t count, ONNXType kind) {
    for (size_t i = 0; i < count; i++) {
        REQUIRE(values[i], "item %zu is NULL", i);
        SardElementType first = element_of(values[0]);
        if (kind == ONNX_TYPE_MAP)
            REQUIRE(first == SARD_INT64 || first == SARD_STRING,
                    "a map's keys must be a tensor of int64 or of strings");
        else REQUIRE(element_of(values[i]) == first, "item %zu differs in type from item 0", i);
    }
    return NULL;
}

static OrtStatus *contain(const OrtValue *const *values, size_t count, SardKind kind,
                          OrtValue **result) {
    SardValue **items, *container;
    ALLOCATE(items, count);
    for (size_t i = 0; i < count; i++) items[i] = values[i]->value;
    SardError error;
    OrtStatus *status = sard_container_create(kind, items, count, &container, &error)
                            ? failure_from(&error)
                            : wrap_holding(container, values, count, result);
    sard_value_free(container);
    free(items);
    return status;
}

static OrtStatus *copy_into(const SardTensor *source, OrtValue *target) {
    SardValue *view;
    SardError error;
    bool failed =
        sard_tensor_create(source, &view, &error) || sard_tensor_copy(view, target->value, &error);
    sard_value_free(view);
    return failed ? failure_from(&error) : NULL;
}

// *copy may be set on failure too.
static OrtStatus *copy_to_host(const OrtValue *value, OrtValue **copy) {
    SardTensor tensor;
    OrtAllocator *host;
    TRY(value_tensor(value, &tensor, &(size_t){0}));
    TRY(GetAllocatorWithDefaultOptions(&host));
    TRY(CreateTensorAsOrtValue(host, tensor.dims, (size_t)tensor.rank, element_to_abi(tensor.type),
                               copy));
    return copy_into(&tensor, *copy);
}

// As in ONNX Runtime, a sequence shares its items' memory and a map does not.
OrtStatus *CreateValue(const OrtValue *const *values, size_t count, ONNXType kind,
                       OrtValue **result) {
    REQUIRE(kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP,
            "the kind of value is %d, expected a sequence or a map", (int)kind);
    TRY(check_items(values, count, kind));
    if (kind == ONNX_TYPE_SEQUENCE) return contain(values, count, SARD_SEQUENCE, result);

    REQUIRE(count == 2, "a map was given %zu items, expected its keys and its values", count);
    OrtValue *keys = NULL, *entries = NULL;
    OrtStatus *status = copy_to_host(values[0], &keys);
    if (!status) status = copy_to_host(values[1], &entries);
    if (!status) status = contain((const OrtValue *[]){keys, entries}, 2, SARD_MAP, result);
    ReleaseValue(keys);
    ReleaseValue(entries);
    return status;
}

// A map counts as two: its keys and its values.
OrtStatus *GetValueCount(const OrtValue *value, size_t *count) {
    REQUIRE(value && sard_value_kind(value->value) != SARD_TENSOR,
            "the value is %s, expected a sequence or a map", value ? "a tensor" : "NULL");
    sard_container_items(value->value, count);
    return NULL;
}

// ---- Taking items out ----

typedef struct {
    const SardTensor *keys;
    size_t index;
} Key;

static int compare_keys(const void *left, const void *right) {
    const SardTensor *keys = ((const Key *)left)->keys;
    size_t i = ((const Key *)left)->index, j = ((const Key *)right)->index;
    if (keys->type == SARD_INT64) {
        const int64_t *numbers = keys->data;
        return (numbers[i] > numbers[j]) - (numbers[i] < numbers[j]);
    }
    if (keys->type != SARD_STRING) return (i > j) - (i < j); // The ABI has no such map.
    SardString a = ((const SardString *)keys->data)[i], b = ((const SardString *)keys->data)[j];
    size_t common = a.length < b.length ? a.length : b.length;
    int order = common ? memcmp(a.bytes, b.bytes, common) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

// Callers expect a map in the order of its keys.
static OrtStatus *copy_in_key_order(SardTensor column, const SardValue *key_column,
                                    OrtValue *target) {
    SardTensor keys;
    size_t count, size = sard_element_size(column.type);
    Key *order;
    TRY(value_tensor(target, &keys, &count));
    sard_tensor_describe(key_column, &keys);
    REQUIRE(keys.device.kind == SARD_CPU && column.device.kind == SARD_CPU, "the map is on a GPU");
    if (!(order = malloc(count * (sizeof *order + size) + 1))) return out_of_memory();
    for (size_t i = 0; i < count; i++) order[i] = (Key){&keys, i};
    qsort(order, count, sizeof *order, compare_keys);
    char *sorted = (char *)(order + count);
    for (size_t i = 0; i < count; i++)
        memcpy(sorted + i * size, (char *)column.data + order[i].index * size, size);
    column.data = sorted;
    OrtStatus *status = copy_into(&column, target);
    free(order);
    return status;
}

// A tensor is copied, into memory from the allocator.
OrtStatus *GetValue(const OrtValue *container, int index, OrtAllocator *allocator,
                    OrtValue **result) {
    size_t count;
    TRY(GetValueCount(container, &count));
    REQUIRE(index >= 0 && (size_t)index < count, "item %d does not exist: there are %zu", index,
            count);
    SardValue *const *items = sard_container_items(container->value, &count);
    SardTensor item;
    if (!sard_tensor_describe(items[index], &item))
        return wrap_holding(items[index], &container, 1, result);

    TRY(CreateTensorAsOrtValue(allocator, item.dims, (size_t)item.rank, element_to_abi(item.type),
                               result));
    OrtStatus *status = sard_value_kind(container->value) == SARD_MAP
                            ? copy_in_key_order(item, items[0], *result)
                            : copy_into(&item, *result);
    if (status) {
        ReleaseValue(*result);
        *result = NULL;
    }
    return status;
}
