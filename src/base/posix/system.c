// system.h on Linux, macOS and other POSIX systems, apart from counting cores.
#include "base/system.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

static size_t whole_pages(size_t size) {
    return (size_t)round_up((int64_t)size, sysconf(_SC_PAGESIZE));
}

void *pages_allocate(size_t size) {
    size = whole_pages(size);
    // Maps more than is needed, and trims it to start on a huge page.
    char *start =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    if (lead) munmap(start, lead);
    munmap(start + lead + size, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(start + lead, size, MADV_HUGEPAGE);
#endif
    return start + lead;
}

void pages_free(void *pages, size_t size) { munmap(pages, whole_pages(size)); }

uint64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

void mutex_initialize(Mutex *mutex) { *mutex = (Mutex)PTHREAD_MUTEX_INITIALIZER; }
void mutex_lock(Mutex *mutex) { pthread_mutex_lock(mutex); }
void mutex_unlock(Mutex *mutex) { pthread_mutex_unlock(mutex); }

void condition_initialize(Condition *condition) {
    *condition = (Condition)PTHREAD_COND_INITIALIZER;
}
void condition_wait(Condition *condition, Mutex *mutex) { pthread_cond_wait(condition, mutex); }
void condition_signal(Condition *condition) { pthread_cond_signal(condition); }

bool thread_start(Thread *thread, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    // The program's signals belong to the program's threads.
    sigset_t all, previous;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool started = pthread_create(thread, &attributes, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void thread_join(Thread thread) { pthread_join(thread, NULL); }
void thread_yield(void) { sched_yield(); }
uintptr_t thread_identity(void) { return (uintptr_t)pthread_self(); }

uint64_t process_identity(void) { return (uint64_t)getpid(); }

void process_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

void *library_open(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
void *library_symbol(void *library, const char *name) { return dlsym(library, name); }

const char *library_own_path(void) {
    static const char here;
    Dl_info found;
    return dladdr(&here, &found) ? found.dli_fname : NULL;
}
