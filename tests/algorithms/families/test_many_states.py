"""Children and parents with many states, against the distributions that made them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork
from scipy.special import expit, log_softmax, softmax
from scipy.stats import norm

from pgmx.estimators import H2PC
from pgmx.exceptions import ModelWarning
from pgmx.metrics import held_out_log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def into(child, frame):
    return nx.DiGraph((parent, child) for parent in frame if parent != child)


def chances_of(child, train, test):
    net = H2PC(train).to_mixed_network(into(child, train), n_jobs=1, show_progress=False)
    return net.predict_probability(test.drop(columns=child), [child]).to_numpy()


def named(codes, n_states, ordered=False):
    return pd.Categorical.from_codes(codes, [f"s{k:04}" for k in range(n_states)], ordered)


def drawn(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def lost(chances, logits):
    """The mean Kullback-Leibler divergence from the truth."""
    return (softmax(logits, 1) * (log_softmax(logits, 1) - np.log(chances))).sum(axis=1).mean()


def test_a_sparse_table_shares_its_parents_effects():
    rng = np.random.default_rng(0)
    parents, effects = rng.integers(8, size=(3, 3600)), rng.normal(size=(3, 8, 6))
    logits = sum(own[states] for own, states in zip(effects, parents, strict=True))
    frame = pd.DataFrame({name: named(own, 8) for name, own in zip("abc", parents, strict=True)})
    frame["y"] = named(drawn(logits, rng), 6)
    learner, dag = H2PC(frame[:600]), into("y", frame)
    cpd = learner.to_bayesian_network(dag).get_cpds("y")
    chances = cpd.values[(slice(None), *parents[:, 600:])].T
    assert lost(chances, logits[600:]) < 0.16  # the marginal alone loses over 0.5
    assert chances == pytest.approx(chances_of("y", frame[:600], frame[600:]))
    shares = cpd.values[(slice(None), *parents[:, :600])].mean(axis=1)
    assert shares == pytest.approx(np.bincount(frame.y.cat.codes[:600]) / 600, abs=0.005)


@pytest.mark.parametrize("beside", [0, 5])
def test_a_weak_edge_keeps_its_effect(beside):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((600, beside + 1)) < 0.5).add_prefix("x")
    frame["y"] = rng.random(600) < 0.4 + 0.05 * frame.x0
    seen = np.diff(frame.groupby("x0").y.mean())[0]
    table = H2PC(frame).to_bayesian_network(into("y", frame)).get_cpds("y").values[1]
    assert 0.6 < (table[1] - table[0]).mean() / seen < 1.3


@pytest.mark.parametrize("n_states", [12, 300])
def test_ordered_states_are_fitted_as_ordered(n_states):
    rng = np.random.default_rng(0)
    x, cuts = rng.integers(20, size=2500), norm.ppf(np.linspace(0, 1, n_states + 1)) * 1.5
    y = cuts.searchsorted((x - 9.5) / 5 + rng.normal(size=2500)) - 1
    logits = np.log(np.diff(norm.cdf(cuts - (np.arange(20)[:, None] - 9.5) / 5)))
    frame = pd.DataFrame({"x": named(x, 20, True), "y": named(y, n_states, True)})
    table = H2PC(frame).to_bayesian_network(nx.DiGraph([("x", "y")])).get_cpds("y").values
    assert lost(table.T, logits) < 0.01 + n_states / 2500


@pytest.mark.parametrize(("n_states", "ordered"), [(2, False), (4, False), (4, True)])
def test_each_of_many_shops_has_an_effect_on_states(n_states, ordered):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(300, size=9000), rng.normal(size=9000)
    logits = np.outer(x + 1.5 * rng.normal(size=300)[shop], np.linspace(0, 1, n_states))
    frame = pd.DataFrame({"shop": named(shop, 300), "x": x})
    frame["y"] = named(drawn(logits, rng), n_states, ordered)
    chances = chances_of("y", frame, frame)
    assert lost(chances, logits) < 0.015 * n_states
    assert chances.mean(axis=0) == pytest.approx(np.bincount(frame.y.cat.codes) / 9000, abs=0.002)


def test_many_states_given_numbers():
    rng = np.random.default_rng(0)
    town, places = rng.integers(300, size=6000), 10 * rng.normal(size=(300, 2))
    points = places[town] + rng.normal(size=(6000, 2))
    frame = pd.DataFrame(points, columns=["u", "v"]).assign(town=named(town, 300))
    logits = -((points[:500, None] - places) ** 2).sum(axis=2) / 2
    assert lost(chances_of("town", frame, frame[:500]) + 1e-300, logits) < 0.12


@pytest.mark.parametrize("shape", [np.square, np.sign, expit, lambda x: x], ids=range(4))
def test_only_lines_make_a_gaussian_network(shape):
    rng = np.random.default_rng(0)
    x = 3 * rng.normal(size=1000)
    frame = pd.DataFrame({"x": x, "y": shape(x) + rng.normal(0, 0.1, 1000)})
    learner, dag = H2PC(frame), nx.DiGraph([("x", "y")])
    if shape(2.0) == 2:
        assert isinstance(learner.to_bayesian_network(dag), LinearGaussianBayesianNetwork)
        return
    with pytest.warns(ModelWarning, match="no straight line .* 'y'"):
        network = learner.to_bayesian_network(dag)
    assert isinstance(network, DiscreteBayesianNetwork)
    assert held_out_log_likelihood(network, frame) > -2 * np.log(4) + 0.4


def test_a_number_that_does_not_apply_has_a_state_beside_its_bins():
    rng = np.random.default_rng(0)
    employed = rng.random(800) < 0.7
    frame = pd.DataFrame({"employed": employed, "wage": rng.gamma(5, 10, 800)})
    frame["wage"] = frame.wage.where(employed)
    dag = nx.DiGraph([("employed", "wage")])
    net = H2PC(frame).to_mixed_network(dag, n_jobs=1, show_progress=False)
    cpd = net.to_discrete().get_cpds("wage")
    assert cpd.state_names["wage"][-1] is None
    assert cpd.values[-1] == pytest.approx([1, 0], abs=0.02)
