// CumSum, for a strip of neighbouring lines at a time.
#include "cpu/backend.h"

// The input and the output are dense as [outer, length, inner].
typedef struct {
    const Cumulative *attributes;
    const void *input;
    void *output;
    int64_t outer, length, inner;
    void (*work)(const void *arguments, Share share);
} Sums;

// Floats are totalled in doubles, since a phase is summed over a whole waveform. Groups of a known
// width keep their totals in registers.
#define DEFINE_SUMS(name, Element, Total)                                                        \
    static inline __attribute__((always_inline)) void name##_group(const Sums *step, int64_t at, \
                                                                   int width) {                  \
        const Element *restrict input = step->input;                                             \
        Element *restrict output = step->output;                                                 \
        const bool exclusive = step->attributes->exclusive;                                      \
        int64_t stride = step->attributes->reverse ? -step->inner : step->inner;                 \
        if (stride < 0) at += (step->length - 1) * step->inner;                                  \
        Total totals[PANEL] = {0};                                                               \
        if (exclusive)                                                                           \
            for (int j = 0; j < width; j++) output[at + j] = 0;                                  \
        for (int64_t i = step->length - exclusive; i > 0; i--, at += stride)                     \
            for (int j = 0; j < width; j++)                                                      \
                output[at + exclusive * stride + j] = (Element)(totals[j] += input[at + j]);     \
    }                                                                                            \
    static void name(const void *arguments, Share share) {                                       \
        const Sums *step = arguments;                                                            \
        int64_t groups = divide_up(step->inner, PANEL);                                          \
        for (int64_t index = share.first; index < share.end; index++) {                          \
            int64_t column = index % groups * PANEL;                                             \
            int64_t at = index / groups * step->length * step->inner + column;                   \
            if (step->inner - column >= PANEL) name##_group(step, at, PANEL);                    \
            else if (step->inner - column == 1) name##_group(step, at, 1);                       \
            else name##_group(step, at, (int)(step->inner - column));                            \
        }                                                                                        \
    }

DEFINE_SUMS(sum_floats, float, double)
DEFINE_SUMS(sum_int32, uint32_t, uint32_t)
DEFINE_SUMS(sum_int64, uint64_t, uint64_t)

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Sums *step = arguments;
    cpu_parallel(context, step->outer * divide_up(step->inner, PANEL),
                 2 * step->length * minimum(step->inner, PANEL), step->work, step);
    return SARD_OK;
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    const Tensor *tensor = &call->inputs[0].tensor, *given = &call->inputs[1].tensor;
    int axis = axis_wrap(element_integer(given->type, given->data, 0), tensor->rank);
    Order order = order_with_last(tensor, 0);
    Operand input = binder_arrange(call->binder, &call->inputs[0], order.axes);
    binder_allocate(call->binder, &call->outputs[0], order.axes);
    int64_t length = tensor->dims[axis], inner = input.tensor.strides[axis];

    Sums *step = BINDER_STEP(call->binder, "running sums", run, Sums);
    *step = (Sums){.attributes = call->attributes,
                   .outer = tensor->count / (length * inner),
                   .length = length,
                   .inner = inner,
                   .work = tensor->type == SARD_FLOAT32 ? sum_floats
                           : tensor->type == SARD_INT32 ? sum_int32
                                                        : sum_int64};
    binder_link(call->binder, (void *)&step->input, &input);
    binder_link(call->binder, (void *)&step->output, &call->outputs[0]);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    return type_in(node->inputs[0]->shape.type, TYPE_BIT(SARD_FLOAT32) | TYPES_INDEX);
}

const CpuOperator cpu_cumulative[] = {{"CumSum", accepts, NULL, {bind}}, {0}};
