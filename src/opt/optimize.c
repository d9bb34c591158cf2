// The driver: sweeps the graph a fixed number of times, trying each stage's rules at every node.
#include "opt/rule.h"

#include "ops/infer.h"
#include "opt/subgraph.h"

#include <string.h>

#define FAMILY(name) extern const Rule name##_rules[];
#include "opt/families.h"
#undef FAMILY

const Rule *const rule_families[] = {
#define FAMILY(name) name##_rules,
#include "opt/families.h"
#undef FAMILY
    NULL};

enum {
    MAX_TOTAL_GROWTH = 256 << 20,
    // Far more than any graph needs. It keeps the time linear even if rules undo each other.
    MAX_REWRITES_PER_VALUE = 32,
};

typedef struct {
    OptimizeLevel level; // The lowest at which it happens.
    unsigned stages;
    bool infers; // Shapes are inferred again on the way, with what the rules have found so far.
} Sweep;

// Every sweep also removes what nothing uses.
static const Sweep schedule[] = {
    {OPTIMIZE_NONE, 0, false},
    {OPTIMIZE_BASIC, STAGE_CLEAN, true},
    {OPTIMIZE_BASIC, STAGE_CLEAN | STAGE_MERGE, true},
    {OPTIMIZE_ALL, STAGE_FLOAT, false},
    {OPTIMIZE_ALL, STAGE_SPELLING, false},
    {OPTIMIZE_ALL, STAGE_PATTERN, false},
    {OPTIMIZE_ALL, STAGE_ATTENTION, false},
    {OPTIMIZE_NONE, STAGE_WIDEN, false},
    {OPTIMIZE_ALL, STAGE_INTEGER, false},
    {OPTIMIZE_ALL, STAGE_DEQUANTIZE | STAGE_CLEAN, false},
    {OPTIMIZE_ALL, STAGE_LINEAR, false},
    {OPTIMIZE_ALL, STAGE_SIBLINGS, false},
    {OPTIMIZE_BASIC, STAGE_CLEAN | STAGE_MERGE, false},
    {OPTIMIZE_ALL, STAGE_EPILOGUE, false},
    {OPTIMIZE_ALL, STAGE_POINTWISE, false},
};

typedef LIST(const Rule *) Rules;

typedef struct {
    const OptimizeOptions *options;
    Rules rules; // Those that are switched on.
    Arena *scratch, *lasting;
    int64_t growth_left;
} Optimizer;

static void drop_unused_outputs(Node *node) {
    if (node->output_count < 2) return;
    Signature signature = operator_signature(node->entry);
    for (int i = 0; i < node->output_count && !signature.outputs_repeat; i++)
        if (node->outputs[i] && node->outputs[i]->use_count == 0 &&
            signature_marks(signature.optional_outputs, signature.output_count, i))
            node_set_output(node, i, NULL);
}

// Tells whether the graph has changed, so that this place needs another look.
static bool visit(Rewriter *rewriter, Node *node, const Rules *rules, bool infers) {
    Builder *builder = &rewriter->builder;
    if (rewrite_prune(rewriter, node)) return true;
    drop_unused_outputs(node);
    if (infers && node_infer(rewriter->graph, node, builder->error)) {
        builder->status = node_blame(node, builder->error);
        return false;
    }
    builder->before = node;
    builder->name = node->name;
    for (size_t i = 0; i < rules->count; i++) {
        const Rule *rule = rules->items[i];
        if ((rule->root && !node_is(node, rule->root)) || !rule->apply(rewriter, node)) continue;
        if (builder->status)
            error_prefix(builder->error,
                         "node '%s' (%s), in the optimiser's rule '%s': ", node->name,
                         node->entry->name, rule->name);
        return true;
    }
    return false;
}

static void sweep_forwards(Rewriter *rewriter, const Rules *rules, bool infers) {
    static const Rules none;
    size_t rewrites = 0, limit = MAX_REWRITES_PER_VALUE * (rewriter->graph->value_count + 1000);
    Node *node;
    while (!rewriter->builder.status &&
           (node = rewriter->visited ? rewriter->visited->next : rewriter->graph->first)) {
        if (!visit(rewriter, node, rewrites < limit ? rules : &none, infers))
            rewriter->visited = node;
        else if (++rewrites == limit)
            log_message(rewriter->options->log, SARD_LOG_WARNING,
                        "the optimiser did not settle at node '%s', so the model may run more "
                        "slowly than it could",
                        node->name);
        arena_reset(rewriter->scratch);
    }
}

// Here `visited` is the next node to look at, and new nodes are passed over.
static void sweep_backwards(Rewriter *rewriter, const Rules *rules) {
    for (Node *node = rewriter->graph->last; node && !rewriter->builder.status;
         node = rewriter->visited) {
        rewriter->visited = node->previous;
        visit(rewriter, node, rules, false);
        arena_reset(rewriter->scratch);
    }
}

static Status run_sweep(Optimizer *optimizer, Graph *graph, const Sweep *sweep, Error *error) {
    arena_reset(optimizer->lasting);
    Rewriter rewriter = {.builder = {.graph = graph, .error = error},
                         .graph = graph,
                         .options = optimizer->options,
                         .scratch = optimizer->scratch,
                         .lasting = optimizer->lasting,
                         .growth_left = &optimizer->growth_left};
    Rules rules = {0};
    for (size_t i = 0; i < optimizer->rules.count; i++)
        if (optimizer->rules.items[i]->stages & sweep->stages)
            LIST_PUSH(optimizer->lasting, &rules, optimizer->rules.items[i]);
    if (sweep->stages == STAGE_POINTWISE) sweep_backwards(&rewriter, &rules);
    else sweep_forwards(&rewriter, &rules, sweep->infers);
    return rewriter.builder.status;
}

static bool is_wanted(const Sweep *sweep, const OptimizeOptions *options) {
    if (sweep->stages == STAGE_WIDEN) return options->widen_halves;
    bool integers = options->integer_arithmetic, floats = options->float_arithmetic;
    if ((sweep->stages & STAGE_INTEGER && !integers) || (sweep->stages & STAGE_FLOAT && !floats) ||
        (sweep->stages & STAGE_DEQUANTIZE && !integers && !floats))
        return false;
    return options->level >= sweep->level;
}

// Recurses as deep as subgraphs nest, which the reader limits.
static Status optimize(Optimizer *optimizer, Graph *graph, Error *error) {
    const OptimizeOptions *options = optimizer->options;
    for (const Sweep *sweep = schedule; sweep < schedule + COUNT_OF(schedule); sweep++)
        if (is_wanted(sweep, options)) TRY(run_sweep(optimizer, graph, sweep, error));

    bool dropped = false;
    for (Node *node = graph->first; node; node = node->next) {
        if (options->level > OPTIMIZE_NONE) captures_pass_down(node);
        for (int i = 0; i < node->subgraph_count; i++)
            if (optimize(optimizer, node->subgraphs[i], error)) return node_blame(node, error);
        dropped |= captures_drop_unused(graph, node);
    }
    return dropped ? run_sweep(optimizer, graph, schedule, error) : SARD_OK;
}

static Status refuse_rule(const char *name, size_t length, Error *error) {
    return error_set(error, SARD_INVALID_ARGUMENT,
                     "disabled_rules names '%.*s', which is not one of the optimiser's rules; "
                     "docs/optimizer.md lists them",
                     (int)length, name);
}

static Status select_rules(Arena *arena, const char *disabled, Rules *rules, Error *error) {
    Map states = {0}; // From a rule's name to whether it is switched off.
    for (const Rule *const *family = rule_families; *family; family++)
        for (const Rule *rule = *family; rule->name; rule++)
            *map_insert_text(arena, &states, rule->name) = ARENA_NEW(arena, bool);

    for (const char *name = disabled ? disabled : ""; *(name += strspn(name, ", "));) {
        size_t length = strcspn(name, ", ");
        bool *is_off = map_get(&states, name, length);
        if (!is_off) return refuse_rule(name, length, error);
        *is_off = true;
        name += length;
    }
    for (const Rule *const *family = rule_families; *family; family++)
        for (const Rule *rule = *family; rule->name; rule++)
            if (!*(bool *)map_get_text(&states, rule->name)) LIST_PUSH(arena, rules, rule);
    return SARD_OK;
}

Status graph_optimize(Graph *graph, const OptimizeOptions *options, Error *error) {
    Arena *arena = arena_child(graph->arena);
    Optimizer optimizer = {.options = options,
                           .scratch = arena_child(arena),
                           .lasting = arena_child(arena),
                           .growth_left = MAX_TOTAL_GROWTH};
    Status status = select_rules(arena, options->disabled_rules, &optimizer.rules, error);
    if (!status) status = optimize(&optimizer, graph, error);
    arena_free(arena);
    return status;
}
