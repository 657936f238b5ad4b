"""Arrows that learning left unsettled, and whether a what-if depends on one.

An edge carries the mark as an attribute, so one that the user adds is taken at its word.
"""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
from pgmpy.base import DAG

from pgmx.data.names import list_names, name_order
from pgmx.models.mixed import attributes

UNSETTLED = "unsettled"

Edge = tuple[Hashable, Hashable]
Nodes = Collection[Hashable]


class LearnedDAG(DAG):
    """A pgmpy DAG whose `copy` keeps its attributes, such as `edges[u, v]["unsettled"]`.

    Users' pickles name this class, so it must stay importable from here.
    """

    def copy(self) -> DAG:
        """With the attributes of the graph, its nodes and its edges."""
        copied = super().copy()
        copied.__class__ = type(self)
        attributes.copy(self, copied)
        return copied


def mark_unsettled(graph: nx.DiGraph, edges: Iterable[Edge]) -> None:
    nx.set_edge_attributes(graph, dict.fromkeys(edges, True), UNSETTLED)


def marked_edges(graph: nx.Graph) -> list[Edge]:
    def is_marked(own: object) -> bool:
        """When pgmpy makes one graph from another, an edge's attributes become its weight."""
        return isinstance(own, dict) and (own.get(UNSETTLED) or is_marked(own.get("weight")))

    return [(u, v) for u, v, own in graph.edges(data=True) if is_marked(own)]


@dataclass(frozen=True, eq=False)
class Arrows:
    """The edges of a DAG as they were when it was read."""

    edges: Collection[Edge] = ()
    unsettled: Collection[Edge] = ()

    @classmethod
    def of(cls, dag: nx.DiGraph) -> "Arrows":
        return cls(list(dag.edges()), set(marked_edges(dag)))

    @cached_property
    def _dag(self) -> nx.DiGraph:
        return nx.DiGraph(list(self.edges))

    @cached_property
    def _possible(self) -> nx.DiGraph:
        """With each unsettled edge both ways."""
        return nx.DiGraph([*self.edges, *((v, u) for u, v in self.unsettled)])

    def sure_causes(self, node: Hashable) -> set[Hashable]:
        """Its ancestors by settled arrows."""
        return _reached(nx.restricted_view(self._dag, (), self.unsettled).reverse(False), [node])

    def possible_effects(self, node: Hashable, held: Nodes = ()) -> set[Hashable]:
        """Its descendants for some direction of the unsettled edges, but not through `held`."""
        return _reached(self._possible, [node], {*held, *self.sure_causes(node)} - {node})

    def check(
        self,
        forced: Nodes,
        asked: Nodes,
        seen: Nodes = (),
        always_seen: Nodes = (),
        *,
        moved: Nodes = (),
    ) -> None:
        """Refuse P(asked | do(forced), seen) if it depends on an unsettled arrow.

        Setting a variable divides the joint distribution by its table. That cancels if its
        possible parents are all seen, or cut off from what is asked. Otherwise no unsettled edge
        may start a path from it to what matters (Perković 2020).

        If `seen` dates from before the variables `moved` were set, it may hold no effect of theirs.
        """
        if not (self.unsettled or (moved and seen)):
            return
        bearing, summed = self._bearing(forced, asked, seen, always_seen)
        for node in sorted(forced, key=name_order):
            if node in self._possible and not summed.isdisjoint(self._possible.pred[node]):
                self._check_paths(node, forced, {*asked, *bearing})
        for node in moved:
            self._check_paths(node, forced, bearing)
            effects = _reached(self._dag, [node], set(forced) - {node})
            if not effects.isdisjoint(bearing):
                old = sorted(effects.intersection(seen).difference(forced), key=name_order)
                raise ValueError(
                    f"do= sets {node!r}, which changes {list_names(old)}, but the rows hold the "
                    "old values. Drop those columns to have them recomputed. If they were "
                    f"recorded after the intervention, give the rows the set value of {node!r} too."
                )

    def _check_paths(self, node: Hashable, forced: Nodes, ends: set[Hashable]) -> None:
        barred = {*forced, *self.sure_causes(node)}
        for edge in sorted((edge for edge in self.unsettled if node in edge), key=repr):
            other = edge[edge[0] == node]
            if not ends.isdisjoint(_reached(self._possible, [other], barred)):
                raise ValueError(
                    f"The effect of {node!r} depends on which way its edge with {other!r} points, "
                    "and neither the data nor your knowledge settled that. Learn the graph with "
                    f"expert_knowledge=ExpertKnowledge(temporal_order=[[{node!r}], [{other!r}]]) "
                    "or the reverse order, or write the graph yourself: DAG(edges) is taken at "
                    "its word."
                )

    def _bearing(
        self, forced: Nodes, asked: Nodes, seen: Nodes, always_seen: Nodes
    ) -> tuple[set[Hashable], set[Hashable]]:
        """The evidence that is not d-separated from `asked`, and the unknowns on the way to it."""
        ancestors = _reached(self._possible.reverse(False), [*asked, *forced, *seen])
        moral = nx.moral_graph(self._dag.subgraph(ancestors))
        summed = _reached(moral, asked, {*forced, *always_seen})
        near = summed | nx.node_boundary(moral, summed)
        return near.intersection(seen).difference(forced), summed


NO_ARROWS = Arrows()


def _reached(graph: nx.Graph, starts: Nodes, barred: Nodes = ()) -> set[Hashable]:
    """The nodes on the paths from `starts` that avoid `barred`, with the starts themselves."""
    starts, view = [v for v in starts if v not in barred], nx.restricted_view(graph, barred, ())
    return set(starts).union(*nx.bfs_layers(view, [v for v in starts if v in graph]))
