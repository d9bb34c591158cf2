"""How the time to load a graph and first run it grows with its nodes.

Usage: python -m bench.nodes
"""

from time import perf_counter

import numpy as np

import sard
from zoo.agreement import check_outputs
from zoo.sprawling import FEW, KINDS, MANY, sprawling_model

ROUNDS = 3
FEEDS = {"x0": np.array([[-1, 0.5, 2, -0.25]], np.float32)}


def start_seconds(kind: str, count: int) -> float:
    content = sprawling_model(kind, count).SerializeToString()
    plain = sard.SessionOptions()
    plain.graph_optimization_level = sard.GraphOptimizationLevel.ORT_DISABLE_ALL
    plain.add_session_config_entry("sard.kernels", "reference")
    expected = sard.InferenceSession(content, plain).run(None, FEEDS)
    times = []
    for _ in range(ROUNDS):
        started = perf_counter()
        outputs = sard.InferenceSession(content).run(None, FEEDS)
        times.append(perf_counter() - started)
        check_outputs(outputs, expected, kind)
    return min(times)


def main() -> None:
    print(f"| Graph | {FEW:,} nodes, s | {MANY:,} nodes, s | Ratio |\n| --- | --: | --: | --: |")
    for kind in KINDS:
        few, many = (start_seconds(kind, count) for count in (FEW, MANY))
        print(f"| {kind} | {few:.2f} | {many:.2f} | {many / few:.1f} |", flush=True)


if __name__ == "__main__":
    main()
