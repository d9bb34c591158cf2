// Chooses a tuned kernel for each node that has one.
#include "cpu/backend.h"

#include "base/system.h"
#include "cpu/cpu.h"
#include "cpu/packing.h"
#include "ops/infer.h"

#define FAMILY(name) extern const CpuOperator cpu_##name[];
#include "cpu/families.h"
#undef FAMILY

static const CpuOperator *const families[] = {
#define FAMILY(name) cpu_##name,
#include "cpu/families.h"
#undef FAMILY
};

bool cpu_accepts_floats(const Node *node) {
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i]) return false;
    return node->outputs[0] && node->outputs[0]->shape.type == SARD_FLOAT32;
}

bool cpu_accepts_elements(const Node *node) { return node->outputs[0]->shape.type != SARD_STRING; }

bool cpu_accepts_all(const Node *node) {
    (void)node;
    return true;
}

static const CpuOperator *choose(const Node *node) {
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const CpuOperator *row = families[i]; row->name; row++)
            if ((row->name[0] == '*' || node_is(node, row->name)) && row->accepts(node)) return row;
    return NULL;
}

// An engine from another release may hold a packed weight where no kernel now asks for one.
static Status unpack_unasked(Graph *graph, Node *node, uint64_t asked, Error *error) {
    for (int i = 0; i < node->input_count; i++, asked >>= 1)
        if (node->inputs[i] && node->inputs[i]->packed && !node->inputs[i]->constant &&
            !(asked & 1))
            TRY(cpu_unpack_input(graph, node, i, error));
    return SARD_OK;
}

static Status take_node(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const CpuOperator *row = choose(node);
    cpu->packed_inputs = 0;
    if (row) {
        node->backend = &cpu->backend;
        node->kernel = &row->kernel;
        if (row->prepare) TRY(row->prepare(cpu, graph, node, error));
    }
    return unpack_unasked(graph, node, cpu->packed_inputs, error);
}

static Status compile(Backend *backend, Graph *graph, Error *error) {
    for (Node *node = graph->first; node; node = node->next)
        if (!node->backend && take_node((Cpu *)backend, graph, node, error))
            return node_blame(node, error);
    return unpack_unasked(graph, &graph->sink, 0, error);
}

Status cpu_backend_create(Arena *arena, const CpuOptions *options, Backend **backend,
                          Error *error) {
    Cpu *cpu = ARENA_NEW(arena, Cpu);
    cpu->backend =
        (Backend){.threads = options->threads, .compile = compile, .bind_copy = cpu_bind_copy};
    cpu->level2_floats = clamp((int64_t)processor_features().level2_cache, 256 << 10, 2 << 20) / 4;
    cpu->arena = arena;
    *backend = &cpu->backend;
    TRY(kernels_select(options->instruction_set, &cpu->kernels, error));
    cpu->backend.hardware = cpu->kernels->name;
    cpu->allows_bfloat16 = options->allows_bfloat16;
    if (cpu->allows_bfloat16) cpu->pair_kernels = kernels_for_pairs(cpu->kernels);
    return SARD_OK;
}

// ---- Threads ----

// Handing work to another thread costs about as much as this many additions.
enum { SHARE_COST = 16384, SHARES_PER_THREAD = 4 };

typedef struct {
    const StepContext *context;
    int64_t count, shares;
    void (*work)(const void *arguments, Share share);
    const void *arguments;
} Split;

// The larger shares are spread, so that a thread has the same part of a tensor in every step.
static int64_t share_start(const Split *split, int64_t index) {
    return index * (split->count / split->shares) +
           index * (split->count % split->shares) / split->shares;
}

static void run_share(const void *argument, int64_t index, int thread) {
    const Split *split = argument;
    split->work(split->arguments, (Share){share_start(split, index), share_start(split, index + 1),
                                          step_scratch(split->context, thread)});
}

void cpu_parallel(const StepContext *context, int64_t count, int64_t cost,
                  void (*work)(const void *arguments, Share share), const void *arguments) {
    int threads = context->threads;
    int64_t worthwhile = cost >= SHARE_COST ? count : count * cost / SHARE_COST;
    int64_t shares = threads > 1 ? minimum(worthwhile, (int64_t)threads * SHARES_PER_THREAD) : 1;
    if (shares > threads && shares < count) shares -= shares % threads;
    if (shares > 1)
        pool_run(threads, shares, run_share, &(Split){context, count, shares, work, arguments});
    else work(arguments, (Share){0, count, context->scratch});
}
