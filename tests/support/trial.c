#include "support/trial.h"

#include "base/pool.h"
#include "cpu/cpu.h"
#include "ops/infer.h"
#include "plan/plan.h"

#include <math.h>
#include <string.h>

int64_t trial_integer(Trial *trial, int64_t low, int64_t high) {
    trial->random += 0x9E3779B97F4A7C15u;
    return low + (int64_t)(hash_mix(hash_mix(0, trial->random), 1) % (uint64_t)(high - low + 1));
}

bool trial_chance(Trial *trial, int percent) { return trial_integer(trial, 1, 100) <= percent; }

static Datum *random_tensor(Trial *trial, ElementType type, int rank, const int64_t *dims) {
    Datum *datum = datum_tensor(trial->arena, type, rank, dims);
    for (int64_t i = 0; i < datum->tensor.count; i++) {
        if (type == SARD_FLOAT32) {
            ((float *)datum->tensor.data)[i] = (float)trial_integer(trial, -100000, 100000) / 1e5f;
            continue;
        }
        int64_t number = trial_integer(trial, 0, type == SARD_BOOL ? 1 : 100);
        elements_convert(SARD_INT64, &number, type,
                         (char *)datum->tensor.data + (size_t)i * element_size(type), 1);
    }
    return datum;
}

Value *trial_feed(Trial *trial, Datum *datum) {
    Shape shape;
    shape_from_tensor(&shape, &datum->tensor);
    LIST_PUSH(trial->arena, &trial->feeds, datum);
    return graph_add_input(trial->builder.graph, "", &shape);
}

Value *trial_input(Trial *trial, ElementType type, int rank, const int64_t *dims) {
    int order[MAX_RANK] = {0};
    int64_t padded[MAX_RANK] = {0};
    bool shuffled = trial_chance(trial, 50);
    for (int i = 0; i < rank; i++) {
        int other = shuffled ? (int)trial_integer(trial, 0, i) : i;
        order[i] = order[other];
        order[other] = i;
        padded[i] = dims[i] + trial_chance(trial, 10);
    }
    Datum *whole = random_tensor(trial, type, rank, padded);
    Tensor view = whole->tensor;
    tensor_set_order(&view, order);
    for (int i = 0; i < rank; i++) view.dims[i] = dims[i];
    view.count = count_from(&view, 0);
    return trial_feed(trial, datum_borrow(trial->arena, &view, STORAGE_SHARED, whole));
}

Value *trial_weight(Trial *trial, int rank, const int64_t *dims) {
    return graph_add_constant(trial->builder.graph, "",
                              random_tensor(trial, SARD_FLOAT32, rank, dims));
}

Value *trial_optional(Trial *trial, int rank, const int64_t *dims) {
    if (trial_chance(trial, 40)) return NULL;
    return trial_chance(trial, 50) ? trial_weight(trial, rank, dims)
                                   : trial_input(trial, SARD_FLOAT32, rank, dims);
}

const char *trial_activation(Trial *trial) {
    static const char *const texts[] = {"",
                                        "",
                                        "activation=Relu",
                                        "activation=Gelu",
                                        "activation=Atan",
                                        "activation=Clamp activation_alpha=-0.5 activation_beta=2"};
    return texts[trial_integer(trial, 0, COUNT_OF(texts) - 1)];
}

// Fills the workspace with NaNs first, so that reading what no step wrote shows in the result.
static Datum *run_plan(Plan *plan, Datum **externals, int threads, Arena *arena) {
    Error error;
    if (plan->exits[0].known) return plan->exits[0].known;
    Datum *result = externals[plan->stage->entries.count] =
        datum_like(arena, &plan->exits[0].tensor, NULL);
    int64_t size = (int64_t)(plan->workspace_size + plan->scratch_size * (size_t)threads);
    char *memory = datum_tensor(arena, SARD_UINT8, 1, &size)->tensor.data;
    memset(memory, 0xFF, (size_t)size);
    memset(result->tensor.data, 0xFF, tensor_bytes(&result->tensor));
    plan_link(plan, memory, externals);
    StepContext context = {.threads = threads,
                           .scratch = memory + plan->workspace_size,
                           .scratch_stride = plan->scratch_size,
                           .arena = arena_child(arena)};
    for (size_t i = 0; i < plan->steps.count; i++)
        ASSERT_OK(plan->steps.items[i].function(plan->steps.items[i].arguments, &context, &error),
                  &error);
    return result;
}

static void free_plan(void *plan) { arena_free(&((Plan *)plan)->arena); }

// Builds the seed's graph afresh, since compiling changes it. Sets *reached if the kernel ran.
static const Tensor *run_on(Backend *backend, Arena *arena, const Comparison *comparison, int seed,
                            bool *reached) {
    Error error;
    Trial trial = {.builder = {.graph = graph_create(arena), .error = &error},
                   .arena = arena,
                   .random = (uint64_t)seed << 32};
    Graph *graph = trial.builder.graph;
    Value *output = comparison->build(&trial);
    ASSERT_OK(trial.builder.status, &error);
    graph_set_outputs(graph, &output, 1);
    ASSERT_OK(backend->compile(backend, graph, &error), &error);
    const Program *program = program_build(&(ProgramSet){.host = backend}, graph);
    assert_int_equal(program->stages.count, 1);

    const Stage *stage = program->stages.items[0];
    Datum **externals = ARENA_ARRAY(arena, Datum *, stage->entries.count + 1);
    for (size_t i = 0; i < stage->entries.count; i++)
        externals[i] = trial.feeds.items[stage->entries.items[i].source.slot];
    Plan *plan = ARENA_NEW(arena, Plan);
    arena_defer(arena, free_plan, plan);
    ASSERT_OK(plan_bind(plan, stage, externals, arena_child(arena), &error), &error);
    for (size_t i = 0; i < plan->steps.count; i++)
        *reached |= text_starts_with(plan->steps.items[i].kernel, comparison->kernel);
    return &run_plan(plan, externals, backend->threads, arena)->tensor;
}

static void require_close(const Tensor *actual, const Tensor *expected,
                          const Comparison *comparison, const char *set, int seed) {
    assert_true(tensor_same_dims(actual, expected));
    double largest = 0;
    for (size_t i = 0; i < (size_t)expected->count; i++) {
        double number = fabs(element_number(expected->type, expected->data, i));
        if (isfinite(number)) largest = fmax(largest, number);
    }
    for (size_t i = 0; i < (size_t)expected->count; i++) {
        double got = element_number(actual->type, actual->data, i);
        double want = element_number(expected->type, expected->data, i);
        double scale = comparison->relative ? fabs(want) + 1e-36 : fmax(largest, 1);
        if (got == want || (isnan(got) && isnan(want))) continue;
        if (!isfinite(want) || !(fabs(got - want) <= comparison->tolerance * scale))
            fail_msg("seed %d on %s: element %zu of %s is %.9g, expected %.9g", seed, set, i,
                     tensor_text(expected).text, got, want);
    }
}

static const Tensor *run_tuned(Arena *arena, CpuOptions options, const Comparison *comparison,
                               int seed, bool *reached) {
    Error error;
    Backend *backend;
    ASSERT_OK(cpu_backend_create(arena, &options, &backend, &error), &error);
    return run_on(backend, arena, comparison, seed, reached);
}

void trial_compare(Arena *arena, Comparison comparison) {
    pool_retain();
    int reached_count = 0;
    Arena *own = arena_child(arena);
    for (int seed = 0; seed < comparison.seeds; seed++) {
        bool reached = false;
        const Tensor *expected =
            run_on(reference_backend_create(own), own, &comparison, seed, &reached);
        for (int i = 0; cpu_instruction_set(i); i++) {
            const char *set = cpu_instruction_set(i);
            const Tensor *shared =
                run_tuned(own, (CpuOptions){3, set, false}, &comparison, seed, &reached);
            require_close(shared, expected, &comparison, set, seed);
            const Tensor *alone =
                run_tuned(own, (CpuOptions){1, set, false}, &comparison, seed, &reached);
            require_close(alone, shared, &(Comparison){0}, "one thread", seed);
        }
        reached_count += reached;
        arena_free(own);
    }
    pool_release();
    if (2 * reached_count <= comparison.seeds)
        fail_msg("only %d of %d seeds reached '%s'", reached_count, comparison.seeds,
                 comparison.kernel);
}
