// Small conveniences over the library's tensors.
#include "tensor.h"

#include <string.h>

SardValue *tensor_new(SardElementType type, int rank, const int64_t *dims) {
    SardValue *value;
    SardTensor tensor = {.type = type, .rank = rank, .dims = dims};
    REQUIRE(sard_tensor_create(&tensor, &value, &error));
    return value;
}

SardTensor tensor_of(const SardValue *value) {
    SardTensor tensor;
    if (!sard_tensor_describe(value, &tensor)) fail("expected a tensor, found a container");
    return tensor;
}

SardValue *tensor_clone(const SardValue *value) {
    SardTensor tensor = tensor_of(value);
    SardValue *clone = tensor_new(tensor.type, tensor.rank, tensor.dims);
    REQUIRE(sard_tensor_copy(value, clone, &error));
    return clone;
}

size_t element_count(const SardTensor *tensor) {
    size_t count = 1;
    for (int i = 0; i < tensor->rank; i++) count *= (size_t)tensor->dims[i];
    return count;
}

void tensor_set_string(SardValue *value, size_t index, SardString string) {
    char *bytes;
    REQUIRE(sard_tensor_resize_string(value, index, string.length, &bytes, &error));
    if (string.length) memcpy(bytes, string.bytes, string.length);
}

bool is_integer(SardElementType type) {
    return type == SARD_BOOL || strstr(sard_element_name(type), "int");
}

bool is_complex(SardElementType type) { return type == SARD_COMPLEX64 || type == SARD_COMPLEX128; }

SardElementType widest_like(SardElementType type) {
    if (type == SARD_STRING || type == SARD_UINT64) return type;
    return is_integer(type) ? SARD_INT64 : SARD_FLOAT64;
}
