// CacheAppend, which reads its operands where they lie and shares the heads among the threads.
#include "cpu/backend.h"
#include "ops/attention.h"

#include <string.h>

typedef struct {
    Tensor inputs[CACHE_STARTS + 1], present;
} Append;

// Copies the first rows of one head, whose rows are dense, and returns the end of the copy.
static char *copy_rows(const Tensor *source, int64_t sequence, int64_t head, int64_t count,
                       char *target) {
    if (count == 0) return target;
    int64_t size = (int64_t)element_size(source->type), row_size = source->dims[3] * size;
    const char *from = (const char *)source->data +
                       (sequence * source->strides[0] + head * source->strides[1]) * size;
    int64_t together = source->strides[2] == source->dims[3] ? count : 1;
    // A past that is the present's own memory is in place already.
    for (int64_t row = 0; from != target && row < count; row += together)
        memcpy(target + row * row_size, from + row * source->strides[2] * size,
               (size_t)(together * row_size));
    return target + count * row_size;
}

static void append_heads(const void *arguments, Share share) {
    const Append *step = arguments;
    const Tensor *past = &step->inputs[CACHE_PAST], *rows = &step->inputs[CACHE_ROWS];
    int64_t heads = step->present.dims[1];
    int64_t head_size = count_from(&step->present, 2) * (int64_t)element_size(rows->type);
    for (int64_t i = share.first; i < share.end; i++) {
        char *start = (char *)step->present.data + i * head_size;
        int64_t kept = ((const int64_t *)step->inputs[CACHE_STARTS].data)[i / heads];
        char *end = copy_rows(past, i / heads, i % heads, kept, start);
        end = copy_rows(rows, i / heads, i % heads, rows->dims[2], end);
        if (past->data != step->present.data) memset(end, 0, (size_t)(start + head_size - end));
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    const Append *step = arguments;
    TRY(cache_check_starts(step->inputs, &step->present, error));
    bool in_place = step->inputs[CACHE_PAST].data == step->present.data;
    int64_t cost = count_from(in_place ? &step->inputs[CACHE_ROWS] : &step->present, 2);
    cpu_parallel(context, count_before(&step->present, 2), cost / 4, append_heads, step);
    return SARD_OK;
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    Binder *binder = call->binder;
    Operand inputs[CACHE_STARTS + 1];
    for (int i = 0; i <= CACHE_STARTS; i++) {
        const Operand *input = &call->inputs[i];
        inputs[i] =
            input->tensor.rank ? arrange_dense_axis(binder, input, input->tensor.rank - 1) : *input;
    }
    binder_allocate(binder, &call->outputs[0], NULL);
    Append *step = BINDER_STEP(binder, "append", run, Append);
    for (int i = 0; i <= CACHE_STARTS; i++) {
        step->inputs[i] = inputs[i].tensor;
        binder_link(binder, (void *)&step->inputs[i].data, &inputs[i]);
    }
    step->present = call->outputs[0].tensor;
    binder_link(binder, (void *)&step->present.data, &call->outputs[0]);
    return SARD_OK;
}

static bool accepts(const Node *node) { return node->outputs[0]; }

const CpuOperator cpu_cache[] = {{"CacheAppend", accepts, NULL, {bind}}, {0}};
