// The types behind system.h's threads on Windows, without the thousands of names in windows.h.
#pragma once

#include <stdint.h>

typedef struct {
    void *state;
} Mutex, Condition;
#define MUTEX_INITIALIZER {0}

typedef struct {
    uintptr_t handle;
    void *(*function)(void *), *argument;
} Thread;
