"""Fixtures for the tests of operators."""

import numpy as np
import pytest


@pytest.fixture
def random(request):
    """A generator with the seed that support.peers.seeds gives."""
    return np.random.default_rng(request.param)
