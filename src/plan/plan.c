#include "plan/plan.h"

#include <string.h>

static bool entry_matches(const Tensor *bound, const Tensor *given) {
    if (bound->rank != given->rank) return false;
    for (int i = 0; i < bound->rank; i++)
        if (bound->dims[i] != given->dims[i] || bound->strides[i] != given->strides[i])
            return false;
    return !bound->data || bound->count == 0 ||
           memcmp(bound->data, given->data, tensor_bytes(bound)) == 0;
}

bool plan_matches(const Plan *plan, Datum *const *entries) {
    if (!plan->stage) return false;
    for (size_t i = 0; i < plan->stage->entries.count; i++)
        if (!entry_matches(&plan->entries[i], &entries[i]->tensor)) return false;
    return true;
}

static void set_link(const Link *link, char *base) {
    char *address = base ? base + link->offset : NULL;
    memcpy(link->site, (void *)&address, sizeof address);
}

void plan_link(Plan *plan, char *workspace, Datum *const *externals) {
    for (size_t i = 0; i < plan->external_links.count; i++) {
        const Link *link = &plan->external_links.items[i];
        set_link(link, externals[link->region->place]->tensor.data);
    }
    if (plan->linked_workspace == workspace) return;
    plan->linked_workspace = workspace;
    for (size_t i = 0; i < plan->workspace_links.count; i++) {
        const Link *link = &plan->workspace_links.items[i];
        set_link(link, workspace + link->region->place);
    }
}

void plan_clear(Plan *plan) {
    arena_reset(&plan->arena);
    *plan = (Plan){.arena = plan->arena};
}
