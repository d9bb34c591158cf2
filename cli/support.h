// Memory, text, failure and time for the command. Any failure ends the process, so nothing here
// returns one, and small allocations are left for the exit to free.
#ifndef SARD_CLI_SUPPORT_H
#define SARD_CLI_SUPPORT_H

#include <stdio.h>

#include "base/host.h"
#include "sard.h"

enum { EXIT_USAGE = 2 };

// These write a line to standard error.
PRINTF_LIKE(1) void note(const char *pattern, ...);
PRINTF_LIKE(1) _Noreturn void fail(const char *pattern, ...);
PRINTF_LIKE(1) _Noreturn void fail_usage(const char *pattern, ...);

// Ends the process if a call into the library fails: REQUIRE(sard_run(..., &error)).
#define REQUIRE(call)                        \
    do {                                     \
        SardError error;                     \
        if (call) fail("%s", error.message); \
    } while (0)

// Zeroed.
void *allocate(size_t count, size_t size);

// Appends a slot to an array that starts as NULL, and gives its address.
#define APPEND(array, count) ((array) = grow(array, count, sizeof *(array)), &(array)[(count)++])
void *grow(void *array, size_t count, size_t size);

PRINTF_LIKE(1) char *format(const char *pattern, ...);

// Gives *rest, ended at the separator, and moves *rest beyond it. Without one, it becomes NULL.
char *cut_at(char **rest, char separator);

// A stream that collects text. text_finish closes it and gives the text.
typedef MemoryStream Text;
FILE *text_start(Text *text);
char *text_finish(Text *text);

// The bytes are followed by a NUL.
SardString read_file(const char *path);

FILE *create_file(const char *path);
void close_file(FILE *file, const char *path);

double seconds_now(void);

// On a terminal, shows the activity and its time once it has taken a second. NULL ends it.
void progress(const char *activity);

#endif
