// ArgMax and ArgMin of floats.
#include "cpu/backend.h"

#include <math.h>

// The searched axis is dense, and the output has the order of the others.
typedef struct {
    const RowKernels *kernels;
    const ArgExtreme *attributes;
    const float *input;
    int64_t *output;
    int64_t rows, length, stride;
} Search;

static void search_rows(const void *arguments, Share share) {
    const Search *step = arguments;
    Reduction reduction = step->attributes->largest ? REDUCE_MAX : REDUCE_MIN;
    int64_t direction = step->attributes->select_last_index ? -1 : 1;
    for (int64_t row = share.first; row < share.end; row++) {
        const float *numbers = step->input + row * step->stride;
        float best = step->kernels->reduce_row(reduction, numbers, step->length);
        int64_t index = direction > 0 ? 0 : step->length - 1;
        // A NaN is the extreme if there is one. The count bounds the walk should the caller's
        // memory change.
        for (int64_t left = step->length - 1;
             left > 0 && numbers[index] != best && !isnan(numbers[index]); left--)
            index += direction;
        step->output[row] = index;
    }
}

static Status run_search(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Search *step = arguments;
    cpu_parallel(context, step->rows, 16 + 2 * step->length, search_rows, step);
    return SARD_OK;
}

static bool searches_floats(const Node *node) {
    return node->inputs[0]->shape.type == SARD_FLOAT32;
}

static Status bind_search(const BindCall *call, Error *error) {
    const ArgExtreme *attributes = call->attributes;
    const Tensor *whole = &call->inputs[0].tensor;
    if (whole->count == 0) return binder_use_reference(call, error);
    int axis = axis_wrap(attributes->axis, whole->rank);
    Order order = order_with_last(whole, 1u << axis);
    int64_t stride;
    Operand input = arrange_rows(call->binder, &call->inputs[0], &order, 1, &stride);
    allocate_reduced(call->binder, &call->outputs[0], whole, 1u << axis, &order);
    Search *step = BINDER_STEP(call->binder, "search", run_search, Search);
    *step = (Search){.kernels = cpu_of(call)->kernels->rows,
                     .attributes = attributes,
                     .rows = call->outputs[0].tensor.count,
                     .length = whole->dims[axis],
                     .stride = stride};
    binder_link(call->binder, (void *)&step->input, &input);
    binder_link(call->binder, (void *)&step->output, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_search[] = {
    {"ArgMax", searches_floats, NULL, {bind_search}},
    {"ArgMin", searches_floats, NULL, {bind_search}},
    {0},
};
