"""The example that scores a data set on a Ray cluster."""

from tempfile import TemporaryDirectory

import numpy as np
import pytest
from support.front import DIGITS, REPOSITORY, python

import sard


@pytest.fixture
def local_ray(tmp_path, monkeypatch):
    """Keeps Ray on the loopback interface, and from reporting its use."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Without this file it asks the clouds' metadata servers where it is, even so.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    with TemporaryDirectory() as short_path:  # Its sockets are in there.
        monkeypatch.setenv("RAY_TMPDIR", short_path)
        yield


@pytest.mark.usefixtures("local_ray")
def test_the_workers_give_a_lone_sessions_scores_in_order(tmp_path):
    pictures = np.random.default_rng(0).uniform(0, 16, (2000, 1, 8, 8)).astype(np.float32)
    np.save(inputs := tmp_path / "pictures.npy", pictures)
    python(REPOSITORY / "examples/ray/score.py", DIGITS, inputs, scores := tmp_path / "scores.npy")
    (expected,) = sard.InferenceSession(DIGITS).run(None, {"pictures": pictures})
    np.testing.assert_allclose(np.load(scores), expected, atol=1e-5)
