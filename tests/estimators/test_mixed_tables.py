"""Graphs from tables of numbers and states, against the networks that generated them."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import ExpertKnowledge
from scipy.special import expit
from scipy.stats import zscore

from benchmarks.mixed_simulator import KINDS, simulate
from pgmx.estimators import H2PC, MMHC, bootstrap_edges

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RECORDINGS = {
    "normal": lambda x: x,
    "skewed": lambda x: np.exp(1.5 * x),
    "heavy tails": lambda x: np.sinh(2 * x),
}


def pairs(edges):
    return {frozenset(edge) for edge in edges}


def learned(frame, learner=H2PC, **options):
    return pairs(learner(frame, **options).estimate(show_progress=False).edges())


def gaussian_chain(n_rows, n_columns, seed=0, correlation=0.9):
    values = np.random.default_rng(seed).normal(size=(n_columns, n_rows))
    for before, own in pairwise(values):
        own[:] = correlation * before + np.sqrt(1 - correlation**2) * own
    return pd.DataFrame(values.T).add_prefix("x")


def discrete_chain(n_rows, n_columns, n_states, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(n_states, size=(n_columns, n_rows))
    for before, own in pairwise(values):
        own[:] = np.where(rng.random(n_rows) < 0.75, before, own)
    return pd.DataFrame(values.T).add_prefix("x")


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gives_its_network(kind):
    frame, edges = simulate(kind, 1000, seed=10, n_columns=8, n_edges=9)
    assert len(learned(frame) ^ pairs(edges)) <= 1


@pytest.mark.parametrize("learner", [H2PC, MMHC])
@pytest.mark.parametrize("recording", RECORDINGS)
def test_an_unrelated_text_column_leaves_a_chain_as_it_is(recording, learner):
    chain = RECORDINGS[recording](gaussian_chain(2000, 5))
    frame = chain.assign(town=np.random.default_rng(1).choice(["north", "south"], 2000))
    assert learned(frame, learner) == learned(chain, learner) == pairs(pairwise(chain))


@pytest.mark.parametrize("whole", [False, True])
def test_many_independent_columns_of_mostly_zeros_get_next_to_no_edges(whole):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(2, 1.5, (100, 120)) * (rng.random((100, 120)) < 0.2)
    assert len(learned(pd.DataFrame(amounts.round() if whole else amounts))) <= 4


@pytest.mark.parametrize("kind", ["numbers", "states", "both"])
@pytest.mark.parametrize("seed", range(2))
def test_a_rarely_observed_column_gets_no_edges(kind, seed):
    rng = np.random.default_rng(seed + 50)
    chain = discrete_chain(2000, 6, 3, seed) if kind == "states" else gaussian_chain(2000, 6, seed)
    rare = rng.normal(size=2000) if kind == "numbers" else rng.choice(list("abc"), 2000)
    frame = chain.assign(rare=pd.Series(rare).sample(30, random_state=seed))
    assert learned(frame) == pairs(pairwise(chain))


def test_draws_from_few_donors_keep_a_real_edge_and_seldom_make_one_of_chance():
    chain, rng = gaussian_chain(1000, 4, 0), np.random.default_rng(1)

    def is_joined(column):
        frame = chain.assign(rare=pd.Series(column).sample(30, random_state=rng))
        return any("rare" in pair for pair in learned(frame))

    assert sum(map(is_joined, rng.normal(size=(20, 1000)))) <= 1
    assert all(map(is_joined, zscore(chain.to_numpy()[:, 2]) + rng.normal(0, 0.6, (3, 1000))))


@pytest.mark.parametrize("n_states", [2, 3, None])
def test_a_chain_survives_the_loss_of_half_its_cells(n_states):
    chain = discrete_chain(3000, 20, n_states, 0) if n_states else gaussian_chain(1500, 8, 0, 0.7)
    frame = chain.mask(np.random.default_rng(1).random(chain.shape) < 0.5)
    assert learned(frame) == pairs(pairwise(chain))


def test_two_states_that_share_a_number_keep_their_own_edge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    frame = pd.DataFrame({name: rng.random(600) < expit(4 * x) for name in "abc"}).assign(x=x)
    frame.loc[::2, "b"] = frame["a"]
    assert learned(frame) == pairs(["xa", "xb", "xc", "ab"])


def test_a_long_table_is_searched_in_steps_to_the_same_end():
    frame, edges = simulate("counts", 6500, seed=2, n_columns=8, n_edges=10)
    assert learned(frame) == pairs(edges)


def test_a_row_of_totals_is_left_out_and_makes_no_edge():
    frame = 10 + gaussian_chain(300, 4, correlation=0)
    frame.loc[300] = frame.sum()
    with pytest.warns(UserWarning, match="totals or notes, so they are left out: 300"):
        assert not learned(frame)


def test_copies_of_rows_are_no_evidence():
    frame = np.exp(gaussian_chain(300, 8, correlation=0))
    with pytest.warns(UserWarning, match="counts as 300 rows"):
        assert not learned(pd.concat([frame] * 4))
    assert not learned(frame.sample(frac=1, replace=True, random_state=0))
    # One pair of the 28 has a p-value of 0.003, and is listed in both directions.
    assert (bootstrap_edges(frame, 4).edges.strength > 0.5).sum() <= 2


@pytest.mark.parametrize(
    ("name", "linked"),
    [
        ("hungary-chickenpox", ("BUDAPEST", "PEST")),
        ("pima-diabetes", ("Glucose", "Outcome")),
        ("auto-mpg", ("mpg", "weight")),
        ("credit-approval", ("A9", "A16")),
    ],
)
def test_a_public_table_gives_a_connected_graph(data_folder, name, linked):
    frame = pd.read_csv(data_folder / "tables" / f"{name}.tsv", sep="\t")
    graph = H2PC(frame, independent=True).estimate(show_progress=False)
    assert frozenset(linked) in pairs(graph.edges())
    assert nx.is_weakly_connected(graph)


def test_gaps_are_drawn_in_columns_of_very_many_states():
    street = np.random.default_rng(0).integers(1200, size=6000)
    frame = discrete_chain(6000, 3, 2, 0).assign(street=street, route=street[::-1])
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.05)
    knowledge = ExpertKnowledge(required_edges=[("street", "route")])
    found = H2PC(frame, discrete=list(frame)).estimate(expert_knowledge=knowledge)
    assert pairs(found.edges()) >= pairs([("street", "route"), ("x0", "x1"), ("x1", "x2")])


@pytest.mark.parametrize("wave", [np.sin, np.cos])
def test_a_wave_of_many_periods_is_an_edge(wave):
    rng = np.random.default_rng(0)
    x, other = rng.uniform(0, 12, (2, 2000))
    y = wave(2 * np.pi * x) + rng.normal(0, 0.3, 2000)
    assert learned(pd.DataFrame({"x": x, "y": y, "other": other})) == pairs(["xy"])


@pytest.mark.parametrize("noise", [0.1, 0.6])
def test_a_product_of_two_numbers_has_both_for_parents(noise):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (2000, 4)), columns=list("abcd"))
    frame["y"] = frame.a * frame.b + rng.normal(0, noise, 2000)
    assert learned(frame) == pairs(["ay", "by"])


def test_a_parent_that_only_spreads_its_child_is_found_beside_another():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 1500))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "y": a + np.exp(b / 3) * noise})
    assert learned(frame) == pairs(["ay", "by"])


def test_many_rows_show_a_weak_cause_and_no_edge_that_patches_a_misfit():
    """No sum of smooth terms is the larger of two numbers, and its twin knows the difference."""
    a, b, weak, *noise = np.random.default_rng(0).normal(size=(5, 40_000))
    larger = np.maximum(a, b)
    frame = pd.DataFrame({"a": a, "b": b, "w": weak, "y": larger + noise[0] + weak / 25})
    frame["z"] = larger + noise[1]
    assert learned(frame) == pairs(["ay", "by", "az", "bz", "wy"])


@pytest.mark.slow
def test_a_wide_experiment_keeps_its_numbers():
    rng, width = np.random.default_rng(0), 300
    is_set = np.tile(np.eye(width, dtype=bool), (8, 1))
    values = rng.normal(-1, 1, is_set.shape)
    for j in range(width):
        free = values[:, j - 1] * (j % 3 > 0) + rng.normal(0, 0.35 if j % 3 else 1, len(values))
        values[:, j] = np.where(is_set[:, j], values[:, j], free)
    found = learned(pd.DataFrame(np.exp(values / 2)), interventions=pd.DataFrame(is_set))
    assert len(found ^ pairs((j - 1, j) for j in range(width) if j % 3)) < 5
