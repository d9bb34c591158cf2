// The back end for NVIDIA's GPUs, as the runtime sees it. docs/gpu.md describes how it works.
#pragma once

#include "cuda/ways.h"
#include "onnx/model.h"
#include "plan/backend.h"

typedef struct {
    int index;
    int architecture;      // If not zero, kernels are compiled for it, and nothing runs.
    ElementType precision; // What float32 products are done in.
    bool tf32;
    bool graphs;
    bool asynchronous;        // Runs may return early, and libraries use the caller's memory.
    Way way;                  // For every product that it can do.
    void *stream;             // The caller's, or NULL.
    size_t memory_limit;      // For the weights and one plan's workspace together. Zero means none.
    const char *cache_folder; // NULL means the user's own.
    const Log *log;           // Lasts as long as the back end.
} CudaOptions;

Status cuda_backend_create(Arena *arena, const CudaOptions *options, Backend **created,
                           Error *error);

// Gives a new back end an engine's cache section, which lasts as long as it does. If it `collects`,
// it notes each entry that it uses or makes until cuda_take_cache. One thread runs it till then.
void cuda_adopt_cache(Backend *backend, Arena *arena, const CacheEntries *entries, bool collects);
CacheEntries cuda_take_cache(Backend *backend);

// For values that are created without an engine.
Status cuda_device(int index, const Device **device, Error *error);

void cuda_report_counters(const Backend *backend, SardCounterReport report, void *user);

// For a saved engine: the libraries that it has relied on so far, with their versions.
Label cuda_libraries_used(const Backend *backend);

// The same libraries as in such a text, with the versions that they have here.
Label cuda_libraries_here(const char *used);

// As sard_probe.
bool cuda_probe(void (*report)(void *user, const SardFinding *finding), void *user);
