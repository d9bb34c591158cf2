#include "cpu/tree_layout.h"

#include "base/map.h"

#include <math.h>
#include <string.h>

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

static Arc arc_of_equal(double number, int32_t column) {
    int32_t key =
        (float)number == number ? key_of((float)number) : KEY_HIGHEST; // No float has that.
    return arc_between(key, key, column);
}

static Arc arc_of_order(const Split *split, double threshold, int32_t column) {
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

static double as_compared(const TreeLayout *layout, const Split *split, double threshold) {
    if (!layout->marks) return threshold;
    return marks_stand_in(marks_of_feature(layout->marks, split->feature), threshold);
}

// Equality and membership are a chain of nodes, one for each value that passes.
static TreeNode node_of_split(Arena *arena, TreeLayout *layout, const Split *split,
                              int32_t column) {
    Branch no = split->next[0], yes = split->next[1];
    int32_t count;
    const double *values = split_values(layout->forest, split, &count);
    if (split->test < TEST_EQUAL)
        return (TreeNode){arc_of_order(split, as_compared(layout, split, *values), column),
                          {no, yes}};
    if (split->test == TEST_UNEQUAL)
        return (TreeNode){arc_of_equal(as_compared(layout, split, *values), column), {yes, no}};

    TreeNode node = {arc_between(KEY_NAN, KEY_NAN, column), {no, split->missing_passes ? yes : no}};
    for (int32_t i = 0; i < count; i++) {
        if (i > 0 || split->missing_passes) {
            no = (Branch)layout->nodes.count;
            LIST_PUSH(arena, &layout->nodes, node);
        }
        node = (TreeNode){arc_of_equal(as_compared(layout, split, values[i]), column), {no, yes}};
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

const TreeLayout *tree_layout_create(Arena *arena, const Forest *forest, ElementType row_type) {
    TreeLayout *layout = ARENA_NEW(arena, TreeLayout);
    layout->forest = forest;
    if (row_type != SARD_FLOAT32) layout->marks = marks_create(arena, forest);
    Arena *scratch = arena_child(arena);
    lay_out_nodes(arena, scratch, layout);
    arena_free(scratch);
    tabulate_leaves(arena, layout);
    layout->sweeps = tree_sweeps_create(arena, layout);
    return layout;
}
