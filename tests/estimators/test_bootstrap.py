import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import ExpertKnowledge
from pgmpy.structure_score import BIC

from pgmx.estimators import MMHC, bootstrap_edges
from pgmx.metrics import cpdag_distance


@pytest.fixture
def frame():
    """a -> c <- b, and d - e."""
    a, b, d, noise, more_noise = np.random.default_rng(0).random((5, 1500))
    c = (a < 0.5) * 1 + (b < 0.5) + (noise < 0.3)
    e = (d < 0.5) ^ (more_noise < 0.2)
    return pd.DataFrame({"a": a < 0.5, "b": b < 0.5, "c": c, "d": d < 0.5, "e": e})


def test_a_v_structure_is_sure_and_a_lone_edge_points_both_ways(frame):
    edges, network = bootstrap_edges(frame, 20)
    sure = edges[edges.strength > 0.9].set_index(["source", "target"]).direction
    assert sure["a", "c"] == sure["b", "c"] == 1
    assert [sure["d", "e"], sure["e", "d"]] == pytest.approx([0.5, 0.5], abs=0.1)
    assert cpdag_distance(network, nx.DiGraph(["ac", "bc", "de"])) == 0


def test_the_averaged_network_is_acyclic_and_obeys_knowledge(alarm_rows):
    knowledge = ExpertKnowledge([("HR", "CO")], [("BP", "FIO2")])
    edges, network = bootstrap_edges(
        alarm_rows[:300], 6, threshold=0, expert_knowledge=knowledge, max_indegree=2
    )
    assert nx.is_directed_acyclic_graph(network)
    assert network.has_edge("BP", "FIO2")
    assert not network.has_edge("HR", "CO")
    assert max(degree for _, degree in network.in_degree()) == 2
    pairs = edges[["source", "target"]].apply(frozenset, axis=1)
    assert np.allclose(edges.groupby(pairs, sort=False).direction.sum(), 1)
    assert edges.strength.is_monotonic_decreasing
    assert edges.strength.min() == pytest.approx(1 / 6)


def test_only_the_seed_changes_the_result(asia_rows):
    rows = asia_rows[:400]
    first = bootstrap_edges(MMHC(rows), 8, n_jobs=1).edges
    assert first.equals(bootstrap_edges(MMHC(rows.iloc[::-1, ::-1]), 8, n_jobs=2).edges)
    assert not first.equals(bootstrap_edges(MMHC(rows), 8, random_state=1).edges)


def test_a_score_that_cannot_be_resampled_is_refused(asia_rows):
    with pytest.raises(ValueError, match="cannot be resampled"):
        bootstrap_edges(asia_rows, scoring_method=BIC(asia_rows))
