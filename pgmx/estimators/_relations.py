"""The edges of a table's exact relations, which a search is told."""

from dataclasses import replace

import networkx as nx
import numpy as np

from pgmx.algorithms.regression.relations import find_relations
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset


def with_relations(constraints: Constraints, table: Dataset) -> Constraints:
    """Each relation's edges are required, unless the user's knowledge rules one of them out."""
    if table.is_discrete:
        return constraints
    graph = nx.DiGraph(constraints.required)
    for child, parents in find_relations(table):
        wider = nx.compose(graph, nx.DiGraph([(parent, child) for parent in parents]))
        is_allowed = constraints.allows(np.array(parents), np.full(len(parents), child)).all()
        has_room = wider.in_degree(child) <= constraints.max_indegree
        if is_allowed and has_room and nx.is_directed_acyclic_graph(wider):
            graph = wider
    added = sorted(set(graph.edges) - set(constraints.required))
    return replace(constraints, required=(*constraints.required, *added))
