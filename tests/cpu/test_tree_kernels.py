"""The tuned kernels for trees and support vectors, against the reference kernels."""

import numpy as np
import pytest
from support.classical import ml_op, random_forest, random_rows
from support.graphs import REFERENCE, assert_close, noise, open_session, run
from support.tuned import tuned_answers


def assert_exact(model, feeds):
    expected = run(model, feeds, **REFERENCE)
    for outputs in tuned_answers(model, feeds):
        assert_close(outputs, expected, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(24))
def test_random_forests_give_the_reference_answers_exactly(seed):
    rng = np.random.default_rng(seed)
    features, targets = int(rng.choice([1, 7, 900])), int(rng.choice([1, 3, 6]))
    splits = int(rng.choice([0, 3, 40, 1500]))
    trees = int(rng.integers(1, 4 if splits > 100 else 30))
    forest = random_forest(
        rng, trees=trees, splits=splits, features=features, targets=targets, all_vote=seed % 3 == 0
    )
    x = random_rows(rng, int(rng.choice([1, 2, 17, 128, 333])), features)
    assert_exact(*ml_op("TreeEnsembleRegressor", x, n_targets=targets, **forest))


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
@pytest.mark.parametrize("rows", [1, 9, 400])
@pytest.mark.parametrize("splits", [0, 30, 600])
def test_rows_of_other_types_are_compared_exactly(dtype, rows, splits):
    rng = np.random.default_rng(splits)
    forest = random_forest(rng, trees=12, splits=splits, features=3, targets=2)
    # No float lies between these.
    near = 2.0**30 + np.arange(-20, 20) / 2
    count = len(forest.pop("nodes_values"))
    forest["nodes_values_as_tensor"] = rng.choice([*near, -np.inf, 0.0, np.nan], count)
    special = [np.nan, -0.0, np.inf, -np.inf, *(near + 1e-6)] if dtype == np.float64 else [0, -1]
    x = rng.choice([*near, *special], (rows, 3)).astype(dtype)
    model, feeds = ml_op("TreeEnsembleRegressor", x, n_targets=2, **forest)
    assert_exact(model, feeds)


@pytest.mark.parametrize("splits", [60, 255, 270])
@pytest.mark.parametrize("rows", [70, 700])
def test_more_thresholds_than_a_byte_can_rank(splits, rows):
    rng = np.random.default_rng(splits)
    forest = random_forest(rng, trees=40, splits=splits, features=2, targets=2)
    thresholds = noise(len(forest["nodes_values"]))
    forest["nodes_values"] = thresholds.tolist()
    beside = [np.nextafter(thresholds, np.float32(side)) for side in (-np.inf, np.inf)]
    x = rng.choice(np.concatenate([thresholds, *beside]), (rows, 2))
    x[::9] = random_rows(rng, len(x[::9]), 2)
    assert_exact(*ml_op("TreeEnsembleRegressor", x, n_targets=2, **forest))


@pytest.mark.parametrize("seed", range(8))
def test_trees_whose_branches_meet(seed):
    rng = np.random.default_rng(seed)
    nodes, leaves = 30, 12
    modes = rng.integers(7, size=nodes).astype(np.uint8)
    sets = [[*rng.integers(6, size=rng.integers(4)), np.nan] for _ in range(sum(modes == 6))]
    lists = {}
    for side in ("true", "false"):
        ahead = np.arange(nodes) + rng.integers(1, 5, nodes)
        ends = (ahead >= nodes) | (rng.random(nodes) < 0.2)
        lists[f"nodes_{side}leafs"] = ends.astype(int).tolist()
        lists[f"nodes_{side}nodeids"] = np.where(ends, ahead % leaves, ahead).tolist()
    x = rng.choice(np.float32([*range(6), np.nan]), (300, 4))
    model, feeds = ml_op(
        "TreeEnsemble",
        x,
        opset=5,
        n_targets=1,
        tree_roots=[0, nodes - 4],
        nodes_modes=modes,
        nodes_featureids=rng.integers(4, size=nodes).tolist(),
        nodes_splits=rng.integers(6, size=nodes).astype(np.float32),
        nodes_missing_value_tracks_true=rng.integers(2, size=nodes).tolist(),
        membership_values=np.concatenate(sets, dtype=np.float32),
        leaf_targetids=[0] * leaves,
        leaf_weights=np.arange(leaves, dtype=np.float32),
        **lists,
    )
    assert_exact(model, feeds)


def test_a_row_scores_the_same_alone_in_a_batch_and_strided():
    rng = np.random.default_rng(0)
    forest = random_forest(rng, trees=700, splits=6, features=5, targets=1)
    forest["target_weights"] = noise(len(forest["target_weights"])).tolist()
    x = random_rows(rng, 200, 5)
    model, _ = ml_op("TreeEnsembleRegressor", x, n_targets=1, **forest)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    session = open_session(model)
    (together,) = session.run(None, {"in0": x})
    alone = np.vstack([session.run(None, {"in0": row[None]})[0] for row in x])
    np.testing.assert_array_equal(alone, together)
    np.testing.assert_array_equal(session.run(None, {"in0": np.asfortranarray(x)})[0], together)


@pytest.mark.parametrize("vectors", [1, 19, 150])
def test_distances_to_support_vectors(vectors):
    machine = {
        "kernel_type": "RBF",
        "kernel_params": [0.2, 0.0, 0.0],
        "n_supports": vectors,
        "support_vectors": noise(vectors * 7).tolist(),
        "coefficients": noise(vectors).tolist(),
        "rho": [0.5],
    }
    model, feeds = ml_op("SVMRegressor", noise(90, 7), **machine)
    for outputs in tuned_answers(model, feeds):
        assert_close(outputs, run(model, feeds, **REFERENCE))
