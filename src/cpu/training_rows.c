// The training operators that work row by row: dropout's mask, the gradient of a normalisation, and
// cross-entropy.
#include "cpu/backend.h"

#include <math.h>
#include <string.h>

// An operand whose last axis is a dense row, with the rows in their plain order.
static Operand plain_rows(Binder *binder, const Operand *operand, int64_t *stride) {
    if (!tensor_is_present(&operand->tensor)) return *operand;
    Order order = order_with_last(&operand->tensor, ~0u);
    return arrange_rows(binder, operand, &order, 1, stride);
}

// ---- DropoutMask ----

typedef struct {
    const TrainingKernels *kernels;
    const Dropping *dropping;
    const int64_t *seed;
    bool *kept;
    int64_t rows, length;
} Masking;

static void mask_rows(const void *arguments, Share share) {
    const Masking *step = arguments;
    for (int64_t row = share.first; row < share.end; row++) {
        RowDropout dropout = row_dropout(step->dropping, step->seed, row);
        step->kernels->mask(&dropout, step->kept + row * step->length, step->length);
    }
}

static Status run_mask(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Masking *step = arguments;
    cpu_parallel(context, step->rows, step->length, mask_rows, step);
    return SARD_OK;
}

static Status bind_mask(const BindCall *call, Error *error) {
    (void)error;
    const Tensor *kept = &call->outputs[0].tensor;
    int64_t length = kept->rank ? kept->dims[kept->rank - 1] : 1;
    binder_allocate(call->binder, &call->outputs[0], NULL);
    Masking *step = BINDER_STEP(call->binder, "dropout mask", run_mask, Masking);
    *step = (Masking){cpu_of(call)->kernels->training, call->attributes,
                      .rows = kept->count / length, .length = length};
    binder_link(call->binder, (void *)&step->seed, &call->inputs[0]);
    binder_link(call->binder, (void *)&step->kept, &call->outputs[0]);
    return SARD_OK;
}

// ---- NormalizationGradient ----

// The rows go in pieces, each with sums of its own for dscale and dbias. The shape alone fixes
// them.
enum { MOST_PIECES = 64, LEAST_ROWS_IN_PIECE = 16 };

typedef struct {
    const Kernels *kernels;
    const NormalizationGradient *attributes;
    const float *dy, *x, *scale, *addend;
    int64_t dy_stride, x_stride, addend_stride;
    float *dx;
    float *sums;      // [piece][2][length]
    float *totals[2]; // dscale and dbias, or NULL.
    int64_t rows, length, pieces;
} Normalizing;

static void normalize_piece(const Normalizing *step, int64_t piece) {
    const NormalizationGradient *attributes = step->attributes;
    int64_t length = step->length, size = divide_up(step->rows, step->pieces);
    float *sums = memset(step->sums + piece * 2 * length, 0, 2 * (size_t)length * sizeof(float));
    for (int64_t i = piece * size; i < minimum((piece + 1) * size, step->rows); i++) {
        NormalizedRow row = {.dy = step->dy + i * step->dy_stride,
                             .x = step->x + i * step->x_stride,
                             .scale = step->scale,
                             .addend = step->addend ? step->addend + i * step->addend_stride : NULL,
                             .centred = attributes->centred,
                             .dx = step->dx + i * length,
                             .dscale = sums,
                             .dbias = sums + length};
        step->kernels->rows->moments(row.x, length, row.centred, attributes->epsilon, &row.mean,
                                     &row.inverse_deviation);
        step->kernels->training->normalize_backward(&row, length);
    }
}

static void normalize_pieces(const void *step, Share share) {
    for (int64_t piece = share.first; piece < share.end; piece++) normalize_piece(step, piece);
}

static Status run_normalization(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Normalizing *step = arguments;
    cpu_parallel(context, step->pieces, 10 * step->rows / step->pieces * step->length,
                 normalize_pieces, step);
    for (int i = 0; i < 2; i++)
        if (step->totals[i])
            step->kernels->rows->reduce_columns(REDUCE_SUM, step->sums + i * step->length,
                                                step->pieces, 2 * step->length, step->totals[i],
                                                step->length);
    return SARD_OK;
}

static Status bind_normalization(const BindCall *call, Error *error) {
    Binder *binder = call->binder;
    const Tensor *shape = &call->inputs[NORMALIZED_X].tensor;
    if (shape->count == 0) return binder_use_reference(call, error);
    Normalizing plan = {cpu_of(call)->kernels, call->attributes,
                        .length = shape->dims[shape->rank - 1]};
    plan.rows = shape->count / plan.length;
    plan.pieces = clamp(plan.rows / LEAST_ROWS_IN_PIECE, 1, MOST_PIECES);
    Operand dy = plain_rows(binder, &call->inputs[NORMALIZED_DY], &plan.dy_stride);
    Operand x = plain_rows(binder, &call->inputs[NORMALIZED_X], &plan.x_stride);
    Operand addend = plain_rows(binder, &call->inputs[NORMALIZED_ADDEND], &plan.addend_stride);
    Operand scale = binder_arrange(binder, &call->inputs[NORMALIZED_SCALE], NULL);
    Operand sums =
        binder_temporary(binder, SARD_FLOAT32, 3, (int64_t[]){plan.pieces, 2, plan.length});
    for (int i = 0; i < 3; i++)
        if (tensor_is_present(&call->outputs[i].tensor))
            binder_allocate(binder, &call->outputs[i], NULL);

    Normalizing *step = BINDER_STEP(binder, "normalize backward", run_normalization, Normalizing);
    *step = plan;
    binder_link(binder, (void *)&step->dy, &dy);
    binder_link(binder, (void *)&step->x, &x);
    binder_link(binder, (void *)&step->scale, &scale);
    binder_link(binder, (void *)&step->addend, &addend);
    binder_link(binder, (void *)&step->sums, &sums);
    binder_link(binder, (void *)&step->dx, &call->outputs[0]);
    for (int i = 0; i < 2; i++)
        binder_link(binder, (void *)&step->totals[i], &call->outputs[1 + i]);
    binder_count_operations(binder, 14.0 * (double)shape->count);
    return SARD_OK;
}

// ---- CrossEntropy and its gradient ----

typedef struct {
    const Kernels *kernels;
    const CrossEntropy *attributes;
    const float *logits;
    const int64_t *labels;
    float *losses, *log_sums; // For the gradient, both are read: the first is dlosses.
    float *dlogits;
    int64_t rows, classes, stride;
} Entropy;

static void measure_losses(const void *arguments, Share share) {
    const Entropy *step = arguments;
    for (int64_t i = share.first; i < share.end; i++) {
        step->losses[i] = step->log_sums[i] = 0;
        if (step->labels[i] == step->attributes->ignore_index) continue;
        const float *row = step->logits + i * step->stride;
        float largest = step->kernels->rows->reduce_row(REDUCE_MAX, row, step->classes);
        double rest = log(step->kernels->training->sum_powers(row, largest, step->classes));
        step->log_sums[i] = (float)(largest + rest);
        step->losses[i] = (float)((largest - row[step->labels[i]]) + rest);
    }
}

static void differentiate_losses(const void *arguments, Share share) {
    const Entropy *step = arguments;
    for (int64_t i = share.first; i < share.end; i++) {
        float *row = step->dlogits + i * step->classes;
        if (step->labels[i] == step->attributes->ignore_index) {
            memset(row, 0, (size_t)step->classes * sizeof(float));
            continue;
        }
        step->kernels->training->powers(step->logits + i * step->stride, step->log_sums[i],
                                        step->losses[i], row, step->classes);
        row[step->labels[i]] -= step->losses[i];
    }
}

static Status run_entropy(const void *arguments, const StepContext *context, Error *error) {
    const Entropy *step = arguments;
    for (int64_t i = 0; i < step->rows; i++)
        if (step->labels[i] != step->attributes->ignore_index)
            TRY(label_check(step->labels[i], step->classes, error));
    cpu_parallel(context, step->rows, 8 * step->classes,
                 step->dlogits ? differentiate_losses : measure_losses, step);
    return SARD_OK;
}

// `inputs` are the logits and the labels.
static Entropy *add_entropy_step(const BindCall *call, const Operand *inputs, const Operand *losses,
                                 const Operand *log_sums) {
    Binder *binder = call->binder;
    int64_t stride = 0;
    Operand logits = plain_rows(binder, &inputs[0], &stride),
            labels = binder_arrange(binder, &inputs[1], NULL);
    Entropy *step = BINDER_STEP(binder, "cross-entropy", run_entropy, Entropy);
    *step = (Entropy){cpu_of(call)->kernels, call->attributes, .rows = logits.tensor.dims[0],
                      .classes = logits.tensor.dims[1], .stride = stride};
    binder_link(binder, (void *)&step->logits, &logits);
    binder_link(binder, (void *)&step->labels, &labels);
    binder_link(binder, (void *)&step->losses, losses);
    binder_link(binder, (void *)&step->log_sums, log_sums);
    binder_count_operations(binder, 4.0 * (double)logits.tensor.count);
    return step;
}

static Status bind_entropy(const BindCall *call, Error *error) {
    (void)error;
    for (int i = 0; i < 2; i++) binder_allocate(call->binder, &call->outputs[i], NULL);
    add_entropy_step(call, call->inputs, &call->outputs[0], &call->outputs[1]);
    return SARD_OK;
}

static Status bind_entropy_gradient(const BindCall *call, Error *error) {
    (void)error;
    Operand dlosses = binder_arrange(call->binder, &call->inputs[ENTROPY_DLOSSES], NULL);
    Operand log_sums = binder_arrange(call->binder, &call->inputs[ENTROPY_LOG_SUM], NULL);
    binder_allocate(call->binder, &call->outputs[0], NULL);
    Entropy *step = add_entropy_step(call, &call->inputs[ENTROPY_LOGITS], &dlosses, &log_sums);
    binder_link(call->binder, (void *)&step->dlogits, &call->outputs[0]);
    return SARD_OK;
}

static bool reads_floats(const Node *node) { return node->inputs[0]->shape.type == SARD_FLOAT32; }

const CpuOperator cpu_training_rows[] = {
    {"DropoutMask", cpu_accepts_all, NULL, {bind_mask}},
    {"NormalizationGradient", reads_floats, NULL, {bind_normalization}},
    {"CrossEntropy", reads_floats, NULL, {bind_entropy}},
    {"CrossEntropyGradient", cpu_accepts_floats, NULL, {bind_entropy_gradient}},
    {0},
};
