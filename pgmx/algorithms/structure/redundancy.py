"""Columns of states that others decide, and that so add nothing to them."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from itertools import compress

import numpy as np

from pgmx.algorithms.protocols import Edge, Score, padded, parents_of
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset
from pgmx.kernels.tables import Formula, score_families


def copied_columns(score: Score, constraints: Constraints) -> list[Edge]:
    """An edge to each column that is an earlier one with its states renamed, from that one.

    No score can tell which of the two a third variable is joined to, so a search would deal their
    edges out by chance. The original takes them all, unless something is known of the graph.
    """
    table = score.table
    lists = constraints.forbidden, constraints.search_space, constraints.tiers
    if constraints.required or not constraints.max_indegree or any(x is not None for x in lists):
        return []
    firsts: dict[bytes, int] = {}
    edges = []
    patterns = np.packbits(table.codes == table.codes[:, :1], axis=1)
    alike = Counter(map(bytes, patterns))
    special = {*table.numbers, *table.ordered, *table.intervened}
    for v in sorted(set(table.varying.tolist()) - special):
        if alike[bytes(patterns[v])] > 1:
            # Each state is named by the first row that has it.
            codes, names = table.codes[v], np.full(table.n_states[v] + 1, table.n_rows)
            np.minimum.at(names, codes, np.arange(table.n_rows))
            names[-1] = -1
            if (u := firsts.setdefault(blake2b(names[codes]).digest(), v)) != v:
                edges.append((u, v))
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
    families = parents_of(edges, table.n_variables)
    ordered = {*table.numbers, *table.ordered}
    doubted = [
        (parent, child)
        for parent, child in edges
        if len(families[child]) > 1 and ordered.isdisjoint([child, *families[child]])
        if (parent, child) not in constraints.required and parent not in table.intervened
    ]
    while doubted:  # one at a time for each child, since two may decide each other
        others = [[p for p in families[child] if p != parent] for parent, child in doubted]
        parents, nothing = np.array(doubted)[:, 0], np.full(len(doubted), -1)
        arrays = table.binned(quiet=True).arrays
        fits = score_families(arrays, Formula(), parents, padded(others), nothing)
        doubted = list(compress(doubted, (fits == 0) & (arrays.variables["gaps"][parents] == 0)))
        for child, parent in {child: parent for parent, child in reversed(doubted)}.items():
            families[child].remove(parent)
            doubted.remove((parent, child))
    return [(parent, child) for child, parents in enumerate(families) for parent in parents]
