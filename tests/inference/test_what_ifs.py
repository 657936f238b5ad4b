"""`do=` is refused just where its answer rests on an unsettled arrow or on old values."""

import io
import pickle
from functools import partial
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge
from pgmpy.models import DiscreteBayesianNetwork

from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.directions import unsettled_edges
from pgmx.algorithms.structure.equivalence import parents_after_reversal, reversible_edges
from pgmx.estimators import H2PC
from pgmx.inference import FLP
from pgmx.models import MixedBayesianNetwork
from pgmx.models._arrows import Arrows
from pgmx.structure_score.batch import default_score


def unsettled(dag):
    return {frozenset((u, v)) for u, v, mark in dag.edges(data="unsettled") if mark}


def line(cause, effect):
    x, noise, other = np.random.default_rng(0).normal(size=(3, 1000))
    return pd.DataFrame({cause: x, effect: 2 * x + noise, "other": other})


@pytest.mark.parametrize("names", [("dose", "response"), ("treatment", "outcome"), (1, 0)])
def test_a_line_is_directed_by_knowledge_or_by_the_users_own_graph(names):
    cause, effect = names
    learner = H2PC(line(cause, effect))
    dag = learner.estimate()
    net = learner.to_mixed_network(dag)
    with pytest.raises(ValueError, match=f"{cause!r}.*{effect!r}.*temporal_order"):
        net.predict({}, [effect], do={cause: 1.0})
    assert net.predict({}, ["other"], do={cause: 1.0})["other"][0] == pytest.approx(0, abs=0.1)
    ordered = learner.estimate(expert_knowledge=ExpertKnowledge(temporal_order=[[cause], [effect]]))
    for graph in ordered, DAG([(cause, effect)]):
        found = learner.to_mixed_network(graph).predict({}, [effect], do={cause: 1.0})
        assert found[effect][0] == pytest.approx(2, abs=0.15)


def test_copies_and_files_remember_the_arrow(tmp_path):
    learner = H2PC(df := line("x", "y"))
    dag = pickle.loads(pickle.dumps(learner.estimate().copy()))
    net, file = MixedBayesianNetwork(dag).fit(df), io.StringIO()
    net.to_json(file)
    loaded = MixedBayesianNetwork.from_json(io.StringIO(file.getvalue()))
    for own in net.copy(), loaded:
        for ask in own.simulate, lambda do, own=own: own.log_likelihood(df, do=do):
            with pytest.raises(ValueError, match="which way"):
                ask(do={"x": 1.0})
    tables = H2PC(df > 0).to_bayesian_network(dag)
    tables.save(path := str(tmp_path / "tables.bif"))
    refitted = DiscreteBayesianNetwork(dag).fit(df > 0)
    for own in refitted, tables.copy(), net.to_discrete(), DiscreteBayesianNetwork.load(path):
        with pytest.raises(ValueError, match="which way"):
            FLP(own).query(["y"], do={"x": own.states["x"][0]})


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_curve_settles_an_arrow_and_a_near_tie_does_not(gaps):
    rng = np.random.default_rng(0)
    x, noise, more_noise = rng.normal(size=(3, 1500))
    t = rng.random(1500) < 0.5
    df = pd.DataFrame({"x": x, "square": x**2 + noise / 2, "t": t, "shifted": 2 * t + more_noise})
    df["shifted"] = df.shifted.mask(rng.random(1500) < gaps)
    dag = H2PC(df).estimate()
    assert dag.has_edge("x", "square")
    assert unsettled(dag) == {frozenset(("t", "shifted"))}


def test_rows_that_hold_old_effects_are_refused():
    rng = np.random.default_rng(0)
    t, (age, *noise) = rng.random(1000) < 0.5, rng.normal(size=(4, 1000))
    df = pd.DataFrame({"t": t, "age": age, "dose": 2 * t + noise[0], "rash": t + noise[1]})
    df["y"] = df.dose + age + noise[2]
    net = MixedBayesianNetwork([("t", "dose"), ("dose", "y"), ("age", "y"), ("t", "rash")]).fit(df)
    for rows in df, df.drop(columns="t"), df[~df.t].iloc[0].to_dict():
        with pytest.raises(ValueError, match="'dose'.*old values"):
            net.predict(rows, ["y"], do={"t": True})
    with pytest.raises(ValueError, match="old values"):
        net.impute(df.assign(y=np.nan), do={"t": True})
    # The rash is an effect too, but says nothing of y.
    on, off = (net.predict(df.drop(columns="dose"), ["y"], do={"t": v}).y for v in (True, False))
    assert (on - off).mean() == pytest.approx(2, abs=0.2)
    treated = df[df.t]
    assert np.allclose(net.predict(treated, ["y"], do={"t": True}), net.predict(treated, ["y"]))
    stated = net.predict({"dose": 3.0, "age": 0.0}, ["y"], do={"t": True})
    assert stated.y[0] == pytest.approx(3, abs=0.2)


def equivalent_dags(seed, n=5):
    """A random DAG's edges, some that are known, and every equivalent DAG that agrees with them."""
    rng = np.random.default_rng(seed)
    edges = [pair for pair in combinations(range(n), 2) if rng.random() < 0.55]
    known = {edge for edge in edges if rng.random() < 0.15}

    def colliders(own):
        into = [(a, b, c) for a, c in own for b, d in own if c == d and a < b]
        return {(a, b, c) for a, b, c in into if (a, b) not in edges}

    orders = permutations(range(n))
    dags = {frozenset((u, v) if r[u] < r[v] else (v, u) for u, v in edges) for r in orders}
    return edges, known, [d for d in dags if known <= d and colliders(d) == colliders(edges)]


def test_a_reversal_gives_an_equivalent_dag():
    for seed in range(60):
        edges, known, dags = equivalent_dags(seed)
        reversible = reversible_edges(edges, known)
        for u, v in reversible:
            changed = parents_after_reversal(nx.DiGraph(edges), (u, v), reversible)
            rival = {edge for edge in edges if edge[1] not in changed}
            rival |= {(parent, child) for child, own in changed.items() for parent in own}
            assert (v, u) in rival
            assert rival in dags


def test_refusals_agree_with_the_answers_of_all_equivalent_dags():
    def answer(covariance, dag, x, y, seen):
        """The coefficients of x and of the evidence in E[y | do(x), seen]."""
        slopes, variances = np.zeros((5, 5)), np.ones(5)
        for v in set(range(5)) - {x}:
            own = [p for p, child in dag if child == v]
            slopes[v, own] = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own, v])
            variances[v] = covariance[v, v] - slopes[v] @ covariance[v]
        mixing = np.linalg.inv(np.eye(5) - slopes)
        after, given = mixing * variances @ mixing.T, [x, *seen]
        return np.linalg.solve(after[np.ix_(given, given)], after[given, y])

    verdicts = []
    for seed in range(30):
        edges, known, dags = equivalent_dags(seed)
        rng, slopes = np.random.default_rng(seed), np.zeros((5, 5))
        for u, v in edges:
            slopes[v, u] = rng.uniform(0.5, 1.5)
        mixing = np.linalg.inv(np.eye(5) - slopes)
        arrows = Arrows(edges, reversible_edges(edges, known))
        for x, y in permutations(range(5), 2):
            for seen in [], [rng.choice([v for v in range(5) if v not in (x, y)])]:
                answers = [answer(mixing @ mixing.T, dag, x, y, seen) for dag in dags]
                try:
                    arrows.check([x], [y], seen, seen)
                    is_refused = False
                except ValueError:
                    is_refused = True
                verdicts.append((np.ptp(answers, axis=0).max() > 1e-8, is_refused))
    depends, refused = np.array(verdicts).T
    assert 0.1 < depends.mean() < 0.9
    assert (refused == depends).all()


@pytest.mark.parametrize("as_states", [False, True])
@pytest.mark.parametrize(("weight", "is_settled"), [(1.0, True), (0.0, False)])
def test_a_collider_settles_arrows_only_if_the_rows_show_it(weight, is_settled, as_states):
    a, b, *noise = np.random.default_rng(0).normal(size=(4, 1500))
    df = pd.DataFrame({"a": a, "b": b, "c": (c := a + weight * b + noise[0]), "d": c + noise[1]})
    table, edges = H2PC(df > 0 if as_states else df)._table, [(0, 2), (1, 2), (2, 3)]
    found = unsettled_edges(table, edges, Constraints(4, 4), partial(default_score, refine=True))
    assert found == (set() if is_settled else set(edges))
