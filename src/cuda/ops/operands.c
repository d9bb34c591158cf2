#include "cuda/ops/operands.h"

#include "plan/plan.h"

enum { VECTOR_BYTES = DEVICE_ALIGNMENT, MOST_COALESCED = 16 };

static bool leaves_graph(const Value *value) {
    for (const Use *use = value ? value->uses : NULL; use; use = use->next)
        if (!use->node->entry) return true;
    return false;
}

Operand *cuda_allocate(const BindCall *call, int output, const int *order) {
    Operand *operand = &call->outputs[output];
    if (is_present(operand))
        binder_allocate(call->binder, operand,
                        order && leaves_graph(call->node->outputs[output]) ? NULL : order);
    return operand;
}

Operand *cuda_allocate_like(const BindCall *call, int output, const Tensor *model) {
    int order[MAX_RANK];
    tensor_get_order(model, order);
    return cuda_allocate(call, output, order);
}

Operand cuda_temporary(Binder *binder, ElementType type, const Tensor *like, const int *order) {
    Operand operand = binder_temporary(binder, type, like->rank, like->dims);
    tensor_set_order(&operand.tensor, order);
    return operand;
}

static Operand copy_as(Binder *binder, const Operand *operand, ElementType type, const int *order) {
    Operand copy = cuda_temporary(binder, type, &operand->tensor, order);
    cuda_bind_copy(binder, operand, &copy);
    return copy;
}

// What is only repeated along an axis is copied once.
static Operand copy_in_own_order(Binder *binder, const Operand *operand, ElementType type) {
    Operand distinct = *operand;
    for (int i = 0; i < distinct.tensor.rank; i++)
        if (distinct.tensor.strides[i] == 0 && distinct.tensor.count > 0)
            distinct = operand_part(&distinct, i, 0, 1);
    int order[MAX_RANK];
    tensor_get_order(&distinct.tensor, order);
    Operand copy = copy_as(binder, &distinct, type, order);
    return operand_broadcast(&copy, operand->tensor.rank, operand->tensor.dims);
}

Operand cuda_convert(Binder *binder, const Operand *operand, ElementType type) {
    if (!is_present(operand) || operand->tensor.type == type) return *operand;
    return copy_in_own_order(binder, operand, type);
}

// Every region starts aligned, those of a segment's entries and exits too.
static bool starts_aligned(const Operand *operand) {
    return operand->offset * (int64_t)element_size(operand->tensor.type) % VECTOR_BYTES == 0;
}

Operand cuda_arrange(Binder *binder, const Operand *operand, ElementType type, const int *order) {
    if (!is_present(operand)) return *operand;
    if (operand->tensor.type != type || !starts_aligned(operand))
        return copy_as(binder, operand, type, order);
    return binder_arrange(binder, operand, order);
}

Operand cuda_settle(Binder *binder, const Operand *operand) {
    if (!is_present(operand)) return *operand;
    bool stays =
        operand->region->kind == REGION_WORKSPACE || operand->region->device ||
        (operand->region->kind == REGION_EXTERNAL && binder_cuda(binder)->options.asynchronous);
    return stays && starts_aligned(operand)
               ? *operand
               : copy_in_own_order(binder, operand, operand->tensor.type);
}

bool cuda_has_aligned_rows(const Operand *operand) {
    const Tensor *tensor = &operand->tensor;
    int last = tensor->rank - 1;
    for (int i = 0; i < last; i++)
        if (tensor->dims[i] > 1 &&
            tensor->strides[i] * (int64_t)element_size(tensor->type) % VECTOR_BYTES)
            return false;
    return starts_aligned(operand) && (tensor->dims[last] == 1 || tensor->strides[last] == 1);
}

bool cuda_is_constant(const Operand *operand) { return operand->region->kind == REGION_FIXED; }

Operand operand_broadcast(const Operand *operand, int rank, const int64_t *dims) {
    Operand result = *operand;
    if (is_present(operand)) tensor_broadcast(&result.tensor, rank, dims);
    return result;
}

Operand operand_part(const Operand *operand, int axis, int64_t start, int64_t length) {
    Operand slice = *operand;
    if (!is_present(operand)) return slice;
    slice.offset += start * slice.tensor.strides[axis];
    slice.tensor.dims[axis] = length;
    slice.tensor.count = count_from(&slice.tensor, 0);
    slice.tensor.data = NULL;
    return slice;
}

void operand_insert_axis(Operand *operand, int axis, int64_t size, int64_t stride) {
    Tensor *tensor = &operand->tensor;
    if (!is_present(operand)) return;
    for (int i = tensor->rank++; i > axis; i--) {
        tensor->dims[i] = tensor->dims[i - 1];
        tensor->strides[i] = tensor->strides[i - 1];
    }
    tensor->dims[axis] = size;
    tensor->strides[axis] = stride;
    tensor->count = count_from(tensor, 0);
}

void operand_move_axis_last(Operand *operand, int axis) {
    int permutation[MAX_RANK], rank = operand->tensor.rank;
    if (!is_present(operand)) return;
    for (int i = 0; i < rank; i++) permutation[i] = i == rank - 1 ? axis : i + (i >= axis);
    tensor_permute(&operand->tensor, permutation);
}

void operand_reverse(Operand *operand, int axis) {
    Tensor *tensor = &operand->tensor;
    operand->offset += (tensor->dims[axis] - 1) * tensor->strides[axis];
    tensor->strides[axis] *= -1;
    tensor->data = NULL;
}

void operand_remove_axis(Operand *operand, int axis) {
    operand_move_axis_last(operand, axis);
    operand->tensor.rank--;
    operand->tensor.count = count_from(&operand->tensor, 0);
}

Operand cuda_reshape(Binder *binder, const Operand *operand, int rank, const int64_t *dims) {
    Operand result = *operand;
    if (!is_present(operand) || tensor_reshape(&result.tensor, rank, dims)) return result;
    result = binder_arrange(binder, operand, NULL);
    tensor_reshape(&result.tensor, rank, dims);
    return result;
}

Operand cuda_dense_rows(Binder *binder, const Operand *operand, int64_t rows, int64_t columns) {
    Operand matrix = cuda_reshape(binder, operand, 2, (int64_t[]){rows, columns});
    bool is_dense = !is_present(operand) || columns == 1 || matrix.tensor.strides[1] == 1;
    return is_dense ? matrix : binder_arrange(binder, &matrix, NULL);
}

Extent extent_of(const Tensor *tensor, int first, int end) {
    Extent extent = {.count = count_between(tensor, first, end), .rank = end - first};
    for (int i = first; i < end; i++) extent.dims[i - first] = tensor->dims[i];
    return extent;
}

Extent operands_coalesce(Operand *operands, int count, int kept) {
    Tensor leading[MOST_COALESCED];
    int present = 0;
    for (int i = 0; i < count; i++) {
        if (!is_present(&operands[i])) continue;
        leading[present] = operands[i].tensor;
        leading[present++].rank -= kept;
    }
    tensors_coalesce(leading, present);
    for (int i = count - 1; i >= 0; i--) {
        if (!is_present(&operands[i])) continue;
        Tensor *merged = &leading[--present], *old = &operands[i].tensor;
        for (int axis = old->rank - kept; axis < old->rank; axis++) {
            merged->dims[merged->rank] = old->dims[axis];
            merged->strides[merged->rank++] = old->strides[axis];
        }
        *old = *merged;
    }
    return extent_of(&leading[0], 0, leading[0].rank - kept);
}

Mapping mapping_for(const Tensor *output, bool keeps_last_axis) {
    Tensor positions = *output;
    int64_t width = keeps_last_axis ? output->dims[output->rank - 1] : 0;
    if (width < LANES) width = 0;
    else positions.dims[output->rank - 1] = divide_up(width, LANES);
    return (Mapping){.extent = extent_of(&positions, 0, positions.rank), .width = width};
}

void cuda_link_mapping(Binder *binder, Mapping *mapping, const Operand *input,
                       const Operand *output) {
    cuda_link_strided(binder, &mapping->input, input);
    cuda_link_strided(binder, &mapping->output, output);
}

void channels_last(int rank, int *order) {
    for (int i = 0; i < rank; i++) order[i] = i == 0 ? 0 : i == rank - 1 ? 1 : i + 1;
}
