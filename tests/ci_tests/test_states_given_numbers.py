"""The mixed test on two variables of states, whose probabilities are never linear in a number."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pgmx.algorithms.independence.mixed import ResidualTest
from pgmx.data.table import encode_mixed

RNG = np.random.default_rng(0)
U, V = RNG.normal(size=(2, 2000))
STATE = RNG.integers(3, size=2000)
CAUSES = pd.DataFrame({"u": U, "v": np.exp(V), "state": STATE})


def log_p_values(columns):
    """Of every pair of these columns, given the causes."""
    table = encode_mixed(pd.DataFrame(columns).join(CAUSES))
    test, given, n = ResidualTest(table), table.variables(list(CAUSES)), columns.shape[1]
    return np.concatenate([test.log_p_values(x, range(x + 1, n), given) for x in range(n - 1)])


@pytest.mark.parametrize(
    "log_odds", [4 * U, 2 * (U + V) - 2, 2 * U * (STATE - 1)], ids=["step", "sum", "slopes"]
)
def test_common_causes_are_explained_away(log_odds):
    columns = np.random.default_rng(1).random((2000, 15)) < expit(log_odds)[:, None]
    assert (log_p_values(columns) < math.log(0.01)).mean() < 0.05


@pytest.mark.parametrize("sign", [np.sign(U), STATE - 1], ids=["number", "state"])
def test_a_changing_sign_is_seen(sign):
    a, noise = np.random.default_rng(1).random((2, 2000)) < [[0.5], [0.3]]
    b = np.where(sign == 0, np.roll(a, 1), a ^ (sign > 0) ^ noise)
    assert log_p_values(np.c_[a, b]) < -20


def test_a_batch_gives_what_its_tests_give_one_by_one():
    extra = {"tied": U.round(), "gaps": np.where(V > 1, np.nan, U + V), "w": U * V, "same": 1}
    frame = CAUSES.assign(a=U + V > 0, b=np.roll(U, 1) + V > 0, c=np.roll(STATE, 1), **extra)
    table = encode_mixed(frame)
    given = table.variables(["u", "v"])
    for x in table.variables(["a", "w"]):
        ys = [y for y in range(table.n_variables) if y not in (x, *given)]
        one_by_one = [ResidualTest(table).log_p_values(y, [x], given)[0] for y in ys]
        assert ResidualTest(table).log_p_values(x, ys, given) == pytest.approx(one_by_one, abs=1e-6)
