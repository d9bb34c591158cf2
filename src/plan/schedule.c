#include "plan/schedule.h"

#include <stdlib.h>

// Strings own memory that no plan can lay out beforehand.
static bool is_dynamic(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->shape.type == SARD_STRING) return true;
    return node->entry->evaluate && !node->kernel;
}

static bool input_decides(const Node *node, const Signature *signature, int index) {
    if (node->kernel && node->subgraph_count) return ((const bool *)node->prepared)[index];
    return index < node->input_count - node->capture_count &&
           signature_marks(signature->deciding, signature->input_count, index);
}

static bool value_is_early(const Schedule *schedule, const Value *value) {
    return value->constant || schedule->timings[value->number].early;
}

static bool node_is_early(const Schedule *schedule, const Node *node) {
    if (is_dynamic(node) || node->entry->evaluate || node->entry->flags & OPERATOR_RANDOM)
        return false;
    if (node->entry->flags & OPERATOR_READS_DIMS) return true;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !value_is_early(schedule, node->inputs[i])) return false;
    return true;
}

bool schedule_decides(const Schedule *schedule, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const Timing *timing =
            node->outputs[i] ? &schedule->timings[node->outputs[i]->number] : NULL;
        if (timing && timing->early && timing->decides) return true;
    }
    return false;
}

static void mark_early(Schedule *schedule, const Node *node) {
    bool early = node_is_early(schedule, node);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) schedule->timings[node->outputs[i]->number].early = early;
}

static void mark_deciding(Schedule *schedule, const Node *node) {
    if (is_dynamic(node) || node->entry->flags & OPERATOR_READS_DIMS) return;
    Signature signature = operator_signature(node->entry);
    bool all = schedule_decides(schedule, node);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && (all || input_decides(node, &signature, i)))
            schedule->timings[node->inputs[i]->number].decides = true;
}

static int earliest_turn(const Schedule *schedule, const Node *node) {
    Signature signature = operator_signature(node->entry);
    int turn = 0;
    for (int i = 0; i < node->input_count; i++) {
        const Value *value = node->inputs[i];
        if (!value || !value->producer) continue;
        const Timing *timing = &schedule->timings[value->number];
        // Such elements exist only once their stage has run.
        bool waits = input_decides(node, &signature, i) && !timing->early && !is_dynamic(node);
        turn = (int)maximum(turn, timing->turn + waits);
    }
    return turn;
}

static bool suits(const Schedule *schedule, const Node *node, Lane lane, bool has_device) {
    if (is_dynamic(node)) return lane == LANE_DYNAMIC;
    if (lane == LANE_DYNAMIC || (lane == LANE_DEVICE && !has_device)) return false;
    // A view may need a copy, and a device moves nothing wider than 64 bits.
    if (lane == LANE_DEVICE && node->entry->view && node->inputs[0]->shape.type == SARD_COMPLEX128)
        return false;
    bool follows_from_dims =
        node->entry->flags & OPERATOR_READS_DIMS && !(node->entry->flags & OPERATOR_RANDOM);
    bool needs_no_kernel =
        node->entry->view || follows_from_dims || schedule_decides(schedule, node);
    return needs_no_kernel || (lane == LANE_DEVICE) == (node->backend && node->backend->device);
}

static int compare_placements(const void *first, const void *second) {
    const Placement *a = first, *b = second;
    if (a->turn != b->turn) return a->turn < b->turn ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

Schedule schedule_graph(Arena *arena, const Graph *graph, bool has_device) {
    Schedule schedule = {.timings = ARENA_ARRAY(arena, Timing, graph->value_count)};
    for (const Node *node = graph->first; node; node = node->next, schedule.count++)
        mark_early(&schedule, node);
    for (const Node *node = graph->last; node; node = node->previous)
        mark_deciding(&schedule, node);

    schedule.placements = ARENA_ARRAY(arena, Placement, schedule.count);
    size_t position = 0;
    for (const Node *node = graph->first; node; node = node->next, position++) {
        int turn = earliest_turn(&schedule, node);
        while (!suits(&schedule, node, (Lane)(turn % LANE_COUNT), has_device)) turn++;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) schedule.timings[node->outputs[i]->number].turn = turn;
        schedule.placements[position] = (Placement){node, turn, position};
    }
    qsort(schedule.placements, schedule.count, sizeof(Placement), compare_placements);
    return schedule;
}
