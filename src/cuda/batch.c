#include "cuda/batch.h"

#include "ops/infer.h"

#include <inttypes.h>
#include <string.h>

static GpuStep *step_at(const Batch *batch, size_t index) { return batch->steps[index].arguments; }

static Status blame(const Step *step, Error *error) {
    return step->node ? node_blame(step->node, error) : error->code;
}

static Status describe_step(const Batch *batch, size_t index, Error *error) {
    Session *session = batch->session;
    const GpuStep *step = step_at(batch, index);
    if (step->call.enqueue) {
        text_add(&session->signature, &step->call, sizeof step->call);
        return step->call.open ? step->call.open(session, error) : SARD_OK;
    }
    struct {
        DeviceFunction function;
        unsigned place;
        Geometry geometry;
        Gate gate;
    } part = {step->launch.function, (unsigned)session->parameters.length, step->launch.geometry,
              step->gate};
    _Static_assert(sizeof part ==
                       sizeof(DeviceFunction) + sizeof(unsigned) + sizeof(Geometry) + sizeof(Gate),
                   "no padding");
    text_add(&session->signature, &part, sizeof part);
    return launch_write_parameters(step, (FaultSite){session->fault, (int64_t)index},
                                   batch->block->address, &session->parameters, error);
}

// The bytes of parameters that the steps from `first` to `end` - 1 have.
static size_t parameter_size(const Batch *batch, size_t first, size_t end) {
    size_t size = 0;
    for (size_t i = first; i < end; i++) size += launch_parameter_size(&step_at(batch, i)->launch);
    return size;
}

Status batch_describe(const Batch *batch, Error *error) {
    Session *session = batch->session;
    TRY(block_reserve(session, batch->block, parameter_size(batch, 0, batch->count), error));
    session->signature.length = session->parameters.length = 0;
    text_add(&session->signature, (void *)&batch->block->address, sizeof(char *));
    for (size_t i = 0; i < batch->count; i++)
        if (describe_step(batch, i, error)) return blame(&batch->steps[i], error);
    return block_send(session, batch->block, &session->parameters, error);
}

// ---- One by one ----

static bool is_cancelled(const Batch *batch) {
    return batch->cancel && __atomic_load_n(batch->cancel, __ATOMIC_RELAXED);
}

Status gate_decide(const GpuStep *step, Session *session, ptrdiff_t *jump, Error *error) {
    const GateArguments *arguments = (const void *)step->arguments;
    bool flag = false;
    int result = driver.copy(&flag, arguments->flag, sizeof flag, session->stream);
    if (!result) result = driver.synchronize(session->stream);
    bool passes = flag != arguments->negated;
    if (step->gate.kind == GATE_REPEAT) *jump = passes ? -step->gate.body_steps : 0;
    else *jump = passes ? 0 : step->gate.body_steps;
    return cuda_check(result, "computing", error);
}

Status batch_enqueue(const Batch *batch, Error *error) {
    Session *session = batch->session;
    Queue queue = {.stream = session->stream, .parameters = batch->block->address};
    for (size_t i = 0, next; i < batch->count; i = next) {
        const GpuStep *step = step_at(batch, i);
        ptrdiff_t jump = 0;
        if (step->gate.kind ? gate_decide(step, session, &jump, error)
                            : step_enqueue(step, session, queue, error))
            return blame(&batch->steps[i], error);
        if (jump < 0 && is_cancelled(batch)) session->fault->cancelled = true;
        next = i + (size_t)(1 + jump);
        queue.parameters += parameter_size(batch, i, next);
        queue.parameters -= parameter_size(batch, next, i);
        queue.overlaps = !step->gate.kind;
    }
    return SARD_OK;
}

// ---- As a graph ----

typedef struct {
    const Batch *batch;
    size_t next; // The step to capture.
    char *parameters;
} Capture;

static Status check_capture(int result, Error *error) {
    return cuda_check(result, "capturing a graph", error);
}

static Status capture_stream(Session *session, int depth, Stream *stream, Error *error) {
    Stream *kept = &session->capture_streams[depth];
    if (!*kept) TRY(check_capture(driver.create_stream(kept, CU_STREAM_NON_BLOCKING), error));
    *stream = *kept;
    return SARD_OK;
}

static Status capture_step(Capture *capture, Queue queue, Error *error) {
    const Batch *batch = capture->batch;
    const Step *step = &batch->steps[capture->next++];
    queue.parameters = capture->parameters;
    capture->parameters += parameter_size(batch, capture->next - 1, capture->next);
    return step_enqueue(step->arguments, batch->session, queue, error) ? blame(step, error)
                                                                       : SARD_OK;
}

// Captures an opening gate, and after it a conditional node with an empty body.
static Status capture_gate(Capture *capture, Queue queue, ConditionalNode *node, Error *error) {
    CapturedGraph graph;
    const GraphNode *before;
    const void *edges;
    size_t count;
    int state;
    GraphNode added;
    TRY(check_capture(driver.describe_capture(queue.stream, &state, NULL, &graph, NULL, NULL, NULL),
                      error));
    TRY(check_capture(driver.create_condition(&node->handle, graph, node->context, 0, 0), error));
    queue.condition = node->handle;
    TRY(capture_step(capture, queue, error));
    int result =
        driver.describe_capture(queue.stream, &state, NULL, &graph, &before, &edges, &count);
    if (!result) result = driver.add_node(&added, graph, before, NULL, count, node);
    if (!result)
        result = driver.continue_capture(queue.stream, &added, NULL, 1,
                                         CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    return check_capture(result, error);
}

static Status capture_steps(Capture *capture, Queue queue, size_t end, int depth, Error *error);

static Status capture_conditional(Capture *capture, Queue queue, int depth, Error *error) {
    Session *session = capture->batch->session;
    Gate gate = step_at(capture->batch, capture->next)->gate;
    ConditionalNode node = {.node_type = CU_GRAPH_NODE_TYPE_CONDITIONAL,
                            .type = gate.kind == GATE_WHILE ? CU_GRAPH_COND_TYPE_WHILE
                                                            : CU_GRAPH_COND_TYPE_IF,
                            .body_count = 1,
                            .context = session->backend->gpu->context};
    TRY(capture_gate(capture, queue, &node, error));
    Queue inner = {.condition = node.handle};
    TRY(capture_stream(session, depth + 1, &inner.stream, error));
    TRY(check_capture(driver.begin_capture_into(inner.stream, node.bodies[0], NULL, NULL, 0,
                                                CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                      error));
    Status status =
        capture_steps(capture, inner, capture->next + (size_t)gate.body_steps, depth + 1, error);
    int result = driver.end_capture(inner.stream, &(CapturedGraph){0});
    return status ? status : check_capture(result, error);
}

static Status capture_steps(Capture *capture, Queue queue, size_t end, int depth, Error *error) {
    while (capture->next < end) {
        GateKind kind = step_at(capture->batch, capture->next)->gate.kind;
        bool opens = kind == GATE_IF || kind == GATE_WHILE;
        TRY(opens ? capture_conditional(capture, queue, depth, error)
                  : capture_step(capture, queue, error));
        queue.overlaps = !opens;
    }
    return SARD_OK;
}

Status batch_capture(const Batch *batch, ExecutableGraph *executable, Error *error) {
    Queue queue = {0};
    TRY(capture_stream(batch->session, 0, &queue.stream, error));
    TRY(check_capture(driver.begin_capture(queue.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                      error));
    Status status =
        capture_steps(&(Capture){batch, 0, batch->block->address}, queue, batch->count, 0, error);
    CapturedGraph graph = NULL;
    int result = driver.end_capture(queue.stream, &graph);
    if (!status && !result) result = driver.instantiate(executable, graph, 0);
    if (graph) driver.destroy_captured(graph);
    return status ? status : check_capture(result, error);
}

// ---- Waiting ----

static bool has_loop(const Batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        if (step_at(batch, i)->gate.kind == GATE_WHILE) return true;
    return false;
}

static int wait_or_cancel(const Batch *batch) {
    Session *session = batch->session;
    if (batch->cancel && has_loop(batch))
        while (driver.query(session->stream) == CUDA_ERROR_NOT_READY)
            if (is_cancelled(batch)) session->fault->cancelled = true;
    return driver.synchronize(session->stream);
}

static void explain_fault(const Fault *fault, Error *error) {
    if (fault->size == FAULT_SHAPES)
        error_format(error, SARD_INVALID_MODEL, "a subgraph cannot take these shapes");
    else if (fault->size == FAULT_DIVISION)
        error_format(error, SARD_INVALID_MODEL, "an integer is divided by zero");
    else
        error_format(error, SARD_INVALID_MODEL,
                     "index %" PRId64 " is out of range for an axis of size %" PRId64, fault->index,
                     fault->size);
}

Status batch_conclude(const Batch *batch, Status status, Error *error) {
    if (batch->only_queues && !status && !batch->session->fault->claimed) return SARD_OK;
    int result = wait_or_cancel(batch);
    Fault fault = *batch->session->fault;
    *batch->session->fault = (Fault){0};
    TRY(status);
    TRY(cuda_check(result, "computing", error));
    if (fault.cancelled) return error_set(error, SARD_CANCELLED, "the run was cancelled");
    if (!fault.claimed) return SARD_OK;
    explain_fault(&fault, error);
    if (batch->session->backend->options.asynchronous)
        return error_prefix(error, "in this run or an earlier one: ");
    if (fault.size == FAULT_SHAPES) *error = *step_at(batch, (size_t)fault.step)->failure;
    return blame(&batch->steps[fault.step], error);
}
