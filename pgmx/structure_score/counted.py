"""Scores of discrete variables, answered in batches by the counting kernel."""

import math

import numpy as np
from numpy.typing import NDArray

from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.kernels.counting import Families, Formula, fit_families

__all__ = ["CountedScore", "Floats", "Formula", "Integers", "averaged_bdeu"]

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# Equivalent sample sizes of the default score. None is more than this share of the rows.
_PRIOR_SIZES = [4.0**power for power in range(-1, 5)]
_PRIOR_SHARE = 1 / 5


def averaged_bdeu(table: Dataset) -> Formula:
    """BDeu, averaged over the weight of its prior, less the cost of naming each parent.

    No one weight suits all families: a near-deterministic one wants a light prior, and a noisy
    one a heavy prior.
    """
    sizes = [size for size in _PRIOR_SIZES if size <= max(table.n_samples * _PRIOR_SHARE, 1)]
    return Formula(
        table_prior=sizes[0],
        n_priors=len(sizes),
        parent_cost=math.log(max(len(table.varying), 1)),
        count_unused_states=False,
        most_cells=MAX_TABLE_CELLS,
    )


class CountedScore:
    """An `algorithms.protocols.FamilyScore`.

    A family is judged on the rows where its child is known and was not set. A missing parent is a
    state of its own, so the parent sets of one child compare.
    """

    def __init__(self, table: Dataset, formula: Formula):
        self.table = table.binned()
        # As floats throughout, so that one compiled kernel serves every formula.
        self._formula = Formula._make(map(float, formula))

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        scores, arrays = np.empty(len(children)), self.table.arrays
        batch, members = Families(children, bases, extras), np.empty(bases.shape[1] + 1, np.int64)
        fit_families(
            *arrays.arguments(),
            arrays.lanes(),
            arrays.memo(),
            self._formula,
            batch,
            members,
            scores,
        )
        return scores
