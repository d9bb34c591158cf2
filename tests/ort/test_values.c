// The C ABI's table, values and options, without a model.
#include "client.h"

#include <stdlib.h>

static void each_version_up_to_the_newest_has_the_table(void **state) {
    (void)state;
    assert_ptr_equal(OrtGetApiBase()->GetApi(1), API);
    assert_null(OrtGetApiBase()->GetApi(0));
    assert_null(OrtGetApiBase()->GetApi(ORT_API_VERSION + 1));
    assert_int_equal(sizeof(OrtApi) / sizeof(void *), 429);
    assert_int_equal(strtol(OrtGetApiBase()->GetVersionString() + 2, NULL, 10), ORT_API_VERSION);
}

static void a_missing_slot_fails_with_its_own_name(void **state) {
    (void)state;
    assert_fails(API->CreateLoraAdapter(), ORT_NOT_IMPLEMENTED, "CreateLoraAdapter");
}

static void a_tensor_uses_the_callers_memory_if_it_is_large_enough(void **state) {
    (void)state;
    float numbers[4];
    OrtValue *value = rows_over(numbers, 2), *refused;
    void *element;
    OK(API->TensorAt(value, (int64_t[]){1, 0}, 2, &element));
    assert_ptr_equal(element, &numbers[2]);
    assert_fails(API->TensorAt(value, (int64_t[]){0, 2}, 2, &element), ORT_INVALID_ARGUMENT,
                 "outside axis 1");
    assert_fails(API->CreateTensorWithDataAsOrtValue(host()->Info(host()), numbers, sizeof numbers,
                                                     (int64_t[]){5}, 1, FLOAT, &refused),
                 ORT_INVALID_ARGUMENT, "16 bytes, expected at least 20");
    API->ReleaseValue(value);
}

static void bad_shapes_and_types_are_refused(void **state) {
    (void)state;
    OrtValue *value;
    assert_fails(API->CreateTensorAsOrtValue(host(), (int64_t[]){-1}, 1, FLOAT, &value),
                 ORT_INVALID_ARGUMENT, "size -1");
    assert_fails(API->CreateTensorAsOrtValue(host(), (int64_t[]){INT64_MAX, 9}, 2, FLOAT, &value),
                 ORT_INVALID_ARGUMENT, "too large");
    assert_fails(
        API->CreateTensorAsOrtValue(host(), NULL, 0, (ONNXTensorElementDataType)99, &value),
        ORT_INVALID_ARGUMENT, "99");
    assert_fails(
        API->CreateTensorAsOrtValue(host(), NULL, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, &value),
        ORT_NOT_IMPLEMENTED, "uint2");
}

static void strings_are_filled_resized_and_read(void **state) {
    (void)state;
    OrtValue *value = strings((const char *[]){"", "né"}, 2);
    assert_two_strings(value, "né", 0);
    char *bytes;
    OK(API->GetResizedStringTensorElementBuffer(value, 0, 2, &bytes));
    bytes[0] = bytes[1] = 'a';
    OK(API->GetResizedStringTensorElementBuffer(value, 1, strlen("né"), &bytes));
    assert_two_strings(value, "aané", 2);
    assert_fails(API->GetStringTensorElement(value, 2, 1, (char[2]){0}), ORT_INVALID_ARGUMENT,
                 "at least 3");
    assert_fails(API->FillStringTensorElement(value, "x", 2), ORT_INVALID_ARGUMENT,
                 "does not exist");
    API->ReleaseValue(value);
}

static int live_blocks;

static void *counted_allocate(OrtAllocator *self, size_t size) {
    (void)self;
    live_blocks++;
    return malloc(size);
}

static void counted_free(OrtAllocator *self, void *memory) {
    (void)self;
    live_blocks--;
    free(memory);
}

static const OrtMemoryInfo *counted_info(const OrtAllocator *self) {
    (void)self;
    return host()->Info(host());
}

static void a_sequence_keeps_its_tensors_and_hands_out_copies(void **state) {
    (void)state;
    OrtAllocator counted = {1, counted_allocate, counted_free, .Info = counted_info};
    OrtValue *tensor, *sequence, *copy;
    float *number;
    OK(API->CreateTensorAsOrtValue(&counted, NULL, 0, FLOAT, &tensor));
    OK(API->GetTensorMutableData(tensor, (void **)&number));
    OK(API->CreateValue((const OrtValue *[]){tensor}, 1, ONNX_TYPE_SEQUENCE, &sequence));
    API->ReleaseValue(tensor);
    *number = 5;
    OK(API->GetValue(sequence, 0, &counted, &copy));
    *number = 6;
    assert_floats(copy, (float[]){5}, 1);
    assert_fails(API->GetValue(sequence, 1, host(), &tensor), ORT_INVALID_ARGUMENT, "there are 1");
    assert_int_equal(live_blocks, 2);
    release_all((OrtValue *[]){sequence, copy}, 2);
    assert_int_equal(live_blocks, 0);
}

static void a_map_is_a_copy_that_is_read_in_the_order_of_its_keys(void **state) {
    (void)state;
    OrtValue *keys, *texts = strings((const char *[]){"nine", "two"}, 2), *map, *sorted;
    int64_t numbers[] = {9, 2};
    OK(API->CreateTensorWithDataAsOrtValue(host()->Info(host()), numbers, sizeof numbers,
                                           (int64_t[]){2}, 1, INT64, &keys));
    OK(API->CreateValue((const OrtValue *[]){keys, texts}, 2, ONNX_TYPE_MAP, &map));
    assert_fails(
        API->CreateValue((const OrtValue *[]){keys, texts}, 2, ONNX_TYPE_SEQUENCE, &sorted),
        ORT_INVALID_ARGUMENT, "differs in type");
    assert_fails(API->CreateValue((const OrtValue *[]){map, texts}, 2, ONNX_TYPE_MAP, &sorted),
                 ORT_INVALID_ARGUMENT, "keys must be");
    numbers[0] = 0; // The map has a copy.
    OK(API->FillStringTensorElement(texts, "zero", 0));
    OK(API->GetValue(map, 1, host(), &sorted));
    assert_two_strings(sorted, "twonine", 3);

    OrtTypeInfo *info;
    const OrtMapTypeInfo *map_info;
    ONNXTensorElementDataType key_type;
    OK(API->GetTypeInfo(map, &info));
    OK(API->CastTypeInfoToMapTypeInfo(info, &map_info));
    OK(API->GetMapKeyType(map_info, &key_type));
    assert_int_equal(key_type, INT64);
    API->ReleaseTypeInfo(info);
    release_all((OrtValue *[]){keys, texts, map, sorted}, 4);
}

static void a_clone_of_the_options_has_its_own_entries(void **state) {
    (void)state;
    OrtSessionOptions *options, *clone;
    OK(API->CreateSessionOptions(&options));
    OK(API->AddSessionConfigEntry(options, "key", "first"));
    OK(API->CloneSessionOptions(options, &clone));
    OK(API->AddSessionConfigEntry(options, "key", "second"));
    API->ReleaseSessionOptions(options);
    char value[6];
    size_t size = 2;
    assert_fails(API->GetSessionConfigEntry(clone, "key", value, &size), ORT_INVALID_ARGUMENT,
                 "expected 6");
    OK(API->GetSessionConfigEntry(clone, "key", value, &size));
    assert_string_equal(value, "first");
    API->ReleaseSessionOptions(clone);
}

static void a_gpu_provider_is_appended_only_where_it_is_listed(void **state) {
    (void)state;
    OrtTensorRTProviderOptionsV2 *provider;
    char *text, **names;
    OK(API->CreateTensorRTProviderOptions(&provider));
    OK(API->UpdateTensorRTProviderOptions(provider, (const char *[]){"trt_fp16_enable"},
                                          (const char *[]){"1"}, 1));
    OK(API->UpdateTensorRTProviderOptionsWithValue(provider, "user_compute_stream", (void *)16));
    OK(API->GetTensorRTProviderOptionsAsString(provider, host(), &text));
    assert_string_equal(text, "trt_fp16_enable=1;user_compute_stream=16");
    OK(API->AllocatorFree(host(), text));

    OrtSessionOptions *options;
    int count;
    OK(API->CreateSessionOptions(&options));
    OK(API->GetAvailableProviders(&names, &count));
    assert_string_equal(names[count - 1], "CPUExecutionProvider");
    OrtStatus *status = API->SessionOptionsAppendExecutionProvider_TensorRT_V2(options, provider);
    if (count == 1) assert_fails(status, ORT_EP_FAIL, "no NVIDIA GPU");
    else OK(status);
    assert_fails(API->SessionOptionsAppendExecutionProvider(options, "QNN", NULL, NULL, 0),
                 ORT_INVALID_ARGUMENT, "'QNN'");
    OK(API->ReleaseAvailableProviders(names, count));
    API->ReleaseSessionOptions(options);
    API->ReleaseTensorRTProviderOptions(provider);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_version_up_to_the_newest_has_the_table),
        cmocka_unit_test(a_missing_slot_fails_with_its_own_name),
        cmocka_unit_test(a_tensor_uses_the_callers_memory_if_it_is_large_enough),
        cmocka_unit_test(bad_shapes_and_types_are_refused),
        cmocka_unit_test(strings_are_filled_resized_and_read),
        cmocka_unit_test(a_sequence_keeps_its_tensors_and_hands_out_copies),
        cmocka_unit_test(a_map_is_a_copy_that_is_read_in_the_order_of_its_keys),
        cmocka_unit_test(a_clone_of_the_options_has_its_own_entries),
        cmocka_unit_test(a_gpu_provider_is_appended_only_where_it_is_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
