// TreeEnsembleRegressor and TreeEnsembleClassifier, which list nodes and votes by tree and node id.
#include "base/map.h"
#include "ops/ml/trees.h"

#include <inttypes.h>

typedef struct {
    Forest forest;
    Integers nodes_treeids, nodes_nodeids, nodes_featureids, nodes_missing_value_tracks_true;
    Integers next[2];
    Texts nodes_modes;
    Numbers nodes_values, vote_weights, base_values;
    Datum *nodes_values_as_tensor, *vote_weights_as_tensor, *base_values_as_tensor;
    Integers vote_trees, vote_nodes, vote_targets;
    int64_t n_targets;
    Integers label_integers;
    Texts label_texts;
} TreeLists;

static const char *const aggregate_names[] = {"AVERAGE", "SUM", "MIN", "MAX", NULL};
static const char *const test_names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};

// clang-format off
#define TREE_FIELDS(vote) \
    {FIELD(TreeLists, nodes_treeids)}, \
    {FIELD(TreeLists, nodes_nodeids)}, \
    {FIELD(TreeLists, nodes_featureids)}, \
    {FIELD(TreeLists, nodes_missing_value_tracks_true)}, \
    {FIELD_NAMED("nodes_falsenodeids", TreeLists, next[0])}, \
    {FIELD_NAMED("nodes_truenodeids", TreeLists, next[1])}, \
    {FIELD(TreeLists, nodes_modes)}, \
    {FIELD(TreeLists, nodes_values)}, \
    {FIELD(TreeLists, nodes_values_as_tensor)}, \
    {FIELD(TreeLists, base_values)}, \
    {FIELD(TreeLists, base_values_as_tensor)}, \
    {FIELD_NAMED(vote "_treeids", TreeLists, vote_trees)}, \
    {FIELD_NAMED(vote "_nodeids", TreeLists, vote_nodes)}, \
    {FIELD_NAMED(vote "_ids", TreeLists, vote_targets)}, \
    {FIELD_NAMED(vote "_weights", TreeLists, vote_weights)}, \
    {FIELD_NAMED(vote "_weights_as_tensor", TreeLists, vote_weights_as_tensor)}, \
    {CHOICE("post_transform", TreeLists, forest.scoring.transform, transform_names)}, \
    {IGNORED("nodes_hitrates")}, \
    {IGNORED("nodes_hitrates_as_tensor")}
// clang-format on

static const Field regressor_fields[] = {
    TREE_FIELDS("target"),
    {FIELD(TreeLists, n_targets)},
    {CHOICE("aggregate_function", TreeLists, forest.aggregate, aggregate_names)},
    {0},
};
static const Field classifier_fields[] = {
    TREE_FIELDS("class"), LABEL_FIELDS(TreeLists, "classlabels_int64s"), {0}};

// What is needed only while the lists are read.
typedef struct {
    const TreeLists *lists;
    Arena *scratch;
    Map places;       // From tree and node id to the node's entry in `branches`.
    Branch *branches; // What each listed node has become.
    Tensor thresholds, weights;
} Reading;

// A list of floats may be given as a tensor instead.
static Status read_doubles(Arena *arena, const char *name, Numbers numbers, const Datum *tensor,
                           Tensor *list, Error *error) {
    *list = attribute_tensor(tensor);
    REQUIRE(!list->count || !numbers.count, error, "it has both '%s' and '%s_as_tensor'", name,
            name);
    if (numbers.count) *list = numbers_tensor(numbers);
    return doubles_from(arena, name, list, error);
}

static Status check_lengths(const Reading *reading, Error *error) {
    const TreeLists *given = reading->lists;
    size_t nodes = given->nodes_treeids.count, votes = given->vote_trees.count;
    size_t flags = given->nodes_missing_value_tracks_true.count;
    const struct {
        const char *name;
        size_t found, expected;
    } lists[] = {{"nodes_nodeids", given->nodes_nodeids.count, nodes},
                 {"nodes_featureids", given->nodes_featureids.count, nodes},
                 {"nodes_modes", given->nodes_modes.count, nodes},
                 {"nodes_values", (size_t)reading->thresholds.count, nodes},
                 {"nodes_falsenodeids", given->next[0].count, nodes},
                 {"nodes_truenodeids", given->next[1].count, nodes},
                 {"nodes_missing_value_tracks_true", flags, flags ? nodes : 0},
                 {"*_nodeids", given->vote_nodes.count, votes},
                 {"*_ids", given->vote_targets.count, votes},
                 {"*_weights", (size_t)reading->weights.count, votes}};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        TRY(require_entries(lists[i].name, (int64_t)lists[i].found, (int64_t)lists[i].expected,
                            error));
    return SARD_OK;
}

// Numbers the splits and the leaves. A tree's root is the first of its nodes.
static Status number_nodes(Reading *reading, Arena *arena, Forest *forest, Error *error) {
    const TreeLists *given = reading->lists;
    reading->branches = ARENA_ARRAY(reading->scratch, Branch, given->nodes_treeids.count);
    Map trees = {0};
    LIST(Branch) roots = {0};
    size_t splits = 0, leaves = 0;
    for (size_t i = 0; i < given->nodes_treeids.count; i++) {
        Branch *branch = &reading->branches[i];
        bool is_leaf = text_equal(given->nodes_modes.items[i].bytes, "LEAF");
        *branch = is_leaf ? ~(Branch)leaves++ : (Branch)splits++;
        int64_t id[2] = {given->nodes_treeids.items[i], given->nodes_nodeids.items[i]};
        void **place = map_insert(reading->scratch, &reading->places, id, sizeof id);
        REQUIRE(!*place, error, "tree %" PRId64 " has node %" PRId64 " twice", id[0], id[1]);
        *place = branch;
        void **root = map_insert(reading->scratch, &trees, id, sizeof id[0]);
        if (!*root) LIST_PUSH(reading->scratch, &roots, *branch);
        *root = branch;
    }
    TRY(forest_allocate(arena, forest, roots.count, splits, leaves, given->vote_trees.count,
                        error));
    for (size_t i = 0; i < roots.count; i++) forest->roots[i] = roots.items[i];
    return SARD_OK;
}

static Status find_node(const Reading *reading, int64_t tree, int64_t node, Branch *branch,
                        Error *error) {
    const Branch *found = map_get(&reading->places, (int64_t[]){tree, node}, 2 * sizeof tree);
    REQUIRE(found, error, "it refers to node %" PRId64 " of tree %" PRId64 ", which does not exist",
            node, tree);
    *branch = *found;
    return SARD_OK;
}

static Status read_split(const Reading *reading, size_t i, Forest *forest, Error *error) {
    const TreeLists *given = reading->lists;
    Split *split = &forest->splits[reading->branches[i]];
    const char *mode = given->nodes_modes.items[i].bytes;
    while (split->test < COUNT_OF(test_names) && !text_equal(mode, test_names[split->test]))
        split->test++;
    REQUIRE(split->test < COUNT_OF(test_names), error, "a node has the unknown mode '%s'", mode);
    split->threshold = ((const double *)reading->thresholds.data)[i];
    Integers flags = given->nodes_missing_value_tracks_true;
    split->missing_passes = flags.count && flags.items[i];
    for (int side = 0; side < 2; side++)
        TRY(find_node(reading, given->nodes_treeids.items[i], given->next[side].items[i],
                      &split->next[side], error));
    return forest_set_feature(forest, split, given->nodes_featureids.items[i], error);
}

// Sorts the votes by leaf. Old converters gave votes to splits too, where they count for nothing.
// With one target ONNX Runtime takes a leaf's first vote alone, and skl2onnx repeats that vote.
static Status read_votes(const Reading *reading, Forest *forest, Error *error) {
    const TreeLists *given = reading->lists;
    Branch *voters = ARENA_ARRAY(reading->scratch, Branch, given->vote_trees.count);
    int32_t *ends = forest->first_votes;
    for (size_t i = 0; i < given->vote_trees.count; i++) {
        TRY(find_node(reading, given->vote_trees.items[i], given->vote_nodes.items[i], &voters[i],
                      error));
        if (voters[i] < 0 && forest->target_count == 1 && ends[~voters[i]]) voters[i] = 0;
        if (voters[i] < 0) ends[~voters[i]]++;
    }
    for (int32_t leaf = 0; leaf < forest->leaf_count; leaf++) ends[leaf + 1] += ends[leaf];
    for (size_t i = given->vote_trees.count; i-- > 0;)
        if (voters[i] < 0)
            TRY(forest_set_vote(forest, &forest->votes[--ends[~voters[i]]],
                                given->vote_targets.items[i],
                                ((const double *)reading->weights.data)[i], error));
    return SARD_OK;
}

static Status read_forest(Arena *arena, TreeLists *given, Error *error) {
    Forest *forest = &given->forest;
    Reading reading = {.lists = given, .scratch = arena_child(arena)};
    TRY(read_doubles(reading.scratch, "nodes_values", given->nodes_values,
                     given->nodes_values_as_tensor, &reading.thresholds, error));
    TRY(read_doubles(reading.scratch, "*_weights", given->vote_weights,
                     given->vote_weights_as_tensor, &reading.weights, error));
    TRY(read_doubles(arena, "base_values", given->base_values, given->base_values_as_tensor,
                     &forest->base, error));
    TRY(check_lengths(&reading, error));
    TRY(number_nodes(&reading, arena, forest, error));
    for (size_t i = 0; i < given->nodes_treeids.count; i++)
        if (reading.branches[i] >= 0) TRY(read_split(&reading, i, forest, error));
    TRY(read_votes(&reading, forest, error));
    arena_free(reading.scratch);
    return forest_refuse_cycles(arena, forest, error);
}

static Status check_base(const Forest *forest, Error *error) {
    if (forest->base.count == 0 || (forest->base.count == 1 && forest->scoring.labels.count == 2))
        return SARD_OK;
    return require_entries("base_values", forest->base.count, forest->target_count, error);
}

static Status regressor_prepare(Arena *arena, void *attributes, Error *error) {
    TreeLists *given = attributes;
    given->forest.target_count = given->n_targets;
    TRY(read_forest(arena, given, error));
    return check_base(&given->forest, error);
}

// Converters write a binary classifier as votes for class 0 that are in truth the score of class 1:
// a probability if no weight is negative, and otherwise a margin.
static void recognise_single_score(Forest *forest) {
    if (forest->target_count != 2 || forest->base.count == 2) return;
    bool is_margin = forest->scoring.transform == TRANSFORM_LOGISTIC;
    for (int32_t i = 0; i < forest->first_votes[forest->leaf_count]; i++) {
        if (forest->votes[i].target != 0) return;
        is_margin |= forest->votes[i].weight < 0;
    }
    forest->target_count = 1;
    forest->scoring.opposite = is_margin ? OPPOSITE_NEGATIVE : OPPOSITE_COMPLEMENT;
    forest->scoring.boundary = is_margin ? 0 : 0.5;
}

static Status classifier_prepare(Arena *arena, void *attributes, Error *error) {
    TreeLists *given = attributes;
    Forest *forest = &given->forest;
    TRY(choose_labels(given->label_integers, given->label_texts, &forest->scoring.labels, error));
    forest->target_count = forest->scoring.labels.count;
    TRY(read_forest(arena, given, error));
    TRY(check_base(forest, error));
    recognise_single_score(forest);
    return SARD_OK;
}

static Status classifier_type(const ShapeCall *call, Error *error) {
    (void)error;
    return labels_type(call, &((const Forest *)call->attributes)->scoring);
}

const Operator tree_list_operators[] = {
    {"TreeEnsembleRegressor", DOMAIN_ML, .signature = "X:T -> float", .types = TYPES_FEATURE,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(TreeLists, regressor_fields, .forest.aggregate = AGGREGATE_SUM, .n_targets = 1),
     .prepare = regressor_prepare, .shape = forest_shape, .reference = forest_reference},
    {"TreeEnsembleClassifier", DOMAIN_ML, .signature = "X:T -> own float", .types = TYPES_FEATURE,
     .flags = OPERATOR_WIDENS,
     ATTRIBUTES(TreeLists, classifier_fields, .forest.aggregate = AGGREGATE_SUM),
     .prepare = classifier_prepare, .type = classifier_type, .shape = forest_shape,
     .reference = forest_reference},
    {0},
};
