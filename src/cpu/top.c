// TopK of floats. A candidate is one integer, the key of its number above its inverted index, so
// that a heap needs one comparison for each step.
#include "cpu/backend.h"

#include <math.h>
#include <string.h>

// The searched axis is dense in the input and in both outputs.
typedef struct {
    const RowKernels *kernels;
    const float *input;
    float *values;
    int64_t *indices;
    int64_t rows, length, stride, k;
    bool largest;
} Top;

// Both zeros are equal, and NaN is above every number.
static uint64_t candidate_of(const Top *step, float number, int64_t index) {
    uint32_t bits;
    number += 0;
    memcpy(&bits, &number, sizeof bits);
    uint32_t key = isnan(number) ? UINT32_MAX : bits ^ (-(bits >> 31) | 1u << 31);
    return (uint64_t)(step->largest ? key : ~key) << 32 | (uint32_t)~index;
}

static int64_t index_of(uint64_t candidate) { return (uint32_t)~candidate; }

// Puts a candidate at a place of a heap whose root is the worst, and lets it sink.
static void sink(uint64_t *heap, int64_t count, int64_t place, uint64_t candidate) {
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child] > heap[child + 1];
        if (candidate < heap[child]) break;
        heap[place] = heap[child];
    }
    heap[place] = candidate;
}

static void select_best(const Top *step, const float *numbers, uint64_t *heap) {
    enum { BLOCK = 32 };
    for (int64_t i = step->k - 1; i >= 0; i--)
        sink(heap, step->k, i, candidate_of(step, numbers[i], i));
    for (int64_t first = step->k; first < step->length; first += BLOCK) {
        int64_t count = minimum(step->length - first, BLOCK);
        // Most blocks hold nothing that is better than the worst so far.
        float best = step->kernels->reduce_row(step->largest ? REDUCE_MAX : REDUCE_MIN,
                                               numbers + first, count);
        if (!isnan(best) && candidate_of(step, best, first) < heap[0]) continue;
        for (int64_t i = first; i < first + count; i++) {
            uint64_t candidate = candidate_of(step, numbers[i], i);
            if (candidate > heap[0]) sink(heap, step->k, 0, candidate);
        }
    }
}

static void search_rows(const void *arguments, Share share) {
    const Top *step = arguments;
    uint64_t *heap = (uint64_t *)share.scratch;
    for (int64_t row = share.first; row < share.end; row++) {
        const float *numbers = step->input + row * step->stride;
        select_best(step, numbers, heap);
        for (int64_t last = step->k - 1; last >= 0; last--) {
            step->indices[row * step->k + last] = index_of(heap[0]);
            step->values[row * step->k + last] = numbers[index_of(heap[0])];
            sink(heap, last, 0, heap[last]);
        }
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Top *step = arguments;
    cpu_parallel(context, step->rows, 2 * step->length + 64 * step->k, search_rows, step);
    return SARD_OK;
}

static Status bind(const BindCall *call, Error *error) {
    const TopK *top = call->attributes;
    const Tensor *whole = &call->inputs[0].tensor;
    int axis = axis_wrap(top->axis, whole->rank);
    if (whole->dims[axis] > UINT32_MAX) return binder_use_reference(call, error);
    Order order = order_with_last(whole, 1u << axis);
    int64_t stride, k = call->outputs[0].tensor.dims[axis];
    Operand input = arrange_rows(call->binder, &call->inputs[0], &order, 1, &stride);
    for (int i = 0; i < 2; i++) binder_allocate(call->binder, &call->outputs[i], order.axes);
    Top *step = BINDER_STEP(call->binder, "top", run, Top);
    *step = (Top){.kernels = cpu_of(call)->kernels->rows,
                  .rows = whole->count / whole->dims[axis],
                  .length = whole->dims[axis],
                  .stride = stride,
                  .k = k,
                  .largest = top->largest};
    binder_need_scratch(call->binder, memory_size((size_t)k, sizeof(uint64_t)));
    binder_link(call->binder, (void *)&step->input, &input);
    binder_link(call->binder, (void *)&step->values, &call->outputs[0]);
    binder_link(call->binder, (void *)&step->indices, &call->outputs[1]);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    return node->inputs[0]->shape.type == SARD_FLOAT32 && node->outputs[0] && node->outputs[1];
}

const CpuOperator cpu_top[] = {{"TopK", accepts, NULL, {bind}}, {0}};
