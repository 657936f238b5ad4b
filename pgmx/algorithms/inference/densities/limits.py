"""A variable's distribution given its parents, and given what is known of it short of its value.

A *limit* has a row for each problem: the log-likelihood of each state, or a number's two ends as in
a `Range`. It is folded into the distribution, so no draw is wasted outside it.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from pgmx.algorithms.inference.densities.density import Range
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.local_models.distributions import Given
from pgmx.algorithms.local_models.regressions import log_normal_mass
from pgmx.algorithms.log_weights import finite_or_zero, log_sum
from pgmx.algorithms.protocols import Floats

Limits = dict[int, Floats]
_FAR = 1e6  # stands for an infinite normal draw, and keeps sums and differences of them finite


def read_limits(terms: Iterable[Potential | Range], n_rows: int) -> Limits:
    """From observed sensors and likelihoods, each on one variable."""
    limits: Limits = {}
    for term in terms:
        [v] = term.scope
        if isinstance(term, Range):
            ends = limits.get(v, term.ends)
            low, high = np.fmax(ends[:, 0], term.ends[:, 0]), np.fmin(ends[:, 1], term.ends[:, 1])
            limits[v] = np.column_stack([low, np.maximum(low, high)])
        else:
            limits[v] = limits.get(v, np.zeros((n_rows, 1))) + term.values.T
    return limits


def log_limit(limit: Floats, values: Floats, n_states: int) -> Floats:
    """The log-likelihood that a limit gives to one value in each row."""
    if n_states:
        return limit[np.arange(len(limit)), values.astype(np.intp)]
    is_within = (values > limit[:, 0]) & (values <= limit[:, 1])
    return np.where(is_within | np.isnan(limit[:, 0]), 0, -np.inf)


class Limited:
    """A `Given` for arrays [problem, point]. `log_total` is the probability of the limit."""

    def __init__(self, given: Given, limit: Floats | None):
        self.given, self.log_weights = given, given.log_weights
        self.log_total: Floats = np.zeros((1, 1))
        self._ends: Sequence[Floats] = ()  # of the normal draws [part, problem, point]
        if limit is None:
            return
        if given.model.knots is None:
            logs = self.log_weights + limit.T[..., None]
        else:
            parts, is_free = np.arange(given.model.n_parts)[:, None, None], np.isnan(limit[:, :1])
            self._ends = [
                np.where(is_free, far, given.to_normal(end[:, None], parts).clip(-_FAR, _FAR))
                for end, far in zip(
                    np.nan_to_num(limit.T).clip(-1e150, 1e150), (-_FAR, _FAR), strict=True
                )
            ]
            logs = self.log_weights + _log_mass(*self._ends)
        self.log_total = log_sum(logs)
        self.log_weights = np.where(
            self.log_total > -np.inf, logs - finite_or_zero(self.log_total), self.log_weights
        )

    def keep_parts(self, parts: np.ndarray) -> None:
        """Leave each problem that one part, with its own weight, or all where it is negative."""
        is_kept = np.arange(len(self.log_weights))[:, None, None] == parts[:, None]
        kept = np.where(is_kept, self.log_weights.clip(min=-(_FAR**2)), -np.inf)
        self.log_weights = np.where(parts[:, None] < 0, self.log_weights, kept)

    def from_normal(self, normal: Floats, parts: np.ndarray) -> np.ndarray:
        if not self._ends:
            return self.given.from_normal(normal, parts)
        low, high = self._of_parts(parts)
        sign = np.where(low + high > 0, -1, 1)  # the left tail keeps its digits
        logs = np.logaddexp(
            log_ndtr(sign * low) + log_ndtr(-normal), log_ndtr(sign * high) + log_ndtr(normal)
        )
        inner = (sign * ndtri_exp(np.minimum(logs, -1e-300))).clip(low, high)
        return self.given.from_normal(np.where(high - low < 2 * _FAR, inner, normal), parts)

    def to_normal(self, values: Floats, parts: np.ndarray) -> Floats:
        normal = self.given.to_normal(values, parts)
        if not self._ends:
            return normal
        low, high = self._of_parts(parts)
        share = _log_mass(low, normal.clip(low, high)) - finite_or_zero(_log_mass(low, high))
        return np.where(high - low < 2 * _FAR, ndtri_exp(np.minimum(share, 0)), normal)

    def _of_parts(self, parts: np.ndarray) -> list[Floats]:
        return [np.take_along_axis(end, parts[None], axis=0)[0] for end in self._ends]


def _log_mass(low: Floats, high: Floats) -> Floats:
    """A range that is past a part's support holds none of it."""
    return np.where(low < high, log_normal_mass(low, high), -np.inf)
