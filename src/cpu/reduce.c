// The Reduce operators on floats, and the maxima and minima of what fits a float.
#include "cpu/lines.h"

#include <float.h>
#include <math.h>

// What the kernels compute of it.
static Reduction plain_form(const LineStep *step) {
    Reduction reduction = ((const Reduce *)step->attributes)->reduction;
    if (reduction == REDUCE_MEAN || reduction == REDUCE_LOG_SUM) return REDUCE_SUM;
    return reduction == REDUCE_L2 ? REDUCE_SUM_SQUARE : reduction;
}

static void finish(const LineStep *step, float *output, int64_t count) {
    Reduction reduction = ((const Reduce *)step->attributes)->reduction;
    if (reduction == REDUCE_MEAN)
        for (int64_t i = 0; i < count; i++) output[i] /= (float)step->length;
    else if (reduction != plain_form(step))
        map_pair(step->kernels->map, reduction == REDUCE_L2 ? FUNCTION_SQRT : FUNCTION_LOG, output,
                 NULL, output, count);
}

static void reduce_row(const LineStep *step, const float *numbers, int64_t line) {
    float *output = (float *)step->output + line;
    *output = step->kernels->rows->reduce_row(plain_form(step), numbers, step->length);
    finish(step, output, 1);
}

static void reduce_strip(const LineStep *step, Strip strip) {
    float *output = (float *)step->output + strip.first;
    step->kernels->rows->reduce_columns(plain_form(step), strip.numbers, step->length, strip.stride,
                                        output, strip.count);
    finish(step, output, strip.count);
}

static const LineWork reducing = {"reduce", reduce_row, reduce_strip, false, false};

// Products go in order and in doubles, or a part of one could overflow where the whole does not.
static void multiply_row(const LineStep *step, const float *numbers, int64_t line) {
    double product = 1;
    for (int64_t i = 0; i < step->length; i++) product *= numbers[i];
    ((float *)step->output)[line] = (float)product;
}

static void multiply_strip(const LineStep *step, Strip strip) {
    enum { WIDTH = 256 };
    float *output = (float *)step->output + strip.first;
    for (int64_t first = 0; first < strip.count; first += WIDTH) {
        int64_t count = minimum(strip.count - first, WIDTH);
        double products[WIDTH];
        for (int64_t i = 0; i < count; i++) products[i] = 1;
        for (int64_t row = 0; row < step->length; row++)
            for (int64_t i = 0; i < count; i++)
                products[i] *= strip.numbers[row * strip.stride + first + i];
        for (int64_t i = 0; i < count; i++) output[first + i] = (float)products[i];
    }
}

static const LineWork multiplying = {"reduce", multiply_row, multiply_strip, false, false};

// As log(sum(exp(x - largest))) + largest, with the largest held finite.
static void bind_log_sum_exp(Binder *binder, const Operand *input, uint32_t axes, Operand *output) {
    static const Reduce greatest = {.reduction = REDUCE_MAX}, sum = {.reduction = REDUCE_SUM};
    static const Instruction powers[] = {{{FUNCTION_CLAMP, -FLT_MAX, FLT_MAX}, SARD_FLOAT32, {1}},
                                         {{.function = FUNCTION_SUB}, SARD_FLOAT32, {0, 2}},
                                         {{.function = FUNCTION_EXP}, SARD_FLOAT32, {3}}},
                             logarithm[] = {{{.function = FUNCTION_LOG}, SARD_FLOAT32, {0}},
                                            {{.function = FUNCTION_ADD}, SARD_FLOAT32, {2, 1}}};
    Operand largest = *output, terms = *input;
    largest.tensor.rank = input->tensor.rank;
    for (int i = 0; i < input->tensor.rank; i++)
        largest.tensor.dims[i] = axes >> i & 1 ? 1 : input->tensor.dims[i];
    Operand sums = largest, result = largest;
    lines_bind(binder, &reducing, &greatest, input, axes, &largest);
    cpu_bind_pointwise(binder, powers, COUNT_OF(powers), (Operand[]){*input, largest}, 2, &terms);
    lines_bind(binder, &reducing, &sum, &terms, axes, &sums);
    cpu_bind_pointwise(binder, logarithm, COUNT_OF(logarithm), (Operand[]){sums, largest}, 2,
                       &result);
    tensor_reshape(&result.tensor, output->tensor.rank, output->tensor.dims);
    *output = result;
}

static Status bind(const BindCall *call, Error *error) {
    const Reduce *reduce = call->attributes;
    Tensor inputs[] = {call->inputs[0].tensor, call->inputs[1].tensor};
    if (inputs[0].count == 0) return binder_use_reference(call, error);
    uint32_t axes = reduce_axes(reduce, inputs);
    Operand input = cpu_bind_cast(call->binder, &call->inputs[0], SARD_FLOAT32);
    Operand floats = call->outputs[0];
    floats.tensor.type = SARD_FLOAT32;
    const LineWork *work = reduce->reduction == REDUCE_PROD ? &multiplying : &reducing;
    if (reduce->reduction == REDUCE_LOG_SUM_EXP)
        bind_log_sum_exp(call->binder, &input, axes, &floats);
    else lines_bind(call->binder, work, reduce, &input, axes, &floats);
    call->outputs[0] = cpu_bind_cast(call->binder, &floats, inputs[0].type);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    const Reduce *reduce = node_reduce(node);
    if (!reduce) return false;
    bool picks = reduce->reduction == REDUCE_MAX || reduce->reduction == REDUCE_MIN;
    return picks ? type_fits_float(node->outputs[0]->shape.type) : cpu_accepts_floats(node);
}

const CpuOperator cpu_reduce[] = {{"*", accepts, NULL, {bind}}, {0}};
