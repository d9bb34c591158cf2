// The library aligns a block within a larger one, whose rest would hide a short overrun from ASan.
// So the linker sends its calls here.
#include "base/memory.h"

// Larger blocks may be mapped, and the mark would outlast them.
enum { RED_ZONE = 128, LARGEST_GUARDED = 2 << 20 };

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
void __asan_poison_memory_region(const volatile void *start, size_t size);
void *__real_memory_allocate(size_t size);

void *__wrap_memory_allocate(size_t size) {
    if (size > LARGEST_GUARDED) return __real_memory_allocate(size);
    char *block = __real_memory_allocate(size + RED_ZONE);
    __asan_poison_memory_region(block + size, RED_ZONE);
    return block;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
