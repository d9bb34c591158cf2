// The normalisations, row by row.
#include "ops/normalization.h"

#include "cpu/group_normalization.h"

// The output's rows are dense.
typedef struct {
    const RowKernels *kernels;
    const void *attributes;
    const float *input, *scale, *bias;
    float *output;
    int64_t rows, length, input_stride;
    int64_t channels, groups; // Of a group normalisation, whose rows are groups.
    void (*work)(const void *arguments, Share share);
} Rows;

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Rows *step = arguments;
    cpu_parallel(context, step->rows, 4 * step->length, step->work, step);
    return SARD_OK;
}

// Adds a step whose rows are the last axes of the order, and gives the output that order.
static Rows *add_step(const BindCall *call, const Order *order, int row_axes,
                      void (*work)(const void *arguments, Share share)) {
    int64_t stride, length = 1;
    Operand input = arrange_rows(call->binder, &call->inputs[0], order, row_axes, &stride);
    for (int i = input.tensor.rank - row_axes; i < input.tensor.rank; i++)
        length *= input.tensor.dims[order->axes[i]];
    binder_allocate(call->binder, &call->outputs[0], order->axes);
    Rows *step = BINDER_STEP(call->binder, "normalize", run, Rows);
    *step = (Rows){.kernels = cpu_of(call)->kernels->rows,
                   .attributes = call->attributes,
                   .rows = input.tensor.count / length,
                   .length = length,
                   .input_stride = stride,
                   .work = work};
    binder_link(call->binder, (void *)&step->input, &input);
    binder_link(call->binder, (void *)&step->output, &call->outputs[0]);
    binder_count_operations(call->binder, 5.0 * (double)input.tensor.count);
    return step;
}

static void normalize_layers(const void *arguments, Share share) {
    const Rows *step = arguments;
    const Normalization *normalization = step->attributes;
    for (int64_t row = share.first; row < share.end; row++) {
        const float *input = step->input + row * step->input_stride;
        float mean, factor;
        step->kernels->moments(input, step->length, normalization->centred, normalization->epsilon,
                               &mean, &factor);
        step->kernels->normalize(input, mean, factor, step->scale, step->bias, 0,
                                 step->output + row * step->length, step->length);
    }
}

static int leading_axes(const Tensor *parameter, int row_axes) {
    return (int)maximum(parameter->rank - row_axes, 0);
}

static bool differs_between_rows(const Operand *parameter, int row_axes) {
    return count_before(&parameter->tensor, leading_axes(&parameter->tensor, row_axes)) != 1;
}

// A scale or bias as one dense row.
static Operand as_one_row(Binder *binder, const Tensor *input, int row_axes, Operand parameter) {
    Tensor whole = parameter.tensor;
    if (!tensor_is_present(&whole)) return parameter;
    int leading = leading_axes(&whole, row_axes);
    tensor_reshape(&parameter.tensor, whole.rank - leading, whole.dims + leading);
    tensor_broadcast(&parameter.tensor, row_axes, input->dims + input->rank - row_axes);
    return binder_arrange(binder, &parameter, NULL);
}

static Status bind_layer_normalization(const BindCall *call, Error *error) {
    (void)error;
    static const Instruction affine[] = {{{.function = FUNCTION_MUL}, SARD_FLOAT32, {0, 1}},
                                         {{.function = FUNCTION_ADD}, SARD_FLOAT32, {3, 2}}};
    const Tensor *input = &call->inputs[0].tensor;
    int axis = axis_wrap(((const Normalization *)call->attributes)->axis, input->rank);
    int row_axes = input->rank - axis;
    Operand scale = call->inputs[1], bias = call->input_count > 2 ? call->inputs[2] : (Operand){0};
    Order order = order_with_last(input, ~0u << axis);
    if (differs_between_rows(&scale, row_axes) || differs_between_rows(&bias, row_axes)) {
        add_step(call, &order, row_axes, normalize_layers);
        int count = 1 + tensor_is_present(&bias.tensor);
        cpu_bind_pointwise(call->binder, affine, count, (Operand[]){call->outputs[0], scale, bias},
                           1 + count, &call->outputs[0]);
        return SARD_OK;
    }
    scale = as_one_row(call->binder, input, row_axes, scale);
    bias = as_one_row(call->binder, input, row_axes, bias);
    Rows *step = add_step(call, &order, row_axes, normalize_layers);
    binder_link(call->binder, (void *)&step->scale, &scale);
    binder_link(call->binder, (void *)&step->bias, &bias);
    return SARD_OK;
}

static void normalize_groups(const void *arguments, Share share) {
    const Rows *step = arguments;
    float epsilon = ((const GroupNormalization *)step->attributes)->epsilon;
    int64_t channels = step->channels / step->groups, plane = step->length / channels;
    for (int64_t row = share.first; row < share.end; row++) {
        const float *input = step->input + row * step->length;
        float mean, factor, *output = step->output + row * step->length;
        step->kernels->moments(input, step->length, true, epsilon, &mean, &factor);
        for (int64_t i = 0, channel = row % step->groups * channels; i < channels; i++, channel++)
            step->kernels->normalize(input + i * plane, mean, factor * step->scale[channel], NULL,
                                     NULL, step->bias[channel], output + i * plane, plane);
    }
}

static Status bind_group_normalization(const BindCall *call, Error *error) {
    (void)error;
    const Tensor *input = &call->inputs[0].tensor;
    int64_t groups = ((const GroupNormalization *)call->attributes)->groups;
    Operand scale = binder_arrange(call->binder, &call->inputs[1], NULL);
    Operand bias = binder_arrange(call->binder, &call->inputs[2], NULL);
    if (groups_lie_channels_last(input)) {
        groups_bind_channels_last(call, &scale, &bias);
        return SARD_OK;
    }
    Order order = order_with_last(input, ~0u);
    Rows *step = add_step(call, &order, input->rank, normalize_groups);
    step->channels = input->dims[1];
    step->groups = groups ? groups : step->channels;
    step->rows = input->dims[0] * step->groups;
    step->length /= step->rows;
    binder_link(call->binder, (void *)&step->scale, &scale);
    binder_link(call->binder, (void *)&step->bias, &bias);
    return SARD_OK;
}

static bool accepts_all_floats(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->shape.type != SARD_FLOAT32) return false;
    return cpu_accepts_floats(node);
}

const CpuOperator cpu_normalization[] = {
    {"LayerNormalization", accepts_all_floats, NULL, {bind_layer_normalization}},
    {"RMSNormalization", accepts_all_floats, NULL, {bind_layer_normalization}},
    {"GroupNormalization", accepts_all_floats, NULL, {bind_group_normalization}},
    {"InstanceNormalization", accepts_all_floats, NULL, {bind_group_normalization}},
    {0},
};
