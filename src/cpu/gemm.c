#include "cpu/gemm.h"

#include "cpu/packing.h"

enum {
    BLOCK_COLUMNS = 4 * PANEL, // Blocks are whole tiles of every instruction set.
    BLOCK_ROWS = 6,
    LEAST_TASK = 1 << 16, // Multiplications. A smaller task costs more to hand over than to do.
    TASKS_PER_THREAD = 6, // So that a thread that is held up costs little.
    MOST_ROW_POINTERS = 8192,
};

static int64_t even_part(int64_t size, int64_t most) {
    return size <= most ? size : divide_up(size, divide_up(size, most));
}

// A piece is some whole segments, or a part of one that starts at a pair of 16-bit rows.
static int64_t piece_depth(int64_t depth) {
    return depth <= DEPTH_PIECE ? depth : round_up(even_part(depth, DEPTH_PIECE), 2);
}

static int64_t piece_segments(int64_t segments, int64_t depth) {
    return even_part(segments, maximum(DEPTH_PIECE / maximum(depth, 1), 1));
}

static int64_t piece_size(int64_t segments, int64_t depth) {
    return piece_segments(segments, depth) * piece_depth(depth);
}

// The piece of a block's depth that starts at *done, which moves on past it.
static GemmBlock next_piece(const GemmBlock *whole, int64_t *done) {
    GemmBlock piece = *whole;
    int64_t segment = *done ? *done / whole->depth : 0, offset = *done - segment * whole->depth;
    piece.segments =
        minimum(whole->segments - segment, piece_segments(whole->segments, whole->depth));
    piece.depth = minimum(whole->depth - offset, piece_depth(whole->depth));
    if (piece.row_table) piece.row_table += segment * whole->rows;
    else piece.left += offset;
    piece.row_offset += offset;
    if (piece.offsets) piece.offsets += offset;
    piece.panels += *done * PANEL;
    piece.resume |= *done > 0;
    *done += piece.segments * piece.depth;
    if (*done == whole->segments * whole->depth) return piece;
    piece.epilogue = NULL;
    piece.upcoming = whole->panels + *done * PANEL;
    return piece;
}

void gemm_multiply(const GemmKernels *kernels, const GemmBlock *block) {
    int64_t depth = block->segments * block->depth;
    if (depth <= DEPTH_PIECE) kernels->multiply(block);
    for (int64_t done = 0; depth > DEPTH_PIECE && done < depth;) {
        GemmBlock piece = next_piece(block, &done);
        kernels->multiply(&piece);
    }
}

// Otherwise each piece of the right-hand side is packed or widened just before it is used.
static bool has_float_panels(const Gemm *gemm) {
    return gemm->packed && !type_is_half(gemm->right_type);
}

static int64_t block_row_count(const Gemm *gemm) {
    return divide_up(divide_up(gemm->rows, BLOCK_ROWS), gemm->row_blocks) * BLOCK_ROWS;
}

static void choose_blocks(Gemm *gemm, int64_t room, int64_t wanted_tasks) {
    int64_t depth = maximum(gemm->segments * gemm->depth, 1);
    int64_t strips = divide_up(gemm->columns, BLOCK_COLUMNS),
            tiles = divide_up(gemm->rows, BLOCK_ROWS);
    gemm->columns_outermost = threads_divide_columns(gemm->rows, gemm->columns, gemm->threads);

    int64_t fitting =
        maximum(room / (maximum(piece_size(gemm->segments, gemm->depth), 1) * BLOCK_COLUMNS), 1);
    gemm->column_blocks = divide_up(strips, fitting);
    // With several blocks of columns the left-hand rows are read again, so they should stay cached.
    int64_t most_rows = maximum(2 * room / depth, has_float_panels(gemm) ? 128 : 256);
    if (gemm->find_rows) most_rows = minimum(most_rows, MOST_ROW_POINTERS / gemm->segments);
    gemm->row_blocks = divide_up(tiles, divide_up(maximum(most_rows, 1), BLOCK_ROWS));

    if (gemm->columns_outermost)
        gemm->column_blocks =
            clamp(divide_up(wanted_tasks, gemm->row_blocks), gemm->column_blocks, strips);
    int64_t strips_in_block = strips / gemm->column_blocks;
    gemm->block_columns = strips_in_block * BLOCK_COLUMNS;
    gemm->column_blocks = divide_up(strips, strips_in_block);
    int64_t wanted_rows = gemm->columns_outermost && gemm->column_blocks % gemm->threads == 0
                              ? 1
                              : divide_up(wanted_tasks, gemm->column_blocks);
    // Blocks of very few rows would do little but read the right-hand side again.
    gemm->row_blocks = maximum(gemm->row_blocks, minimum(wanted_rows, divide_up(tiles, 2)));
    if (!gemm->columns_outermost && gemm->batches == 1)
        gemm->row_blocks = minimum(round_up(gemm->row_blocks, gemm->threads), tiles);
}

static size_t table_size(const Gemm *gemm) {
    int64_t count = gemm->find_rows ? gemm->segments * block_row_count(gemm) : 0;
    return (size_t)round_up((int64_t)memory_size((size_t)count, sizeof(float *)), CACHE_LINE);
}

static double multiplications(const Gemm *gemm) {
    return (double)gemm->batches * (double)gemm->rows * (double)gemm->columns *
           (double)(gemm->segments * gemm->depth);
}

static void gemm_plan(Gemm *gemm, const Cpu *cpu, Binder *binder) {
    double work = multiplications(gemm);
    // With few rows, reading the right-hand side is the cost.
    double cost = work * (double)maximum(gemm->rows, 4) / (double)gemm->rows;
    int64_t most_tasks = cost < 1e15 ? maximum((int64_t)(cost / LEAST_TASK), 1) : INT32_MAX;
    if (!gemm->kernels) gemm->kernels = cpu->kernels->gemm;
    gemm->others = cpu->kernels;
    gemm->threads = (int)minimum(cpu->backend.threads, most_tasks);
    int64_t tasks =
        gemm->threads > 1 ? minimum((int64_t)gemm->threads * TASKS_PER_THREAD, most_tasks) : 1;
    // The right-hand side of a block takes a quarter of the cache, and the next block's another.
    choose_blocks(gemm, cpu->level2_floats / 4, divide_up(tasks, gemm->batches));

    size_t panels = has_float_panels(gemm)
                        ? 0
                        : (size_t)(piece_size(gemm->segments, gemm->depth) * gemm->block_columns);
    binder_need_scratch(binder, table_size(gemm) + panels * sizeof(float));
    binder_count_operations(binder, 2 * work);
}

// One task: some rows by some columns of one batch, through the whole depth.
typedef struct {
    int64_t batch, row, rows, column, columns;
} Part;

static int64_t first_row(const Gemm *gemm, int64_t block) {
    return block_start(block, gemm->row_blocks, gemm->rows, BLOCK_ROWS, gemm->threads);
}

static Part part_at(const Gemm *gemm, int64_t index) {
    int64_t in_batch = gemm->row_blocks * gemm->column_blocks, block = index % in_batch;
    int64_t across =
        gemm->columns_outermost ? block / gemm->row_blocks : block % gemm->column_blocks;
    int64_t down = gemm->columns_outermost ? block % gemm->row_blocks : block / gemm->column_blocks;
    int64_t row = first_row(gemm, down), end = first_row(gemm, down + 1);
    int64_t column = across * gemm->block_columns;
    return (Part){index / in_batch, row, end - row, column,
                  minimum(gemm->columns - column, gemm->block_columns)};
}

static int64_t task_count(const Gemm *gemm) {
    return gemm->batches * gemm->row_blocks * gemm->column_blocks;
}

static int64_t batch_start(const Tensor *batches, int64_t batch) {
    return batches ? tensor_offset(batches, batch) : 0;
}

static int64_t panel_stride(const Gemm *gemm) {
    return panel_rows(gemm->right_type, gemm->segments * gemm->depth) * PANEL;
}

static const float *panels_of(const Gemm *gemm, const Part *part) {
    return gemm->right + batch_start(gemm->right_batches, part->batch) +
           part->column / PANEL * panel_stride(gemm);
}

// The panels of the task that this thread will most likely run next, unless they are these.
static const float *panels_after(const Gemm *gemm, const Part *part, int64_t index) {
    if (index + 1 == task_count(gemm)) return NULL;
    Part next = part_at(gemm, index + 1);
    const float *panels = panels_of(gemm, &next);
    return panels == panels_of(gemm, part) ? NULL : panels;
}

static Epilogue epilogue_of(const Gemm *gemm, const Part *part) {
    Epilogue epilogue = gemm->epilogue;
    if (epilogue.bias) epilogue.bias += part->batch * gemm->bias_batch_stride + part->column;
    if (epilogue.residual)
        epilogue.residual += part->batch * gemm->residual_batch_stride +
                             part->row * epilogue.residual_stride + part->column;
    return epilogue;
}

// For a block whose output holds its bare sums.
static void apply_epilogue(const Gemm *gemm, GemmBlock block) {
    const Epilogue *epilogue = block.epilogue;
    if (epilogue->alpha == 1 && !epilogue->bias && !epilogue->residual &&
        epilogue->activation.function == FUNCTION_IDENTITY)
        return;
    block.depth = 0;
    block.resume = true;
    block.upcoming = NULL;
    gemm->kernels->multiply(&block);
}

// A few rows use each weight so seldom that they read them where they lie, if they can.
static bool multiply_few_rows(const Gemm *gemm, const float *right, const GemmBlock *block) {
    const float *rows[MOST_THIN_VECTORS];
    float *outputs[MOST_THIN_VECTORS];
    if (gemm->rows > BLOCK_ROWS) return false;
    for (int64_t i = 0; i < block->rows; i++) {
        rows[i] = block->left + i * block->left_stride;
        outputs[i] = block->output + i * block->output_stride;
    }
    const ThinKernels *thin = gemm->others->thin;
    if (gemm->right_row_stride == 1)
        thin->dot(&(ThinProduct){right, block->columns, block->depth, gemm->right_column_stride,
                                 (int)block->rows, rows, outputs});
    else if (gemm->right_column_stride == 1)
        thin->mix(&(ThinProduct){right, block->depth, block->columns, gemm->right_row_stride,
                                 (int)block->rows, rows, outputs});
    return gemm->right_row_stride == 1 || gemm->right_column_stride == 1;
}

static bool multiply_one_column(const Gemm *gemm, const float *right, const GemmBlock *block) {
    if (gemm->columns > 1 || gemm->right_row_stride != 1 || gemm->output_stride != 1) return false;
    gemm->others->thin->dot(&(ThinProduct){block->left, block->rows, block->depth,
                                           block->left_stride, 1, &right, &block->output});
    return true;
}

static void multiply_rows_by_halves(const Gemm *gemm, const GemmBlock *block) {
    GemmBlock row = *block;
    for (int64_t r = 0; r < block->rows;
         r++, row.left += row.left_stride, row.output += row.output_stride)
        gemm->others->halves->multiply_row(gemm->right_type, &row);
    apply_epilogue(gemm, *block);
}

// Makes a piece's panels from the rows of the right-hand side that start at `first`.
static void fill_piece(const Gemm *gemm, const float *right, int64_t first, const GemmBlock *piece,
                       float *panels) {
    int64_t depth = piece->segments * piece->depth;
    if (!gemm->packed) {
        Matrix matrix = {(const char *)(right + first * gemm->right_row_stride), depth,
                         piece->columns, gemm->right_row_stride, gemm->right_column_stride};
        gemm->kernels->pack(&matrix, panels, depth * PANEL);
        return;
    }
    for (int64_t i = 0; i * PANEL < piece->columns; i++)
        gemm->others->halves->widen(gemm->right_type,
                                    right + i * panel_stride(gemm) + first / 2 * PANEL, depth,
                                    panels + i * depth * PANEL);
}

static void multiply_in_scratch(const Gemm *gemm, const float *right, const GemmBlock *block,
                                float *panels) {
    int64_t done = 0;
    do {
        int64_t first = done;
        GemmBlock piece = next_piece(block, &done);
        piece.panels = panels;
        piece.panel_stride = (done - first) * PANEL;
        piece.upcoming = NULL;
        fill_piece(gemm, right, first, &piece, panels);
        gemm->kernels->multiply(&piece);
    } while (done < gemm->segments * gemm->depth);
}

typedef struct {
    const Gemm *gemm;
    const StepContext *context;
} Job;

static void run_task(const void *argument, int64_t index, int thread) {
    const Job *job = argument;
    const Gemm *gemm = job->gemm;
    Part part = part_at(gemm, index);
    char *scratch = step_scratch(job->context, thread);
    const float **table = (const float **)scratch;
    const float *left = gemm->left + batch_start(gemm->left_batches, part.batch);
    if (gemm->find_rows) gemm->find_rows(gemm->geometry, left, part.row, part.rows, table);

    float *spare = (float *)(scratch + table_size(gemm));
    Epilogue epilogue = epilogue_of(gemm, &part);
    GemmBlock block = {.rows = part.rows,
                       .columns = part.columns,
                       .segments = gemm->segments,
                       .depth = gemm->depth,
                       .left = left + part.row * gemm->left_stride,
                       .left_stride = gemm->left_stride,
                       .row_table = gemm->find_rows ? table : NULL,
                       .offsets = gemm->offsets,
                       .padding = gemm->padding,
                       .panels = gemm->packed ? panels_of(gemm, &part) : spare,
                       .panel_stride = panel_stride(gemm),
                       .output = gemm->output + part.batch * gemm->output_batch_stride +
                                 part.row * gemm->output_stride + part.column,
                       .output_stride = gemm->output_stride,
                       .epilogue = &epilogue};
    if (has_float_panels(gemm)) {
        block.upcoming = panels_after(gemm, &part, index);
        gemm_multiply(gemm->kernels, &block);
    } else if (gemm_reads_halves(gemm)) {
        multiply_rows_by_halves(gemm, &block);
    } else if (gemm->packed) {
        multiply_in_scratch(gemm, block.panels, &block, spare);
    } else {
        const float *right = gemm->right + batch_start(gemm->right_batches, part.batch) +
                             part.column * gemm->right_column_stride;
        if (!gemm->find_rows &&
            (multiply_one_column(gemm, right, &block) || multiply_few_rows(gemm, right, &block)))
            apply_epilogue(gemm, block);
        else multiply_in_scratch(gemm, right, &block, spare);
    }
}

static Status gemm_run(const void *gemm, const StepContext *context, Error *error) {
    (void)error;
    Job job = {gemm, context};
    pool_run(job.gemm->threads, task_count(gemm), run_task, &job);
    return SARD_OK;
}

const Tensor *gemm_batch_starts(Binder *binder, int64_t batches, int64_t stride) {
    if (batches == 1) return NULL;
    Tensor starts = tensor_dense(SARD_FLOAT32, 1, &batches, NULL);
    starts.strides[0] = stride;
    return arena_copy(binder_arena(binder), &starts, 1, sizeof starts);
}

static const char *name_of(const Gemm *gemm) {
    if (gemm->kernels) return "gemm of bfloat16";
    if (type_is_half(gemm->right_type)) return "gemm, 16-bit weights";
    return gemm->find_rows ? "gemm over windows" : gemm->packed ? "gemm" : "gemm, unpacked";
}

Gemm *gemm_bind(const BindCall *call, const Gemm *gemm, const Operand *left, const Operand *right) {
    Binder *binder = call->binder;
    Gemm *step = BINDER_STEP(binder, name_of(gemm), gemm_run, Gemm);
    *step = *gemm;
    binder_link(binder, (void *)&step->left, left);
    binder_link(binder, (void *)&step->right, right);
    gemm_plan(step, cpu_of(call), binder);
    // A pair counts twice.
    if (gemm->kernels) binder_count_operations(binder, 2 * multiplications(gemm));
    return step;
}
