"""A probability table: states given states. One kernel scores the tables of all children."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.local_models.distributions import LocalModel, ProbabilityTable
from pgmx.algorithms.protocols import Floats, Integers, Score
from pgmx.algorithms.regression.variables import Variable
from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.kernels.counting import Families, Formula, fit_families

# With this many rows a cell, no other family is tried. Otherwise one must win by this many nats,
# since inference on tables is exact and quick.
_WELL_FILLED, _MARGIN = 15, 5
# States times one-hot columns. With more, a logit is too slow to be tried.
_MOST_LOGIT_COEFFICIENTS = 20_000
# Equivalent sample sizes of the default score. None is more than this share of the rows.
_PRIOR_SIZES, _PRIOR_SHARE = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0), 1 / 5


@dataclass(frozen=True)
class Table(Family):
    """Posterior means under a BDeu prior. Past the limits, the child is left to other families."""

    prior_rows: float = 1.0
    most_cells: float = 1_000_000
    most_parents: int = 30

    statistics = "counts"

    def suits(self, child: Variable) -> bool:
        return child.support is None

    def draft(self, rows: Rows) -> Proposal | None:
        """The form is the places of the parents that it reads."""
        if rows.child.n_options == 1:
            return Proposal((), math.inf)
        if any(parent.is_number and parent.bases for parent in rows.parents):
            return None
        places = tuple(k for k, parent in enumerate(rows.parents) if not parent.is_number)
        fits = math.prod(_shape(rows, places)) <= self.most_cells
        return Proposal(places, math.inf) if fits and len(places) <= self.most_parents else None

    def choose(self, rows: Rows) -> Proposal | None:
        if (proposal := self.draft(rows)) is None:
            return None
        shape = _shape(rows, proposal.form)
        is_filled = rows.weights.sum() >= _WELL_FILLED * math.prod(shape)
        is_huge = shape[0] * sum(shape[1:]) > _MOST_LOGIT_COEFFICIENTS
        if is_filled or is_huge or len(shape) == 1:
            return proposal
        counts = _counts(rows, proposal.form)
        cell, column = self.prior_rows / counts.size, self.prior_rows * len(counts) / counts.size
        bdeu = (gammaln(counts[counts > 0] + cell) - gammaln(cell)).sum()
        bdeu -= (gammaln(counts.sum(axis=0) + column) - gammaln(column)).sum()
        return Proposal(proposal.form, bdeu + _MARGIN)

    def fit(self, rows: Rows, form: tuple[int, ...]) -> LocalModel:
        parents = tuple(rows.parents[place].index for place in form)
        return rows.model(ProbabilityTable(parents, smoothed(_counts(rows, form), self.prior_rows)))


def as_array(model: LocalModel, shape: Sequence[int]) -> Floats:
    """[state, state of each parent]. The table of a child that was always set reads no parent."""
    assert isinstance(model.choice, ProbabilityTable)
    return np.broadcast_to(model.choice.probabilities.T, shape[::-1]).T


def _shape(rows: Rows, places: Sequence[int]) -> list[int]:
    return [rows.child.n_options, *(rows.parents[place].n_options for place in places)]


def _counts(rows: Rows, places: Sequence[int]) -> Floats:
    states = [rows.options, *(rows.parent_values[place] for place in places)]
    return count(states, _shape(rows, places), rows.weights)


def smoothed(counts: Floats, prior_rows: float) -> Floats:
    counts = counts + prior_rows / counts.size
    return counts / counts.sum(axis=0)


def count(family: Sequence[np.ndarray], shape: Sequence[int], weights: Floats) -> Floats:
    cells = np.ravel_multi_index(tuple(family), tuple(shape))
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float, copy=False)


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


class CountedScore(Score):
    """The score of tables, in which numbers enter by their bins.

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
