// The types behind system.h's threads in WebAssembly.
#pragma once

#include <stdatomic.h>

typedef struct {
    atomic_int state;
} Mutex, Condition;
#define MUTEX_INITIALIZER {0}

typedef struct ThreadSlot *Thread;
