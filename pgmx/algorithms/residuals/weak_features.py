"""The covariance that many weak features leave between the residuals of two labels.

No fit learns hundreds of small effects from a thousand rows, and where two labels have the same
effects, what their fits both miss looks like a dependence. Yet the two can be told apart. Along a
principal component of variance d, the product of the labels has the mean s + g d, where s is their
own covariance and g that of their effects. So a regression on d estimates g, though no single
effect is known (a Haseman-Elston regression). The test's bias is what the fits leave of g.

The regression needs components of unlike variance. As the features come to outnumber the rows, all
variances become alike, and then no test can tell s from g.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.residuals.regression import Fit
from pgmx.algorithms.residuals.regressors import Regressors

# The regression's weights are best at this ratio. Any ratio is unbiased, and a high one relies on
# the small components, as the fits have already dealt with the large.
_SIGNAL_TO_NOISE = 4
# Towards 1 the bias has no bound, and an estimate that errs upward would hide any dependence.
_MOST_CORRELATION = 0.9


class Bias(NamedTuple):
    """Of the sum of the products of two targets' residuals. Arrays are (targets, targets)."""

    size: Floats
    variance: Floats
    """What subtracting the estimated size adds to the variance of that sum."""
    reliability: float
    """The share of the directions that no feature reaches. Only they show s without a model."""


def weak_feature_bias(
    regressors: Regressors, targets: Floats, fits: Sequence[Fit], smoothed: Floats
) -> Bias:
    """`smoothed` is the share of a sum of squares that the smoother leaves, along each direction.

    Directions are the components, and then all that is orthogonal to them, taken as one.
    """
    variances, sizes = _directions(regressors)
    slope = _slope_contrast(variances, sizes)[:, None]
    remainders = np.column_stack([fit.remainders for fit in fits])
    along = regressors.project(remainders)
    outside = remainders.T @ remainders - along.T @ along
    effects = (slope[:-1] * along).T @ along + slope[-1] * outside

    passed = np.ones((len(sizes), len(fits)))
    for target, fit in enumerate(fits):
        passed[: len(fit.unfitted), target] = fit.unfitted
    gain = (passed * (sizes * variances * smoothed)[:, None]).T @ passed
    gain *= _link_factor(targets.mean(axis=0), effects * (sizes @ variances) / len(targets))

    squares = np.vstack([along**2, outside.diagonal() / np.sqrt(max(sizes[-1], 1))])
    noise = (slope**2 * squares).T @ squares
    overlap = (slope * smoothed[:, None] * passed * squares).T @ (passed * squares)
    variance = np.maximum(gain**2 * noise - 2 * gain * overlap, 0)
    return Bias(
        gain * effects, variance, 0 if regressors.left_out_variance else sizes[-1] / sizes.sum()
    )


def outnumber_rows(regressors: Regressors) -> bool:
    """Whether the features count for more than the rows, once their correlation is allowed for.

    Independent features have Satterthwaite's 1 / (1 / rows + 1 / features) degrees of freedom.
    """
    variances, sizes = _directions(regressors)
    return bool(2 * (sizes @ variances) ** 2 > regressors.table.n_rows * (sizes @ variances**2))


def _directions(regressors: Regressors) -> tuple[Floats, Floats]:
    """Each direction's sum of squares, and how many dimensions it stands for."""
    variances, n_rows = regressors.spectrum.variances, regressors.table.n_rows
    sizes = np.r_[np.ones(len(variances)), max(n_rows - 1 - len(variances), 0)]
    return np.r_[variances, 0] + regressors.left_out_variance, sizes


def _slope_contrast(variances: Floats, sizes: Floats) -> Floats:
    """The coefficients that give the slope of a weighted regression on `variances`."""
    weights = (1 + _SIGNAL_TO_NOISE * variances / np.average(variances, weights=sizes)) ** -2
    centred = variances - np.average(variances, weights=weights * sizes)
    return weights * centred / np.maximum((weights * sizes) @ centred**2, 1e-9)


def _link_factor(shares: Floats, covariances: Floats) -> Floats:
    """How much faster than linearly two labels' covariance grows with that of their effects.

    A label is taken as a normal variable past a threshold. By Plackett's identity the rate is the
    density of two such variables at their thresholds, here over its value under independence.
    """
    thresholds = ndtri(np.clip(shares, 1e-6, 1 - 1e-6))
    densities = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    rho = np.clip(
        covariances / np.outer(densities, densities), -_MOST_CORRELATION, _MOST_CORRELATION
    )
    a, b = thresholds[:, None], thresholds
    return np.exp(rho * (a * b - rho * (a**2 + b**2) / 2) / (1 - rho**2)) / np.sqrt(1 - rho**2)
