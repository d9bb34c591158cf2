#include "base/memory.h"

#include "base/system.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_BLOCK = 4 << 20 };

// Stands just before each block.
typedef struct {
    void *start;
    size_t mapped_size; // Zero for a block from malloc.
} Header;

static _Thread_local Guard *innermost;
static _Atomic uint64_t allocation_count;
static _Atomic uint64_t failing_allocation;

void guard_enter(Guard *guard, Error *error) {
    guard->outer = innermost;
    guard->error = error;
    innermost = guard;
}

void guard_leave(Guard *guard) { innermost = guard->outer; }

void memory_exhausted(const char *what, size_t size) {
    if (size == SIZE_MAX)
        error_format(innermost->error, SARD_NO_MEMORY, "out of %s: a size overflows", what);
    else
        error_format(innermost->error, SARD_NO_MEMORY, "out of %s: %zu more bytes were needed",
                     what, size);
    longjmp(innermost->landing, 1);
}

size_t memory_size(size_t count, size_t size) {
    size_t product;
    if (__builtin_mul_overflow(count, size, &product) || product > PTRDIFF_MAX / 2)
        memory_exhausted("memory", SIZE_MAX);
    return product;
}

void *memory_allocate(size_t size) {
    uint64_t number = atomic_fetch_add_explicit(&allocation_count, 1, memory_order_relaxed) + 1;
    if (number == atomic_load_explicit(&failing_allocation, memory_order_relaxed))
        memory_exhausted("memory", size);

    size_t padded = memory_size(size, 1) + sizeof(Header) + CACHE_LINE;
    Header header = {.mapped_size = size >= LARGE_BLOCK ? padded : 0};
    header.start = header.mapped_size ? pages_allocate(padded) : malloc(padded);
    if (!header.start) memory_exhausted("memory", size);

    char *block = (char *)header.start + sizeof(Header);
    block += -(uintptr_t)block % CACHE_LINE;
    memcpy(block - sizeof(Header), &header, sizeof(Header));
    return block;
}

void *memory_allocate_zeroed(size_t size) {
    void *block = memory_allocate(size);
    return size >= LARGE_BLOCK ? block : memset(block, 0, size); // Fresh pages are zero already.
}

void memory_free(void *memory) {
    if (!memory) return;
    Header header;
    memcpy(&header, (char *)memory - sizeof(Header), sizeof(Header));
    if (header.mapped_size) pages_free(header.start, header.mapped_size);
    else free(header.start);
}

uint64_t memory_allocation_count(void) { return atomic_load(&allocation_count); }

void memory_fail_allocation(uint64_t nth) {
    atomic_store(&failing_allocation, nth ? memory_allocation_count() + nth : 0);
}
