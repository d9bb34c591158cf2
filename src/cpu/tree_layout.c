#include "cpu/tree_layout.h"

#include "base/map.h"

#include <math.h>
#include <string.h>

// ---- Tests as arcs ----

static int32_t key_of(float number) {
    int32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits < 0 ? -(bits & INT32_MAX) : bits;
}

// The keys of the nearest floats on either side, which are the same if the number is a float.
static int32_t key_at_most(double number) {
    return key_of((float)number) - ((float)number > number);
}
static int32_t key_at_least(double number) {
    return key_of((float)number) + ((float)number < number);
}

static Arc arc_between(int32_t first, int32_t last, int32_t column) {
    uint32_t turn = (uint32_t)INT32_MIN - (uint32_t)first;
    return (Arc){turn, (int32_t)((uint32_t)last + turn), column};
}

static Arc arc_of_equal(double number, int32_t column) {
    int32_t key =
        (float)number == number ? key_of((float)number) : KEY_HIGHEST; // No float has that.
    return arc_between(key, key, column);
}

static Arc arc_of_order(const Split *split, int32_t column) {
    double threshold = split->threshold;
    int32_t start = split->missing_passes ? KEY_NAN : KEY_LOWEST;
    int32_t end = split->missing_passes ? KEY_NAN : KEY_HIGHEST;
    if (isnan(threshold)) return arc_between(end, end, column);
    switch (split->test) {
    case TEST_AT_MOST: return arc_between(start, key_at_most(threshold), column);
    case TEST_BELOW: return arc_between(start, key_at_least(threshold) - 1, column);
    case TEST_AT_LEAST: return arc_between(key_at_least(threshold), end, column);
    default: return arc_between(key_at_most(threshold) + 1, end, column);
    }
}

// Equality and membership are a chain of nodes, one for each value that passes.
static TreeNode node_of_split(Arena *arena, TreeLayout *layout, const Split *split,
                              int32_t column) {
    Branch no = split->next[0], yes = split->next[1];
    if (split->test < TEST_EQUAL) return (TreeNode){arc_of_order(split, column), {no, yes}};
    if (split->test == TEST_UNEQUAL)
        return (TreeNode){arc_of_equal(split->threshold, column), {yes, no}};

    bool is_set = split->test == TEST_MEMBER;
    int32_t count = is_set ? split->members.count : 1;
    const double *values =
        is_set ? layout->forest->members + split->members.first : &split->threshold;
    TreeNode node = {arc_between(KEY_NAN, KEY_NAN, column), {no, split->missing_passes ? yes : no}};
    for (int32_t i = 0; i < count; i++) {
        if (i > 0 || split->missing_passes) {
            no = (Branch)layout->nodes.count;
            LIST_PUSH(arena, &layout->nodes, node);
        }
        node = (TreeNode){arc_of_equal(values[i], column), {no, yes}};
    }
    return node;
}

static void lay_out_nodes(Arena *arena, Arena *scratch, TreeLayout *layout) {
    const Forest *forest = layout->forest;
    size_t count = (size_t)forest->split_count;
    layout->nodes.items = ARENA_ARRAY(arena, TreeNode, count);
    layout->nodes.count = layout->nodes.capacity = count;
    Map columns = {0};
    for (int32_t i = 0; i < forest->split_count; i++) {
        const Split *split = &forest->splits[i];
        void **column = map_insert(scratch, &columns, &split->feature, sizeof split->feature);
        if (!*column) {
            *column = arena_copy(scratch, &(int32_t){(int32_t)layout->features.count}, 1,
                                 sizeof(int32_t));
            LIST_PUSH(arena, &layout->features, split->feature);
        }
        TreeNode node = node_of_split(arena, layout, split, *(int32_t *)*column);
        layout->nodes.items[i] = node;
    }
}

// ---- Sweeps ----

// Beyond this many nodes a walk is quicker on any instruction set.
enum { MAX_SWEPT = 1024 };

typedef struct {
    const TreeLayout *layout;
    int32_t *places; // For each node: one more than its place in `order`, or zero.
    Branch order[MAX_SWEPT];
    int32_t count;
} Sweeper;

// Lists the nodes under a branch, each after its children. False if there are too many.
static bool list_nodes(Sweeper *sweeper, Branch branch, int depth) {
    if (branch < 0 || sweeper->places[branch]) return true;
    const Branch *next = sweeper->layout->nodes.items[branch].next;
    if (depth == MAX_SWEPT || !list_nodes(sweeper, next[0], depth + 1) ||
        !list_nodes(sweeper, next[1], depth + 1) || sweeper->count == MAX_SWEPT)
        return false;
    sweeper->order[sweeper->count++] = branch;
    sweeper->places[branch] = sweeper->count;
    return true;
}

// The rest of the circle is an arc too, since no test passes every key.
static void swap_choices(SweepStep *step) {
    uint32_t end = (uint32_t)step->arc.last - step->arc.turn,
             start = (uint32_t)INT32_MIN - step->arc.turn;
    *step = (SweepStep){arc_between((int32_t)(end + 1), (int32_t)(start - 1), step->arc.column),
                        {step->choices[1], step->choices[0]},
                        {step->is_slot[1], step->is_slot[0]},
                        step->slot};
}

// Writes a step for each listed node, with branches for its leaves. A slot is used again once the
// last node that reads it has run. Returns how many slots that takes.
static int64_t write_steps(const Sweeper *sweeper, SweepStep *steps) {
    int32_t last_readers[MAX_SWEPT];
    uint16_t free_slots[MAX_SWEPT], free_count = 0, slot_count = 0;
    const TreeNode *nodes = sweeper->layout->nodes.items;
    for (int32_t i = 0; i < sweeper->count; i++)
        for (int side = 0; side < 2; side++) {
            Branch child = nodes[sweeper->order[i]].next[side];
            if (child >= 0) last_readers[sweeper->places[child] - 1] = 2 * i + side;
        }
    for (int32_t i = 0; i < sweeper->count; i++) {
        const TreeNode *node = &nodes[sweeper->order[i]];
        steps[i] = (SweepStep){.arc = node->arc, .choices = {node->next[0], node->next[1]}};
        for (int side = 0; side < 2; side++) {
            if (node->next[side] < 0) continue;
            int32_t child = sweeper->places[node->next[side]] - 1;
            steps[i].is_slot[side] = true;
            steps[i].choices[side] = steps[child].slot;
            if (last_readers[child] == 2 * i + side) free_slots[free_count++] = steps[child].slot;
        }
        steps[i].slot = free_count ? free_slots[--free_count] : slot_count++;
        if (steps[i].is_slot[0] && !steps[i].is_slot[1]) swap_choices(&steps[i]);
    }
    return slot_count;
}

// Trees that share nodes would have them twice, and are not swept.
static void lay_out_sweeps(Arena *arena, Arena *scratch, TreeLayout *layout) {
    const Forest *forest = layout->forest;
    int64_t room = (int64_t)layout->nodes.count + forest->tree_count, used = 0;
    if (room > (int64_t)forest->tree_count * MAX_SWEPT) return;
    Sweeper sweeper = {layout, .places = ARENA_ARRAY(scratch, int32_t, layout->nodes.count)};
    SweepStep *steps = ARENA_ARRAY(arena, SweepStep, (size_t)room);
    int64_t *first_steps = ARENA_ARRAY(arena, int64_t, (size_t)forest->tree_count + 1);
    for (int32_t tree = 0; tree < forest->tree_count; tree++) {
        Branch root = forest->roots[tree];
        if (!list_nodes(&sweeper, root, 0) || used + maximum(sweeper.count, 1) > room) return;
        steps[used] = (SweepStep){.choices = {root, root}}; // Stays if the tree is one leaf.
        layout->slot_count =
            maximum(layout->slot_count, maximum(write_steps(&sweeper, steps + used), 1));
        first_steps[tree + 1] = used += maximum(sweeper.count, 1);
        while (sweeper.count > 0) sweeper.places[sweeper.order[--sweeper.count]] = 0;
    }
    layout->steps = steps;
    layout->first_steps = first_steps;
}

// The one target that a swept tree's leaves vote for, or -1.
static int32_t sole_target(const TreeLayout *layout, int32_t tree) {
    const Forest *forest = layout->forest;
    int32_t target = -1;
    for (int64_t i = layout->first_steps[tree]; i < layout->first_steps[tree + 1]; i++)
        for (int side = 0; side < 2; side++) {
            if (layout->steps[i].is_slot[side]) continue;
            const int32_t *votes = &forest->first_votes[~layout->steps[i].choices[side]];
            if (votes[1] - votes[0] != 1) return -1;
            if (target >= 0 && target != forest->votes[votes[0]].target) return -1;
            target = forest->votes[votes[0]].target;
        }
    return target;
}

static void use_weights_as_payloads(Arena *arena, TreeLayout *layout) {
    const Forest *forest = layout->forest;
    int32_t *targets = ARENA_ARRAY(arena, int32_t, (size_t)forest->tree_count);
    for (int32_t tree = 0; tree < forest->tree_count; tree++)
        if ((targets[tree] = sole_target(layout, tree)) < 0) return;
    layout->tree_targets = targets;

    for (int64_t i = 0; i < layout->first_steps[forest->tree_count]; i++)
        for (int side = 0; side < 2; side++) {
            if (layout->steps[i].is_slot[side]) continue;
            int32_t *payload = &layout->steps[i].choices[side];
            float weight = (float)forest->votes[forest->first_votes[~*payload]].weight;
            memcpy(payload, &weight, sizeof weight);
        }
}

static void tabulate_leaves(Arena *arena, TreeLayout *layout) {
    const Forest *forest = layout->forest;
    layout->quartets = divide_up(forest->target_count, 4);
    int64_t size = forest->leaf_count * layout->quartets;
    if (size > forest->first_votes[forest->leaf_count]) return;
    layout->leaf_weights = ARENA_ARRAY(arena, Quartet, (size_t)size);
    for (int32_t leaf = 0; leaf < forest->leaf_count; leaf++)
        for (int32_t i = forest->first_votes[leaf]; i < forest->first_votes[leaf + 1]; i++) {
            Vote vote = forest->votes[i];
            layout->leaf_weights[leaf * layout->quartets + vote.target / 4][vote.target % 4] +=
                (float)vote.weight;
        }
}

const TreeLayout *tree_layout_create(Arena *arena, const Forest *forest) {
    TreeLayout *layout = ARENA_NEW(arena, TreeLayout);
    layout->forest = forest;
    Arena *scratch = arena_child(arena);
    lay_out_nodes(arena, scratch, layout);
    lay_out_sweeps(arena, scratch, layout);
    arena_free(scratch);
    tabulate_leaves(arena, layout);
    if (layout->steps) use_weights_as_payloads(arena, layout);
    return layout;
}
