#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Cutting a message short may have split a UTF-8 sequence, which strict decoders refuse.
static void mark_if_cut(char *message, size_t capacity) {
    size_t end = strlen(message);
    if (end + 1 < capacity) return;
    end -= sizeof "...";
    while (end > 0 && (message[end] & 0xC0) == 0x80) end--;
    memcpy(message + end, "...", sizeof "...");
}

static void format_after(char *message, size_t capacity, const char *format, va_list arguments) {
    size_t used = strlen(message);
    (void)vsnprintf(message + used, capacity - used, format, arguments);
    mark_if_cut(message, capacity);
}

void error_format(Error *error, Status code, const char *format, ...) {
    error->code = code;
    error->message[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    format_after(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

Status error_append(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_after(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return error->code;
}

Status error_prefix(Error *error, const char *format, ...) {
    Error cause = *error;
    error->message[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    // Half the room at most, so that a huge name cannot push out the cause.
    format_after(error->message, sizeof error->message / 2, format, arguments);
    va_end(arguments);
    return error_append(error, "%s", cause.message);
}

void log_message(const Log *log, SardLogLevel level, const char *format, ...) {
    if (!log || !log->function) return;
    char message[2048] = "";
    va_list arguments;
    va_start(arguments, format);
    format_after(message, sizeof message, format, arguments);
    va_end(arguments);
    log->function(log->user, level, message);
}
