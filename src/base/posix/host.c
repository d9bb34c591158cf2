// host.h on POSIX systems.
#include "base/host.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/syscall.h>
#endif

// ---- The process ----

char **program_start(char **arguments) { return arguments; }

bool standard_error_is_terminal(void) { return isatty(STDERR_FILENO); }

// Linux's rusage counts the parent's memory from before the exec, so its own record comes first.
uint64_t process_peak_memory(void) {
    FILE *status = stream_open("/proc/self/status", false);
    uint64_t kilobytes = 0;
    for (char line[256]; status && !kilobytes && fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6)) kilobytes = strtoull(line + 6, NULL, 10);
    if (status) (void)fclose(status);
    struct rusage usage;
    if (kilobytes || getrusage(RUSAGE_SELF, &usage)) return kilobytes * 1024;
#ifdef __APPLE__
    return (uint64_t)usage.ru_maxrss;
#else
    return (uint64_t)usage.ru_maxrss * 1024;
#endif
}

bool thread_launch(void *(*function)(void *)) {
    Thread thread;
    if (thread_start(&thread, function, NULL)) return pthread_detach(thread) == 0;
    errno = EAGAIN;
    return false;
}

void thread_sleep(int milliseconds) {
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

uint64_t thread_number(void) {
#if defined(__APPLE__)
    uint64_t number = 0;
    pthread_threadid_np(NULL, &number);
    return number;
#elif defined(__linux__)
    return (uint64_t)syscall(SYS_gettid);
#else
    return thread_identity();
#endif
}

uint64_t wall_clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

struct tm local_time(time_t seconds) {
    struct tm parts = {0};
    localtime_r(&seconds, &parts);
    return parts;
}

void *aligned_allocate(size_t size, size_t alignment) {
    void *memory;
    return posix_memalign(&memory, alignment, size) ? NULL : memory;
}

void aligned_free(void *memory) { free(memory); }

// ---- Files ----

FILE *stream_open(const char *path, bool for_writing) {
    return fopen(path, for_writing ? "we" : "re");
}

int64_t stream_size(FILE *stream) {
    struct stat facts;
    return fstat(fileno(stream), &facts) ? -1 : facts.st_size;
}

bool memory_stream_open(MemoryStream *memory) {
    memory->stream = open_memstream(&memory->bytes, &memory->length);
    return memory->stream != NULL;
}

bool memory_stream_close(MemoryStream *memory) { return fclose(memory->stream) == 0; }

bool temporary_folder_create(char path[PATH_CAPACITY]) {
    const char *parent = environment_get("TMPDIR");
    (void)snprintf(path, PATH_CAPACITY, "%s/sard-XXXXXX", parent ? parent : P_tmpdir);
    return mkdtemp(path) != NULL;
}

void path_remove(const char *path) { (void)remove(path); }

char *path_from_native(const NativeChar *path) { return strdup(path); }
