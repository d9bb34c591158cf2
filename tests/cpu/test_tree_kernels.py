"""The tuned kernels for trees and support vectors, against the reference kernels."""

import numpy as np
import pytest
from support.classical import ml_op, random_forest, random_rows
from support.graphs import REFERENCE, assert_close, noise, open_session, run
from support.tuned import tuned_answers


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
    model, feeds = ml_op("TreeEnsembleRegressor", x, n_targets=targets, **forest)
    expected = run(model, feeds, **REFERENCE)
    for outputs in tuned_answers(model, feeds):
        assert_close(outputs, expected, rtol=0, atol=0)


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
