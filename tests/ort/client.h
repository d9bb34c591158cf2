// What the tests of the C ABI share. They reach the library through its table, as a client does.
#pragma once

#include "ort/abi.h"
#include "support/harness.h"

#include <string.h>

#define API (OrtGetApiBase()->GetApi(ORT_API_VERSION))
#define FLOAT ((ONNXTensorElementDataType)1)
#define INT64 ((ONNXTensorElementDataType)7)
#define STRING ((ONNXTensorElementDataType)8)

#ifdef _WIN32
#define PATH(text) L##text
#else
#define PATH(text) text
#endif

#define OK(call)                                                    \
    do {                                                            \
        OrtStatus *status_ = (call);                                \
        if (status_) fail_msg("%s", API->GetErrorMessage(status_)); \
    } while (0)

static inline void assert_fails(OrtStatus *status, OrtErrorCode code, const char *part) {
    assert_non_null(status);
    if (API->GetErrorCode(status) != code || !strstr(API->GetErrorMessage(status), part))
        fail_msg("code %d: %s", API->GetErrorCode(status), API->GetErrorMessage(status));
    API->ReleaseStatus(status);
}

static inline OrtAllocator *host(void) {
    OrtAllocator *allocator;
    OK(API->GetAllocatorWithDefaultOptions(&allocator));
    return allocator;
}

// A tensor of the given rows of two, over the caller's memory.
static inline OrtValue *rows_over(float *numbers, int64_t rows) {
    OrtValue *value;
    OK(API->CreateTensorWithDataAsOrtValue(host()->Info(host()), numbers,
                                           (size_t)rows * 2 * sizeof(float), (int64_t[]){rows, 2},
                                           2, FLOAT, &value));
    return value;
}

static inline OrtValue *strings(const char *const *texts, int64_t count) {
    OrtValue *value;
    OK(API->CreateTensorAsOrtValue(host(), &count, 1, STRING, &value));
    OK(API->FillStringTensor(value, texts, (size_t)count));
    return value;
}

static inline void assert_floats(const OrtValue *value, const float *expected, size_t count) {
    const void *data;
    size_t size;
    OK(API->GetTensorSizeInBytes(value, &size));
    assert_int_equal(size, count * sizeof(float));
    OK(API->GetTensorData(value, &data));
    assert_memory_equal(data, expected, size);
}

// The tensor holds two strings, of which the second starts at the offset.
static inline void assert_two_strings(const OrtValue *value, const char *joined, size_t offset) {
    char content[32] = {0};
    size_t offsets[2];
    OK(API->GetStringTensorContent(value, content, sizeof content - 1, offsets, 2));
    assert_string_equal(content, joined);
    assert_int_equal(offsets[0], 0);
    assert_int_equal(offsets[1], offset);
}

static inline void release_all(OrtValue **values, size_t count) {
    for (size_t i = 0; i < count; i++) API->ReleaseValue(values[i]);
}
