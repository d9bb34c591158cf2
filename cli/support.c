// Memory, text, files, failure and time for the command.
#include "support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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

FILE *text_start(Text *text) {
    return text->stream = checked(open_memstream(&text->bytes, &text->length));
}

char *text_finish(Text *text) { return checked(fclose(text->stream) ? NULL : text->bytes); }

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

// A message may quote names from a model, and may have several lines.
static void write_message(char *message) {
    progress(NULL);
    fputs("sard: ", stderr);
    for (char *rest = message; rest;) fprintf(stderr, "%s\n", for_terminal(strsep(&rest, "\n")));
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
    FILE *file = fopen(path, "rb");
    Text text;
    FILE *copy = text_start(&text);
    char block[1 << 16];
    for (size_t size; file && (size = fread(block, 1, sizeof block, file));)
        if (fwrite(block, 1, size, copy) != size) checked(NULL);
    if (!file || ferror(file)) fail("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    text_finish(&text);
    return (SardString){text.bytes, text.length};
}

FILE *create_file(const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) fail("cannot write %s: %s", path, strerror(errno));
    return file;
}

void close_file(FILE *file, const char *path) {
    if (ferror(file) || fclose(file)) fail("cannot write %s: %s", path, strerror(errno));
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
