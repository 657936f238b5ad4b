import numpy as np
import pytest

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.columns.scales import cut_short, respaced, scale_of
from pgmx.algorithms.local_models.regressions import Warp


@pytest.mark.parametrize("name", ["linear", "log", "fourth root", "normal scores"])
def test_a_heap_near_zero_leaves_a_scale_standardized(name):
    rng = np.random.default_rng(0)
    values = np.maximum(rng.lognormal(0, 1.3, 500), 0.04).round(2)
    values[:60], values[60] = 0.04, 0.01
    marginal = Marginal(values, np.ones(500))
    scale = respaced(scale_of(marginal, name), marginal, np.array([0.04]), 0.01)
    assert scale(values).std() == pytest.approx(1, abs=0.25)
    assert (np.diff(scale(marginal.values)) > 0).all()


def test_a_logarithm_that_is_cut_short_keeps_its_holes_flat():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 400)).cumsum(axis=1)
    y[1::2] = y[::2]
    short = cut_short(Warp("log", x, y), x[300], 0)
    assert np.array_equal(short.y[:300], y[:300]) and (np.diff(short.y) >= 0).all()
    assert short(x[300] * 100) > y[-1]


@pytest.mark.parametrize("name", ["log", "square root", "fourth root"])
@pytest.mark.parametrize("least", [2, 3, 7, 11])
def test_every_value_has_a_density_on_a_scale_with_heaps(name, least):
    values = np.maximum(np.random.default_rng(0).lognormal(3, 1, 400).round(), least)
    marginal = Marginal(values, np.ones(400))
    scale = respaced(scale_of(marginal, name), marginal, np.array([20.0, 30.0]), 1)
    assert scale.slopes.min() > 0
