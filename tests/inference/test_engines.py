import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from pgmpy.base import DAG
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import ApproxInference, BeliefPropagation, Inference, Mplp, VariableElimination
from scipy.special import expit
from scipy.stats import binom

from pgmx.exceptions import ApproximationWarning
from pgmx.inference import FGFM, FLP, maximize_f_measure
from tests.inference.networks import (
    all_equal,
    bayesian_network,
    chain,
    dense_markov_network,
    markov_network,
)
from tests.support import example_network, sample

ENGINES = [None, VariableElimination, BeliefPropagation, ApproxInference]
FAULTS = ["LVFAILURE", "HYPOVOLEMIA", "ANAPHYLAXIS", "PULMEMBOLUS", "KINKEDTUBE", "INTUBATION"]
SIGNS = {"BP": "LOW", "CVP": "HIGH", "SAO2": "LOW", "EXPCO2": "LOW"}


@pytest.fixture
def alarm():
    return example_network("alarm")


@pytest.mark.parametrize("engine", ENGINES[:3])
def test_alarm_agrees_with_pgmpy(alarm, engine):
    virtual = [TabularCPD("HISTORY", 2, [[0.9], [0.1]], state_names={"HISTORY": ["TRUE", "FALSE"]})]
    ours = FLP(alarm, engine)
    assert isinstance(ours, Inference)
    assert ours.query(FAULTS, SIGNS, virtual) == VariableElimination(alarm).query(
        FAULTS, SIGNS, virtual
    )
    assert ours.map_query(FAULTS, SIGNS) == VariableElimination(alarm).map_query(FAULTS, SIGNS)


@pytest.mark.parametrize("base", [VariableElimination, BeliefPropagation])
def test_the_engine_is_asked_for_each_small_factor(base):
    asked = []

    class Spy(base):
        def query(self, variables, **options):
            asked.append(variables)
            return super().query(variables, **options)

    network = chain(5, [0.5, 0.5], [[0.9, 0.2], [0.1, 0.8]])
    answer = FLP(network, Spy).map_query(evidence={"y2": 1})
    assert answer == {"y0": 1, "y1": 1, "y3": 1, "y4": 1}
    assert asked == [["y0", "y1"], ["y3", "y4"]]


def test_pgmpy_predicts_through_flp():
    asia = example_network("asia")
    rows = sample(asia, 20, seed=0)[["xray", "dysp"]].astype(object)
    theirs = asia.predict(rows, algo=FLP, n_jobs=1)
    ours = FLP(asia).predict(rows, show_progress=False)
    assert theirs[ours.columns].to_dict("records") == ours.to_dict("records")


def test_other_undirected_models():
    network = markov_network([(("a", "b"), [[5, 1], [1, 2]]), (("b", "c"), [[1, 3], [4, 1]])])
    for model in (network, network.to_junction_tree()):
        assert FLP(model).query(["a"], {"c": 0}).values == pytest.approx([0.5, 0.5])


def test_markov_tables_are_aligned_by_state_name():
    network = markov_network([(("a", "b"), [[1, 1], [1, 1]])])
    network.add_factors(DiscreteFactor(["a"], [2], [1, 2], {"a": ["no", "yes"]}))
    network.add_factors(DiscreteFactor(["a"], [2], [4, 1], {"a": ["yes", "no"]}))
    assert FLP(network).top_k(["a"])[0] == ({"a": "yes"}, pytest.approx(8 / 9))
    network.add_factors(DiscreteFactor(["a"], [2], [1, 1], {"a": ["on", "off"]}))
    with pytest.raises(ValueError, match="gives 'a' the states 'on', 'off'"):
        FLP(network)


@pytest.mark.parametrize("engine", ENGINES)
def test_hundreds_of_unlikely_observations_do_not_underflow(engine):
    signs = {f"s{i}": 1 for i in range(601)}
    rates = [[1e-9, 2e-9] if i % 2 else [2e-9, 1e-9] for i in range(1, 602)]
    tables = {(s, "cause"): [1 - np.array(r), r] for s, r in zip(signs, rates, strict=True)}
    network = bayesian_network({("cause",): [0.5, 0.5]} | tables)
    answer = FLP(network, engine).map_query(["cause"], signs, return_probability=True)
    assert answer == ({"cause": 1}, pytest.approx(2 / 3))


@pytest.mark.parametrize("engine", ENGINES[:3])
def test_conflicting_strong_evidence_keeps_its_precision(engine):
    """Every assignment has a weight far below pgmpy's absolute tolerance."""
    agree = [[1, 1e-9], [1e-9, 1]]
    links = [((i, i + 1), agree) for i in range(5)]
    network = markov_network([((0,), [1, 0]), *links, ((5,), [0, 1])])
    marginals = FLP(network, engine).query([1, 2, 3, 4], joint=False)
    assert [marginals[i].values[1] for i in range(1, 5)] == pytest.approx([0.2, 0.4, 0.6, 0.8])


def test_a_chain_of_200_labels():
    network = chain(200, [0.4, 0.6], [[0.3, 0.8], [0.7, 0.2]])
    answer, probability = FLP(network).map_query(return_probability=True)
    assert list(answer.values()) == [1, 0] * 100
    assert np.log(probability) == pytest.approx(np.log(0.6 * 0.8**100 * 0.7**99))

    # Its steps ignore the label before, so the chain is one factor of independent labels.
    network = chain(200, [0.9, 0.1], [[0.9, 0.9], [0.1, 0.1]])
    answer, score = FGFM(network).f_measure_query(return_expected_f=True)
    others = np.arange(200)
    assert all(answer.values())
    assert score == pytest.approx(
        20 * binom.pmf(others, 199, 0.1) @ (2 / (others + 201)), rel=1e-11
    )


def test_a_thousand_labels_that_spell_out_twenty_hidden_variables():
    rng = np.random.default_rng(0)
    sets, chances = rng.random((20, 40, 50)) < 0.2, rng.dirichlet(np.full(40, 0.2), 20)
    tables = {("root",): [1.0]} | {(f"f{f}", "root"): chances[f][:, None] for f in range(20)}
    labels = {(f"y{f}_{i}", f"f{f}"): sets[f, :, i] for f, i in product(range(20), range(50))}
    network = bayesian_network(tables | {family: [~y, y] for family, y in labels.items()})
    names = [name for name, _ in labels]
    modes = sets[np.arange(20), chances.argmax(axis=1)].ravel()
    assert list(FLP(network).map_query(names).values()) == modes.tolist()
    assert list(FGFM(network).f_measure_query(names).values()) == list(
        maximize_f_measure(chances, sets)
    )


def test_a_factor_past_the_limit_is_refused_and_can_be_sampled():
    network = dense_markov_network(40, strength=0.03)
    for ask in (FLP(network).map_query, FGFM(network).f_measure_query):
        with pytest.raises(ValueError, match=r"factor of 'y1', 'y0'.*max_cells.*auto"):
            ask()
    assert set(FLP(network, ApproxInference, n_samples=1000).map_query().values()) == {1}

    # The weight of an assignment depends only on its number of ones.
    ones = np.arange(41)
    weights = binom.pmf(ones, 40, expit(np.log(3))) * np.exp(-0.03 * ones * (40 - ones))
    answer, score = FGFM(network, ApproxInference, n_samples=2000).f_measure_query(
        return_expected_f=True
    )
    assert all(answer.values())
    assert score == pytest.approx(np.average(2 * ones / (ones + 40), weights=weights), abs=0.005)


def test_a_large_part_that_the_query_does_not_need_is_no_obstacle():
    not_both = [((f"y{i}", f"y{j}"), [[1, 1], [1, 0]]) for i in range(40) for j in range(i)]
    engine = FLP(markov_network([*not_both, (("a",), [1, 2])]), n_samples=100)
    assert engine.map_query(["a"], {"y0": 1}) == {"a": 1}
    with pytest.raises(ValueError, match="impossible.*'y1', 'y0'"):
        engine.map_query(["a"], {"y0": 1, "y1": 1})


def test_sampling_warns_of_a_mode_that_rests_on_nothing():
    network = dense_markov_network(70, strength=0.001)
    with pytest.warns(UserWarning, match="may not be the most probable"):
        FLP(network, ApproxInference, n_samples=50).map_query(list(network)[:35])


def test_sampling_warns_where_few_samples_agree_with_the_evidence():
    """Strong ties at odds with each other, and too many for a draw to look ahead to."""
    pairs = [(f"y{i}", f"y{j}") for i in range(46) for j in range(i)]
    strengths = np.random.default_rng(0).normal(0, 8, len(pairs))
    ties = [(pair, np.exp(s * np.eye(2))) for pair, s in zip(pairs, strengths, strict=True)]
    with pytest.warns(ApproximationWarning, match="may be far off"):
        FLP(markov_network(ties), ApproxInference, n_samples=600).query(["y0"])


def test_a_sampled_ranking_is_scored_exactly(alarm):
    exact = FLP(alarm).top_k(FAULTS, SIGNS, k=3)
    sampled = FLP(alarm, ApproxInference).top_k(FAULTS, SIGNS, k=3)
    assert sampled == [(states, pytest.approx(p, rel=1e-9)) for states, p in exact]


def test_sampling_changes_its_order_where_the_evidence_kills_the_samples():
    """Drawn before b, a and c agree once in 210 times. Their table is too large to hold whole."""
    question = ["a"], {"ab": 1, "bc": 1, "ac": 1}
    answer = FLP(all_equal(210), ApproxInference, n_samples=600).query(*question)
    assert answer.values[0] == pytest.approx(0.9, abs=0.04)


def test_a_near_miss_of_the_limit_is_searched_further():
    """The three greedy orders of this grid take more than 20,000 cells."""
    grid = nx.grid_2d_graph(9, 9)
    network = markov_network([(edge, [[2, 1], [1, 3]]) for edge in grid.edges])
    assert set(FLP(network, max_cells=20_000).map_query().values()) == {1}


def test_sampling_repeats_with_its_seed(alarm):
    def marginal(seed):
        return FLP(alarm, ApproxInference, random_state=seed).query(["CO"], SIGNS).values.tolist()

    assert marginal(0) == marginal(0) != marginal(1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_limits_are_refused_under_a_memory_cap(request):
    script = """
import resource
from pgmpy.inference import ApproxInference
from pgmx.inference import FGFM, FLP
from tests.inference.networks import chain, dense_markov_network

dense, long = dense_markov_network(45), chain(200, [0.4, 0.6], [[0.3, 0.8], [0.7, 0.2]])
FGFM(long).f_measure_query()  # BLAS reserves its buffers on first use
with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + (200 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for ask in [
    FLP(dense).map_query,
    FGFM(dense).f_measure_query,
    lambda: FLP(dense).query(["y0"]),
    lambda: FLP(long).query(list(long)),
    lambda: FLP(long).top_k(k=10**12),
    FGFM(long, max_cells=30_000).f_measure_query,
    FLP(dense, ApproxInference, n_samples=10**9).map_query,
]:
    try:
        ask()
    except ValueError as error:
        print(error)
"""
    root = request.config.rootpath
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert run.stdout.count("past the limit of") == 7, run.stderr


def test_threads_and_n_jobs_change_nothing(alarm, small_blocks):
    small_blocks(20_000)
    rows = sample(alarm, 60, seed=0).drop(columns=FAULTS)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    serial = FLP(alarm).predict(rows, n_jobs=1, show_progress=False)
    engine = FLP(alarm)
    assert engine.predict(rows, n_jobs=3, show_progress=False).equals(serial)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda row: engine.map_query(FAULTS, row), rows.to_dict("records"))
    assert list(answers) == serial.to_dict("records")


@pytest.mark.parametrize("engine", ENGINES)
def test_the_callers_objects_are_never_changed(alarm, engine):
    virtual = [DiscreteFactor(["HISTORY"], [2], [0.9, 0.1])]
    arguments = (list(FAULTS), dict(SIGNS), virtual)
    rows = sample(alarm, 3, seed=0)[list(SIGNS)]
    nodes, tables, copy = list(alarm), [cpd.copy() for cpd in alarm.cpds], rows.copy()
    flp = FLP(alarm, engine, n_samples=100)
    flp.query(*arguments).values[:] = 0
    flp.predict(rows, FAULTS, virtual, show_progress=False)
    assert flp.model is alarm and list(alarm) == nodes and alarm.cpds == tables
    assert arguments == (FAULTS, SIGNS, [DiscreteFactor(["HISTORY"], [2], [0.9, 0.1])])
    assert rows.equals(copy)


def test_a_pickle_holds_only_the_arguments(alarm):
    engine = FLP(alarm, ApproxInference, n_samples=500, random_state=3)
    assert engine.__getstate__()["state"] == {
        "model": alarm,
        "engine": ApproxInference,
        "max_cells": 50_000_000,
        "n_samples": 500,
        "random_state": 3,
        "time_limit": None,
    }
    pickled = pickle.dumps(engine)
    assert b"pgmx.inference._flp" in pickled and b"pgmx.algorithms" not in pickled
    assert pickle.loads(pickled).top_k(FAULTS, SIGNS) == engine.top_k(FAULTS, SIGNS)


def test_engines_pickled_by_the_first_release_still_open():
    """The fixture holds a stand-in for the network, whose form is pgmpy's concern."""
    stored = Path(__file__).parent / "stored" / "engines-1.pickle"
    unpickler = pickle.Unpickler(io.BytesIO(stored.read_bytes()))
    unpickler.persistent_load = lambda _: chain(2, [0.4, 0.6], [[0.3, 0.8], [0.7, 0.2]])
    flp, fgfm = unpickler.load()
    assert flp.map_query() == {"y0": 1, "y1": 0}
    assert fgfm.engine is ApproxInference
    assert fgfm.f_measure_query(beta=3) == {"y0": 1, "y1": 1}


def test_progress_ends_at_100_percent_on_stderr(alarm, instant_bars, capsys):
    rows = sample(alarm, 5, seed=0)[list(SIGNS)]
    FLP(alarm).predict(rows, FAULTS)
    shown = capsys.readouterr()
    assert not shown.out and "100%" in shown.err.split("\r")[-1]
    FLP(alarm).predict(rows, FAULTS, show_progress=False)
    FLP(alarm).map_query(FAULTS, SIGNS)
    assert capsys.readouterr() == ("", "")


def test_bad_models_and_options_are_refused(alarm):
    with pytest.raises(TypeError, match="with its tables, not DAG"):
        FLP(DAG([("a", "b")]))
    with pytest.raises(ValueError, match="negative, infinite or NaN"):
        FLP(markov_network([(("a", "b"), [[1, -1], [1, 1]])]))
    for engine in (Mplp, "ve", VariableElimination(alarm)):
        with pytest.raises(TypeError, match="engine must be"):
            FLP(alarm, engine)
    for option in ("max_cells", "n_samples", "random_state"):
        with pytest.raises(ValueError, match=option):
            FLP(alarm, **{option: -1})


@pytest.mark.parametrize("k", [0, -3, 2.5, None])
def test_bad_k_is_refused(k):
    with pytest.raises(ValueError, match="k must"):
        FLP(chain(2, [0.5, 0.5], [[0.9, 0.2], [0.1, 0.8]])).top_k(k=k)
