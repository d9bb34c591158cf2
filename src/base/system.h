// The operating system, apart from files: pages, time, threads, the processor, shared libraries.
// Each kind of system has these functions in a folder of its own.
#pragma once

#include "base/common.h"

#include <stdlib.h>

#if defined(_WIN32)
#include "base/windows/threads.h"
#elif defined(__wasm__)
#include "base/web/threads.h"
#else
#include "base/posix/threads.h"
#endif

// Zeroed pages, huge ones where the system has them; NULL on failure.
void *pages_allocate(size_t size);
void pages_free(void *pages, size_t size);

uint64_t clock_nanoseconds(void); // Monotonic.

// NULL if it is unset or empty.
static inline const char *environment_get(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void mutex_initialize(Mutex *mutex);
void mutex_lock(Mutex *mutex);
void mutex_unlock(Mutex *mutex);

void condition_initialize(Condition *condition);
void condition_wait(Condition *condition, Mutex *mutex);
void condition_signal(Condition *condition);

// As on Linux; other systems' defaults are as little as 64 KiB.
enum { THREAD_STACK_SIZE = 8 << 20 };

// The Thread stays in its place until it is joined.
bool thread_start(Thread *thread, void *(*function)(void *), void *argument);
void thread_join(Thread thread);
void thread_yield(void);
uintptr_t thread_identity(void); // Differs between threads that are alive together.

// Tells the processor that this is a spin loop.
static inline void thread_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

uint64_t process_identity(void);

// Has the three called around every later fork of the process.
void process_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

// The physical cores that this process may use, by its affinity and its container's quota.
int processor_count(void);

// What both the processor and the operating system support.
typedef struct {
    bool avx2;   // With FMA and F16C.
    bool avx512; // F, BW, DQ and VL.
    bool avx512_vnni;
    bool avx512_bf16;
    bool neon_dot;
    bool neon_i8mm;
    size_t level2_cache; // Bytes for one core.
} Features;

Features processor_features(void);

// A library stays loaded for the life of the process. NULL if it, or the symbol, is not found.
void *library_open(const char *name);
void *library_symbol(void *library, const char *name);

// The file that holds Sard's own code, or NULL.
const char *library_own_path(void);
