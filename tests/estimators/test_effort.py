"""`effort=`, and the structures that the refinement must widen its candidates to find."""

from unittest.mock import create_autospec

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import ExpertKnowledge

from benchmarks.wide_tables import gene_expression, linear_gaussian
from pgmx import causal_discovery
from pgmx.algorithms.structure import widening
from pgmx.estimators import H2PC
from pgmx.metrics import cpdag_distance
from pgmx.structure_score import BDeu, BICGauss
from tests.support import example_network, sample


def test_more_effort_never_scores_lower_and_here_scores_higher():
    frame = gene_expression(40, seed=0, n_genes=80)
    score, learner = BICGauss(frame), H2PC(frame)
    dags = [learner.estimate(scoring_method=score, max_indegree=3, effort=e) for e in (1, 2, 3, 6)]
    scores = [score.score(dag) for dag in dags]
    assert (np.diff(scores) > -1e-6).all()
    assert scores[-1] > scores[0] + 1


def test_effort_repeats_on_any_number_of_threads_and_through_fit():
    frame = sample(example_network("insurance"), 2000, seed=0)
    edges = set(H2PC(frame).estimate(effort=4, n_jobs=1).edges())
    fitted = causal_discovery.H2PC(effort=4, n_jobs=2, return_type="dag").fit(frame)
    assert set(fitted.causal_graph_.edges()) == edges


@pytest.mark.parametrize("effort", [0, -1, 2.5, "10", None])
def test_effort_is_a_whole_number_from_one(effort):
    with pytest.raises((TypeError, ValueError), match="effort"):
        H2PC(pd.DataFrame({"a": [0, 1] * 9, "b": [0, 1] * 9})).estimate(effort=effort)


def test_effort_is_refused_where_nothing_would_spend_it():
    with pytest.raises(ValueError, match="refine=True"):
        H2PC(pd.DataFrame({"a": [0, 1] * 9, "b": [0, 1] * 9})).estimate(refine=False, effort=2)


def test_a_parent_that_a_summary_hides_is_found():
    """Each child copies one of two genes, by a coin that says nothing given their sum."""
    rng, columns, true = np.random.default_rng(0), {}, nx.DiGraph()
    for k in range(20):
        first, second, coin = rng.random((3, 3000)) < [[0.03], [0.03], [0.5]]
        columns |= {f"first{k}": first, f"second{k}": second, f"coin{k}": coin}
        columns[f"sum{k}"] = pd.Categorical(first.astype(int) + second)
        columns[f"child{k}"] = np.where(coin, first, second)
        true.add_edges_from((f"{p}{k}", f"sum{k}") for p in ("first", "second"))
        true.add_edges_from((f"{p}{k}", f"child{k}") for p in ("first", "second", "coin"))
    frame = pd.DataFrame(columns)
    score = BDeu(frame, 1)
    found = H2PC(frame).estimate(scoring_method=score, effort=2)
    assert all(found.degree(f"coin{k}") for k in range(20))


def test_a_dense_graph_keeps_no_parent_that_later_ones_make_useless():
    frame, true = linear_gaussian(50, 8, 1000, seed=101)
    assert cpdag_distance(H2PC(frame).estimate(), true) <= 3


def test_full_lists_of_candidates_are_cleared_and_knowledge_survives(monkeypatch):
    spy = create_autospec(widening.Widening.make_room, side_effect=widening.Widening.make_room)
    monkeypatch.setattr(widening.Widening, "make_room", spy)
    frame, true = linear_gaussian(120, 8, 2000, seed=0)
    required = sorted(true.edges)[:3]
    knowledge = ExpertKnowledge(required_edges=required)
    found = H2PC(frame).estimate(expert_knowledge=knowledge)
    assert spy.called
    assert set(required) <= set(found.edges())
    missed = nx.difference(true.to_undirected(), nx.Graph(found))
    assert len(missed.edges) <= 1
