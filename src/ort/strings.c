// Tensors of strings.
#include <string.h>

#include "internal.h"

static OrtStatus *strings_of(const OrtValue *value, const SardString **strings, size_t *count) {
    SardTensor tensor;
    TRY(value_tensor(value, &tensor, count));
    REQUIRE(tensor.type == SARD_STRING, "the tensor holds %s, expected strings",
            sard_element_name(tensor.type));
    *strings = tensor.data;
    return NULL;
}

static OrtStatus *string_at(const OrtValue *value, size_t index, SardString *string) {
    const SardString *strings = NULL;
    size_t count;
    TRY(strings_of(value, &strings, &count));
    REQUIRE(index < count, "string %zu does not exist: the tensor has %zu", index, count);
    *string = strings[index];
    return NULL;
}

OrtStatus *GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t length,
                                               char **bytes) {
    REQUIRE_GIVEN(value);
    TRY_SARD(sard_tensor_resize_string(value->value, index, length, bytes, &error));
    return NULL;
}

OrtStatus *FillStringTensorElement(OrtValue *value, const char *text, size_t index) {
    REQUIRE_GIVEN(text);
    char *bytes;
    size_t length = strlen(text);
    TRY(GetResizedStringTensorElementBuffer(value, index, length, &bytes));
    for (size_t i = 0; i < length; i++) bytes[i] = text[i]; // An element has no NUL at its end.
    return NULL;
}

OrtStatus *FillStringTensor(OrtValue *value, const char *const *texts, size_t given) {
    const SardString *strings = NULL;
    size_t count;
    TRY(strings_of(value, &strings, &count));
    REQUIRE(given == count, "%zu strings were given, expected %zu", given, count);
    for (size_t i = 0; i < count; i++) TRY(FillStringTensorElement(value, texts[i], i));
    return NULL;
}

OrtStatus *GetStringTensorDataLength(const OrtValue *value, size_t *length) {
    const SardString *strings = NULL;
    size_t count;
    TRY(strings_of(value, &strings, &count));
    *length = 0;
    for (size_t i = 0; i < count; i++) *length += strings[i].length;
    return NULL;
}

// The strings are joined with nothing between them, and offsets says where each starts.
OrtStatus *GetStringTensorContent(const OrtValue *value, void *buffer, size_t room, size_t *offsets,
                                  size_t offset_count) {
    const SardString *strings = NULL;
    size_t count, length;
    TRY(strings_of(value, &strings, &count));
    TRY(GetStringTensorDataLength(value, &length));
    REQUIRE(offset_count == count, "there is room for %zu offsets, expected %zu", offset_count,
            count);
    REQUIRE(room >= length, "the buffer has %zu bytes, expected at least %zu", room, length);
    for (size_t i = 0, offset = 0; i < count; offset += strings[i++].length) {
        offsets[i] = offset;
        if (strings[i].length) memcpy((char *)buffer + offset, strings[i].bytes, strings[i].length);
    }
    return NULL;
}

OrtStatus *GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *length) {
    SardString string = {0};
    TRY(string_at(value, index, &string));
    *length = string.length;
    return NULL;
}

OrtStatus *GetStringTensorElement(const OrtValue *value, size_t room, size_t index, void *buffer) {
    SardString string = {0};
    TRY(string_at(value, index, &string));
    REQUIRE(room >= string.length, "the buffer has %zu bytes, expected at least %zu", room,
            string.length);
    if (string.length) memcpy(buffer, string.bytes, string.length);
    return NULL;
}
