// One GPU as the whole process shares it: its context, its spare memory and its loaded kernels.
#pragma once

#include "base/datum.h"
#include "base/map.h"
#include "cuda/driver.h"

enum { OLDEST_ARCHITECTURE = 80, HOPPER = 90, SIZE_CLASSES = 8 * 64 };

typedef struct Allocation Allocation;

// It lasts as long as the process, since any value may hold memory on it.
typedef struct {
    Device device;
    DriverContext context; // NULL for a GPU that is only planned for, whose memory is the host's.
    char name[128];
    int architecture; // 90 for sm_90.
    int multiprocessors;
    int host_cores; // Counted once, since that reads files.

    Mutex memory_lock;
    Arena memory_arena;
    Map allocations; // By address.
    Allocation *spares[SIZE_CLASSES];
    size_t spare_bytes;
    void *idle_staging; // Pinned buffers, each of which starts with the next one's address.

    // Tables that take long to fill: kernels by source, and the libraries' plans by problem.
    Mutex build_lock;
    Arena build_arena;
    Map functions, library_plans;
    Mutex tuning_lock; // Taken before the build lock.
    void *blas_handle;
    void *dnn_handle; // For making plans. Each context has its own for running them.
} Gpu;

// Describes a GPU without starting it.
Status gpu_describe(int index, Gpu *gpu, Error *error);

Status gpu_open(int index, Gpu **gpu, Error *error);

// A stand-in, for which kernels are compiled and never run.
Status gpu_imagine(int architecture, Gpu **gpu, Error *error);

// Every call of the driver or a library stands between these two, and so must no allocation that
// could jump out. They nest, and leave the thread with the context that it had.
void gpu_enter(const Gpu *gpu);
void gpu_leave(const Gpu *gpu);

// Sets status to the result of a call that needs the GPU and may allocate.
#define ON_GPU(gpu, status, error, call) \
    do {                                 \
        gpu_enter(gpu);                  \
        GUARDED(status, error, call);    \
        gpu_leave(gpu);                  \
    } while (0)

// The Device's functions (memory.c). Freed memory is kept for reuse, up to a limit.
void *gpu_allocate(const Device *device, size_t size);
void gpu_free(const Device *device, void *memory);

// ---- transfer.c ----

Status gpu_copy(const Device *device, const void *source, void *target, size_t size, Error *error);

// Pinned buffers of that size, through which the host's memory passes. NULL if there is none to be
// had. The GPU has been entered.
enum { STAGING_BYTES = 1 << 20, SMALL_COPY = 256 << 10 };
char *staging_borrow(Gpu *gpu);
void staging_return(Gpu *gpu, char *buffer);
