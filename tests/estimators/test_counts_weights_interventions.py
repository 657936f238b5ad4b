import numpy as np
import pandas as pd
import pytest

from benchmarks.mixed_simulator import simulate
from pgmx import causal_discovery
from pgmx.estimators import H2PC, MMHC, bootstrap_edges

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def edges(frame, learner=H2PC, **options):
    return set(learner(frame, **options).estimate(show_progress=False).edges())


@pytest.mark.parametrize("learner", [H2PC, MMHC])
@pytest.mark.parametrize("kind", ["states", "gaps", "mixed", "mixed with gaps"])
def test_counts_give_the_graph_of_the_expanded_table(asia_rows, kind, learner):
    rng = np.random.default_rng(0)
    frame = simulate("counts", 300, 0, 6, 7)[0] if "mixed" in kind else asia_rows[:300]
    frame = frame.mask(rng.random(frame.shape) < 0.1 * ("gaps" in kind))
    counts = rng.integers(4, size=300)
    expected = edges(frame.loc[frame.index.repeat(counts)], learner)
    assert len(expected) > 2
    assert edges(frame.assign(n=counts), learner, counts="n") == expected


def test_a_billion_counted_rows_are_not_expanded():
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    assert edges(frame, counts=np.array([1001, 1000, 1000, 1001]) * 250_000)
    assert not edges(frame, counts=[250_000_000] * 4)
    assert bootstrap_edges(frame, 2, counts=[3e8, 2e8, 2e8, 3e8]).edges.strength.min() == 1


@pytest.mark.parametrize("as_states", [False, True])
def test_weights_undo_a_selection_whatever_their_scale(as_states):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["a", "b"])
    chance = np.where((frame.a > 0) == (frame.b > 0), 0.8, 0.2)
    kept = rng.random(6000) < chance
    frame = (frame > 0 if as_states else frame)[kept]
    assert edges(frame)
    assert not edges(frame, weights=1 / chance[kept])
    assert not edges(frame, weights=1e9 / chance[kept])


def experiment(order, recording):
    """A chain in this order, whose middle is set in half of the rows."""
    first, middle, last = np.random.default_rng(0).normal(size=(3, 2000))
    is_set = np.arange(2000) < 1000
    if recording == "states":
        first = first > 0
        middle = middle + 2 * (2 * first - 1) * ~is_set > 0
        last = last + 2 * middle > 1
    else:
        middle += first * ~is_set
        last += middle
    frame = pd.DataFrame(dict(zip(order, (first, middle, last), strict=True)))
    return np.exp(frame) if recording == "skewed" else frame, pd.DataFrame({order[1]: is_set})


@pytest.mark.parametrize("recording", ["states", "normal", "skewed"])
@pytest.mark.parametrize("order", ["abc", "cba"])
def test_an_experiment_directs_a_chain(order, recording):
    frame, mask = experiment(order, recording)
    pdag = causal_discovery.H2PC().fit(frame, interventions=mask).causal_graph_
    assert pdag.directed_edges == {tuple(order[:2]), tuple(order[1:])}
    assert len(causal_discovery.H2PC().fit(frame[1000:]).causal_graph_.undirected_edges) == 2


def test_the_bootstrap_takes_the_options_of_the_table_and_of_the_search():
    frame, mask = experiment("cba", "states")
    found, network = bootstrap_edges(
        frame * 0.5, 4, discrete=list("abc"), interventions=mask, return_type="pdag", effort=2
    )
    assert network.directed_edges == {("c", "b"), ("b", "a")}
    assert found.direction[:2].tolist() == [1, 1]
    with pytest.raises(TypeError, match="Did you mean 'discrete'"):
        bootstrap_edges(frame, discreet=["a"])
    with pytest.raises(TypeError, match="Pass discrete to the learner"):
        bootstrap_edges(H2PC(frame), discrete=["a"])


def test_a_column_of_counts_is_no_node():
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "n": [40, 5, 5, 40], "b": [0, 1, 0, 1]})
    adjacency = causal_discovery.H2PC(counts="n").fit(frame).adjacency_matrix_
    assert adjacency.to_dict() == {"a": {"a": 0, "b": 1}, "b": {"a": 1, "b": 0}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1, 1]}, "weights are negative in rows 1"),
        ({"weights": [1, np.inf, np.nan]}, "missing or not finite in rows 1, 2"),
        ({"weights": [0, 0, 0]}, "all rows are zero"),
        ({"weights": "w"}, "Unknown column for weights: 'w'"),
        ({"counts": [1, 2]}, "each of the table's 3 rows"),
        ({"counts": [1, 2, 0.5]}, "whole numbers"),
        ({"counts": pd.Series([1, 2, 3], index=[7, 8, 9])}, "index of counts"),
        ({"interventions": np.ones((3, 2), bool)}, "must be a boolean DataFrame"),
        ({"interventions": pd.DataFrame({"c": [True] * 3})}, "column in interventions: 'c'"),
        ({"interventions": pd.DataFrame({"a": [True] * 2})}, "each of the table's 3 rows"),
        ({"interventions": pd.DataFrame({"a": [0, 2, 1]})}, "must be boolean"),
    ],
)
def test_a_design_that_does_not_fit_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        H2PC(pd.DataFrame({"a": [0, 1, 1], "b": [0, 1, 0]}), **options)
