// ScatterElements and ScatterND. Exporters write an assignment or a sum by index with indices that
// are broadcast along the last axes, so each index may move a whole row.
#include "cpu/backend.h"
#include "ops/indexing.h"

#include <string.h>

typedef struct {
    const MapKernels *kernels;
    Function function; // What joins an update to the output. Identity replaces.
    Tensor indices;    // With one element or one tuple for each row.
    Tensor output;
    const char *updates;
    int axis;
    int64_t width, size; // A row's elements, and the bytes of each.
} Rows;

static inline void update_row(const Rows *rows, int64_t row, int64_t offset) {
    void *target = (char *)rows->output.data + offset * rows->size;
    const void *update = rows->updates + row * rows->width * rows->size;
    size_t bytes = (size_t)(rows->width * rows->size);
    if (bytes == sizeof(float) && rows->function == FUNCTION_IDENTITY)
        memcpy(target, update, sizeof(float));
    else if (bytes == sizeof(float) && rows->function == FUNCTION_ADD)
        *(float *)target += *(const float *)update;
    else if (rows->function == FUNCTION_IDENTITY) memcpy(target, update, bytes);
    else map_pair(rows->kernels, rows->function, target, update, target, rows->width);
}

// Adds what an index along an axis of the output comes to. `position` names it in an error.
static inline Status add_index(const Rows *rows, int axis, int64_t at, int64_t position,
                               int64_t *offset, Error *error) {
    int64_t given = index_at(&rows->indices, at), size = rows->output.dims[axis];
    if (given < -size || given >= size) return index_check(given, position, size, error);
    *offset += (given < 0 ? given + size : given) * rows->output.strides[axis];
    return SARD_OK;
}

static Status run_elements(const void *arguments, const StepContext *context, Error *error) {
    (void)context;
    const Rows rows = *(const Rows *)arguments;
    int last = rows.indices.rank - 1;
    Tensor walk = rows.indices; // Through the output, apart from the indexed axis.
    for (int i = 0; i <= last; i++) walk.strides[i] = i == rows.axis ? 0 : rows.output.strides[i];
    for (int64_t row = 0; row < walk.count;) {
        int64_t at = tensor_offset(&rows.indices, row), start = tensor_offset(&walk, row);
        for (int64_t i = 0; i < walk.dims[last]; i++, row++) {
            int64_t offset = start + i * walk.strides[last];
            TRY(add_index(&rows, rows.axis, at + i * rows.indices.strides[last], row * rows.width,
                          &offset, error));
            update_row(&rows, row, offset);
        }
    }
    return SARD_OK;
}

static Status run_tuples(const void *arguments, const StepContext *context, Error *error) {
    (void)context;
    const Rows rows = *(const Rows *)arguments;
    for (int64_t row = 0, at = 0; at < rows.indices.count; row++) {
        int64_t offset = 0;
        for (int axis = 0; axis < rows.indices.dims[rows.indices.rank - 1]; axis++, at++)
            TRY(add_index(&rows, axis, at, at, &offset, error));
        update_row(&rows, row, offset);
    }
    return SARD_OK;
}

// A row is the output's axes from `row_axis` on.
static Rows *add_steps(const BindCall *call, StepFunction run, const Operand *indices,
                       int row_axis) {
    static const Function functions[] = {[SCATTER_REPLACE] = FUNCTION_IDENTITY,
                                         [SCATTER_ADD] = FUNCTION_ADD,
                                         [SCATTER_MUL] = FUNCTION_MUL,
                                         [SCATTER_MAX] = FUNCTION_MAX,
                                         [SCATTER_MIN] = FUNCTION_MIN};
    Binder *binder = call->binder;
    Operand updates = binder_arrange(binder, &call->inputs[2], NULL), *output = &call->outputs[0];
    binder_allocate(binder, output, NULL);
    cpu_bind_copy(binder, &call->inputs[0], output);

    Rows *rows = BINDER_STEP(binder, "scatter", run, Rows);
    *rows = (Rows){.kernels = cpu_of(call)->kernels->map,
                   .function = functions[((const Scatter *)call->attributes)->reduction],
                   .indices = indices->tensor,
                   .output = output->tensor,
                   .width = count_from(&output->tensor, row_axis),
                   .size = (int64_t)element_size(output->tensor.type)};
    binder_link(binder, (void *)&rows->indices.data, indices);
    binder_link(binder, (void *)&rows->updates, &updates);
    binder_link(binder, (void *)&rows->output.data, output);
    return rows;
}

static Status bind_elements(const BindCall *call, Error *error) {
    const Tensor *output = &call->outputs[0].tensor;
    Operand rows = call->inputs[1];
    Tensor *indices = &rows.tensor;
    if (indices->count == 0) return binder_use_reference(call, error);
    int axis = axis_wrap(((const Scatter *)call->attributes)->axis, indices->rank);
    for (int last = indices->rank - 1; last > axis; last--, indices->rank--)
        if (indices->dims[last] != output->dims[last] ||
            (indices->dims[last] > 1 && indices->strides[last] != 0))
            break;
    indices->count = count_from(indices, 0);
    add_steps(call, run_elements, &rows, indices->rank)->axis = axis;
    return SARD_OK;
}

static Status bind_tuples(const BindCall *call, Error *error) {
    if (call->inputs[1].tensor.count == 0) return binder_use_reference(call, error);
    Operand tuples = binder_arrange(call->binder, &call->inputs[1], NULL);
    add_steps(call, run_tuples, &tuples, (int)tuples.tensor.dims[tuples.tensor.rank - 1]);
    return SARD_OK;
}

static bool accepts(const Node *node) {
    ScatterReduction reduction = ((const Scatter *)node->attributes)->reduction;
    if (reduction == SCATTER_REPLACE) return cpu_accepts_elements(node);
    return reduction != SCATTER_MEAN && cpu_accepts_floats(node);
}

const CpuOperator cpu_scatter[] = {
    {"ScatterElements", accepts, NULL, {bind_elements}},
    {"ScatterND", accepts, NULL, {bind_tuples}},
    {0},
};
