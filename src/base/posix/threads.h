// The types behind system.h's threads on POSIX systems.
#pragma once

#include <pthread.h>

typedef pthread_mutex_t Mutex;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
typedef pthread_cond_t Condition;
typedef pthread_t Thread;
