"""The mass that the ensemble's powerset keeps for the combinations that it does not list.

It is spread by the labels' own logits, flattened and shifted, since unlisted combinations tend to
be the larger and less expected ones. A row keeps more of it the more those logits point outside the
list. The four weights maximise the likelihood of held-out rows.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, logit

from pgmx._stored import stored_as
from pgmx.algorithms.decision.distributions import Powerset
from pgmx.algorithms.decision.smoothed import SmoothedPowerset, log_probabilities
from pgmx.algorithms.ensemble.stacking import Prior, sigmoid
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Problem

_PRIOR = Prior(np.array([-1, 0.5, 1, 0]), np.array([0.2, 2, 10, 2]))  # of `Unlisted.weights`


@stored_as("classifier unlisted")
@dataclass(frozen=True, eq=False)
class Unlisted:
    indicators: Indicators  # of the factor alone
    weights: np.ndarray  # the share's intercept and slope, then the logits' slope and intercept

    @classmethod
    def learn(cls, held_out: Powerset, logits: np.ndarray, problem: Problem) -> "Unlisted":
        """`problem` has the factor's labels, and just these rows."""
        indicators, codes = Indicators(problem.n_states), problem.codes
        listed = held_out.log_probability(codes)
        outside = _log_odds_outside(indicators, held_out, logits)

        @cache  # half of the gradient's differences leave it as it is
        def spread(slope: float, shift: float) -> np.ndarray:
            return indicators.independent(sigmoid(slope * logits + shift)).log_probability(codes)

        def loss(weights: np.ndarray) -> float:
            log_odds = weights[0] + weights[1] * outside
            parts = log_expit(-log_odds) + listed, log_expit(log_odds) + spread(*weights[2:])
            likelihood = problem.weights @ np.logaddexp(*parts)
            return _PRIOR.precisions @ (weights - _PRIOR.means) ** 2 / 2 - likelihood

        return cls(indicators, minimize(loss, _PRIOR.means, method="L-BFGS-B", tol=1e-4).x)

    def smooth(self, listed: Powerset, logits: np.ndarray) -> SmoothedPowerset:
        base, per_odds, slope, shift = self.weights
        log_odds = base + per_odds * _log_odds_outside(self.indicators, listed, logits)
        independent = self.indicators.independent(sigmoid(slope * logits + shift))
        return SmoothedPowerset(listed, independent, log_odds)


def _log_odds_outside(indicators: Indicators, listed: Powerset, logits: np.ndarray) -> np.ndarray:
    """That independent labels would miss the list. A row is held out of that too."""
    independent = indicators.independent(sigmoid(logits))
    chances = np.exp(log_probabilities(independent, listed.combinations))
    return -logit(chances.sum(axis=1, where=listed.probabilities > 0).clip(1e-6, 1 - 1e-6))
