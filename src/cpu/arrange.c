// Orders of axes, and getting operands into them.
#include "cpu/backend.h"

Order order_channels_last(int rank) {
    Order order = {{0}};
    for (int i = 1; i < rank; i++) order.axes[i] = i + 1 < rank ? i + 1 : 1;
    return order;
}

Order order_with_last(const Tensor *tensor, uint32_t last_axes) {
    Order own, order;
    tensor_get_order(tensor, own.axes);
    int count = 0;
    for (int i = 0; i < tensor->rank; i++)
        if (!(last_axes >> own.axes[i] & 1)) order.axes[count++] = own.axes[i];
    for (int axis = 0; axis < tensor->rank; axis++)
        if (last_axes >> axis & 1) order.axes[count++] = axis;
    return order;
}

// Whether the axes at places first to end - 1 of the order act as one, and if so its stride. With
// no axis that moves, the stride is left as it is.
static bool axes_are_one(const Tensor *tensor, const Order *order, int first, int end,
                         int64_t *stride) {
    int64_t span = 1;
    for (int i = end - 1; i >= first; i--) {
        int axis = order->axes[i];
        if (tensor->dims[axis] <= 1) continue;
        if (span == 1) *stride = tensor->strides[axis];
        else if (tensor->strides[axis] != *stride * span) return false;
        span *= tensor->dims[axis];
    }
    return true;
}

Operand arrange_rows(Binder *binder, const Operand *operand, const Order *order, int dense_axes,
                     int64_t *stride) {
    const Tensor *tensor = &operand->tensor;
    int split = tensor->rank - dense_axes;
    int64_t length = 1, step = 1;
    for (int i = split; i < tensor->rank; i++) length *= tensor->dims[order->axes[i]];
    *stride = length;
    if (axes_are_one(tensor, order, split, tensor->rank, &step) && step == 1 &&
        axes_are_one(tensor, order, 0, split, stride))
        return *operand;
    *stride = length;
    return binder_arrange(binder, operand, order->axes);
}

Operand arrange_dense_axis(Binder *binder, const Operand *operand, int axis) {
    const Tensor *tensor = &operand->tensor;
    if (tensor->dims[axis] <= 1 || tensor->strides[axis] == 1) return *operand;
    return binder_arrange(binder, operand, order_with_last(tensor, 1u << axis).axes);
}

Operand operand_slice(const Operand *operand, int axis, int64_t first, int64_t size) {
    Operand slice = *operand;
    slice.tensor.data = NULL;
    slice.tensor.dims[axis] = size;
    slice.tensor.count = count_from(&slice.tensor, 0);
    slice.offset += first * operand->tensor.strides[axis];
    return slice;
}

void allocate_reduced(Binder *binder, Operand *output, const Tensor *input, uint32_t axes,
                      const Order *order) {
    Tensor result = output->tensor;
    output->tensor.rank = input->rank;
    for (int i = 0; i < input->rank; i++)
        output->tensor.dims[i] = axes >> i & 1 ? 1 : input->dims[i];
    binder_allocate(binder, output, order->axes);
    tensor_reshape(&output->tensor, result.rank, result.dims);
}
