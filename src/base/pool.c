#include "base/pool.h"

#include "base/system.h"

#include <stdatomic.h>

// Long enough to bridge the gap between two steps of a run, and short against any idle spell.
enum { SPIN_NANOSECONDS = 150000, SPINS_PER_CLOCK = 32, SPINS_BEFORE_YIELD = 4096 };

typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} Stretch;

typedef struct {
    Task task;
    const void *argument;
    int threads;
    Stretch stretches[MAX_THREADS];
} Job;

// A caller moves a worker from FREE through HIRED to OFFERED, the worker on through WORKING to
// DONE, and the caller back to FREE. A caller that finishes first takes back an offer not yet
// accepted, so it never waits for a worker to wake.
typedef enum { FREE, HIRED, OFFERED, WORKING, DONE, STOPPING } State;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic State state;
    Job *job;
    int place; // In the job.
    atomic_bool asleep;
    Mutex mutex;
    Condition wake;
    Thread thread;
} Worker;

static struct {
    Mutex mutex; // Guards holders, and starting and stopping workers.
    size_t holders;
    bool watches_forks;
    atomic_bool cannot_grow;
    atomic_int count;
    Worker workers[MAX_THREADS - 1];
} pool = {.mutex = MUTEX_INITIALIZER};

static void work_on(Job *job, int place) {
    for (int i = 0; i < job->threads; i++) {
        Stretch *stretch = &job->stretches[(place + i) % job->threads];
        while (atomic_load_explicit(&stretch->next, memory_order_relaxed) < stretch->end) {
            int64_t index = atomic_fetch_add_explicit(&stretch->next, 1, memory_order_relaxed);
            if (index < stretch->end) job->task(job->argument, index, place);
        }
    }
}

static bool is_called(Worker *worker) {
    State state = atomic_load(&worker->state);
    return state == OFFERED || state == STOPPING;
}

// May also return early, after a wake-up whose offer has been taken back: more are likely to
// follow.
static void wait_for_call(Worker *worker) {
    uint64_t deadline = clock_nanoseconds() + SPIN_NANOSECONDS;
    do {
        for (int i = 0; i < SPINS_PER_CLOCK; i++) {
            if (is_called(worker)) return;
            thread_pause();
        }
    } while (clock_nanoseconds() < deadline);

    mutex_lock(&worker->mutex);
    atomic_store(&worker->asleep, true);
    if (!is_called(worker)) condition_wait(&worker->wake, &worker->mutex);
    atomic_store(&worker->asleep, false);
    mutex_unlock(&worker->mutex);
}

static void *worker_main(void *argument) {
    Worker *worker = argument;
    for (;;) {
        wait_for_call(worker);
        State state = OFFERED;
        if (atomic_compare_exchange_strong(&worker->state, &state, WORKING)) {
            work_on(worker->job, worker->place);
            atomic_store_explicit(&worker->state, DONE, memory_order_release);
        } else if (state == STOPPING) return NULL;
    }
}

static void call_worker(Worker *worker, State state) {
    atomic_store(&worker->state, state);
    if (!atomic_load(&worker->asleep) || !atomic_exchange(&worker->asleep, false)) return;
    mutex_lock(&worker->mutex);
    condition_signal(&worker->wake);
    mutex_unlock(&worker->mutex);
}

static void grow_to(int count) {
    mutex_lock(&pool.mutex);
    while (pool.count < count && !pool.cannot_grow) {
        Worker *worker = &pool.workers[pool.count];
        worker->state = FREE;
        worker->asleep = false;
        mutex_initialize(&worker->mutex);
        condition_initialize(&worker->wake);
        if (thread_start(&worker->thread, worker_main, worker)) pool.count++;
        else pool.cannot_grow = true; // The threads that there are will do the work.
    }
    mutex_unlock(&pool.mutex);
}

static int hire(Job *job, Worker **hired) {
    if (pool.count < job->threads - 1 && !pool.cannot_grow) grow_to(job->threads - 1);
    int count = 0, available = pool.count;
    for (int i = 0; i < available && count < job->threads - 1; i++) {
        Worker *worker = &pool.workers[i];
        State state = FREE;
        if (!atomic_compare_exchange_strong(&worker->state, &state, HIRED)) continue;
        hired[count++] = worker;
        worker->job = job;
        worker->place = count;
        call_worker(worker, OFFERED);
    }
    return count;
}

static void dismiss(Worker *worker) {
    State state = OFFERED;
    if (atomic_compare_exchange_strong(&worker->state, &state, FREE)) return;
    for (int spins = 0; atomic_load_explicit(&worker->state, memory_order_acquire) != DONE;)
        if (spins < SPINS_BEFORE_YIELD) spins++, thread_pause();
        else thread_yield(); // The worker may need this very core to finish.
    atomic_store_explicit(&worker->state, FREE, memory_order_release);
}

void pool_run(int threads, int64_t count, Task task, const void *argument) {
    if (threads <= 1 || count <= 1) {
        for (int64_t i = 0; i < count; i++) task(argument, i, 0);
        return;
    }
    Job job; // Too large to clear; only the stretches in use are set.
    job.task = task;
    job.argument = argument;
    job.threads = (int)minimum(minimum(threads, MAX_THREADS), count);
    for (int i = 0; i < job.threads; i++) {
        atomic_init(&job.stretches[i].next, count * i / job.threads);
        job.stretches[i].end = count * (i + 1) / job.threads;
    }
    Worker *hired[MAX_THREADS];
    int hired_count = hire(&job, hired);
    work_on(&job, 0);
    for (int i = 0; i < hired_count; i++) dismiss(hired[i]);
}

static void lock_pool(void) { mutex_lock(&pool.mutex); }
static void unlock_pool(void) { mutex_unlock(&pool.mutex); }

// A child has none of its parent's threads. It starts its own when it needs them.
static void forget_workers(void) {
    pool.count = 0;
    unlock_pool();
}

void pool_retain(void) {
    lock_pool();
    if (!pool.watches_forks) process_on_fork(lock_pool, unlock_pool, forget_workers);
    pool.watches_forks = true;
    pool.holders++;
    unlock_pool();
}

void pool_release(void) {
    lock_pool();
    if (--pool.holders == 0) {
        for (int i = 0; i < pool.count; i++) call_worker(&pool.workers[i], STOPPING);
        for (int i = 0; i < pool.count; i++) thread_join(pool.workers[i].thread);
        pool.count = 0;
        pool.cannot_grow = false;
    }
    unlock_pool();
}
