// ScatterElements whose indices are broadcast along the last axes, so that it moves whole rows.
// That is how exporters write an assignment or a sum by index.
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

static Status bind(const BindCall *call, Error *error) {
    const Scatter *scatter = call->attributes;
    Binder *binder = call->binder;
    Operand *output = &call->outputs[0];
    Tensor indices = call->inputs[1].tensor;
    int axis = axis_wrap(scatter->axis, indices.rank);
    for (int last = indices.rank - 1; last > axis; last--, indices.rank--)
        if (indices.dims[last] != output->tensor.dims[last] ||
            (indices.dims[last] > 1 && indices.strides[last] != 0))
            break;
    if (indices.count == 0 || count_from(&output->tensor, indices.rank) == 1 ||
        !tensor_same_dims(&call->inputs[1].tensor, &call->inputs[2].tensor))
        return binder_use_reference(call, error);
    Operand updates = binder_arrange(binder, &call->inputs[2], NULL);
    binder_allocate(binder, output, NULL);
    cpu_bind_copy(binder, &call->inputs[0], output);

    Rows *rows = BINDER_STEP(binder, "scatter", run, Rows);
    *rows = (Rows){.kernels = cpu_of(call)->kernels->map,
                   .indices = indices,
                   .output = output->tensor,
                   .axis = axis,
                   .width = count_from(&output->tensor, indices.rank),
                   .adds = scatter->reduction == SCATTER_ADD};
    binder_link(binder, (void *)&rows->indices.data, &call->inputs[1]);
    binder_link(binder, (void *)&rows->updates, &updates);
    binder_link(binder, (void *)&rows->output.data, output);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    ScatterReduction reduction = ((const Scatter *)node->attributes)->reduction;
    return cpu_accepts_floats(node) && (reduction == SCATTER_REPLACE || reduction == SCATTER_ADD);
}

const CpuOperator cpu_scatter[] = {{"ScatterElements", accepts, NULL, {bind}}, {0}};
