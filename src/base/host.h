// The operating system as the command and ONNX Runtime's interface need it. Of Sard's insides they
// may use this header alone. Where something fails, errno says why.
#pragma once

#include "base/path.h"
#include "base/system.h"

#include <stdio.h>
#include <time.h>

// ---- The process ----

// Gives main's arguments as UTF-8, and makes the terminal show UTF-8. NULL without memory.
char **program_start(char **arguments);

bool standard_error_is_terminal(void);
uint64_t process_peak_memory(void); // In bytes, or zero if the system does not tell.

// Starts a thread that nobody joins. The function's library must never be unloaded.
bool thread_launch(void *(*function)(void *));
void thread_sleep(int milliseconds);
uint64_t thread_number(void); // As the system's own tools show it.

uint64_t wall_clock_nanoseconds(void);
struct tm local_time(time_t seconds);

void *aligned_allocate(size_t size, size_t alignment);
void aligned_free(void *memory);

// ---- Files ----

// Binary, and closed in child processes.
FILE *stream_open(const char *path, bool for_writing);
int64_t stream_size(FILE *stream); // Negative on failure.

// A stream that collects bytes. Closing it sets them, with a NUL after them, for the caller to
// free.
typedef struct {
    FILE *stream;
    char *bytes;
    size_t length;
} MemoryStream;

bool memory_stream_open(MemoryStream *memory);
bool memory_stream_close(MemoryStream *memory);

// Makes a new folder that is this user's own. On failure, `path` is what was tried.
bool temporary_folder_create(char path[PATH_CAPACITY]);

// A file or an empty folder.
void path_remove(const char *path);

// The system's own text for a path: UTF-16 on Windows.
#ifdef _WIN32
typedef wchar_t NativeChar;
#else
typedef char NativeChar;
#endif

// As UTF-8, for the caller to free. NULL without memory.
char *path_from_native(const NativeChar *path);
