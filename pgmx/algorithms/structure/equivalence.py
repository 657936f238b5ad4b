"""Which edges of a DAG point the other way in some equivalent DAG."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from itertools import combinations
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def reversible_edges(
    edges: Collection[tuple[Node, Node]], known: Collection[tuple[Node, Node]] = ()
) -> set[tuple[Node, Node]]:
    """The edges that no v-structure, `known` direction or rule of Meek (1995) orients.

    pgmpy's third rule omits its condition of non-adjacency, so the rules are written here.
    """
    parents: dict[Node, set[Node]] = defaultdict(set)
    adjacent: dict[Node, set[Node]] = defaultdict(set)
    for u, v in edges:
        parents[v].add(u)
        adjacent[u].add(v)
        adjacent[v].add(u)
    compelled = {(u, v) for u, v in edges if parents[v] - adjacent[u] - {u}} | set(known)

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

    while found := {(u, v) for u, v in edges if (u, v) not in compelled and forced(u, v)}:
        compelled |= found
    return set(edges) - compelled
