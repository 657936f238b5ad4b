"""A probability table: states given states. One kernel scores the tables of all children."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.local_models.distributions import LocalModel, ProbabilityTable
from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.protocols import Floats, Integers, Score
from pgmx.algorithms.regression.dirichlet import Prior, learn_prior, posterior_means
from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.kernels.tables import Formula, score_families

# With this many rows a cell, no other family is tried. Otherwise one must win by this many nats,
# since inference on tables is exact and quick.
_WELL_FILLED, _MARGIN = 15, 5
# Equivalent sample sizes of the default score. None is more than this share of the rows.
_PRIOR_SIZES, _PRIOR_SHARE = 4.0 ** np.arange(-1, 6), 1 / 5


class TableForm(NamedTuple):
    places: tuple[int, ...]
    """Of the parents that it reads."""
    prior: Prior | None = None
    """None for BDeu's."""


@dataclass(frozen=True)
class Table(Family):
    """Posterior means under a learned prior, or under BDeu's with `prior_rows` and in a draft.

    Past the limits, the child is left to other families.
    """

    prior_rows: float | None = None
    most_cells: float = 1_000_000
    most_parents: int = 30

    statistics = "counts"

    def suits(self, child: Variable) -> bool:
        return child.support is None

    def draft(self, rows: Rows) -> Proposal | None:
        if rows.n_options == 1:
            return Proposal(TableForm(()), math.inf)
        if any(parent.is_number and parent.bases for parent in rows.parents):
            return None
        places = tuple(k for k, parent in enumerate(rows.parents) if not parent.is_number)
        fits = math.prod(_shape(rows, places)) <= self.most_cells
        is_within = fits and len(places) <= self.most_parents
        return Proposal(TableForm(places), math.inf) if is_within else None

    def choose(self, rows: Rows) -> Proposal | None:
        proposal = self.draft(rows)
        if proposal is None or self.prior_rows or rows.n_options == 1:
            return proposal
        counts = _counts(rows, places := proposal.form.places)
        prior, evidence = learn_prior(counts)
        # The prior shares the parents' effects as a logit would, but knows no order.
        has_order = any(v.is_ordered for v in (rows.child, *rows.parents))
        has_rivals = has_order and places and counts.mean() < _WELL_FILLED
        is_part = rows.child.is_number  # whose evidence is added to that of the other parts
        evidence = evidence + _MARGIN if has_rivals or is_part else math.inf
        return Proposal(TableForm(places, prior), evidence)

    def fit(self, rows: Rows, form: TableForm) -> LocalModel:
        counts, parents = _counts(rows, form.places), tuple(rows.indices[k] for k in form.places)
        prior = form.prior or Prior((self.prior_rows or 1) * len(counts) / counts.size)
        totals = np.asarray(counts.sum(axis=0) + prior.weight) / rows.doubt
        return rows.model(ProbabilityTable(parents, posterior_means(counts, prior), totals))


def as_array(model: LocalModel, shape: Sequence[int]) -> Floats:
    """[state, state of each parent], of states given states. A parent may go unread."""
    assert model.choice is not None
    states = np.indices(shape[1:], sparse=True)
    columns = {parent: Column(own) for parent, own in zip(model.parents, states, strict=True)}
    if isinstance(model.choice, ProbabilityTable) and model.choice.parents == model.parents:
        return model.choice.probabilities
    return np.broadcast_to(np.exp(model.choice.log_probabilities(columns, len(states))), shape)


def _shape(rows: Rows, places: Sequence[int]) -> list[int]:
    return [rows.n_options, *(rows.parents[place].n_options for place in places)]


def _counts(rows: Rows, places: Sequence[int]) -> Floats:
    states = [rows.options, *(rows.parent_values[place] for place in places)]
    return count(states, _shape(rows, places), rows.weights)


def count(family: Sequence[np.ndarray], shape: Sequence[int], weights: Floats) -> Floats:
    cells = np.ravel_multi_index(tuple(family), tuple(shape))
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float, copy=False)


def averaged_bdeu(table: Dataset) -> Formula:
    """BDeu, averaged over the weight of its prior, less the cost of naming each parent.

    No one weight suits all families: a near-deterministic one wants a light prior, and a noisy
    one a heavy prior, the heavier the more cells it has.
    """
    sizes = [size for size in _PRIOR_SIZES if size <= max(table.n_samples * _PRIOR_SHARE, 1)]
    return Formula(
        table_prior=sizes[0],
        n_priors=len(sizes),
        parent_cost=math.log(max(len(table.varying), 1)),
        count_unused_states=False,
        most_cells=MAX_TABLE_CELLS,
        large_prior=table.n_samples * _PRIOR_SHARE * _PRIOR_SIZES[0] / _PRIOR_SIZES[-1],
    )


class CountedScore(Score):
    """The score of tables, in which numbers enter by their bins.

    A family is judged on the rows where its child is known and was not set. A missing parent is a
    state of its own, so the parent sets of one child compare.
    """

    def __init__(self, table: Dataset, formula: Formula):
        self.table, self._formula = table.binned(), formula

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        return score_families(self.table.arrays, self._formula, children, bases, extras)
