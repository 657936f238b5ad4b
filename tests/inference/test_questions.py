"""Probabilities, likelihoods, gaps and information, against the full joint."""

import cProfile
import pstats
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pgmpy import config
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import ApproxInference, BeliefPropagation, VariableElimination
from pgmpy.readwrite import BIFReader, BIFWriter
from scipy.stats import entropy

from pgmx.data.cells.bins import range_names
from pgmx.inference import FGFM, FLP, is_exact
from pgmx.metrics import held_out_log_likelihood
from tests.inference.networks import (
    bayesian_network,
    chain,
    dense_markov_network,
    expected_f,
    markov_network,
    random_network,
    random_rows,
    weights,
)
from tests.support import example_network, sample

QUIET = {"show_progress": False}


def random_case(seed, n_rows=12):
    """A network, a query, an intervention, and rows of which some may be impossible."""
    rng = np.random.default_rng(seed)
    network = random_network(rng, markov=seed % 3 == 2)
    names = [str(name) for name in rng.permutation(list(network))]
    query, columns = names[: 1 + len(names) // 3], names[1 + len(names) // 3 :][:4]
    do = {names[-1]: str(rng.choice(network.states[names[-1]]))} if seed % 3 == 1 else None
    return network, query, do, random_rows(rng, network, columns, n_rows)


def with_scattered_gaps(network, rows):
    """Idle variables give each row a pattern of its own, which sends it to the compiled loop."""
    idle = [f"idle{i}" for i in range(8)]
    network = network.copy()
    network.add_nodes_from(idle)
    for name in idle:
        if hasattr(network, "cpds"):
            network.add_cpds(TabularCPD(name, 1, [[1]], state_names={name: ["s0"]}))
        else:
            network.add_factors(DiscreteFactor([name], [1], [1], {name: ["s0"]}))
    patterns = (dict(zip(idle, cells, strict=True)) for cells in product(["s0", None], repeat=8))
    return network, [row | gaps for row, gaps in zip(rows, patterns, strict=False)]


@pytest.mark.parametrize("scattered", [False, True])
def test_every_question_on_a_table_equals_the_full_joint(scattered):
    n_checked = 0
    for seed in range(18):
        network, query, do, rows = random_case(seed, 70 if scattered else 12)
        if scattered:
            network, rows = with_scattered_gaps(network, rows)
        flp, states, options = FLP(network), network.states, {"do": do, "n_jobs": 1, **QUIET}
        if not (partition := weights(network, [], {}, do)):
            continue
        frame = pd.DataFrame(rows, index=np.arange(len(rows))[::-1]).assign(**do or {})
        rows = [{v: cell for v, cell in row.items() if v not in (do or ())} for row in rows]
        totals = np.array([weights(network, [], row, do) for row in rows]) / partition
        found = flp.log_probability(frame, **options)
        assert np.exp(found).tolist() == pytest.approx(totals, rel=1e-9, abs=0)
        if not totals.all():
            labels = "|".join(map(str, frame.index[totals == 0]))
            with pytest.raises(ValueError, match=f"row ({labels}) .*impossible"):
                flp.predict_probability(frame, query, **options)
        if not totals.any():
            continue

        frame, rows = frame[totals > 0], [r for r, p in zip(rows, totals, strict=True) if p]
        chances = flp.predict_probability(frame, query, **options)
        modes, of_modes = flp.predict(frame, query, return_probability=True, **options)
        filled = flp.impute(frame, **options)
        positive = {name: states[name][0] for name in query}
        _, scores = FGFM(network).predict(
            frame, query, 1.0, positive, return_expected_f=True, **options
        )
        for index, row in zip(frame.index[:12], rows, strict=False):
            joint = weights(network, query, row, do)
            joint = joint / joint.sum()
            for axis, name in enumerate(query):
                marginal = np.moveaxis(joint, axis, 0).reshape(len(states[name]), -1).sum(axis=1)
                columns = [f"{name}_{state}" for state in states[name]]
                assert chances.loc[index, columns].tolist() == pytest.approx(marginal)
            mode = tuple(states[name].index(modes.at[index, name]) for name in query)
            assert [joint[mode], of_modes[index]] == pytest.approx([joint.max()] * 2)

            outcomes = dict(zip(product(*(states[v] for v in query)), joint.ravel(), strict=True))
            sets = list(product([0, 1], repeat=len(query)))
            assert scores[index] == pytest.approx(
                expected_f(outcomes, positive.values(), sets).max()
            )

            completions = weights(network, list(row), row, do)
            chosen = tuple(states[name].index(filled.at[index, name]) for name in row)
            assert completions[chosen] == pytest.approx(completions.max())
            n_checked += 1
    assert n_checked > 100


@pytest.mark.parametrize("engine", [None, VariableElimination])
def test_single_queries_with_sets_and_interventions_equal_the_full_joint(engine):
    n_checked = 0
    for seed in range(15):
        network, query, do, (row, *_) = random_case(seed)
        flp, states = FLP(network, engine), network.states
        row[query[0]] = set(states[query[0]][:2])
        joint = weights(network, query, row, do)
        if not joint.any():
            continue
        total, joint = joint.sum() / weights(network, [], {}, do), joint / joint.sum()
        assert flp.log_probability(row, do=do) == pytest.approx(np.log(total))
        assert flp.query(query, row, do=do).values == pytest.approx(joint)
        (_, best), *_ = flp.top_k(query, row, do=do)
        mode = flp.map_query(query, row, do=do)
        assert [joint[tuple(states[v].index(mode[v]) for v in query)], best] == pytest.approx(
            [joint.max()] * 2
        )

        candidates = [name for name in network if name not in query]
        gains = flp.information_gain(query, candidates, row, do=do)
        assert (gains.diff().dropna() < 1e-11).all()
        for name in candidates:
            both = weights(network, [name, *query], row, do).reshape(len(states[name]), -1)
            expected = entropy(both.sum(0)) + entropy(both.sum(1)) - entropy(both.ravel())
            assert gains[name] == pytest.approx(expected, abs=1e-12)
        n_checked += 1
    assert n_checked >= 8


@pytest.mark.parametrize("copies", [1, 5])
def test_rows_with_their_own_gaps_break_ties_as_single_queries_do(copies):
    differ = [[1, 2], [2, 1]]
    links = [((f"v{a}", f"v{b}"), differ) for a, b in [(0, 3), (3, 1), (1, 2), (2, 4), (4, 5)]]
    network = markov_network([*links, (("v5", "x"), differ), (("v3", "w"), np.ones((2, 2)))])
    rows = [{"w": w, "x": x} for w in (0, 1, None) for x in (0, 1, None)]
    network, rows = with_scattered_gaps(network, rows * copies)
    flp, query = FLP(network), ["v0", "v1", "v2", "v4"]
    together = flp.predict(pd.DataFrame(rows), query, **QUIET)
    assert together.to_dict("records") == [flp.map_query(query, row) for row in rows]


def test_a_gap_in_the_cause_of_many_labels_is_answered():
    rare, telling = [[0.9, 0.8], [0.1, 0.2]], [[0.8, 0.3], [0.2, 0.7]]
    labels = {(f"y{i}", "cause"): telling if i < 2 else rare for i in range(50)}
    sensor = {("x", "cause"): [[0.999, 0.001], [0.001, 0.999]], ("cause",): [0.5, 0.5]}
    rows = [{"x": 0, "cause": None}, {"x": 1, "cause": None}, {"x": 1, "cause": 0}]
    network, rows = with_scattered_gaps(bayesian_network(labels | sensor), rows * 12)
    found = FLP(network).predict(pd.DataFrame(rows), **QUIET)
    assert found.to_numpy().tolist() == [[first] * 2 + [0] * 48 for first in (0, 1, 0) * 12]


def test_rows_too_large_for_an_order_of_their_own_equal_single_queries():
    network, rng = dense_markov_network(17, strength=0.1), np.random.default_rng(0)
    rows = [{f"y{i}": int(rng.integers(2))} for i in rng.integers(2, 17, 40)]
    network, rows = with_scattered_gaps(network, rows)
    flp, frame = FLP(network), pd.DataFrame(rows)
    chances = flp.predict_probability(frame, ["y0"], **QUIET)
    modes = flp.predict(frame, ["y0", "y1"], **QUIET)
    for index in (0, 20, 39):
        assert chances.loc[index].tolist() == pytest.approx(flp.query(["y0"], rows[index]).values)
        assert modes.loc[index].to_dict() == flp.map_query(["y0", "y1"], rows[index])


def test_scattered_gaps_get_the_answers_of_pgmpy(small_blocks):
    alarm = example_network("alarm")
    rows = sample(alarm, 300, seed=0).drop(columns=["HYPOVOLEMIA", "CO"])
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    small_blocks(32_000)
    found = FLP(alarm).predict_probability(rows, n_jobs=2, **QUIET)
    for index in (0, 299):
        theirs = VariableElimination(alarm).query(["CO"], rows.loc[index].dropna().to_dict())
        assert found.loc[index, ["CO_LOW", "CO_NORMAL", "CO_HIGH"]].tolist() == pytest.approx(
            theirs.values
        )


@pytest.mark.parametrize("method", ["predict", "predict_probability", "log_probability", "impute"])
def test_scattered_gaps_take_no_python_for_each_row(method):
    """Planning a row's own pattern takes hundreds of calls, and the compiled loop none."""
    network = chain(30, [0.6, 0.4], [[0.83, 0.29], [0.17, 0.71]])
    rows = sample(network, 400, seed=0).drop(columns="y0")
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)

    def n_calls(table):
        with cProfile.Profile() as profile:
            getattr(FLP(network), method)(table, n_jobs=1, **QUIET)
        return pstats.Stats(profile).total_calls

    getattr(FLP(network), method)(rows, **QUIET)  # compiles
    assert n_calls(rows) - n_calls(rows[:100]) < 10 * 300


def test_a_long_table_is_answered_in_blocks_of_bounded_memory(small_blocks):
    network = chain(40, [0.5, 0.5], [[1, 0.3], [0, 0.7]])
    rows = sample(network, 30_000, seed=0)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.01)
    flp = FLP(network)
    whole = flp.log_probability(rows, **QUIET)
    small_blocks(62_500)
    tracemalloc.start()
    found = flp.log_probability(rows, n_jobs=1, **QUIET)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.to_numpy() == pytest.approx(whole.to_numpy()) and peak < 8 * 500_000
    rows.loc[2_000, ["y0", "y1"]] = [0, 1]
    with pytest.raises(ValueError, match="row 2000 is impossible"):
        flp.impute(rows, **QUIET)


@pytest.mark.parametrize("n_states", [128, 129, 300])
def test_narrow_codes_hold_every_state_and_every_set(n_states):
    chances = np.arange(1, n_states + 1) / (n_states * (n_states + 1) / 2)
    flp = FLP(bayesian_network({("a",): chances, ("b",): [0.5, 0.5]}))
    rows = pd.DataFrame({"a": [n_states - 1, None, *({0, k} for k in range(1, n_states))]})
    expected = [chances[-1], 1, *(chances[0] + chances[1:])]
    assert np.exp(flp.log_probability(rows)).tolist() == pytest.approx(expected)
    assert flp.impute(rows)["a"].tolist() == [n_states - 1] * 2 + list(range(1, n_states))
    assert flp.log_probability(pd.DataFrame({"b": [0]}), do={"a": n_states - 1})[0] == np.log(0.5)


@pytest.mark.parametrize("kind", [set, frozenset, list, tuple, np.array, pd.Categorical])
def test_any_collection_of_states_is_a_set(kind):
    flp = FLP(bayesian_network({("a",): [0.1, 0.2, 0.7]}, {"a": ["x", "y", "z"]}))
    assert flp.log_probability({"a": kind(["x", "z"])}) == pytest.approx(np.log(0.8))
    rows = pd.DataFrame([{"a": "y"}, {"a": kind(["x", "y"])}])
    assert np.exp(flp.log_probability(rows)).tolist() == pytest.approx([0.2, 0.3])


def test_a_tuple_is_a_state_where_the_states_are_tuples():
    flp = FLP(bayesian_network({("a",): [0.1, 0.2, 0.7]}, {"a": [0, 1, (0, 1)]}))
    assert flp.log_probability({"a": (0, 1)}) == pytest.approx(np.log(0.7))
    with pytest.raises(ValueError, match=r"Unknown state \(1, 0\)"):
        flp.log_probability({"a": (1, 0)})


def test_an_intervention_is_not_an_observation():
    tables = {("z",): [0.5, 0.5], ("x", "z"): [[0.9, 0.1], [0.1, 0.9]]}
    flp = FLP(bayesian_network(tables | {("y", "z"): [[0.8, 0.2], [0.2, 0.8]]}))
    assert flp.query(["y"], {"x": 1}).values[1] == pytest.approx(0.74)
    assert flp.query(["y"], do={"x": 1}).values[1] == pytest.approx(0.5)
    assert list(flp.map_query(do={"x": 1})) == ["z", "y"]
    assert flp.query(["y"], {"x": 1}).values[1] == pytest.approx(0.74)
    assert flp.log_probability({"x": 0}, do={"x": 1}) == 0


@pytest.mark.parametrize(
    ("states", "cells", "expected", "dtype"),
    [
        (["no", "yes"], pd.Categorical(["no", None]), ["no", "yes"], "category"),
        (["0", "1"], pd.array([0, None], "Int64"), [0, 1], "Int64"),
        (["0", "1"], [0.0, np.nan], [0.0, 1.0], "float64"),
        (["FALSE", "TRUE"], [False, None], [False, True], "object"),
        (["no", "yes"], [np.nan, np.nan], ["yes", "yes"], None),
        (range_names([40]), [33.0, np.nan], [33.0, "over_40"], "object"),
    ],
)
def test_a_gap_is_filled_as_its_column_spells_states(states, cells, expected, dtype):
    network = bayesian_network({("a",): [0.3, 0.7]}, {"a": list(states)})
    rows = pd.DataFrame({"a": cells}).set_axis(["same", "same"])
    before = rows.copy()
    filled = FLP(network).impute(rows, **QUIET)
    assert filled["a"].tolist() == expected and filled.index.equals(rows.index)
    assert dtype is None or filled["a"].dtype == dtype
    assert rows.equals(before)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda e: e.log_probability(pd.DataFrame({"smok": ["yes"]})), "'smok'"),
        (lambda e: e.impute(pd.DataFrame({"smoke": ["no", "ja"]})), "'ja' of 'smoke' in row 1"),
        (lambda e: e.predict_probability(pd.DataFrame({"tub": ["no", {"ja"}]})), "'ja'.* row 1"),
        (lambda e: e.query(["lung"], {"smoke": set()}), "states of 'smoke' is empty"),
        (lambda e: e.query(["lung"], do={"smok": "no"}), "in do.*'smok'"),
        (lambda e: e.query(["lung"], do={"smoke": {"yes", "no"}}), "'smoke' to one state"),
        (lambda e: e.query(["lung"], do={"smoke": None}), "'smoke' to one state"),
        (lambda e: e.query(["lung"], do={"lung": "no"}), "queried and set by do: 'lung'"),
        (lambda e: e.query(["xray"], {"either": {"no"}, "tub": "yes"}), "impossible.*'either'"),
        (lambda e: e.query(["lung"], {"tub": "no"}, do={"tub": "yes"}), "do sets 'tub' to another"),
        (lambda e: e.information_gain(["lung"], ["xra"]), "'xra'"),
        (lambda e: e.information_gain(["lung"], ["lung"]), "variables and candidates: 'lung'"),
        (lambda e: FLP(e.model.to_markov_model()).query(["tub"], do={"asia": "no"}), "Bayesian"),
        (lambda e: FLP(e.model, time_limit=0), "time_limit"),
    ],
)
def test_bad_questions_name_their_cause(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(FLP(example_network("asia")))


@pytest.mark.parametrize("engine", [None, VariableElimination, BeliefPropagation, ApproxInference])
def test_single_precision_does_not_underflow(engine):
    sensors = {(f"s{i}", "cause"): [[0.9, 0.1], [0.1, 0.9]] for i in range(60)}
    config.set_dtype("float32")
    try:
        flp = FLP(bayesian_network({("cause",): [0.5, 0.5]} | sensors), engine)
        evidence = {name: 1 for name, _ in sensors}
        assert flp.map_query(["cause"], evidence) == {"cause": 1}
        assert flp.query(["cause"], evidence).values == pytest.approx([0, 1])
    finally:
        config.set_dtype("float64")


def test_a_sampled_likelihood_is_close_and_marked():
    alarm = example_network("alarm")
    rows = sample(alarm, 3, seed=0)[["BP", "CVP", "HRBP", "SAO2"]]
    exact, sampled = (FLP(alarm, e).log_probability(rows, **QUIET) for e in (None, ApproxInference))
    assert sampled.tolist() == pytest.approx(exact.tolist())
    assert is_exact(exact) and not is_exact(sampled)


def through_bif(network):
    return BIFReader(string=str(BIFWriter(network))).get_model()


def test_bins_named_by_their_ranges_survive_a_bif_file():
    edges = [-2.5e-7, 0.1 + 0.2, 65, 1e22]
    states = {"age": list(range_names(edges)), "ill": ["no", "yes"]}
    chances = np.array([0.1, 0.2, 0.3, 0.4, 0.5])
    tables = {("age",): [0.2] * 5, ("ill", "age"): [1 - chances, chances]}
    network = through_bif(bayesian_network(tables, states))
    rows = pd.DataFrame({"age": [-1, 0.1 + 0.2, 65.0, 66.0, 1e23]})
    assert FLP(network).predict_probability(rows, **QUIET)["ill_yes"].tolist() == pytest.approx(
        chances
    )
    assert FLP(network).query(["ill"], {"age": 66.0}).values[1] == pytest.approx(0.4)
    score = held_out_log_likelihood(network, rows.assign(ill="yes"))
    assert score == pytest.approx(np.log(0.2 * chances).mean())


def test_a_mark_for_a_gap_is_read_as_the_learners_read_it():
    tables = {("age",): [0.2, 0.8], ("ill", "age"): [[0.9, 0.3], [0.1, 0.7]]}
    flp = FLP(bayesian_network(tables, {"age": list(range_names([40])), "ill": ["no", "yes"]}))
    ages = ["?", *(f"{age}.5" for age in range(41, 71))]
    rows = pd.DataFrame({"age": ages, "ill": ["yes", "?", *["no"] * 29]})
    assert np.exp(flp.log_probability(rows))[:3].tolist() == pytest.approx([0.58, 0.8, 0.24])
    assert flp.impute(rows).to_numpy()[:2].tolist() == [["over_40", "yes"], ["41.5", "yes"]]
    assert rows["age"][0] == "?"
