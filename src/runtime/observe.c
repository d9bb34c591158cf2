// Describes finished steps to a run's observer.
#include "runtime/execute.h"

static const char *const *names_of(const Node *node, Value *const *values, int count,
                                   Arena *scratch) {
    const char **names = ARENA_ARRAY(scratch, const char *, (size_t)count);
    for (int i = 0; i < count; i++) {
        const Value *value = values[i];
        while (value && value->producer && value->producer != node && value->producer->entry->view)
            value = value->producer->inputs[0];
        names[i] = value ? value->name : "";
        if (value && !*names[i]) names[i] = arena_format(scratch, "#%zu", value->number);
    }
    return names;
}

void observe_step(const Context *context, const Plan *plan, const Step *step, const Datum *result,
                  uint64_t nanoseconds, Arena *scratch) {
    const Node *node = step->node;
    const Device *device = plan ? plan->stage->backend->device : NULL;
    SardStep seen = {.node = node->name,
                     .operation = arena_format(scratch, "%s%s", node->entry->name, node->history),
                     .kernel = step->kernel,
                     .device = device ? device->identity : (SardDevice){SARD_CPU, 0},
                     .nanoseconds = nanoseconds,
                     .operations = (uint64_t)step->operations,
                     .bytes = step->bytes,
                     .workspace_bytes = plan ? plan->workspace_size : 0,
                     .input_names = names_of(node, node->inputs, node->input_count, scratch),
                     .input_count = (size_t)node->input_count,
                     .output_names = names_of(node, node->outputs, node->output_count, scratch),
                     .output_count = (size_t)node->output_count,
                     .result = result};
    if (plan && plan->stage->backend->captures) seen.graph = 1 + (size_t)plan->stage->number;
    context->options.observer(context->options.observer_user, &seen);
}
