// Errors and log messages. The failing function says what is wrong; its callers add where.
#pragma once

#include "base/common.h"
#include "sard.h"

typedef SardStatus Status;
typedef SardError Error; // Never NULL inside the library.

#define TRY(call)                    \
    do {                             \
        Status status_ = (call);     \
        if (status_) return status_; \
    } while (0)

// Fails the calling function unless the condition holds. At run time the fault lies with the
// inputs, so the runtime turns this code into SARD_INVALID_ARGUMENT.
#define REQUIRE(condition, error, ...)                                              \
    do {                                                                            \
        if (!(condition)) return error_set(error, SARD_INVALID_MODEL, __VA_ARGS__); \
    } while (0)

// Each returns the error's code. As a macro, error_set lets analysers see that it is a failure.
#define error_set(error, code, ...) (error_format(error, code, __VA_ARGS__), (Status)(code))
void error_format(Error *error, Status code, const char *format, ...) PRINTF_LIKE(3);
Status error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2);
Status error_append(Error *error, const char *format, ...) PRINTF_LIKE(2);

typedef struct {
    SardLogger function; // NULL drops the messages.
    void *user;
} Log;

void log_message(const Log *log, SardLogLevel level, const char *format, ...) PRINTF_LIKE(3);
