"""Factor analysis on a correlation matrix, with any graph (Rubin and Thayer 1982).

The observed variables come first and the hidden ones last. No step reads the rows, so a fit takes
milliseconds.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.gaps.moments import with_gaps_drawn
from pgmx.algorithms.hidden.columns import MOST_STEPS, RIDGE, TOLERANCE
from pgmx.algorithms.protocols import Edge, Floats, Integers, padded, parents_of

# The share of a hidden variable's variance that its first guess leaves open. With none, EM could
# not move it.
_OPEN_SHARE = 0.25
# The time of a search grows with the square of their number.
_MOST_FACTORS = 30
# It sharpens the target of the oblique rotation (Hendrickson and White 1964).
_PROMAX_POWER = 3


class Factors(NamedTuple):
    """The posterior of the hidden variables: normal, around a linear map of the observed ones."""

    correlations: Floats
    weights: Floats  # [hidden, observed]
    covariances: Floats
    log_likelihood: float = -math.inf
    """For each row, up to a constant."""

    @classmethod
    def along(cls, correlations: Floats, weights: Floats) -> "Factors":
        """A first guess, in which each hidden variable follows a weighted sum."""
        variances = np.maximum(((weights @ correlations) * weights).sum(axis=1), RIDGE)
        scaled = weights * np.sqrt((1 - _OPEN_SHARE) / variances)[:, None]
        return cls(correlations, scaled, _OPEN_SHARE * np.eye(len(weights)))

    @property
    def moments(self) -> Floats:
        """The expected correlations of all the variables."""
        n, across = len(self.correlations), self.weights @ self.correlations
        moments = np.empty((n + len(across),) * 2)
        moments[:n, :n], moments[n:, :n], moments[:n, n:] = self.correlations, across, across.T
        moments[n:, n:] = across @ self.weights.T + self.covariances
        return moments

    def fitted(
        self, edges: Collection[Edge], n_samples: float, most_steps: int = MOST_STEPS
    ) -> "Factors":
        parents = parents_of(edges, sum(self.weights.shape))
        fit, sets = self._replace(log_likelihood=-math.inf), padded(parents)
        for _ in range(most_steps):
            before, fit = fit, fit._step(sets)
            if (fit.log_likelihood - before.log_likelihood) * n_samples < TOLERANCE:
                break
        return fit

    def _step(self, parents: Integers) -> "Factors":
        n, moments = len(self.correlations), self.moments
        children = np.arange(len(moments))
        slopes, variances = regress(moments, children, parents)
        residuals = np.eye(len(moments), len(moments) + 1)  # the padding lands in the last column
        residuals[children[:, None], parents] = -slopes
        residuals = residuals[:, :-1] / np.sqrt(variances)[:, None]
        covariances: Any = np.linalg.inv(residuals[:, n:].T @ residuals[:, n:])
        weights = -covariances @ residuals[:, n:].T @ residuals[:, :n]
        left = residuals[:, :n] + residuals[:, n:] @ weights
        value = np.linalg.slogdet(covariances)[1] - np.log(variances).sum()
        value -= ((left @ self.correlations) * left).sum()
        units = np.sqrt(((weights @ self.correlations) * weights).sum(1) + covariances.diagonal())
        covariances /= np.outer(units, units)
        return Factors(self.correlations, weights / units[:, None], covariances, value / 2)

    def draw(self, scores: Floats, rng: np.random.Generator) -> Floats:
        """[hidden, row]."""
        scores = with_gaps_drawn(scores, self.correlations, rng)
        noise = rng.standard_normal((len(self.weights), scores.shape[1]))
        return self.weights @ scores + np.linalg.cholesky(self.covariances) @ noise


def regress(moments: Floats, children: Integers, parents: Integers) -> tuple[Floats, Floats]:
    """Each child's slopes on its row of `parents`, which -1 pads, and the variance that is left."""
    is_real = parents >= 0
    among = moments[parents[:, :, None], parents[:, None]] * is_real[:, :, None] * is_real[:, None]
    among += ~is_real[:, None] * np.eye(parents.shape[1])
    across = moments[children[:, None], parents] * is_real
    slopes = np.linalg.solve(among, across[:, :, None])[:, :, 0].astype(float, copy=False)
    variances = moments[children, children] - (slopes * across).sum(axis=1)
    return slopes, np.maximum(variances, RIDGE)


def exploratory(correlations: Floats, n_samples: float) -> Floats:
    """[observed, factor]: the loadings of all the factors that may be there.

    On the scale of each variable's noise, a factor shows as an eigenvalue past those that chance
    gives (Marchenko and Pastur 1967). What the other variables leave of one bounds its noise.
    """
    n = len(correlations)
    noise = 1 / np.linalg.inv(correlations).diagonal()
    noise = np.minimum(noise * n_samples / max(n_samples - n, n_samples / 2), 1)
    strengths, axes = np.linalg.eigh(correlations / np.sqrt(np.outer(noise, noise)))
    # With more, a factor model has as many parameters as there are correlations.
    most = int((2 * n + 1 - math.sqrt(8 * n + 1)) / 2)
    chance = (1 + math.sqrt(n / n_samples)) ** 2
    kept = np.flatnonzero(strengths > chance)[::-1][: min(most, _MOST_FACTORS)]
    loadings = np.sqrt(noise)[:, None] * axes[:, kept] * np.sqrt(strengths[kept] - 1)
    return _promax(loadings) if len(kept) > 1 else loadings


def _promax(loadings: Floats) -> Floats:
    """Varimax, and then the oblique factors that come nearest to a power of its loadings."""
    rotated = loadings
    for _ in range(MOST_STEPS):
        gradient = loadings.T @ (rotated**3 - rotated * (rotated**2).mean(axis=0))
        left, _, right = np.linalg.svd(gradient)
        rotated = loadings @ left @ right
    change = np.linalg.lstsq(rotated, rotated**_PROMAX_POWER)[0]
    return rotated @ (change * np.sqrt(np.linalg.pinv(change.T @ change).diagonal()))
