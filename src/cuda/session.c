// A context's streams and parameter blocks.
#include "cuda/backend.h"
#include "cuda/dnn.h"

#include <string.h>

Status session_open(const Backend *backend, void **state, Error *error) {
    const CudaBackend *cuda = cuda_backend(backend);
    Session *session = memory_allocate_zeroed(sizeof(Session));
    session->backend = cuda;
    session->signature.arena = session->parameters.arena = &session->arena;
    int result = 0;
    if (cuda->gpu->context) {
        gpu_enter(cuda->gpu);
        result = driver.create_stream(&session->own_stream, 0);
        if (!result) result = driver.allocate_pinned((void **)&session->fault, sizeof(Fault));
        if (!result) *session->fault = (Fault){0};
        gpu_leave(cuda->gpu);
    }
    session->stream = cuda->options.stream ? cuda->options.stream : session->own_stream;
    if (result) session_close(session);
    else *state = session;
    return cuda_check(result, "creating a stream", error);
}

void session_close(void *state) {
    Session *session = state;
    Gpu *gpu = session->backend->gpu;
    gpu_enter(gpu);
    if (session->backend->options.asynchronous && gpu->context) driver.synchronize(session->stream);
    session_drop_graphs(session);
    block_free(session, &session->single);
    dnn_close(session);
    if (session->fault) driver.free_pinned(session->fault);
    if (session->own_stream) driver.destroy_stream(session->own_stream);
    for (size_t i = 0; i < COUNT_OF(session->capture_streams); i++)
        if (session->capture_streams[i]) driver.destroy_stream(session->capture_streams[i]);
    staging_return(gpu, session->staging);
    gpu_leave(gpu);
    arena_free(&session->arena);
    memory_free(session);
}

static int stage(Session *session, const void *source, void *target, size_t size) {
    if (!session->staging) session->staging = staging_borrow(session->backend->gpu);
    if (!session->staging) return CUDA_ERROR_OUT_OF_MEMORY;
    if (session->staged + size > STAGING_BYTES) {
        int result = driver.synchronize(session->stream);
        if (result) return result;
        session->staged = 0;
    }
    void *pinned = memcpy(session->staging + session->staged, source, size);
    session->staged += (size_t)round_up((int64_t)size, CACHE_LINE);
    return driver.copy(target, pinned, size, session->stream);
}

Status session_upload(void *state, const void *source, void *target, size_t size, Error *error) {
    Session *session = state;
    const Gpu *gpu = session->backend->gpu;
    if (!gpu->context || size == 0 || size > 2 * SMALL_COPY) {
        TRY(session_wait(session, error)); // Queued work may still use the target.
        return gpu_copy(&gpu->device, source, target, size, error);
    }
    gpu_enter(gpu);
    int result = stage(session, source, target, size);
    gpu_leave(gpu);
    return cuda_check(result, "copying", error);
}

Status session_wait(void *state, Error *error) {
    Session *session = state;
    const Gpu *gpu = session->backend->gpu;
    if (!gpu->context) return SARD_OK;
    gpu_enter(gpu);
    int result = driver.synchronize(session->stream);
    gpu_leave(gpu);
    session->staged = 0;
    return cuda_check(result, "computing", error);
}

void block_free(Session *session, ParameterBlock *block) {
    gpu_free(&session->backend->gpu->device, block->address);
    if (block->mirror) driver.free_pinned(block->mirror);
    if (block->sent) driver.destroy_event(block->sent);
    *block = (ParameterBlock){0};
}

Status block_reserve(Session *session, ParameterBlock *block, size_t size, Error *error) {
    enum { SPARE_ROOM = 4096 };
    if (size <= block->capacity) return SARD_OK;
    TRY(session_wait(session, error));
    block_free(session, block);
    size_t capacity = 2 * size + SPARE_ROOM;
    if (session->backend->options.asynchronous)
        TRY(cuda_check(driver.create_event(&block->sent, 0), "creating an event", error));
    TRY(cuda_check(driver.allocate_pinned((void **)&block->mirror, capacity), "pinning memory",
                   error));
    block->address = gpu_allocate(&session->backend->gpu->device, capacity);
    block->capacity = capacity;
    return SARD_OK;
}

Status block_send(Session *session, ParameterBlock *block, const Text *parameters, Error *error) {
    size_t size = parameters->length;
    if (size == 0 || (size == block->size && memcmp(block->mirror, parameters->bytes, size) == 0))
        return SARD_OK;
    if (block->sent) TRY(cuda_check(driver.await_event(block->sent), "computing", error));
    memcpy(block->mirror, parameters->bytes, size);
    int result = driver.copy(block->address, block->mirror, size, session->stream);
    if (!result && block->sent) result = driver.record_event(block->sent, session->stream);
    block->size = result ? 0 : size;
    return cuda_check(result, "copying", error);
}
