import numpy as np
import pytest

from pgmx.algorithms.regression.pooling import Levels, shrinkage


def test_effects_and_slopes_solve_the_dense_mixed_model():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(60, size=600), rng.normal(size=600)
    design = np.array([np.ones(600), x, codes % 2])
    y = 2 * x + codes % 2 + rng.normal(size=60)[codes] + rng.normal(size=600)
    levels = Levels({7: (codes, 60)})
    found = levels.solve(design, np.ones(600), y, np.zeros(3))

    dense = np.vstack([design, codes == np.arange(60)[:, None]])
    prior = np.r_[np.zeros(3), 1 / levels.variances[7] - np.bincount(codes)]
    hat = dense.T @ np.linalg.solve(dense @ dense.T + np.diag(prior), dense)
    assert found.fitted == pytest.approx(hat @ y)
    assert found.leverages == pytest.approx(hat.diagonal())
    assert np.median(prior[3:]) == pytest.approx(1, abs=0.5)


def test_noise_is_shrunk_away_and_an_exception_is_not():
    means, sizes = np.random.default_rng(0).normal(0, 10**-0.5, 500), np.full(500, 10.0)
    assert shrinkage(sizes, sizes * means).evidence < 0
    means[0] = 3
    effects = shrinkage(sizes, sizes * means).variances * sizes * means
    assert effects[0] > 2.8
    assert 0 < effects[1:].std() < means[1:].std() / 5
