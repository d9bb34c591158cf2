// Execution providers. Both CUDA and TensorRT stand for Sard's GPU back end.
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "internal.h"

static const char STREAM[] = "user_compute_stream";

// ---- Listing ----

static const char *const provider_names[] = {"TensorrtExecutionProvider", "CUDAExecutionProvider",
                                             "CPUExecutionProvider"};

OrtStatus *GetAvailableProviders(char ***names, int *count) {
    int first = sard_probe(SARD_CUDA, NULL, NULL) ? 0 : 2;
    *count = 3 - first;
    ALLOCATE(*names, 3);
    for (int i = 0; i < *count; i++) (*names)[i] = (char *)provider_names[first + i];
    return NULL;
}

OrtStatus *ReleaseAvailableProviders(char **names, int count UNUSED) {
    free(names);
    return NULL;
}

// Sard has no plug-in providers, which are what these devices belong to.
OrtStatus *GetEpDevices(const OrtEnv *environment UNUSED, const OrtEpDevice *const **devices,
                        size_t *count) {
    *devices = NULL;
    *count = 0;
    return NULL;
}

// ---- Appending ----

static void keep_first_problem(void *user, const SardFinding *finding) {
    SardError *problem = user;
    if (finding->advice && !*problem->message)
        snprintf(problem->message, sizeof problem->message, "%s: %s. %s", finding->name,
                 finding->value, finding->advice);
}

// Failing here, as ONNX Runtime does, lets a client fall back to the CPU in its own way. Where two
// providers' options clash, the first wins.
static OrtStatus *append_gpu(OrtSessionOptions *options, const OrtKeyValuePairs *given) {
    REQUIRE(given, "the provider's options are NULL");
    SardError problem = {0};
    if (!sard_probe(SARD_CUDA, keep_first_problem, &problem))
        return failure(ORT_EP_FAIL, "no NVIDIA GPU can be used. %s", problem.message);
    if (options->prefers_cpu) return NULL;
    const char *index = GetKeyValue(given, "device_id");
    char device[32];
    snprintf(device, sizeof device, "cuda:%s", index ? index : "0");
    if (!options->provider.count) TRY(pairs_set(&options->provider, "device", device));
    for (size_t i = 0; i < given->count; i++)
        if (given->values[i] != index && !GetKeyValue(&options->provider, given->keys[i]))
            TRY(pairs_set(&options->provider, given->keys[i], given->values[i]));
    return NULL;
}

// Appends the options unless building them failed, and clears them.
static OrtStatus *append_built(OrtSessionOptions *options, OrtKeyValuePairs *built,
                               OrtStatus *status) {
    if (!status) status = append_gpu(options, built);
    pairs_clear(built);
    return status;
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                        int use_arena UNUSED) {
    if (!options->provider.count) options->prefers_cpu = true;
    return NULL;
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options, int device) {
    OrtKeyValuePairs pairs = {0};
    return append_built(options, &pairs, pairs_set_number(&pairs, "device_id", device));
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions *options,
                                                             int device) {
    return OrtSessionOptionsAppendExecutionProvider_CUDA(options, device);
}

static OrtStatus *read_cuda_struct(const OrtCUDAProviderOptions *given, OrtKeyValuePairs *pairs) {
    REQUIRE_GIVEN(given);
    if (given->has_user_compute_stream)
        TRY(UpdateCUDAProviderOptionsWithValue(pairs, STREAM, given->user_compute_stream));
    if (given->gpu_mem_limit && given->gpu_mem_limit <= INT64_MAX)
        TRY(pairs_set_number(pairs, "gpu_mem_limit", (long long)given->gpu_mem_limit));
    return pairs_set_number(pairs, "device_id", given->device_id);
}

static OrtStatus *read_tensorrt_struct(const OrtTensorRTProviderOptions *given,
                                       OrtKeyValuePairs *pairs) {
    REQUIRE_GIVEN(given);
    if (given->has_user_compute_stream)
        TRY(UpdateCUDAProviderOptionsWithValue(pairs, STREAM, given->user_compute_stream));
    if (given->trt_fp16_enable) TRY(pairs_set(pairs, "trt_fp16_enable", "1"));
    if (given->trt_int8_enable) TRY(pairs_set(pairs, "trt_int8_enable", "1"));
    if (given->trt_engine_cache_enable) TRY(pairs_set(pairs, "trt_engine_cache_enable", "1"));
    if (given->trt_engine_cache_enable && given->trt_engine_cache_path)
        TRY(pairs_set(pairs, "trt_engine_cache_path", given->trt_engine_cache_path));
    return pairs_set_number(pairs, "device_id", given->device_id);
}

OrtStatus *SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                      const OrtCUDAProviderOptions *given) {
    OrtKeyValuePairs pairs = {0};
    return append_built(options, &pairs, read_cuda_struct(given, &pairs));
}

OrtStatus *SessionOptionsAppendExecutionProvider_TensorRT(OrtSessionOptions *options,
                                                          const OrtTensorRTProviderOptions *given) {
    OrtKeyValuePairs pairs = {0};
    return append_built(options, &pairs, read_tensorrt_struct(given, &pairs));
}

OrtStatus *SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions *options,
                                                         const OrtCUDAProviderOptionsV2 *given) {
    return append_gpu(options, given);
}

static bool names_provider(const char *name, const char *short_name) {
    size_t length = strlen(short_name);
    return strncasecmp(name, short_name, length) == 0 &&
           (!name[length] || strcmp(name + length, "ExecutionProvider") == 0);
}

OrtStatus *SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *name,
                                                 const char *const *keys, const char *const *values,
                                                 size_t count) {
    REQUIRE_GIVEN(name);
    if (names_provider(name, "CPU"))
        return OrtSessionOptionsAppendExecutionProvider_CPU(options, 0);
    REQUIRE(names_provider(name, "CUDA") || names_provider(name, "Tensorrt"),
            "the execution provider is '%s', expected CPU, CUDA or Tensorrt", name);
    OrtKeyValuePairs pairs = {0};
    return append_built(options, &pairs, pairs_set_many(&pairs, keys, values, count));
}

OrtStatus *SessionOptionsSetEpSelectionPolicy(OrtSessionOptions *options,
                                              OrtExecutionProviderDevicePolicy policy) {
    bool wants_gpu = policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                     policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE;
    if (!wants_gpu || !sard_probe(SARD_CUDA, NULL, NULL)) return NULL;
    return OrtSessionOptionsAppendExecutionProvider_CUDA(options, 0);
}

// ---- Provider options by name ----

OrtStatus *CreateCUDAProviderOptions(OrtCUDAProviderOptionsV2 **options) {
    ALLOCATE(*options, 1);
    return NULL;
}

OrtStatus *UpdateCUDAProviderOptions(OrtCUDAProviderOptionsV2 *options, const char *const *keys,
                                     const char *const *values, size_t count) {
    return pairs_set_many(options, keys, values, count);
}

OrtStatus *UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2 *options, const char *key,
                                              void *pointer) {
    REQUIRE_GIVEN(key);
    if (strcmp(key, "default_memory_arena_cfg") == 0) return NULL; // Sard has no arena.
    return pairs_set_number(options, key, (intptr_t)pointer);
}

OrtStatus *GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2 *options, const char *key,
                                        void **pointer) {
    const char *value = GetKeyValue(options, key);
    *pointer = value ? (void *)(uintptr_t)strtoull(value, NULL, 10) : NULL;
    return NULL;
}

OrtStatus *GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2 *options,
                                          OrtAllocator *allocator, char **text) {
    size_t size = 1;
    for (size_t i = 0; i < options->count; i++)
        size += strlen(options->keys[i]) + strlen(options->values[i]) + strlen(";=");
    void *memory;
    TRY(AllocatorAlloc(allocator, size, &memory));
    char *end = *text = memory;
    *end = '\0';
    for (size_t i = 0; i < options->count; i++)
        end += sprintf(end, "%s%s=%s", i ? ";" : "", options->keys[i], options->values[i]);
    return NULL;
}

void ReleaseCUDAProviderOptions(OrtCUDAProviderOptionsV2 *options) {
    ReleaseKeyValuePairs(options);
}
