// Memory and time in WebAssembly, which has neither processes nor shared libraries.
#include "base/system.h"
#include "base/web/imports.h"

#include <string.h>

enum { PAGE = 1 << 16 };

// The C library's allocator knows nothing of threads, so the linker sends each call through here.
#define UNDER_LOCK(Result, name, parameters, arguments) \
    Result __real_##name parameters;                    \
    Result __wrap_##name parameters {                   \
        mutex_lock(&allocator);                         \
        Result result = __real_##name arguments;        \
        mutex_unlock(&allocator);                       \
        return result;                                  \
    }

static Mutex allocator;

UNDER_LOCK(void *, malloc, (size_t size), (size))
UNDER_LOCK(void *, calloc, (size_t count, size_t size), (count, size))

void __real_free(void *memory);
void __wrap_free(void *memory) {
    mutex_lock(&allocator);
    __real_free(memory);
    mutex_unlock(&allocator);
}

// What the memory grows by is zero already, and costs nothing until it is touched.
void *pages_allocate(size_t size) {
    mutex_lock(&allocator);
    int64_t old_end = (int64_t)__builtin_wasm_memory_size(0) * PAGE;
    char *pages = __real_malloc(size);
    mutex_unlock(&allocator);
    return pages ? memset(pages, 0, (size_t)clamp(old_end - (uintptr_t)pages, 0, size)) : NULL;
}

void pages_free(void *pages, size_t size) {
    (void)size;
    free(pages);
}

uint64_t clock_nanoseconds(void) { return (uint64_t)(host_milliseconds() * 1e6); }

// In place of the C library's, which would ask the host for an environment.
char *getenv(const char *name) {
    (void)name;
    return NULL;
}

uint64_t process_identity(void) { return 0; }

void process_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}

void *library_open(const char *name) {
    (void)name;
    return NULL;
}

void *library_symbol(void *library, const char *name) {
    (void)library, (void)name;
    return NULL;
}

const char *library_own_path(void) { return NULL; }
