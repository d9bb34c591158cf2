"""Tree ensembles."""

import numpy as np
import pytest
from support.classical import ml_op, random_forest, random_rows
from support.graphs import (
    assert_agrees,
    assert_gives,
    assert_refused,
    f32,
    run_onnxruntime,
    strings,
)


def stump(prefix="target", **changes):
    """Tests whether feature 0 is at most 0.5, and votes 0.25 if so and 0.75 if not."""
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0, 0],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": [0.25, 0.75],
    } | changes


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 3])
def test_regressors_agree_with_onnxruntime_on_ties_and_missing_values(aggregate, targets):
    rng = np.random.default_rng(targets)
    forest = random_forest(rng, trees=7, splits=12, features=5, targets=targets)
    arguments = {"n_targets": targets, "base_values": [0.5] * targets, **forest}
    x = random_rows(rng, 150, 5)
    model, feeds = ml_op("TreeEnsembleRegressor", x, aggregate_function=aggregate, **arguments)
    assert_agrees(model, feeds, run_onnxruntime)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("labels", [["a", "b", "c"], [7, 3, 5]])
def test_classifiers_agree_with_onnxruntime(transform, labels):
    rng = np.random.default_rng(0)
    forest = random_forest(
        rng, trees=5, splits=9, features=4, targets=3, prefix="class", all_vote=True
    )
    forest["classlabels_strings" if labels[0] == "a" else "classlabels_int64s"] = labels
    x = random_rows(rng, 40, 4)
    model, feeds = ml_op("TreeEnsembleClassifier", x, 2, post_transform=transform, **forest)
    assert_agrees(model, feeds, run_onnxruntime)


@pytest.mark.parametrize(
    ("weights", "transform"),
    [([0.25, 0.75], "NONE"), ([-0.25, 0.125], "NONE"), ([-0.25, 0.125], "LOGISTIC")],
)
@pytest.mark.parametrize("base", [{}, {"base_values": [0.125]}])
def test_binary_classifier_with_one_score_follows_onnxruntime(weights, transform, base):
    forest = stump("class", class_weights=weights, classlabels_int64s=[5, 9], **base)
    x = f32([[0], [1]])
    model, feeds = ml_op("TreeEnsembleClassifier", x, 2, post_transform=transform, **forest)
    assert_agrees(model, feeds, run_onnxruntime)


def test_binary_classifier_with_two_scores_names_the_higher():
    forest = stump("class", class_ids=[0, 1], classlabels_strings=["no", "yes"])
    model, feeds = ml_op("TreeEnsembleClassifier", f32([[0], [1]]), 2, **forest)
    assert_gives(model, feeds, [strings(["no", "yes"]), f32([[0.25, 0], [0, 0.75]])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(
    ("x", "y"), [([1], [[0.75]]), ([[0, 9]], [[0.25]]), (np.zeros((0, 1)), [])]
)
def test_regressor_takes_every_type_a_single_row_and_no_rows(dtype, x, y):
    model, feeds = ml_op("TreeEnsembleRegressor", np.array(x, dtype), n_targets=1, **stump())
    assert_gives(model, feeds, [f32(y).reshape(-1, 1)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_double_threshold_is_not_rounded(dtype):
    forest = stump(nodes_values_as_tensor=np.array([0.1, 0, 0]))
    del forest["nodes_values"]
    x = np.array([[0.1], [0.0999999]], dtype)  # The float nearest to 0.1 lies above it.
    first = 0.75 if dtype == np.float32 else 0.25
    assert_gives(
        *ml_op("TreeEnsembleRegressor", x, n_targets=1, **forest), [f32([[first], [0.25]])]
    )


def sets(**changes):
    """Two membership tests in a row, which share a leaf."""
    return {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": np.array([6, 6], np.uint8),
        "nodes_featureids": [0, 0],
        "nodes_splits": f32([0, 0]),
        "nodes_missing_value_tracks_true": [0, 1],
        "nodes_truenodeids": [0, 0],
        "nodes_trueleafs": [1, 1],
        "nodes_falsenodeids": [1, 1],
        "nodes_falseleafs": [0, 1],
        "leaf_targetids": [0, 0],
        "leaf_weights": f32([1, 2]),
        "membership_values": f32([3, 5, np.nan, 7, np.nan]),
    } | changes


def test_sets_and_shared_leaves():
    x = np.tile(f32([[3], [4], [5], [7], [np.nan]]), (20, 1))
    y = np.tile(f32([[1], [2], [1], [1], [1]]), (20, 1))
    assert_gives(*ml_op("TreeEnsemble", x, opset=5, **sets()), [y])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_falsenodeids": [7, 0, 0]}, "node 7 of tree 0, which does not exist"),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1 twice"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [2, 0, 0]}, "has 2 features, but the trees need 3"),
        ({"nodes_values": [0.5]}, "'nodes_values' has 1 entries, expected 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "unknown mode 'BRANCH'"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"base_values": [1.0, 2.0]}, "'base_values' has 2 entries"),
        ({"n_targets": 0}, "0 targets"),
    ],
)
def test_malformed_lists_are_refused(changes, message):
    forest = {"n_targets": 1} | stump(**changes)
    assert_refused(*ml_op("TreeEnsembleRegressor", f32([[0, 0]]), **forest), message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_falsenodeids": [1, 0], "nodes_falseleafs": [0, 0]}, "cycle"),
        ({"nodes_truenodeids": [0, 2]}, "leaf 2, but there are 2"),
        ({"tree_roots": [-1]}, "node -1"),
        ({"membership_values": f32([3, np.nan])}, "fewer sets"),
        ({"nodes_modes": np.array([6, 7], np.uint8)}, "mode 7"),
        ({"post_transform": 5}, "post_transform is 5"),
    ],
)
def test_malformed_ensembles_are_refused(changes, message):
    assert_refused(*ml_op("TreeEnsemble", f32([[0]]), opset=5, **sets(**changes)), message)


def test_a_very_deep_tree_needs_no_deep_stack():
    depth = 50_000
    ones, steps = [1] * depth, list(range(depth))
    chain = sets(
        nodes_modes=np.zeros(depth, np.uint8),
        nodes_featureids=[0] * depth,
        nodes_splits=f32(steps),
        nodes_missing_value_tracks_true=ones,
        nodes_truenodeids=[0] * depth,
        nodes_trueleafs=ones,
        nodes_falsenodeids=[*steps[1:], 1],
        nodes_falseleafs=[0] * (depth - 1) + [1],
    )
    x = f32([[depth - 1], [depth]])
    assert_gives(*ml_op("TreeEnsemble", x, opset=5, **chain), [f32([[1], [2]])])
