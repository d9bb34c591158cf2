// Scatters that move whole rows: ScatterElements whose indices are broadcast along the last axes,
// which is how exporters write an assignment or a sum by index, and ScatterND along one axis.
#include "cpu/backend.h"
#include "ops/indexing.h"

#include <string.h>

typedef struct {
    const MapKernels *kernels;
    Tensor indices; // With one element for each row.
    Tensor output;
    const char *updates;
    int axis;
    int64_t width;
    bool adds;
} Rows;

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)context;
    const Rows *rows = arguments;
    const Tensor *indices = &rows->indices, *output = &rows->output;
    size_t size = element_size(output->type), row_size = (size_t)rows->width * size;
    const char *update = rows->updates;
    int64_t at[MAX_RANK] = {0};
    do {
        int64_t position = 0, offset = 0, index;
        for (int i = 0; i < indices->rank; i++) {
            position += at[i] * indices->strides[i];
            if (i != rows->axis) offset += at[i] * output->strides[i];
        }
        TRY(index_read(indices, position, output->dims[rows->axis], &index, error));
        void *target =
            (char *)output->data + (size_t)(offset + index * output->strides[rows->axis]) * size;
        if (rows->adds)
            map_pair(rows->kernels, FUNCTION_ADD, target, (const float *)update, target,
                     rows->width);
        else memcpy(target, update, row_size);
        update += row_size;
    } while (index_next(at, indices->dims, indices->rank));
    return SARD_OK;
}

// `indices` has one element for each row.
static void add_steps(const BindCall *call, const Operand *indices, int axis) {
    Binder *binder = call->binder;
    Operand updates = binder_arrange(binder, &call->inputs[2], NULL), *output = &call->outputs[0];
    binder_allocate(binder, output, NULL);
    cpu_bind_copy(binder, &call->inputs[0], output);

    Rows *rows = BINDER_STEP(binder, "scatter", run, Rows);
    *rows = (Rows){.kernels = cpu_of(call)->kernels->map,
                   .indices = indices->tensor,
                   .output = output->tensor,
                   .axis = axis,
                   .width = count_from(&output->tensor, indices->tensor.rank),
                   .adds = ((const Scatter *)call->attributes)->reduction == SCATTER_ADD};
    binder_link(binder, (void *)&rows->indices.data, indices);
    binder_link(binder, (void *)&rows->updates, &updates);
    binder_link(binder, (void *)&rows->output.data, output);
}

static Status bind_elements(const BindCall *call, Error *error) {
    const Tensor *output = &call->outputs[0].tensor;
    Operand rows = call->inputs[1];
    Tensor *indices = &rows.tensor;
    int axis = axis_wrap(((const Scatter *)call->attributes)->axis, indices->rank);
    for (int last = indices->rank - 1; last > axis; last--, indices->rank--)
        if (indices->dims[last] != output->dims[last] ||
            (indices->dims[last] > 1 && indices->strides[last] != 0))
            break;
    if (indices->count == 0 || count_from(output, indices->rank) == 1 ||
        !tensor_same_dims(&call->inputs[1].tensor, &call->inputs[2].tensor))
        return binder_use_reference(call, error);
    add_steps(call, &rows, axis);
    return SARD_OK;
}

static Status bind_nd(const BindCall *call, Error *error) {
    const Tensor *indices = &call->inputs[1].tensor;
    if (indices->count == 0 || indices->dims[indices->rank - 1] != 1)
        return binder_use_reference(call, error);
    Operand rows = binder_arrange(call->binder, &call->inputs[1], NULL);
    tensor_reshape(&rows.tensor, 1, &indices->count);
    add_steps(call, &rows, 0);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    ScatterReduction reduction = ((const Scatter *)node->attributes)->reduction;
    return cpu_accepts_floats(node) && (reduction == SCATTER_REPLACE || reduction == SCATTER_ADD);
}

const CpuOperator cpu_scatter[] = {
    {"ScatterElements", accepts, NULL, {bind_elements}},
    {"ScatterND", accepts, NULL, {bind_nd}},
    {0},
};
