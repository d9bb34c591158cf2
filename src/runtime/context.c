#include "runtime/context.h"

#include "base/system.h"

// After this many runs a context gives back the memory that none of them needed, and that of the
// contexts which have been idle for long.
enum { RUNS_PER_REVIEW = 64 };
static const uint64_t idle_nanoseconds = 2000000000;

// A generated token's results are the next one's inputs, so they come free a run later.
enum { RUNS_A_SPARE_WAITS = 2, LARGE_TENSOR = 32 << 10 };

static bool try_to_take(Context *context) {
    return !atomic_load_explicit(&context->busy, memory_order_relaxed) &&
           !atomic_exchange_explicit(&context->busy, true, memory_order_acquire);
}

static void put_down(Context *context) {
    atomic_store_explicit(&context->busy, false, memory_order_release);
}

static Context *take_existing(SardEngine *engine, uintptr_t thread) {
    Context *first = atomic_load_explicit(&engine->contexts, memory_order_acquire);
    for (Context *context = first; context; context = context->next)
        if (atomic_load_explicit(&context->last_thread, memory_order_relaxed) == thread &&
            try_to_take(context))
            return context;
    for (Context *context = first; context; context = context->next)
        if (try_to_take(context)) return context;
    return NULL;
}

static Context *add_context(SardEngine *engine) {
    Context *context = memory_allocate_zeroed(sizeof(Context));
    context->engine = engine;
    context->busy = true;
    context->host = (Workshop){engine->programs.host, .is_limited = engine->budget != NULL,
                               .reserve = &engine->host_reserve};
    context->device = (Workshop){engine->programs.device, .reserve = &engine->device_reserve};
    context->next = atomic_load(&engine->contexts);
    while (!atomic_compare_exchange_weak(&engine->contexts, &context->next, context)) continue;
    return context;
}

static Status open_workshop(Workshop *workshop, Error *error) {
    const Backend *backend = workshop->backend;
    if (!backend || !backend->open || workshop->state) return SARD_OK;
    return backend->open(backend, &workshop->state, error);
}

// May be tried again after a failure.
static Status furnish(Context *context, Error *error) {
    const ProgramSet *programs = &context->engine->programs;
    TRY(open_workshop(&context->host, error));
    TRY(open_workshop(&context->device, error));
    context->caches = ARENA_ARRAY(&context->arena, PlanCache, (size_t)programs->segment_count);
    context->frames = ARENA_ARRAY(&context->arena, Frame, (size_t)programs->program_count);
    return SARD_OK;
}

Status context_borrow(SardEngine *engine, Context **context, Error *error) {
    uintptr_t thread = thread_identity();
    *context = take_existing(engine, thread);
    if (!*context) *context = add_context(engine);
    atomic_store_explicit(&(*context)->last_thread, thread, memory_order_relaxed);
    return (*context)->frames ? SARD_OK : furnish(*context, error);
}

static void drop_spares(Context *context, uint64_t older_than) {
    int kept = 0;
    for (int i = 0; i < context->spare_count; i++)
        if (context->spares[i].run < older_than) datum_release(context->spares[i].datum);
        else context->spares[kept++] = context->spares[i];
    context->spare_count = kept;
}

static void empty_frames(Context *context) {
    for (int i = 0; context->frames && i < context->engine->programs.program_count; i++) {
        Frame *frame = &context->frames[i];
        for (int slot = 0; slot < frame->slot_count; slot++) {
            datum_release(frame->slots[slot]);
            frame->slots[slot] = NULL;
        }
        arena_free(&frame->scratch);
    }
}

static void drop_workspace(Workshop *workshop) {
    datum_release(workshop->memory);
    workshop->memory = NULL;
}

// Leaves the context usable, with little more than its plans.
static void give_memory_back(Context *context) {
    empty_frames(context);
    drop_spares(context, UINT64_MAX);
    drop_workspace(&context->host);
    drop_workspace(&context->device);
    arena_free(&context->scratch);
    arena_free(&context->step_scratch);
}

static void review_workshop(Workshop *workshop) {
    size_t held = workshop->memory ? (size_t)workshop->memory->tensor.count : 0;
    if (held > *workshop->reserve && workshop->recent_need < held / 4) drop_workspace(workshop);
    workshop->recent_need = 0;
}

static void review(Context *context) {
    review_workshop(&context->host);
    review_workshop(&context->device);
    uint64_t now = clock_nanoseconds();
    for (Context *other = atomic_load(&context->engine->contexts); other; other = other->next) {
        if (!try_to_take(other)) continue;
        if (other->runs != other->runs_when_reviewed) other->last_used = now;
        else if (now > other->last_used + idle_nanoseconds) give_memory_back(other);
        other->runs_when_reviewed = other->runs;
        put_down(other);
    }
}

Status context_wait(const Context *context, Error *error) {
    const Workshop *device = &context->device;
    return device->state ? device->backend->wait(device->state, error) : SARD_OK;
}

// A failed run may have left a copy on its way into memory that is about to be freed.
static void wait_regardless(const Context *context) {
    Error ignored;
    (void)context_wait(context, &ignored);
}

void context_return(Context *context, bool failed) {
    if (!context) return;
    if (failed) wait_regardless(context);
    if (failed) give_memory_back(context);
    arena_reset(&context->scratch);
    if (context->runs >= RUNS_A_SPARE_WAITS)
        drop_spares(context, context->runs - RUNS_A_SPARE_WAITS + 1);
    if (++context->runs % RUNS_PER_REVIEW == 0) review(context);
    put_down(context);
}

static void close_workshop(Workshop *workshop) {
    if (workshop->state) workshop->backend->close(workshop->state);
}

void contexts_free(SardEngine *engine) {
    for (Context *context = atomic_load(&engine->contexts), *next; context; context = next) {
        next = context->next;
        // In a forked child, a context may be in the middle of a run by a thread that is gone.
        if (!try_to_take(context)) continue;
        give_memory_back(context);
        arena_free(&context->arena);
        close_workshop(&context->host);
        close_workshop(&context->device);
        memory_free(context);
    }
}

static void free_plan(void *plan) { arena_free(&((Plan *)plan)->arena); }

Status context_find_plan(Context *context, const Stage *stage, Datum *const *entries,
                         Arena *scratch, Plan **plan, Error *error) {
    Plan **plans = context->caches[stage->number].plans;
    int at = 0;
    bool found = false;
    while (plans[at] && !(found = plan_matches(plans[at], entries)) && at < PLANS_KEPT - 1) at++;
    if (!plans[at]) {
        Plan *fresh = ARENA_NEW(&context->arena, Plan);
        arena_defer(&context->arena, free_plan, fresh);
        plans[at] = fresh;
    }
    *plan = plans[at];
    for (; at > 0; at--) plans[at] = plans[at - 1];
    plans[0] = *plan;
    if (found) return SARD_OK;
    // Queued work may still read the old plan's constants.
    if (context->only_queues && (*plan)->holds_device_memory) TRY(context_wait(context, error));
    plan_clear(*plan);
    return plan_bind(*plan, stage, entries, scratch, error);
}

char *workshop_reserve(Workshop *workshop, size_t size) {
    if (size > workshop->recent_need) workshop->recent_need = size;
    size_t held = workshop->memory ? (size_t)workshop->memory->tensor.count : 0;
    if (!workshop->memory || size > held) {
        // Shapes that keep growing, as a cache does, should not move the memory every time. Pages
        // that are never touched cost nothing.
        bool grows = held && !workshop->is_limited;
        int64_t capacity = (int64_t)(grows ? memory_size(size + size / 2, 1) : size);
        if (size <= *workshop->reserve) capacity = (int64_t)*workshop->reserve;
        drop_workspace(workshop);
        Tensor bytes = tensor_dense(SARD_UINT8, 1, &capacity, NULL);
        workshop->memory = datum_like(NULL, &bytes, workshop->backend->device);
    }
    return workshop->memory->tensor.data;
}

// Large tensors get some room to grow, as a cache does from run to run.
static size_t capacity_for(const Context *context, const Tensor *like) {
    size_t size = memory_size((size_t)like->count, element_size(like->type));
    if (size < LARGE_TENSOR || context->engine->budget) return size;
    int64_t step = (int64_t)1 << (61 - __builtin_clzll(size));
    return (size_t)round_up((int64_t)size, step);
}

Datum *context_take_tensor(Context *context, const Tensor *like, const Device *device) {
    size_t capacity = capacity_for(context, like);
    Datum *datum = NULL;
    for (int i = context->spare_count - 1; i >= 0 && !datum; i--) {
        Datum *spare = context->spares[i].datum;
        if (spare->capacity != capacity || spare->device != device || !datum_is_unshared(spare))
            continue;
        datum = spare;
        context->spares[i] = context->spares[--context->spare_count];
    }
    if (!datum) {
        Tensor bytes = tensor_dense(SARD_UINT8, 1, (int64_t[]){(int64_t)capacity}, NULL);
        datum = datum_like(NULL, &bytes, device);
        datum->capacity = capacity;
    }
    void *data = datum->tensor.data;
    datum->tensor = *like;
    datum->tensor.data = data;
    return datum;
}

static bool keep_as_spare(Context *context, Datum *datum) {
    if (context->spare_count == SPARES_KEPT) return false;
    context->spares[context->spare_count++] = (Spare){datum, context->runs};
    return true;
}

void context_release(Context *context, Datum *datum) {
    bool reusable = datum && datum->capacity && datum_is_unshared(datum);
    if (!reusable || !keep_as_spare(context, datum)) datum_release(datum);
}

void context_watch_result(Context *context, Datum *datum) {
    if (context->engine->budget) return; // The next run may need the room for another size.
    if (datum->capacity >= LARGE_TENSOR && !datum->device && keep_as_spare(context, datum))
        datum_retain(datum);
}
