// What every public function does first.
#pragma once

#include "base/memory.h"

#include <string.h>

// Returns from a public function with the result of a call, made under a guard and with an `error`
// that is never NULL.
#define RETURN_GUARDED(error, call)                           \
    do {                                                      \
        Error unread_;                                        \
        Error *volatile kept_ = (error) ? (error) : &unread_; \
        Status result_;                                       \
        GUARDED(result_, kept_, call);                        \
        return result_;                                       \
    } while (0)

// The error that such a call is given.
#define GUARDED_ERROR kept_

#define REQUIRE_ARGUMENT(condition, error, ...)                                        \
    do {                                                                               \
        if (!(condition)) return error_set(error, SARD_INVALID_ARGUMENT, __VA_ARGS__); \
    } while (0)

// Copies a struct that starts with its size, from a caller that may have been built for another
// version. Fields that it lacks become zero, and those that this version lacks must be zero.
static inline Status take_sized(const void *given, void *known, size_t size, const char *name,
                                Error *error) {
    size_t given_size = *(const size_t *)given;
    REQUIRE_ARGUMENT(given_size >= sizeof given_size && given_size <= 4096, error,
                     "the size field is %zu, expected sizeof(%s)", given_size, name);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return error_set(error, SARD_UNSUPPORTED, "a field of %s needs a newer version of Sard",
                             name);
    memset(known, 0, size);
    memcpy(known, given, given_size < size ? given_size : size);
    *(size_t *)known = size;
    return SARD_OK;
}
