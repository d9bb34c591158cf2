// The bias, residual and activation that are fused into a MatMul or Conv: see gemm.h.
#include "cpu/gemm.h"

enum { BIAS = 2, RESIDUAL = 3 };

static bool is_read_by_rows(const Value *value) {
    for (const Use *use = value->uses; use; use = use->next)
        if ((!node_is(use->node, "MatMul") && !node_is(use->node, "Conv")) ||
            use->node->inputs[1] == value)
            return false;
    return true;
}

static void allocate_product(const BindCall *call, Ending *ending, const Order *order) {
    Tensor *tensor = &ending->product.tensor;
    int axis = order->axes[tensor->rank - 1];
    int64_t columns = tensor->dims[axis];
    if (tensor->count > columns && !ending->apart && is_read_by_rows(call->node->outputs[0]))
        tensor->dims[axis] = gemm_spaced(columns);
    tensor->count = count_from(tensor, 0);
    binder_allocate(call->binder, &ending->product, order->axes);
    ending->product = operand_slice(&ending->product, axis, 0, columns);
}

Ending ending_begin(const BindCall *call, const Tensor *product, const Order *order,
                    const Formula *activation) {
    Operand *output = &call->outputs[0];
    const MapKernels *map = cpu_of(call)->kernels->map;
    Ending ending = {.product = {.tensor = *product},
                     .bias = binder_arrange(call->binder, &call->inputs[BIAS], NULL),
                     .apart = product->count != output->tensor.count ||
                              !map->functions[activation->function]};
    // A Concat may have offered the output its place.
    if (output->region && !ending.apart && tensor_same_dims(product, &output->tensor))
        ending.product = *output;
    else allocate_product(call, &ending, order);
    arrange_rows(call->binder, &ending.product, order, 1, &ending.product_stride);
    if (ending.apart) return ending;

    ending.activation = *activation;
    Tensor result = output->tensor;
    *output = ending.product;
    tensor_reshape(&output->tensor, result.rank, result.dims); // Only axes of size one differ.
    ending.residual = call->inputs[RESIDUAL];
    if (!tensor_is_present(&ending.residual.tensor)) return ending;
    ending.residual.tensor.data = NULL;
    tensor_broadcast(&ending.residual.tensor, result.rank, result.dims);
    tensor_reshape(&ending.residual.tensor, product->rank, product->dims);
    ending.residual =
        arrange_rows(call->binder, &ending.residual, order, 1, &ending.residual_stride);
    return ending;
}

void ending_finish(const BindCall *call, const Ending *ending, const Formula *activation,
                   Epilogue *epilogue, float **output) {
    epilogue->activation = ending->activation;
    epilogue->residual_stride = ending->residual_stride;
    binder_link(call->binder, (void *)&epilogue->bias, &ending->bias);
    binder_link(call->binder, (void *)&epilogue->residual, &ending->residual);
    binder_link(call->binder, (void *)output, &ending->product);
    if (!ending->apart) return;

    Operand inputs[] = {ending->product, call->inputs[RESIDUAL]};
    bool adds = tensor_is_present(&inputs[1].tensor);
    const Instruction chain[] = {{{.function = FUNCTION_ADD}, SARD_FLOAT32, {0, 1}},
                                 {*activation, SARD_FLOAT32, {adds ? 2 : 0}}};
    cpu_bind_pointwise(call->binder, chain + !adds, 1 + adds, inputs, 1 + adds, &call->outputs[0]);
}
