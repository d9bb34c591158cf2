// Copies between the host and the GPU. The GPU reads and writes only pinned memory, and one core
// cannot fill that as fast as the bus empties it. So a copy goes in pieces, on several cores.
#include "base/pool.h"
#include "cuda/gpu.h"

#include <string.h>

enum { MOST_COPIERS = 8 };

char *staging_borrow(Gpu *gpu) {
    mutex_lock(&gpu->memory_lock);
    void *buffer = gpu->idle_staging;
    if (buffer) gpu->idle_staging = *(void **)buffer;
    mutex_unlock(&gpu->memory_lock);
    return buffer || !driver.allocate_pinned(&buffer, STAGING_BYTES) ? buffer : NULL;
}

void staging_return(Gpu *gpu, char *buffer) {
    if (!buffer) return;
    mutex_lock(&gpu->memory_lock);
    *(void **)buffer = gpu->idle_staging;
    gpu->idle_staging = buffer;
    mutex_unlock(&gpu->memory_lock);
}

static int copy_and_wait(void *target, const void *source, size_t size) {
    int result = driver.copy(target, source, size, STREAM_PER_THREAD);
    return result ? result : driver.synchronize(STREAM_PER_THREAD);
}

typedef struct {
    Gpu *gpu;
    const char *source;
    char *target;
    size_t size, piece_size;
    bool uploads;
    _Atomic int *result;
} Transfer;

static void copy_piece(const void *argument, int64_t index, int thread) {
    (void)thread;
    const Transfer *transfer = argument;
    size_t start = (size_t)index * transfer->piece_size;
    size_t size = (size_t)minimum((int64_t)(transfer->size - start), (int64_t)transfer->piece_size);
    const char *source = transfer->source + start;
    char *target = transfer->target + start;
    gpu_enter(transfer->gpu);
    char *buffer = staging_borrow(transfer->gpu);
    int result = !buffer             ? CUDA_ERROR_OUT_OF_MEMORY
                 : transfer->uploads ? copy_and_wait(target, memcpy(buffer, source, size), size)
                                     : copy_and_wait(buffer, source, size);
    if (result) *transfer->result = result;
    else if (!transfer->uploads) memcpy(target, buffer, size);
    staging_return(transfer->gpu, buffer);
    gpu_leave(transfer->gpu);
}

// As opposed to memory that is on a GPU, or pinned already.
static bool is_pageable(const void *address) {
    unsigned type = 0;
    driver.describe_pointer(1, &(int){CU_POINTER_ATTRIBUTE_MEMORY_TYPE}, &(void *){&type}, address);
    return type == 0;
}

static int copy_staged(Gpu *gpu, const void *source, void *target, size_t size, bool uploads) {
    _Atomic int result = 0;
    int64_t piece_size =
        clamp(round_up((int64_t)size / MOST_COPIERS, SMALL_COPY), SMALL_COPY, STAGING_BYTES);
    int64_t pieces = divide_up((int64_t)size, piece_size);
    Transfer transfer = {gpu, source, target, size, (size_t)piece_size, uploads, &result};
    if (pieces == 1) {
        copy_piece(&transfer, 0, 0);
        return result;
    }
    pool_retain(); // A value may be copied while there is no engine.
    pool_run((int)minimum(minimum(pieces, gpu->host_cores), MOST_COPIERS), pieces, copy_piece,
             &transfer);
    pool_release();
    return result;
}

Status gpu_copy(const Device *device, const void *source, void *target, size_t size, Error *error) {
    Gpu *gpu = (Gpu *)device;
    if (size == 0) return SARD_OK;
    if (!gpu->context) {
        memmove(target, source, size);
        return SARD_OK;
    }
    gpu_enter(gpu);
    bool uploads = is_pageable(source);
    int result = uploads || is_pageable(target) ? copy_staged(gpu, source, target, size, uploads)
                                                : copy_and_wait(target, source, size);
    gpu_leave(gpu);
    return cuda_check(result, "copying", error);
}
