// Sums, means, norms, maxima and minima of floats.
#include "cpu/backend.h"

#include <math.h>

// A wide reduction is cut into strips of this many columns.
enum { STRIP = 64, SHORT_ROW = 15 };

// The input is dense as [outer, reduced, inner], and the output as [outer, inner].
typedef struct {
    const Kernels *kernels;
    Reduction reduction;
    const float *input;
    float *output;
    int64_t outer, reduced, inner;
} Reducing;

static bool accepts(const Node *node) {
    const Reduce *reduce = node_reduce(node);
    uint32_t known = 1u << REDUCE_SUM | 1u << REDUCE_MEAN | 1u << REDUCE_MAX | 1u << REDUCE_MIN |
                     1u << REDUCE_L2 | 1u << REDUCE_SUM_SQUARE;
    return reduce && known >> reduce->reduction & 1 && cpu_accepts_floats(node);
}

static Reduction plain_form(Reduction reduction) {
    return reduction == REDUCE_MEAN ? REDUCE_SUM
           : reduction == REDUCE_L2 ? REDUCE_SUM_SQUARE
                                    : reduction;
}

static void finish(const Reducing *step, float *output, int64_t count) {
    for (int64_t i = 0; step->reduction != plain_form(step->reduction) && i < count; i++)
        output[i] =
            step->reduction == REDUCE_MEAN ? output[i] / (float)step->reduced : sqrtf(output[i]);
}

static void reduce_share(const void *arguments, Share share) {
    const Reducing *step = arguments;
    const RowKernels *kernels = step->kernels->rows;
    Reduction plain = plain_form(step->reduction);
    int64_t strips = divide_up(step->inner, STRIP);
    for (int64_t index = share.first; index < share.end; index++) {
        int64_t outer = strips > 1 ? index / strips : index,
                column = (index - outer * strips) * STRIP;
        int64_t columns = minimum(step->inner - column, STRIP);
        const float *input = step->input + outer * step->reduced * step->inner + column;
        float *output = step->output + outer * step->inner + column;
        if (step->inner == 1) *output = kernels->reduce_row(plain, input, step->reduced);
        else kernels->reduce_columns(plain, input, step->reduced, step->inner, output, columns);
        finish(step, output, columns);
    }
}

// Rows shorter than a vector are transposed, so that a vector holds one element of each.
static void reduce_short_rows(const void *arguments, Share share) {
    const Reducing *step = arguments;
    float columns[SHORT_ROW * STRIP];
    for (int64_t first = share.first; first < share.end; first += STRIP) {
        int64_t count = minimum(share.end - first, STRIP);
        Matrix rows = {(const char *)(step->input + first * step->reduced), step->reduced, count, 1,
                       step->reduced};
        step->kernels->gemm->copy(&rows, columns, STRIP);
        step->kernels->rows->reduce_columns(plain_form(step->reduction), columns, step->reduced,
                                            STRIP, step->output + first, count);
        finish(step, step->output + first, count);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Reducing *step = arguments;
    cpu_parallel(context, step->outer * divide_up(step->inner, STRIP),
                 step->reduced * minimum(step->inner, STRIP),
                 step->inner == 1 && step->reduced <= SHORT_ROW ? reduce_short_rows : reduce_share,
                 step);
    return SARD_OK;
}

// False if the reduced axes do not lie together in that order.
static bool split_sizes(const Tensor *input, const Order *order, uint32_t axes, Reducing *step) {
    step->outer = step->reduced = step->inner = 1;
    for (int i = 0; i < input->rank; i++) {
        int64_t size = input->dims[order->axes[i]];
        bool reduced = axes >> order->axes[i] & 1;
        if (reduced && size > 1 && step->inner > 1) return false;
        *(reduced ? &step->reduced : step->reduced > 1 ? &step->inner : &step->outer) *= size;
    }
    return true;
}

static Status bind(const BindCall *call, Error *error) {
    const Reduce *reduce = call->attributes;
    Tensor inputs[] = {call->inputs[0].tensor, call->inputs[1].tensor};
    if (inputs[0].count == 0) return binder_use_reference(call, error);
    uint32_t axes = reduce_axes(reduce, inputs);
    Reducing reducing = {.kernels = cpu_of(call)->kernels, .reduction = reduce->reduction};
    Order order = order_with_last(&inputs[0], 0);
    if (!split_sizes(&inputs[0], &order, axes, &reducing)) {
        order = order_with_last(&inputs[0], axes);
        split_sizes(&inputs[0], &order, axes, &reducing);
    }
    Operand input = binder_arrange(call->binder, &call->inputs[0], order.axes);

    Operand *output = &call->outputs[0];
    allocate_reduced(call->binder, output, &inputs[0], axes, &order);
    Reducing *step = BINDER_STEP(call->binder, "reduce", run, Reducing);
    *step = reducing;
    binder_link(call->binder, (void *)&step->input, &input);
    binder_link(call->binder, (void *)&step->output, output);
    binder_count_operations(call->binder, (double)inputs[0].count);
    return SARD_OK;
}

const CpuOperator cpu_reduce[] = {{"*", accepts, NULL, {bind}}, {0}};
