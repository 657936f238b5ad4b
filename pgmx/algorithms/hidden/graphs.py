"""Graphs with hidden nodes, and a local search on them.

The observed variables keep their numbers, and hidden ones follow. A hidden node has a `kind`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress

import networkx as nx
import numpy as np

from pgmx.algorithms.hidden.columns import Kind
from pgmx.algorithms.protocols import Edge, FamilyScore
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.tabu import tabu_search

# With fewer, edges among the columns would say the same as a hidden node.
FEWEST_CHILDREN = 3


def kinds_of(graph: nx.DiGraph) -> dict[int, Kind]:
    return dict(sorted(nx.get_node_attributes(graph, "kind").items()))


def columns_below(graph: nx.DiGraph, node: int) -> list[int]:
    return sorted(child for child in graph[node] if "kind" not in graph.nodes[child])


def numbered(graph: nx.DiGraph) -> nx.DiGraph:
    """With the hidden nodes right after the columns, in the order of their first children."""
    hidden = sorted(kinds_of(graph), key=lambda v: columns_below(graph, v))
    places = {v: place for place, v in enumerate(hidden, len(graph) - len(hidden))}
    return nx.relabel_nodes(graph, places)


@dataclass(frozen=True)
class Rules:
    """What the user knows of the columns, and the graph that was learned without hidden nodes."""

    constraints: Constraints
    plain: nx.DiGraph
    roots: tuple[int, ...] = ()
    """The columns that nothing may cause, such as those of the past."""

    def allows(self, edges: Collection[Edge]) -> np.ndarray:
        """A hidden node comes right after the first tier, so that no path leads back in time."""
        n, tiers = self.constraints.n_variables, self.constraints.tiers
        parents, children = np.array(list(edges), np.int64).reshape(-1, 2).T
        allowed, seen = parents != children, (parents < n) & (children < n)
        allowed[seen] = self.constraints.allows(parents[seen], children[seen])
        allowed &= ~np.isin(children, self.roots)
        if tiers is not None:
            is_late = np.append(tiers > np.nanmin(tiers), False)[parents.clip(max=n)]
            allowed &= ~(is_late & (children >= n))
        return allowed

    def is_near_clique(self, columns: Collection[int]) -> bool:
        """Whether the plain graph has about two edges for each of these columns.

        That is the mark of a hidden cause (Elidan et al. 2001). A chain or a hub has one for each.
        """
        n_edges = self.plain.subgraph(columns).number_of_edges()
        return len(columns) > FEWEST_CHILDREN and n_edges >= 2 * len(columns) - 3

    def add(self, graph: nx.DiGraph, edges: Iterable[Edge]) -> None:
        """Each edge that is allowed, and that closes no cycle."""
        edges = list(edges)
        for (u, v), is_allowed in zip(edges, self.allows(edges), strict=True):
            has_room = graph.in_degree(v) < self.constraints.max_indegree
            if is_allowed and has_room and not nx.has_path(graph, v, u):
                graph.add_edge(u, v)

    def bare(self, kinds: dict[int, Kind]) -> nx.DiGraph:
        """The columns with their required edges, and these hidden nodes."""
        graph = nx.empty_graph(self.constraints.n_variables, nx.DiGraph)
        graph.add_edges_from(self.constraints.required)
        graph.add_nodes_from((v, {"kind": kind}) for v, kind in kinds.items())
        return graph

    def without(self, graph: nx.DiGraph, node: int) -> tuple[nx.DiGraph, set[Edge]]:
        """The graph with plain edges in a hidden node's place, and the pairs to search from there.

        The hidden nodes beside it may take over its children.
        """
        around = set(nx.all_neighbors(graph, node))
        beside = around.union(*(graph.pred[v] for v in around)).intersection(kinds_of(graph))
        restored = [edge for edge in self.plain.edges if around.intersection(edge)]
        rest = graph.copy()
        rest.remove_node(node)
        offered = {(u, v) for u in beside - {node} for v in around if u != v}
        pairs = {*restored, *offered, *(e for e in rest.edges if around.intersection(e))}
        rest.remove_edges_from({(v, u) for u, v in restored}.difference(self.constraints.required))
        self.add(rest, sorted(restored, key=lambda edge: not around.issuperset(edge)))
        return rest, pairs

    def replaced(
        self, graph: nx.DiGraph, old: Collection[int], kinds: dict[int, Kind], edges: list[Edge]
    ) -> nx.DiGraph:
        """With new hidden nodes for the old, and `edges` for all those among their children.

        The first new node takes over the old ones' other edges.
        """
        inside = {*old, *(child for _, child in edges)}
        found = self.bare({v: kind for v, kind in kinds_of(graph).items() if v not in old} | kinds)
        outer = [edge for edge in graph.edges if not inside.issuperset(edge)]
        heir = dict.fromkeys(old, min(kinds))
        self.add(found, [*edges, *((heir.get(u, u), heir.get(v, v)) for u, v in outer)])
        return found

    def climb(self, score: FamilyScore, graph: nx.DiGraph, pairs: Iterable[Edge]) -> nx.DiGraph:
        """The best graph that a tabu search finds by changing the edges of these pairs."""
        skeleton, n = {(min(pair), max(pair)) for pair in pairs}, max(graph) + 1
        arcs = [*skeleton, *((v, u) for u, v in skeleton)]
        barred = compress(arcs, ~self.allows(arcs))
        fixed = {(u, v) for u, v in graph.edges if (min(u, v), max(u, v)) not in skeleton}
        constraints = Constraints(
            n,
            self.constraints.max_indegree,
            required=tuple(sorted(fixed.union(self.constraints.required))),
            forbidden=np.array([u * n + v for u, v in barred], np.int64),
        )
        found = nx.create_empty_copy(graph)
        found.add_edges_from(sorted(tabu_search(score, skeleton, constraints, set(graph.edges))))
        return found
