#include "ops/evaluate.h"

#include "ops/infer.h"

static bool needs_widening(const Tensor *tensor) {
    ElementType wide = element_infos[tensor->type].wide;
    return wide != SARD_UNDEFINED && wide != tensor->type;
}

static Tensor wide_twin(const Tensor *tensor, Arena *scratch) {
    Tensor wide = *tensor;
    if (!needs_widening(tensor)) return wide;
    wide.type = element_infos[tensor->type].wide;
    wide.data = arena_reserve(scratch, (size_t)wide.count, element_size(wide.type));
    return wide;
}

static void convert(const Tensor *source, const Tensor *target) {
    if (source->type != target->type)
        elements_convert(source->type, source->data, target->type, target->data,
                         (size_t)source->count);
}

Tensor tensor_widen(const Tensor *tensor, Arena *scratch) {
    Tensor wide = wide_twin(tensor, scratch);
    convert(tensor, &wide);
    return wide;
}

static Status run_widened(const RunCall *call, Error *error) {
    Tensor *inputs = ARENA_ARRAY(call->scratch, Tensor, (size_t)call->input_count);
    Tensor *outputs = ARENA_ARRAY(call->scratch, Tensor, (size_t)call->output_count);
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = tensor_widen(&call->inputs[i], call->scratch);
    for (int i = 0; i < call->output_count; i++)
        outputs[i] = wide_twin(&call->outputs[i], call->scratch);
    RunCall wide = *call;
    wide.inputs = inputs;
    wide.outputs = outputs;
    TRY(call->node->entry->reference(&wide, error));
    for (int i = 0; i < call->output_count; i++) convert(&outputs[i], &call->outputs[i]);
    return SARD_OK;
}

bool node_view(const RunCall *call, int output, View *view) {
    const Tensor *target = &call->outputs[output];
    view->tensor = call->inputs[0];
    view->tensor.data = NULL;
    view->offset = 0;
    if (!call->node->entry->view(call, output, view)) return false;
    view->tensor.rank = target->rank;
    view->tensor.count = target->count;
    for (int i = 0; i < target->rank; i++) view->tensor.dims[i] = target->dims[i];
    return true;
}

static void copy_views(const RunCall *call) {
    const Tensor *input = &call->inputs[0];
    View view = {0};
    for (int i = 0; i < call->output_count; i++) {
        if (call->outputs[i].count == 0 || !node_view(call, i, &view)) continue;
        view.tensor.data = (char *)input->data + view.offset * (int64_t)element_size(input->type);
        tensor_copy(&view.tensor, &call->outputs[i]);
    }
}

Status node_run_reference(const RunCall *call, Error *error) {
    const Operator *entry = call->node->entry;
    if (!tensors_have_elements(call->outputs, call->output_count)) return SARD_OK;
    if (entry->view) {
        copy_views(call);
        return SARD_OK;
    }
    return entry->flags & OPERATOR_WIDENS ? run_widened(call, error)
                                          : entry->reference(call, error);
}

bool tensors_have_elements(const Tensor *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i].count > 0) return true;
    return false;
}

static Status evaluate_plain(const DynamicCall *call, Error *error) {
    size_t count = (size_t)call->input_count + (size_t)call->output_count;
    Tensor *inputs = ARENA_ARRAY(call->scratch, Tensor, count);
    Tensor *outputs = inputs + call->input_count;
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i]) inputs[i] = call->inputs[i]->tensor;
    if (call->node->entry->flags & OPERATOR_READS_DIMS) inputs[0].data = NULL;
    TRY(node_resolve(call->node, inputs, outputs, ARENA_ARRAY(call->scratch, Shape, count), error));

    for (int i = 0; i < call->output_count; i++) {
        call->outputs[i] = NULL;
        if (!tensor_is_present(&outputs[i])) continue;
        call->outputs[i] = datum_like(call->scratch, &outputs[i], NULL);
        outputs[i].data = call->outputs[i]->tensor.data;
    }
    RunCall run = {call->node,        call->attributes,   inputs,       outputs,
                   call->input_count, call->output_count, call->scratch};
    TRY(node_run_reference(&run, error));
    for (int i = 0; i < call->output_count; i++)
        if (outputs[i].type == SARD_STRING) datum_own_strings(call->outputs[i]);
    return SARD_OK;
}

Status node_evaluate(const DynamicCall *call, Error *error) {
    const Operator *entry = call->node->entry;
    Datum **inputs = arena_copy(call->scratch, (const void *)call->inputs,
                                (size_t)call->input_count, sizeof(Datum *));
    for (int i = 0; i < call->input_count; i++) {
        if (!inputs[i] || entry->flags & OPERATOR_READS_DIMS) continue;
        datum_data(inputs[i]);
        if (!(entry->flags & OPERATOR_PASSES_VALUES))
            TRY(datum_place(call->scratch, inputs[i], NULL, &inputs[i], error));
    }
    DynamicCall placed = *call;
    placed.inputs = inputs;
    return entry->evaluate ? entry->evaluate(&placed, error) : evaluate_plain(&placed, error);
}
