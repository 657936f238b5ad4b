"""The ensemble's chain, for factors with too many combinations to list.

Each label's logit already accounts for the features. A link corrects it by the residuals so far:
of the few earlier labels whose errors go most with its own, and of the number of earlier labels
that are set. So a chain costs little more than independent labels.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pgmx._stored import stored_as
from pgmx.algorithms.decision.distributions import PredictiveDistribution
from pgmx.algorithms.ensemble.links import LinkWeights, Residuals, set_probabilities
from pgmx.algorithms.ensemble.members import EnsembleFit, MemberOutputs
from pgmx.algorithms.ensemble.stacking import sigmoid
from pgmx.algorithms.multilabel.chain import N_PATHS, chain_distribution, chain_order
from pgmx.algorithms.multilabel.indicators import Indicators, over_states
from pgmx.algorithms.multilabel.protocols import N_FOLDS, Factor, HeldOut
from pgmx.data.rows.folds import assign_folds


@stored_as("classifier residual chain")
@dataclass(frozen=True, eq=False)
class ResidualChain:
    indicators: Indicators  # of the factor alone
    columns: np.ndarray  # their places among all
    order: np.ndarray
    links: list[LinkWeights]

    @property
    def cells_per_row(self) -> int:
        return N_PATHS * (len(self.order) // 4 + 8)

    def given(self, inputs: MemberOutputs) -> PredictiveDistribution:
        return self.from_logits(inputs.logits[:, self.columns])

    def from_logits(self, logits: np.ndarray) -> PredictiveDistribution:
        probabilities = sigmoid(logits)
        expected_sizes = _before(set_probabilities(self.indicators, probabilities)[:, self.order])
        link = partial(self._link, logits, probabilities, expected_sizes)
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
        rows, problem = data.binned.validation_rows, data.problem
        self.codes, self.weights = problem.codes[:, factor][rows], problem.weights[rows]
        self.folds = assign_folds(problem.group_ids[rows], N_FOLDS)
        self.logits = shared.logits[:, self.columns]
        self.order = chain_order(data.codes[:, factor])
        self.fitted = self._fit(np.arange(len(rows)))

    def held_out(self) -> HeldOut:
        for fold in np.unique(self.folds):
            held = np.flatnonzero(self.folds == fold)
            yield held, self._fit(self.folds != fold).from_logits(self.logits[held])

    def _fit(self, rows: np.ndarray) -> ResidualChain:
        indicators, order = self.indicators, self.order
        residuals = Residuals(indicators, self.codes[rows], self.logits[rows], self.weights[rows])
        counts = _before(residuals.by_label[:, order])
        none_set = np.insert(residuals.is_unset[:, order].cumprod(axis=1), 0, 1, axis=1)
        steps = np.argsort(order)[indicators.labels]
        links = [
            residuals.fit_link(column, steps < step, counts[:, step], none_set[:, step])[0]
            for column, step in enumerate(steps)
        ]
        return ResidualChain(indicators, self.columns, order, links)


def _before(by_step: np.ndarray) -> np.ndarray:
    """(rows, steps): the sum over the earlier steps."""
    return by_step.cumsum(axis=1) - by_step
