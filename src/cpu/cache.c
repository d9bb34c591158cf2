// CacheAppend, which reads its operands where they lie and shares the rows among the threads.
#include "cpu/backend.h"
#include "ops/attention.h"

#include <string.h>

typedef struct {
    Tensor inputs[CACHE_STARTS + 1], present;
} Append;

// Rows `first` to `end` - 1 of one head of the present.
typedef struct {
    int64_t sequence, head, first, end;
    int64_t row_size;
    char *target; // The head's start.
} Stretch;

// Copies those of a source's first `count` rows that fall in the stretch, if they start at `place`.
static void copy_rows(const Stretch *stretch, const Tensor *source, int64_t place, int64_t count) {
    int64_t first = maximum(stretch->first, place), end = minimum(stretch->end, place + count);
    if (first >= end) return;
    int64_t size = (int64_t)element_size(source->type);
    const char *from =
        (const char *)source->data +
        (stretch->sequence * source->strides[0] + stretch->head * source->strides[1]) * size;
    int64_t together = source->strides[2] == source->dims[3] ? end - first : 1;
    for (int64_t row = first; row < end; row += together)
        memcpy(stretch->target + row * stretch->row_size,
               from + (row - place) * source->strides[2] * size,
               (size_t)(together * stretch->row_size));
}

static void append_stretch(const Append *step, const Stretch *stretch) {
    const Tensor *past = &step->inputs[CACHE_PAST], *rows = &step->inputs[CACHE_ROWS];
    int64_t kept = ((const int64_t *)step->inputs[CACHE_STARTS].data)[stretch->sequence];
    copy_rows(stretch, rows, kept, rows->dims[2]);
    // A past that is the present's own memory is in place already.
    if (past->data == step->present.data) return;
    copy_rows(stretch, past, 0, kept);
    int64_t unused = clamp(kept + rows->dims[2], stretch->first, stretch->end);
    memset(stretch->target + unused * stretch->row_size, 0,
           (size_t)((stretch->end - unused) * stretch->row_size));
}

static void append_share(const void *arguments, Share share) {
    const Append *step = arguments;
    const Tensor *present = &step->present;
    int64_t heads = present->dims[1], length = present->dims[2];
    int64_t row_size = present->dims[3] * (int64_t)element_size(present->type);
    for (int64_t i = share.first / length; i * length < share.end; i++)
        append_stretch(step, &(Stretch){i / heads, i % heads, maximum(share.first - i * length, 0),
                                        minimum(share.end - i * length, length), row_size,
                                        (char *)present->data + i * length * row_size});
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    const Append *step = arguments;
    TRY(cache_check_starts(step->inputs, &step->present, error));
    bool in_place = step->inputs[CACHE_PAST].data == step->present.data;
    int64_t moved = step->inputs[CACHE_ROWS].count + (in_place ? 0 : step->present.count);
    int64_t rows = count_before(&step->present, 3);
    cpu_parallel(context, rows, moved / rows, append_share, step);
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
