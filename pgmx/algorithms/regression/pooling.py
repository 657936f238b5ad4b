"""Random intercepts: a parent with many states gets an effect for each, shrunk toward zero.

A row is in one level, so the effects' information is diagonal, and they are eliminated from the
normal equations (Henderson's mixed model). No array has the size of rows times levels.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from pgmx.algorithms.local_models.predictors import Lookup
from pgmx.algorithms.protocols import Floats

# The effects' variances, in units of the noise of a typical level's mean.
_RATIOS = 2.0 ** np.arange(-7, 25)
# The share of levels with any larger variance, so that one exception is not shrunk like the rest.
_EXCEPTIONS = 0.01
# Over the parents, of which each step fits one exactly. A later call goes on from there.
_SWEEPS = 2
# In logits. Where a level's rows are nearly all alike, Newton's step is far too long.
_LONGEST_STEP = 2


class Shrinkage(NamedTuple):
    variances: Floats
    """Of each effect, given its rows. Its mean is this times its sum."""
    evidence: float
    """The nats by which the rows are likelier with effects than without."""


def shrinkage(sizes: Floats, sums: Floats) -> Shrinkage:
    """From each level's total precision, and its sum of residuals times their precisions.

    The effects' variance is averaged over, with a flat prior on its root. So it is never zero.
    """
    grid = _RATIOS[:, None] / (np.median(sizes[sizes > 0]) if sizes.any() else 1)
    variances = grid / (1 + grid * sizes)
    logs = (variances * sums**2 - np.log1p(grid * sizes)) / 2
    likelihoods = np.exp(np.maximum(logs - (largest := logs.max(axis=0)), -600))
    wider = np.triu(np.ones((len(grid),) * 2))
    priors = (1 - _EXCEPTIONS) * np.eye(len(grid)) + _EXCEPTIONS * wider / wider.sum(1)[:, None]
    mixed = priors @ likelihoods
    fits = np.log(mixed).sum(axis=1) + largest.sum()
    chances = fits + np.log(_RATIOS) / 2
    shares = priors.T @ (np.exp(chances - logsumexp(chances))[:, None] / mixed) * likelihoods
    return Shrinkage((shares * variances).sum(axis=0), float(logsumexp(fits) - np.log(len(fits))))


def left_out_means(
    codes: np.ndarray, values: Floats, weights: Floats, counts: Floats
) -> Floats | None:
    """Each row's shrunk effect of its level, from the other observations. None if levels are alike.

    A row stands for `counts` observations. The result is one column in place of a one-hot block.
    """
    sizes = np.bincount(codes, weights).astype(float)
    if (freedom := weights.sum() - np.count_nonzero(sizes)) < 1:
        return None
    values = values - np.average(values, weights=weights)
    sums, squares = np.bincount(codes, weights * values).astype(float), weights @ values**2
    within = squares - sums @ (sums / np.maximum(sizes, 1e-300))
    noise = max(within / freedom, 1e-6 * squares / weights.sum(), 1e-300)
    variances, evidence = shrinkage(sizes / noise, sums / noise)
    if evidence <= 0:
        return None
    own = weights / counts
    return (sums[codes] - own * values) / np.maximum(noise / variances[codes] - own, 1e-9)


def level_sums(codes: np.ndarray, n_levels: int, weights: Floats, columns: Floats) -> Floats:
    """(columns, levels): the weighted sums of `columns` (columns, rows) within each level."""
    members = csr_array((weights, codes, np.arange(len(codes) + 1)), (len(codes), n_levels))
    return columns @ members


class Solution(NamedTuple):
    coefficients: Floats
    covariance: Floats
    fitted: Floats
    """With the levels' effects."""
    leverages: Floats


class Levels:
    """The effects of the pooled parents on one predictor, from each one's codes and states."""

    def __init__(self, parents: Mapping[int, tuple[np.ndarray, int]]):
        # The coarsest first, so that a shop is shrunk toward its town.
        ranked = sorted(parents, key=lambda parent: parents[parent][1])
        self._codes = {parent: parents[parent][0] for parent in ranked}
        self.effects = {parent: np.zeros(parents[parent][1]) for parent in ranked}
        self.variances = {parent: np.zeros(parents[parent][1]) for parent in ranked}
        self.price = 0.0
        """What the log-likelihood at these effects exceeds its mean under their prior by."""

    @property
    def offset(self) -> Floats | float:
        """What the effects add to each row."""
        return self._by_row(self.effects)

    def lookups(self) -> tuple[Lookup, ...]:
        return tuple(
            Lookup((parent,), own[None], np.sqrt(self.variances[parent])[None])
            for parent, own in self.effects.items()
        )

    def solve(self, design: Floats, precisions: Floats, targets: Floats, prior: Floats) -> Solution:
        """Ridge regression on `design` (functions, rows), and the effects with it.

        `targets` are the responses times `precisions`, and `prior` the coefficients' precisions.
        """
        scaled = design * np.sqrt(precisions)
        whole = scaled @ scaled.T
        whole += np.diag(np.maximum(prior, 1e-12 * whole.diagonal()))
        covariance, centred, prices = np.linalg.inv(whole), design, {}
        coefficients = covariance @ (design @ (targets - precisions * self.offset))
        for parent, codes in [*self._codes.items()] * _SWEEPS:
            n_levels = len(self.effects[parent])
            self.effects[parent] = np.zeros(n_levels)
            left = targets - precisions * self.offset
            sizes, sums = (
                np.bincount(codes, own, n_levels).astype(float) for own in (precisions, left)
            )
            across = level_sums(codes, n_levels, precisions, design)
            variances, evidence = shrinkage(sizes, sums - coefficients @ across)
            means = across * variances
            covariance = np.linalg.inv(whole - means @ across.T)
            coefficients = covariance @ (design @ left - means @ sums)
            residuals = sums - coefficients @ across
            self.effects[parent], self.variances[parent] = variances * residuals, variances
            gain = self.effects[parent] @ (residuals - sizes * self.effects[parent] / 2)
            prices[parent] = max(float(gain) - evidence, 0.0)
        if self._codes:
            centred, self.price = design - means[:, codes], sum(prices.values())
        uncertainty = np.einsum("fr,fr->r", covariance @ centred, centred)
        uncertainty += self._by_row(self.variances)
        fitted = coefficients @ design + self.offset
        return Solution(
            coefficients, np.asarray(covariance, float), fitted, uncertainty * precisions
        )

    def step(self, share: float, *problem: Floats) -> None:
        """Move the effects this share of the way to those that `solve` a Newton's step."""
        before = dict(self.effects)
        self.solve(*problem)
        for parent, old in before.items():
            move = share * (self.effects[parent] - old)
            self.effects[parent] = old + move.clip(-_LONGEST_STEP, _LONGEST_STEP)

    def _by_row(self, values: Mapping[int, Floats]) -> Floats | float:
        return sum((values[parent][codes] for parent, codes in self._codes.items()), 0.0)
