from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import fbeta_score

from pgmx.metrics import pairwise_f_measure
from pgmx.models import LabelFactorization


@pytest.mark.parametrize("beta", [0.5, 1, 2])
def test_it_is_the_f_measure_of_the_pairs(beta):
    for homes in np.random.default_rng(0).integers(4, size=(10, 2, 8)):
        true, found = ([np.flatnonzero(home == k) for k in set(home)] for home in homes)
        pairs = ([a == b for a, b in combinations(home, 2)] for home in homes)
        expected = fbeta_score(*pairs, beta=beta)
        assert pairwise_f_measure(LabelFactorization(true), found, beta) == pytest.approx(expected)


def test_single_labels_and_other_labels():
    assert pairwise_f_measure([["a"], ["b"]], [{"b"}, {"a"}]) == 1
    assert pairwise_f_measure([["a"], ["b"]], [["a", "b"]]) == 0
    with pytest.raises(ValueError, match="Only one of the partitions has 'b'"):
        pairwise_f_measure([["a", "b"]], [["a"]])
