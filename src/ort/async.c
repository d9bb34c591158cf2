// RunAsync: a queue of runs, served by threads that end when it is empty.
#include <errno.h>
#include <string.h>

#include "internal.h"

// As in ONNX Runtime, the caller keeps the arrays and the options valid until the callback.
typedef struct Job {
    struct Job *next;
    OrtSession *session;
    const OrtRunOptions *options;
    const char *const *input_names, *const *output_names;
    const OrtValue *const *inputs;
    OrtValue **outputs;
    size_t input_count, output_count;
    RunAsyncCallbackFn callback;
    void *user;
} Job;

static Mutex lock = MUTEX_INITIALIZER;
static Job *first, **last = &first;
static int worker_count;
static uint64_t owner; // Workers do not survive a fork.

// NULL tells the worker to end.
static Job *take_job(void) {
    mutex_lock(&lock);
    Job *job = first;
    if (!job) worker_count--;
    else if (!(first = job->next)) last = &first;
    mutex_unlock(&lock);
    return job;
}

static void *work(void *unused) {
    for (Job *taken; (taken = take_job());) {
        Job job = *taken;
        free(taken);
        OrtStatus *status = Run(job.session, job.options, job.input_names, job.inputs,
                                job.input_count, job.output_names, job.output_count, job.outputs);
        ReleaseSession(job.session);
        job.callback(job.user, job.outputs, status ? 0 : job.output_count, status);
    }
    return unused;
}

// Returns 0, or the reason why no worker will ever come. The lock is held.
static int ensure_worker(void) {
    if (owner != process_identity()) {
        owner = process_identity();
        worker_count = 0;
        *(last = &first) = NULL;
    }
    if (worker_count > processor_count()) return 0;
    if (!thread_launch(work)) return worker_count ? 0 : errno;
    worker_count++;
    return 0;
}

OrtStatus *RunAsync(OrtSession *session, const OrtRunOptions *options,
                    const char *const *input_names, const OrtValue *const *inputs,
                    size_t input_count, const char *const *output_names, size_t output_count,
                    OrtValue **outputs, RunAsyncCallbackFn callback, void *user) {
    REQUIRE_GIVEN(session);
    REQUIRE_GIVEN(callback);
    Job *job;
    ALLOCATE(job, 1);
    mutex_lock(&lock);
    int problem = ensure_worker();
    if (!problem) {
        *job = (Job){NULL,         session_retain(session),
                     options,      input_names,
                     output_names, inputs,
                     outputs,      input_count,
                     output_count, callback,
                     user};
        *last = job;
        last = &job->next;
    }
    mutex_unlock(&lock);
    if (!problem) return NULL;
    free(job);
    return failure(ORT_FAIL, "cannot start a thread: %s", strerror(problem));
}
