"""The tests and scores that users hold weigh dependent rows, as H2PC does."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from pgmx.ci_tests import FisherZ, GSq, MixedTest
from pgmx.exceptions import DataWarning
from pgmx.structure_score import BIC, BDeu, BICGauss, MixedScore

PAIRS = list(combinations("abcdef", 2))


def walks(as_states):
    """Only a and b are related."""
    steps, noise = np.random.default_rng(0).normal(size=(2, 600, 6))
    frame = pd.DataFrame(steps.cumsum(axis=0) + 2 * noise, columns=list("abcdef"))
    frame["b"] = frame.a + noise[:, 1]
    return frame.apply(pd.qcut, q=4, labels=list("wxyz")) if as_states else frame


def joined(method):
    if hasattr(method, "local_score"):
        return [(x, y) for x, y in PAIRS if method.local_score(x, [y]) > method.local_score(x)]
    return [(x, y) for x, y in PAIRS if not method.is_independent(x, y, significance_level=0.005)]


@pytest.mark.parametrize("method", [GSq, FisherZ, MixedTest, BDeu, BICGauss, MixedScore])
def test_series_that_drift_are_not_joined_by_chance(method):
    frame = walks(as_states=method in (GSq, BDeu))
    with pytest.warns(DataWarning, match="rows depend on each other"):
        weighed = method(frame)
    assert joined(weighed) == [("a", "b")]
    assert len(joined(method(frame, independent=True))) > 5


@pytest.mark.parametrize("method", [FisherZ, BICGauss, GSq, BIC])
def test_declared_groups_are_no_variable_and_survive_copies(method):
    rng, people = np.random.default_rng(0), np.arange(15).repeat(40)
    values = rng.normal(size=(15, 6))[people] + 0.3 * rng.normal(size=(600, 6))
    frame = pd.DataFrame(values > 0 if method in (GSq, BIC) else values, columns=list("abcdef"))
    frame["person"] = [f"p{k}" for k in people]
    weighed = method(frame.sample(frac=1, random_state=0), groups="person")
    for copy in weighed, weighed.clone(), pickle.loads(pickle.dumps(weighed)):
        assert joined(copy) == []
    assert len(joined(method(frame.drop(columns="person"), independent=True))) > 3
