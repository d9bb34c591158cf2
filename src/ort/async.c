// RunAsync: a queue of runs, served by threads that end when it is empty.
#include <pthread.h>
#include <string.h>
#include <unistd.h>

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

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Job *first, **last = &first;
static long worker_count;
static pid_t owner; // Workers do not survive a fork.

// NULL tells the worker to end.
static Job *take_job(void) {
    pthread_mutex_lock(&lock);
    Job *job = first;
    if (!job) worker_count--;
    else if (!(first = job->next)) last = &first;
    pthread_mutex_unlock(&lock);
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
    if (owner != getpid()) {
        owner = getpid();
        worker_count = 0;
        *(last = &first) = NULL;
    }
    if (worker_count > sysconf(_SC_NPROCESSORS_ONLN)) return 0;
    pthread_t thread;
    int problem = pthread_create(&thread, NULL, work, NULL);
    if (problem) return worker_count ? 0 : problem;
    worker_count++;
    return pthread_detach(thread);
}

OrtStatus *RunAsync(OrtSession *session, const OrtRunOptions *options,
                    const char *const *input_names, const OrtValue *const *inputs,
                    size_t input_count, const char *const *output_names, size_t output_count,
                    OrtValue **outputs, RunAsyncCallbackFn callback, void *user) {
    REQUIRE_GIVEN(session);
    REQUIRE_GIVEN(callback);
    Job *job;
    ALLOCATE(job, 1);
    pthread_mutex_lock(&lock);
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
    pthread_mutex_unlock(&lock);
    if (!problem) return NULL;
    free(job);
    return failure(ORT_FAIL, "cannot start a thread: %s", strerror(problem));
}
