// system.h on Windows.
#include "base/system.h"

#include "base/windows/wide.h"

#include <process.h>

_Static_assert(sizeof(Mutex) == sizeof(SRWLOCK), "a Mutex is a slim lock");
_Static_assert(sizeof(Condition) == sizeof(CONDITION_VARIABLE), "a Condition is the system's");

// Huge pages would need a privilege that programs rarely have.
void *pages_allocate(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void pages_free(void *pages, size_t size) {
    (void)size;
    VirtualFree(pages, 0, MEM_RELEASE);
}

uint64_t clock_nanoseconds(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)count.QuadPart, per_second = (uint64_t)frequency.QuadPart;
    return ticks / per_second * 1000000000u + ticks % per_second * 1000000000u / per_second;
}

void mutex_initialize(Mutex *mutex) { InitializeSRWLock((SRWLOCK *)mutex); }
void mutex_lock(Mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
void mutex_unlock(Mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void condition_initialize(Condition *condition) {
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}
void condition_wait(Condition *condition, Mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}
void condition_signal(Condition *condition) {
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

static unsigned __stdcall thread_main(void *argument) {
    const Thread *thread = argument;
    thread->function(thread->argument);
    return 0;
}

bool thread_start(Thread *thread, void *(*function)(void *), void *argument) {
    thread->function = function;
    thread->argument = argument;
    thread->handle = _beginthreadex(NULL, THREAD_STACK_SIZE, thread_main, thread,
                                    STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != 0;
}

void thread_join(Thread thread) {
    WaitForSingleObject((HANDLE)thread.handle, INFINITE);
    CloseHandle((HANDLE)thread.handle);
}

void thread_yield(void) { SwitchToThread(); }
uintptr_t thread_identity(void) { return GetCurrentThreadId(); }

uint64_t process_identity(void) { return GetCurrentProcessId(); }

// Windows has no fork.
void process_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}

// The cores' worth of time that the process's job allows, or zero if it sets no limit.
static int64_t quota_cores(int64_t all) {
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate;
    DWORD capped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    bool known = QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate,
                                           sizeof rate, NULL);
    return known && (rate.ControlFlags & capped) == capped ? divide_up(all * rate.CpuRate, 10000)
                                                           : 0;
}

// The physical cores behind so many logical processors. The system describes one group of
// processors, which stands for all if there is no mask.
static int64_t cores_behind(int64_t count, DWORD_PTR allowed) {
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION parts[512]; // Caches too, for at most 64 processors.
    DWORD size = sizeof parts;
    if (!GetLogicalProcessorInformation(parts, &size)) return count;
    int64_t cores = 0, processors = 0;
    for (size_t i = 0; i < size / sizeof *parts; i++) {
        DWORD_PTR usable = parts[i].ProcessorMask & (allowed ? allowed : ~(DWORD_PTR)0);
        if (parts[i].Relationship != RelationProcessorCore || !usable) continue;
        cores++;
        processors += __builtin_popcountll(usable);
    }
    return processors ? count * cores / processors : count;
}

int processor_count(void) {
    int64_t all = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), quota = quota_cores(all);
    DWORD_PTR allowed = 0, present; // A process that spans groups of processors has no mask.
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    int64_t count = cores_behind(allowed ? __builtin_popcountll(allowed) : all, allowed);
    return (int)maximum(quota ? minimum(count, quota) : count, 1);
}

// Never from the working directory, which may be anybody's.
void *library_open(const char *name) {
    WidePath wide;
    return widen(name, &wide) ? LoadLibraryExW(wide.text, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
                              : NULL;
}

void *library_symbol(void *library, const char *name) {
    return (void *)GetProcAddress(library, name);
}

const char *library_own_path(void) {
    static Mutex lock = MUTEX_INITIALIZER;
    static char path[PATH_CAPACITY];
    DWORD how =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE module;
    WidePath wide;
    mutex_lock(&lock);
    bool known = path[0] || (GetModuleHandleExA(how, path, &module) &&
                             GetModuleFileNameW(module, wide.text, PATH_CAPACITY) &&
                             narrow(wide.text, path, sizeof path));
    mutex_unlock(&lock);
    return known ? path : NULL;
}
