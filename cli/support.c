// Memory, text, files, failure and time for the command.
#include "support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"

static void *checked(void *memory) {
    if (memory) return memory;
    fputs("sard: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) { return checked(calloc(count ? count : 1, size)); }

void *grow(void *array, size_t count, size_t size) {
    bool is_full = (count & (count - 1)) == 0; // The room is always a power of two.
    return is_full ? checked(realloc(array, (count ? 2 * count : 1) * size)) : array;
}

FILE *text_start(Text *text) { return checked(memory_stream_open(text) ? text->stream : NULL); }

char *text_finish(Text *text) { return checked(memory_stream_close(text) ? text->bytes : NULL); }

#define FORMAT_ARGUMENTS(result, pattern)                                \
    do {                                                                 \
        va_list arguments;                                               \
        va_start(arguments, pattern);                                    \
        if (vasprintf(&(result), pattern, arguments) < 0) checked(NULL); \
        va_end(arguments);                                               \
    } while (0)

char *format(const char *pattern, ...) {
    char *text;
    FORMAT_ARGUMENTS(text, pattern);
    return text;
}

char *cut_at(char **rest, char separator) {
    char *start = *rest;
    *rest = start ? strchr(start, separator) : NULL;
    if (*rest) *(*rest)++ = '\0';
    return start;
}

// A message may quote names from a model, and may have several lines.
static void write_message(char *message) {
    progress(NULL);
    fputs("sard: ", stderr);
    for (char *rest = message; rest;) fprintf(stderr, "%s\n", for_terminal(cut_at(&rest, '\n')));
    free(message);
}

void note(const char *pattern, ...) {
    char *message;
    FORMAT_ARGUMENTS(message, pattern);
    write_message(message);
}

void fail(const char *pattern, ...) {
    char *message;
    FORMAT_ARGUMENTS(message, pattern);
    write_message(message);
    exit(EXIT_FAILURE);
}

void fail_usage(const char *pattern, ...) {
    char *message;
    FORMAT_ARGUMENTS(message, pattern);
    write_message(message);
    fputs("See `sard --help`.\n", stderr);
    exit(EXIT_USAGE);
}

SardString read_file(const char *path) {
    FILE *file = stream_open(path, false);
    char *bytes = NULL;
    size_t length = 0;
    for (size_t room = 1 << 16; file && !feof(file) && !ferror(file); room *= 2) {
        bytes = checked(realloc(bytes, room + 1));
        length += fread(bytes + length, 1, room - length, file);
        bytes[length] = '\0';
    }
    if (!file || ferror(file)) fail("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return (SardString){bytes, length};
}

FILE *create_file(const char *path) {
    FILE *file = stream_open(path, true);
    if (!file) fail("cannot write %s: %s", path, strerror(errno));
    return file;
}

void close_file(FILE *file, const char *path) {
    if (ferror(file) || fclose(file)) fail("cannot write %s: %s", path, strerror(errno));
}

double seconds_now(void) { return (double)clock_nanoseconds() * 1e-9; }
