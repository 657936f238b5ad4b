"""Mixtures of some columns: classes, and a grid of points that stands for normal hidden numbers.

Both are judged by the dependence that they explain, which is their likelihood over that of their
marginals. So they compare across scales, and a class gains nothing from one column's odd shape.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, xlogy
from scipy.stats import qmc
from sklearn.cluster import kmeans_plusplus

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.gaps.moments import with_gaps_drawn
from pgmx.algorithms.hidden.columns import (
    MOST_STEPS,
    TOLERANCE,
    correlations_of,
    is_nominal,
    marginal_of,
    one_hot,
)
from pgmx.algorithms.log_weights import log_sum
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# Each restart takes so many steps, and only the best goes on.
_TRIAL_STEPS = 8
# Each class holds this many rows of the whole table's, so that none closes in on a few points.
_PRIOR_ROWS = 0.5
# Points for one hidden number, and twice as many for each further one.
_N_POINTS = 16


class Cells(NamedTuple):
    """Columns as a mixture reads them. Numbers with many ties count as levels."""

    numbers: Floats  # [column, row], standardized, and zero for a gap
    known: Floats
    levels: Floats  # [level, row], one-hot
    owners: Floats  # [column, level], one-hot
    weights: Floats

    @classmethod
    def of(cls, table: Dataset, variables: Sequence[int], as_normal: bool = False) -> "Cells":
        """Normal scores suit hidden numbers, but would close the gaps between classes."""
        numbers, blocks = [np.empty((0, table.n_rows))], []
        for v in variables:
            marginal = marginal_of(table, v)
            if v in table.numbers and not marginal.is_tied:
                values = marginal.normal_scores if as_normal else _plain_or_logs(marginal)
                numbers.append(np.append(marginal.standardized(values), np.nan)[marginal.positions])
            else:
                blocks.append(one_hot(marginal, not is_nominal(table, v)))
        values, levels = np.vstack(numbers), np.vstack([numbers[0], *blocks])
        owners = np.eye(len(blocks)).repeat([len(block) for block in blocks], axis=1)
        return cls(np.nan_to_num(values), 1.0 - np.isnan(values), levels, owners, table.row_weights)

    def take(self, rows: np.ndarray) -> "Cells":
        numbers, known, levels = (part[:, rows] for part in self[:3])
        return Cells(numbers, known, levels, self.owners, self.weights[rows])

    def without_gaps(self, rng: np.random.Generator) -> "Cells":
        """In the numbers, as a mixture with correlations needs."""
        values = np.where(self.known, self.numbers, np.nan)
        filled = with_gaps_drawn(values, correlations_of(values, self.weights), rng)
        return self._replace(numbers=filled, known=np.ones_like(filled))

    def totals(self, by_level: Floats) -> Floats:
        """[..., level]: the sum over the levels of each one's column."""
        return by_level @ self.owners.T @ self.owners

    @property
    def n_logits(self) -> int:
        return len(self.levels) - len(self.owners)


def _plain_or_logs(marginal: Marginal) -> Floats:
    scales = [marginal.values] + ([] if marginal.logs is None else [marginal.logs])
    return min(scales, key=marginal.non_normality) if marginal.is_skewed() else marginal.values


class Mixture(NamedTuple):
    log_shares: Floats  # [class]
    means: Floats  # [class, number]
    variances: Floats
    log_chances: Floats  # [class, level]
    n_parameters: int
    covariances: Floats | None = None  # where numbers are correlated within a class

    def log_joint(self, cells: Cells) -> Floats:
        """[class, row]."""
        logs = self.log_shares[:, None] + self.log_chances @ cells.levels
        if self.covariances is not None:
            roots = np.linalg.cholesky(self.covariances)
            white = np.linalg.inv(roots) @ (cells.numbers - self.means[:, :, None])
            volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
            return logs - volumes - (white**2).sum(axis=1) / 2
        slopes = self.means / self.variances
        logs += slopes @ cells.numbers - (0.5 / self.variances) @ cells.numbers**2
        return logs - (slopes * self.means + np.log(self.variances)) / 2 @ cells.known

    def posterior(self, cells: Cells) -> tuple[Floats, float]:
        """The chances [class, row], and the log-likelihood."""
        logs = self.log_joint(cells)
        chances = np.exp(logs - (most := logs.max(axis=0)))
        totals = chances.sum(axis=0)
        return chances / totals, float(cells.weights @ (most + np.log(totals)))

    def gain(self, cells: Cells) -> float:
        """The nats of dependence that it explains, less BIC's penalty.

        Classes with correlations of their own could trace any curve, so they count only as far as
        they are distinct (Biernacki et al. 2000).
        """
        chances, value = self.posterior(cells)
        if self.covariances is not None:
            value += xlogy(chances, chances).sum(axis=0) @ cells.weights
        value -= log_sum(self.log_shares[:, None] + self.log_chances) @ cells.levels @ cells.weights
        for numbers, known, means, variances in zip(
            cells.numbers, cells.known, self.means.T, self.variances.T, strict=True
        ):
            logs = -((numbers - means[:, None]) ** 2) / (2 * variances[:, None])
            logs += (self.log_shares - np.log(variances) / 2)[:, None]
            value -= log_sum(logs) @ (known * cells.weights)
        return value - self.n_parameters * math.log(cells.weights.sum()) / 2


def fit_classes(
    cells: Cells, n_classes: int, correlated: bool, n_starts: int, rng: np.random.Generator
) -> Mixture:
    """The best of several starts, each from rows that lie far apart."""
    shares = cells.levels @ cells.weights / cells.weights.sum()
    points = np.vstack([cells.numbers, cells.levels / (shares[:, None] + 0.01) ** 0.25]).T
    # Noise in each column would hide the classes, so rows are placed by the leading components.
    points -= points.mean(axis=0)
    points = points @ np.linalg.eigh(points.T @ points)[1][:, -n_classes:]
    maximize, trials = partial(_classes, cells, correlated), []
    for seed in rng.integers(2**31, size=n_starts if n_classes > 1 else 1).tolist():
        centres = kmeans_plusplus(points, min(n_classes, len(points)), random_state=seed)[0]
        nearest = ((centres**2).sum(axis=1)[:, None] / 2 - centres @ points.T).argmin(axis=0)
        # A soft start, since a state that a class lacks at first could never join it.
        chances = 0.9 * (nearest == np.arange(n_classes)[:, None]) + 0.1 / n_classes
        trials.append(_climb(cells, maximize, chances, _TRIAL_STEPS))
    best = max(trials, key=lambda trial: trial[1])[0]
    return _climb(cells, maximize, best.posterior(cells)[0], MOST_STEPS)[0]


def _climb(
    cells: Cells, maximize: Callable[[Floats], Mixture], chances: Floats, most_steps: int
) -> tuple[Mixture, float]:
    value = -math.inf
    for _ in range(most_steps):
        before, mixture = value, maximize(chances * cells.weights)
        chances, value = mixture.posterior(cells)
        if value - before < TOLERANCE:
            break
    return mixture, value


def _classes(cells: Cells, correlated: bool, weights: Floats) -> Mixture:
    n_classes, n_numbers = len(weights), len(cells.numbers)
    sizes, seen = weights.sum(axis=1) + _PRIOR_ROWS, weights @ cells.known.T + _PRIOR_ROWS
    means = weights @ cells.numbers.T / seen
    squares = weights @ cells.numbers.T**2 - means**2 * seen
    # The prior is the noise within classes, which may be far less than the columns' variance.
    pooled = squares.sum(axis=0) / seen.sum(axis=0) + 1e-8
    variances, covariances = (squares + 2 * pooled) / (seen + 2), None
    counts = weights @ cells.levels.T
    counts += _PRIOR_ROWS * (counts.sum(axis=0) + 1) / cells.totals(counts.sum(axis=0) + 1)
    n_parameters = (n_classes - 1) * (1 + 2 * n_numbers + cells.n_logits)
    if correlated:
        centred = cells.numbers - means[:, :, None]
        scatter = (centred * weights[:, None]) @ centred.swapaxes(1, 2)
        covariances = (scatter + 2 * np.diag(pooled)) / (seen[:, :, None] + 2)
        variances = covariances.diagonal(axis1=1, axis2=2)
        n_parameters += n_classes * n_numbers * (n_numbers - 1) // 2
    log_shares, log_chances = np.log(sizes / sizes.sum()), np.log(counts / cells.totals(counts))
    return Mixture(log_shares, means, variances, log_chances, n_parameters, covariances)


def fit_numbers(cells: Cells, n_numbers: int) -> Mixture:
    """Independent normal numbers, in which each column's mean or logits are linear."""
    n_points = _N_POINTS << min(n_numbers - 1, 3)
    points = ndtri(qmc.Sobol(n_numbers, scramble=False).random(n_points) + 0.5 / n_points)
    log_shares = np.zeros(n_points)
    # Spread wider than the normal, and weighted back, the points reach its tails.
    points *= 1.5
    log_shares -= (points**2).sum(axis=1) * (1 - 1 / 1.5**2) / 2
    log_shares -= log_sum(log_shares)
    design = np.column_stack([np.ones(n_points), points])
    logits = np.zeros((n_points, len(cells.levels)))
    n_parameters = n_numbers * (len(cells.numbers) + cells.n_logits) - math.comb(n_numbers, 2)

    def regressed(precisions: Floats, targets: Floats) -> Floats:
        information = (design.T * precisions.T[:, None]) @ design + 1e-3 * np.eye(n_numbers + 1)
        return design @ np.linalg.solve(information, (targets.T @ design)[:, :, None])[:, :, 0].T

    def maximize(weights: Floats) -> Mixture:
        seen, sums = weights @ cells.known.T, weights @ cells.numbers.T
        means, counts = regressed(seen, sums), weights @ cells.levels.T
        squares = weights @ cells.numbers.T**2 + means * (means * seen - 2 * sums)
        variances = np.broadcast_to(
            (squares.sum(axis=0) + 1e-3) / (seen.sum(axis=0) + 1), means.shape
        )
        totals = cells.totals(counts)
        for _ in range(3):  # for each level alone, with a bound on the curvature
            chances = np.exp(logits) / cells.totals(np.exp(logits))
            residuals = counts - totals * chances
            logits[:] += regressed(totals * chances + np.abs(residuals), residuals)
        log_chances = logits - np.log(cells.totals(np.exp(logits)))
        return Mixture(log_shares, means, variances, log_chances, n_parameters)

    shares = cells.levels @ cells.weights / cells.weights.sum()
    logits += np.log(shares + 1e-9)
    levels = (cells.levels - shares[:, None]) / np.sqrt(shares[:, None] + 0.01)
    features = np.vstack([cells.numbers, levels])
    guesses = np.linalg.eigh(features @ features.T)[1][:, -n_numbers:].T @ features
    guesses /= guesses.std(axis=1, keepdims=True) + 1e-9
    logs = log_shares[:, None] + 3 * (points @ guesses - (points**2).sum(axis=1)[:, None] / 2)
    return _climb(cells, maximize, np.exp(logs - log_sum(logs)), MOST_STEPS)[0]
