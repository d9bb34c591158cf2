#include "base/memory.h"

#include "base/system.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_BLOCK = 4 << 20 };

struct Budget {
    size_t limit;
    atomic_size_t used; // With one more for its creator, so that zero means that it can go.
};

// Stands just before each block.
typedef struct {
    void *start;
    size_t size; // From `start` on.
    Budget *budget;
    bool is_mapped;
} Header;

static _Thread_local Guard *innermost;
static _Atomic uint64_t allocation_count;
static _Atomic uint64_t failing_allocation;

void guard_enter(Guard *guard, Error *error) {
    guard->outer = innermost;
    guard->error = error;
    guard->budget = innermost ? innermost->budget : NULL;
    innermost = guard;
}

void guard_leave(Guard *guard) { innermost = guard->outer; }

void guard_charge(Budget *budget) { innermost->budget = budget; }

void memory_exhausted(const char *what, size_t size) {
    if (size == SIZE_MAX)
        error_format(innermost->error, SARD_NO_MEMORY, "out of %s: a size overflows", what);
    else
        error_format(innermost->error, SARD_NO_MEMORY, "out of %s: %zu more bytes were needed",
                     what, size);
    longjmp(innermost->landing, 1);
}

void memory_pass_on(const Error *cause) {
    *innermost->error = *cause;
    longjmp(innermost->landing, 1);
}

size_t memory_size(size_t count, size_t size) {
    size_t product;
    if (__builtin_mul_overflow(count, size, &product) || product > PTRDIFF_MAX / 2)
        memory_exhausted("memory", SIZE_MAX);
    return product;
}

Budget *budget_create(size_t limit) {
    Budget *budget = malloc(sizeof *budget);
    if (!budget) memory_exhausted("memory", sizeof *budget);
    *budget = (Budget){limit, 1};
    return budget;
}

static void refund(Budget *budget, size_t size) {
    if (budget && atomic_fetch_sub(&budget->used, size) == size) free(budget);
}

void budget_release(Budget *budget) { refund(budget, 1); }

static void charge(Budget *budget, size_t size) {
    size_t used = atomic_load(&budget->used);
    while (size <= budget->limit && used - 1 <= budget->limit - size)
        if (atomic_compare_exchange_weak(&budget->used, &used, used + size)) return;
    error_format(innermost->error, SARD_NO_MEMORY,
                 "the option memory_limit allows %zu bytes: %zu are in use, and %zu more were "
                 "needed",
                 budget->limit, used - 1, size);
    longjmp(innermost->landing, 1);
}

void *memory_allocate(size_t size) {
    uint64_t number = atomic_fetch_add_explicit(&allocation_count, 1, memory_order_relaxed) + 1;
    if (number == atomic_load_explicit(&failing_allocation, memory_order_relaxed))
        memory_exhausted("memory", size);

    Header header = {.size = memory_size(size, 1) + sizeof(Header) + CACHE_LINE,
                     .budget = innermost ? innermost->budget : NULL,
                     .is_mapped = size >= LARGE_BLOCK};
    if (header.budget) charge(header.budget, header.size);
    header.start = header.is_mapped ? pages_allocate(header.size) : malloc(header.size);
    if (!header.start) {
        refund(header.budget, header.size);
        memory_exhausted("memory", size);
    }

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
    if (header.is_mapped) pages_free(header.start, header.size);
    else free(header.start);
    refund(header.budget, header.size);
}

uint64_t memory_allocation_count(void) { return atomic_load(&allocation_count); }

void memory_fail_allocation(uint64_t nth) {
    atomic_store(&failing_allocation, nth ? memory_allocation_count() + nth : 0);
}
