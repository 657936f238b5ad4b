"""Columns of states that others decide, and that so add nothing to them."""

from collections.abc import Sequence

import numpy as np

from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset

# They mostly show at once that a parent is not decided.
_FIRST_ROWS = 256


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
    patterns = np.packbits(table.codes == table.codes[:, :1], axis=1)
    special = {*table.numbers, *table.ordered, *table.intervened}
    for v in sorted(set(table.varying.tolist()) - special):
        others = alike.setdefault(patterns[v].tobytes(), [])
        for u in others:
            if _is_decided(table.codes[[u, v]]) and _is_decided(table.codes[[v, u]]):
                edges.append((u, v))
                break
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
        if len(parents) < 2 or not ordered.isdisjoint([child, *parents]):
            continue
        for parent in [p for p in parents if (p, child) not in constraints.required]:
            family = [parent, *(other for other in parents if other != parent)]
            if all(_is_decided(table.codes[family, :n_rows]) for n_rows in (_FIRST_ROWS, None)):
                parents.remove(parent)
    return [(parent, child) for child, parents in families.items() for parent in parents]


def _is_decided(codes: np.ndarray) -> bool:
    """Whether the first of these variables is a function of the others."""
    keys = np.zeros(codes.shape[1], np.int64)
    for column in codes[1:]:  # which may wrap around, and is then a hash
        keys = keys * 10_007 + column
    order = keys.argsort()
    keys, values = keys[order], codes[0, order]
    return not ((keys[1:] == keys[:-1]) & (values[1:] != values[:-1])).any()
