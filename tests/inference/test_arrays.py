from itertools import product

import numpy as np
import pytest

from pgmx.inference import maximize_f_measure
from tests.inference.networks import expected_f

SETS = list(product([0, 1], repeat=3))


@pytest.mark.parametrize("beta", [1, 2])
def test_marginals_sets_and_factors_all_equal_enumeration(beta):
    marginals = np.random.default_rng(0).random((20, 3)) ** 2
    joints = np.where(SETS, marginals[:, None], 1 - marginals[:, None]).prod(axis=2)
    cubes = joints.reshape(20, 2, 4)
    scores = np.array(
        [expected_f(dict(zip(SETS, p, strict=True)), [1] * 3, SETS, beta) for p in joints]
    )
    for arguments in [
        (marginals,),
        (joints, SETS),
        (np.tile(joints / 2, 2), np.array(SETS * 2, bool)),
        ([cubes.sum(axis=2), cubes.sum(axis=1)], [[[0], [1]], list(product([0, 1], repeat=2))]),
    ]:
        chosen, expected = maximize_f_measure(*arguments, beta=beta, return_expected_f=True)
        assert chosen.tolist() == [list(SETS[best]) for best in scores.argmax(axis=1)]
        assert expected == pytest.approx(scores.max(axis=1))


def test_one_row_gives_one_prediction():
    chosen, expected = maximize_f_measure([0.5, 0.5], [[1, 0], [0, 1]], return_expected_f=True)
    assert chosen.tolist() == [1, 1] and expected == pytest.approx(2 / 3)
    assert maximize_f_measure([0.9, 0.01]).tolist() == [1, 0]
    assert maximize_f_measure([0.9, 0.01], beta=1e200).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "non-empty"),
        (([0.5, np.nan],), "NaN"),
        (([1.5],), "between 0 and 1"),
        (([0.5, 0.4], [[0], [1]]), "sum to 1, not 0.9"),
        (([0.5, 0.5], [[0], [2]]), "only 0 and 1"),
        (([0.5, 0.5], SETS), "a row for each of the 2"),
        (([[1.0]], [[[0]], [[1]]]), "2 factors"),
        (([[[1.0]], [[1.0], [1.0]]], [[[0]], [[1]]]), "number of rows"),
    ],
)
def test_bad_arrays_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        maximize_f_measure(*arguments)
