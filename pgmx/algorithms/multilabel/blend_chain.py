"""The blend's chain, for factors with too many combinations to list.

The features have had their say in each label's own logit. A link corrects that logit by the
surprises so far: in the few earlier labels whose errors go most with its own, and in the number of
earlier labels that are set. So a chain costs little more than independent labels.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.multilabel.chain import N_SAMPLES, chain_distribution, chain_order
from pgmx.algorithms.multilabel.dependence import pair_scores
from pgmx.algorithms.multilabel.experts import Learned, Opinions
from pgmx.algorithms.multilabel.indicators import Indicators, over_states
from pgmx.algorithms.multilabel.protocols import Distribution, Factor, Trial
from pgmx.algorithms.multilabel.stacking import fit_logistic, sigmoid

_MOST_PARENTS, _LEAST_SCORE = 8, 2.5
_N_FOLDS = 3
# Terms: the indicator's own logit, a constant, the surprise in the count, whether none is set.
_DEFAULT_WEIGHTS, _PRECISION = [1, 0, 0, 0], [20, 3, 10, 1]
_PARENT_PRECISION = 1.5


class Correction(NamedTuple):
    """The link of one indicator."""

    parents: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class BlendChain:
    indicators: Indicators  # of the factor alone
    columns: np.ndarray  # their places among all
    order: np.ndarray
    corrections: list[Correction]

    @property
    def cells_per_row(self) -> int:
        return N_SAMPLES * (len(self.order) // 4 + 8)

    def given(self, inputs: Opinions) -> Distribution:
        return self.from_logits(inputs.logits[:, self.columns])

    def from_logits(self, logits: np.ndarray) -> Distribution:
        chances = sigmoid(logits)
        link = partial(
            self._link, logits, chances, _expected_sizes(self.indicators, chances, self.order)
        )
        return chain_distribution(link, self.order, self.indicators.n_states, len(logits))

    def _link(
        self,
        logits: np.ndarray,
        chances: np.ndarray,
        expected_sizes: np.ndarray,
        step: int,
        paths: np.ndarray,
        sizes: np.ndarray,
    ) -> np.ndarray:
        indicators, steps = self.indicators, np.argsort(self.order)
        span, found = indicators.of(self.order[step]), []
        for column in range(span.start, span.stop):
            parents, weights = self.corrections[column]
            own, constant, per_label, if_none, *per_parent = weights
            start = own * logits[:, column] + constant - per_label * expected_sizes[:, step]
            start -= chances[:, parents] @ per_parent
            total = start[:, None] + per_label * sizes + if_none * (sizes == 0)
            for parent, weight in zip(parents, per_parent, strict=True):
                total += weight * (
                    paths[steps[indicators.labels[parent]]] == indicators.states[parent]
                )
            found.append(sigmoid(total))
        return over_states(np.array(found), indicators.n_states[self.order[step]])


class ChainFit:
    """Fits a `BlendChain`, and keeps what it takes to judge it."""

    def __init__(self, learned: Learned, factor: Factor) -> None:
        workshop = learned.workshop
        self.indicators = Indicators(workshop.indicators.n_states[list(factor)])
        self.columns = workshop.indicators.columns(factor)
        self.codes = workshop.codes[:, factor][workshop.ground.judged]
        self.logits = learned.logits[:, self.columns]
        self.order = chain_order(workshop.codes[:, factor])
        self.fitted = self._fit(np.arange(len(self.codes)))

    def trial(self) -> Trial:
        rows = np.arange(len(self.codes))
        folds = [rows[fold::_N_FOLDS] for fold in range(min(_N_FOLDS, len(rows)))]
        parts = [
            Trial.of(
                self._fit(np.delete(rows, held)).from_logits(self.logits[held]), self.codes[held]
            )
            for held in folds
        ]
        return Trial.joined(parts, folds)._replace(fitted=self.fitted)

    def _fit(self, rows: np.ndarray) -> BlendChain:
        indicators, codes, logits = self.indicators, self.codes[rows], self.logits[rows]
        truth, chances = indicators.marks(codes).toarray(), sigmoid(logits)
        steps = np.argsort(self.order)[indicators.labels]
        scores = np.where(steps < steps[:, None], pair_scores(truth, chances), 0)
        is_set = codes[:, self.order] > 0
        sizes = is_set.cumsum(axis=1) - is_set
        surprises = sizes - _expected_sizes(indicators, chances, self.order)
        residuals, corrections = np.ascontiguousarray((truth - chances).T), []
        for column, step in enumerate(steps):
            parents = np.argsort(-scores[column], kind="stable")[:_MOST_PARENTS]
            parents = parents[scores[column, parents] > _LEAST_SCORE]
            terms = logits[:, column], np.ones(len(rows)), surprises[:, step], sizes[:, step] == 0
            weights = fit_logistic(
                np.vstack([*terms, residuals[parents]]),
                truth[:, column],
                np.r_[_DEFAULT_WEIGHTS, np.zeros(len(parents))],
                np.r_[_PRECISION, np.full(len(parents), _PARENT_PRECISION)],
            )
            corrections.append(Correction(parents, weights))
        return BlendChain(indicators, self.columns, self.order, corrections)


def _expected_sizes(indicators: Indicators, chances: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(rows, steps): how many of the labels before each step should be other than state 0."""
    firsts = indicators.labels.searchsorted(np.arange(len(order)))
    by_step = np.add.reduceat(chances * (indicators.states > 0), firsts, axis=1)[:, order]
    return by_step.cumsum(axis=1) - by_step
