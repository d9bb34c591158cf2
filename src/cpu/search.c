// ArgMax and ArgMin.
#include "cpu/lines.h"

static void search_row(const LineStep *step, const float *numbers, int64_t line) {
    ((int64_t *)step->output)[line] =
        step->kernels->rows->search_row(step->attributes, numbers, step->length);
}

static void search_strip(const LineStep *step, Strip strip) {
    step->kernels->rows->search_columns(step->attributes, strip.numbers, step->length, strip.stride,
                                        (int64_t *)step->output + strip.first, strip.count);
}

static bool accepts(const Node *node) { return type_fits_float(node->inputs[0]->shape.type); }

static Status bind(const BindCall *call, Error *error) {
    static const LineWork searching = {"search", search_row, search_strip, .rereads = true};
    const Tensor *whole = &call->inputs[0].tensor;
    int axis = axis_wrap(((const ArgExtreme *)call->attributes)->axis, whole->rank);
    if (whole->count == 0 || whole->dims[axis] > LONGEST_SEARCH)
        return binder_use_reference(call, error);
    Operand floats = cpu_bind_cast(call->binder, &call->inputs[0], SARD_FLOAT32);
    lines_bind(call->binder, &searching, call->attributes, &floats, 1u << axis, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_search[] = {
    {"ArgMax", accepts, NULL, {bind}},
    {"ArgMin", accepts, NULL, {bind}},
    {0},
};
