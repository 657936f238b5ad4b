"""The functions through which a number, or ordered states, may act on a child.

A search takes them at the column's distinct values, and a fit at the knots that its model keeps.
"""

from functools import cached_property

import numpy as np

from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import Marginal

COSTS: dict[str, float] = {"states": 0, "line": 1, "log": 1, "root": 1, "scores": 1, "trend": 2}
"""Nats that a term must gain, besides its coefficients' price. They keep a line straight."""
COSTS |= {"jump": 2, "square": 3, "curve": 2.5, "detail": 2.5, "product": 3.5}

CURVE_WAVES = 5
"""The quickest cosine of a curve. More follow sharper turns, and cost their number squared."""


class Transforms:
    """Each is [function, point], and has no function where the column does not call for one."""

    def __init__(self, marginal: Marginal, masses: Floats, points: Floats):
        self._marginal, self._masses, self._points = marginal, masses, points
        has_rest = 0 < len(masses) < len(marginal.values)
        self._rest = marginal.without(masses) if has_rest else marginal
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

    @property
    def square(self) -> Floats:
        return self.trend**2 - 1 if len(self._marginal.values) > 2 else self._none

    @property
    def jump(self) -> Floats:
        """To each point mass."""
        shares = self._marginal.shares[self._marginal.values.searchsorted(self._masses)]
        return np.asarray((self._masses[:, None] == self._points) - shares[:, None])

    @cached_property
    def rank(self) -> Floats:
        """Among the values that are no point mass, which would leave those only a sliver."""
        return np.interp(self._points, self._rest.values, self._rest.ranks)[None]

    def cosines(self, first: int, last: int) -> Floats:
        """Of the ranks, smaller as they get quicker, so that a shared prior is a smooth one."""
        orders = np.arange(first, min(last + 1, len(self._rest.values)))[:, None]
        return np.cos(np.pi * orders * self.rank) * first / orders

    def _standardized(self, at_values: Floats, at_points: Floats) -> Floats:
        mean, deviation = self._marginal.moments(at_values)
        return (at_points[None] - mean) / deviation
