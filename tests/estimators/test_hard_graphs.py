"""Graphs that a search by single parents, or a coarse score, gets wrong."""

import numpy as np
import pandas as pd
import pytest

from pgmx.estimators import H2PC

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def learned(frame, **options):
    return H2PC(frame, **options).estimate(n_jobs=1, show_progress=False)


def letters(codes):
    return np.array(list("uvwxyz"))[codes]


def parity(n_states, n_others, rng, n_rows=2000):
    codes = rng.integers(n_states, size=(n_rows, 2 + n_others))
    frame = pd.DataFrame(letters(codes), columns=["a", "b", *(f"n{k}" for k in range(n_others))])
    total = codes[:, 0] + codes[:, 1] + (rng.random(n_rows) < 0.1)
    return frame.assign(c=letters(total % n_states))


def is_one_collider(dag):
    """Any of the three could be the child of the other two."""
    return sorted(len(set(dag.predecessors(name)) & set("abc")) for name in "abc") == [0, 0, 2]


@pytest.mark.parametrize(("n_states", "n_others"), [(2, 4), (3, 20), (2, 120), (5, 4)])
def test_two_causes_that_act_only_together_are_found(n_states, n_others):
    dag = learned(parity(n_states, n_others, np.random.default_rng(0)))
    assert is_one_collider(dag) and len(dag.edges) <= 3


def test_they_are_found_with_gaps_counts_and_an_effect_of_their_own():
    rng = np.random.default_rng(1)
    frame = parity(2, 4, rng)
    frame["d"] = (frame.c == "u") ^ (rng.random(2000) < 0.2)
    counted = frame.value_counts().reset_index()
    for dag in learned(frame.mask(rng.random(frame.shape) < 0.1)), learned(counted, counts="count"):
        assert is_one_collider(dag) and len(dag.edges) == 3


def test_a_product_of_two_numbers_is_found():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (1500, 8)), columns=list("abdefghi"))
    frame["c"] = frame.a * frame.b + rng.normal(0, 0.5, 1500)
    frame["kind"] = letters(rng.integers(2, size=1500))
    assert is_one_collider(dag := learned(frame)) and len(dag.edges) == 2


@pytest.mark.parametrize("n_rows", [2_000, 200_000])
def test_a_summary_of_a_parent_is_no_parent_however_many_the_rows(n_rows):
    rng = np.random.default_rng(0)
    kind = rng.integers(24, size=n_rows)
    columns = {"kind": kind, "half": kind // 12, "third": kind % 3}
    for k, weight in enumerate(np.geomspace(0.05, 0.5, 8)):
        limits = rng.dirichlet([weight] * 8, 24).cumsum(axis=1)
        columns[f"y{k}"] = (limits[kind] < rng.random((n_rows, 1))).sum(axis=1)
    dag = learned(pd.DataFrame(columns).astype("category"))
    assert all(list(dag.to_undirected()[f"y{k}"]) == ["kind"] for k in range(8))


def test_counts_of_billions_give_the_true_graph():
    chain = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=list("abc"))
    counts = np.where(chain.a == chain.b, 3, 1) * np.where(chain.b == chain.c, 3, 1) * 10**9
    assert set(map(frozenset, learned(chain, counts=counts).edges)) == {
        frozenset("ab"),
        frozenset("bc"),
    }


def test_a_copied_column_hangs_on_its_original_alone():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=1000)
    frame = pd.DataFrame({f"y{k}": rng.random(1000) < 0.2 + 0.3 * kind for k in range(6)})
    frame = frame.assign(kind=letters(kind), label=letters(5 - kind))
    assert set(learned(frame).to_undirected()["kind"]) == set(frame) - {"kind"}


def test_slight_effects_of_many_states_are_found():
    rng = np.random.default_rng(0)
    shop = rng.integers(2000, size=60_000)
    chances = rng.beta(6, 6, 2000)[shop]
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "back": rng.random(60_000) < chances})
    frame["other"] = rng.random(60_000) < 0.5
    assert [set(edge) for edge in learned(frame, independent=True).edges] == [{"shop", "back"}]


def test_many_states_explain_their_effects_on_numbers_and_states_alike():
    rng = np.random.default_rng(0)
    shop, effects, x = rng.integers(150, size=3000), rng.normal(size=150), rng.normal(size=3000)
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "x": x, "region": letters(shop % 5)})
    frame["sales"] = 2 * effects[shop] + x + rng.normal(size=3000)
    frame["back"] = rng.logistic(size=3000) < effects[shop]
    graph = learned(frame, independent=True).to_undirected()
    assert set(graph["shop"]) == {"region", "sales", "back"} and len(graph.edges) == 4
