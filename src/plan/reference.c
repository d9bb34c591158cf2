// Steps that run reference kernels, and the back end that has no others.
#include "ops/evaluate.h"
#include "plan/plan.h"

static Status run_reference(const void *arguments, const StepContext *context, Error *error) {
    RunCall call = *(const RunCall *)arguments;
    call.scratch = context->arena;
    Status status = node_run_reference(&call, error);
    arena_reset(context->arena);
    return status;
}

Status binder_use_reference(const BindCall *call, Error *error) {
    (void)error;
    Binder *binder = call->binder;
    size_t count = (size_t)call->input_count + (size_t)call->output_count;
    Operand *operands = arena_reserve(binder_arena(binder), count, sizeof(Operand));
    for (int i = 0; i < call->input_count; i++)
        operands[i] = binder_arrange(binder, &call->inputs[i], NULL);
    for (int i = 0; i < call->output_count; i++) {
        binder_allocate(binder, &call->outputs[i], NULL);
        operands[call->input_count + i] = call->outputs[i];
    }

    RunCall *step = BINDER_STEP(binder, "reference", run_reference, RunCall);
    Tensor *tensors = arena_reserve(binder_arena(binder), count, sizeof(Tensor));
    for (size_t i = 0; i < count; i++) {
        tensors[i] = operands[i].tensor;
        binder_link(binder, &tensors[i].data, &operands[i]);
    }
    *step = (RunCall){.node = call->node,
                      .attributes = call->attributes,
                      .inputs = tensors,
                      .outputs = tensors + call->input_count,
                      .input_count = call->input_count,
                      .output_count = call->output_count};
    return SARD_OK;
}

typedef struct {
    Tensor source, target;
} Copy;

static Status run_copy(const void *arguments, const StepContext *context, Error *error) {
    (void)context, (void)error;
    const Copy *copy = arguments;
    tensor_copy(&copy->source, &copy->target);
    return SARD_OK;
}

static void bind_copy(Binder *binder, const Operand *source, const Operand *target) {
    Copy *copy = BINDER_STEP(binder, "reference", run_copy, Copy);
    *copy = (Copy){source->tensor, target->tensor};
    binder_link(binder, &copy->source.data, source);
    binder_link(binder, &copy->target.data, target);
}

static Status take_nothing(Backend *backend, Graph *graph, Error *error) {
    (void)backend, (void)graph, (void)error;
    return SARD_OK;
}

Backend *reference_backend_create(Arena *arena) {
    Backend *backend = ARENA_NEW(arena, Backend);
    *backend = (Backend){.threads = 1, .compile = take_nothing, .bind_copy = bind_copy};
    return backend;
}
