#include "runtime/execute.h"

#include "base/system.h"
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "runtime/foresee.h"
#include "runtime/rehearse.h"

// One stage in flight.
typedef struct {
    Context *context;
    Frame *frame;
    const Stage *stage;
    Datum *const *targets;
} Visit;

static Status check_cancelled(const Context *context, Error *error) {
    const volatile int *cancel = context->options.cancel;
    if (!cancel || !__atomic_load_n(cancel, __ATOMIC_RELAXED)) return SARD_OK;
    return error_set(error, SARD_CANCELLED, "the run was cancelled");
}

static Datum *fetch(const Frame *frame, Source source) {
    return source.slot == NO_SLOT ? source.constant : frame->slots[source.slot];
}

// ---- Segments ----

static void report_step(const Context *context, const Plan *plan, const Step *step,
                        uint64_t nanoseconds, Arena *scratch) {
    Datum *result = NULL;
    if (step->result) {
        result = datum_borrow(scratch, step->result, STORAGE_CALLER, NULL);
        result->device = plan->stage->backend->device;
    }
    observe_step(context, plan, step, result, nanoseconds, scratch);
    arena_reset(scratch);
}

static Status run_steps(const Context *context, const Plan *plan, const StepContext *step_context,
                        Error *error) {
    bool observed = context->options.observer != NULL;
    for (size_t i = 0; i < plan->steps.count; i += (size_t)(1 + *step_context->jump)) {
        const Step *step = &plan->steps.items[i];
        *step_context->jump = 0;
        TRY(check_cancelled(context, error));
        uint64_t start = observed ? clock_nanoseconds() : 0;
        if (step->function(step->arguments, step_context, error))
            return node_blame(step->node, error);
        if (observed)
            report_step(context, plan, step, clock_nanoseconds() - start, step_context->arena);
    }
    return SARD_OK;
}

static bool is_usable_on(const Datum *datum, const Device *device) {
    return datum->device == device &&
           (!device || (uintptr_t)datum->tensor.data % DEVICE_ALIGNMENT == 0);
}

// Copies an entry to the stage's device. From the host, nothing waits for it but the plan.
static Status bring_to_device(const Visit *visit, Datum **entry, Error *error) {
    const Backend *backend = visit->stage->backend;
    Arena *scratch = &visit->frame->scratch;
    Datum *source = *entry;
    *entry = datum_like(scratch, &source->tensor, backend->device);
    if (source->device) return datum_assign(source, *entry, scratch, error);
    TRY(datum_place(scratch, source, NULL, &source, error));
    return backend->upload(visit->context->device.state, source->tensor.data, (*entry)->tensor.data,
                           tensor_bytes(&source->tensor), error);
}

static Status gather_entries(const Visit *visit, Datum **entries, Error *error) {
    const Stage *stage = visit->stage;
    for (size_t i = 0; i < stage->entries.count; i++) {
        const Entry *entry = &stage->entries.items[i];
        const Device *device = entry->keyed ? NULL : stage->backend->device;
        entries[i] = fetch(visit->frame, entry->source);
        if (!entry->keyed && (entry->dims_only || is_usable_on(entries[i], device))) continue;
        if (device) TRY(bring_to_device(visit, &entries[i], error));
        else TRY(datum_place(&visit->frame->scratch, entries[i], NULL, &entries[i], error));
    }
    return SARD_OK;
}

static Datum *memory_for_exit(const Visit *visit, const Exit *exit, const PlannedExit *planned) {
    if (planned->known) return datum_retain(planned->known);
    const Device *device = visit->stage->backend->device;
    Datum *target =
        visit->targets && exit->output != NO_OUTPUT ? visit->targets[exit->output] : NULL;
    if (target && is_usable_on(target, device) && target->tensor.type == planned->tensor.type &&
        tensor_same_dims(&target->tensor, &planned->tensor))
        return datum_retain(target);
    return context_take_tensor(visit->context, &planned->tensor, device);
}

static char *take_workspace(const Context *context, Workshop *workshop, size_t size) {
    const SardRunOptions *options = &context->options;
    if (!workshop->backend->device || !options->allocate_workspace)
        return workshop_reserve(workshop, size);
    char *memory = size ? options->allocate_workspace(options->workspace_user, size) : NULL;
    if (size && !memory) memory_exhausted("GPU memory", size);
    return memory;
}

static Status run_segment(const Visit *visit, Error *error) {
    Context *context = visit->context;
    const Stage *stage = visit->stage;
    const Backend *backend = stage->backend;
    size_t entry_count = stage->entries.count;
    Datum **externals =
        arena_reserve(&visit->frame->scratch, entry_count + stage->exits.count, sizeof(Datum *));
    TRY(gather_entries(visit, externals, error));
    Plan *plan;
    TRY(context_find_plan(context, stage, externals, &visit->frame->scratch, &plan, error));
    for (size_t i = 0; i < stage->exits.count; i++) {
        const Exit *exit = &stage->exits.items[i];
        externals[entry_count + i] = visit->frame->slots[exit->slot] =
            memory_for_exit(visit, exit, &plan->exits[i]);
    }

    Workshop *workshop = backend->device ? &context->device : &context->host;
    size_t scratch_size = memory_size(plan->scratch_size, (size_t)backend->threads);
    size_t need = plan->workspace_size + scratch_size;
    const Rehearsal *rehearsal = context->engine->rehearsal;
    if (rehearsal && need > *workshop->reserve) *workshop->reserve = need;
    if (rehearsal && rehearsal->binds_only) return SARD_OK;
    char *memory = take_workspace(context, workshop, need);
    plan_link(plan, memory, externals);
    StepContext step_context = {.state = workshop->state,
                                .threads = backend->threads,
                                .scratch = memory + plan->workspace_size,
                                .scratch_stride = plan->scratch_size,
                                .arena = &context->step_scratch,
                                .only_queues = context->only_queues,
                                .cancel = context->options.cancel,
                                .jump = &(ptrdiff_t){0}};
    if (context->options.observer || !backend->execute)
        return run_steps(context, plan, &step_context, error);
    step_context.meanwhile = foresee;
    step_context.meanwhile_argument = &(Foresight){context, stage, &visit->frame->scratch};
    return backend->execute(plan, &step_context, error);
}

// ---- Dynamic nodes ----

static Status run_subgraph(const DynamicCall *call, int index, Datum *const *inputs,
                           Datum **outputs, Arena *holder, Error *error) {
    const Visit *visit = call->runner;
    return program_run(visit->context, visit->stage->items.items[0].subprograms[index], inputs,
                       NULL, outputs, holder, error);
}

static Status run_dynamic(Visit *visit, Error *error) {
    const Stage *stage = visit->stage;
    const Node *node = stage->items.items[0].node;
    Arena *scratch = &visit->frame->scratch;
    Datum **inputs = ARENA_ARRAY(scratch, Datum *, stage->entries.count);
    for (size_t i = 0; i < stage->entries.count; i++)
        inputs[i] = fetch(visit->frame, stage->entries.items[i].source);
    DynamicCall call = {.node = node,
                        .attributes = node->attributes,
                        .inputs = inputs,
                        .outputs = ARENA_ARRAY(scratch, Datum *, stage->exits.count),
                        .input_count = node->input_count,
                        .output_count = node->output_count,
                        .scratch = scratch,
                        .run_subgraph = run_subgraph,
                        .runner = visit};
    uint64_t start = visit->context->options.observer ? clock_nanoseconds() : 0;
    if (node_evaluate(&call, error)) return node_blame(node, error);
    for (size_t i = 0; i < stage->exits.count; i++) {
        int slot = stage->exits.items[i].slot;
        if (slot != NO_SLOT) visit->frame->slots[slot] = datum_retain(call.outputs[i]);
    }
    // A subgraph's steps have been reported one by one.
    if (start && node->subgraph_count == 0)
        observe_step(visit->context, NULL, &(Step){.kernel = "reference", .node = node},
                     call.outputs[0], clock_nanoseconds() - start, scratch);
    return SARD_OK;
}

// ---- Programs ----

static void empty_slot(Context *context, Frame *frame, int slot) {
    context_release(context, frame->slots[slot]);
    frame->slots[slot] = NULL;
}

bool program_can_be_queued(const Program *program, Datum *const *inputs, Datum *const *targets) {
    const Stage *stage = program->stages.count == 1 ? program->stages.items[0] : NULL;
    if (!stage || !stage->backend || !stage->backend->asynchronous) return false;
    const Device *device = stage->backend->device;
    for (size_t i = 0; i < stage->entries.count; i++) {
        const Entry *entry = &stage->entries.items[i];
        const Datum *datum = fetch(&(Frame){.slots = (Datum **)inputs}, entry->source);
        if (entry->keyed ? datum->device != NULL
                         : !entry->dims_only && !is_usable_on(datum, device))
            return false;
    }
    for (int i = 0; i < program->graph->sink.input_count; i++)
        if (!targets[i] || !is_usable_on(targets[i], device)) return false;
    return true;
}

Status program_run(Context *context, const Program *program, Datum *const *inputs,
                   Datum *const *targets, Datum **outputs, Arena *holder, Error *error) {
    TRY(check_cancelled(context, error));
    Frame *frame = &context->frames[program->number];
    if (!frame->slots) {
        frame->slots = ARENA_ARRAY(&context->arena, Datum *, (size_t)program->slot_count);
        frame->slot_count = program->slot_count;
    }
    for (size_t i = 0; i < program->graph->inputs.count; i++)
        frame->slots[i] = datum_retain(inputs[i]);

    Rehearsal *rehearsal = context->engine->rehearsal;
    for (size_t i = 0; i < program->stages.count; i++) {
        Visit visit = {context, frame, program->stages.items[i], targets};
        if (rehearsal) TRY(rehearsal_admit(rehearsal, program, visit.stage, error));
        TRY(visit.stage->backend ? run_segment(&visit, error) : run_dynamic(&visit, error));
        arena_reset(&frame->scratch);
        for (size_t j = 0; j < visit.stage->finished.count; j++)
            empty_slot(context, frame, visit.stage->finished.items[j]);
    }
    if (rehearsal) TRY(rehearsal_admit(rehearsal, program, NULL, error));
    for (int i = 0; i < program->graph->sink.input_count; i++)
        outputs[i] = datum_hold(holder, fetch(frame, program->outputs[i]));
    for (int slot = 0; slot < program->slot_count; slot++) empty_slot(context, frame, slot);
    return SARD_OK;
}
