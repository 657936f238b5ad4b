import numpy as np
import pytest

from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.scales import respaced, scale_of


@pytest.mark.parametrize("name", ["linear", "log", "fourth root", "normal scores"])
def test_a_heap_near_zero_leaves_a_scale_standardized(name):
    rng = np.random.default_rng(0)
    values = np.maximum(rng.lognormal(0, 1.3, 500), 0.04).round(2)
    values[:60], values[60] = 0.04, 0.01
    marginal = Marginal(values, np.ones(500))
    scale = respaced(scale_of(marginal, name), marginal, np.array([0.04]), 0.01)
    assert scale(values).std() == pytest.approx(1, abs=0.25)
    assert (np.diff(scale(marginal.values)) > 0).all()
