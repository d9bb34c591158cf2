// Gathering and scattering. Each operator only says how its operands run along the values' axes.
#include "ops/indexing.h"

#include "cuda/ops/operands.h"
#include "plan/plan.h"

// `values` is what is gathered, or the updates. The other two have been given its dimensions.
typedef struct {
    Operand values, data, indices;
    int components;
    int64_t component_stride, sizes[MAX_RANK], strides[MAX_RANK];
} Indexed;

static Indexed start_indexed(const Operand *values, const Operand *data, const Operand *indices,
                             int first_axis, int components) {
    Indexed indexed = {*values, *data, *indices, .components = components};
    for (int i = 0; i < components; i++) {
        indexed.sizes[i] = data->tensor.dims[first_axis + i];
        indexed.strides[i] = data->tensor.strides[first_axis + i];
    }
    const Tensor *shape = &values->tensor;
    indexed.data.tensor = indexed.indices.tensor = *shape;
    indexed.data.tensor.type = data->tensor.type;
    indexed.indices.tensor.type = indices->tensor.type;
    return indexed;
}

static Indexed by_elements(const Operand *values, const Operand *data, const Operand *indices,
                           int64_t given_axis) {
    int axis = axis_wrap(given_axis, data->tensor.rank);
    Indexed indexed = start_indexed(values, data, indices, axis, 1);
    for (int i = 0; i < values->tensor.rank; i++) {
        indexed.data.tensor.strides[i] = i == axis ? 0 : data->tensor.strides[i];
        indexed.indices.tensor.strides[i] = indices->tensor.strides[i];
    }
    return indexed;
}

// The values' axes are the data's before `first`, the indices' up to `end`, and the data's rest.
static void set_data_strides(Indexed *indexed, const Tensor *data, int first, int end) {
    int rank = indexed->values.tensor.rank;
    for (int i = 0; i < rank; i++)
        indexed->data.tensor.strides[i] = i < first ? data->strides[i]
                                          : i < end ? 0
                                                    : data->strides[data->rank - rank + i];
}

static Indexed by_slices(const Operand *values, const Operand *data, const Operand *indices,
                         int64_t given_axis) {
    int axis = axis_wrap(given_axis, data->tensor.rank), end = axis + indices->tensor.rank;
    Indexed indexed = start_indexed(values, data, indices, axis, 1);
    set_data_strides(&indexed, &data->tensor, axis, end);
    for (int i = 0; i < values->tensor.rank; i++)
        indexed.indices.tensor.strides[i] =
            i >= axis && i < end ? indices->tensor.strides[i - axis] : 0;
    return indexed;
}

static Indexed by_tuples(const Operand *values, const Operand *data, const Operand *indices,
                         int batch_axes) {
    int last = indices->tensor.rank - 1;
    Indexed indexed =
        start_indexed(values, data, indices, batch_axes, (int)indices->tensor.dims[last]);
    indexed.component_stride = indices->tensor.strides[last];
    set_data_strides(&indexed, &data->tensor, batch_axes, last);
    for (int i = 0; i < values->tensor.rank; i++) {
        indexed.indices.tensor.strides[i] = i < last ? indices->tensor.strides[i] : 0;
        if (i < batch_axes && data->tensor.dims[i] == 1) indexed.data.tensor.strides[i] = 0;
    }
    return indexed;
}

// Gathers whole rows, as an embedding does, 16 bytes at a time.
static bool widen_elements(Indexed *indexed) {
    Operand *moved[] = {&indexed->values, &indexed->data};
    Tensor *indices = &indexed->indices.tensor;
    int last = indices->rank - 1;
    int64_t each = DEVICE_ALIGNMENT / (int64_t)element_size(moved[0]->tensor.type);
    bool fits = last >= 0 && moved[0]->tensor.type == moved[1]->tensor.type &&
                indices->strides[last] == 0 && indices->dims[last] % each == 0 &&
                cuda_has_aligned_rows(moved[0]) && cuda_has_aligned_rows(moved[1]);
    for (int i = 0; i < indexed->components; i++) fits &= indexed->strides[i] % each == 0;
    if (!fits) return false;
    indices->dims[last] /= each;
    for (int i = 0; i < indexed->components; i++) indexed->strides[i] /= each;
    for (size_t i = 0; i < COUNT_OF(moved); i++) {
        Tensor *tensor = &moved[i]->tensor;
        tensor->type = SARD_COMPLEX128;
        tensor->count /= each;
        tensor->dims[last] /= each;
        moved[i]->offset /= each;
        for (int axis = 0; axis < last; axis++) tensor->strides[axis] /= each;
    }
    return true;
}

static void bind_indexed(Binder *binder, const char *function, const Indexed *indexed,
                         const char *first_type, const char *last_type) {
    Operand operands[] = {indexed->values, indexed->data, indexed->indices};
    if (indexed->values.tensor.count == 0) return;
    Extent extent = operands_coalesce(operands, COUNT_OF(operands), 0);
    DeviceCode code = {"indexing.cuh", function, .checks = true};
    IndexArguments *arguments =
        CUDA_LAUNCH(binder, &code, cuda_each(binder, extent.count), IndexArguments, "%s, %s, %s",
                    first_type, type_of(&indexed->indices), last_type);
    *arguments = (IndexArguments){.extent = extent,
                                  .components = indexed->components,
                                  .component_stride = indexed->component_stride};
    for (int i = 0; i < indexed->components; i++) {
        arguments->sizes[i] = indexed->sizes[i];
        arguments->strides[i] = indexed->strides[i];
    }
    cuda_link_strided(binder, &arguments->values, &operands[0]);
    cuda_link_strided(binder, &arguments->data, &operands[1]);
    cuda_link_strided(binder, &arguments->indices, &operands[2]);
}

static void gather_indexed(Binder *binder, Indexed *indexed) {
    if (widen_elements(indexed)) bind_indexed(binder, "gather", indexed, "uint4", "uint4");
    else
        bind_indexed(binder, "gather", indexed, type_of(&indexed->data), type_of(&indexed->values));
}

Operand cuda_bind_slice_read(Binder *binder, const Operand *whole, int axis, const Operand *index) {
    Operand slice = *whole;
    operand_remove_axis(&slice, axis);
    slice = cuda_temporary(binder, slice.tensor.type, &slice.tensor, NULL);
    Indexed indexed = by_slices(&slice, whole, index, axis);
    gather_indexed(binder, &indexed);
    return slice;
}

void cuda_bind_slice_write(Binder *binder, const Operand *whole, int axis, const Operand *index,
                           const Operand *slice) {
    Indexed indexed = by_slices(slice, whole, index, axis);
    bind_indexed(binder, "scatter", &indexed, type_of(whole), "absent");
}

static Status bind_gather(const BindCall *call, Error *error) {
    (void)error;
    const Operand *output = cuda_allocate(call, 0, NULL), *data = &call->inputs[0],
                  *indices = &call->inputs[1];
    Indexed indexed;
    if (node_is(call->node, "GatherND"))
        indexed =
            by_tuples(output, data, indices, (int)((const GatherND *)call->attributes)->batch_dims);
    else if (node_is(call->node, "Gather"))
        indexed = by_slices(output, data, indices, ((const Gather *)call->attributes)->axis);
    else indexed = by_elements(output, data, indices, ((const Gather *)call->attributes)->axis);
    gather_indexed(call->binder, &indexed);
    return SARD_OK;
}

static bool accepts_scatter(const Node *node) {
    return ((const Scatter *)node->attributes)->reduction != SCATTER_MEAN;
}

// A product's result that nothing else reads can be changed where it lies.
static bool may_overwrite_data(const BindCall *call) {
    const Value *data = call->node->inputs[0];
    return data->use_count == 1 && node_is(data->producer, "MatMul") &&
           call->inputs[0].region->kind == REGION_WORKSPACE;
}

static Status bind_scatter(const BindCall *call, Error *error) {
    (void)error;
    static const char *const combinations[] = {[SCATTER_REPLACE] = "absent",
                                               [SCATTER_ADD] = "function::Add",
                                               [SCATTER_MUL] = "function::Mul",
                                               [SCATTER_MAX] = "function::Max",
                                               [SCATTER_MIN] = "function::Min"};
    const Scatter *scatter = call->attributes;
    const Operand *output = call->outputs, *indices = &call->inputs[1], *updates = &call->inputs[2];
    if (may_overwrite_data(call)) call->outputs[0] = call->inputs[0];
    else cuda_bind_copy(call->binder, &call->inputs[0], cuda_allocate(call, 0, NULL));
    Indexed indexed = node_is(call->node, "ScatterND")
                          ? by_tuples(updates, output, indices, 0)
                          : by_elements(updates, output, indices, scatter->axis);
    bind_indexed(call->binder, "scatter", &indexed, type_of(output),
                 combinations[scatter->reduction]);
    return SARD_OK;
}

const GpuOperator gpu_indexing_operators[] = {
    {BINDS(bind_gather), .name = "Gather", .types = TYPES_KEEP_RANGE},
    {BINDS(bind_gather), .name = "GatherElements", .types = TYPES_KEEP_RANGE},
    {BINDS(bind_gather), .name = "GatherND", .types = TYPES_KEEP_RANGE},
    {BINDS(bind_scatter), .name = "ScatterElements", .accepts = accepts_scatter},
    {BINDS(bind_scatter), .name = "ScatterND", .accepts = accepts_scatter},
    {.name = NULL},
};
