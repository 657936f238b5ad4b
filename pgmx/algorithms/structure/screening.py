"""Spare a dear score most families, by searching with a cheap one first.

A cheap score that fits badly adds edges, and may point them wrongly, but seldom leaves out a real
dependence. So the dear one need only look within the Markov blankets of the cheap one's graph.
"""

from collections.abc import Collection

import numpy as np

from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.algorithms.structure.constraints import Edge

# Finite, so that differences of scores stay numbers.
_PROHIBITIVE = 1e15


class WithinBlankets:
    """A `FamilyScore` that refuses, unasked, each parent outside its child's Markov blanket."""

    def __init__(self, score: FamilyScore, blankets: list[list[int]]):
        self._score = score
        self._allowed = np.zeros((len(blankets), len(blankets) + 1), dtype=bool)
        self._allowed[:, -1] = True  # the padding
        for child, blanket in enumerate(blankets):
            self._allowed[child, blanket] = True

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        inside = self._allowed[children[:, None], np.column_stack([bases, extras])].all(axis=1)
        scores = np.full(len(children), -_PROHIBITIVE)
        scores[inside] = self._score.families(children[inside], bases[inside], extras[inside])
        return scores


def total_score(score: FamilyScore, n_variables: int, edges: Collection[Edge]) -> float:
    parents: list[list[int]] = [[] for _ in range(n_variables)]
    for parent, child in edges:
        parents[child].append(parent)
    width = max(map(len, parents))
    bases = np.array([own + [-1] * (width - len(own)) for own in parents], np.int64)
    return float(score.families(np.arange(n_variables), bases, np.full(n_variables, -1)).sum())
