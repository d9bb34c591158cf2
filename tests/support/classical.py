"""Models of one ai.onnx.ml or com.microsoft operator, and seeded random forests."""

from collections import defaultdict

import numpy as np
from support.graphs import build_op

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]

# Rows and thresholds come from the same few values, so that every comparison meets a tie.
VALUES = np.array([-np.inf, -2.5, -1, -0.0, 0, 1e-40, 0.5, 1, 3, np.inf], np.float32)


def foreign_op(domain, name, inputs, outputs=1, **arguments):
    """Like build_op, with a version of ONNX's own domain that ONNX Runtime knows."""
    model, feeds = build_op(name, inputs, outputs, domain=domain, **arguments)
    next(entry for entry in model.opset_import if not entry.domain).version = 21
    return model, feeds


def ml_op(name, x, outputs=1, opset=3, **attributes):
    inputs = x if isinstance(x, list) else [x]
    return foreign_op("ai.onnx.ml", name, inputs, outputs, opset=opset, **attributes)


def random_rows(rng, rows, features):
    return rng.choice(np.append(VALUES, np.float32("nan")), (rows, features))


def random_forest(rng, *, trees, splits, features, targets, prefix="target", all_vote=False):
    """Trees of up to that many splits. A leaf votes for every target, or else for its tree's."""
    lists = defaultdict(list)
    for tree in range(trees):
        children, leaves = {}, [0]
        for _ in range(rng.integers(splits + 1)):
            first = 2 * len(children) + 1
            children[leaves.pop(rng.integers(len(leaves)))] = (first, first + 1)
            leaves += [first, first + 1]
        for node in range(2 * len(children) + 1):
            true, false = children.get(node, (0, 0))
            entry = {
                "treeids": 3 * tree,
                "nodeids": node,
                "modes": MODES[rng.integers(6)] if node in children else "LEAF",
                "featureids": int(rng.integers(features)),
                "values": float(rng.choice(VALUES)),
                "truenodeids": true,
                "falsenodeids": false,
                "missing_value_tracks_true": int(rng.integers(2)),
            }
            for name, value in entry.items():
                lists[f"nodes_{name}"].append(value)
        for leaf in leaves:
            for target in range(targets) if all_vote else [tree % targets]:
                weight = float(rng.integers(-4096, 4096) / 4096)  # So that sums are exact.
                vote = {"treeids": 3 * tree, "nodeids": leaf, "ids": target, "weights": weight}
                for name, value in vote.items():
                    lists[f"{prefix}_{name}"].append(value)
    return dict(lists)
