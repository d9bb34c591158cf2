// The steps through time of RNN, GRU and LSTM.
//
// A lane is some sequences in one direction, and a block some of their hidden units. Threads take
// whole lanes where there are enough of them, and otherwise share the blocks of every step.
#include "cpu/recurrent.h"

#include <math.h>
#include <string.h>

enum { LANE_ROWS = 12, BLOCK_UNITS = 4 * PANEL, MOST_GATES = CELL_LSTM };

// A step with fewer multiplications than this is over before another thread has joined in.
enum { LEAST_SHARED_STEP = 1 << 16 };

// The hidden state takes turns in two of the buffers. A GRU has no cell, and may keep its update
// gate there.
enum { STATE_CELL = 2, STATE_RESET_HIDDEN };

typedef struct {
    const Walk *walk;
    int64_t direction, first_row, rows;
    int64_t step, unit, units;
    float (*gates)[MOST_GATES][BLOCK_UNITS]; // For each row.
} Block;

size_t walk_scratch_size(void) { return sizeof(float[LANE_ROWS][MOST_GATES][BLOCK_UNITS]); }

bool walk_is_possible(const Kernels *kernels, const Recurrent *recurrent) {
    for (int i = 0; i < 6; i++) {
        const GateFunction *function = &recurrent->functions[i / 3][i % 3];
        bool is_unused = function->formula.function == FUNCTION_IDENTITY && function->gain == 0;
        if (is_unused) continue;
        if (!kernels->map->functions[function->formula.function] || function->gain != 1 ||
            function->scale != 1 || function->shift != 0)
            return false;
    }
    return true;
}

static int64_t length_of(const Walk *walk, int64_t row) {
    return walk->lengths.count ? ((const int32_t *)walk->lengths.data)[row] : walk->steps;
}

// Where a row of the block starts in a tensor of [D, B, H].
static int64_t place_of(const Block *block, int64_t row) {
    const Walk *walk = block->walk;
    return (block->direction * walk->batch + block->first_row + row) * walk->size + block->unit;
}

static float *state_of(const Block *block, int64_t which, int64_t row) {
    const Walk *walk = block->walk;
    return walk->states + which * walk->directions * walk->batch * walk->size +
           place_of(block, row);
}

// ---- One row of a block ----

typedef struct {
    const Block *block;
    const float *projected; // At the first gate.
    float (*gates)[BLOCK_UNITS];
    const float *previous;
    float *hidden, *cell, *reset_hidden;
} Row;

static void combine(const Row *row, Function function, const float *a, const float *b,
                    float *output) {
    map_pair(row->block->walk->kernels->map, function, a, b, output, row->block->units);
}

static void apply(const Row *row, const Formula *formula, const float *input, float *output) {
    row->block->walk->kernels->map->functions[formula->function](formula, &input, output,
                                                                 row->block->units);
}

static const Formula *formula_of(const Row *row, int function) {
    return &row->block->walk->recurrent->functions[row->block->direction][function].formula;
}

// Adds the input's share to the recurrence's, and applies f, g or h.
static float *finish_gate(const Row *row, int gate, int function) {
    float *numbers = row->gates[gate], clip = row->block->walk->recurrent->clip;
    combine(row, FUNCTION_ADD, numbers, row->projected + gate * row->block->walk->size, numbers);
    if (!isinf(clip)) apply(row, &(Formula){FUNCTION_CLAMP, -clip, clip}, numbers, numbers);
    apply(row, formula_of(row, function), numbers, numbers);
    return numbers;
}

// to + share * (from - to)
static void interpolate(const Row *row, const float *share, const float *from, const float *to,
                        float *output) {
    combine(row, FUNCTION_SUB, from, to, output);
    combine(row, FUNCTION_MUL, output, share, output);
    combine(row, FUNCTION_ADD, output, to, output);
}

static void simple_row(const Row *row) {
    memcpy(row->hidden, finish_gate(row, 0, 0), (size_t)row->block->units * sizeof(float));
}

enum { GRU_UPDATE, GRU_RESET, GRU_FRESH };

static void gru_row(const Row *row) {
    combine(row, FUNCTION_MUL, row->gates[GRU_FRESH], finish_gate(row, GRU_RESET, 0),
            row->gates[GRU_FRESH]);
    interpolate(row, finish_gate(row, GRU_UPDATE, 0), row->previous, finish_gate(row, GRU_FRESH, 1),
                row->hidden);
}

static void gru_reset_row(const Row *row) {
    memcpy(row->cell, finish_gate(row, GRU_UPDATE, 0), (size_t)row->block->units * sizeof(float));
    combine(row, FUNCTION_MUL, row->previous, finish_gate(row, GRU_RESET, 0), row->reset_hidden);
}

static void gru_update_row(const Row *row) {
    interpolate(row, row->cell, row->previous, finish_gate(row, GRU_FRESH, 1), row->hidden);
}

static float *finish_peeping_gate(const Row *row, int gate) {
    const Block *block = row->block;
    const Walk *walk = block->walk;
    if (walk->peepholes) {
        const float *peepholes =
            walk->peepholes + (3 * block->direction + gate) * walk->size + block->unit;
        combine(row, FUNCTION_MUL, peepholes, row->cell, row->hidden);
        combine(row, FUNCTION_ADD, row->gates[gate], row->hidden, row->gates[gate]);
    }
    return finish_gate(row, gate, 0);
}

static void lstm_row(const Row *row) {
    enum { INPUT, OUTPUT, FORGET, FRESH };
    float *input = finish_peeping_gate(row, INPUT), *fresh = finish_gate(row, FRESH, 1);
    if (row->block->walk->recurrent->input_forget)
        combine(row, FUNCTION_SUB, fresh, row->cell, fresh);
    else combine(row, FUNCTION_MUL, row->cell, finish_peeping_gate(row, FORGET), row->cell);
    combine(row, FUNCTION_MUL, input, fresh, fresh);
    combine(row, FUNCTION_ADD, row->cell, fresh, row->cell);
    const float *output = finish_peeping_gate(row, OUTPUT);
    apply(row, formula_of(row, 2), row->cell, row->hidden);
    combine(row, FUNCTION_MUL, row->hidden, output, row->hidden);
}

// ---- One block ----

// A part of a step that needs all of the part before. A GRU that resets first has two.
typedef struct {
    int first_gate, end_gate;
    void (*finish_row)(const Row *row);
    bool is_last;
} Phase;

static const Phase *first_phase(const Recurrent *recurrent) {
    static const Phase simple = {0, 1, simple_row, true}, lstm = {0, 4, lstm_row, true};
    static const Phase gru = {0, 3, gru_row, true};
    static const Phase resetting[] = {{0, 2, gru_reset_row, false}, {2, 3, gru_update_row, true}};
    if (recurrent->cell == CELL_GRU) return recurrent->linear_before_reset ? &gru : resetting;
    return recurrent->cell == CELL_LSTM ? &lstm : &simple;
}

static void multiply_gate(const Block *block, int gate, const float *states) {
    const Walk *walk = block->walk;
    int64_t size = walk->size, gates = walk->recurrent->cell;
    Epilogue epilogue = {.alpha = 1};
    if (walk->bias)
        epilogue.bias =
            walk->bias + ((2 * block->direction + 1) * gates + gate) * size + block->unit;
    int64_t column = (block->direction * gates + gate) * round_up(size, PANEL) + block->unit;
    walk->kernels->gemm->multiply(&(GemmBlock){.rows = block->rows,
                                               .columns = block->units,
                                               .segments = 1,
                                               .depth = size,
                                               .left = states,
                                               .left_stride = size,
                                               .panels = walk->panels + column * size,
                                               .panel_stride = size * PANEL,
                                               .output = block->gates[0][gate],
                                               .output_stride = (int64_t)MOST_GATES * BLOCK_UNITS,
                                               .epilogue = &epilogue});
}

static void finish_row(const Block *block, const Phase *phase, int64_t index) {
    const Walk *walk = block->walk;
    int64_t sequence = block->first_row + index, length = length_of(walk, sequence),
            step = block->step;
    bool is_over = step >= length;
    int64_t time = !is_over && recurrent_runs_backwards(walk->recurrent, block->direction)
                       ? length - 1 - step
                       : step;
    int64_t gates = ((time * walk->batch + sequence) * walk->directions + block->direction) *
                    walk->recurrent->cell;
    Row row = {.block = block,
               .projected = walk->projected + gates * walk->size + block->unit,
               .gates = block->gates[index],
               .previous = state_of(block, step % 2, index),
               .hidden = state_of(block, 1 - step % 2, index),
               .cell = state_of(block, STATE_CELL, index),
               .reset_hidden = state_of(block, STATE_RESET_HIDDEN, index)};
    if (!is_over) phase->finish_row(&row);
    if (!phase->is_last || !walk->history) return;
    float *history =
        walk->history + time * walk->directions * walk->batch * walk->size + place_of(block, index);
    if (is_over) memset(history, 0, (size_t)block->units * sizeof(float));
    else memcpy(history, row.hidden, (size_t)block->units * sizeof(float));
}

static void run_block(Block block, const Phase *phase, int64_t index) {
    const float *states =
        state_of(&block, phase->first_gate ? STATE_RESET_HIDDEN : block.step % 2, 0);
    block.unit = index * BLOCK_UNITS;
    block.units = minimum(block.walk->size - block.unit, BLOCK_UNITS);
    for (int gate = phase->first_gate; gate < phase->end_gate; gate++)
        multiply_gate(&block, gate, states);
    for (int64_t row = 0; row < block.rows; row++) finish_row(&block, phase, row);
}

// ---- The whole walk ----

typedef struct {
    const Walk *walk;
    const StepContext *context;
    int64_t lane_rows, lanes, blocks, tasks;
    int64_t step; // These two serve when threads share each step.
    const Phase *phase;
} Job;

static Block lane_at(const Job *job, int64_t lane, int thread) {
    const Walk *walk = job->walk;
    int64_t first_row = lane / walk->directions * job->lane_rows;
    return (Block){.walk = walk,
                   .direction = lane % walk->directions,
                   .first_row = first_row,
                   .rows = minimum(walk->batch - first_row, job->lane_rows),
                   .step = job->step,
                   .gates = (void *)step_scratch(job->context, thread)};
}

static void run_lane(const void *argument, int64_t lane, int thread) {
    const Job *job = argument;
    for (Block block = lane_at(job, lane, thread); block.step < job->walk->steps; block.step++)
        for (const Phase *phase = job->phase;; phase++) {
            // Going back and forth starts each step on the weights that are still in the cache.
            for (int64_t i = 0; i < job->blocks; i++)
                run_block(block, phase, block.step % 2 ? job->blocks - 1 - i : i);
            if (phase->is_last) break;
        }
}

// Each task keeps to its own blocks from step to step, and so to its own cache.
static void run_part_of_step(const void *argument, int64_t task, int thread) {
    const Job *job = argument;
    int64_t count = job->lanes * job->blocks;
    int64_t first = task * count / job->tasks, end = (task + 1) * count / job->tasks;
    for (int64_t i = first; i < end; i++) {
        int64_t index = job->step % 2 ? first + end - 1 - i : i;
        run_block(lane_at(job, index / job->blocks, thread), job->phase, index % job->blocks);
    }
}

static void copy_or_clear(const float *source, float *target, int64_t count) {
    if (target && source) memcpy(target, source, (size_t)count * sizeof(float));
    else if (target) memset(target, 0, (size_t)count * sizeof(float));
}

static void store_last_states(const Walk *walk) {
    int64_t rows = walk->directions * walk->batch, size = walk->size;
    for (int64_t row = 0; row < rows; row++) {
        int64_t length = length_of(walk, row % walk->batch);
        const float *hidden = walk->states + (length % 2 * rows + row) * size;
        const float *cell = walk->states + (STATE_CELL * rows + row) * size;
        if (walk->last_hidden)
            copy_or_clear(length ? hidden : NULL, walk->last_hidden + row * size, size);
        if (walk->last_cell)
            copy_or_clear(length ? cell : NULL, walk->last_cell + row * size, size);
    }
}

Status walk_run(const void *arguments, const StepContext *context, Error *error) {
    const Walk *walk = arguments;
    TRY(recurrent_check_lengths(&walk->lengths, walk->steps, error));
    int64_t count = walk->directions * walk->batch * walk->size, threads = context->threads;
    copy_or_clear(NULL, walk->states, WALK_STATES * count);
    copy_or_clear(walk->first_hidden, walk->states, count);
    copy_or_clear(walk->first_cell, walk->states + STATE_CELL * count, count);

    Job job = {walk, context, .blocks = divide_up(walk->size, BLOCK_UNITS),
               .phase = first_phase(walk->recurrent)};
    job.lane_rows = divide_up(walk->batch, divide_up(walk->batch, LANE_ROWS));
    job.lanes = walk->directions * divide_up(walk->batch, job.lane_rows);
    job.tasks = minimum(threads, job.lanes * job.blocks);
    double step_work = (double)count * (double)walk->size * walk->recurrent->cell;
    if (job.lanes >= threads || step_work < LEAST_SHARED_STEP) {
        bool is_short = step_work * (double)walk->steps < LEAST_SHARED_STEP;
        pool_run(is_short ? 1 : (int)threads, job.lanes, run_lane, &job);
    } else {
        for (; job.step < walk->steps; job.step++)
            for (job.phase = first_phase(walk->recurrent);; job.phase++) {
                pool_run((int)threads, job.tasks, run_part_of_step, &job);
                if (job.phase->is_last) break;
            }
    }
    store_last_states(walk);
    return SARD_OK;
}
