// What a custom operator's code may ask of its node, and of the run that it is in.
#include <string.h>

#include "internal.h"

// ---- Attributes ----

static OrtStatus *find(const OrtKernelInfo *info, const char *name, SardAttributeKind kind,
                       const SardAttribute **attribute) {
    REQUIRE_GIVEN(name);
    for (size_t i = 0; i < info->call.attribute_count; i++) {
        *attribute = &info->call.attributes[i];
        if (strcmp((*attribute)->name, name) != 0) continue;
        if ((*attribute)->kind == kind) return NULL;
        return failure(ORT_FAIL, "the attribute '%s' is of another type", name);
    }
    return failure(ORT_FAIL, "the node has no attribute '%s'", name);
}

// A NULL buffer asks for the count alone.
static OrtStatus *give_items(const void *items, size_t count, size_t size, void *buffer,
                             size_t *room) {
    size_t given = *room;
    *room = count;
    REQUIRE(!buffer || given >= count, "the buffer has room for %zu, expected %zu", given, count);
    if (buffer && count) memcpy(buffer, items, count * size);
    return NULL;
}

OrtStatus *fill_text(const char *text, char *buffer, size_t *room) {
    return give_items(text, strlen(text) + 1, 1, buffer, room);
}

OrtStatus *KernelInfoGetAttribute_float(const OrtKernelInfo *info, const char *name, float *value) {
    const SardAttribute *attribute = NULL;
    TRY(find(info, name, SARD_ATTRIBUTE_NUMBER, &attribute));
    *value = attribute->number;
    return NULL;
}

OrtStatus *KernelInfoGetAttribute_int64(const OrtKernelInfo *info, const char *name,
                                        int64_t *value) {
    const SardAttribute *attribute = NULL;
    TRY(find(info, name, SARD_ATTRIBUTE_INTEGER, &attribute));
    *value = attribute->integer;
    return NULL;
}

// The text may hold NULs, as a tokenizer's model does.
OrtStatus *KernelInfoGetAttribute_string(const OrtKernelInfo *info, const char *name, char *buffer,
                                         size_t *room) {
    const SardAttribute *attribute = NULL;
    TRY(find(info, name, SARD_ATTRIBUTE_TEXT, &attribute));
    return give_items(attribute->text.bytes, attribute->text.length + 1, 1, buffer, room);
}

OrtStatus *KernelInfoGetAttributeArray_float(const OrtKernelInfo *info, const char *name,
                                             float *buffer, size_t *room) {
    const SardAttribute *attribute = NULL;
    TRY(find(info, name, SARD_ATTRIBUTE_NUMBERS, &attribute));
    return give_items(attribute->numbers.items, attribute->numbers.count, sizeof *buffer, buffer,
                      room);
}

OrtStatus *KernelInfoGetAttributeArray_int64(const OrtKernelInfo *info, const char *name,
                                             int64_t *buffer, size_t *room) {
    const SardAttribute *attribute = NULL;
    TRY(find(info, name, SARD_ATTRIBUTE_INTEGERS, &attribute));
    return give_items(attribute->integers.items, attribute->integers.count, sizeof *buffer, buffer,
                      room);
}

OrtStatus *KernelInfoGetAttribute_tensor(const OrtKernelInfo *info, const char *name,
                                         OrtAllocator *allocator, OrtValue **value) {
    const SardAttribute *attribute = NULL;
    SardTensor tensor;
    SardError error;
    TRY(find(info, name, SARD_ATTRIBUTE_TENSOR, &attribute));
    sard_tensor_describe(attribute->tensor, &tensor);
    TRY(CreateTensorAsOrtValue(allocator, tensor.dims, (size_t)tensor.rank,
                               element_to_abi(tensor.type), value));
    if (!sard_tensor_copy(attribute->tensor, (*value)->value, &error)) return NULL;
    ReleaseValue(*value);
    return failure_from(&error);
}

// ---- The node ----

OrtStatus *CopyKernelInfo(const OrtKernelInfo *info, OrtKernelInfo **copy) {
    ALLOCATE(*copy, 1);
    **copy = *info;
    return NULL;
}

void ReleaseKernelInfo(OrtKernelInfo *info) { free(info); }

OrtStatus *KernelInfo_GetNodeName(const OrtKernelInfo *info, char *buffer, size_t *room) {
    return fill_text(info->call.node, buffer, room);
}

OrtStatus *KernelInfo_GetOperatorDomain(const OrtKernelInfo *info, char *buffer, size_t *room) {
    return fill_text(info->domain, buffer, room);
}

OrtStatus *KernelInfo_GetOperatorType(const OrtKernelInfo *info, char *buffer, size_t *room) {
    return fill_text(info->op->GetName(info->op), buffer, room);
}

OrtStatus *KernelInfo_GetInputCount(const OrtKernelInfo *info, size_t *count) {
    *count = info->call.input_count;
    return NULL;
}

OrtStatus *KernelInfo_GetOutputCount(const OrtKernelInfo *info, size_t *count) {
    *count = info->call.output_count;
    return NULL;
}

static OrtStatus *describe_port(const SardElementType *types, size_t count, size_t index,
                                OrtTypeInfo **type) {
    REQUIRE(index < count, "the index is %zu, expected one below %zu", index, count);
    return type_describe(&(SardType){SARD_TENSOR, types[index], .rank = -1}, type);
}

OrtStatus *KernelInfo_GetInputTypeInfo(const OrtKernelInfo *info, size_t index,
                                       OrtTypeInfo **type) {
    return describe_port(info->input_types, info->call.input_count, index, type);
}

OrtStatus *KernelInfo_GetOutputTypeInfo(const OrtKernelInfo *info, size_t index,
                                        OrtTypeInfo **type) {
    return describe_port(info->output_types, info->call.output_count, index, type);
}

// No input is promised to stay the same, so the operator reads each in every run.
OrtStatus *KernelInfoGetConstantInput_tensor(const OrtKernelInfo *info UNUSED, size_t index UNUSED,
                                             int *is_constant, const OrtValue **value) {
    *is_constant = false;
    *value = NULL;
    return NULL;
}

OrtStatus *KernelInfoGetAllocator(const OrtKernelInfo *info UNUSED, OrtMemType type UNUSED,
                                  OrtAllocator **allocator) {
    return GetAllocatorWithDefaultOptions(allocator);
}

// ---- The run ----

OrtStatus *KernelContext_GetInputCount(const OrtKernelContext *context, size_t *count) {
    return KernelInfo_GetInputCount(context->info, count);
}

OrtStatus *KernelContext_GetOutputCount(const OrtKernelContext *context, size_t *count) {
    return KernelInfo_GetOutputCount(context->info, count);
}

// An optional port that the node lacks is NULL.
OrtStatus *KernelContext_GetInput(const OrtKernelContext *context, size_t index,
                                  const OrtValue **value) {
    *value = index < context->info->call.input_count ? context->inputs[index] : NULL;
    return NULL;
}

OrtStatus *KernelContext_GetOutput(OrtKernelContext *context, size_t index, const int64_t *dims,
                                   size_t rank, OrtValue **value) {
    *value = NULL;
    if (index >= context->info->call.output_count) return NULL;
    OrtValue **output = &context->outputs[index];
    if (!*output) {
        OrtAllocator *host;
        TRY(GetAllocatorWithDefaultOptions(&host));
        TRY(CreateTensorAsOrtValue(host, dims, rank,
                                   element_to_abi(context->info->output_types[index]), output));
    }
    SardTensor tensor;
    sard_tensor_describe((*output)->value, &tensor);
    REQUIRE((size_t)tensor.rank == rank &&
                (!rank || !memcmp(tensor.dims, dims, rank * sizeof *dims)),
            "output %zu has been given another shape already", index);
    *value = *output;
    return NULL;
}

OrtStatus *KernelContext_GetGPUComputeStream(const OrtKernelContext *context UNUSED,
                                             void **stream) {
    *stream = NULL;
    return NULL;
}

OrtStatus *KernelContext_GetAllocator(const OrtKernelContext *context UNUSED,
                                      const OrtMemoryInfo *memory, OrtAllocator **allocator) {
    return CreateAllocator(NULL, memory, allocator);
}

OrtStatus *KernelContext_GetScratchBuffer(const OrtKernelContext *context,
                                          const OrtMemoryInfo *memory, size_t size, void **buffer) {
    OrtAllocator *allocator;
    TRY(KernelContext_GetAllocator(context, memory, &allocator));
    OrtStatus *status = AllocatorAlloc(allocator, size, buffer);
    ReleaseAllocator(allocator);
    return status;
}

OrtStatus *KernelContext_ParallelFor(const OrtKernelContext *context UNUSED,
                                     void (*task)(void *, size_t), size_t count,
                                     size_t batches UNUSED, void *user) {
    for (size_t i = 0; i < count; i++) task(user, i);
    return NULL;
}
