// Descriptions of memory, and allocators for the host and the GPU.
#include <stdio.h>
#include <string.h>

#include "internal.h"

#define HOST_NAME "Cpu"
#define CUDA_NAME "Cuda"
#define PINNED_NAME "CudaPinned"
enum { NVIDIA = 0x10DE, ALIGNMENT = 64 };

// ---- OrtMemoryInfo ----

OrtMemoryInfo memory_on(SardDevice device) {
    if (device.kind == SARD_CPU) return (OrtMemoryInfo){.name = HOST_NAME};
    return (OrtMemoryInfo){.name = CUDA_NAME, .id = device.index};
}

static bool is_named(const OrtMemoryInfo *memory, const char *name) {
    return strcmp(memory->name, name) == 0;
}

// A device's memory of any type but the default is on the host.
static bool is_on_host(const OrtMemoryInfo *memory) {
    return is_named(memory, HOST_NAME) || is_named(memory, PINNED_NAME) ||
           (is_named(memory, CUDA_NAME) && memory->memory_type != OrtMemTypeDefault);
}

OrtStatus *memory_device(const OrtMemoryInfo *memory, SardDevice *device) {
    REQUIRE(memory, "the memory info is NULL");
    REQUIRE(is_on_host(memory) || is_named(memory, CUDA_NAME),
            "the memory is '%s', expected " HOST_NAME ", " CUDA_NAME " or " PINNED_NAME,
            memory->name);
    *device = is_on_host(memory) ? (SardDevice){SARD_CPU, 0} : (SardDevice){SARD_CUDA, memory->id};
    return NULL;
}

// Any name is taken, since clients describe memory that they may never use.
OrtStatus *CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int id,
                            OrtMemType memory_type, OrtMemoryInfo **memory) {
    REQUIRE_GIVEN(name);
    ALLOCATE(*memory, 1);
    **memory = (OrtMemoryInfo){"", allocator_type, memory_type, id};
    snprintf((*memory)->name, sizeof(*memory)->name, "%s", name);
    return NULL;
}

OrtStatus *CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                               OrtMemoryInfo **memory) {
    return CreateMemoryInfo(HOST_NAME, allocator_type, 0, memory_type, memory);
}

OrtStatus *CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device_type,
                               uint32_t vendor, int32_t id, OrtDeviceMemoryType memory_type,
                               size_t alignment UNUSED, OrtAllocatorType allocator_type,
                               OrtMemoryInfo **memory) {
    if (device_type == OrtMemoryInfoDeviceType_CPU) name = HOST_NAME;
    if (device_type == OrtMemoryInfoDeviceType_GPU && vendor == NVIDIA)
        name = memory_type == OrtDeviceMemoryType_DEFAULT ? CUDA_NAME : PINNED_NAME;
    return CreateMemoryInfo(name, allocator_type, id, OrtMemTypeDefault, memory);
}

void ReleaseMemoryInfo(OrtMemoryInfo *memory) { free(memory); }

OrtStatus *CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *order) {
    bool same = is_named(a, b->name) && a->id == b->id && a->memory_type == b->memory_type &&
                a->allocator_type == b->allocator_type;
    *order = same ? 0 : -1;
    return NULL;
}

OrtStatus *MemoryInfoGetName(const OrtMemoryInfo *memory, const char **name) {
    *name = memory->name;
    return NULL;
}

OrtStatus *MemoryInfoGetId(const OrtMemoryInfo *memory, int *id) {
    *id = memory->id;
    return NULL;
}

OrtStatus *MemoryInfoGetMemType(const OrtMemoryInfo *memory, OrtMemType *type) {
    *type = memory->memory_type;
    return NULL;
}

OrtStatus *MemoryInfoGetType(const OrtMemoryInfo *memory, OrtAllocatorType *type) {
    *type = memory->allocator_type;
    return NULL;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo *memory, OrtMemoryInfoDeviceType *type) {
    *type = is_on_host(memory) ? OrtMemoryInfoDeviceType_CPU : OrtMemoryInfoDeviceType_GPU;
}

OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo *memory) {
    return is_named(memory, PINNED_NAME) ? OrtDeviceMemoryType_HOST_ACCESSIBLE
                                         : OrtDeviceMemoryType_DEFAULT;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo *memory) {
    return is_named(memory, CUDA_NAME) || is_named(memory, PINNED_NAME) ? NVIDIA : 0;
}

// ---- Allocators ----

typedef struct {
    OrtAllocator functions;
    OrtMemoryInfo memory;
} Allocator;

static const OrtMemoryInfo *describe(const OrtAllocator *self) {
    return &((const Allocator *)self)->memory;
}

bool allocator_is_builtin(const OrtAllocator *allocator) { return allocator->Info == describe; }

static void *host_allocate(OrtAllocator *self UNUSED, size_t size) {
    return aligned_allocate(size ? size : 1, ALIGNMENT);
}

static void host_free(OrtAllocator *self UNUSED, void *memory) { aligned_free(memory); }

static Allocator host_allocator = {
    {ORT_API_VERSION, host_allocate, host_free, describe, .Reserve = host_allocate},
    {.name = HOST_NAME}};

// sard.h gives GPU memory only as tensors, so each address is listed with its tensor.
typedef struct Block {
    struct Block *next;
    void *address;
    SardValue *tensor;
} Block;

static Block *blocks;
static Mutex blocks_lock = MUTEX_INITIALIZER;

static void *device_allocate(OrtAllocator *self, size_t size) {
    SardTensor bytes = {SARD_UINT8, 1, &(int64_t){size ? (int64_t)size : 1},
                        .device = {SARD_CUDA, describe(self)->id}};
    Block *block = malloc(sizeof *block);
    if (!block || sard_tensor_create(&bytes, &block->tensor, NULL)) {
        free(block);
        return NULL;
    }
    sard_tensor_describe(block->tensor, &bytes);
    block->address = bytes.data;
    mutex_lock(&blocks_lock);
    block->next = blocks;
    blocks = block;
    mutex_unlock(&blocks_lock);
    return bytes.data;
}

static void device_free(OrtAllocator *self UNUSED, void *address) {
    mutex_lock(&blocks_lock);
    Block **link = &blocks;
    while (*link && (*link)->address != address) link = &(*link)->next;
    Block *block = *link;
    if (block) *link = block->next;
    mutex_unlock(&blocks_lock);
    if (block) sard_value_free(block->tensor);
    free(block);
}

OrtStatus *GetAllocatorWithDefaultOptions(OrtAllocator **allocator) {
    *allocator = &host_allocator.functions;
    return NULL;
}

OrtStatus *CreateAllocator(const OrtSession *session UNUSED, const OrtMemoryInfo *memory,
                           OrtAllocator **result) {
    SardDevice device;
    Allocator *allocator;
    TRY(memory_device(memory, &device));
    ALLOCATE(allocator, 1);
    *allocator = (Allocator){host_allocator.functions, *memory};
    if (device.kind == SARD_CUDA) {
        allocator->functions.Alloc = allocator->functions.Reserve = device_allocate;
        allocator->functions.Free = device_free;
    }
    *result = &allocator->functions;
    return NULL;
}

// There is one for the host alone.
OrtStatus *GetSharedAllocator(OrtEnv *environment UNUSED, const OrtMemoryInfo *memory,
                              OrtAllocator **allocator) {
    REQUIRE_GIVEN(memory);
    *allocator = is_named(memory, HOST_NAME) ? &host_allocator.functions : NULL;
    return NULL;
}

void ReleaseAllocator(OrtAllocator *allocator) {
    if (allocator != &host_allocator.functions) free(allocator);
}

OrtStatus *AllocatorAlloc(OrtAllocator *allocator, size_t size, void **memory) {
    REQUIRE_GIVEN(allocator);
    *memory = allocator->Alloc(allocator, size);
    return *memory || !size ? NULL : out_of_memory();
}

OrtStatus *AllocatorFree(OrtAllocator *allocator, void *memory) {
    REQUIRE_GIVEN(allocator);
    allocator->Free(allocator, memory);
    return NULL;
}

OrtStatus *AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **memory) {
    REQUIRE_GIVEN(allocator);
    *memory = allocator->Info(allocator);
    return NULL;
}

// An allocator without an arena has no statistics.
OrtStatus *AllocatorGetStats(const OrtAllocator *allocator UNUSED, OrtKeyValuePairs **statistics) {
    ALLOCATE(*statistics, 1);
    return NULL;
}

OrtStatus *give_text(const char *text, OrtAllocator *allocator, char **copy) {
    void *memory;
    size_t size = strlen(text) + 1;
    TRY(AllocatorAlloc(allocator, size, &memory));
    *copy = memcpy(memory, text, size);
    return NULL;
}

// ---- Handles to things that Sard does not have ----

static struct OrtPlaceholder {
    char unused;
} placeholder;

OrtStatus *CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **container) {
    *container = &placeholder;
    return NULL;
}

OrtStatus *CreateArenaCfgV2(const char *const *keys UNUSED, const size_t *values UNUSED,
                            size_t count UNUSED, OrtArenaCfg **configuration) {
    *configuration = &placeholder;
    return NULL;
}

OrtStatus *CreateArenaCfg(size_t limit UNUSED, int strategy UNUSED, int first_chunk UNUSED,
                          int most_waste UNUSED, OrtArenaCfg **configuration) {
    return CreateArenaCfgV2(NULL, NULL, 0, configuration);
}
