// What the planner offers to kernels while they bind: see backend.h.
#include "plan/binder.h"

#include <string.h>

Arena *binder_arena(Binder *binder) { return &binder->plan->arena; }

static Region *create_region(Arena *arena, RegionKind kind, size_t size) {
    Region *region = arena_reserve(arena, 1, sizeof(Region));
    *region = (Region){.kind = kind, .size = size, .first_step = -1, .last_step = -1};
    return region;
}

Region *binder_add_region(Binder *binder, RegionKind kind, size_t size) {
    return create_region(binder_arena(binder), kind, size);
}

Region *region_fixed(Arena *arena, const Datum *datum) {
    Region *region = create_region(arena, REGION_FIXED, tensor_bytes(&datum->tensor));
    region->address = datum->tensor.data;
    region->device = datum->device;
    return region;
}

void binder_fix(Binder *binder, Operand *operand) {
    operand->region = binder_add_region(binder, REGION_FIXED, tensor_bytes(&operand->tensor));
    operand->region->address = operand->tensor.data;
    operand->offset = 0;
}

const Backend *binder_backend(const Binder *binder) { return binder->backend; }

Operand binder_known(Binder *binder, const Tensor *tensor) {
    Operand operand = {.tensor = *tensor};
    binder_fix(binder, &operand);
    return operand;
}

void binder_allocate(Binder *binder, Operand *operand, const int *order) {
    Tensor *tensor = &operand->tensor;
    tensor_set_order(tensor, order);
    tensor->data = NULL;
    size_t size = memory_size((size_t)tensor->count, element_size(tensor->type));
    operand->region = binder_add_region(binder, REGION_WORKSPACE, size);
    operand->region->device = binder->backend->device;
    operand->offset = 0;
}

Operand binder_temporary(Binder *binder, ElementType type, int rank, const int64_t *dims) {
    size_t count = 1;
    for (int i = 0; i < rank; i++) count = memory_size(count, (size_t)dims[i]);
    Operand operand = {.tensor = tensor_dense(type, rank, dims, NULL)};
    binder_allocate(binder, &operand, NULL);
    return operand;
}

Operand binder_arrange(Binder *binder, const Operand *operand, const int *order) {
    Operand arranged = *operand;
    if (!tensor_is_present(&operand->tensor)) return arranged;
    if (tensor_has_order(&operand->tensor, order)) {
        tensor_set_order(&arranged.tensor, order); // Tidies the axes of size one.
        return arranged;
    }
    binder_allocate(binder, &arranged, order);
    binder->backend->bind_copy(binder, operand, &arranged);
    return arranged;
}

static bool is_same_view(const Operand *a, const Operand *b) {
    return a->region == b->region && a->offset == b->offset &&
           tensor_same_dims(&a->tensor, &b->tensor) &&
           !memcmp(a->tensor.strides, b->tensor.strides, (size_t)a->tensor.rank * sizeof(int64_t));
}

Operand *binder_derived(Binder *binder, const Operand *source, const char *purpose) {
    for (Derived *old = binder->derived; old; old = old->next)
        if (is_same_view(&old->source, source) && text_equal(old->purpose, purpose))
            return &old->result;
    Derived made = {purpose, *source, .next = binder->derived};
    binder->derived = arena_copy(binder->scratch, &made, 1, sizeof made);
    return &binder->derived->result;
}

void *binder_add_step(Binder *binder, const char *kernel, StepFunction function, size_t size) {
    Step step = {.function = function,
                 .arguments = arena_allocate(binder_arena(binder), 1, size),
                 .size = size,
                 .kernel = kernel,
                 .node = binder->node};
    LIST_PUSH(binder_arena(binder), &binder->plan->steps, step);
    return step.arguments;
}

size_t binder_step_count(const Binder *binder) { return binder->plan->steps.count; }

void binder_repeat(Binder *binder, size_t first) {
    for (size_t i = 0; i < binder->regions.count; i++) {
        Region *region = binder->regions.items[i];
        if (region->first_step < (int)first && region->last_step >= (int)first)
            region->last_step = (int)binder->plan->steps.count - 1;
    }
}

static Step *newest_step(Binder *binder) {
    return &binder->plan->steps.items[binder->plan->steps.count - 1];
}

void *binder_newest_arguments(Binder *binder) { return newest_step(binder)->arguments; }

// A fixed region's address for this back end. One on the host is copied to a device if need be.
static char *fixed_address(Binder *binder, const Region *region) {
    const Device *device = binder->backend->device;
    if (region->device == device || region->size == 0) return region->address;
    Tensor bytes = tensor_dense(SARD_UINT8, 1, (int64_t[]){(int64_t)region->size}, NULL);
    char *address = datum_like(binder_arena(binder), &bytes, device)->tensor.data;
    binder->plan->holds_device_memory = true;
    if (!binder->status)
        binder->status =
            device->copy(device, region->address, address, region->size, binder->error);
    return address;
}

void binder_link(Binder *binder, void *site, const Operand *operand) {
    Region *region = operand->region;
    if (!tensor_is_present(&operand->tensor)) return;
    int64_t offset = operand->tensor.count > 0 ? operand->offset : 0;
    offset *= (int64_t)element_size(operand->tensor.type);
    newest_step(binder)->bytes += (uint64_t)minimum(
        (int64_t)tensor_bytes(&operand->tensor), region->size ? (int64_t)region->size : INT64_MAX);
    if (region->kind == REGION_FIXED) {
        char *address = fixed_address(binder, region);
        if (address) address += offset;
        memcpy(site, (void *)&address, sizeof address);
        return;
    }
    region->last_step = (int)binder->plan->steps.count - 1;
    if (region->first_step < 0) {
        region->first_step = region->last_step;
        LIST_PUSH(binder->scratch, &binder->regions, region);
    }
    LIST_PUSH(binder->scratch, &binder->links, (Link){site, region, offset});
}

void binder_need_scratch(Binder *binder, size_t size) {
    size = (size_t)round_up((int64_t)memory_size(size, 1), CACHE_LINE);
    if (size > binder->plan->scratch_size) binder->plan->scratch_size = size;
}

void binder_count_operations(Binder *binder, double operations) {
    newest_step(binder)->operations += operations;
}

// Lets an observer see the node's first output after its last step.
static void note_result(Binder *binder, const Operand *output) {
    Step *step = newest_step(binder);
    uint64_t bytes = step->bytes;
    step->result = arena_copy(binder_arena(binder), &output->tensor, 1, sizeof(Tensor));
    binder_link(binder, &step->result->data, output);
    step->bytes = bytes;
}

Status binder_call_kernel(const BindCall *call, Error *error) {
    Binder *binder = call->binder;
    const Node *node = call->node, *outer = binder->node;
    size_t steps_before = binder->plan->steps.count;
    binder->node = node;
    TRY(node->kernel ? node->kernel->bind(call, error) : binder_use_reference(call, error));
    if (binder->plan->steps.count > steps_before && node->outputs[0] && !node->subgraph_count)
        note_result(binder, &call->outputs[0]);
    binder->node = outer;
    return SARD_OK;
}

Status binder_realize(Binder *binder, Operand *operand, Error *error) {
    const BindCall *call = operand->deferred;
    if (!call) return SARD_OK;
    TRY(binder_call_kernel(call, error));
    *operand = call->outputs[0];
    return binder->status;
}

void binder_finish(Binder *binder) {
    Plan *plan = binder->plan;
    plan->workspace_size =
        regions_lay_out(binder->regions.items, binder->regions.count, plan->steps.count,
                        binder->backend->threads > 1, binder->scratch);
    for (size_t i = 0; i < binder->links.count; i++) {
        const Link *link = &binder->links.items[i];
        if (link->region->kind == REGION_WORKSPACE)
            LIST_PUSH(&plan->arena, &plan->workspace_links, *link);
        else LIST_PUSH(&plan->arena, &plan->external_links, *link);
    }
}
