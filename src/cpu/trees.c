// Tree ensembles, and the distances that support vector machines need.
//
// Threads take blocks of rows. A row's votes are added as floats in the order of the trees, whether
// they are swept or walked, so its scores depend on neither the threads nor the other rows.
#include "cpu/backend.h"
#include "cpu/tree_layout.h"

#include <string.h>

enum {
    IN_FLIGHT = 8,        // Walks that take turns, so that none waits for its own loads.
    WALKS_AT_ONCE = 512,  // Before their votes are added.
    MOST_KEYS = 64 << 10, // In a block, so that they stay in the cache.
};

typedef struct {
    const TreeKernels *kernels;
    const TreeLayout *layout;
    const float *table;
    int64_t rows, row_stride, column_stride;
    int64_t block_rows; // Also the stride of a block's keys, slots and sums.
    bool sweeps;
    float *scores;
    void *labels; // NULL for a regressor.
} Trees;

// One thread's memory for a block of rows.
typedef struct {
    int64_t first, rows;
    int32_t *keys, *slots;
    float *sums; // [target][row]
    double *scores;
} Block;

// Lays the block out from `memory`, if that is given. Returns its size.
static size_t block_place(const Trees *step, Block *block, char *memory) {
    const TreeLayout *layout = step->layout;
    size_t row = (size_t)step->block_rows * sizeof(float),
           targets = (size_t)layout->forest->target_count;
    size_t slots = row * (size_t)maximum((int64_t)layout->features.count, 1);
    size_t sums = slots + (step->sweeps ? row * (size_t)layout->slot_count : 0);
    size_t scores = (size_t)round_up((int64_t)(sums + row * targets), sizeof(double));
    if (memory)
        *block = (Block){.keys = (int32_t *)memory,
                         .slots = (int32_t *)(memory + slots),
                         .sums = (float *)(memory + sums),
                         .scores = (double *)(memory + scores)};
    return scores + (targets + 1) * sizeof(double);
}

static void load_keys(const Trees *step, const Block *block) {
    const TreeLayout *layout = step->layout;
    int64_t columns = (int64_t)layout->features.count;
    if (block->rows < step->block_rows || columns == 0)
        memset(block->keys, 0, (size_t)(maximum(columns, 1) * step->block_rows) * sizeof(int32_t));
    const float *first = step->table + block->first * step->row_stride;
    for (int64_t column = 0; column < columns; column++) {
        const float *source = first + layout->features.items[column] * step->column_stride;
        int32_t *keys = block->keys + column * step->block_rows;
        for (int64_t row = 0; row < block->rows; row++)
            memcpy(&keys[row], &source[row * step->row_stride], sizeof(float));
    }
    step->kernels->make_keys(block->keys, columns * step->block_rows);
}

// Adds what one tree gives the block's rows, from the leaves that they have reached.
static inline void add_votes(const Trees *step, const Block *block, int32_t tree,
                             const Branch *leaves) {
    const TreeLayout *layout = step->layout;
    const Forest *forest = layout->forest;
    if (layout->leaf_weights) {
        float *sums = block->sums + layout->tree_targets[tree] * step->block_rows;
        for (int64_t row = 0; row < block->rows; row++)
            sums[row] += layout->leaf_weights[~leaves[row]];
        return;
    }
    for (int64_t row = 0; row < block->rows; row++) {
        const Vote *end = forest->votes + forest->first_votes[~leaves[row] + 1];
        for (const Vote *vote = forest->votes + forest->first_votes[~leaves[row]]; vote < end;
             vote++)
            block->sums[vote->target * step->block_rows + row] += (float)vote->weight;
    }
}

static void sweep_trees(const Trees *step, const Block *block) {
    const TreeLayout *layout = step->layout;
    for (int32_t tree = 0; tree < layout->forest->tree_count; tree++) {
        int64_t first = layout->first_steps[tree], end = layout->first_steps[tree + 1];
        step->kernels->sweep(layout->steps + first, end - first, block->keys, step->block_rows,
                             block->slots);
        const int32_t *payloads = block->slots + layout->steps[end - 1].slot * step->block_rows;
        if (!layout->leaf_weights) add_votes(step, block, tree, payloads);
        else
            step->kernels->add(payloads,
                               block->sums + layout->tree_targets[tree] * step->block_rows,
                               step->block_rows);
    }
}

// Takes some walks to their leaves, with no branch but the last.
static void walk(const TreeNode *nodes, const int32_t *keys, int64_t stride, const int32_t *rows,
                 Branch *places) {
    Branch at[IN_FLIGHT], all;
    memcpy(at, places, sizeof at);
    do {
        all = -1;
#pragma GCC unroll 8
        for (int i = 0; i < IN_FLIGHT; i++) {
            Branch ended = at[i] >> 31;
            const TreeNode *node = &nodes[at[i] & ~ended];
            Branch next =
                node->next[arc_holds(node->arc, keys[node->arc.column * stride + rows[i]])];
            all &= at[i] = next ^ ((next ^ at[i]) & ended);
        }
    } while (all >= 0);
    memcpy(places, at, sizeof at);
}

static void walk_trees(const Trees *step, const Block *block) {
    const Forest *forest = step->layout->forest;
    Branch places[WALKS_AT_ONCE + IN_FLIGHT];
    int32_t rows[WALKS_AT_ONCE + IN_FLIGHT];
    for (int32_t first = 0, end; first < forest->tree_count; first = end) {
        end = (int32_t)minimum(first + WALKS_AT_ONCE / block->rows, forest->tree_count);
        int64_t count = 0;
        for (int32_t tree = first; tree < end; tree++)
            for (int32_t row = 0; row < block->rows; row++, count++)
                places[count] = forest->roots[tree], rows[count] = row;
        for (; count % IN_FLIGHT; count++) places[count] = -1, rows[count] = 0;
        for (int64_t i = 0; i < count; i += IN_FLIGHT)
            walk(step->layout->nodes.items, block->keys, step->block_rows, rows + i, places + i);
        for (int32_t tree = first; tree < end; tree++)
            add_votes(step, block, tree, places + (tree - first) * block->rows);
    }
}

static void write_outputs(const Trees *step, const Block *block) {
    const Forest *forest = step->layout->forest;
    int64_t width = scoring_width(&forest->scoring, forest->target_count);
    for (int64_t row = 0; row < block->rows; row++) {
        for (int64_t i = 0; i < forest->target_count; i++)
            block->scores[i] = block->sums[i * step->block_rows + row];
        int64_t chosen = forest_finish(forest, block->scores), at = block->first + row;
        for (int64_t i = 0; i < width; i++) step->scores[at * width + i] = (float)block->scores[i];
        if (step->labels) scoring_write_label(&forest->scoring, chosen, step->labels, at);
    }
}

static void score_blocks(const void *arguments, Share share) {
    const Trees *step = arguments;
    Block block = {0};
    block_place(step, &block, share.scratch);
    for (int64_t index = share.first; index < share.end; index++) {
        block.first = index * step->block_rows;
        block.rows = minimum(step->rows - block.first, step->block_rows);
        load_keys(step, &block);
        memset(block.sums, 0,
               (size_t)(step->layout->forest->target_count * step->block_rows) * sizeof(float));
        (step->sweeps ? sweep_trees : walk_trees)(step, &block);
        write_outputs(step, &block);
    }
}

// Both in cycles, roughly, for one tree and one block.
static int64_t walk_cost(const TreeLayout *layout, int64_t rows) {
    uint64_t size = layout->nodes.count / (size_t)maximum(layout->forest->tree_count, 1);
    return rows * 3 * (67 - __builtin_clzll(size + 1));
}

static int64_t sweep_cost(const TreeLayout *layout, int64_t rows) {
    int64_t size = (int64_t)layout->nodes.count / layout->forest->tree_count + 1;
    return size * (8 + round_up(rows, SWEEP_ROW_STEP) / 6);
}

static Status run_trees(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Trees *step = arguments;
    int64_t cost = walk_cost(step->layout, step->block_rows) * step->layout->forest->tree_count;
    cpu_parallel(context, divide_up(step->rows, step->block_rows), cost + 1, score_blocks, step);
    return SARD_OK;
}

static void choose_blocks(Trees *step, int threads) {
    const TreeLayout *layout = step->layout;
    int64_t most =
        clamp(MOST_KEYS / ((int64_t)layout->features.count + 1), SWEEP_ROW_STEP, SWEEP_ROWS);
    step->block_rows = divide_up(step->rows, round_up(divide_up(step->rows, most), threads));
    step->sweeps = layout->steps && layout->forest->tree_count > 0 &&
                   sweep_cost(layout, step->block_rows) < walk_cost(layout, step->block_rows);
    if (step->sweeps) step->block_rows = round_up(step->block_rows, SWEEP_ROW_STEP);
}

static Status bind_trees(const BindCall *call, Error *error) {
    (void)error;
    const Tensor *table = &call->inputs[0].tensor;
    Operand *scores = &call->outputs[call->output_count - 1];
    for (int i = 0; i < call->output_count; i++)
        binder_allocate(call->binder, &call->outputs[i], NULL);
    Trees *step = BINDER_STEP(call->binder, "trees", run_trees, Trees);
    *step = (Trees){.kernels = cpu_of(call)->kernels->trees,
                    .layout = call->node->prepared,
                    .rows = scores->tensor.dims[0],
                    .row_stride = table->rank == 2 ? table->strides[0] : 0,
                    .column_stride = table->strides[table->rank - 1]};
    choose_blocks(step, call->backend->threads);
    binder_need_scratch(call->binder, block_place(step, NULL, NULL));
    binder_link(call->binder, (void *)&step->table, &call->inputs[0]);
    binder_link(call->binder, (void *)&step->scores, scores);
    if (call->output_count == 2)
        binder_link(call->binder, (void *)&step->labels, &call->outputs[0]);
    return SARD_OK;
}

static bool accepts_forest(const Node *node) {
    Aggregate aggregate = ((const Forest *)node->attributes)->aggregate;
    return node->inputs[0]->shape.type == SARD_FLOAT32 &&
           (aggregate == AGGREGATE_SUM || aggregate == AGGREGATE_AVERAGE);
}

static Status prepare_forest(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    (void)cpu, (void)error;
    node->prepared = (void *)tree_layout_create(graph->arena, node->attributes);
    return SARD_OK;
}

// ---- SquaredDistances ----

typedef struct {
    const TreeKernels *kernels;
    const float *table, *vectors;
    float *output;
    int64_t rows, features, count;
} Distances;

static void measure_rows(const void *arguments, Share share) {
    const Distances *step = arguments;
    for (int64_t row = share.first; row < share.end; row++)
        step->kernels->squared_distances(step->table + row * step->features, step->vectors,
                                         step->features, step->count,
                                         step->output + row * step->count);
}

static Status run_distances(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Distances *step = arguments;
    cpu_parallel(context, step->rows, step->features * step->count / 2 + 1, measure_rows, step);
    return SARD_OK;
}

static Status bind_distances(const BindCall *call, Error *error) {
    (void)error;
    Operand table = binder_arrange(call->binder, &call->inputs[0], NULL);
    Operand vectors = binder_arrange(call->binder, &call->inputs[1], NULL);
    binder_allocate(call->binder, &call->outputs[0], NULL);
    Distances *step = BINDER_STEP(call->binder, "distances", run_distances, Distances);
    *step = (Distances){.kernels = cpu_of(call)->kernels->trees,
                        .rows = call->outputs[0].tensor.dims[0],
                        .features = vectors.tensor.dims[0],
                        .count = vectors.tensor.dims[1]};
    binder_link(call->binder, (void *)&step->table, &table);
    binder_link(call->binder, (void *)&step->vectors, &vectors);
    binder_link(call->binder, (void *)&step->output, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_trees[] = {
    {"TreeEnsemble", accepts_forest, prepare_forest, {bind_trees}},
    {"TreeEnsembleRegressor", accepts_forest, prepare_forest, {bind_trees}},
    {"TreeEnsembleClassifier", accepts_forest, prepare_forest, {bind_trees}},
    {"SquaredDistances", cpu_accepts_floats, NULL, {bind_distances}},
    {0},
};
