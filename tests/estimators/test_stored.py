"""Learners, tests and scores pickled with an earlier release still work."""

import pickle
from pathlib import Path

import pytest

from pgmx.ci_tests import ChiSquare, FisherZ, GSq, PermutationGSq
from pgmx.estimators import H2PC, MMHC
from pgmx.structure_score import AIC, BIC, K2, MDL, BDeu, BICGauss, LogLikelihood

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module", params=sorted(Path(__file__).parent.glob("stored/structure-*")))
def stored(request):
    """Made from 60 rows in which x counts up, a says if x is high, and b is noise."""
    return pickle.loads(request.param.read_bytes())


def test_learners(stored):
    assert [type(learner) for learner in stored["learners"]] == [H2PC, MMHC]
    for learner in stored["learners"]:
        assert learner.bin_edges == {"x": [29]}
        assert [set(edge) for edge in learner.estimate().edges()] == [{"a", "x"}]
    assert [set(edge) for edge in stored["fitted"].causal_graph_.edges()] == [{"a", "x"}]
    assert stored["fitted"].fit(stored["table"]).n_features_in_ == 3


def test_results(stored):
    assert stored["network"].copy().graph["bin_edges"] == {"x": [29]}
    assert stored["bootstrap"].edges.strength.max() == 1
    assert set(stored["bootstrap"].network) == {"a", "b", "x"}


def test_tests_and_scores(stored):
    table = stored["table"][["a", "b"]]
    for old, test in zip(stored["tests"], [GSq, ChiSquare, PermutationGSq, FisherZ], strict=True):
        assert old.run_test("a", "b") == test(table).run_test("a", "b")
    scores = [BDeu(table, 3), *(s(table) for s in (K2, LogLikelihood, AIC, BIC, MDL, BICGauss))]
    for old, score in zip(stored["scores"], scores, strict=True):
        assert old.local_score("a", ["b"]) == score.local_score("a", ["b"])
