// The public functions on values.
#include "base/datum.h"
#include "cuda/cuda.h"
#include "runtime/api.h"

const char *sard_element_name(SardElementType type) {
    return element_is_valid(type) ? element_name(type) : NULL;
}

size_t sard_element_size(SardElementType type) {
    return element_is_valid(type) ? element_size(type) : 0;
}

static Status find_device(SardDevice identity, const Device **device, Error *error) {
    *device = NULL;
    if (identity.kind == SARD_CPU) return SARD_OK;
    REQUIRE_ARGUMENT(identity.kind == SARD_CUDA, error, "%d names no kind of device",
                     (int)identity.kind);
    return cuda_device(identity.index, device, error);
}

static Status borrow_memory(const SardTensor *given, Tensor *tensor, Error *error) {
    size_t size = element_size(given->type);
    bool has_parts = given->type == SARD_STRING || given->type == SARD_COMPLEX64 ||
                     given->type == SARD_COMPLEX128;
    size_t alignment = has_parts ? size / 2 : size;
    REQUIRE_ARGUMENT(tensor->count == 0 || (uintptr_t)given->data % alignment == 0, error,
                     "the data of a %s tensor must be aligned to %zu bytes",
                     element_name(given->type), alignment);
    tensor->data = given->data;
    // The stride of an axis that never moves is left as it is, so that equal layouts look equal.
    for (int i = 0; given->strides && tensor->count > 0 && i < given->rank; i++)
        if (given->dims[i] > 1) tensor->strides[i] = given->strides[i];
    return SARD_OK;
}

static Status create_tensor(const SardTensor *given, Datum **value, Error *error) {
    if (value) *value = NULL;
    REQUIRE_ARGUMENT(given && value, error, "the tensor and the place for it may not be NULL");
    REQUIRE_ARGUMENT(element_is_valid(given->type), error, "%d names no element type",
                     (int)given->type);
    REQUIRE_ARGUMENT(given->dims || given->rank <= 0, error, "the dimensions may not be NULL");
    if (dims_check(given->dims, given->rank, error)) return error->code = SARD_INVALID_ARGUMENT;
    const Device *device;
    TRY(find_device(given->device, &device, error));
    REQUIRE_ARGUMENT(!device || given->type != SARD_STRING, error, "strings live on the CPU alone");

    Tensor tensor = tensor_dense(given->type, given->rank, given->dims, NULL);
    if (!given->data) {
        *value = datum_like(NULL, &tensor, device);
        return SARD_OK;
    }
    TRY(borrow_memory(given, &tensor, error));
    *value = datum_borrow(NULL, &tensor, STORAGE_CALLER, NULL);
    (*value)->device = device;
    return SARD_OK;
}

SardStatus sard_tensor_create(const SardTensor *tensor, SardValue **value, SardError *error) {
    RETURN_GUARDED(error, create_tensor(tensor, value, GUARDED_ERROR));
}

bool sard_tensor_describe(const SardValue *value, SardTensor *tensor) {
    if (!value || value->kind != SARD_TENSOR) return false;
    const Tensor *own = &value->tensor;
    *tensor = (SardTensor){own->type, own->rank, own->dims, own->strides, own->data, {SARD_CPU, 0}};
    if (value->device) tensor->device = value->device->identity;
    return true;
}

static Status copy_tensor(const Datum *source, Datum *target, Arena *scratch, Error *error) {
    REQUIRE_ARGUMENT(source && target, error, "the source and the target may not be NULL");
    REQUIRE_ARGUMENT(source->kind == SARD_TENSOR && target->kind == SARD_TENSOR &&
                         source->tensor.type == target->tensor.type &&
                         tensor_same_dims(&source->tensor, &target->tensor),
                     error, "cannot copy %s into %s: expected two tensors of one type and shape",
                     datum_text(source).text, datum_text(target).text);
    return datum_assign(source, target, scratch, error);
}

static Status copy_guarded(const Datum *source, Datum *target, Arena *scratch, Error *error) {
    RETURN_GUARDED(error, copy_tensor(source, target, scratch, GUARDED_ERROR));
}

SardStatus sard_tensor_copy(const SardValue *source, SardValue *target, SardError *error) {
    Arena scratch = {0};
    Status status = copy_guarded(source, target, &scratch, error);
    arena_free(&scratch);
    return status;
}

static bool owns_strings(const Datum *value) {
    return value && value->kind == SARD_TENSOR && value->tensor.type == SARD_STRING &&
           value->storage == STORAGE_OWN;
}

static bool string_fits(const Datum *value, size_t index, size_t length) {
    return owns_strings(value) && index < (size_t)value->tensor.count &&
           (length <= ((const String *)value->tensor.data)[index].length ||
            (value->string_rooms && length <= value->string_rooms[index].length));
}

static Status grow_string(Datum *value, size_t index, size_t length, char **bytes, Error *error) {
    REQUIRE_ARGUMENT(bytes && owns_strings(value), error,
                     "expected a string tensor that owns its memory");
    REQUIRE_ARGUMENT(index < (size_t)value->tensor.count, error, "element %zu does not exist in %s",
                     index, datum_text(value).text);
    if (!value->string_rooms)
        value->string_rooms = ARENA_ARRAY(&value->strings, String, (size_t)value->tensor.count);
    String *room = &value->string_rooms[index];
    size_t capacity = length > 2 * room->length ? length : 2 * room->length;
    *room = (String){arena_reserve(&value->strings, capacity, 1), capacity};
    return SARD_OK;
}

static Status grow_guarded(Datum *value, size_t index, size_t length, char **bytes, Error *error) {
    RETURN_GUARDED(error, grow_string(value, index, length, bytes, GUARDED_ERROR));
}

// Each element remembers the room that it was given, so a tensor that is filled again and again
// stops allocating. Then it also does without the guard, which costs more than all the rest.
SardStatus sard_tensor_resize_string(SardValue *value, size_t index, size_t length, char **bytes,
                                     SardError *error) {
    if (!bytes || !string_fits(value, index, length))
        TRY(grow_guarded(value, index, length, bytes, error));
    String *string = (String *)value->tensor.data + index;
    if (length > string->length) string->bytes = value->string_rooms[index].bytes;
    string->length = length;
    *bytes = (char *)string->bytes;
    return SARD_OK;
}

static Status check_map(Datum *const *items, size_t count, Error *error) {
    REQUIRE_ARGUMENT(count == 2 && items[0]->kind == SARD_TENSOR && items[1]->kind == SARD_TENSOR,
                     error, "a map is made of two tensors: its keys and its values");
    const Tensor *keys = &items[0]->tensor, *values = &items[1]->tensor;
    REQUIRE_ARGUMENT(keys->count == values->count, error,
                     "a map's keys are %s and its values %s, expected as many of each",
                     tensor_text(keys).text, tensor_text(values).text);
    return SARD_OK;
}

static Status create_container(SardKind kind, Datum *const *items, size_t count, Datum **value,
                               Error *error) {
    REQUIRE_ARGUMENT(value, error, "the place for the value may not be NULL");
    *value = NULL;
    REQUIRE_ARGUMENT(kind == SARD_SEQUENCE || kind == SARD_MAP || kind == SARD_OPTIONAL, error,
                     "a container is a sequence, a map or an optional");
    for (size_t i = 0; i < count; i++)
        REQUIRE_ARGUMENT(items && items[i], error, "item %zu is NULL", i);
    REQUIRE_ARGUMENT(kind != SARD_OPTIONAL || count <= 1, error,
                     "an optional was given %zu items, expected none or one", count);
    if (kind == SARD_MAP) TRY(check_map(items, count, error));
    *value = datum_container(NULL, kind, items, count);
    return SARD_OK;
}

SardStatus sard_container_create(SardKind kind, SardValue *const *items, size_t count,
                                 SardValue **value, SardError *error) {
    RETURN_GUARDED(error, create_container(kind, items, count, value, GUARDED_ERROR));
}

SardValue *const *sard_container_items(const SardValue *value, size_t *count) {
    *count = value->item_count;
    return value->items;
}

SardKind sard_value_kind(const SardValue *value) { return value->kind; }
SardValue *sard_value_retain(SardValue *value) { return datum_retain(value); }
void sard_value_free(SardValue *value) { datum_release(value); }
