"""`estimate(hidden=True)`, on tables whose hidden causes are known."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import ExpertKnowledge
from sklearn.mixture import GaussianMixture

from benchmarks.hidden_simulator import linear_table, mixture_table, with_causes
from pgmx.estimators import H2PC

N_ROWS = 800


def children(dag):
    return sorted(sorted(set(dag[node]) - dag.latents) for node in dag.latents)


def among_columns(dag):
    return sorted(sorted(edge) for edge in dag.edges if dag.latents.isdisjoint(edge))


@pytest.fixture(scope="module")
def traits():
    """Two related numbers with five columns each, and a column that follows one of those."""
    rng = np.random.default_rng(0)
    causes = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], N_ROWS)
    frame = pd.DataFrame(causes.repeat(5, axis=1) + rng.normal(0, 0.8, (N_ROWS, 10)))
    frame[10] = frame[0] + rng.normal(size=N_ROWS)
    return frame


def test_related_numbers(traits):
    dag = H2PC(traits).estimate(hidden=True)
    assert children(dag) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    assert among_columns(dag) == [[0, 10]]
    [(_, _, link)] = dag.subgraph(dag.latents).edges(data=True)
    assert link["unsettled"]
    assert set(H2PC(traits[traits.columns[::-1]]).estimate(hidden=True).edges) == set(dag.edges)


def test_knowledge_holds_beside_hidden_nodes(traits):
    knowledge = ExpertKnowledge(required_edges=[(1, 2)], forbidden_edges=[(0, 10), (10, 0)])
    dag = H2PC(traits).estimate(hidden=True, expert_knowledge=knowledge, max_indegree=2)
    assert dag.latents and dag.has_edge(1, 2) and [0, 10] not in among_columns(dag)
    assert max(degree for _, degree in dag.in_degree) <= 2


def test_a_class_and_a_number_in_a_mixed_table_with_gaps():
    rng = np.random.default_rng(0)
    kind, trait = rng.choice(3, N_ROWS), rng.normal(size=N_ROWS)
    frame = pd.DataFrame(2.5 * np.eye(3)[kind] + rng.normal(size=(N_ROWS, 3)), columns=[*"abc"])
    frame["d"] = np.array([*"xyz"])[np.where(rng.random(N_ROWS) < 0.7, kind, rng.choice(3, N_ROWS))]
    for name in "efghi":
        frame[name] = np.digitize(trait + rng.normal(0, 0.8, N_ROWS), [-1.2, -0.4, 0.4, 1.2])
    frame = frame.rename(columns={"i": "hidden_1"}).mask(rng.random(frame.shape) < 0.05)
    learner = H2PC(frame)
    dag = learner.estimate(hidden=True)
    assert children(dag) == [[*"abcd"], [*"efgh", "hidden_1"]]
    network = learner.to_mixed_network(dag.copy())
    assert network.states["hidden_2"] == (0, 1, 2) and "hidden_3" in network.numbers
    found = network.predict(frame, ["hidden_2", "hidden_3"])
    assert pd.crosstab(found.hidden_2, kind).max().sum() > 0.9 * N_ROWS
    assert np.corrcoef(found.hidden_3, trait)[0, 1] > 0.88


@pytest.mark.parametrize("shape", ["chain", "hub", "collider", "states", "nothing"])
def test_none_where_nothing_is_hidden(shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(N_ROWS, 8))
    if shape == "chain":
        values = values.cumsum(axis=1)
    elif shape == "hub":
        values[:, 1:] += values[:, :1]
    elif shape == "collider":
        values[:, 0] += values[:, 1:].sum(axis=1)
    elif shape == "states":
        hub = rng.choice(4, N_ROWS)
        values = np.column_stack([hub, values + rng.normal(size=(4, 8))[hub] > 0]).astype(str)
    learner = H2PC(pd.DataFrame(values))
    dag = learner.estimate(hidden=True)
    assert not dag.latents and set(dag.edges) == set(learner.estimate().edges)


def test_a_shared_shock_causes_only_the_present():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(N_ROWS, 1)) + rng.normal(0, 0.8, (N_ROWS, 5))
    for step in range(1, N_ROWS):
        values[step] += 0.5 * values[step - 1]
    learner = H2PC(frame := pd.DataFrame(values, columns=[*"abcde"]), lags=1)
    dag = learner.estimate(hidden=True)
    assert children(dag) == [[(name, 0) for name in frame]]
    ahead = learner.to_mixed_network(dag).forecast(frame, 1)
    assert ahead.iloc[0].tolist() == pytest.approx(0.5 * values[-1], abs=0.3)


def test_bad_arguments(traits):
    with pytest.raises(ValueError, match="return_type='dag'"):
        H2PC(traits).estimate(hidden=True, return_type="pdag")
    with pytest.raises(TypeError, match="latents"):
        H2PC(traits).estimate(hidden=["trait"])


def test_one_class_that_shows_in_two_places():
    rng = np.random.default_rng(0)
    marks = np.eye(3)[rng.choice(3, N_ROWS), :2].repeat(4, axis=1)
    dag = H2PC(pd.DataFrame(2.5 * marks + rng.normal(size=marks.shape))).estimate(hidden=True)
    assert children(dag) == [list(range(8))] and dag.get_role("has_3_classes") == ["hidden_1"]


def test_traits_behind_ratings_that_tables_join_in_a_tree(traits):
    ratings = pd.DataFrame(np.digitize(traits.iloc[:500, :10], [-1.5, -0.5, 0.5, 1.5])).astype(str)
    assert children(H2PC(ratings).estimate(hidden=True)) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


def test_a_class_that_correlations_take_for_two_numbers():
    rng = np.random.default_rng(0)
    levels = np.array([rng.permutation(4) for _ in range(6)]).T
    frame = pd.DataFrame(1.2 * levels[rng.choice(4, N_ROWS)] + rng.normal(size=(N_ROWS, 6)))
    dag = H2PC(frame).estimate(hidden=True)
    assert children(dag) == [list(range(6))] and dag.get_role("has_4_classes") == ["hidden_1"]


def test_classes_with_covariances_of_their_own_fit_as_well_as_their_true_model():
    table = mixture_table(True, 3000, 30)
    train, test = table[:1000], table[1000:]
    learner = H2PC(train)
    network = learner.to_mixed_network(learner.estimate(hidden=True))
    peer = GaussianMixture(3, n_init=3, random_state=0).fit(train)
    assert network.log_likelihood(test).mean() > peer.score(test) - 0.05


@pytest.mark.slow
def test_a_true_cause_carries_no_false_one():
    plain = linear_table("uniform", 1000, 10)
    caused = with_causes("classes", "mixed", 1, 1000, 10)[0].add_prefix("own ")
    [found] = children(H2PC(plain.join(caused)).estimate(hidden=True))
    assert set(found) <= set(caused)


@pytest.mark.slow
def test_a_taste_for_extreme_answers():
    rng = np.random.default_rng(0)
    taste, traits = rng.normal(size=(1500, 1)), rng.normal(size=(1500, 2)).repeat(6, axis=1)
    answers = np.exp(0.6 * taste) * (traits + rng.normal(size=traits.shape))
    learner = H2PC(frame := pd.DataFrame(np.digitize(answers, [-2, -1, 0, 1, 2])))
    dag = learner.estimate(hidden=True)
    [node] = dag.get_role("acts_on_spread")
    found = learner.to_mixed_network(dag).predict(frame[:300], [node])[node]
    assert len(dag.latents) == 3 and np.corrcoef(found, taste[:300, 0])[0, 1] > 0.7
