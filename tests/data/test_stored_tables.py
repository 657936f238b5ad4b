"""An object that stored its raw table reads it as its release did."""

import numpy as np
import pandas as pd
import pytest

from pgmx.ci_tests import GSq
from pgmx.estimators import H2PC

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "answer": ["?", "Yes", "no", "yes"] * 25,
        "price": ["1,200", "2,400"] * 50,
        "day": pd.date_range("2020", periods=100),
        "bmi": np.append(RNG.normal(25, 3, 90), [-999] * 10),
        "age": ["*", *map(str, RNG.uniform(18, 80, 99))],
        "job": ["*", "a", "b", "b"] * 25,
    }
)


def from_format_2(cls, **state):
    restored = cls.__new__(cls)
    restored.__setstate__({"pgmx_format": 2, "state": state})
    return restored


def test_a_learner_keeps_its_states_identifiers_and_numbers():
    learner = from_format_2(H2PC, data=TABLE, discrete=None, continuous=None, n_bins=None)
    states = {name: learner.state_names[name] for name in ("answer", "price", "day", "job")}
    assert states == {
        "answer": ["?", "Yes", "no", "yes"],
        "price": ["1,200", "2,400"],
        "day": ["any"],
        "job": ["a", "b"],
    }
    assert learner.describe().gaps[["bmi", "age"]].tolist() == [0, 0.01]


def test_a_test_keeps_its_states():
    test = from_format_2(GSq, data=TABLE[["answer", "price"]])
    declared = GSq(TABLE[["answer", "price"]].astype("category"))
    assert test.run_test("answer", "price", []) == declared.run_test("answer", "price", [])


def test_a_learner_opens_although_its_names_would_now_be_refused():
    table = pd.DataFrame(RNG.integers(0, 2, (100, 4)), columns=["1", "0", "1.1", "0.1"])
    with pytest.raises(ValueError, match="row of data"):
        H2PC(table)
    learner = from_format_2(H2PC, data=table, discrete=None, continuous=None, n_bins=None)
    assert learner.variables == list(table)
