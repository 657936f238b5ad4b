"""The searches under oracles, against the definition of a label factor."""

from functools import cache
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from pgmx.estimators import ILFDAG, ILFCompo, ILFGeneral, ILFInter, MarkovBoundarySelector
from pgmx.models import LabelFactorization
from tests.support import oracle_test, random_dag

QUIET = {"n_jobs": 1, "show_progress": False}


def subsets(names):
    return (set(c) for size in range(len(names) + 1) for c in combinations(names, size))


def by_definition(independent, labels, features):
    """Each irreducible factor with all its Markov boundaries, by trying every subset."""
    labels, features = set(labels), set(features)
    splits = [part for part in subsets(labels) if independent(part, labels - part, features)]
    factors = {frozenset(min((s for s in splits if label in s), key=len)) for label in labels}
    boundaries = {}
    for factor in factors:
        blankets = [m for m in subsets(features) if independent(set(factor), features - m, m)]
        boundaries[factor] = [m for m in blankets if not any(other < m for other in blankets)]
    return boundaries


def assert_exact(found, truth):
    assert set(map(frozenset, found.factors)) == truth.keys()
    for factor, features in zip(found.factors, found.features, strict=True):
        assert set(features) in truth[frozenset(factor)]


@pytest.mark.parametrize("seed", range(25))
def test_every_search_is_exact_on_a_dag_with_hidden_variables(seed):
    dag = random_dag(11, 7 + seed % 8, seed)
    labels, features = [4, 0, 2, 1, 3], [5, 6, 7, 8]
    truth = by_definition(
        lambda a, b, given: not (a and b) or nx.is_d_separator(dag, a, b, given), labels, features
    )
    frame = pd.DataFrame(np.eye(9, dtype=int))
    for search in (ILFCompo, ILFInter, ILFGeneral):
        assert_exact(search(frame, labels).estimate(ci_test=oracle_test(dag), **QUIET), truth)
    assert_exact(LabelFactorization.from_model(dag, labels, features), truth)
    with pytest.warns(UserWarning, match="hidden: 9, 10"):
        assert_exact(ILFDAG(frame, labels).estimate(dag=dag, **QUIET), truth)


class Distribution:
    """Variables that are exclusive ors of fair coins: ``Distribution(Y1="a", Y2="ab")``."""

    def __init__(self, **sums):
        coins = sorted(set("".join(sums.values())))
        tosses = pd.DataFrame(product([0, 1], repeat=len(coins)), columns=coins)
        self.frame = pd.DataFrame(
            {name: tosses[list(s)].sum(axis=1) % 2 for name, s in sums.items()}
        )
        self.labels = [name for name in sums if name.startswith("Y")]
        self.features = [name for name in sums if name.startswith("X")]
        # Every configuration that occurs is equally likely, so counting them gives the entropy.
        self.count = cache(
            lambda names: len(set(zip(*(self.frame[n] for n in names), strict=True))) or 1
        )

    def independent(self, a, b, given):
        a, b, given = map(frozenset, (a, b, given))
        count = self.count
        return count(a | given) * count(b | given) == count(a | b | given) * count(given)

    def test(self, X, Y, Z, significance_level):
        return self.independent({X}, {Y}, Z)

    def solve(self, search, **options):
        return search(self.frame, self.labels).estimate(ci_test=self.test, **QUIET, **options)

    def select(self, assumption):
        selector = MarkovBoundarySelector(assumption=assumption, ci_test=self.test, **QUIET)
        selector.fit(self.frame[self.features], self.frame[self.labels])
        return list(selector.get_feature_names_out())

    @property
    def truth(self):
        return by_definition(self.independent, self.labels, self.features)


def test_example_5_3_three_copies_are_one_factor():
    p = Distribution(Y1="a", Y2="a", Y3="a")
    assert p.independent({"Y1"}, {"Y2"}, {"Y3"}), "which misleads Theorem 5.5"
    for search in (ILFCompo, ILFInter, ILFGeneral):
        assert p.solve(search).factors == (("Y1", "Y2", "Y3"),)


def test_example_5_4_without_intersection_ilf_inter_may_split_too_little():
    p = Distribution(Y1="a", Y2="a", X1="a")
    outcomes = {p.solve(ILFInter, random_state=seed).factors for seed in range(20)}
    assert outcomes == {(("Y1",), ("Y2",)), (("Y1", "Y2"),)}
    for search, seed in product((ILFCompo, ILFGeneral), range(5)):
        assert_exact(p.solve(search, random_state=seed), p.truth)


def test_example_5_5_without_composition_ilf_compo_splits_too_much():
    p = Distribution(Y1="ab", Y2="a", Y3="b")
    assert p.solve(ILFCompo).factors == (("Y1",), ("Y2",), ("Y3",))
    for search in (ILFInter, ILFGeneral):
        assert p.solve(search).factors == (("Y1", "Y2", "Y3"),)


def test_example_5_6_the_order_changes_the_graph_but_not_the_factors():
    dag = nx.DiGraph([("Y1", "Y2"), ("Y2", "Y3"), ("X1", "Y1"), ("X1", "Y4")])
    frame = pd.DataFrame(np.eye(5, dtype=int), columns=list(dag))
    graphs = set()
    for labels in (["Y1", "Y2", "Y3", "Y4"], ["Y2", "Y4", "Y1", "Y3"]):
        found = ILFGeneral(frame, labels).estimate(ci_test=oracle_test(dag), **QUIET)
        assert sorted(map(sorted, found)) == [["Y1", "Y2", "Y3"], ["Y4"]]
        graphs.add(frozenset(map(frozenset, found.graph.edges)))
    assert len(graphs) == 2


def test_example_5_7_without_intersection_a_union_of_boundaries_may_be_too_large():
    p = Distribution(Y1="a", Y2="a", X1="a", X2="a")
    sizes = set()
    for seed in range(20):
        sizes.add(len(set().union(*p.solve(ILFInter, random_state=seed).features)))
        assert_exact(p.solve(ILFGeneral, random_state=seed), p.truth)
    assert sizes == {1, 2}


def test_example_5_8_without_composition_only_theorem_5_11_finds_the_feature():
    p = Distribution(Y1="ab", Y2="b", X1="a")
    assert p.select("composition") == []
    assert p.select("intersection") == ["X1"]
    assert p.solve(ILFCompo).features == ((), ())
    for search in (ILFInter, ILFGeneral):
        assert_exact(p.solve(search), {frozenset(["Y1", "Y2"]): [{"X1"}]})


@pytest.mark.parametrize("seed", range(40))
def test_with_no_assumption_the_general_search_is_exact_and_ilf_inter_is_safe(seed):
    rng = np.random.default_rng(seed)
    names = ["Y1", "Y2", "Y3", "Y4", "X1", "X2", "X3"]
    p = Distribution(
        **{n: "".join(rng.choice(list("abcdef"), rng.integers(1, 3), False)) for n in names}
    )
    assert_exact(p.solve(ILFGeneral), p.truth)
    found = p.solve(ILFInter)
    for factor, features in zip(found.factors, found.features, strict=True):
        assert p.independent(factor, set(names) - {*factor, *features}, features)
