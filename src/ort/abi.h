// The types of ONNX Runtime's C ABI, as far as Sard implements it. Names, numbers and layouts are
// fixed by that ABI, and tests/clients compares them with its published header.
#ifndef SARD_ORT_ABI_H
#define SARD_ORT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ORT_API_VERSION 32

// What a path is made of.
#ifdef _WIN32
typedef wchar_t OrtChar;
#else
typedef char OrtChar;
#endif

typedef enum {
    ORT_OK = 0,
    ORT_FAIL = 1,
    ORT_INVALID_ARGUMENT = 2,
    ORT_NO_SUCHFILE = 3,
    ORT_INVALID_PROTOBUF = 7,
    ORT_NOT_IMPLEMENTED = 9,
    ORT_INVALID_GRAPH = 10,
    ORT_EP_FAIL = 11,
} OrtErrorCode;

// The same numbers as SardElementType's, up to float4.
typedef enum {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 = 24,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 = 25,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0 = 26,
} ONNXTensorElementDataType;

typedef enum {
    ONNX_TYPE_TENSOR = 1,
    ONNX_TYPE_SEQUENCE = 2,
    ONNX_TYPE_MAP = 3,
    ONNX_TYPE_OPTIONAL = 6,
} ONNXType;

// The first three are SardLogLevel's.
typedef enum { ORT_LOGGING_LEVEL_WARNING = 2, ORT_LOGGING_LEVEL_FATAL = 4 } OrtLoggingLevel;

typedef enum {
    ORT_DISABLE_ALL = 0,
    ORT_ENABLE_BASIC = 1,
    ORT_ENABLE_LAYOUT = 3,
    ORT_ENABLE_ALL = 99,
} GraphOptimizationLevel;

typedef enum { ORT_SEQUENTIAL = 0 } ExecutionMode;
typedef enum { OrtInvalidAllocator = -1, OrtDeviceAllocator = 0 } OrtAllocatorType;
typedef enum { OrtMemTypeCPUInput = -2, OrtMemTypeDefault = 0 } OrtMemType;
typedef enum {
    OrtMemoryInfoDeviceType_CPU = 0,
    OrtMemoryInfoDeviceType_GPU = 1
} OrtMemoryInfoDeviceType;
typedef enum {
    OrtDeviceMemoryType_DEFAULT = 0,
    OrtDeviceMemoryType_HOST_ACCESSIBLE = 5
} OrtDeviceMemoryType;
typedef enum { OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS = 2 } OrtCompileApiFlags;

typedef enum {
    OrtExecutionProviderDevicePolicy_PREFER_GPU = 3,
    OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE = 4,
} OrtExecutionProviderDevicePolicy;

// Callers see only pointers to these. Where several names stand for one struct, they share code.
typedef struct OrtStatus OrtStatus;
typedef struct OrtEnv OrtEnv;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtValue OrtValue;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtLogger OrtLogger;
typedef struct OrtApi OrtApi;
typedef struct OrtModelCompilationOptions OrtModelCompilationOptions;
typedef struct OrtTypeInfo OrtTypeInfo, OrtTensorTypeAndShapeInfo, OrtSequenceTypeInfo,
    OrtMapTypeInfo, OrtOptionalTypeInfo;
typedef struct OrtKeyValuePairs OrtKeyValuePairs, OrtCUDAProviderOptionsV2,
    OrtTensorRTProviderOptionsV2;
typedef struct OrtPlaceholder OrtArenaCfg, OrtPrepackedWeightsContainer, OrtEpDevice, OrtSyncStream;

typedef void (*OrtLoggingFunction)(void *user, OrtLoggingLevel severity, const char *category,
                                   const char *log_id, const char *location, const char *message);
typedef void (*RunAsyncCallbackFn)(void *user, OrtValue **outputs, size_t count, OrtStatus *status);
typedef OrtStatus *(*OrtWriteBufferFunc)(void *user, const void *bytes, size_t size);

// A caller's own allocator may end after Info.
typedef struct OrtAllocator OrtAllocator;
struct OrtAllocator {
    uint32_t version;
    void *(*Alloc)(OrtAllocator *self, size_t size);
    void (*Free)(OrtAllocator *self, void *memory);
    const OrtMemoryInfo *(*Info)(const OrtAllocator *self);
    void *(*Reserve)(OrtAllocator *self, size_t size);
    void (*GetStats)(void), (*AllocOnStream)(void), (*Shrink)(void); // May be NULL.
};

// These three go on with fields that Sard has no use for.
typedef struct {
    int device_id;
    int cudnn_conv_algo_search;
    size_t gpu_mem_limit;
    int arena_extend_strategy;
    int do_copy_in_default_stream;
    int has_user_compute_stream;
    void *user_compute_stream;
} OrtCUDAProviderOptions;

typedef struct {
    int device_id;
    int has_user_compute_stream;
    void *user_compute_stream;
    int trt_max_partition_iterations;
    int trt_min_subgraph_size;
    size_t trt_max_workspace_size;
    int trt_fp16_enable;
    int trt_int8_enable;
    const char *trt_int8_calibration_table_name;
    int trt_int8_use_native_calibration_table;
    int trt_dla_enable;
    int trt_dla_core;
    int trt_dump_subgraphs;
    int trt_engine_cache_enable;
    const char *trt_engine_cache_path;
} OrtTensorRTProviderOptions;

typedef struct {
    uint32_t version;
    int32_t logging_severity_level;
    const char *log_id;
    OrtLoggingFunction custom_logging_function;
    void *custom_logging_param;
    const OrtThreadingOptions *threading_options;
} OrtEnvCreationOptions;

typedef enum {
    INPUT_OUTPUT_REQUIRED = 0,
    INPUT_OUTPUT_OPTIONAL = 1,
    INPUT_OUTPUT_VARIADIC = 2,
} OrtCustomOpInputOutputCharacteristic;

// It ends sooner or later than this, by its version.
typedef struct OrtCustomOp OrtCustomOp;
struct OrtCustomOp {
    uint32_t version;
    void *(*CreateKernel)(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info);
    const char *(*GetName)(const OrtCustomOp *op);
    const char *(*GetExecutionProviderType)(const OrtCustomOp *op);
    ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp *op, size_t index);
    size_t (*GetInputTypeCount)(const OrtCustomOp *op);
    ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp *op, size_t index);
    size_t (*GetOutputTypeCount)(const OrtCustomOp *op);
    void (*KernelCompute)(void *kernel, OrtKernelContext *context);
    void (*KernelDestroy)(void *kernel);
    OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp *, size_t);
    OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp *, size_t);
    void (*unused[5])(void); // On memory types, and limits on repeated ports.
    OrtStatus *(*CreateKernelV2)(const OrtCustomOp *op, const OrtApi *api,
                                 const OrtKernelInfo *info, void **kernel);
    OrtStatus *(*KernelComputeV2)(void *kernel, OrtKernelContext *context);
};

// ---- The tables of functions ----

typedef struct OrtCompileApi OrtCompileApi;

#define RETURNS(type, name, ...) type (*name)(__VA_ARGS__);
#define STATUS(name, ...) RETURNS(OrtStatus *, name, __VA_ARGS__)
#define NO_EFFECT(name) RETURNS(OrtStatus *, name, void)
#define MISSING(name) RETURNS(OrtStatus *, name, void)
#define SILENT(name) RETURNS(OrtStatus *, name, void)
struct OrtApi {
#include "slots.inc"
};
struct OrtCompileApi {
#include "compile_slots.inc"
};
#undef RETURNS
#undef STATUS
#undef NO_EFFECT
#undef MISSING
#undef SILENT

typedef struct {
    const OrtApi *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} OrtApiBase;

// ---- All that the library exports ----

#pragma GCC visibility push(default)
const OrtApiBase *OrtGetApiBase(void);
OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options, int use_arena);
OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options, int device);
OrtStatus *OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions *options,
                                                             int device);
#pragma GCC visibility pop

#endif
