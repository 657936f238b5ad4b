"""The maximum likelihood of a logit and of an ordered probit, by Newton's method."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from pgmx.kernels.likelihoods import N_THRESHOLD_TERMS, logit_pass, probit_pass
from pgmx.kernels.regression import Floats, Integers, Terms

# A faint ridge keeps the coefficients finite where a parent decides its child.
_RIDGE = 0.01
# The search ends when the next step promises less, and that promise is counted in.
_TOLERANCE = 0.2
_MOST_PASSES = 30


class Regressors(NamedTuple):
    terms: Terms
    columns: Integers
    factors: Integers
    """The variables that enter one-hot."""
    weights: Floats

    @classmethod
    def of(
        cls, terms: Terms, columns: Sequence[int], factors: Sequence[int], weights: Floats
    ) -> "Regressors":
        return cls(terms, np.array(columns, np.int64), np.array(factors, np.int64), weights)

    @property
    def width(self) -> int:
        """Their number, with the intercept."""
        return int(1 + len(self.columns) + (self.terms.n_levels[self.factors] - 1).sum())


def fit_logit(regressors: Regressors, outcomes: Integers, n_outcomes: int) -> tuple[float, Floats]:
    """The log-likelihood, and the (regressors, outcomes but the first) coefficients."""
    width, n_others = regressors.width, n_outcomes - 1
    masses = np.bincount(outcomes, regressors.weights, n_outcomes) + 1e-3
    start = np.zeros((width, n_others))
    start[0] = np.log(masses[1:] / masses[0])
    later, earlier = np.tril_indices(n_others, -1) if n_others > 1 else ((), ())

    def one_pass(coefficients: Floats, gradient: Floats, information: Floats) -> float:
        total = logit_pass(*regressors, outcomes, n_others, coefficients, gradient, information)
        if n_others > 1:
            by_outcome = information.reshape(width, n_others, width, n_others)
            by_outcome[:, earlier, :, later] = by_outcome[:, later, :, earlier]
        return total

    total, coefficients = _maximize(one_pass, start.ravel())
    return total, coefficients.reshape(start.shape)


def fit_probit(regressors: Regressors, outcomes: Integers, thresholds: Floats) -> float:
    """The log-likelihood. Without regressors, `thresholds` cut a standard normal into outcomes."""
    start = np.zeros(N_THRESHOLD_TERMS + regressors.width)
    start[0] = 1
    return _maximize(lambda *sums: probit_pass(*regressors, outcomes, thresholds, *sums), start)[0]


def _maximize(
    one_pass: Callable[[Floats, Floats, Floats], float], start: Floats
) -> tuple[float, Floats]:
    best, point, move = -np.inf, start, np.zeros_like(start)
    for _ in range(_MOST_PASSES):
        offset = point + move - start
        gradient, information = -_RIDGE * offset, _RIDGE * np.eye(len(start))
        total = one_pass(point + move, gradient, information) - _RIDGE * (offset @ offset) / 2
        if not total > best:
            move = move / 2
            continue
        best, point = total, point + move
        _, move, failed = dposv(information, gradient, lower=True)
        if failed:
            break
        if (promised := gradient @ move / 2) < _TOLERANCE:
            return best + promised, point + move
    return best, point
