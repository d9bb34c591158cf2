#include "cuda/ops/tuning.h"

#include "cuda/cache.h"
#include "cuda/compiler.h"
#include "plan/binder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *const way_names[WAY_COUNT + 1] = {
    "fastest",     "library",     "library2",      "library3",      "library4",
    "library5",    "library6",    "tiles",         "direct",        "turns128x128",
    "turns128x64", "turns64x128", "shared128x192", "shared128x256", NULL};

// ---- Trials ----

// A weight stays itself. Anything else becomes a part of the trial's workspace, as large as it is.
static Operand stand_in(Binder *binder, const Operand *operand) {
    Operand copy = *operand;
    if (!is_present(operand) || cuda_is_constant(operand)) return copy;
    int64_t size = operand->offset + 1;
    for (int i = 0; i < copy.tensor.rank; i++)
        size += maximum((copy.tensor.dims[i] - 1) * copy.tensor.strides[i], 0);
    copy.region = binder_temporary(binder, copy.tensor.type, 1, &size).region;
    return copy;
}

typedef struct {
    const CudaBackend *backend;
    const Product *product;
    const Contest *contest;
    Arena scratch;
    Plan plans[WAY_COUNT]; // One without steps is out of the running.
    Way winner;
} Trials;

static void bind_trial(Trials *trials, Way way) {
    Plan *plan = &trials->plans[way];
    Error error;
    Binder binder = {.plan = plan,
                     .backend = &trials->backend->base,
                     .scratch = &trials->scratch,
                     .error = &error};
    Product product = *trials->product;
    Operand *operands[] = {&product.input, &product.weights, &product.output, &product.ending.bias,
                           &product.ending.residual};
    for (size_t i = 0; i < COUNT_OF(operands); i++) *operands[i] = stand_in(&binder, operands[i]);
    bool done = false;
    Status status = trials->contest->bind(&binder, &product, trials->contest, way, &done, &error);
    binder_finish(&binder);
    size_t limit = trials->backend->options.memory_limit;
    if (status || binder.status || !done ||
        (limit && trials->backend->weight_bytes + plan->workspace_size > limit))
        plan->steps.count = 0;
}

// All at once, so that all cores have something to compile.
static Status compile_trials(Trials *trials, Error *error) {
    LIST(Step) steps = {0};
    for (const Plan *plan = trials->plans; plan < trials->plans + WAY_COUNT; plan++)
        for (size_t i = 0; i < plan->steps.count; i++)
            LIST_PUSH(&trials->scratch, &steps, plan->steps.items[i]);
    return cuda_find_functions(trials->backend, steps.items, steps.count, &trials->scratch, error);
}

static void free_workspace(void *memory) { driver.free(memory); }

static Status time_trials(Trials *trials, Session *session, Error *error) {
    enum { MODEST_NUMBER = 0x2B }; // As each byte of any float. Zeros would be too quick.
    int64_t size = 1;
    for (Way way = WAY_LIBRARY; way < WAY_COUNT; way++)
        if (trials->plans[way].steps.count)
            size = maximum(size, (int64_t)trials->plans[way].workspace_size);
    void *workspace; // Not from the GPU's lists, where it would stay.
    TRY(cuda_check(driver.allocate(&workspace, (size_t)size), "tuning", error));
    arena_defer(&trials->scratch, free_workspace, workspace);
    double best = INFINITY, time;
    Text report = {.arena = &trials->scratch};
    for (Way way = WAY_LIBRARY; way < WAY_COUNT; way++) {
        Plan *plan = &trials->plans[way];
        if (!plan->steps.count) continue;
        plan_link(plan, workspace, NULL);
        driver.fill(workspace, MODEST_NUMBER, plan->workspace_size, session->stream);
        TRY(session_time(session, plan, &time, error));
        text_format(&report, " %s %.0f", way_names[way], time);
        // Timings are noisy, so an earlier way has the benefit of the doubt.
        if (time < 0.99 * best) best = time, trials->winner = way;
    }
    const Contest *contest = trials->contest;
    log_message(trials->backend->options.log, SARD_LOG_DETAIL,
                "nanoseconds for %" PRId64 " x %" PRId64 " x %" PRId64 ":%s", contest->rows,
                contest->columns, contest->depth, report.bytes ? report.bytes : "");
    return SARD_OK;
}

// Without a GPU the kernels are still compiled, so that an engine can take them along.
static Status hold_trials(Trials *trials, Error *error) {
    for (Way way = WAY_LIBRARY; way < WAY_COUNT; way++) bind_trial(trials, way);
    // Where a stream can run, the tiled kernel is not worth compiling.
    if (trials->plans[WAY_STREAM].steps.count) trials->plans[WAY_TILES].steps.count = 0;
    TRY(compile_trials(trials, error));
    if (!trials->backend->gpu->context) return SARD_OK;
    void *state;
    TRY(session_open(&trials->backend->base, &state, error));
    arena_defer(&trials->scratch, session_close, state);
    Session *session = state;
    session->stream = session->own_stream;
    return time_trials(trials, session, error);
}

// ---- Remembering ----

// Sizes that agree in their first three bits share a choice, so that changing shapes are not timed
// for ever.
static int64_t roughly(int64_t size) {
    int spare = 61 - __builtin_clzll((uint64_t)size | 4);
    return round_up(size, (int64_t)1 << spare);
}

static Label describe(const Product *product, const Contest *contest) {
    Label key = {""};
    cuda_spell(&key, "%s %u %u %u %s %s %s", cuda_type_name(contest->type),
               (unsigned)roughly(contest->rows), (unsigned)contest->columns,
               (unsigned)roughly(contest->depth), function_names[product->ending.inner.function],
               function_names[product->ending.activation.function], contest->details.text);
    const Operand *operands[] = {&product->input, &product->weights, &product->output,
                                 &product->ending.bias, &product->ending.residual};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        cuda_spell(&key, " %s%s", type_of(operands[i]),
                   tensor_is_dense(&operands[i]->tensor) ? "" : "'");
    return key;
}

static Way way_named(String name) {
    for (Way way = WAY_LIBRARY; way < WAY_COUNT; way++)
        if (name.length == strlen(way_names[way]) &&
            !memcmp(name.bytes, way_names[way], name.length))
            return way;
    return WAY_FASTEST;
}

static Status recall_or_time(Trials *trials, const char *problem, Error *error) {
    const CudaBackend *backend = trials->backend;
    ProductLibrary library = trials->contest->library;
    if (!backend->gpu->context) return hold_trials(trials, error);
    backend->tuning->relies_on[library] = true;
    const char *text =
        arena_format(&trials->scratch, "way on %s with %s, TF32 %d: %s", backend->gpu->name,
                     cuda_library_text(library).text, backend->options.tf32, problem);
    String key = {text, strlen(text)};
    trials->winner = way_named(cache_read(backend, key, &trials->scratch));
    if (trials->winner) return SARD_OK;
    TRY(hold_trials(trials, error));
    const char *name = way_names[trials->winner];
    if (trials->winner) cache_write(backend, key, (String){name, strlen(name)}, &trials->scratch);
    return SARD_OK;
}

static Status remember(Tuning *tuning, const char *problem, Way way) {
    *map_insert_text(&tuning->arena, &tuning->ways, problem) = (void *)&way_names[way];
    return SARD_OK;
}

// If the trials fail, as they do without memory to spare, there is no choice.
static void choose(Trials *trials, const char *problem) {
    const CudaBackend *backend = trials->backend;
    Status status;
    Error error;
    // One trial at a time has the GPU.
    mutex_lock(&backend->gpu->tuning_lock);
    ON_GPU(backend->gpu, status, &error, recall_or_time(trials, problem, &error));
    mutex_unlock(&backend->gpu->tuning_lock);
    if (status)
        log_message(backend->options.log, SARD_LOG_INFO, "a product was not tuned: %s",
                    error.message);
    for (Way way = WAY_LIBRARY; way < WAY_COUNT; way++) arena_free(&trials->plans[way].arena);
    gpu_enter(backend->gpu);
    arena_free(&trials->scratch);
    gpu_leave(backend->gpu);
    GUARDED(status, &error, remember(backend->tuning, problem, trials->winner));
}

static Way fastest_way(const CudaBackend *backend, const Product *product, const Contest *contest) {
    Label problem = describe(product, contest);
    Tuning *tuning = backend->tuning;
    mutex_lock(&tuning->lock);
    const char *const *known = map_get_text(&tuning->ways, problem.text);
    Way way = known ? (Way)(known - way_names) : WAY_FASTEST;
    if (!known) {
        Trials trials = {backend, product, contest, .winner = WAY_FASTEST};
        choose(&trials, problem.text);
        way = trials.winner;
    }
    mutex_unlock(&tuning->lock);
    return way;
}

// ---- Binding ----

// Below this, the time goes into waiting rather than arithmetic or traffic. Then the usual way
// wins, by being the quickest to start, and a trial of one product alone would say little.
static bool is_large(const Contest *contest) {
    double results = (double)contest->rows * (double)contest->columns;
    return 2 * results * (double)contest->depth >= 1.5e9 || results >= 4e6;
}

Status cuda_bind_fastest(Binder *binder, const Product *product, const Contest *contest, bool *done,
                         Error *error) {
    const CudaBackend *backend = binder_cuda(binder);
    Way way = backend->options.way;
    if (!way) way = is_large(contest) ? fastest_way(backend, product, contest) : contest->usual;
    *done = false;
    if (way > WAY_LIBRARY) TRY(contest->bind(binder, product, contest, way, done, error));
    return *done ? SARD_OK : contest->bind(binder, product, contest, WAY_LIBRARY, done, error);
}
