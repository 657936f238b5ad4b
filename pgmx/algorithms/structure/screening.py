"""Spare a dear score most families, by searching with a cheap one first.

A cheap score that fits badly adds edges, and may point them wrongly, but seldom leaves out a real
dependence. So the dear one need only look within the Markov blankets of the cheap one's graph.
"""

from collections.abc import Collection

import numpy as np

from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.algorithms.structure.constraints import Edge
from pgmx.algorithms.structure.matching import markov_blankets

# Finite, so that differences of scores stay numbers.
_PROHIBITIVE = 1e15


class WithinBlankets:
    """A `FamilyScore` that refuses, unasked, each parent outside its child's Markov blanket."""

    def __init__(self, score: FamilyScore, n_variables: int, edges: Collection[Edge]):
        self._score = score
        self._allowed = np.zeros((n_variables, n_variables + 1), dtype=bool)
        self._allowed[:, -1] = True  # the padding
        for child, blanket in enumerate(markov_blankets(n_variables, edges)):
            self._allowed[child, blanket] = True

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        inside = self._allowed[children[:, None], np.column_stack([bases, extras])].all(axis=1)
        scores = np.full(len(children), -_PROHIBITIVE)
        scores[inside] = self._score.families(children[inside], bases[inside], extras[inside])
        return scores
