// Runs plans, as CUDA graphs wherever it can.
//
// A graph belongs to a signature, not to a plan: the kernels and their grids, and the library calls
// with their addresses. Sizes and addresses reach Sard's own kernels through the segment's
// parameter block, so plans for many shapes share one graph, and no replay can meet a stale
// address.
#include "cuda/compiler.h"
#include "ops/infer.h"
#include "plan/plan.h"

#include <inttypes.h>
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

// Some steps, and the block for their arguments.
typedef struct {
    Session *session;
    const Step *steps;
    size_t count;
    ParameterBlock *block;
    bool only_queues;
} Batch;

// Fills the parameter block, and leaves the signature in the session.
static Status describe(const Batch *batch, Error *error) {
    Session *session = batch->session;
    Text *signature = &session->signature, *parameters = &session->parameters;
    size_t size = 0;
    for (size_t i = 0; i < batch->count; i++)
        size += launch_parameter_size(&((GpuStep *)batch->steps[i].arguments)->launch);
    TRY(block_reserve(session, batch->block, size, error));
    signature->length = parameters->length = 0;
    text_add(signature, (void *)&batch->block->address, sizeof(char *));
    for (size_t i = 0; i < batch->count; i++) {
        const GpuStep *step = batch->steps[i].arguments;
        if (step->call.enqueue) {
            text_add(signature, &step->call, sizeof step->call);
            continue;
        }
        struct {
            DeviceFunction function;
            unsigned place;
            Geometry geometry;
        } part = {step->launch.function, (unsigned)parameters->length, step->launch.geometry};
        _Static_assert(sizeof part == sizeof(DeviceFunction) + sizeof(unsigned) + sizeof(Geometry),
                       "no padding");
        text_add(signature, &part, sizeof part);
        launch_write_parameters(step, (FaultSite){session->fault, (int64_t)i},
                                batch->block->address, parameters);
    }
    return block_send(session, batch->block, parameters, error);
}

static Status blame(const Step *step, Error *error) {
    return step->node ? node_blame(step->node, error) : error->code;
}

static Status enqueue(const Batch *batch, Stream stream, Error *error) {
    char *parameters = batch->block->address;
    for (size_t i = 0; i < batch->count; i++) {
        const GpuStep *step = batch->steps[i].arguments;
        if (step_enqueue(step, batch->session, stream, parameters, i > 0, error))
            return blame(&batch->steps[i], error);
        parameters += launch_parameter_size(&step->launch);
    }
    return SARD_OK;
}

static Status capture(const Batch *batch, ExecutableGraph *executable, Error *error) {
    const char *doing = "capturing a graph";
    Stream stream = batch->session->capture_stream;
    TRY(cuda_check(driver.begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), doing,
                   error));
    Status status = enqueue(batch, stream, error);
    CapturedGraph graph = NULL;
    int result = driver.end_capture(stream, &graph);
    if (!status && !result) result = driver.instantiate(executable, graph, 0);
    if (graph) driver.destroy_captured(graph);
    return status ? status : cuda_check(result, doing, error);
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
        if (!capture(batch, &recording->graph, error)) cuda_count(backend, COUNTER_CAPTURES);
        else
            log_message(backend->options.log,
                        recording->sightings > CAPTURE_TRIES ? SARD_LOG_WARNING : SARD_LOG_INFO,
                        "running without a CUDA graph: %s", error->message);
    }
    if (recording->graph)
        return cuda_check(driver.replay(recording->graph, batch->session->stream),
                          "replaying a graph", error);
    cuda_count(backend, COUNTER_DIRECT_RUNS);
    return enqueue(batch, batch->session->stream, error);
}

// Waits for the steps, even after a failure, since their memory is about to be reused. Steps that
// were only queued leave their fault to a later run, which may have another plan.
static Status conclude(const Batch *batch, Status status, Error *error) {
    Session *session = batch->session;
    if (batch->only_queues && !status && !session->fault->claimed) return SARD_OK;
    int result = driver.synchronize(session->stream);
    Fault fault = *session->fault;
    session->fault->claimed = 0;
    TRY(status);
    TRY(cuda_check(result, "computing", error));
    if (!fault.claimed) return SARD_OK;
    if (fault.size == FAULT_DIVISION)
        error_format(error, SARD_INVALID_MODEL, "an integer is divided by zero");
    else
        error_format(error, SARD_INVALID_MODEL,
                     "index %" PRId64 " is out of range for an axis of size %" PRId64, fault.index,
                     fault.size);
    if (session->backend->options.asynchronous)
        return error_prefix(error, "in this run or an earlier one: ");
    return blame(&batch->steps[fault.step], error);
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
    Batch batch = {session, plan->steps.items, plan->steps.count, &segment->block,
                   context->only_queues};
    Status status = describe(&batch, error);
    if (status || batch.count == 0) return conclude(&batch, status, error);
    Recording unkept = {0};
    Recording *recording =
        session->backend->options.graphs ? find_recording(segment, &session->signature) : &unkept;
    status = launch_recorded(&batch, recording, error);
    if (!status && !batch.only_queues) context->meanwhile(context->meanwhile_argument);
    return conclude(&batch, status, error);
}

Status session_execute(Plan *plan, const StepContext *context, Error *error) {
    Session *session = context->state;
    Status status;
    ON_GPU(session->backend->gpu, status, error, run_plan(context, plan, error));
    return status;
}

static Status run_alone(Session *session, const void *arguments, Error *error) {
    if (!session->backend->gpu->context) return SARD_OK;
    Batch batch = {session, &(Step){.arguments = (void *)arguments}, 1, &session->single, false};
    Status status = describe(&batch, error);
    return conclude(&batch, status ? status : enqueue(&batch, session->stream, error), error);
}

Status session_run_step(const void *arguments, const StepContext *context, Error *error) {
    Session *session = context->state;
    Status status;
    ON_GPU(session->backend->gpu, status, error, run_alone(session, arguments, error));
    return status;
}
