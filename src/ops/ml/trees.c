// Checking and evaluating a forest, and TreeEnsemble, whose attributes are nearly one already.
#include "ops/ml/trees.h"
#include "ops/evaluate.h"

#include <inttypes.h>
#include <math.h>

// ---- Building ----

Status forest_allocate(Arena *arena, Forest *forest, size_t trees, size_t splits, size_t leaves,
                       size_t votes, Error *error) {
    REQUIRE(trees + splits + leaves + votes < INT32_MAX, error, "it has too many nodes");
    REQUIRE(forest->target_count > 0 && forest->target_count < INT32_MAX, error,
            "it has %" PRId64 " targets, expected from 1 to %d", forest->target_count,
            INT32_MAX - 1);
    forest->roots = ARENA_ARRAY(arena, Branch, trees);
    forest->splits = ARENA_ARRAY(arena, Split, splits);
    forest->votes = ARENA_ARRAY(arena, Vote, votes);
    forest->first_votes = ARENA_ARRAY(arena, int32_t, leaves + 1);
    forest->tree_count = (int32_t)trees;
    forest->split_count = (int32_t)splits;
    forest->leaf_count = (int32_t)leaves;
    forest->feature_count = 0;
    return SARD_OK;
}

Status forest_set_feature(Forest *forest, Split *split, int64_t feature, Error *error) {
    REQUIRE(feature >= 0 && feature < INT32_MAX, error,
            "a node tests feature %" PRId64 ", which no input can have", feature);
    split->feature = (int32_t)feature;
    forest->feature_count = maximum(forest->feature_count, feature + 1);
    return SARD_OK;
}

Status forest_set_vote(const Forest *forest, Vote *vote, int64_t target, double weight,
                       Error *error) {
    REQUIRE(target >= 0 && target < forest->target_count, error,
            "a leaf votes for target %" PRId64 ", expected 0 to %" PRId64, target,
            forest->target_count - 1);
    *vote = (Vote){weight, (int32_t)target};
    return SARD_OK;
}

// Peels off the splits that nothing leads to, until none is left or only cycles are.
Status forest_refuse_cycles(Arena *arena, const Forest *forest, Error *error) {
    Arena *scratch = arena_child(arena);
    int64_t *arrivals = ARENA_ARRAY(scratch, int64_t, (size_t)forest->split_count);
    Branch *peeled = ARENA_ARRAY(scratch, Branch, (size_t)forest->split_count);
    for (int32_t i = 0; i < forest->split_count; i++)
        for (int side = 0; side < 2; side++)
            if (forest->splits[i].next[side] >= 0) arrivals[forest->splits[i].next[side]]++;
    int32_t count = 0;
    for (int32_t i = 0; i < forest->split_count; i++)
        if (arrivals[i] == 0) peeled[count++] = i;
    for (int32_t i = 0; i < count; i++)
        for (int side = 0; side < 2; side++) {
            Branch next = forest->splits[peeled[i]].next[side];
            if (next >= 0 && --arrivals[next] == 0) peeled[count++] = next;
        }
    arena_free(scratch);
    REQUIRE(count == forest->split_count, error, "a tree has a cycle: a node leads back to itself");
    return SARD_OK;
}

Status doubles_from(Arena *arena, const char *name, Tensor *list, Error *error) {
    REQUIRE(list->count == 0 || type_in(list->type, TYPES_FLOAT), error,
            "attribute '%s' holds %s, expected floats", name, element_name(list->type));
    *list = tensor_widen(list, arena);
    return SARD_OK;
}

// ---- Evaluating ----

Status forest_shape(const ShapeCall *call, Error *error) {
    const Forest *forest = call->attributes;
    const Shape *table = &call->inputs[0];
    Dim rows;
    TRY(table_rows(table, &rows, error));
    Dim features = table->dims[table->rank - 1];
    REQUIRE(!dim_is_integer(features) || features.number >= forest->feature_count, error,
            "its input has %" PRId64 " features, but the trees need %" PRId64, features.number,
            forest->feature_count);
    if (call->output_count == 2) SHAPE_SET(&call->outputs[0], rows);
    SHAPE_SET(&call->outputs[call->output_count - 1], rows,
              dim_integer(scoring_width(&forest->scoring, forest->target_count)));
    return SARD_OK;
}

static bool passes(const Forest *forest, const Split *split, double x) {
    if (split->missing_passes && isnan(x)) return true;
    switch (split->test) {
    case TEST_AT_MOST: return x <= split->threshold;
    case TEST_BELOW: return x < split->threshold;
    case TEST_AT_LEAST: return x >= split->threshold;
    case TEST_ABOVE: return x > split->threshold;
    case TEST_EQUAL: return x == split->threshold;
    case TEST_UNEQUAL: return x != split->threshold;
    default:
        for (int32_t i = 0; i < split->members.count; i++)
            if (x == forest->members[split->members.first + i]) return true;
        return false;
    }
}

static void aggregate_row(const Forest *forest, const double *row, double *scores) {
    bool sums = forest->aggregate == AGGREGATE_SUM || forest->aggregate == AGGREGATE_AVERAGE;
    for (int64_t i = 0; i < forest->target_count; i++) scores[i] = sums ? 0 : NAN;
    for (int32_t tree = 0; tree < forest->tree_count; tree++) {
        Branch at = forest->roots[tree];
        while (at >= 0) {
            const Split *split = &forest->splits[at];
            at = split->next[passes(forest, split, row[split->feature])];
        }
        for (int32_t i = forest->first_votes[~at]; i < forest->first_votes[~at + 1]; i++) {
            double *score = &scores[forest->votes[i].target], weight = forest->votes[i].weight;
            if (sums) *score += weight;
            else *score = (forest->aggregate == AGGREGATE_MIN ? fmin : fmax)(*score, weight);
        }
    }
    for (int64_t i = 0; i < forest->target_count && !sums; i++)
        if (isnan(scores[i])) scores[i] = 0; // It had no vote.
}

int64_t forest_finish(const Forest *forest, double *scores) {
    if (forest->aggregate == AGGREGATE_AVERAGE && forest->tree_count > 0)
        for (int64_t i = 0; i < forest->target_count; i++) scores[i] /= forest->tree_count;
    for (int64_t i = 0; i < forest->base.count; i++) scores[i] += ((double *)forest->base.data)[i];
    int64_t chosen = scoring_choose(&forest->scoring, scores, forest->target_count);
    scoring_transform(&forest->scoring, scores, forest->target_count);
    return chosen;
}

Status forest_reference(const RunCall *call, Error *error) {
    (void)error;
    const Forest *forest = call->attributes;
    const Tensor *table = &call->inputs[0], *output = &call->outputs[call->output_count - 1];
    size_t row_size = (size_t)table->dims[table->rank - 1] * element_size(table->type);
    double *row = ARENA_ARRAY(call->scratch, double, (size_t)forest->feature_count);
    for (int64_t i = 0; i < output->dims[0]; i++) {
        if (forest->feature_count > 0)
            elements_convert(table->type, (const char *)table->data + (size_t)i * row_size,
                             SARD_FLOAT64, row, (size_t)forest->feature_count);
        double *scores = (double *)output->data + i * output->dims[1];
        aggregate_row(forest, row, scores);
        int64_t chosen = forest_finish(forest, scores);
        if (call->output_count == 2)
            scoring_write_label(&forest->scoring, chosen, call->outputs[0].data, i);
    }
    return SARD_OK;
}

// ---- TreeEnsemble ----

typedef struct {
    Forest forest;
    int64_t aggregate_function, post_transform, n_targets;
    Integers tree_roots, nodes_featureids, nodes_missing_value_tracks_true, leaf_targetids;
    Integers next[2], next_is_leaf[2];
    Datum *nodes_modes, *nodes_splits, *leaf_weights, *membership_values;
} TreeEnsemble;

static const Field ensemble_fields[] = {
    {FIELD(TreeEnsemble, aggregate_function)},
    {FIELD(TreeEnsemble, post_transform)},
    {FIELD(TreeEnsemble, n_targets)},
    {FIELD(TreeEnsemble, tree_roots), .required = true},
    {FIELD(TreeEnsemble, nodes_featureids), .required = true},
    {FIELD(TreeEnsemble, nodes_missing_value_tracks_true)},
    {FIELD(TreeEnsemble, leaf_targetids), .required = true},
    {FIELD_NAMED("nodes_falsenodeids", TreeEnsemble, next[0]), .required = true},
    {FIELD_NAMED("nodes_truenodeids", TreeEnsemble, next[1]), .required = true},
    {FIELD_NAMED("nodes_falseleafs", TreeEnsemble, next_is_leaf[0]), .required = true},
    {FIELD_NAMED("nodes_trueleafs", TreeEnsemble, next_is_leaf[1]), .required = true},
    {FIELD(TreeEnsemble, nodes_modes), .required = true},
    {FIELD(TreeEnsemble, nodes_splits), .required = true},
    {FIELD(TreeEnsemble, leaf_weights), .required = true},
    {FIELD(TreeEnsemble, membership_values)},
    {IGNORED("nodes_hitrates")},
    {0},
};

static Status check_lengths(const TreeEnsemble *given, Error *error) {
    int64_t count = (int64_t)given->nodes_featureids.count;
    const struct {
        const char *name;
        int64_t count;
    } lists[] = {{"nodes_modes", given->nodes_modes->tensor.count},
                 {"nodes_splits", given->nodes_splits->tensor.count},
                 {"nodes_falsenodeids", (int64_t)given->next[0].count},
                 {"nodes_truenodeids", (int64_t)given->next[1].count},
                 {"nodes_falseleafs", (int64_t)given->next_is_leaf[0].count},
                 {"nodes_trueleafs", (int64_t)given->next_is_leaf[1].count}};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        TRY(require_entries(lists[i].name, lists[i].count, count, error));
    int64_t flags = (int64_t)given->nodes_missing_value_tracks_true.count;
    if (flags) TRY(require_entries("nodes_missing_value_tracks_true", flags, count, error));
    return require_entries("leaf_weights", given->leaf_weights->tensor.count,
                           (int64_t)given->leaf_targetids.count, error);
}

static Status read_branch(const Forest *forest, int64_t index, bool is_leaf, Branch *branch,
                          Error *error) {
    int32_t count = is_leaf ? forest->leaf_count : forest->split_count;
    REQUIRE(index >= 0 && index < count, error,
            "a branch leads to %s %" PRId64 ", but there are %d", is_leaf ? "leaf" : "node", index,
            count);
    *branch = (Branch)(is_leaf ? ~index : index);
    return SARD_OK;
}

// The sets lie one after another, each ended by NaN.
static Status read_members(Arena *arena, TreeEnsemble *given, Error *error) {
    Forest *forest = &given->forest;
    Tensor members = attribute_tensor(given->membership_values);
    TRY(doubles_from(arena, "membership_values", &members, error));
    REQUIRE(members.count < INT32_MAX, error, "attribute 'membership_values' is too long");
    forest->members = members.data;
    int32_t end = 0;
    for (Split *split = forest->splits; split < forest->splits + forest->split_count; split++) {
        if (split->test != TEST_MEMBER) continue;
        REQUIRE(end < members.count, error,
                "attribute 'membership_values' has fewer sets than there are nodes to test them");
        split->members.first = end;
        while (end < members.count && !isnan(forest->members[end])) end++;
        split->members.count = end++ - split->members.first;
    }
    return SARD_OK;
}

static Status read_splits(Arena *scratch, TreeEnsemble *given, Error *error) {
    Forest *forest = &given->forest;
    Tensor modes = given->nodes_modes->tensor, thresholds = given->nodes_splits->tensor;
    REQUIRE(modes.type == SARD_UINT8, error, "attribute 'nodes_modes' holds %s, expected uint8",
            element_name(modes.type));
    TRY(doubles_from(scratch, "nodes_splits", &thresholds, error));
    Integers flags = given->nodes_missing_value_tracks_true;
    for (int32_t i = 0; i < forest->split_count; i++) {
        Split *split = &forest->splits[i];
        split->test = ((const uint8_t *)modes.data)[i];
        REQUIRE(split->test < TEST_COUNT, error, "node %d has mode %d, expected 0 to %d", i,
                split->test, TEST_COUNT - 1);
        split->threshold = ((const double *)thresholds.data)[i];
        split->missing_passes = flags.count && flags.items[i];
        TRY(forest_set_feature(forest, split, given->nodes_featureids.items[i], error));
        for (int side = 0; side < 2; side++)
            TRY(read_branch(forest, given->next[side].items[i], given->next_is_leaf[side].items[i],
                            &split->next[side], error));
    }
    return SARD_OK;
}

static Status read_leaves(Arena *scratch, TreeEnsemble *given, Error *error) {
    Forest *forest = &given->forest;
    Tensor weights = given->leaf_weights->tensor;
    TRY(doubles_from(scratch, "leaf_weights", &weights, error));
    for (int32_t i = 0; i < forest->leaf_count; i++) {
        TRY(forest_set_vote(forest, &forest->votes[i], given->leaf_targetids.items[i],
                            ((const double *)weights.data)[i], error));
        forest->first_votes[i + 1] = i + 1;
    }
    return SARD_OK;
}

static Status ensemble_prepare(Arena *arena, void *attributes, Error *error) {
    TreeEnsemble *given = attributes;
    Forest *forest = &given->forest;
    REQUIRE(given->aggregate_function >= 0 && given->aggregate_function <= AGGREGATE_MAX, error,
            "aggregate_function is %" PRId64 ", expected 0 to 3", given->aggregate_function);
    REQUIRE(given->post_transform >= 0 && given->post_transform < TRANSFORM_COUNT, error,
            "post_transform is %" PRId64 ", expected 0 to 4", given->post_transform);
    forest->aggregate = (Aggregate)given->aggregate_function;
    forest->scoring.transform = (Transform)given->post_transform;
    forest->target_count = given->n_targets;
    TRY(check_lengths(given, error));
    size_t leaves = given->leaf_targetids.count;
    TRY(forest_allocate(arena, forest, given->tree_roots.count, given->nodes_featureids.count,
                        leaves, leaves, error));
    for (int32_t i = 0; i < forest->tree_count; i++)
        TRY(read_branch(forest, given->tree_roots.items[i], false, &forest->roots[i], error));

    Arena *scratch = arena_child(arena);
    TRY(read_splits(scratch, given, error));
    TRY(read_leaves(scratch, given, error));
    arena_free(scratch);
    TRY(read_members(arena, given, error));
    return forest_refuse_cycles(arena, forest, error);
}

const Operator tree_operators[] = {
    {"TreeEnsemble", DOMAIN_ML, .opsets = {5, OPSET_LATEST}, .signature = "X:T -> T",
     .types = TYPES_FLOAT, .flags = OPERATOR_WIDENS,
     ATTRIBUTES(TreeEnsemble, ensemble_fields, .aggregate_function = AGGREGATE_SUM, .n_targets = 1),
     .prepare = ensemble_prepare, .shape = forest_shape, .reference = forest_reference},
    {0},
};
