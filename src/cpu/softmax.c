// Softmax and LogSoftmax.
#include "cpu/lines.h"
#include "ops/normalization.h"

static SoftmaxForm form_of(const LineStep *step) {
    const Softmax *softmax = step->attributes;
    return softmax->logarithm ? SOFTMAX_LOGARITHMS : SOFTMAX_PROBABILITIES;
}

static void weigh_row(const LineStep *step, const float *numbers, int64_t line) {
    step->kernels->rows->softmax(numbers, 1, NULL, form_of(step),
                                 (float *)step->output + line * step->length, step->length);
}

static void weigh_strip(const LineStep *step, Strip strip) {
    step->kernels->rows->softmax_columns(form_of(step), strip.numbers, step->length, strip.stride,
                                         strip.count);
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    static const LineWork weighing = {"softmax", weigh_row, weigh_strip, true, true};
    int axis = axis_wrap(((const Softmax *)call->attributes)->axis, call->inputs[0].tensor.rank);
    lines_bind(call->binder, &weighing, call->attributes, &call->inputs[0], 1u << axis,
               &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_softmax[] = {
    {"Softmax", cpu_accepts_floats, NULL, {bind}},
    {"LogSoftmax", cpu_accepts_floats, NULL, {bind}},
    {0},
};
