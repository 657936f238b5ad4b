"""A search's edges as the graph that the user gets, with names and with its doubts."""

from collections.abc import Collection, Hashable
from typing import Any

from pgmpy.base import DAG, PDAG

from pgmx.algorithms.protocols import Edge
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.directions import unsettled_edges
from pgmx.algorithms.structure.equivalence import reversible_edges
from pgmx.data.dataset import Dataset
from pgmx.data.table import Reading
from pgmx.estimators._structure_learning import Settings
from pgmx.models._arrows import LearnedDAG, mark_unsettled
from pgmx.structure_score.batch import default_score


def check_return_type(return_type: str) -> None:
    if str(return_type).lower() not in ("dag", "pdag", "cpdag"):
        raise ValueError(f"return_type must be 'dag', 'pdag' or 'cpdag', not {return_type!r}.")


def learned_graph(
    reading: Reading,
    table: Dataset,
    edges: Collection[Edge],
    settings: Settings,
    constraints: Constraints,
    return_type: str,
) -> DAG | PDAG:
    """A DAG whose unsettled arrows are marked, or its equivalence class. `table` was searched."""
    if return_type.lower() == "dag":
        dag = with_edges(LearnedDAG(), reading, edges)
        is_default = settings.refine and settings.scoring_method is None
        score_of = settings.score_of if is_default else default_score
        mark_unsettled(dag, _named(table, unsettled_edges(table, edges, constraints, score_of)))
        return dag
    undirected = reversible_edges(edges, constraints.fixed_directions(edges))
    pdag = with_edges(PDAG(), reading, {*edges, *((v, u) for u, v in undirected)})
    pdag.directed_edges = set(_named(table, set(edges) - undirected))
    pdag.undirected_edges = set(_named(table, undirected))
    return pdag


def with_edges(graph: Any, reading: Reading, edges: Collection[Edge]) -> Any:
    """An empty graph, filled. Its nodes are in the order of the user's columns."""
    graph.graph.update(reading.attributes)
    graph.add_nodes_from(list(reading.schema.names))
    graph.add_edges_from(_named(reading.table, edges))
    return graph


def _named(table: Dataset, edges: Collection[Edge]) -> list[tuple[Hashable, Hashable]]:
    return [(table.names[u], table.names[v]) for u, v in sorted(edges)]
