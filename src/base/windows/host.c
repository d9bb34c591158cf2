// host.h on Windows.
#include "base/host.h"

#include "base/windows/wide.h"

#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <io.h>
#include <malloc.h>
#include <process.h>
#include <psapi.h>
#include <shellapi.h>
#include <stdatomic.h>

// ---- The process ----

static UINT console_code_page;
static void restore_console(void) { SetConsoleOutputCP(console_code_page); }

// What main gets has lost the letters that the system's legacy code page lacks.
char **program_start(char **arguments) {
    console_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) (void)atexit(restore_console);
    int count = 0;
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &count);
    arguments = wide ? calloc((size_t)count + 1, sizeof *arguments) : NULL;
    for (int i = 0; arguments && i < count; i++)
        if (!(arguments[i] = path_from_native(wide[i]))) arguments = NULL;
    LocalFree(wide);
    return arguments;
}

// A terminal is one that takes the usual control sequences, which a console does when asked.
bool standard_error_is_terminal(void) {
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    return GetConsoleMode(console, &mode) &&
           SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

uint64_t process_peak_memory(void) {
    PROCESS_MEMORY_COUNTERS counters;
    bool known = GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return known ? counters.PeakWorkingSetSize : 0;
}

static unsigned __stdcall call_function(void *function) {
    ((void *(*)(void *))function)(NULL);
    return 0;
}

// Windows has no flag that keeps a library loaded, so it is pinned here.
bool thread_launch(void *(*function)(void *)) {
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const void *)function, &(HMODULE){0});
    uintptr_t thread = _beginthreadex(NULL, THREAD_STACK_SIZE, call_function, (void *)function,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread && CloseHandle((HANDLE)thread);
}

void thread_sleep(int milliseconds) { Sleep((DWORD)milliseconds); }
uint64_t thread_number(void) { return GetCurrentThreadId(); }

// Windows counts tenths of a microsecond since 1601.
uint64_t wall_clock_nanoseconds(void) {
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return (((uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) - 116444736000000000u) * 100;
}

struct tm local_time(time_t seconds) {
    struct tm parts = {0};
    localtime_s(&parts, &seconds);
    return parts;
}

void *aligned_allocate(size_t size, size_t alignment) { return _aligned_malloc(size, alignment); }
void aligned_free(void *memory) { _aligned_free(memory); }

// ---- Files ----

static FILE *open_with(const char *path, int flags, const char *mode) {
    WidePath native;
    errno = EINVAL;
    if (!path_to_native(path, &native)) return NULL;
    int descriptor = _wopen(native.text, flags | _O_BINARY | _O_NOINHERIT, 0666);
    FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, mode);
    if (descriptor >= 0 && !stream) _close(descriptor);
    return stream;
}

FILE *stream_open(const char *path, bool for_writing) {
    return for_writing ? open_with(path, _O_WRONLY | _O_CREAT | _O_TRUNC, "wb")
                       : open_with(path, _O_RDONLY, "rb");
}

int64_t stream_size(FILE *stream) { return _filelengthi64(_fileno(stream)); }

// A path that nothing has yet, in the user's own folder for temporary files.
static void temporary_path(char path[PATH_CAPACITY]) {
    static _Atomic uint64_t count;
    WidePath wide = {L""};
    GetTempPathW(MAX_PATH + 1, wide.text);
    narrow(wide.text, path, PATH_CAPACITY);
    uint64_t token = hash_mix(hash_mix(clock_nanoseconds(), process_identity()), count++);
    size_t used = strlen(path);
    (void)snprintf(path + used, PATH_CAPACITY - used, "sard-%016" PRIx64, token);
}

// Windows has no streams in memory, but keeps short-lived files in its cache. Making one is slow,
// so the last is used again.
static FILE *_Atomic spare_stream;

bool memory_stream_open(MemoryStream *memory) {
    if ((memory->stream = atomic_exchange(&spare_stream, NULL))) return true;
    char path[PATH_CAPACITY];
    temporary_path(path);
    memory->stream =
        open_with(path, _O_RDWR | _O_CREAT | _O_EXCL | _O_TEMPORARY | _O_SHORT_LIVED, "w+b");
    return memory->stream != NULL;
}

bool memory_stream_close(MemoryStream *memory) {
    FILE *stream = memory->stream;
    int64_t length = ferror(stream) || fflush(stream) ? -1 : _telli64(_fileno(stream));
    rewind(stream);
    memory->length = (size_t)length;
    memory->bytes = length < 0 ? NULL : calloc(memory->length + 1, 1);
    bool is_whole =
        memory->bytes && fread(memory->bytes, 1, memory->length, stream) == memory->length;
    rewind(stream);
    if ((stream = atomic_exchange(&spare_stream, stream))) (void)fclose(stream);
    return is_whole;
}

bool temporary_folder_create(char path[PATH_CAPACITY]) {
    WidePath native;
    temporary_path(path);
    errno = EINVAL;
    return path_to_native(path, &native) && _wmkdir(native.text) == 0;
}

void path_remove(const char *path) {
    WidePath native;
    if (path_to_native(path, &native) && !DeleteFileW(native.text)) RemoveDirectoryW(native.text);
}

char *path_from_native(const NativeChar *path) {
    size_t capacity = 3 * wcslen(path) + 1;
    char *text = calloc(capacity, 1);
    if (text) narrow(path, text, (int)capacity);
    return text;
}
