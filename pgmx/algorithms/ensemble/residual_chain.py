"""The ensemble's links for a `Chain`, for factors with too many combinations to list.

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
from pgmx.algorithms.multilabel.protocols import Factor, HeldOut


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


def fit_chain(shared: EnsembleFit, factor: Factor) -> tuple[HeldOut, ResidualChain]:
    problem, order = (
        shared.data.problem.validated(factor),
        chain_order(shared.data.codes[:, factor]),
    )
    indicators, columns = Indicators(problem.n_states), shared.data.indicators.columns(factor)
    logits, steps = shared.logits[:, columns], np.argsort(order)[indicators.labels]

    def fit(rows: np.ndarray | slice) -> ResidualChain:
        residuals = Residuals(indicators, problem.codes[rows], logits[rows], problem.weights[rows])
        counts = _before(residuals.by_label[:, order])
        none_set = np.insert(residuals.is_unset[:, order].cumprod(axis=1), 0, 1, axis=1)
        links = [
            residuals.fit_link(column, steps < step, counts[:, step], none_set[:, step])[0]
            for column, step in enumerate(steps)
        ]
        return ResidualChain(indicators, columns, order, links)

    held_out = ((np.flatnonzero(f), fit(~f).from_logits(logits[f])) for f in problem.folds())
    return held_out, fit(slice(None))


def _before(by_step: np.ndarray) -> np.ndarray:
    """(rows, steps): the sum over the earlier steps."""
    return by_step.cumsum(axis=1) - by_step
