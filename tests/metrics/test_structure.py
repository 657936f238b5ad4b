import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.readwrite import BIFReader, BIFWriter
from scipy import stats

from pgmx.estimators import H2PC
from pgmx.metrics import cpdag_distance, held_out_log_likelihood, skeleton_precision_recall
from tests.support import example_network


def graph(*edges):
    dag = nx.empty_graph("abcd", create_using=nx.DiGraph)
    dag.add_edges_from(edges)
    return dag


def test_cpdag_distance_counts_pairs():
    chain = graph("ab", "bc")
    assert cpdag_distance(chain, graph("ba", "cb")) == 0
    assert cpdag_distance(chain, graph("ab")) == 1
    assert cpdag_distance(chain, graph("ab", "cb")) == 2
    assert cpdag_distance(chain, graph("ab", "cb", "bd")) == 3


def test_a_network_is_at_no_distance_from_pgmpys_cpdag_of_it(alarm):
    assert cpdag_distance(alarm, alarm.to_pdag()) == 0


def test_precision_and_recall_ignore_directions():
    assert skeleton_precision_recall(graph("ba", "ad"), graph("ab", "bc", "cd")) == (1 / 2, 1 / 3)
    assert skeleton_precision_recall(graph(), graph("ab")) == (1, 0)


def test_graphs_that_cannot_be_compared_are_refused():
    with pytest.raises(ValueError, match="Only one graph has 'c', 'd'"):
        cpdag_distance(graph(), DAG([("a", "b")]))
    with pytest.raises(ValueError, match="cyclic"):
        cpdag_distance(graph(), graph("ab", "ba"))


def test_log_likelihood_equals_pgmpys_probability_of_each_row(asia_rows):
    asia, rows = example_network("asia"), asia_rows[:20].astype(str)
    expected = np.log([asia.get_state_probability(row) for row in rows.to_dict("records")]).mean()
    assert held_out_log_likelihood(asia, rows) == pytest.approx(expected)
    with pytest.raises(ValueError, match="'tub' has states that the network lacks: 'maybe'"):
        held_out_log_likelihood(asia, rows.assign(tub="maybe"))
    with pytest.raises(ValueError, match="'tub' has missing cells"):
        held_out_log_likelihood(asia, rows.assign(tub=None))


def test_gaussian_log_likelihood_is_the_joint_density():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 3)).cumsum(axis=1), columns=list("abc"))
    network = H2PC(frame).to_bayesian_network(DAG([("a", "b"), ("b", "c")]))
    expected = stats.multivariate_normal(*network.to_joint_gaussian()).logpdf(frame).mean()
    assert held_out_log_likelihood(network, frame) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_new_rows_are_cut_at_the_training_edges():
    estimator = H2PC(pd.DataFrame({"x": [0.5] * 6 + [1.5] * 3, "y": list("aabaabaab")}))
    network = estimator.to_bayesian_network(nx.empty_graph(["x"], nx.DiGraph), 1).copy().copy()
    fresh = pd.DataFrame({"x": [-3.0, 99.9]})
    assert held_out_log_likelihood(network, fresh) == pytest.approx(np.log([0.65, 0.35]).mean())


def test_states_that_a_bif_file_turned_into_text_still_match():
    rng = np.random.default_rng(0)
    smokes = rng.random(200) < 0.4
    frame = pd.DataFrame({"smokes": smokes, "grade": rng.integers(3, size=200) + smokes})
    network = H2PC(frame, discrete=["grade"]).to_bayesian_network(DAG([("smokes", "grade")]))
    loaded = BIFReader(string=str(BIFWriter(network))).get_model()
    assert loaded.states["smokes"] == ["False", "True"]
    before = held_out_log_likelihood(network, frame)
    assert held_out_log_likelihood(loaded, frame) == pytest.approx(before)
