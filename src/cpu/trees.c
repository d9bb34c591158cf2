// Tree ensembles, and the distances that support vector machines need.
//
// Threads take blocks of rows. A row's votes are added as floats in the order of the trees, whether
// they are swept or walked, so its scores depend on neither the threads nor the other rows.
#include "cpu/backend.h"
#include "cpu/tree_layout.h"

#include <string.h>

enum {
    WALKS_AT_ONCE = 256,  // They take turns, so that none waits for its own loads.
    MOST_KEYS = 64 << 10, // In a block, so that they stay in the cache.
    LEAST_WALKED_ROWS = 16,
};

typedef struct {
    const TreeKernels *kernels;
    const TreeLayout *layout;
    const void *table;
    ElementType type;
    int64_t rows, row_stride, column_stride;
    int64_t block_rows;   // Also the stride of a block's keys and ranks.
    const Sweeps *sweeps; // NULL if the trees are walked.
    Branch *leaves;       // Of every tree, if there is one row.
    float *scores;
    void *labels; // NULL for a regressor.
} Trees;

// One thread's memory for a block of rows.
typedef struct {
    int64_t first, rows;
    int32_t *keys;
    uint8_t *ranks;
    float *sums; // [row][target], or the other way round where weights are swept.
    double *scores;
} Block;

// Lays the block out from `memory`, if that is given. Returns its size.
static size_t block_place(const Trees *step, Block *block, char *memory) {
    const TreeLayout *layout = step->layout;
    size_t row = (size_t)step->block_rows * sizeof(float), targets = 4 * (size_t)layout->quartets;
    size_t ranks = row * (size_t)maximum((int64_t)layout->features.count, 1);
    size_t sums =
        ranks + (step->sweeps ? (size_t)step->block_rows * step->sweeps->scales.count : 0);
    size_t scores = (size_t)round_up((int64_t)(sums + row * targets), sizeof(double));
    if (memory)
        *block = (Block){.keys = (int32_t *)memory,
                         .ranks = (uint8_t *)memory + ranks,
                         .sums = (float *)(memory + sums),
                         .scores = (double *)(memory + scores)};
    return scores + (targets + 1) * sizeof(double);
}

static void load_column(const Trees *step, const Block *block, int32_t feature, int32_t *keys) {
    int64_t at = block->first * step->row_stride + feature * step->column_stride;
    if (!step->layout->marks) {
        for (int64_t row = 0; row < block->rows; row++, at += step->row_stride)
            memcpy(&keys[row], (const float *)step->table + at, sizeof(float));
        return;
    }
    Marks marks = marks_of_feature(step->layout->marks, feature);
    for (int64_t row = 0; row < block->rows; row++, at += step->row_stride) {
        double number = element_number(
            step->type, (const char *)step->table + at * (int64_t)element_size(step->type), 0);
        memcpy(&keys[row], &(float){marks_stand_in(marks, number)}, sizeof(float));
    }
}

static void load_keys(const Trees *step, const Block *block) {
    const TreeLayout *layout = step->layout;
    int64_t columns = (int64_t)layout->features.count;
    if (block->rows < step->block_rows || columns == 0)
        memset(block->keys, 0, (size_t)(maximum(columns, 1) * step->block_rows) * sizeof(int32_t));
    for (int64_t column = 0; column < columns; column++)
        load_column(step, block, layout->features.items[column],
                    block->keys + column * step->block_rows);
    step->kernels->make_keys(block->keys, columns * step->block_rows);
}

// Adds what some trees give the block's rows, from the leaves that they have reached.
static void add_votes(const Trees *step, const Block *block, int64_t trees, const Branch *leaves) {
    const Forest *forest = step->layout->forest;
    const Quartet *table = step->layout->leaf_weights;
    const int64_t rows = block->rows, quartets = step->layout->quartets;
    for (int64_t i = 0; table && i < quartets; i++)
        for (int64_t row = 0; row < rows; row++) {
            Quartet *sum = (Quartet *)block->sums + row * quartets + i, total = *sum;
            for (int64_t at = row; at < trees * rows; at += rows)
                total += table[~leaves[at] * quartets + i];
            *sum = total;
        }
    for (int64_t tree = 0; !table && tree < trees; tree++)
        for (int64_t row = 0; row < rows; row++, leaves++)
            for (int32_t i = forest->first_votes[~*leaves]; i < forest->first_votes[~*leaves + 1];
                 i++)
                block->sums[4 * row * quartets + forest->votes[i].target] +=
                    (float)forest->votes[i].weight;
}

static void sweep_trees(const Trees *step, const Block *block) {
    const Sweeps *sweeps = step->sweeps;
    const int64_t rows = step->block_rows;
    for (size_t i = 0; i < sweeps->scales.count; i++) {
        const Scale *scale = &sweeps->scales.items[i];
        step->kernels->rank(scale, block->keys + scale->column * rows, rows,
                            block->ranks + (int64_t)i * rows);
    }
    for (int32_t i = 0; i < step->layout->forest->tree_count; i++) {
        const SweptTree *tree = &sweeps->trees[i];
        uint8_t places[SWEEP_ROWS];
        step->kernels->sweep(sweeps->steps + tree->first_step, tree->step_count, block->ranks, rows,
                             places);
        if (sweeps->by_target) {
            step->kernels->add_weights(tree->weights, places, rows,
                                       block->sums + tree->target * rows);
            continue;
        }
        Branch leaves[SWEEP_ROWS];
        for (int64_t row = 0; row < block->rows; row++) leaves[row] = tree->leaves[places[row]];
        add_votes(step, block, 1, leaves);
    }
}

typedef struct {
    Branch at;
    uint16_t row, place;
} Walk;

// Each round takes every walk one node further and drops those that have ended, without a branch.
static inline void finish_walks(const TreeNode *nodes, const int32_t *keys, int64_t stride,
                                Walk *walks, int64_t count, Branch *leaves) {
    while (count > 0) {
        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++) {
            Walk walk = walks[i];
            const TreeNode *node = &nodes[walk.at];
            int32_t key =
                keys[stride == 1 ? node->arc.column : node->arc.column * stride + walk.row];
            Branch next = leaves[walk.place] = node->next[arc_holds(node->arc, key)];
            walks[kept] = walk;
            walks[kept].at = next;
            kept += next >= 0;
        }
        count = kept;
    }
}

static int64_t trees_at_once(const Block *block) { return WALKS_AT_ONCE / block->rows; }

// Finds the leaves, [tree][row], for at most trees_at_once trees.
static void walk(const Trees *step, const Block *block, int64_t first, int64_t end,
                 Branch *leaves) {
    const TreeLayout *layout = step->layout;
    Walk walks[WALKS_AT_ONCE];
    int64_t count = 0, place = 0;
    for (int64_t tree = first; tree < end; tree++)
        for (int64_t row = 0; row < block->rows; row++, place++) {
            leaves[place] = layout->forest->roots[tree];
            walks[count] = (Walk){leaves[place], (uint16_t)row, (uint16_t)place};
            count += leaves[place] >= 0;
        }
    if (step->block_rows == 1)
        finish_walks(layout->nodes.items, block->keys, 1, walks, count, leaves);
    else finish_walks(layout->nodes.items, block->keys, step->block_rows, walks, count, leaves);
}

static void walk_trees(const Trees *step, const Block *block) {
    int64_t tree_count = step->layout->forest->tree_count;
    Branch leaves[WALKS_AT_ONCE];
    for (int64_t first = 0, end; first < tree_count; first = end) {
        end = minimum(first + trees_at_once(block), tree_count);
        walk(step, block, first, end, leaves);
        add_votes(step, block, end - first, leaves);
    }
}

static void write_outputs(const Trees *step, const Block *block) {
    const Forest *forest = step->layout->forest;
    bool by_target = step->sweeps && step->sweeps->by_target;
    int64_t width = scoring_width(&forest->scoring, forest->target_count);
    for (int64_t row = 0; row < block->rows; row++) {
        for (int64_t i = 0; i < forest->target_count; i++)
            block->scores[i] = block->sums[by_target ? i * step->block_rows + row
                                                     : 4 * row * step->layout->quartets + i];
        int64_t chosen = forest_finish(forest, block->scores), at = block->first + row;
        for (int64_t i = 0; i < width; i++) step->scores[at * width + i] = (float)block->scores[i];
        if (step->labels) scoring_write_label(&forest->scoring, chosen, step->labels, at);
    }
}

static Block begin_block(const Trees *step, int64_t index, char *scratch) {
    Block block = {0};
    block_place(step, &block, scratch);
    block.first = index * step->block_rows;
    block.rows = minimum(step->rows - block.first, step->block_rows);
    load_keys(step, &block);
    memset(block.sums, 0, (size_t)(step->layout->quartets * step->block_rows) * sizeof(Quartet));
    return block;
}

static void score_blocks(const void *arguments, Share share) {
    const Trees *step = arguments;
    for (int64_t index = share.first; index < share.end; index++) {
        Block block = begin_block(step, index, share.scratch);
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
    int64_t padded = round_up(rows, SWEEP_ROW_STEP);
    int64_t cost = layout->sweeps->step_count * (3 + padded / 32) +
                   (int64_t)layout->sweeps->scales.count * padded * 8;
    return cost / layout->forest->tree_count + padded;
}

static Status run_trees(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Trees *step = arguments;
    int64_t cost = walk_cost(step->layout, step->block_rows) * step->layout->forest->tree_count;
    cpu_parallel(context, divide_up(step->rows, step->block_rows), cost + 1, score_blocks, step);
    return SARD_OK;
}

// For one row the threads divide the trees instead, and leave the adding to the caller.
typedef struct {
    const Trees *step;
    Block block;
} OneRow;

static void walk_some_trees(const void *arguments, Share share) {
    const OneRow *job = arguments;
    for (int64_t first = share.first; first < share.end; first += WALKS_AT_ONCE) {
        Branch leaves[WALKS_AT_ONCE];
        int64_t count = minimum(share.end - first, WALKS_AT_ONCE);
        walk(job->step, &job->block, first, first + count, leaves);
        memcpy(job->step->leaves + first, leaves, (size_t)count * sizeof(Branch));
    }
}

static Status run_one_row(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Trees *step = arguments;
    OneRow job = {step, begin_block(step, 0, context->scratch)};
    int64_t tree_count = step->layout->forest->tree_count;
    cpu_parallel(context, tree_count, 3 * walk_cost(step->layout, 1), walk_some_trees, &job);
    add_votes(step, &job.block, tree_count, step->leaves);
    write_outputs(step, &job.block);
    return SARD_OK;
}

static int64_t even_block(const Trees *step, int64_t least, int64_t most, int threads) {
    most = clamp(MOST_KEYS / ((int64_t)step->layout->features.count + 1), least, most);
    return divide_up(step->rows, round_up(divide_up(step->rows, most), threads));
}

static void choose_blocks(Trees *step, int threads) {
    const TreeLayout *layout = step->layout;
    int64_t swept = even_block(step, SWEEP_ROW_STEP, SWEEP_ROWS, threads);
    if (step->rows > 1 && layout->sweeps && sweep_cost(layout, swept) < walk_cost(layout, swept))
        step->sweeps = layout->sweeps;
    step->block_rows = step->sweeps
                           ? round_up(swept, SWEEP_ROW_STEP)
                           : even_block(step, LEAST_WALKED_ROWS, WALKS_AT_ONCE / 2, threads);
}

static Status bind_trees(const BindCall *call, Error *error) {
    (void)error;
    const Tensor *table = &call->inputs[0].tensor;
    Operand *scores = &call->outputs[call->output_count - 1];
    for (int i = 0; i < call->output_count; i++)
        binder_allocate(call->binder, &call->outputs[i], NULL);
    bool is_one_row = scores->tensor.dims[0] == 1;
    Trees *step = BINDER_STEP(call->binder, "trees", is_one_row ? run_one_row : run_trees, Trees);
    *step = (Trees){.kernels = cpu_of(call)->kernels->trees,
                    .layout = call->node->prepared,
                    .type = table->type,
                    .rows = scores->tensor.dims[0],
                    .row_stride = table->rank == 2 ? table->strides[0] : 0,
                    .column_stride = table->strides[table->rank - 1]};
    choose_blocks(step, call->backend->threads);
    binder_need_scratch(call->binder, block_place(step, NULL, NULL));
    if (is_one_row) {
        int64_t tree_count = step->layout->forest->tree_count + 1;
        Operand leaves = binder_temporary(call->binder, SARD_INT32, 1, &tree_count);
        binder_link(call->binder, (void *)&step->leaves, &leaves);
    }
    binder_link(call->binder, (void *)&step->table, &call->inputs[0]);
    binder_link(call->binder, (void *)&step->scores, scores);
    if (call->output_count == 2)
        binder_link(call->binder, (void *)&step->labels, &call->outputs[0]);
    return SARD_OK;
}

static bool accepts_forest(const Node *node) {
    Aggregate aggregate = ((const Forest *)node->attributes)->aggregate;
    return node->outputs[node->output_count - 1]->shape.type == SARD_FLOAT32 &&
           (aggregate == AGGREGATE_SUM || aggregate == AGGREGATE_AVERAGE);
}

static Status prepare_forest(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    (void)cpu, (void)error;
    node->prepared =
        (void *)tree_layout_create(graph->arena, node->attributes, node->inputs[0]->shape.type);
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
