"""The mixed test's false alarms, and its power beside Fisher's z."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import PC

from pgmx.ci_tests import FisherZ, MixedTest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N_ROWS, N_PAIRS = 400, 100
RECORDINGS = {
    "skewed": lambda x: np.exp(1.5 * x),
    "ties": np.round,
    "zeros": lambda x: np.maximum(np.exp(x) - 3, 0),
    "outliers": lambda x: np.where(np.abs(x) > 3, 1000 * x, x),
    "states": lambda x: x > 0.5,
}


def rejected(test, frame, given):
    pairs = np.reshape(frame.columns.drop("z"), (-1, 2)).tolist()
    test = test(frame)
    return np.mean([not test.is_independent(x, y, given, 0.05) for x, y in pairs])


@pytest.mark.parametrize("effect", [np.positive, np.square])
@pytest.mark.parametrize("recording", RECORDINGS)
def test_a_common_cause_explains_its_effects(recording, effect):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(N_ROWS, 1))
    effects = RECORDINGS[recording](effect(cause) + rng.normal(size=(N_ROWS, 2 * N_PAIRS)))
    frame = pd.DataFrame(effects).assign(z=np.exp(cause))
    assert rejected(MixedTest, frame, []) > 0.9
    assert rejected(MixedTest, frame, ["z"]) <= 0.1


def test_a_weak_linear_relation_is_found_as_often_as_by_fishers_z():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(N_ROWS, 2 * N_PAIRS))
    values[:, 1::2] += 0.12 * values[:, ::2]
    frame = pd.DataFrame(values).assign(z=rng.normal(size=N_ROWS))
    power = rejected(FisherZ, frame, ["z"])
    assert 0.5 < power < 0.8
    assert rejected(MixedTest, frame, ["z"]) >= power - 0.07


def test_pgmpy_finds_a_curved_chain_with_it():
    x, first, second = np.random.default_rng(0).normal(size=(3, 1000))
    frame = pd.DataFrame({"x": x, "y": x**2 + first, "far": x**2 + first + second > 1})
    graph = PC(ci_test=MixedTest(frame), show_progress=False).fit(frame).causal_graph_
    assert {frozenset(edge) for edge in graph.edges()} == {frozenset("xy"), frozenset(["y", "far"])}
