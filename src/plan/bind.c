// Binds a segment: walks its nodes with integer shapes, and turns each into a value that is known
// already, a view, or steps.
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "plan/binder.h"

// A result up to this size is worked out while binding if it can be, though no shape needs it.
enum { SMALL_RESULT = 64 };

typedef struct {
    Binder *binder;
    Operand *operands; // The segment's.
    // Room for one node.
    Operand *inputs;
    Tensor *tensors; // Its inputs, then its outputs.
    Shape *shapes;
} Walk;

static RunCall run_call(const Walk *walk, const Node *node) {
    return (RunCall){.node = node,
                     .attributes = node->attributes,
                     .inputs = walk->tensors,
                     .outputs = walk->tensors + node->input_count,
                     .input_count = node->input_count,
                     .output_count = node->output_count,
                     .scratch = walk->binder->scratch};
}

static bool is_known_now(const Item *item, const RunCall *call) {
    const Operator *entry = item->node->entry;
    if (item->decides) return true;
    if (entry->flags & OPERATOR_RANDOM || entry->evaluate) return false;
    if (entry->flags & OPERATOR_READS_DIMS) return true;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = &call->inputs[i];
        if (tensor_is_present(input) && (!input->data || input->count > SMALL_RESULT)) return false;
    }
    for (int i = 0; i < call->output_count; i++)
        if (call->outputs[i].count > SMALL_RESULT) return false;
    return true;
}

static Status evaluate_now(Walk *walk, const RunCall *call, Operand *outputs, Error *error) {
    Tensor *tensors = walk->tensors + call->input_count;
    for (int i = 0; i < call->output_count; i++) {
        if (!tensor_is_present(&tensors[i])) continue;
        tensors[i].data = arena_reserve(binder_arena(walk->binder), (size_t)tensors[i].count,
                                        element_size(tensors[i].type));
        outputs[i].tensor.data = tensors[i].data;
        binder_fix(walk->binder, &outputs[i]);
    }
    return node_run_reference(call, error);
}

static void bind_views(Walk *walk, const RunCall *call, Operand *outputs) {
    Operand *input = &walk->inputs[0];
    View view = {0};
    for (int i = 0; i < call->output_count; i++) {
        if (!tensor_is_present(&outputs[i].tensor)) continue;
        if (outputs[i].tensor.count == 0) {
            binder_allocate(walk->binder, &outputs[i], NULL);
            continue;
        }
        if (!node_view(call, i, &view)) {
            *input = binder_arrange(walk->binder, input, NULL);
            walk->tensors[0] = input->tensor;
            node_view(call, i, &view);
        }
        outputs[i] = (Operand){
            .tensor = view.tensor, .region = input->region, .offset = input->offset + view.offset};
        if (input->tensor.data && tensor_is_dense(&view.tensor))
            outputs[i].tensor.data =
                (char *)input->tensor.data + view.offset * (int64_t)element_size(view.tensor.type);
    }
}

static const BindCall *keep_for_later(const BindCall *call, Arena *scratch) {
    BindCall *kept = arena_copy(scratch, call, 1, sizeof *call);
    kept->inputs = arena_copy(scratch, call->inputs, (size_t)call->input_count, sizeof(Operand));
    kept->outputs = arena_copy(scratch, call->outputs, (size_t)call->output_count, sizeof(Operand));
    return kept;
}

static Status bind_steps(Walk *walk, const Item *item, Operand *outputs, Error *error) {
    const Node *node = item->node;
    BindCall call = {.binder = walk->binder,
                     .backend = walk->binder->backend,
                     .node = node,
                     .attributes = node->attributes,
                     .inputs = walk->inputs,
                     .outputs = outputs,
                     .input_count = node->input_count,
                     .output_count = node->output_count,
                     .subprograms = item->subprograms};
    if (!item->deferred) return binder_call_kernel(&call, error);
    outputs[0].deferred = keep_for_later(&call, walk->binder->scratch);
    return SARD_OK;
}

static Status bind_item(Walk *walk, const Item *item, Error *error) {
    static const Operand absent;
    const Node *node = walk->binder->node = item->node;
    for (int i = 0; i < node->input_count; i++) {
        walk->inputs[i] = item->inputs[i] == NO_OPERAND ? absent : walk->operands[item->inputs[i]];
        walk->tensors[i] = walk->inputs[i].tensor;
    }
    Operand *outputs = &walk->operands[item->first_output];
    if (node->subgraph_count) return bind_steps(walk, item, outputs, error);
    RunCall call = run_call(walk, node);
    TRY(node_resolve(node, call.inputs, walk->tensors + node->input_count, walk->shapes, error));

    for (int i = 0; i < node->output_count; i++) outputs[i] = (Operand){.tensor = call.outputs[i]};
    if (is_known_now(item, &call)) return evaluate_now(walk, &call, outputs, error);
    if (node->entry->view) {
        bind_views(walk, &call, outputs);
    } else if (tensors_have_elements(call.outputs, call.output_count)) {
        TRY(bind_steps(walk, item, outputs, error));
    } else {
        for (int i = 0; i < node->output_count; i++)
            binder_allocate(walk->binder, &outputs[i], NULL);
    }
    return walk->binder->status;
}

static Walk start_walk(Binder *binder, const Stage *stage) {
    Arena *scratch = binder->scratch;
    size_t widest = (size_t)stage->widest_node;
    return (Walk){.binder = binder,
                  .operands = arena_reserve(scratch, (size_t)stage->operand_count, sizeof(Operand)),
                  .inputs = arena_reserve(scratch, widest, sizeof(Operand)),
                  .tensors = arena_reserve(scratch, widest, sizeof(Tensor)),
                  .shapes = arena_reserve(scratch, widest, sizeof(Shape))};
}

static Status bind_items(Walk *walk, const Stage *stage, Error *error) {
    for (size_t i = 0; i < stage->constants.count; i++)
        walk->operands[stage->constants.items[i].operand] = stage->constants.items[i].value;
    for (size_t i = 0; i < stage->items.count; i++)
        if (bind_item(walk, &stage->items.items[i], error))
            return node_blame(stage->items.items[i].node, error);
    return SARD_OK;
}

static Status inline_segment(Binder *binder, const Stage *stage, Operand *slots, Error *error) {
    Walk walk = start_walk(binder, stage);
    for (size_t i = 0; i < stage->entries.count; i++) {
        const Entry *entry = &stage->entries.items[i];
        walk.operands[entry->operand] = slots[entry->source.slot];
        // The subgraph was compiled for inputs that only its kernels read.
        if (!entry->keyed) walk.operands[entry->operand].tensor.data = NULL;
    }
    TRY(bind_items(&walk, stage, error));
    for (size_t i = 0; i < stage->exits.count; i++)
        slots[stage->exits.items[i].slot] = walk.operands[stage->exits.items[i].operand];
    return SARD_OK;
}

Status binder_inline(const BindCall *call, int subgraph, const Operand *inputs, Operand *outputs,
                     Error *error) {
    Binder *binder = call->binder;
    const Program *program = call->subprograms[subgraph];
    if (program->stages.count > 1)
        return error_set(error, SARD_UNSUPPORTED, "its subgraph cannot run as one segment");
    Operand *slots = arena_reserve(binder->scratch, (size_t)program->slot_count, sizeof(Operand));
    for (size_t i = 0; i < program->graph->inputs.count; i++) slots[i] = inputs[i];
    // Its steps may be skipped or repeated, so it shares nothing with the graph around it.
    Derived *outer = binder->derived;
    binder->derived = NULL;
    Status status = program->stages.count
                        ? inline_segment(binder, program->stages.items[0], slots, error)
                        : SARD_OK;
    binder->node = call->node;
    binder->derived = outer;
    for (int i = 0; i < program->graph->sink.input_count && !status; i++) {
        Source source = program->outputs[i];
        outputs[i] =
            source.constant ? binder_known(binder, &source.constant->tensor) : slots[source.slot];
    }
    return status;
}

static void bind_entries(Walk *walk, const Stage *stage, Datum *const *entries) {
    Plan *plan = walk->binder->plan;
    plan->entries = arena_reserve(&plan->arena, stage->entries.count, sizeof(Tensor));
    for (size_t i = 0; i < stage->entries.count; i++) {
        const Tensor *given = &entries[i]->tensor;
        Operand *operand = &walk->operands[stage->entries.items[i].operand];
        *operand = (Operand){.tensor = *given};
        if (stage->entries.items[i].keyed) {
            operand->tensor.data = arena_copy(&plan->arena, given->data, tensor_bytes(given), 1);
            binder_fix(walk->binder, operand);
        } else {
            operand->tensor.data = NULL;
            operand->region = binder_add_region(walk->binder, REGION_EXTERNAL, 0);
            operand->region->place = i;
        }
        plan->entries[i] = operand->tensor;
    }
}

// Whether the operand's region can simply become the exit's memory. Between stages any order of
// axes will do.
static bool can_leave_as_it_is(const Operand *operand, const Exit *exit) {
    int order[MAX_RANK];
    tensor_get_order(&operand->tensor, order);
    return operand->region->kind == REGION_WORKSPACE && !operand->region->stays &&
           operand->offset == 0 && operand->region->size == tensor_bytes(&operand->tensor) &&
           tensor_has_order(&operand->tensor, exit->output == NO_OUTPUT ? order : NULL);
}

static PlannedExit bind_exit(Binder *binder, const Exit *exit, const Operand *operand,
                             size_t external) {
    if (operand->tensor.data)
        return (PlannedExit){operand->tensor, datum_copy(binder_arena(binder), &operand->tensor)};
    Operand leaving = *operand;
    if (!can_leave_as_it_is(operand, exit)) {
        binder_allocate(binder, &leaving, NULL);
        if (leaving.tensor.count > 0) binder->backend->bind_copy(binder, operand, &leaving);
    }
    leaving.region->kind = REGION_EXTERNAL;
    leaving.region->place = external;
    if (tensor_is_dense(&leaving.tensor)) tensor_set_order(&leaving.tensor, NULL);
    return (PlannedExit){.tensor = leaving.tensor};
}

static const Node *producer_of(const Stage *stage, int operand) {
    size_t low = 0, high = stage->items.count - 1;
    while (low < high) {
        size_t middle = (low + high + 1) / 2;
        if (stage->items.items[middle].first_output <= operand) low = middle;
        else high = middle - 1;
    }
    return stage->items.items[low].node;
}

Status plan_bind(Plan *plan, const Stage *stage, Datum *const *entries, Arena *scratch,
                 Error *error) {
    Binder binder = {.plan = plan, .backend = stage->backend, .scratch = scratch, .error = error};
    Walk walk = start_walk(&binder, stage);
    bind_entries(&walk, stage, entries);
    TRY(bind_items(&walk, stage, error));

    plan->exits = arena_reserve(&plan->arena, stage->exits.count, sizeof(PlannedExit));
    for (size_t i = 0; i < stage->exits.count; i++) {
        const Exit *exit = &stage->exits.items[i];
        binder.node = producer_of(stage, exit->operand);
        plan->exits[i] =
            bind_exit(&binder, exit, &walk.operands[exit->operand], stage->entries.count + i);
    }
    TRY(binder.status);
    binder_finish(&binder);
    if (stage->backend->prepare) TRY(stage->backend->prepare(stage->backend, plan, scratch, error));
    plan->stage = stage; // Last, so that a plan that failed matches nothing.
    return SARD_OK;
}
