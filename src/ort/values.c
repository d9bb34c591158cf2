// OrtValue, and tensors of numbers.
#include <limits.h>

#include "internal.h"

// ---- Any value ----

OrtStatus *value_wrap(SardValue *value, OrtValue **wrapped) {
    size_t count;
    SardValue *const *items = sard_container_items(value, &count);
    if (sard_value_kind(value) == SARD_OPTIONAL && count) value = items[0];
    SardTensor tensor = {0};
    sard_tensor_describe(value, &tensor);
    ALLOCATE(*wrapped, 1);
    **wrapped = (OrtValue){1, sard_value_retain(value), .memory = memory_on(tensor.device)};
    return NULL;
}

OrtValue *value_retain(const OrtValue *value) {
    OrtValue *shared = (OrtValue *)value;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void ReleaseValue(OrtValue *value) {
    if (!value || atomic_fetch_sub(&value->references, 1) > 1) return;
    sard_value_free(value->value);
    if (value->deleter) value->deleter->Free(value->deleter, value->owned_data);
    for (size_t i = 0; i < value->held_count; i++) ReleaseValue(value->held[i]);
    free(value->held);
    free(value);
}

OrtStatus *GetValueType(const OrtValue *value, ONNXType *kind) {
    REQUIRE_GIVEN(value);
    *kind = kind_to_abi(sard_value_kind(value->value));
    return NULL;
}

OrtStatus *IsTensor(const OrtValue *value, int *answer) {
    REQUIRE_GIVEN(value);
    *answer = sard_value_kind(value->value) == SARD_TENSOR;
    return NULL;
}

OrtStatus *IsSparseTensor(const OrtValue *value UNUSED, int *answer) {
    *answer = false;
    return NULL;
}

OrtStatus *HasValue(const OrtValue *value, int *answer) {
    *answer = value && sard_value_kind(value->value) != SARD_OPTIONAL;
    return NULL;
}

OrtStatus *value_tensor(const OrtValue *value, SardTensor *tensor, size_t *count) {
    REQUIRE(value && sard_tensor_describe(value->value, tensor),
            "the value is %s, expected a tensor",
            value ? "a sequence, a map or an empty optional" : "NULL");
    *count = 1;
    for (int i = 0; i < tensor->rank; i++) *count *= (size_t)tensor->dims[i];
    return NULL;
}

// ---- Creating tensors ----

// The ABI packs these several to a byte, and sard.h does not.
static OrtStatus *refuse_packed(SardElementType type) {
    if (type < SARD_UINT4 || type == SARD_FLOAT8_E8M0) return NULL;
    return failure(ORT_NOT_IMPLEMENTED, "a tensor of %s cannot cross this interface: use sard.h",
                   sard_element_name(type));
}

static OrtStatus *plan_tensor(const OrtMemoryInfo *memory, const int64_t *dims, size_t rank,
                              ONNXTensorElementDataType type, SardTensor *tensor, size_t *size) {
    REQUIRE(rank <= INT_MAX && (dims || !rank), "the shape is NULL or too long");
    *tensor = (SardTensor){.type = element_from_abi(type), .rank = (int)rank, .dims = dims};
    REQUIRE(tensor->type, "%d names no element type", (int)type);
    TRY(refuse_packed(tensor->type));
    *size = sard_element_size(tensor->type);
    for (size_t i = 0; i < rank; i++) {
        REQUIRE(dims[i] >= 0, "axis %zu has size %lld, expected at least 0", i, (long long)dims[i]);
        REQUIRE(!__builtin_mul_overflow(*size, dims[i], size), "the shape is too large");
    }
    return memory_device(memory, &tensor->device);
}

static OrtStatus *create_tensor(const SardTensor *tensor, const OrtMemoryInfo *memory,
                                OrtAllocator *deleter, OrtValue **result) {
    SardValue *value;
    TRY_SARD(sard_tensor_create(tensor, &value, &error));
    OrtStatus *status = value_wrap(value, result);
    sard_value_free(value);
    if (status) return status;
    (*result)->memory = *memory;
    (*result)->deleter = deleter;
    (*result)->owned_data = tensor->data;
    return NULL;
}

OrtStatus *value_borrow(const SardTensor *tensor, OrtValue **value) {
    OrtMemoryInfo memory = memory_on(tensor->device);
    return create_tensor(tensor, &memory, NULL, value);
}

OrtStatus *CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *dims, size_t rank,
                                  ONNXTensorElementDataType type, OrtValue **value) {
    const OrtMemoryInfo *memory;
    SardTensor tensor;
    size_t size;
    TRY(AllocatorGetInfo(allocator, &memory));
    TRY(plan_tensor(memory, dims, rank, type, &tensor, &size));
    if (allocator_is_builtin(allocator) || tensor.type == SARD_STRING || !size)
        return create_tensor(&tensor, memory, NULL, value);
    TRY(AllocatorAlloc(allocator, size, &tensor.data));
    OrtStatus *status = create_tensor(&tensor, memory, allocator, value);
    if (status) allocator->Free(allocator, tensor.data);
    return status;
}

static OrtStatus *borrow_data(const OrtMemoryInfo *memory, OrtAllocator *deleter, void *data,
                              size_t room, const int64_t *dims, size_t rank,
                              ONNXTensorElementDataType type, OrtValue **value) {
    SardTensor tensor;
    size_t size;
    TRY(plan_tensor(memory, dims, rank, type, &tensor, &size));
    REQUIRE(tensor.type != SARD_STRING, "a tensor of strings cannot use the caller's memory");
    REQUIRE(size <= (data ? room : 0), "the buffer has %zu bytes, expected at least %zu",
            data ? room : 0, size);
    tensor.data = data;
    return create_tensor(&tensor, memory, deleter, value);
}

OrtStatus *CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data, size_t room,
                                          const int64_t *dims, size_t rank,
                                          ONNXTensorElementDataType type, OrtValue **value) {
    return borrow_data(memory, NULL, data, room, dims, rank, type, value);
}

OrtStatus *CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data, size_t room,
                                                    const int64_t *dims, size_t rank,
                                                    ONNXTensorElementDataType type,
                                                    OrtValue **value) {
    const OrtMemoryInfo *memory;
    TRY(AllocatorGetInfo(deleter, &memory));
    return borrow_data(memory, deleter, data, room, dims, rank, type, value);
}

// ---- Reading tensors ----

OrtStatus *TensorAt(OrtValue *value, const int64_t *indices, size_t rank, void **element) {
    SardTensor tensor;
    size_t count, offset = 0;
    TRY(value_tensor(value, &tensor, &count));
    TRY(refuse_packed(tensor.type));
    REQUIRE(tensor.type != SARD_STRING, "a string has no address: use GetStringTensorElement");
    REQUIRE(rank == (size_t)tensor.rank, "%zu indices were given for rank %d", rank, tensor.rank);
    for (size_t i = 0; i < rank; i++) {
        REQUIRE(indices[i] >= 0 && indices[i] < tensor.dims[i],
                "index %lld is outside axis %zu of size %lld", (long long)indices[i], i,
                (long long)tensor.dims[i]);
        offset += (size_t)(indices[i] * tensor.strides[i]);
    }
    *element = (char *)tensor.data + offset * sard_element_size(tensor.type);
    return NULL;
}

OrtStatus *GetTensorData(const OrtValue *value, const void **data) {
    SardTensor tensor;
    TRY(value_tensor(value, &tensor, &(size_t){0}));
    *data = tensor.data;
    return refuse_packed(tensor.type);
}

OrtStatus *GetTensorMutableData(OrtValue *value, void **data) {
    return GetTensorData(value, (const void **)data);
}

OrtStatus *GetTensorSizeInBytes(const OrtValue *value, size_t *size) {
    SardTensor tensor;
    TRY(value_tensor(value, &tensor, size));
    REQUIRE(tensor.type != SARD_STRING,
            "strings have no fixed size: use GetStringTensorDataLength");
    *size *= sard_element_size(tensor.type);
    return refuse_packed(tensor.type);
}

OrtStatus *GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                     ONNXTensorElementDataType *type,
                                                     const int64_t **dims, size_t *rank) {
    SardTensor tensor;
    TRY(value_tensor(value, &tensor, &(size_t){0}));
    *type = element_to_abi(tensor.type);
    *dims = tensor.rank ? tensor.dims : NULL;
    *rank = (size_t)tensor.rank;
    return NULL;
}

OrtStatus *GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **memory) {
    TRY(value_tensor(value, &(SardTensor){0}, &(size_t){0}));
    *memory = &value->memory;
    return NULL;
}

// No stream can be created, so it is always NULL, and the copies are complete on return.
OrtStatus *CopyTensors(const OrtEnv *environment UNUSED, const OrtValue *const *sources,
                       OrtValue *const *targets, OrtSyncStream *stream UNUSED, size_t count) {
    for (size_t i = 0; i < count; i++) {
        REQUIRE(sources[i] && targets[i], "tensor %zu is NULL", i);
        TRY_SARD(sard_tensor_copy(sources[i]->value, targets[i]->value, &error));
    }
    return NULL;
}
