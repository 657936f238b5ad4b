"""The functions through which a number, or ordered states, may act on a child.

A search takes them at the column's distinct values, and a fit at the knots that its model keeps.
"""

from functools import cached_property

import numpy as np

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.protocols import Floats

COSTS: dict[str, float] = {"states": 0, "line": 1, "log": 1, "root": 1, "scores": 1, "trend": 2}
"""Nats that a term must gain, besides its coefficients' price. They keep a line straight."""
COSTS |= {"jump": 2, "square": 3, "curve": 2.5, "detail": 2.5, "product": 3.5}

CURVE_WAVES = 5
"""The quickest cosine of a curve. More follow sharper turns, and cost their number squared."""


class Transforms:
    """Each is [function, point], and has no function where the column does not call for one."""

    def __init__(self, marginal: Marginal, points: Floats):
        self._marginal, self._points = marginal, points
        self._none = np.empty((0, len(points)))

    @cached_property
    def line(self) -> Floats:
        return self._standardized(self._marginal.values, self._points)

    @cached_property
    def log(self) -> Floats:
        if (logs := self._marginal.logs) is None:
            return self._none
        shifted = np.maximum(self._points + self._marginal.log_offset, np.exp(logs[0]) / 2)
        return self._standardized(logs, np.log(shifted))

    @property
    def root(self) -> Floats:
        if not len(self.log):
            return self._none
        return self._standardized(np.sqrt(self._marginal.values), np.sqrt(self._points))

    @cached_property
    def scores(self) -> Floats:
        """The normal scores."""
        scores = self._marginal.normal_scores
        return self._standardized(scores, np.interp(self._points, self._marginal.values, scores))

    @cached_property
    def trend(self) -> Floats:
        """What it enters a product or a spread by: the line, unless it is skewed."""
        if not self._marginal.is_skewed():
            return self.line
        return self.log if len(self.log) else self.scores

    def square(self, function: Floats) -> Floats:
        """Of one of the standardized functions above."""
        return function**2 - 1 if len(self._marginal.values) > 2 else self._none

    def jumps(self, masses: Floats) -> Floats:
        shares = self._marginal.shares[self._marginal.values.searchsorted(masses)]
        return np.asarray((masses[:, None] == self._points) - shares[:, None])

    @cached_property
    def rank(self) -> Floats:
        """From 0 to 1. Plain ranks would leave the values beside a tie only a sliver."""
        values, ranks = self._marginal.values, self._marginal.ranks
        if self._marginal.is_tied:
            ranks = (ranks + (np.arange(len(values)) + 0.5) / len(values)) / 2
        return np.interp(self._points, values, ranks)[None]

    def cosines(self, first: int, last: int) -> Floats:
        """Of the ranks, smaller as they get quicker, so that a shared prior is a smooth one."""
        orders = np.arange(first, min(last + 1, len(self._marginal.values)))[:, None]
        return np.cos(np.pi * orders * self.rank) * first / orders

    def _standardized(self, at_values: Floats, at_points: Floats) -> Floats:
        mean, deviation = self._marginal.moments(at_values)
        return (at_points[None] - mean) / deviation
