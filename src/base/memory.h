// Heap memory, and what happens when there is none.
//
// No allocation in Sard returns NULL. One that fails jumps to the thread's innermost GUARDED call,
// which then yields SARD_NO_MEMORY. Every public function that allocates has such a guard. The jump
// leaks nothing, because whatever is allocated has an owner outside the guard before the next
// allocation: nearly always an arena (see arena_defer). A lock is taken outside a guard, and a task
// on the thread pool never allocates.
#pragma once

#include "base/error.h"

#include <setjmp.h>

// A limit on the bytes that are allocated at once under some guards.
typedef struct Budget Budget;

typedef struct Guard {
    jmp_buf landing;
    struct Guard *outer;
    Error *error;
    Budget *budget; // May be NULL.
} Guard;

// Sets status to the result of the call, or to SARD_NO_MEMORY if an allocation under it fails.
// Keep the function that uses this small: what it changes in its own locals is lost by the jump.
#define GUARDED(status, error, call)                           \
    do {                                                       \
        Guard guard_;                                          \
        guard_enter(&guard_, error);                           \
        if (setjmp(guard_.landing)) (status) = SARD_NO_MEMORY; \
        else (status) = (call);                                \
        guard_leave(&guard_);                                  \
    } while (0)

void guard_enter(Guard *guard, Error *error);
void guard_leave(Guard *guard);

// Jumps to the guard. `what` names the memory: "memory", "GPU memory".
_Noreturn void memory_exhausted(const char *what, size_t size);

// The same for a failure that an inner guard has caught, once the caller has tidied up.
_Noreturn void memory_pass_on(const Error *cause);

// count * size, where an overflow counts as running out of memory.
size_t memory_size(size_t count, size_t size);

// Uninitialised, and aligned to a cache line. Large blocks come straight from the operating system,
// in huge pages where it has them, and go straight back.
void *memory_allocate(size_t size);
void *memory_allocate_zeroed(size_t size);
void memory_free(void *memory);

// The budget lasts until it has been released and all that it paid for has been freed.
Budget *budget_create(size_t limit);
void budget_release(Budget *budget); // Accepts NULL.

// Charges all that is allocated under the innermost guard from now on, or with NULL nothing.
void guard_charge(Budget *budget);

// For the tests: how many allocations there have been, and making the nth one from now fail (zero
// for none).
uint64_t memory_allocation_count(void);
void memory_fail_allocation(uint64_t nth);
