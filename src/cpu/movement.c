// Operators that only move elements: they keep their input's layout where they can.
#include "ops/movement.h"

#include "cpu/backend.h"

// A convolution whose only reader is a Concat along the channels writes straight into its place.
static Status prepare_concat(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    (void)graph, (void)error;
    const Value *output = node->outputs[0];
    if (output->shape.rank < 3 || cpu_is_result(output) ||
        axis_wrap(((const Concat *)node->attributes)->axis, output->shape.rank) != 1)
        return SARD_OK;
    for (int i = 0; i < node->input_count; i++) {
        Node *producer = node->inputs[i]->producer;
        if (node_is(producer, "Conv") && producer->backend == &cpu->backend &&
            node->inputs[i]->use_count == 1)
            producer->deferrable = true;
    }
    return SARD_OK;
}

// That of the largest input, or the one that the convolutions will write.
static Order concat_order(const BindCall *call) {
    const Tensor *largest = &call->inputs[0].tensor;
    for (int i = 0; i < call->input_count; i++) {
        if (call->inputs[i].deferred) return order_channels_last(largest->rank);
        if (call->inputs[i].tensor.count > largest->count) largest = &call->inputs[i].tensor;
    }
    return order_with_last(largest, cpu_is_result(call->node->outputs[0]) ? ~0u : 0);
}

static Status bind_concat(const BindCall *call, Error *error) {
    Operand *output = &call->outputs[0];
    int axis = axis_wrap(((const Concat *)call->attributes)->axis, output->tensor.rank);
    binder_allocate(call->binder, output, concat_order(call).axes);
    int64_t start = 0;
    for (int i = 0; i < call->input_count; i++) {
        Operand input = call->inputs[i];
        if (input.tensor.count == 0) continue;
        Operand part = operand_slice(output, axis, start, input.tensor.dims[axis]);
        start += input.tensor.dims[axis];
        if (input.deferred) input.deferred->outputs[0] = part;
        TRY(binder_realize(call->binder, &input, error));
        if (input.region != part.region) cpu_bind_copy(call->binder, &input, &part);
    }
    return SARD_OK;
}

// Fills the padding at one end of an axis from what lies inside it, from `first` to `end` - 1.
static void bind_border(Binder *binder, PadMode mode, const Operand *whole, int axis, int64_t first,
                        int64_t end, bool is_before) {
    int64_t size = is_before ? first : whole->tensor.dims[axis] - end;
    if (size == 0) return;
    const int64_t starts[][2] = {[PAD_REFLECT] = {end - 2, first + size},
                                 [PAD_EDGE] = {end - 1, first},
                                 [PAD_WRAP] = {first, end - size}};
    Operand source = operand_slice(whole, axis, starts[mode][is_before], size);
    source.tensor.strides[axis] *= mode == PAD_REFLECT ? -1 : mode == PAD_WRAP;
    Operand target = operand_slice(whole, axis, is_before ? 0 : end, size);
    cpu_bind_copy(binder, &source, &target);
}

// Each axis takes in the borders of those before it.
static void bind_borders(const BindCall *call, const int64_t *before, const Tensor *inside) {
    PadMode mode = ((const Pad *)call->attributes)->mode;
    for (int axis = 0; axis < inside->rank; axis++) {
        Operand whole = call->outputs[0];
        for (int later = axis + 1; later < inside->rank; later++)
            whole = operand_slice(&whole, later, maximum(before[later], 0), inside->dims[later]);
        int64_t first = maximum(before[axis], 0);
        bind_border(call->binder, mode, &whole, axis, first, first + inside->dims[axis], true);
        bind_border(call->binder, mode, &whole, axis, first, first + inside->dims[axis], false);
    }
}

// Whether nothing is cropped, and no mirrored or wrapped border is so wide that it repeats.
static bool has_simple_borders(PadMode mode, const Tensor *data, const int64_t *before,
                               const int64_t *after) {
    for (int axis = 0; axis < data->rank; axis++)
        if (minimum(before[axis], after[axis]) < 0 ||
            (mode == PAD_EDGE ? 0 : maximum(before[axis], after[axis])) >= data->dims[axis])
            return false;
    return true;
}

static Status bind_pad(const BindCall *call, Error *error) {
    Tensor inputs[PAD_AXES + 1];
    for (int i = 0; i <= PAD_AXES; i++) inputs[i] = call->inputs[i].tensor;
    int64_t before[MAX_RANK], after[MAX_RANK];
    pad_amounts(inputs, before, after);
    PadMode mode = ((const Pad *)call->attributes)->mode;
    bool is_constant = mode == PAD_CONSTANT;
    if (!is_constant && !has_simple_borders(mode, &inputs[PAD_DATA], before, after))
        return binder_use_reference(call, error);
    Operand *output = &call->outputs[0];
    binder_allocate(call->binder, output, order_with_last(&inputs[PAD_DATA], 0).axes);
    Operand source = call->inputs[PAD_DATA], target = *output;
    for (int axis = 0; axis < output->tensor.rank; axis++) {
        int64_t kept =
            inputs[PAD_DATA].dims[axis] + minimum(before[axis], 0) + minimum(after[axis], 0);
        source = operand_slice(&source, axis, maximum(-before[axis], 0), maximum(kept, 0));
        target = operand_slice(&target, axis, maximum(before[axis], 0), maximum(kept, 0));
    }
    const Operand *value = &call->inputs[PAD_VALUE];
    if (is_constant && target.tensor.count < output->tensor.count)
        cpu_bind_fill(call->binder, value->tensor.count ? value : NULL, output);
    cpu_bind_copy(call->binder, &source, &target);
    if (!is_constant) bind_borders(call, before, &target.tensor);
    return SARD_OK;
}

// Each axis is split into its repeats and itself, and the input is broadcast over the repeats.
static Status bind_tile(const BindCall *call, Error *error) {
    Operand source = call->inputs[0], *output = &call->outputs[0];
    if (2 * source.tensor.rank > MAX_RANK) return binder_use_reference(call, error);
    binder_allocate(call->binder, output, NULL);
    Operand target = *output;
    for (int axis = output->tensor.rank - 1; axis >= 0; axis--) {
        int repeats = 2 * axis, own = repeats + 1;
        source.tensor.dims[own] = source.tensor.dims[axis];
        source.tensor.strides[own] = source.tensor.strides[axis];
        source.tensor.dims[repeats] = output->tensor.dims[axis] / source.tensor.dims[own];
        source.tensor.strides[repeats] = 0;
    }
    source.tensor.rank *= 2;
    source.tensor.count = output->tensor.count;
    tensor_reshape(&target.tensor, source.tensor.rank, source.tensor.dims);
    cpu_bind_copy(call->binder, &source, &target);
    return SARD_OK;
}

static Status bind_constant_of_shape(const BindCall *call, Error *error) {
    const Datum *value = ((const ConstantOfShape *)call->attributes)->value;
    (void)error;
    Operand element = {0};
    if (value) element = binder_known(call->binder, &value->tensor);
    binder_allocate(call->binder, &call->outputs[0], NULL);
    cpu_bind_fill(call->binder, &element, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_movement[] = {
    {"Concat", cpu_accepts_elements, prepare_concat, {bind_concat}},
    {"Pad", cpu_accepts_elements, NULL, {bind_pad}},
    {"Tile", cpu_accepts_elements, NULL, {bind_tile}},
    {"ConstantOfShape", cpu_accepts_elements, NULL, {bind_constant_of_shape}},
    {0},
};
