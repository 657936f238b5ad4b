"""`from_model` on each class of graph, against the definition of m-separation."""

from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
from pgmpy.base import ADMG, DAG, MAG, PDAG, AncestralBase
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.models import FactorGraph, JunctionTree, MarkovChain

from pgmx.models import LabelFactorization
from tests.estimators.test_label_factors_exact import assert_exact, by_definition
from tests.support import random_dag

read = LabelFactorization.from_model
LABELS, FEATURES = list("abcd"), list("xy")
NODES = [*LABELS, *FEATURES, "h"]


def m_separation(edges):
    """Tries every path. An edge is (u, v, the mark at u, the mark at v)."""
    paths, arrows = nx.empty_graph(NODES, nx.MultiGraph), nx.empty_graph(NODES, nx.DiGraph)
    for u, v, at_u, at_v in edges:
        paths.add_edge(u, v, marks={u: at_u, v: at_v})
        if (at_u, at_v) == ("-", ">"):
            arrows.add_edge(u, v)

    def is_open(path, given):
        for into, out in pairwise(path):
            node = into[1]
            if all(paths.edges[edge]["marks"][node] == ">" for edge in (into, out)):
                if given.isdisjoint({node, *nx.descendants(arrows, node)}):
                    return False
            elif node in given:
                return False
        return True

    return lambda first, second, given: (
        not any(
            is_open(path, given)
            for u in first
            for v in second
            for path in nx.all_simple_edge_paths(paths, u, v)
        )
    )


def random_edges(seed, ancestral):
    rng = np.random.default_rng(seed)
    dag = nx.relabel_nodes(random_dag(7, 4, seed), dict(enumerate(NODES)))
    edges = [(u, v, "-", ">") for u, v in dag.edges]
    pairs = rng.permutation(list(combinations(NODES, 2))).tolist()
    if ancestral:
        pairs = [p for p in pairs if not (nx.has_path(dag, *p) or nx.has_path(dag, *p[::-1]))]
    edges += [(u, v, ">", ">") for u, v in pairs[:2]]
    pointed = {v for _, v, *_ in edges} | {u for u, _, mark, _ in edges if mark == ">"}
    lines = [(u, v, "-", "-") for u, v in pairs if ancestral and pointed.isdisjoint((u, v))]
    return edges + lines[:2]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", [MAG, ADMG])
def test_hidden_causes_are_read_by_m_separation(kind, seed):
    edges = random_edges(seed, ancestral=kind is MAG)
    if kind is MAG:
        graph = MAG(edges)
    else:
        graph = ADMG(*([e[:2] for e in edges if e[2] == mark] for mark in "->"))
    graph.add_nodes_from(NODES)
    truth = by_definition(m_separation(edges), LABELS, FEATURES)
    assert_exact(read(graph, LABELS, FEATURES), truth)


def test_an_observed_collider_joins_its_parents():
    mag = MAG([("a", "x", "-", ">"), ("x", "b", ">", "-")])
    assert read(mag, ["a", "b"], ["x"]).factors == (("a", "b"),)
    assert read(mag, ["a", "b"]).factors == (("a",), ("b",))


@pytest.mark.parametrize("seed", range(10))
def test_an_equivalence_class_is_read_as_its_dags_are(seed):
    dag = DAG(nx.relabel_nodes(random_dag(7, 7, seed), dict(enumerate(NODES))).edges)
    dag.add_nodes_from(NODES)
    found, expected = (read(graph, LABELS, FEATURES) for graph in (dag.to_pdag(), dag))
    assert (found.factors, found.features) == (expected.factors, expected.features)


def test_factor_graphs_and_junction_trees_are_read_by_their_variables():
    scopes = [("a", "b"), ("b", "x"), ("x", "c")]
    tree, graph = JunctionTree(list(pairwise(scopes))), FactorGraph()
    for scope in scopes:
        factor = DiscreteFactor(scope, [2, 2], [1, 2, 3, 4])
        graph.add_edges_from((variable, factor) for variable in scope)
        graph.add_factors(factor)
    for model in (tree, graph):
        assert read(model, list("abc"), ["x"]).factors == (("a", "b"), ("c",))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AncestralBase([("a", "b", "o", ">")]), "AncestralBase has the marks.*PAG"),
        (AncestralBase([("a", "b", "-", ">"), ("b", "c", "-", "-")]), "not ancestral.*'b'"),
        (PDAG([], list(nx.cycle_graph("abcd").edges)), "stands for no DAG"),
        (nx.cycle_graph("abc", nx.DiGraph), "cycle"),
        (MarkovChain(["a", "b"], [2, 2]), "off a MarkovChain"),
        ([("a", "b")], "off a list"),
    ],
)
def test_a_graph_without_a_rule_is_refused_by_name(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(model, ["a", "b"])
