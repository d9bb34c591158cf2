// Operators that only move elements: they keep their input's layout where they can.
#include "ops/movement.h"

#include "cpu/backend.h"
#include "ops/indexing.h"

#include <string.h>

static bool accepts_any(const Node *node) { return node->outputs[0]->shape.type != SARD_STRING; }

static Status bind_concat(const BindCall *call, Error *error) {
    (void)error;
    Operand *output = &call->outputs[0];
    int axis = axis_wrap(((const Concat *)call->attributes)->axis, output->tensor.rank);
    const Tensor *largest = &call->inputs[0].tensor;
    for (int i = 1; i < call->input_count; i++)
        if (call->inputs[i].tensor.count > largest->count) largest = &call->inputs[i].tensor;
    bool is_result = cpu_is_result(call->node->outputs[0]);
    binder_allocate(call->binder, output, is_result ? NULL : order_with_last(largest, 0).axes);
    int64_t start = 0;
    for (int i = 0; i < call->input_count; i++) {
        const Operand *input = &call->inputs[i];
        if (input->tensor.count == 0) continue;
        Operand part = operand_slice(output, axis, start, input->tensor.dims[axis]);
        cpu_bind_copy(call->binder, input, &part);
        start += input->tensor.dims[axis];
    }
    return SARD_OK;
}

static bool accepts_pad(const Node *node) {
    return accepts_any(node) && ((const Pad *)node->attributes)->mode == PAD_CONSTANT;
}

static Status bind_pad(const BindCall *call, Error *error) {
    (void)error;
    Tensor inputs[PAD_AXES + 1];
    for (int i = 0; i <= PAD_AXES; i++) inputs[i] = call->inputs[i].tensor;
    int64_t before[MAX_RANK], after[MAX_RANK];
    pad_amounts(inputs, before, after);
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
    if (target.tensor.count < output->tensor.count)
        cpu_bind_fill(call->binder, value->tensor.count ? value : NULL, output);
    cpu_bind_copy(call->binder, &source, &target);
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

// ---- Gather ----

// The data is [outer, size, row], and the output [outer, indices, row].
typedef struct {
    const char *data;
    Tensor indices;
    char *output;
    int64_t outer, size, row_bytes;
} GatherRows;

static void gather_share(const void *arguments, Share share) {
    const GatherRows *step = arguments;
    const Tensor *indices = &step->indices;
    int64_t outer = share.first / indices->count, position = share.first % indices->count;
    for (int64_t row = share.first; row < share.end; row++) {
        int64_t index = indices->type == SARD_INT64 ? ((const int64_t *)indices->data)[position]
                                                    : ((const int32_t *)indices->data)[position];
        // Checked before, but the caller's memory is read again here.
        index = clamp(index < 0 ? index + step->size : index, 0, step->size - 1);
        const char *source = step->data + (outer * step->size + index) * step->row_bytes;
        char *target = step->output + row * step->row_bytes;
        if (step->row_bytes == sizeof(float)) memcpy(target, source, sizeof(float));
        else memcpy(target, source, (size_t)step->row_bytes);
        if (++position == indices->count) position = 0, outer++;
    }
}

static Status run_gather(const void *arguments, const StepContext *context, Error *error) {
    const GatherRows *step = arguments;
    for (int64_t i = 0, index; i < step->indices.count; i++)
        TRY(index_read(&step->indices, i, step->size, &index, error));
    cpu_parallel(context, step->outer * step->indices.count, 8 + step->row_bytes / 4, gather_share,
                 step);
    return SARD_OK;
}

static Status bind_gather(const BindCall *call, Error *error) {
    (void)error;
    Operand data = binder_arrange(call->binder, &call->inputs[0], NULL);
    Operand indices = binder_arrange(call->binder, &call->inputs[1], NULL);
    int axis = axis_wrap(((const Gather *)call->attributes)->axis, data.tensor.rank);
    binder_allocate(call->binder, &call->outputs[0], NULL);
    GatherRows *step = BINDER_STEP(call->binder, "gather", run_gather, GatherRows);
    *step = (GatherRows){.indices = indices.tensor,
                         .outer = count_before(&data.tensor, axis),
                         .size = data.tensor.dims[axis],
                         .row_bytes = count_from(&data.tensor, axis + 1) *
                                      (int64_t)element_size(data.tensor.type)};
    data.tensor.count = minimum(data.tensor.count, call->outputs[0].tensor.count); // What is read.
    binder_link(call->binder, (void *)&step->data, &data);
    binder_link(call->binder, (void *)&step->indices.data, &indices);
    binder_link(call->binder, (void *)&step->output, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_movement[] = {
    {"Concat", accepts_any, NULL, {bind_concat}},
    {"Pad", accepts_pad, NULL, {bind_pad}},
    {"Tile", accepts_any, NULL, {bind_tile}},
    {"ConstantOfShape", accepts_any, NULL, {bind_constant_of_shape}},
    {"Gather", accepts_any, NULL, {bind_gather}},
    {0},
};
