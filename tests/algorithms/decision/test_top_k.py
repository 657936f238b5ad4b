from itertools import product

import numpy as np
import pytest

from pgmx.algorithms.decision.top_k import top_k_product


@pytest.mark.parametrize("k", [1, 2, 7, 60, 1000])
def test_equals_enumeration(k):
    rng = np.random.default_rng(k)
    factors = [np.log(rng.dirichlet(np.ones(size), 6)) for size in (3, 1, 5, 4)]
    factors[2][:, 1] = -np.inf
    choices, values = top_k_product(factors, k)
    for row in range(6):
        everything = sorted(map(sum, product(*(f[row] for f in factors))), reverse=True)
        np.testing.assert_allclose(values[row], everything[:k])
        picked = sum(f[row, choices[row, :, i]] for i, f in enumerate(factors))
        np.testing.assert_allclose(picked, values[row])
        assert len(np.unique(choices[row], axis=0)) == min(k, 60)
