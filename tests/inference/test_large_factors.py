"""Factors past the limit of cells or of time: conditioning, search, and falling back."""

import pickle
import time
import warnings
from functools import partial
from itertools import count

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import binom

from pgmx.algorithms.inference.potentials import Potential, contract, product
from pgmx.algorithms.log_weights import log_sum
from pgmx.inference import FGFM, FLP, is_exact
from tests.inference.networks import (
    all_equal,
    bayesian_network,
    dense_markov_network,
    markov_network,
    weights,
)


@pytest.fixture
def time_runs_out(monkeypatch):
    """Call it to have an hour pass once the clock has been read so many times."""
    now = time.time()

    def after(n_readings):
        readings = count()
        monkeypatch.setattr(time, "time", lambda: now + 3600 * (next(readings) > n_readings))
        return readings

    return after


def hidden_causes(seed, n_labels=13):
    """Summing the causes out first would take the joint of all the labels."""
    rng = np.random.default_rng(seed)
    tables = {("h0",): rng.dirichlet([3] * 3), ("h1", "h0"): rng.dirichlet([1] * 3, 3).T}
    tables |= {(f"y{i}", f"h{i % 2}"): rng.dirichlet([1, 1], 3).T for i in range(n_labels)}
    return bayesian_network(tables), [f"y{i}" for i in range(n_labels)]


def grid(seed, side=4):
    """Binary and ternary variables, with a few zeros."""
    rng, graph = np.random.default_rng(seed), nx.grid_2d_graph(side, side - 1)
    size = {node: rng.integers(2, 4) for node in graph}
    tables = [(edge, rng.random([size[v] for v in edge]) ** 2) for edge in graph.edges]
    return markov_network([(edge, values * (values > 0.01)) for edge, values in tables])


@pytest.mark.parametrize("seed", range(4))
def test_conditioning_gives_the_answers_of_plain_elimination(seed):
    """A time limit allows more work than `max_cells` alone would."""
    network = grid(seed)
    names = list(network)
    evidence, query = {names[0]: {0, 1}, names[-1]: 0}, names[1:-1:4]
    positive = dict.fromkeys(query, 1)
    for engine, max_cells, ask in [
        (FLP, 120, lambda e: e.log_probability(evidence)),
        (FLP, 150, lambda e: e.query(query, evidence).values),
        (FLP, 200, lambda e: np.hstack([f.values for f in e.query(query, joint=False).values()])),
        (FLP, 120, lambda e: [p for _, p in e.top_k(None, evidence, k=3)]),
        (FLP, 120, lambda e: list(e.map_query(query, evidence).values())),
        (FGFM, 400, lambda e: e.f_measure_query(query, {}, 1, positive, return_expected_f=True)[1]),
    ]:
        found = ask(engine(network, max_cells=max_cells, time_limit=600))
        assert found == pytest.approx(ask(engine(network)), rel=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_branch_and_bound_equals_the_full_joint(seed):
    (network, query), k = hidden_causes(seed), 1 + seed % 3
    ranking = FLP(network, max_cells=[300, 2_000][seed % 2], time_limit=600).top_k(query, k=k)
    expected = np.sort(weights(network, query, {}), axis=None)[::-1][:k]
    assert is_exact(ranking) and [p for _, p in ranking] == pytest.approx(expected)
    for states, p in ranking:
        assert weights(network, [], states) == pytest.approx(p)


def test_labels_whose_best_state_is_beyond_doubt_do_not_count_against_the_limit():
    rare, telling = [[0.9, 0.6], [0.1, 0.4]], [[0.8, 0.3], [0.2, 0.7]]
    signs = {(f"y{i}", "cause"): telling if i < 3 else rare for i in range(60)}
    flp = FLP(bayesian_network({("cause",): [1e-12, 1 - 1e-12]} | signs))
    answer, probability = flp.map_query([y for y, _ in signs], return_probability=True)
    assert list(answer.values()) == [1] * 3 + [0] * 57
    expected = 1e-12 * 0.2**3 * 0.9**57 + (1 - 1e-12) * 0.7**3 * 0.6**57
    assert probability == pytest.approx(expected, rel=1e-9, abs=0)


def test_evidence_that_prunes_every_state_is_impossible():
    same = [((i, j), np.eye(2)) for i in range(40) for j in range(i)]
    flp = FLP(markov_network(same))
    assert set(flp.map_query(evidence={0: 1}).values()) == {1}
    with pytest.raises(ValueError, match="impossible"):
        flp.map_query(evidence={0: {0}, 1: 1})


@pytest.mark.parametrize("n_rows", [1, 3])
def test_a_sum_by_matrix_product_is_exact_or_declined(n_rows):
    rng, sizes, scope = np.random.default_rng(0), [9, 8, 10, 11, 12], (0, 3, 1, 4, 2)
    tables = [
        Potential(own, rng.normal(size=[*(sizes[v] for v in own), rows]) - 500)
        for own, rows in [((1, 0, 2), n_rows), ((0, 4, 3, 1), 1), ((0,), 1)]
    ]
    tables[0].values[0, :, 0] = -np.inf
    assert contract(tables, scope) == pytest.approx(log_sum(product(tables, scope)), rel=1e-12)
    assert contract([Potential(own, 400 * values) for own, values in tables], scope) is None


def test_auto_is_exact_where_it_can_be():
    network = grid(0)
    with warnings.catch_warnings(action="error"):
        answer = FLP(network, "auto", time_limit=600).map_query(return_probability=True)
    assert answer == FLP(network).map_query(return_probability=True)
    assert is_exact(answer) and type(answer[0]) is dict


def test_auto_samples_elsewhere_and_knows_its_error():
    network, ones = dense_markov_network(40, strength=0.05), np.arange(41)
    logs = binom.logpmf(ones, 40, expit(np.log(3))) - 0.05 * ones * (40 - ones)
    truth = np.exp(logs - logsumexp(logs)) @ ones / 40
    engine = FLP(network, "auto", n_samples=1000)
    with pytest.warns(UserWarning, match="exact answer was out of reach.*standard error"):
        marginals = engine.query(list(network), joint=False)
    spread = np.sqrt(np.mean([(f.values[1] - truth) ** 2 for f in marginals.values()]))
    assert spread < marginals.attrs["standard_error"] < 4 * spread
    assert not is_exact(marginals) and not is_exact(pickle.loads(pickle.dumps(marginals))["y0"])

    rows = pd.DataFrame([dict.fromkeys(list(network)[1:], 1), {}])
    with pytest.warns(UserWarning, match="in 1 of 2 rows.*not proven"):
        assert not is_exact(engine.predict(rows, show_progress=False))


@pytest.mark.parametrize(
    "ask", [lambda e: e.log_probability({"y0": 1}), lambda e: e.information_gain(["y0"], ["y1"])]
)
def test_a_question_in_several_steps_gives_one_notice(ask):
    with pytest.warns(UserWarning, match="out of reach, within") as notices:
        answer = ask(FLP(dense_markov_network(35, strength=0.01), "auto", n_samples=100))
    assert len(notices) == 1 and not is_exact(answer)


def cut_short(ask, share, time_runs_out):
    """The answer when time runs out after this share of the way to the exact one."""
    readings = time_runs_out(np.inf)
    assert is_exact(ask())
    time_runs_out(share * next(readings))
    with pytest.warns(UserWarning, match="out of reach"):
        return ask()


def test_a_rough_answer_comes_first_even_where_forward_samples_all_die(time_runs_out):
    flp = FLP(all_equal(60), "auto", max_cells=20_000, time_limit=600)
    ask = partial(flp.query, ["a"], {"ab": 1, "bc": 1, "ac": 1})
    answer = cut_short(ask, 0.9, time_runs_out)
    assert answer.values[0] == pytest.approx(0.9, abs=3 * answer.attrs["standard_error"])
    assert answer.attrs["standard_error"] < 0.03


def test_a_search_out_of_time_gives_its_best_so_far_as_not_proven(time_runs_out):
    network, query = hidden_causes(2)
    flp = FLP(network, max_cells=300, time_limit=600)
    ranking = cut_short(partial(flp.top_k, query, k=3), 0.95, time_runs_out)
    assert ranking.attrs["standard_error"] is None and len(ranking) == 3
    for states, probability in ranking:
        assert probability == pytest.approx(weights(network, [], states))


def test_a_time_limit_allows_a_sampled_mode_but_no_sampled_probability():
    flp = FLP(dense_markov_network(40, strength=0.03), n_samples=300, time_limit=60)
    with pytest.warns(UserWarning, match="not proven"):
        answer = flp.map_query()
    assert set(answer.values()) == {1} and not is_exact(answer)
    with pytest.raises(ValueError, match="too large.*engine='auto'"):
        flp.query(["y0"])


@pytest.mark.parametrize("engine", [None, "auto"])
def test_no_answer_in_time_is_an_error(engine, time_runs_out):
    flp = FLP(bayesian_network({("a",): [0.5, 0.5], ("b", "a"): np.eye(2)}), engine, time_limit=5)
    time_runs_out(0)
    with pytest.raises(ValueError, match="time_limit=5 seconds passed"):
        flp.query(["b"])
    time_runs_out(0)
    with pytest.raises(ValueError, match="an answer for every row"):
        flp.predict(pd.DataFrame({"a": [0, 1]}), show_progress=False)
