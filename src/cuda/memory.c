// GPU memory. The driver takes long to hand it out and halts the GPU to take it back, while a
// decoder wants dozens of new outputs at each step. So freed blocks wait in lists, by size.
#include "cuda/gpu.h"

enum { SMALLEST_BLOCK = 512, LARGEST_SPARE = 256 << 20, SPARE_LIMIT = 1 << 30 };

struct Allocation {
    void *memory;
    size_t size;
    Allocation *next; // Among the spares.
};

// Rounds a size up to one of eight in each octave, and returns the number of its list.
static int size_class(size_t *size) {
    if (*size > LARGEST_SPARE) return -1;
    size_t last = *size < SMALLEST_BLOCK ? SMALLEST_BLOCK - 1 : *size - 1;
    int shift = 60 - __builtin_clzll(last);
    *size = ((last >> shift) + 1) << shift;
    return 8 * shift + (int)(last >> shift) - 8;
}

static void release(const Gpu *gpu, void *memory) {
    gpu_enter(gpu);
    driver.free(memory);
    gpu_leave(gpu);
}

static void release_spares(Gpu *gpu) {
    for (int i = 0; i < SIZE_CLASSES; i++)
        for (; gpu->spares[i]; gpu->spares[i] = gpu->spares[i]->next)
            release(gpu, gpu->spares[i]->memory);
    gpu->spare_bytes = 0;
}

static Status note(Gpu *gpu, void *memory, size_t size) {
    // The driver reuses addresses, so a released block's entry serves again.
    void **slot = map_insert(&gpu->memory_arena, &gpu->allocations, (void *)&memory, sizeof memory);
    if (!*slot) *slot = ARENA_NEW(&gpu->memory_arena, Allocation);
    *(Allocation *)*slot = (Allocation){.memory = memory, .size = size};
    return SARD_OK;
}

static bool noted(Gpu *gpu, void *memory, size_t size) {
    Status status;
    Error error;
    GUARDED(status, &error, note(gpu, memory, size));
    return status == SARD_OK;
}

static void *take(Gpu *gpu, size_t size) {
    int list = size_class(&size);
    Allocation *spare = list < 0 ? NULL : gpu->spares[list];
    if (spare) {
        gpu->spares[list] = spare->next;
        gpu->spare_bytes -= size;
        return spare->memory;
    }
    void *memory;
    gpu_enter(gpu);
    int result = driver.allocate(&memory, size);
    if (result) {
        release_spares(gpu);
        result = driver.allocate(&memory, size);
    }
    gpu_leave(gpu);
    if (result) return NULL;
    if (noted(gpu, memory, size)) return memory;
    release(gpu, memory);
    return NULL;
}

void *gpu_allocate(const Device *device, size_t size) {
    Gpu *gpu = (Gpu *)device;
    if (!gpu->context) return memory_allocate_zeroed(size);
    mutex_lock(&gpu->memory_lock);
    void *memory = take(gpu, size);
    mutex_unlock(&gpu->memory_lock);
    if (!memory) memory_exhausted("GPU memory", size);
    return memory;
}

void gpu_free(const Device *device, void *memory) {
    Gpu *gpu = (Gpu *)device;
    if (!gpu->context || !memory) {
        memory_free(memory);
        return;
    }
    mutex_lock(&gpu->memory_lock);
    Allocation *block = map_get(&gpu->allocations, (void *)&memory, sizeof memory);
    int list = size_class(&block->size);
    if (list < 0) {
        release(gpu, memory);
    } else {
        // Starting afresh drops the sizes that are no longer asked for.
        if (gpu->spare_bytes + block->size > SPARE_LIMIT) release_spares(gpu);
        block->next = gpu->spares[list];
        gpu->spares[list] = block;
        gpu->spare_bytes += block->size;
    }
    mutex_unlock(&gpu->memory_lock);
}
