"""Columns of states that others decide, and that so add nothing to them."""

import math
from collections.abc import Sequence

import numpy as np

from pgmx._memory import BLOCK_CELLS
from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset


def copied_columns(score: Score, constraints: Constraints) -> list[Edge]:
    """An edge to each column that is an earlier one with its states renamed, from that one.

    No score can tell which of the two a third variable is joined to, so a search would deal their
    edges out by chance. The original takes them all, unless something is known of the graph.
    """
    table = score.table
    lists = constraints.forbidden, constraints.search_space, constraints.tiers
    if constraints.required or not constraints.max_indegree or any(x is not None for x in lists):
        return []
    alike: dict[bytes, list[int]] = {}
    edges = []
    for v in np.setdiff1d(
        table.varying, [*table.numbers, *table.ordered, *table.intervened]
    ).tolist():
        codes = table.codes[v]
        others = alike.setdefault(np.packbits(codes == codes[0]).tobytes(), [])
        if originals := [u for u in others if _are_alike(table.codes[u], codes)]:
            edges.append((originals[0], v))
        else:
            others.append(v)
    edges = [(u, v) for u, v in edges if (table.known[u] == table.known[v]).all()]
    if not edges:
        return []
    # Two rare states can share their few rows by chance.
    parents, children = np.array(edges).T.copy()
    alone, nothing = np.empty((len(edges), 0), np.int64), np.full(len(edges), -1)
    gains = score.families(children, alone, parents) - score.families(children, alone, nothing)
    return [edge for edge, gain in zip(edges, gains.tolist(), strict=True) if gain > 0]


def without_decided_parents(
    table: Dataset, edges: Sequence[Edge], constraints: Constraints
) -> list[Edge]:
    """Drop from each table any parent that its other parents decide.

    Such a parent splits no rows, but it changes the prior's weight on each cell. In a large table
    that alone can be worth more than a parent costs.
    """
    families: dict[int, list[int]] = {}
    for parent, child in edges:
        families.setdefault(child, []).append(parent)
    ordered = {*table.numbers, *table.ordered}
    for child, parents in families.items():
        for parent in list(parents) if ordered.isdisjoint([child, *parents]) else ():
            others = [other for other in parents if other != parent]
            sizes = (table.n_states[others] + 1).tolist()
            if 1 < math.prod(sizes) <= BLOCK_CELLS and (parent, child) not in constraints.required:
                strata = np.ravel_multi_index(tuple(table.codes[others]), sizes)
                if _decides(strata, table.codes[parent]):
                    parents.remove(parent)
    return [(parent, child) for child, parents in families.items() for parent in parents]


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    return _decides(first, second) and _decides(second, first)


def _decides(keys: np.ndarray, values: np.ndarray) -> bool:
    names = np.empty(keys.max() + 1, values.dtype)
    names[keys] = values
    return bool((names[keys] == values).all())
