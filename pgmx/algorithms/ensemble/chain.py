"""The ensemble's chain, for factors with too many combinations to list.

Each label's logit already accounts for the features. A link corrects it by the residuals so far:
of the few earlier labels whose errors go most with its own, and of the number of earlier labels
that are set. So a chain costs little more than independent labels.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmx._stored import stored_as
from pgmx.algorithms.decision.distributions import PredictiveDistribution
from pgmx.algorithms.ensemble.members import EnsembleFit, MemberOutputs
from pgmx.algorithms.ensemble.stacking import fit_logistic, sigmoid
from pgmx.algorithms.multilabel.chain import N_SAMPLES, chain_distribution, chain_order
from pgmx.algorithms.multilabel.dependence import pair_scores
from pgmx.algorithms.multilabel.indicators import Indicators, over_states
from pgmx.algorithms.multilabel.protocols import Factor, Validation

_MOST_PARENTS, _LEAST_SCORE = 8, 2.5
_N_FOLDS = 3
# Terms: the indicator's own logit, a constant, the residual of the count, whether none is set.
_DEFAULT_WEIGHTS, _PRECISION = [1, 0, 0, 0], [20, 3, 10, 1]
_PARENT_PRECISION = 1.5


@stored_as("classifier link weights")
class LinkWeights(NamedTuple):
    """The link of one indicator."""

    parents: np.ndarray
    weights: np.ndarray


@stored_as("classifier residual chain")
@dataclass(frozen=True, eq=False)
class ResidualChain:
    indicators: Indicators  # of the factor alone
    columns: np.ndarray  # their places among all
    order: np.ndarray
    links: list[LinkWeights]

    @property
    def cells_per_row(self) -> int:
        return N_SAMPLES * (len(self.order) // 4 + 8)

    def given(self, inputs: MemberOutputs) -> PredictiveDistribution:
        return self.from_logits(inputs.logits[:, self.columns])

    def from_logits(self, logits: np.ndarray) -> PredictiveDistribution:
        probabilities = sigmoid(logits)
        link = partial(
            self._link,
            logits,
            probabilities,
            _expected_sizes(self.indicators, probabilities, self.order),
        )
        return chain_distribution(link, self.order, self.indicators.n_states, len(logits))

    def _link(
        self,
        logits: np.ndarray,
        probabilities: np.ndarray,
        expected_sizes: np.ndarray,
        step: int,
        paths: np.ndarray,
        sizes: np.ndarray,
    ) -> np.ndarray:
        indicators, steps = self.indicators, np.argsort(self.order)
        span, found = indicators.of(self.order[step]), []
        for column in range(span.start, span.stop):
            parents, weights = self.links[column]
            own, constant, per_label, if_none, *per_parent = weights
            start = own * logits[:, column] + constant - per_label * expected_sizes[:, step]
            start -= probabilities[:, parents] @ per_parent
            total = start[:, None] + per_label * sizes + if_none * (sizes == 0)
            for parent, weight in zip(parents, per_parent, strict=True):
                total += weight * (
                    paths[steps[indicators.labels[parent]]] == indicators.states[parent]
                )
            found.append(sigmoid(total))
        return over_states(np.array(found), indicators.n_states[self.order[step]])


class ChainFit:
    """Fits a `ResidualChain`, and keeps what it takes to validate it."""

    def __init__(self, shared: EnsembleFit, factor: Factor) -> None:
        data = shared.data
        self.indicators = Indicators(data.indicators.n_states[list(factor)])
        self.columns = data.indicators.columns(factor)
        self.codes = data.codes[:, factor][data.binned.validation_rows]
        self.logits = shared.logits[:, self.columns]
        self.order = chain_order(data.codes[:, factor])
        self.fitted = self._fit(np.arange(len(self.codes)))

    def validate(self) -> Validation:
        rows = np.arange(len(self.codes))
        folds = [rows[fold::_N_FOLDS] for fold in range(min(_N_FOLDS, len(rows)))]
        parts = [
            Validation.of(
                self._fit(np.delete(rows, held)).from_logits(self.logits[held]), self.codes[held]
            )
            for held in folds
        ]
        return Validation.joined(parts, folds)._replace(fitted=self.fitted)

    def _fit(self, rows: np.ndarray) -> ResidualChain:
        indicators, codes, logits = self.indicators, self.codes[rows], self.logits[rows]
        truth, probabilities = indicators.one_hot(codes).toarray(), sigmoid(logits)
        steps = np.argsort(self.order)[indicators.labels]
        scores = np.where(steps < steps[:, None], pair_scores(truth, probabilities), 0)
        is_set = codes[:, self.order] > 0
        sizes = is_set.cumsum(axis=1) - is_set
        size_residuals = sizes - _expected_sizes(indicators, probabilities, self.order)
        residuals, links = np.ascontiguousarray((truth - probabilities).T), []
        for column, step in enumerate(steps):
            parents = np.argsort(-scores[column], kind="stable")[:_MOST_PARENTS]
            parents = parents[scores[column, parents] > _LEAST_SCORE]
            terms = (
                logits[:, column],
                np.ones(len(rows)),
                size_residuals[:, step],
                sizes[:, step] == 0,
            )
            weights = fit_logistic(
                np.vstack([*terms, residuals[parents]]),
                truth[:, column],
                np.r_[_DEFAULT_WEIGHTS, np.zeros(len(parents))],
                np.r_[_PRECISION, np.full(len(parents), _PARENT_PRECISION)],
            )
            links.append(LinkWeights(parents, weights))
        return ResidualChain(indicators, self.columns, self.order, links)


def _expected_sizes(
    indicators: Indicators, probabilities: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """(rows, steps): how many of the labels before each step should be other than state 0."""
    firsts = indicators.labels.searchsorted(np.arange(len(order)))
    by_step = np.add.reduceat(probabilities * (indicators.states > 0), firsts, axis=1)[:, order]
    return by_step.cumsum(axis=1) - by_step
