// Threads in WebAssembly.
//
// A page's main thread may not sleep, so locking and joining spin, and only a worker may wait on a
// condition. Nor can a worker be started while that thread is busy, so the host starts them all
// beforehand, and each sleeps in a slot until it is given a function.
#include "base/system.h"
#include "base/web/imports.h"

// The stack of calls and scalars is the engine's own. This one holds only arrays and structures.
enum { STACK_SIZE = 1 << 20, STACK_ALIGNMENT = 16 };

typedef enum { IDLE, TAKEN, RUNNING, FINISHED } State;

// It stands at the top of its worker's stack.
typedef struct ThreadSlot {
    atomic_int state;
    void *(*function)(void *), *argument;
    struct ThreadSlot *next;
    _Alignas(STACK_ALIGNMENT) char locals[]; // The thread-local variables.
} ThreadSlot;

static ThreadSlot *_Atomic slots;

void __wasm_init_tls(void *locals); // From the linker.

static void sleep_while(atomic_int *word, int value) {
    __builtin_wasm_memory_atomic_wait32((int *)word, value, -1);
}

static void wake(atomic_int *word) { __builtin_wasm_memory_atomic_notify((int *)word, 1); }

// ---- Locks ----

void mutex_initialize(Mutex *mutex) { atomic_init(&mutex->state, 0); }
void mutex_unlock(Mutex *mutex) { mutex->state = 0; }

void mutex_lock(Mutex *mutex) {
    while (mutex->state || atomic_exchange(&mutex->state, 1)) thread_pause();
}

void condition_initialize(Condition *condition) { atomic_init(&condition->state, 0); }

void condition_wait(Condition *condition, Mutex *mutex) {
    int signals = condition->state;
    mutex_unlock(mutex);
    sleep_while(&condition->state, signals);
    mutex_lock(mutex);
}

void condition_signal(Condition *condition) {
    condition->state++;
    wake(&condition->state);
}

// ---- The host's workers ----

// NULL if there is no memory.
FOR_HOST("thread_prepare") ThreadSlot *thread_prepare(void) {
    char *stack = pages_allocate(STACK_SIZE + sizeof(ThreadSlot) + __builtin_wasm_tls_size());
    return stack ? (ThreadSlot *)(stack + STACK_SIZE) : NULL;
}

FOR_HOST("thread_serve") _Noreturn void thread_serve(ThreadSlot *slot) {
    __wasm_init_tls(slot->locals);
    for (;;) {
        for (int state; (state = slot->state) != RUNNING;) sleep_while(&slot->state, state);
        slot->function(slot->argument);
        slot->state = FINISHED;
    }
}

// Once its worker is known to have started.
FOR_HOST("thread_offer") void thread_offer(ThreadSlot *slot) {
    slot->next = slots;
    slots = slot;
}

// ---- Threads ----

bool thread_start(Thread *thread, void *(*function)(void *), void *argument) {
    for (ThreadSlot *slot = slots; slot; slot = slot->next) {
        if (!atomic_compare_exchange_strong(&slot->state, &(int){IDLE}, TAKEN)) continue;
        slot->function = function;
        slot->argument = argument;
        slot->state = RUNNING;
        wake(&slot->state);
        *thread = slot;
        return true;
    }
    return false;
}

void thread_join(Thread thread) {
    while (thread->state != FINISHED) thread_pause();
    thread->state = IDLE;
}

void thread_yield(void) {}

uintptr_t thread_identity(void) { return (uintptr_t)__builtin_wasm_tls_base(); }

int processor_count(void) {
    int count = 1;
    for (const ThreadSlot *slot = slots; slot; slot = slot->next) count++;
    return count;
}
