// Type information. One tree serves as the description of a tensor, sequence, map and optional.
#include <string.h>

#include "internal.h"

struct OrtTypeInfo {
    SardKind kind;
    SardElementType element;
    bool has_shape;
    size_t rank;
    int64_t *dims;
    char **dim_names;
    OrtTypeInfo *item;
};

// The ABI numbered these before ONNX did, and has no number for the types after them.
static const struct {
    SardElementType own;
    ONNXTensorElementDataType abi;
} renumbered[] = {{SARD_UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2},
                  {SARD_INT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2},
                  {SARD_FLOAT8_E8M0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0}};

ONNXTensorElementDataType element_to_abi(SardElementType type) {
    for (size_t i = 0; i < sizeof renumbered / sizeof *renumbered; i++)
        if (renumbered[i].own == type) return renumbered[i].abi;
    return (ONNXTensorElementDataType)(type <= SARD_FLOAT4_E2M1 ? type : SARD_UNDEFINED);
}

SardElementType element_from_abi(ONNXTensorElementDataType type) {
    for (size_t i = 0; i < sizeof renumbered / sizeof *renumbered; i++)
        if (renumbered[i].abi == type) return renumbered[i].own;
    return (SardElementType)type <= SARD_FLOAT4_E2M1 ? (SardElementType)type : SARD_UNDEFINED;
}

ONNXType kind_to_abi(SardKind kind) {
    static const ONNXType kinds[] = {[SARD_TENSOR] = ONNX_TYPE_TENSOR,
                                     [SARD_SEQUENCE] = ONNX_TYPE_SEQUENCE,
                                     [SARD_MAP] = ONNX_TYPE_MAP,
                                     [SARD_OPTIONAL] = ONNX_TYPE_OPTIONAL};
    return kinds[kind];
}

// ---- Building and releasing ----

static void clear_shape(OrtTypeInfo *info) {
    for (size_t i = 0; i < info->rank; i++) free(info->dim_names[i]);
    free(info->dim_names);
    free(info->dims);
    *info = (OrtTypeInfo){info->kind, info->element, .item = info->item};
}

void ReleaseTypeInfo(OrtTypeInfo *info) {
    if (!info) return;
    clear_shape(info);
    ReleaseTypeInfo(info->item);
    free(info);
}

void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) { ReleaseTypeInfo(info); }
void ReleaseSequenceTypeInfo(OrtSequenceTypeInfo *info) { ReleaseTypeInfo(info); }
void ReleaseMapTypeInfo(OrtMapTypeInfo *info) { ReleaseTypeInfo(info); }

OrtStatus *CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **info) {
    ALLOCATE(*info, 1);
    return NULL;
}

OrtStatus *SetTensorElementType(OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType type) {
    info->element = element_from_abi(type);
    return NULL;
}

OrtStatus *SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *dims, size_t rank) {
    clear_shape(info);
    ALLOCATE(info->dims, rank);
    ALLOCATE(info->dim_names, rank);
    for (; info->rank < rank; info->rank++) info->dims[info->rank] = dims[info->rank];
    info->has_shape = true;
    return NULL;
}

static OrtStatus *name_dimensions(OrtTypeInfo *info, const char *const *names) {
    for (size_t i = 0; names && i < info->rank; i++) {
        free(info->dim_names[i]);
        info->dim_names[i] = NULL;
        if (names[i] && !(info->dim_names[i] = strdup(names[i]))) return out_of_memory();
    }
    return NULL;
}

OrtStatus *SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char **names,
                                 size_t count) {
    REQUIRE(count == info->rank, "%zu names were given for %zu dimensions", count, info->rank);
    return name_dimensions(info, names);
}

// Each fill function leaves a tree that can be released, even when it fails.
static OrtStatus *finish(OrtStatus *status, OrtTypeInfo **info) {
    if (status) {
        ReleaseTypeInfo(*info);
        *info = NULL;
    }
    return status;
}

static OrtStatus *fill_from_type(const SardType *type, OrtTypeInfo **info) {
    ALLOCATE(*info, 1);
    **info = (OrtTypeInfo){.kind = type->kind, .element = type->element};
    if (type->item) return fill_from_type(type->item, &(*info)->item);
    if (type->rank < 0) return NULL;
    TRY(SetDimensions(*info, type->dims, (size_t)type->rank));
    return name_dimensions(*info, type->dim_names);
}

OrtStatus *type_describe(const SardType *type, OrtTypeInfo **info) {
    return finish(fill_from_type(type, info), info);
}

// A container's items are described without a shape, since theirs may differ.
static OrtStatus *fill_from_value(const SardValue *value, bool with_shape, OrtTypeInfo **info) {
    SardTensor tensor = {0};
    if (!value || sard_tensor_describe(value, &tensor))
        return fill_from_type(&(SardType){SARD_TENSOR, tensor.type, with_shape ? tensor.rank : -1,
                                          .dims = tensor.dims},
                              info);
    size_t count;
    SardValue *const *items = sard_container_items(value, &count);
    ALLOCATE(*info, 1);
    (*info)->kind = sard_value_kind(value);
    if ((*info)->kind == SARD_MAP && sard_tensor_describe(items[0], &tensor))
        (*info)->element = tensor.type;
    return fill_from_value(count ? items[count - 1] : NULL, false, &(*info)->item);
}

OrtStatus *GetTypeInfo(const OrtValue *value, OrtTypeInfo **info) {
    REQUIRE_GIVEN(value);
    return finish(fill_from_value(value->value, true, info), info);
}

OrtStatus *GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **info) {
    TRY(value_tensor(value, &(SardTensor){0}, &(size_t){0}));
    return GetTypeInfo(value, info);
}

static OrtStatus *fill_from_info(const OrtTypeInfo *source, OrtTypeInfo **info) {
    SardType type = {source->kind,
                     source->element,
                     source->has_shape ? (int)source->rank : -1,
                     source->dims,
                     (const char *const *)source->dim_names,
                     NULL};
    TRY(fill_from_type(&type, info));
    return source->item ? fill_from_info(source->item, &(*info)->item) : NULL;
}

// ---- Containers ----

OrtStatus *GetOnnxTypeFromTypeInfo(const OrtTypeInfo *info, ONNXType *kind) {
    *kind = kind_to_abi(info->kind);
    return NULL;
}

OrtStatus *GetDenotationFromTypeInfo(const OrtTypeInfo *info UNUSED, const char **text,
                                     size_t *length) {
    *text = "";
    *length = 0;
    return NULL;
}

static OrtStatus *cast(const OrtTypeInfo *info, SardKind kind, const OrtTypeInfo **result) {
    *result = info->kind == kind ? info : NULL;
    return NULL;
}

OrtStatus *CastTypeInfoToTensorInfo(const OrtTypeInfo *info,
                                    const OrtTensorTypeAndShapeInfo **result) {
    return cast(info, SARD_TENSOR, result);
}

OrtStatus *CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *info,
                                          const OrtSequenceTypeInfo **result) {
    return cast(info, SARD_SEQUENCE, result);
}

OrtStatus *CastTypeInfoToMapTypeInfo(const OrtTypeInfo *info, const OrtMapTypeInfo **result) {
    return cast(info, SARD_MAP, result);
}

OrtStatus *CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *info,
                                          const OrtOptionalTypeInfo **result) {
    return cast(info, SARD_OPTIONAL, result);
}

OrtStatus *GetSequenceElementType(const OrtSequenceTypeInfo *info, OrtTypeInfo **item) {
    REQUIRE(info && info->item, "the type is not a container's");
    return finish(fill_from_info(info->item, item), item);
}

OrtStatus *GetMapValueType(const OrtMapTypeInfo *info, OrtTypeInfo **item) {
    return GetSequenceElementType(info, item);
}

OrtStatus *GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *info, OrtTypeInfo **item) {
    return GetSequenceElementType(info, item);
}

OrtStatus *GetMapKeyType(const OrtMapTypeInfo *info, ONNXTensorElementDataType *type) {
    return GetTensorElementType(info, type);
}

// ---- Tensors ----

OrtStatus *GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                ONNXTensorElementDataType *type) {
    REQUIRE_GIVEN(info);
    *type = element_to_abi(info->element);
    return NULL;
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) { return info->has_shape; }

OrtStatus *GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *rank) {
    REQUIRE_GIVEN(info);
    *rank = info->rank;
    return NULL;
}

OrtStatus *GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *dims, size_t room) {
    REQUIRE_GIVEN(info);
    for (size_t i = 0; i < info->rank && i < room; i++) dims[i] = info->dims[i];
    return NULL;
}

OrtStatus *GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char **names,
                                 size_t room) {
    REQUIRE_GIVEN(info);
    for (size_t i = 0; i < info->rank && i < room; i++)
        names[i] = info->dim_names[i] ? info->dim_names[i] : "";
    return NULL;
}

// -1 if a size is dynamic.
OrtStatus *GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *count) {
    REQUIRE_GIVEN(info);
    *count = 1;
    for (size_t i = 0; i < info->rank && *count != SIZE_MAX; i++)
        if (info->dims[i] < 0) *count = SIZE_MAX;
        else
            REQUIRE(!__builtin_mul_overflow(*count, info->dims[i], count),
                    "the shape is too large");
    return NULL;
}
