"""The families against independent fits, and one more family against the search and the fit."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import ExpertKnowledge
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.families.base import Family, Proposal
from pgmx.algorithms.families.linear import straight
from pgmx.algorithms.regression.logit import MultinomialLikelihood
from pgmx.estimators import H2PC
from pgmx.structure_score import MixedScore
from tests.models.mixed.networks import fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Total(Family):
    """A number that is the sum of its parents, up to a normal error."""

    def suits(self, child):
        return child.is_number

    def gains(self, search, parents):
        child, numbers = search.child, search.child.table.numbers
        errors = [
            numbers[child.index] - sum(numbers.get(parent, 0) for parent in own) for own in parents
        ]
        deviation = child.marginal.moments()[1]
        squares = np.nan_to_num(errors, nan=deviation) ** 2 @ search.weights / search.n_samples
        gains = search.n_samples * np.log(deviation / np.sqrt(squares + 1e-12))
        return gains - child.marginal.non_normality(child.marginal.values)

    def choose(self, rows):
        if not rows.parents or not all(parent.is_number for parent in rows.parents):
            return None
        errors = rows.values - sum(rows.parent_values)
        spread = math.sqrt(np.average(errors**2, weights=rows.weights) + 1e-12)
        n_samples = rows.weights.sum()
        log_likelihood = -n_samples * math.log(spread * math.sqrt(2 * math.pi * math.e))
        return Proposal(spread, log_likelihood - math.log(n_samples) / 2)

    def fit(self, rows, spread):
        return rows.model(regression=straight(0, dict.fromkeys(rows.indices, 1), spread))


@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_a_new_family_is_searched_and_fitted(share_missing):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 2)), columns=["food", "rent"])
    frame["spent"] = frame.food + frame.rent + rng.normal(0, 0.3, 300)
    frame["shop"] = rng.choice(["north", "south"], 300)
    FAMILIES.append(Total())
    try:
        learner = H2PC(frame.mask(rng.random(frame.shape) < share_missing))
        network = learner.to_mixed_network(learner.estimate())
        score = MixedScore(frame).local_score("spent", ["food", "rent"])
    finally:
        FAMILIES.pop()
    assert network.describe().location["spent"] == "0 + 1 * food + 1 * rent"
    assert score > MixedScore(frame).local_score("spent", ["food", "rent"])


@pytest.mark.parametrize("n_states", [3, 40], ids=["dense", "conjugate gradients"])
def test_a_logit_without_a_reference_is_scikit_learns(n_states):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 4)), rng.uniform(0.5, 2, 2000)
    y = (X @ rng.normal(size=(4, n_states)) + rng.gumbel(size=(2000, n_states))).argmax(axis=1)
    peer = LogisticRegression(C=2, fit_intercept=False, tol=1e-8, max_iter=999).fit(X, y, weights)
    likelihood = MultinomialLikelihood(y, n_states, weights, has_reference=False)
    found = likelihood.maximum(X.T, np.zeros(n_states * 4), 0.5, 1e-6)
    assert found.point == pytest.approx(peer.coef_.ravel(), abs=2e-3)


def answers(n_rows, seed, spread):
    """Ordered answers, and their chances: x moves their level, and u may move their spread."""
    rng, levels = np.random.default_rng(seed), np.linspace(-1.5, 1.5, 7)
    x, u = rng.normal(size=(2, n_rows, 1))
    chances = softmax(x * levels + (spread * u - 0.6) * levels**2, axis=1)
    codes = (chances.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)
    y = pd.Categorical.from_codes(codes, list("abcdefg"), ordered=True)
    return pd.DataFrame({"x": x[:, 0], "u": u[:, 0], "y": y}), chances


@pytest.mark.parametrize("spread", [0, 0.6])
def test_ordered_states_are_fitted_better_than_the_same_states_without_their_order(spread):
    tables = [answers(400, seed, spread)[0] for seed in range(1, 7)]
    test, chances = answers(1000, 0, spread)

    def error(frame):
        found = fit(frame, {"x": [], "u": [], "y": ["x", "u"]}).predict_probability(test, ["y"])
        return (chances * np.log(chances / found.to_numpy())).sum(axis=1).mean()

    unordered = np.mean([error(frame.assign(y=frame.y.cat.as_unordered())) for frame in tables])
    assert np.mean([error(frame) for frame in tables]) < 0.9 * unordered


def test_a_count_is_fitted_by_the_family_that_scored_it_unless_its_zeros_stand_out():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=2000)})
    frame["count"] = rng.poisson(np.exp(0.7 + frame.x / 2))
    frame["inflated"] = rng.poisson(np.exp(2 + frame.x / 2)) * (rng.random(2000) < 0.6)
    graph = {"x": [], "count": ["x"], "inflated": ["x"]}
    found = fit(frame, graph, continuous=list(frame)).describe()
    assert found.point_masses[["count", "inflated"]].tolist() == [[], [0]]


def test_the_table_of_a_variable_that_was_always_set_ignores_its_parents():
    frame = pd.DataFrame({"ill": [0, 0, 0, 1] * 250, "treated": [0, 0, 0, 1] * 250})
    learner = H2PC(frame, interventions=pd.DataFrame({"treated": [True] * 1000}))
    table = learner.to_bayesian_network(nx.DiGraph([("ill", "treated")])).get_cpds("treated")
    assert table.values[1] == pytest.approx([0.25, 0.25], abs=1e-3)


@pytest.mark.parametrize(("n_states", "most_parents"), [(300, 2), (400, 1)])
def test_no_learned_table_is_too_large_to_fit(n_states, most_parents):
    a, b = np.indices((n_states, n_states)).reshape(2, -1)
    frame = pd.DataFrame({"a": a, "b": b, "sum": (a + b) % n_states}).astype("category")
    knowledge = ExpertKnowledge(required_edges=[("a", "sum")])
    dag = H2PC(frame, counts=np.full(len(frame), 5)).estimate(expert_knowledge=knowledge)
    assert max(degree for _, degree in dag.in_degree()) == most_parents
