// Runs plans, as CUDA graphs wherever it can.
//
// A graph belongs to a signature, not to a plan: the kernels and their grids, and the library calls
// with their addresses. Sizes and addresses reach Sard's own kernels through the segment's
// parameter block, so plans for many shapes share one graph, and no replay can meet a stale
// address.
#include "cuda/batch.h"
#include "cuda/compiler.h"

#include <math.h>
#include <string.h>

enum { GRAPHS_KEPT = 32, CAPTURE_TRIES = 8 };

typedef struct {
    char *signature;
    size_t size;
    ExecutableGraph graph;
    int sightings;
} Recording;

struct SegmentGraphs {
    ParameterBlock block;
    Recording recordings[GRAPHS_KEPT]; // The most recently used first.
};

static void forget(Recording *recording) {
    if (recording->graph) driver.destroy_executable(recording->graph);
    memory_free(recording->signature);
    *recording = (Recording){0};
}

void session_drop_graphs(Session *session) {
    for (size_t i = 0; i < session->segments.count; i++) {
        SegmentGraphs *segment = session->segments.items[i];
        for (int j = 0; segment && j < GRAPHS_KEPT; j++) forget(&segment->recordings[j]);
        if (segment) block_free(session, &segment->block);
    }
}

static SegmentGraphs *segment_graphs(Session *session, int number) {
    while (session->segments.count <= (size_t)number)
        LIST_PUSH(&session->arena, &session->segments, NULL);
    SegmentGraphs **segment = &session->segments.items[number];
    if (!*segment) *segment = ARENA_NEW(&session->arena, SegmentGraphs);
    return *segment;
}

static bool has_signature(const Recording *recording, const Text *signature) {
    return recording->size == signature->length &&
           memcmp(recording->signature, signature->bytes, recording->size) == 0;
}

static Recording *find_recording(SegmentGraphs *segment, const Text *signature) {
    Recording *all = segment->recordings;
    size_t at = 0;
    while (at < GRAPHS_KEPT - 1 && all[at].signature && !has_signature(&all[at], signature)) at++;
    Recording found = all[at];
    memmove(all + 1, all, at * sizeof *all);
    all[0] = found;
    if (has_signature(all, signature)) return all;
    forget(all);
    all->signature =
        memcpy(memory_allocate(signature->length), signature->bytes, signature->length);
    all->size = signature->length;
    return all;
}

// The first run of a signature goes kernel by kernel: it may never come again, and the libraries
// set themselves up in ways that cannot be captured. Other code in the process can spoil a capture,
// which is then tried again on a later run.
static Status launch_recorded(const Batch *batch, Recording *recording, Error *error) {
    const CudaBackend *backend = batch->session->backend;
    if (recording->graph) {
        cuda_count(backend, COUNTER_REPLAYS);
    } else if (recording->sightings == 0) {
        recording->sightings = 1;
    } else if (recording->sightings <= CAPTURE_TRIES) {
        recording->sightings++;
        if (!batch_capture(batch, &recording->graph, error)) cuda_count(backend, COUNTER_CAPTURES);
        else
            log_message(backend->options.log,
                        recording->sightings > CAPTURE_TRIES ? SARD_LOG_WARNING : SARD_LOG_INFO,
                        "running without a CUDA graph: %s", error->message);
    }
    if (recording->graph)
        return cuda_check(driver.replay(recording->graph, batch->session->stream),
                          "replaying a graph", error);
    cuda_count(backend, COUNTER_DIRECT_RUNS);
    return batch_enqueue(batch, error);
}

static Status check_memory_limit(const CudaBackend *backend, const Plan *plan, Error *error) {
    size_t limit = backend->options.memory_limit;
    if (!limit || backend->weight_bytes + plan->workspace_size <= limit) return SARD_OK;
    return error_set(error, SARD_NO_MEMORY,
                     "these inputs need %zu bytes of GPU memory beside %zu for the weights, and "
                     "gpu_mem_limit is %zu",
                     plan->workspace_size, backend->weight_bytes, limit);
}

Status session_prepare(const Backend *backend, Plan *plan, Arena *scratch, Error *error) {
    TRY(check_memory_limit(cuda_backend(backend), plan, error));
    return cuda_find_functions(cuda_backend(backend), plan->steps.items, plan->steps.count, scratch,
                               error);
}

static Status run_plan(const StepContext *context, Plan *plan, Error *error) {
    Session *session = context->state;
    if (!session->backend->gpu->context)
        return error_set(error, SARD_DEVICE_ERROR,
                         "this engine was only planned, for sm_%d: load it without the option "
                         "'arch' to run it",
                         session->backend->gpu->architecture);
    SegmentGraphs *segment = segment_graphs(session, plan->stage->number);
    Batch batch = {session,         plan->steps.items, plan->steps.count,
                   &segment->block, context->cancel,   context->only_queues};
    Status status = batch_describe(&batch, error);
    if (status || batch.count == 0) return batch_conclude(&batch, status, error);
    Recording unkept = {0};
    Recording *recording =
        session->backend->options.graphs ? find_recording(segment, &session->signature) : &unkept;
    status = launch_recorded(&batch, recording, error);
    if (!status && !batch.only_queues) context->meanwhile(context->meanwhile_argument);
    return batch_conclude(&batch, status, error);
}

Status session_execute(Plan *plan, const StepContext *context, Error *error) {
    Session *session = context->state;
    Status status;
    ON_GPU(session->backend->gpu, status, error, run_plan(context, plan, error));
    return status;
}

static Status run_alone(const StepContext *context, const GpuStep *step, Error *error) {
    Session *session = context->state;
    if (!session->backend->gpu->context) return SARD_OK;
    if (step->gate.kind) return gate_decide(step, session, context->jump, error);
    Batch batch = {session, &(Step){.arguments = (void *)step}, 1, .block = &session->single};
    Status status = batch_describe(&batch, error);
    return batch_conclude(&batch, status ? status : batch_enqueue(&batch, error), error);
}

Status session_run_step(const void *arguments, const StepContext *context, Error *error) {
    Session *session = context->state;
    Status status;
    ON_GPU(session->backend->gpu, status, error, run_alone(context, arguments, error));
    return status;
}

// The steps follow each other several times in one graph, as those of a model would.
Status session_time(Session *session, const Plan *plan, double *time, Error *error) {
    enum { REPEATS = 6, TRIALS = 3 };
    size_t count = plan->steps.count;
    Step *steps = ARENA_ARRAY(&session->arena, Step, REPEATS * count);
    for (size_t i = 0; i < REPEATS * count; i++) steps[i] = plan->steps.items[i % count];
    Batch batch = {session, steps, REPEATS * count, .block = &session->single}, once = batch;
    once.count = count;
    ExecutableGraph graph = NULL;
    TRY(batch_describe(&batch, error));
    TRY(batch_conclude(&once, batch_enqueue(&once, error), error));
    Status status = batch_capture(&batch, &graph, error);
    *time = INFINITY;
    for (int trial = 0; trial < TRIALS && !status; trial++) {
        uint64_t start = clock_nanoseconds();
        status = cuda_check(driver.replay(graph, session->stream), "replaying a graph", error);
        status = batch_conclude(&batch, status, error);
        *time = fmin(*time, (double)(clock_nanoseconds() - start) / REPEATS);
    }
    if (graph) driver.destroy_executable(graph);
    return status;
}
