"""Equivalence classes and both searches for a DAG, against enumeration."""

from functools import cache
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest

from benchmarks.random_networks import random_network
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.equivalence import reversible_edges
from pgmx.algorithms.structure.refinement import refine
from pgmx.algorithms.structure.tabu import tabu_search
from pgmx.data.table import encode
from pgmx.structure_score.batch import batch_score, default_score
from tests.support import random_dag, sample


def v_structures(edges):
    return {(frozenset((a, b)), c) for a, c, b in nx.dag.v_structures(nx.DiGraph(edges))}


@pytest.mark.parametrize("seed", range(30))
def test_reversible_edges_are_those_that_some_equivalent_dag_reverses(seed):
    edges = list(random_dag(5, 5 + seed % 5, seed).edges)
    known = edges[seed % 4 : seed % 4 + seed % 3]
    reversed_somewhere = set()
    for order in permutations(range(5)):
        other = {tuple(sorted(edge, key=order.index)) for edge in edges}
        if other >= set(known) and v_structures(other) == v_structures(edges):
            reversed_somewhere |= set(edges) - other
    assert reversible_edges(edges, known) == reversed_somewhere


class Problem:
    """The default score on seven of the variables of a random network."""

    def __init__(self, seed):
        network = random_network("random-dense", seed)
        names = list(nx.topological_sort(network))[:7]
        self.score = batch_score(None, encode(sample(network, 800, seed)[names]))
        self.family = cache(self._family)

    def _family(self, child, parents):
        bases = np.array([parents], dtype=np.int64)
        return self.score.families(np.array([child]), bases, np.array([-1]))[0]

    def total(self, edges):
        return sum(self.family(v, tuple(sorted(u for u, w in edges if w == v))) for v in range(7))

    def optimum(self, permitted):
        """The best score, by choosing the last variable of every subset."""

        @cache
        def best(variables):
            totals = [0] if not variables else [-np.inf]
            for last in variables:
                rest = tuple(v for v in variables if v != last)
                sets = (s for size in range(len(rest) + 1) for s in combinations(rest, size))
                totals += [best(rest) + self.family(last, s) for s in sets if permitted(last, s)]
            return max(totals)

        return best(tuple(range(7)))


@pytest.mark.parametrize("seed", range(10))
def test_refinement_reaches_the_optimum_from_no_candidates_at_all(seed):
    problem = Problem(seed)
    around = {v: [] for v in range(7)}
    edges = refine(problem.score, around, Constraints(7, 6), seed)
    assert problem.total(edges) == pytest.approx(problem.optimum(lambda child, parents: True))


@pytest.mark.parametrize("seed", range(10))
def test_refinement_reaches_the_optimum_under_constraints(seed):
    def permitted(child, parents):
        fixed = {0: 3 in parents, 1: 2 not in parents, 2: 4 not in parents}
        return len(parents) <= 2 and fixed.get(child, True)

    problem = Problem(seed)
    constraints = Constraints(7, 2, ((3, 0),), np.array([2 * 7 + 1, 4 * 7 + 2]))
    around = {v: [u for u in range(7) if u != v] for v in range(7)}
    edges = refine(problem.score, around, constraints, seed)
    assert problem.total(edges) == pytest.approx(problem.optimum(permitted))


@pytest.mark.parametrize("seed", range(10))
def test_tabu_search_ends_in_the_skeleton_where_no_single_move_helps(seed):
    problem, skeleton = Problem(seed), list(random_dag(7, 15, seed).edges)
    edges = set(tabu_search(default_score(problem.score.table, True), skeleton, Constraints(7, 6)))
    arcs = {*skeleton, *((v, u) for u, v in skeleton)}
    assert edges <= arcs
    assert nx.is_directed_acyclic_graph(nx.DiGraph(edges))
    for u, v in arcs:
        moved = (edges - {(v, u)}) ^ {(u, v)}
        if nx.is_directed_acyclic_graph(nx.DiGraph(moved)):
            assert problem.total(moved) < problem.total(edges) + 1e-4
