// The part of the CUDA driver's interface that Sard uses.
#pragma once

#include "cuda/libraries.h"

typedef struct CUctx_st *DriverContext;
typedef struct CUstream_st *Stream;
typedef struct CUevent_st *Event;
typedef struct CUmod_st *Module;
typedef struct CUfunc_st *DeviceFunction;
typedef struct CUgraph_st *CapturedGraph;
typedef struct CUgraphNode_st *GraphNode;
typedef struct CUgraphExec_st *ExecutableGraph;

#define STREAM_PER_THREAD ((Stream)2) // NOLINT(performance-no-int-to-ptr)

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_NOT_READY = 600,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_GRAPH_NODE_TYPE_CONDITIONAL = 13,
    CU_GRAPH_COND_TYPE_IF = 0,
    CU_GRAPH_COND_TYPE_WHILE = 1,
    CU_STREAM_SET_CAPTURE_DEPENDENCIES = 1,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT = 9,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
};

typedef struct {
    int id;
    _Alignas(8) unsigned value[16];
} LaunchAttribute;

typedef struct {
    unsigned blocks[3], threads[3], shared_bytes;
    Stream stream;
    const LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfiguration;

// The driver's CUgraphNodeParams, for a conditional node.
typedef struct {
    int node_type, reserved[3];
    uint64_t handle;
    int type;
    unsigned body_count;
    CapturedGraph *bodies;
    DriverContext context;
    int64_t unused[26];
} ConditionalNode;

#define DRIVER_FUNCTIONS(FUNCTION)                                                               \
    FUNCTION(initialize, cuInit, unsigned)                                                       \
    FUNCTION(version, cuDriverGetVersion, int *)                                                 \
    FUNCTION(error_text, cuGetErrorString, int, const char **)                                   \
    FUNCTION(device_count, cuDeviceGetCount, int *)                                              \
    FUNCTION(device, cuDeviceGet, int *, int)                                                    \
    FUNCTION(device_name, cuDeviceGetName, char *, int, int)                                     \
    FUNCTION(device_attribute, cuDeviceGetAttribute, int *, int, int)                            \
    FUNCTION(retain_context, cuDevicePrimaryCtxRetain, DriverContext *, int)                     \
    FUNCTION(push_context, cuCtxPushCurrent_v2, DriverContext)                                   \
    FUNCTION(pop_context, cuCtxPopCurrent_v2, DriverContext *)                                   \
    FUNCTION(allocate, cuMemAlloc_v2, void **, size_t)                                           \
    FUNCTION(free, cuMemFree_v2, void *)                                                         \
    FUNCTION(allocate_pinned, cuMemAllocHost_v2, void **, size_t)                                \
    FUNCTION(free_pinned, cuMemFreeHost, void *)                                                 \
    FUNCTION(copy, cuMemcpyAsync, void *, const void *, size_t, Stream)                          \
    FUNCTION(create_stream, cuStreamCreate, Stream *, unsigned)                                  \
    FUNCTION(destroy_stream, cuStreamDestroy_v2, Stream)                                         \
    FUNCTION(synchronize, cuStreamSynchronize, Stream)                                           \
    FUNCTION(create_event, cuEventCreate, Event *, unsigned)                                     \
    FUNCTION(destroy_event, cuEventDestroy_v2, Event)                                            \
    FUNCTION(record_event, cuEventRecord, Event, Stream)                                         \
    FUNCTION(await_event, cuEventSynchronize, Event)                                             \
    FUNCTION(query, cuStreamQuery, Stream)                                                       \
    FUNCTION(fill, cuMemsetD8Async, void *, unsigned char, size_t, Stream)                       \
    FUNCTION(describe_pointer, cuPointerGetAttributes, unsigned, const int *, void **,           \
             const void *)                                                                       \
    FUNCTION(map_tiles, cuTensorMapEncodeTiled, void *, int, unsigned, void *, const uint64_t *, \
             const uint64_t *, const unsigned *, const unsigned *, int, int, int, int)           \
    FUNCTION(map_patches, cuTensorMapEncodeIm2col, void *, int, unsigned, void *,                \
             const uint64_t *, const uint64_t *, const int *, const int *, unsigned, unsigned,   \
             const unsigned *, int, int, int, int)                                               \
    FUNCTION(create_condition, cuGraphConditionalHandleCreate, uint64_t *, CapturedGraph,        \
             DriverContext, unsigned, unsigned)                                                  \
    FUNCTION(describe_capture, cuStreamGetCaptureInfo_v3, Stream, int *, uint64_t *,             \
             CapturedGraph *, const GraphNode **, const void **, size_t *)                       \
    FUNCTION(add_node, cuGraphAddNode_v2, GraphNode *, CapturedGraph, const GraphNode *,         \
             const void *, size_t, ConditionalNode *)                                            \
    FUNCTION(continue_capture, cuStreamUpdateCaptureDependencies_v2, Stream, GraphNode *,        \
             const void *, size_t, unsigned)                                                     \
    FUNCTION(begin_capture_into, cuStreamBeginCaptureToGraph, Stream, CapturedGraph,             \
             const GraphNode *, const void *, size_t, int)                                       \
    FUNCTION(load_module, cuModuleLoadData, Module *, const void *)                              \
    FUNCTION(find_function, cuModuleGetFunction, DeviceFunction *, Module, const char *)         \
    FUNCTION(set_function_attribute, cuFuncSetAttribute, DeviceFunction, int, int)               \
    FUNCTION(launch, cuLaunchKernelEx, const LaunchConfiguration *, DeviceFunction, void **,     \
             void **)                                                                            \
    FUNCTION(begin_capture, cuStreamBeginCapture_v2, Stream, int)                                \
    FUNCTION(end_capture, cuStreamEndCapture, Stream, CapturedGraph *)                           \
    FUNCTION(instantiate, cuGraphInstantiateWithFlags, ExecutableGraph *, CapturedGraph,         \
             unsigned long long)                                                                 \
    FUNCTION(destroy_captured, cuGraphDestroy, CapturedGraph)                                    \
    FUNCTION(destroy_executable, cuGraphExecDestroy, ExecutableGraph)                            \
    FUNCTION(replay, cuGraphLaunch, ExecutableGraph, Stream)

typedef struct {
    DRIVER_FUNCTIONS(DECLARE_FUNCTION)
} Driver;

#define driver cuda_driver // The long name keeps clear of a program that links Sard statically.
extern Driver driver;
extern Library cuda_driver_library;

// Turns the driver's result into a status. `doing` completes "the GPU failed while ...".
Status cuda_check(int result, const char *doing, Error *error);
