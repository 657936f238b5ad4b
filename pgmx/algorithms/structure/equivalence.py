"""Which edges of a DAG point the other way in some equivalent DAG."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from itertools import combinations
from typing import TypeVar

import networkx as nx

Node = TypeVar("Node", bound=Hashable)


def reversible_edges(
    edges: Collection[tuple[Node, Node]],
    known: Collection[tuple[Node, Node]] = (),
    doubted: Collection[tuple[Node, Node]] = (),
) -> set[tuple[Node, Node]]:
    """The edges that no v-structure, `known` direction or rule of Meek (1995) orients.

    A `doubted` edge is one of them, and orients no other.

    pgmpy's third rule omits its condition of non-adjacency, so the rules are written here.
    """
    parents: dict[Node, set[Node]] = defaultdict(set)
    adjacent: dict[Node, set[Node]] = defaultdict(set)
    trusted = set(edges).difference(doubted)
    for u, v in trusted:
        parents[v].add(u)
    for u, v in edges:
        adjacent[u].add(v)
        adjacent[v].add(u)
    compelled = {(u, v) for u, v in trusted if parents[v] - adjacent[u] - {u}} | set(known)

    def into(node: Node) -> set[Node]:
        return {parent for parent in parents[node] if (parent, node) in compelled}

    def forced(u: Node, v: Node) -> bool:
        shared = into(v) & adjacent[u]
        # Rule 1: w -> u - v, with w and v not adjacent.
        if into(u) - adjacent[v]:
            return True
        # Rule 2: u -> w -> v.
        if any((u, w) in compelled for w in shared):
            return True
        # Rule 3: u - a -> v and u - b -> v, with a and b not adjacent.
        if any(a not in adjacent[b] and {a, b} - parents[u] for a, b in combinations(shared, 2)):
            return True
        # Rule 4: u - a -> w -> v, with a and v not adjacent.
        return any(into(w) & adjacent[u] - adjacent[v] for w in shared)

    while found := {(u, v) for u, v in trusted - compelled if forced(u, v)}:
        compelled |= found
    return set(edges) - compelled


def parents_after_reversal(
    dag: nx.DiGraph, edge: tuple[Node, Node], reversible: Collection[tuple[Node, Node]]
) -> dict[Node, frozenset[Node]]:
    """The parent sets that change in an equivalent DAG in which a `reversible` edge is reversed.

    Sinks are taken off one by one (Dor and Tarsi 1992), the latest first, so that few others turn.
    """
    tail, head = edge
    free = nx.subgraph_view(dag, filter_edge=lambda u, v: (u, v) in reversible)
    ancestors = nx.ancestors(dag, head) | {head}
    members = nx.node_connected_component(free.to_undirected(as_view=True), head) & ancestors
    left = list(nx.lexicographical_topological_sort(dag.subgraph(members)))[::-1]
    taken: set[Node] = set()

    def parents_as_sink(node: Node) -> set[Node] | None:
        children = {child for child in dag[node] if child in members and child not in taken}
        if (node == head and tail not in taken) or children - set(free[node]):
            return None
        around = children | set(dag.pred[node]) - taken
        loose = children | set(free.pred[node]) - taken
        is_clique = all(b in dag[a] or a in dag[b] for a in loose for b in around - {a})
        return around if is_clique else None

    changed = {}
    while tail not in taken:
        node, parents = next((v, own) for v in left if (own := parents_as_sink(v)) is not None)
        left.remove(node)
        taken.add(node)
        changed[node] = parents
    changed |= {node: set(dag.pred[node]) - taken for node in left}
    return {node: frozenset(own) for node, own in changed.items() if own != set(dag.pred[node])}
