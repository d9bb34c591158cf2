// What every public function does first.
#pragma once

#include "base/memory.h"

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
