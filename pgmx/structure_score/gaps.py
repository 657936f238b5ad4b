"""Make a score pay for the cells that were drawn, so that they never pass for evidence."""

import math
from typing import Any

import numpy as np

from pgmx.data.dataset import Dataset
from pgmx.structure_score.counted import Floats, Integers

# Less than BIC's unit, as most cells of a large table are empty and cannot fit noise.
_INTERACTION_UNIT = 1.5


class ImputedScore:
    """An `algorithms.protocols.FamilyScore` on a table completed from a network.

    If a parameter was estimated from a share s of the rows, the draws repeat its error in the
    others, and its chance gain is 1 / s times the usual one. So it pays BIC's penalty that many
    times. The surcharge is a sum over the pairs and triples of a family, so equivalent graphs still
    score alike.
    """

    def __init__(self, score: Any, with_gaps: Dataset):
        self._score, table = score, with_gaps
        weights, known = table.row_weights, table.known
        incomplete = np.flatnonzero(~known.all(axis=1))
        # Complete variables, and the padding, share the last place.
        self._places = np.full(table.n_variables + 1, len(incomplete))
        self._places[incomplete] = np.arange(len(incomplete))
        known = np.vstack([known[incomplete], np.ones(table.n_rows, bool)]).astype(np.float32)
        together = np.maximum((known * weights.astype(np.float32)) @ known.T, 1)
        self._inverse_shares = together[-1, -1] / together
        self._unit, self._naming = math.log(table.n_samples) / 2, math.log(len(table.varying) or 1)
        freedom = [
            np.count_nonzero(np.bincount(c)[:n]) - 1
            for c, n in zip(table.codes, table.n_states, strict=True)
        ]
        self._freedom = np.append(np.maximum(freedom, 0), 0)
        self._freedom[[*table.numbers, *table.ordered]] = 1
        self._is_state = ~np.isin(np.arange(len(self._freedom)), [*table.numbers, *table.ordered])

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        parents = np.column_stack([bases, extras])
        places, freedom = self._places[parents], self._freedom[parents]
        with_child = self._inverse_shares[self._places[children, None], places].astype(float)
        parameters = self._freedom[children, None] * freedom
        # BIC's unit and the cost of naming a parent, for the rows that there really are.
        units = np.maximum(self._unit - np.log(with_child) / 2, 1)
        surcharge = ((with_child - 1) * (parameters * units + self._naming * (parents >= 0))).sum(1)
        interacting = freedom * self._is_state[parents] * self._is_state[children, None]
        for a in range(parents.shape[1]):
            for b in range(a):
                between = self._inverse_shares[places[:, a], places[:, b]]
                inverse = np.sqrt(with_child[:, a] * with_child[:, b] * between)
                n_parameters = self._freedom[children] * interacting[:, a] * interacting[:, b]
                surcharge += (inverse - 1) * n_parameters * _INTERACTION_UNIT
        scores: Floats = self._score.families(children, bases, extras)
        return scores - surcharge
