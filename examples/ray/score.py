"""Scores a data set in batches on a local Ray cluster.

Usage: python score.py MODEL.onnx INPUTS.npy SCORES.npy

The model has one input, whose first axis is the batch.
"""

import sys
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.util import ActorPool

import sard

WORKERS, BATCH_SIZE = 2, 256


class Scorer:
    def __init__(self, session: sard.InferenceSession) -> None:
        # The session comes pickled, and each worker loads the model once.
        self.session = session
        self.input_name = session.get_inputs()[0].name

    def score(self, batch: NDArray[Any]) -> Any:
        return self.session.run(None, {self.input_name: batch})[0]


def main(model: str, inputs: str, scores: str) -> None:
    options = sard.SessionOptions()
    options.intra_op_num_threads = 1  # Ray gives each worker one core.
    session = sard.InferenceSession(model, options)
    rows = np.load(inputs)
    batches = [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]

    with ray.init(address="local", num_cpus=WORKERS, include_dashboard=False):
        pool = ActorPool([ray.remote(num_cpus=1)(Scorer).remote(session) for _ in range(WORKERS)])
        results = pool.map(lambda scorer, batch: scorer.score.remote(batch), batches)
        np.save(scores, np.concatenate(list(results)))


if __name__ == "__main__":
    main(*sys.argv[1:])
