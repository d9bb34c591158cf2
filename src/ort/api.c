// The library's entry point, and the tables that it leads to.
#include "internal.h"

static OrtStatus *do_nothing(void) { return NULL; }

static OrtStatus *refuse(const char *name) {
    return failure(ORT_NOT_IMPLEMENTED, "Sard's libonnxruntime does not implement %s", name);
}

#define RETURNS(...)
#define STATUS(...)
#define NO_EFFECT(name)
#define SILENT(name)
#define MISSING(name) \
    static OrtStatus *name(void) { return refuse(#name); }
#include "compile_slots.inc"
#include "slots.inc"
#undef RETURNS
#undef STATUS
#undef NO_EFFECT
#undef SILENT
#undef MISSING

// TensorRT's slots hold the same functions as CUDA's.
#define SessionOptionsAppendExecutionProvider_TensorRT_V2 \
    SessionOptionsAppendExecutionProvider_CUDA_V2
#define CreateTensorRTProviderOptions CreateCUDAProviderOptions
#define UpdateTensorRTProviderOptions UpdateCUDAProviderOptions
#define UpdateTensorRTProviderOptionsWithValue UpdateCUDAProviderOptionsWithValue
#define GetTensorRTProviderOptionsByName GetCUDAProviderOptionsByName
#define GetTensorRTProviderOptionsAsString GetCUDAProviderOptionsAsString
#define ReleaseTensorRTProviderOptions ReleaseCUDAProviderOptions

#define RETURNS(type, name, ...) name,
#define STATUS(name, ...) name,
#define NO_EFFECT(name) do_nothing,
#define SILENT(name) do_nothing,
#define MISSING(name) name,

static const OrtApi api = {
#include "slots.inc"
};

static const OrtCompileApi compile_api = {
#include "compile_slots.inc"
};

const OrtCompileApi *GetCompileApi(void) { return &compile_api; }

const char *GetBuildInfoString(void) { return "Sard " SARD_VERSION ", with ONNX Runtime's C ABI"; }

// Each version's table begins with the one before.
static const OrtApi *get_api(uint32_t version) {
    return version >= 1 && version <= ORT_API_VERSION ? &api : NULL;
}

// Clients read the version of the API from it.
static const char *get_version(void) { return "1.32.0"; }

const OrtApiBase *OrtGetApiBase(void) {
    static const OrtApiBase base = {get_api, get_version};
    return &base;
}
