// Turns a forest's nodes into the steps that sweep it: see tree_kernels.h.
#include "cpu/tree_layout.h"

#include <stdlib.h>
#include <string.h>

// ---- Places ----

// With more nodes than this, a walk is quicker.
enum { MOST_NODES = 2 * PLACES };

// A step whose arc is still one of keys.
typedef struct {
    int32_t column, first, last;
    uint8_t from, to;
    bool moves_those_on;
    size_t step;
} Move;

typedef struct {
    Arena *scratch;
    const TreeLayout *layout;
    LIST(Move) moves;

    // For the tree in hand. Both maps take a branch, and hold zero for one that it has not met.
    bool *listed;
    int16_t *places; // Each plus one.
    Branch order[MOST_NODES], leaves[PLACES];
    int node_count, place_count;
} Sweeper;

// Lists the nodes under a branch, each after its children. False if there are too many.
static bool list_nodes(Sweeper *sweeper, Branch branch, int depth) {
    if (branch < 0 || sweeper->listed[branch]) return true;
    const Branch *next = sweeper->layout->nodes.items[branch].next;
    if (depth == MOST_NODES || !list_nodes(sweeper, next[0], depth + 1) ||
        !list_nodes(sweeper, next[1], depth + 1) || sweeper->node_count == MOST_NODES)
        return false;
    sweeper->order[sweeper->node_count++] = branch;
    sweeper->listed[branch] = true;
    return true;
}

static void settle(Sweeper *sweeper, Branch branch, int place) {
    sweeper->places[branch] = (int16_t)(place + 1);
    sweeper->leaves[place] = branch;
}

// One child takes over its parent's place, so its rows need not move. False if places run out.
static bool add_moves(Sweeper *sweeper, Branch parent) {
    const TreeNode *node = &sweeper->layout->nodes.items[parent];
    int from = sweeper->places[parent] - 1;
    for (int side = 0; side < 2; side++) {
        Branch child = node->next[side];
        if (!sweeper->places[child]) {
            bool is_free = sweeper->leaves[from] == parent;
            if (!is_free && sweeper->place_count == PLACES) return false;
            settle(sweeper, child, is_free ? from : sweeper->place_count++);
        }
        int to = sweeper->places[child] - 1;
        if (to == from) continue;
        Arc arc = node->arc;
        LIST_PUSH(sweeper->scratch, &sweeper->moves,
                  (Move){arc.column, (int32_t)((uint32_t)INT32_MIN - arc.turn),
                         (int32_t)((uint32_t)arc.last - arc.turn), (uint8_t)from, (uint8_t)to, side,
                         sweeper->moves.count});
    }
    return true;
}

static void forget_tree(Sweeper *sweeper, Branch root) {
    sweeper->places[root] = 0;
    while (sweeper->node_count > 0) {
        Branch branch = sweeper->order[--sweeper->node_count];
        const Branch *next = sweeper->layout->nodes.items[branch].next;
        sweeper->listed[branch] = false;
        sweeper->places[next[0]] = sweeper->places[next[1]] = 0;
    }
}

static bool add_tree(Arena *arena, Sweeper *sweeper, Branch root, SweptTree *tree) {
    if (!list_nodes(sweeper, root, 0)) return false;
    tree->first_step = (int64_t)sweeper->moves.count;
    sweeper->place_count = 1;
    settle(sweeper, root, 0);
    for (int i = sweeper->node_count - 1; i >= 0; i--)
        if (!add_moves(sweeper, sweeper->order[i])) return false;
    tree->step_count = (int64_t)sweeper->moves.count - tree->first_step;
    tree->place_count = sweeper->place_count;
    tree->leaves = arena_copy(arena, sweeper->leaves, (size_t)tree->place_count, sizeof(Branch));
    forget_tree(sweeper, root);
    return true;
}

// ---- Scales ----

static int compare_moves(const void *first, const void *second) {
    const Move *a = first, *b = second;
    if (a->column != b->column) return a->column < b->column ? -1 : 1;
    if (a->last != b->last) return a->last < b->last ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

typedef struct {
    int32_t items[PLACES];
    int count;
} Cuts;

static int rank_of(const Cuts *cuts, int32_t key) {
    int low = 0, high = cuts->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (cuts->items[middle] < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The circle is cut after KEY_NAN in any case. False if there is no room.
static bool cut_after(Cuts *cuts, int32_t key) {
    int rank = rank_of(cuts, key);
    if (key == KEY_NAN || (rank < cuts->count && cuts->items[rank] == key)) return true;
    if (cuts->count == PLACES - 1) return false;
    memmove(cuts->items + rank + 1, cuts->items + rank,
            (size_t)(cuts->count++ - rank) * sizeof(int32_t));
    cuts->items[rank] = key;
    return true;
}

static uint32_t repeated(int byte) { return (uint8_t)byte * 0x01010101u; }

static SweepStep step_of(const Move *move, const Cuts *cuts, int32_t scale) {
    int first = rank_of(cuts, move->first), last = rank_of(cuts, move->last);
    // The rest of the circle is an arc too, since no test passes every key.
    int start = move->moves_those_on ? last + 1 : first,
        end = move->moves_those_on ? first - 1 : last;
    int turn = INT8_MIN - start;
    return (SweepStep){repeated(turn), repeated(end + turn), repeated(move->from),
                       repeated(move->to), scale};
}

// Makes a scale for as many of the sorted moves as one can serve, and returns how many that is.
static size_t add_scale(Arena *arena, Sweeps *sweeps, const Move *moves, size_t count) {
    Cuts cuts = {0};
    size_t served = 0;
    while (served < count && moves[served].column == moves->column &&
           cut_after(&cuts, (int32_t)((uint32_t)moves[served].first - 1)) &&
           cut_after(&cuts, moves[served].last))
        served++;
    for (size_t i = 0; i < served; i++)
        sweeps->steps[moves[i].step] = step_of(&moves[i], &cuts, (int32_t)sweeps->scales.count);

    Scale scale = {.column = moves->column, .size = 1};
    while (scale.size <= cuts.count) scale.size *= 2;
    for (int i = cuts.count; i < scale.size; i++) cuts.items[i] = KEY_NAN;
    scale.cuts = arena_copy(arena, cuts.items, (size_t)scale.size, sizeof(int32_t));
    LIST_PUSH(arena, &sweeps->scales, scale);
    return served;
}

static void write_steps(Arena *arena, Sweeps *sweeps, Move *moves, size_t count) {
    sweeps->steps = ARENA_ARRAY(arena, SweepStep, count + 1);
    sweeps->step_count = (int64_t)count;
    if (count > 1) qsort(moves, count, sizeof(Move), compare_moves);
    for (size_t done = 0; done < count;)
        done += add_scale(arena, sweeps, moves + done, count - done);
}

// ---- Votes ----

// False unless each leaf has one vote, and all are for one target.
static bool list_weights(Arena *arena, const Forest *forest, SweptTree *tree) {
    float *weights = ARENA_ARRAY(arena, float, (size_t)tree->place_count);
    tree->weights = weights;
    tree->target = -1;
    for (int place = 0; place < tree->place_count; place++) {
        if (tree->leaves[place] >= 0) continue; // No row stays there.
        const int32_t *votes = &forest->first_votes[~tree->leaves[place]];
        if (votes[1] - votes[0] != 1) return false;
        Vote vote = forest->votes[votes[0]];
        if (tree->target >= 0 && tree->target != vote.target) return false;
        tree->target = vote.target;
        weights[place] = (float)vote.weight;
    }
    return true;
}

static const Sweeps *lay_out(Arena *arena, Sweeper *sweeper) {
    const Forest *forest = sweeper->layout->forest;
    Sweeps *sweeps = ARENA_NEW(arena, Sweeps);
    sweeps->trees = ARENA_ARRAY(arena, SweptTree, (size_t)forest->tree_count);
    sweeps->by_target = true;
    for (int32_t i = 0; i < forest->tree_count; i++) {
        // Trees that share nodes would have them many times over.
        if (!add_tree(arena, sweeper, forest->roots[i], &sweeps->trees[i]) ||
            sweeper->moves.count > 2 * sweeper->layout->nodes.count)
            return NULL;
        sweeps->by_target = sweeps->by_target && list_weights(arena, forest, &sweeps->trees[i]);
    }
    write_steps(arena, sweeps, sweeper->moves.items, sweeper->moves.count);
    return sweeps;
}

const Sweeps *tree_sweeps_create(Arena *arena, const TreeLayout *layout) {
    size_t nodes = layout->nodes.count, leaves = (size_t)layout->forest->leaf_count;
    size_t trees = (size_t)layout->forest->tree_count;
    if (trees == 0 || nodes > trees * MOST_NODES) return NULL;
    Arena *scratch = arena_child(arena);
    Sweeper sweeper = {scratch, layout, .listed = ARENA_ARRAY(scratch, bool, nodes),
                       .places = ARENA_ARRAY(scratch, int16_t, leaves + nodes) + leaves};
    const Sweeps *sweeps = lay_out(arena, &sweeper);
    arena_free(scratch);
    return sweeps;
}
