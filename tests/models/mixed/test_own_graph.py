"""A graph that the user wrote is fitted as it stands."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG, PDAG

from pgmx.estimators import H2PC
from pgmx.models import MixedBayesianNetwork

QUIET = {"n_jobs": 1, "show_progress": False}


def table(n=400):
    rng = np.random.default_rng(0)
    x, noise, alone = rng.normal(size=(3, n))
    group = rng.integers(3, size=n)
    return pd.DataFrame({"y": 2 * x + noise, "x": x, "group": group, "alone": alone})


def test_a_line_is_that_of_least_squares_and_a_lone_node_stays():
    frame, dag = table(), DAG([("x", "y")], exposures={"x"})
    dag.add_node("alone")
    net = MixedBayesianNetwork(dag)
    assert net.fit(frame, **QUIET) is net
    assert set(net) == {"x", "y", "alone"} and list(net.edges) == [("x", "y")]
    line = np.polyval(np.polyfit(frame.x, frame.y, 1), 1.5)
    assert net.predict({"x": 1.5}, ["y"]).y[0] == pytest.approx(line)
    assert list(net.simulate(2)) == ["y", "x", "alone"]
    assert dag.exposures == net.exposures == {"x"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_takes_the_options_of_a_table():
    frame = table().assign(n=np.arange(400) % 3 + 1)
    frame.loc[:9, "x"] = None
    dag = DAG([("x", "y"), ("group", "y")])
    options = {"counts": "n", "state_names": {"group": [2, 1, 0, 7]}, "n_bins": {"x": [0.0]}}
    own = MixedBayesianNetwork(dag).fit(frame, **options, **QUIET)
    theirs = H2PC(frame, **options).to_mixed_network(dag, **QUIET)
    rows = frame[list(dag)]
    assert own.log_likelihood(rows).equals(theirs.log_likelihood(rows))
    assert own.states == {"group": (2, 1, 0, 7)}
    assert own.to_discrete().states["x"] == ["up_to_0", "over_0"]


def test_a_changed_graph_can_be_fitted_again():
    net = pickle.loads(pickle.dumps(MixedBayesianNetwork([("alone", "y")]))).fit(table(), **QUIET)
    net.add_edge("x", "y")
    net.remove_node("alone")
    assert net.fit(table(), **QUIET).predict({"x": 1.0}).y[0] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("X", "y")], "Did you mean 'x'"),
        ([("x", "y"), ("y", "x")], "[Cc]ycle"),
        (PDAG(undirected_ebunch=[("x", "y")]), "directed and acyclic"),
        (nx.Graph([("x", "y")]), "directed and acyclic"),
        (table(), "the table to fit"),
        (None, "no nodes"),
    ],
)
def test_a_graph_that_cannot_be_fitted_says_why(graph, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MixedBayesianNetwork(graph).fit(table(), **QUIET)
