"""Markov boundaries and neighbours, against d-separation."""

import random
from itertools import count

import networkx as nx
import numpy as np
import pytest

from pgmx.algorithms.local_discovery import markov_boundary, parents_children
from pgmx.algorithms.local_discovery.parents_children import LocalSearch
from tests.support import Oracle, random_dag


def neighbours(dag, target, method, boundary_method="iamb-fdr"):
    search = LocalSearch(Oracle(dag), np.arange(len(dag)), 0.05, len(dag), method, boundary_method)
    return set(parents_children.parents_children(search, target))


@pytest.mark.parametrize("method", markov_boundary.METHODS)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("drop_early", [False, True])
def test_boundaries_are_the_neighbours_in_the_moral_graph(method, seed, drop_early):
    dag = random_dag(10, 8 + 2 * seed, seed)
    for target in dag:
        found = markov_boundary.markov_boundary(
            Oracle(dag), target, range(10), 0.05, method, seed, drop_early
        )
        assert set(found) == set(nx.moral_graph(dag)[target])


@pytest.mark.parametrize(
    "methods", [("hpc",), ("hpc", "kiamb"), ("iapc", "iamb"), ("cmmpc",)], ids="-".join
)
@pytest.mark.parametrize("seed", range(6))
def test_neighbours_are_exact(methods, seed):
    dag = random_dag(8, 6 + 2 * seed, seed)
    for target in dag:
        assert neighbours(dag, target, *methods) == set(nx.all_neighbors(dag, target))


def test_plain_mmpc_keeps_a_descendant_that_only_a_spouse_separates():
    dag = nx.DiGraph([(0, 1), (2, 1), (1, 3), (2, 3)])
    assert neighbours(dag, 0, "mmpc") == {1, 3}
    assert neighbours(dag, 0, "cmmpc") == {1}


class FixedPValues(Oracle):
    def __init__(self, p_value):
        self.p_value = p_value

    def log_p_values(self, x, ys, given):
        return np.log([self.p_value(y, set(given)) for y in ys])


@pytest.mark.parametrize(("p_value", "expected"), [(0.0059, [1]), (0.0061, [])])
def test_iamb_fdr_uses_the_benjamini_yekutieli_bound(p_value, expected):
    """With four candidates, the first must pass 0.05 / (4 (1 + 1/2 + 1/3 + 1/4)) = 0.006."""
    test = FixedPValues(lambda y, given: p_value if y == 1 else 0.9)
    assert markov_boundary.markov_boundary(test, 0, range(5), 0.05, "iamb-fdr") == expected


def test_iamb_fdr_ends_where_tests_would_make_it_cycle():
    """Each of 1, 2 and 3 is explained away by the next."""
    test = FixedPValues(lambda y, given: 0.9 if y % 3 + 1 in given else 1e-9)
    assert (
        set()
        < set(markov_boundary.markov_boundary(test, 0, range(4), 0.05, "iamb-fdr"))
        < {1, 2, 3}
    )


def test_iamb_fdr_does_not_wander_on_erratic_tests():
    """Half the answers are "independent", so some member can always leave or some outsider join."""
    n_candidates, asked = 30, count()
    # A step adds or removes one variable: all may join and leave once, and a few twice.
    most_tests = n_candidates * 3 * n_candidates

    def p_value(y, given):
        assert next(asked) < most_tests
        return 0.9 if random.Random(f"{y} {sorted(given)}").random() < 0.5 else 1e-9

    markov_boundary.markov_boundary(
        FixedPValues(p_value), 0, range(n_candidates + 1), 0.05, "iamb-fdr"
    )


def test_iamb_fdr_is_exact_after_many_removals():
    """Two chains end in the target, and the farther a variable is, the stronger it seems."""

    def p_value(y, given):
        is_blocked = any(z in given for z in range(y - 2, 0, -2))
        return 0.9 if is_blocked else 10.0 ** -(10 + y)

    test = FixedPValues(p_value)
    assert markov_boundary.markov_boundary(test, 0, range(41), 0.05, "iamb-fdr") == [1, 2]
