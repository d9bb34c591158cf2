// The process's one pool of worker threads. Callers work too, and concurrent callers share the
// workers. A worker spins for microseconds after a job and then sleeps. The pool survives fork.
#pragma once

#include "base/common.h"

enum { MAX_THREADS = 256 };

// Each engine holds the pool while it lives. The last release joins the workers.
void pool_retain(void);
void pool_release(void);

// `thread` is below the job's thread count, and no two tasks run at once with the same one.
typedef void (*Task)(const void *argument, int64_t index, int thread);

// Calls the task for each index below `count`, on up to `threads` threads, and returns when all are
// done. Each thread starts on its own stretch of indices and then helps the others, so neighbouring
// tasks mostly share a cache. Tasks must not allocate. With more than one thread, the caller holds
// the pool.
void pool_run(int threads, int64_t count, Task task, const void *argument);
