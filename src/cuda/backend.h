// What the files of the GPU back end share: the back end itself, and a context's state.
#pragma once

#include "cuda/cuda.h"
#include "cuda/gpu.h"
#include "cuda/kernels/arguments.h"

typedef enum {
    COUNTER_DIRECT_RUNS, // Of segments, kernel by kernel.
    COUNTER_CAPTURES,
    COUNTER_REPLAYS, // Of a graph that an earlier run captured.
    COUNTER_COMPILED,
    COUNTER_COUNT
} Counter;

typedef struct Collection Collection;

typedef enum { LIBRARY_BLAS, LIBRARY_DNN, LIBRARY_COUNT } ProductLibrary;

// The way that each large product has turned out to be fastest, and the libraries that had a say.
typedef struct {
    Mutex lock;
    Arena arena;
    Map ways;
    _Atomic bool relies_on[LIBRARY_COUNT];
} Tuning;

typedef struct {
    Backend base;
    Gpu *gpu;
    CudaOptions options;    // With the cache's folder filled in, or NULL if there is none.
    Map saved_entries;      // The engine's own cache: each CacheEntry by its key.
    Collection *collection; // Set while entries are gathered for saving an engine.
    size_t weight_bytes;
    Map *uploaded;     // The weights by their contents, if subgraphs may have the same ones.
    Arena *room_arena; // For packing weights, while compiling.
    void *room;
    size_t room_size;
    Tuning *tuning;
    _Atomic uint64_t *counters;
} CudaBackend;

static inline const CudaBackend *cuda_backend(const Backend *backend) {
    return (const CudaBackend *)backend;
}

static inline void cuda_count(const CudaBackend *backend, Counter counter) {
    atomic_fetch_add_explicit(&backend->counters[counter], 1, memory_order_relaxed);
}

// "cuDNN 9.14.0", or "cuDNN missing".
Label cuda_library_text(ProductLibrary library);

// The arguments of a segment's kernels on the device, and a copy of what it holds.
typedef struct {
    char *address, *mirror; // The copy is in pinned memory.
    size_t capacity, size;
    Event sent; // For an asynchronous back end: the copy has been read.
} ParameterBlock;

typedef struct SegmentGraphs SegmentGraphs;

enum { DEEPEST_GATE = 4 }; // How far conditional nodes nest.

// A context's state. Its stream is idle between segments, unless a run only queued its work.
typedef struct {
    const CudaBackend *backend;
    Arena arena;
    Stream stream;     // The caller's, or else own_stream.
    Stream own_stream; // It waits for CUDA's default stream, where inputs are often made.
    Stream capture_streams[1 + DEEPEST_GATE]; // Nothing ever runs on them. Made at first need.
    Fault *fault;
    char *staging; // For uploads, of which the first `staged` bytes may still be on their way.
    size_t staged;
    void *dnn_handle;
    ParameterBlock single; // For a step that runs alone.
    LIST(SegmentGraphs *) segments;
    Text signature, parameters; // Room for describing one run.
} Session;

// The Backend's functions, in session.c and replay.c.
Status session_open(const Backend *backend, void **state, Error *error);
void session_close(void *state);
Status session_upload(void *state, const void *source, void *target, size_t size, Error *error);
Status session_wait(void *state, Error *error);
Status session_prepare(const Backend *backend, Plan *plan, Arena *scratch, Error *error);
Status session_execute(Plan *plan, const StepContext *context, Error *error);

// Runs one step and waits for it. This is every step's function, which only observed runs call.
Status session_run_step(const void *arguments, const StepContext *context, Error *error);

// The time that the GPU takes for a linked plan, in nanoseconds.
Status session_time(Session *session, const Plan *plan, double *time, Error *error);

void session_drop_graphs(Session *session);

// Makes room, which may move the block, and then sends whatever differs from what it holds.
Status block_reserve(Session *session, ParameterBlock *block, size_t size, Error *error);
Status block_send(Session *session, ParameterBlock *block, const Text *parameters, Error *error);
void block_free(Session *session, ParameterBlock *block);
