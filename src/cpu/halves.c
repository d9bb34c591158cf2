#include "cpu/halves.h"

#include "cpu/packing.h"

// ---- Choosing ----

enum {
    LEAST_WEIGHTS = 1 << 16, // Fewer stay in the caches, where widening them would only cost time.
    CHECKED_AT_ONCE = 16 << 10, // Bytes, as is the next.
    MOST_RESIDENT = 16 << 20,
};

static bool constant_fits(const Cpu *cpu, const Datum *constant, ElementType type) {
    int64_t size = (int64_t)tensor_bytes(&constant->tensor);
    for (int64_t done = 0; done < size; done += CHECKED_AT_ONCE) {
        if (done > 0 && done % MOST_RESIDENT == 0)
            datum_discard(constant, (size_t)(done - MOST_RESIDENT), MOST_RESIDENT);
        if (!cpu->kernels->halves->all_fit(type, (const char *)constant->tensor.data + done,
                                           minimum(size - done, CHECKED_AT_ONCE) / 4))
            return false;
    }
    return true;
}

static bool weights_fit(const Cpu *cpu, const Value *weights, ElementType type) {
    if (weights->constant) return constant_fits(cpu, weights->constant, type);
    for (int i = 0; i < weights->producer->input_count; i++)
        if (!constant_fits(cpu, weights->producer->inputs[i]->constant, type)) return false;
    return true;
}

ElementType halves_exact_type(const Cpu *cpu, const Value *weights) {
    if (weights->packing) return halves_type_of(weights);
    if (node_is(weights->producer, "Cast")) return weights->producer->inputs[0]->shape.type;
    if (weights_fit(cpu, weights, SARD_BFLOAT16)) return SARD_BFLOAT16;
    return weights_fit(cpu, weights, SARD_FLOAT16) ? SARD_FLOAT16 : SARD_FLOAT32;
}

bool halves_are_worthwhile(const Value *weights) {
    return weights->packing || node_is(weights->producer, "Cast") ||
           shape_count(&weights->shape).number >= LEAST_WEIGHTS;
}

ElementType halves_choose(const Cpu *cpu, const Value *weights) {
    if (cpu->allows_bfloat16 && !weights->packing) return SARD_BFLOAT16;
    return halves_are_worthwhile(weights) ? halves_exact_type(cpu, weights) : SARD_FLOAT32;
}

ElementType halves_type_of(const Value *weights) {
    ElementType type = SARD_FLOAT32;
    if (weights->packing) packing_without_type(weights->packing, &type);
    return type;
}

// ---- Packing ----

enum { TILE_DEPTH = 64 };

typedef struct {
    const Kernels *kernels;
    ElementType from, to;
    float *pairs;
    int64_t panel_stride;
} Narrowing;

// At most TILE_DEPTH rows of one panel.
static void gather_tile(const Narrowing *job, const Matrix *tile, float *floats) {
    if (job->from == SARD_FLOAT32) {
        job->kernels->gemm->pack(tile, floats, 0);
        return;
    }
    uint16_t halves[TILE_DEPTH][PANEL] = {0};
    for (int64_t row = 0; row < tile->rows; row++)
        elements_copy(tile->bytes + 2 * row * tile->row_stride, tile->column_stride, halves[row], 1,
                      tile->columns, sizeof halves[0][0]);
    job->kernels->halves->convert(job->from, halves, SARD_FLOAT32, floats, tile->rows * PANEL);
}

static void narrow_part(const void *argument, const Matrix *part, int64_t first_row,
                        int64_t first_column) {
    const Narrowing *job = argument;
    int64_t size = (int64_t)element_size(job->from);
    float floats[TILE_DEPTH * PANEL];
    for (int64_t column = 0; column < part->columns; column += PANEL)
        for (int64_t row = 0; row < part->rows; row += TILE_DEPTH) {
            Matrix tile = {
                part->bytes + (row * part->row_stride + column * part->column_stride) * size,
                minimum(part->rows - row, TILE_DEPTH), minimum(part->columns - column, PANEL),
                part->row_stride, part->column_stride};
            gather_tile(job, &tile, floats);
            job->kernels->halves->narrow(job->to, floats, tile.rows,
                                         job->pairs +
                                             (first_column + column) / PANEL * job->panel_stride +
                                             (first_row + row) / 2 * PANEL);
        }
}

void halves_fill(const Filling *filling, const Datum *source, const Matrix *matrix,
                 int64_t first_column) {
    const Cpu *cpu = filling->cpu;
    int64_t rows = panel_rows(filling->type, matrix->rows);
    if (!type_is_half(filling->type)) {
        pack_matrix(cpu, matrix, source, filling->target, rows * PANEL, first_column);
        return;
    }
    Narrowing job = {cpu->kernels, source->tensor.type, filling->type,
                     (float *)filling->target + first_column * rows, rows * PANEL};
    pack_in_parts(cpu, matrix, element_size(job.from), source, narrow_part, &job);
}

// ---- Rounding the left operand ----

typedef struct {
    const HalfKernels *kernels;
    const float *floats;
    uint16_t *halves;
    int64_t count;
} Rounding;

static void round_share(const void *arguments, Share share) {
    const Rounding *step = arguments;
    step->kernels->convert(SARD_FLOAT32, step->floats + share.first, SARD_BFLOAT16,
                           step->halves + share.first, share.end - share.first);
}

static Status run_rounding(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    cpu_parallel(context, ((const Rounding *)arguments)->count, 1, round_share, arguments);
    return SARD_OK;
}

void halves_pair_up(const BindCall *call, Gemm *gemm, Operand *left, const Order *order) {
    const Cpu *cpu = cpu_of(call);
    int axis = order->axes[left->tensor.rank - 1];
    if (!cpu->pair_kernels || gemm->right_type != SARD_BFLOAT16 || gemm_reads_halves(gemm) ||
        left->tensor.count == 0 || left->tensor.dims[axis] % 2 != 0)
        return;
    Operand floats = binder_arrange(call->binder, left, order->axes);
    left->tensor.dims[axis] /= 2;
    left->tensor.count /= 2;
    binder_allocate(call->binder, left, order->axes);
    Rounding *step = BINDER_STEP(call->binder, "round to bfloat16", run_rounding, Rounding);
    *step = (Rounding){.kernels = cpu->kernels->halves, .count = floats.tensor.count};
    binder_link(call->binder, (void *)&step->floats, &floats);
    binder_link(call->binder, (void *)&step->halves, left);
    gemm->kernels = cpu->pair_kernels;
    gemm->right_type = SARD_FLOAT32;
    gemm->depth /= 2;
}
