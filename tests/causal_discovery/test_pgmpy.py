"""pgmx's parts work in pgmpy's learners, and pgmpy's in H2PC."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from pgmpy import ci_tests, structure_score
from pgmpy.base import PDAG
from pgmpy.causal_discovery import GES, PC, ExpertKnowledge, HillClimbSearch
from sklearn.base import clone

from pgmx import estimators
from pgmx.causal_discovery import H2PC
from pgmx.ci_tests import ChiSquare, FisherZ, GSq, PermutationGSq
from pgmx.metrics import cpdag_distance, skeleton_precision_recall
from pgmx.structure_score import AIC, BIC, K2, MDL, BDeu, BICGauss

TRUE = PDAG([("a", "c"), ("b", "c"), ("c", "d")])


def rows(continuous=False):
    a, b, c, d = np.random.default_rng(1).normal(size=(4, 2000))
    keep = (lambda values: values) if continuous else np.sign
    c = keep(keep(a) + keep(b) + c)
    frame = pd.DataFrame({"a": keep(a), "b": keep(b), "c": c, "d": keep(c + d)})
    return frame if continuous else frame.astype(int).astype("category")


def test_fit_gives_the_estimators_graph(asia_rows):
    fitted = H2PC(return_type="dag").fit(asia_rows)
    edges = set(estimators.H2PC(asia_rows).estimate().edges())
    assert set(fitted.causal_graph_.edges()) == edges
    assert set(fitted.adjacency_matrix_.stack().loc[lambda cell: cell == 1].index) == edges
    assert H2PC().fit(rows().to_numpy()).causal_graph_.directed_edges == {
        ("x0", "x2"),
        ("x1", "x2"),
        ("x2", "x3"),
    }


def test_it_clones_and_pickles_with_tests_scores_and_knowledge():
    knowledge = ExpertKnowledge(required_edges=[("a", "c")])
    learner = H2PC(GSq(rows()), BDeu(rows(), 3), expert_knowledge=knowledge)
    restored = pickle.loads(pickle.dumps(clone(learner).fit(rows())))
    assert restored.scoring_method.equivalent_sample_size == 3
    assert cpdag_distance(restored.causal_graph_, TRUE) == 0
    assert cpdag_distance(clone(restored).fit(rows()).causal_graph_, TRUE) == 0


@pytest.mark.parametrize("refine", [True, False])
def test_pgmpys_tests_and_scores_work_in_h2pc(refine):
    for frame, test, score in [
        (rows(), ci_tests.ChiSquare(rows()), structure_score.BIC(rows())),
        (rows(), "modified_log_likelihood", structure_score.BDs),
        (rows(continuous=True), "pearsonr", "aic-g"),
    ]:
        graph = H2PC(test, score, refine=refine, max_indegree=2).fit(frame).causal_graph_
        assert skeleton_precision_recall(graph, TRUE)[1] == 1
        assert score == "aic-g" or cpdag_distance(graph, TRUE) == 0


@pytest.mark.parametrize("orient_rule", [None, "pvalue", "effect"])
@pytest.mark.parametrize("test", [GSq, ChiSquare, PermutationGSq, FisherZ])
def test_our_tests_work_in_pc(test, orient_rule):
    frame = rows(continuous=test is FisherZ)
    learner = PC(ci_test=test(frame), n_jobs=2, orient_rule=orient_rule, show_progress=False)
    assert cpdag_distance(learner.fit(frame).causal_graph_, TRUE) == 0


@pytest.mark.parametrize("score", [BDeu, K2, BIC, AIC, MDL, BICGauss])
def test_our_scores_work_in_ges_and_hill_climbing(score):
    frame = rows(continuous=score is BICGauss)
    for learner in (GES, HillClimbSearch):
        graph = learner(scoring_method=score(frame)).fit(frame).causal_graph_
        assert skeleton_precision_recall(graph, TRUE)[1] == 1


def test_one_test_and_one_score_serve_many_threads(asia_rows):
    test, score = GSq(asia_rows), BDeu(asia_rows)

    def ask(names):
        x, y, z = names
        return test(x, y, [z]), test.p_value_, score.local_score(x, (y, z))

    questions = list(permutations(asia_rows.columns, 3))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, questions)) == list(map(ask, questions))
