#include "cpu/quantized_gemm.h"

enum {
    ROW_STEP = 12,        // Whole tiles of every instruction set.
    MOST_ROWS = 480,      // In a block.
    LEAST_TASK = 1 << 18, // Multiplications. A smaller task costs more to hand over than to do.
    TASKS_PER_THREAD = 6,
};

// ---- Packing ----

int64_t byte_panel_size(const ByteMatrix *matrix) {
    int64_t quads = matrix->taps * divide_up(matrix->channels, QUAD);
    return (int64_t)sizeof(BytePanel) + quads * QUAD * BYTE_PANEL + round_up(quads, CACHE_LINE);
}

size_t byte_packing_size(const BytePacking *packing) {
    int64_t panels = packing->count * divide_up(packing->first.columns, BYTE_PANEL);
    return memory_size((size_t)panels, (size_t)byte_panel_size(&packing->first));
}

static void pack_panel(const void *argument, int64_t index, int thread) {
    (void)thread;
    const BytePacking *packing = argument;
    ByteMatrix part = packing->first;
    int64_t across = divide_up(part.columns, BYTE_PANEL), column = index % across * BYTE_PANEL;
    part.bytes += index / across * packing->stride + column * part.column_stride;
    part.columns = minimum(part.columns - column, BYTE_PANEL);
    packing->kernels->pack(&part, (BytePanel *)(packing->panels + index * byte_panel_size(&part)));
}

void byte_packing_run(const BytePacking *packing, int threads) {
    int64_t panels = packing->count * divide_up(packing->first.columns, BYTE_PANEL);
    pool_run(byte_packing_size(packing) < 16 << 10 ? 1 : threads, panels, pack_panel, packing);
}

// ---- Running ----

static void read_floats(PerColumn source, int64_t first, int64_t count, float *target) {
    const float *floats = (const float *)source.data + first * source.stride;
    line_copy(floats, source.stride, target, count, sizeof(float));
}

// `first` counts the columns of all groups.
static void read_columns(const ByteGemm *gemm, int64_t first, ByteStrip *strip) {
    static const float one = 1;
    const uint8_t *zeros = gemm->weight_zeros.data;
    const int64_t count = strip->columns, stride = gemm->weight_zeros.stride;
    const bool is_signed = gemm->signed_weights;
    for (int64_t i = 0; zeros && i < count; i++)
        strip->weight_zeros[i] = byte_value(zeros[(first + i) * stride], is_signed);
    read_floats(gemm->scales.data ? gemm->scales : (PerColumn){&one, 0}, first, count,
                strip->scales);
    if (gemm->biases.data) read_floats(gemm->biases, first, count, strip->biases);
}

static const char *weights_at(const ByteGemm *gemm, int64_t batch, int64_t column) {
    if (!gemm->is_product) return gemm->weights ? gemm->weights + column : NULL;
    int64_t matrix = gemm->weight_batches ? tensor_offset(gemm->weight_batches, batch) : batch;
    int64_t panel = matrix * divide_up(gemm->columns, BYTE_PANEL) + column / BYTE_PANEL;
    return gemm->weights + panel * gemm->weight_stride;
}

static ByteStrip strip_of(const ByteGemm *gemm) {
    Quantization input = quantization_read(&gemm->input_quantization);
    return (ByteStrip){.segments = gemm->segments,
                       .depth = gemm->depth,
                       .segment_offsets = gemm->segment_offsets,
                       .input_zero = input.zero + (input.is_signed ? 128 : 0),
                       .weight_stride = gemm->weight_stride,
                       .signed_weights = gemm->signed_weights,
                       .type = gemm->type,
                       .activation = gemm->activation,
                       .quantization = quantization_read(&gemm->output_quantization),
                       .output_stride = gemm->image.groups * gemm->columns};
}

static bool divides_columns(const ByteGemm *gemm) {
    return gemm->is_product && threads_divide_columns(gemm->rows, gemm->columns, gemm->threads);
}

static int64_t first_row(const ByteGemm *gemm, int64_t block) {
    return block_start(block, gemm->row_blocks, gemm->rows, ROW_STEP, gemm->threads);
}

typedef struct {
    const ByteGemm *gemm;
    const StepContext *context;
} Job;

static void run_task(const void *argument, int64_t index, int thread) {
    const Job *job = argument;
    const ByteGemm *gemm = job->gemm;
    int64_t blocks = gemm->row_blocks * gemm->column_blocks, batch = index / blocks,
            block = index % blocks;
    int64_t down = divides_columns(gemm) ? block % gemm->row_blocks : block / gemm->column_blocks;
    int64_t across = divides_columns(gemm) ? block / gemm->row_blocks : block % gemm->column_blocks;
    int64_t group = gemm->image.groups > 1 ? batch : 0;
    int64_t first = first_row(gemm, down), row = (batch - group) * gemm->rows + first;

    ByteStrip strip = strip_of(gemm);
    const uint8_t *starts[MOST_ROWS];
    strip.rows = first_row(gemm, down + 1) - first;
    strip.row_starts = starts;
    strip.scratch = step_scratch(job->context, thread);
    byte_image_rows(&gemm->image, gemm->input + group * gemm->image.padded_channels, row,
                    strip.rows, starts);
    int64_t column = across * gemm->block_strips * BYTE_STRIP;
    for (int64_t end = minimum(column + gemm->block_strips * BYTE_STRIP, gemm->columns);
         column < end; column += BYTE_STRIP) {
        strip.columns = minimum(end - column, BYTE_STRIP);
        strip.weights = weights_at(gemm, batch, column);
        strip.upcoming = column + BYTE_STRIP < gemm->columns
                             ? weights_at(gemm, batch, column + BYTE_STRIP)
                             : NULL;
        read_columns(gemm, group * gemm->columns + column, &strip);
        int64_t at = row * strip.output_stride + group * gemm->columns + column;
        strip.residual = gemm->residual ? gemm->residual + at : NULL;
        strip.output = gemm->output + at * (int64_t)element_size(gemm->type);
        gemm->kernel(&strip);
        for (int64_t i = 0; !gemm->is_product && i < strip.rows; i++) starts[i] += strip.columns;
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const ByteGemm *gemm = arguments;
    pool_run(gemm->threads, gemm->batches * gemm->row_blocks * gemm->column_blocks, run_task,
             &(Job){gemm, context});
    return SARD_OK;
}

// ---- Binding ----

// A block's rows stay in the second-level cache while the strips pass by.
static void choose_blocks(ByteGemm *gemm, int64_t cache, int64_t tasks) {
    int64_t strips = divide_up(gemm->columns, BYTE_STRIP), steps = divide_up(gemm->rows, ROW_STEP);
    int64_t row_size = gemm->is_product ? gemm->segments * gemm->depth : gemm->columns;
    int64_t most_steps =
        clamp(cache / 2 / maximum(row_size, 1) / ROW_STEP, 4, MOST_ROWS / ROW_STEP);
    int64_t row_blocks = divide_up(steps, most_steps);
    if (!divides_columns(gemm)) row_blocks = round_up(row_blocks, gemm->threads);
    // Tall blocks give the next strip's weights time to arrive, so the columns are cut first.
    int64_t column_blocks = gemm->is_product ? minimum(divide_up(tasks, row_blocks), strips) : 1;
    gemm->block_strips = strips / column_blocks;
    gemm->column_blocks = divide_up(strips, gemm->block_strips);
    if (!divides_columns(gemm) || gemm->column_blocks % gemm->threads != 0)
        row_blocks = round_up(maximum(row_blocks, tasks / gemm->column_blocks), gemm->threads);
    gemm->row_blocks = minimum(row_blocks, steps);
}

ByteGemm *byte_gemm_bind(const BindCall *call, const char *name, const ByteGemm *given) {
    ByteGemm *gemm = BINDER_STEP(call->binder, name, run, ByteGemm);
    *gemm = *given;
    gemm->type = call->outputs[0].tensor.type;
    gemm->depth = gemm->is_product ? gemm->image.padded_channels : 1;
    gemm->segment_offsets =
        byte_image_segments(binder_arena(call->binder), &gemm->image, &gemm->segments,
                            gemm->is_product ? &gemm->depth : NULL);
    double count = (double)call->outputs[0].tensor.count,
           depth = (double)(gemm->segments * gemm->depth);
    binder_count_operations(call->binder, 2 * count * depth);
    if (gemm->is_product)
        binder_need_scratch(call->binder,
                            memory_size((size_t)(gemm->segments * gemm->depth / QUAD),
                                        cpu_of(call)->kernels->bytes->scratch_for_a_quad));

    // With few rows the cost is reading the weights, and with little depth it is the epilogue.
    double cost = count * (depth * (gemm->is_product && gemm->rows >= 8 ? 1 : 8) + 32);
    int64_t tasks = cost < 1e15 ? maximum((int64_t)(cost / LEAST_TASK), 1) : INT32_MAX;
    gemm->threads = (int)minimum(call->backend->threads, tasks);
    tasks = gemm->threads > 1 ? minimum(tasks, (int64_t)gemm->threads * TASKS_PER_THREAD) : 1;
    choose_blocks(gemm, cpu_of(call)->level2_floats * (int64_t)sizeof(float),
                  divide_up(tasks, gemm->batches));
    binder_link(call->binder, (void *)&gemm->output, &call->outputs[0]);
    return gemm;
}
