"""The exact E-step for a multivariate normal: expected products of the columns."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

from pgmx._memory import blocks
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.families.linear import line_of
from pgmx.algorithms.gaps.rows import MOST_STEPS, TOLERANCE, Gaps, Models
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.logit import gram

# A smaller one would leave the precision matrix without accurate digits.
_LEAST_SPREAD = 1e-4
# Each row costs the cube of its number of gaps. This much, over all steps, takes about a minute.
_MOST_WORK = 2e11
# A covariance matrix has no graph to keep its steps cheap, and only ranks parent sets.
_COVARIANCE_STEPS = 50

Precision: TypeAlias = Floats | sparse.csr_array


class ExpectedMoments:
    """A `Filling` of standardized lines. A family's rows are a few points with its moments."""

    most_steps: int | None

    def __init__(self, gaps: Gaps):
        involved = sorted({v for child in gaps.touched for v in gaps.family(child)})
        # The last variable is a constant 1, for the intercepts.
        place = {v: position for position, v in enumerate([*involved, -1])}
        self._places = {c: [place[v] for v in (*gaps.family(c), -1)] for c in gaps.touched}
        self._values = np.column_stack(
            [*(gaps.table.numbers[v] for v in involved), np.ones(gaps.table.n_rows)]
        )
        self._gaps, self._experiments = gaps, list(_experiments(gaps))
        self._rows: dict[int, Rows] = {}
        work = (np.isnan(self._values).sum(axis=1) ** 3.0).sum()
        self.most_steps = min(math.ceil(_MOST_WORK / work), MOST_STEPS)

    def rows(self, child: int) -> Rows:
        return self._rows[child]

    def update(self, models: Models, is_last: bool = False) -> None:
        gaps, size = self._gaps, self._values.shape[1]
        moments = {c: np.zeros((len(self._places[c]),) * 2) for c in gaps.incomplete}
        for rows in self._experiments:
            precision = np.zeros((size, size))
            for child, places in self._places.items():
                if not gaps.forced(child)[rows[0]]:
                    residual = _residual(models[child])
                    precision[np.ix_(places, places)] += np.outer(residual, residual)
            weights = gaps.table.row_weights[rows]
            total = _expected_products(sparse.csr_array(precision), self._values[rows], weights)
            for child, own in moments.items():
                if not gaps.table.was_set(child)[rows[0]]:
                    own += total[np.ix_(self._places[child], self._places[child])]
        for child, own in moments.items():
            means, covariances = _centred(own)
            variances, axes = np.linalg.eigh(covariances)
            steps = axes * np.sqrt(np.maximum(variances, 0) * len(means))
            points = means[:, None] + np.hstack([steps, -steps])
            weights = np.full(points.shape[1], own[-1, -1] / points.shape[1])
            self._rows[child] = gaps.rows_of(child, list(points), weights)


def covariances_of(values: Floats, weights: Floats) -> Floats:
    """The most likely covariances of centred (variables, rows) values, by EM if any is NaN."""
    means, covariances = np.zeros(len(values)), gram(np.nan_to_num(values), weights) / weights.sum()
    if not np.isnan(values).any():
        return covariances
    rows = np.vstack([values, np.ones(len(weights))]).T
    for _ in range(_COVARIANCE_STEPS):
        centring = np.column_stack([np.eye(len(means)), -means])
        precision = centring.T @ np.linalg.solve(covariances + 1e-9 * np.eye(len(means)), centring)
        previous = covariances
        means, covariances = _centred(_expected_products(precision, rows, weights))
        if np.abs(covariances - previous).max() < TOLERANCE:
            break
    return covariances


def with_gaps_drawn(values: Floats, covariances: Floats, rng: np.random.Generator) -> Floats:
    """Centred (variables, rows) values, with each NaN drawn as if they were jointly normal."""
    filled = np.nan_to_num(values)
    for rows, gaps, means, spreads in _posteriors(np.linalg.inv(covariances), values.T):
        noise = np.linalg.cholesky(spreads) @ rng.standard_normal((*gaps.shape, 1))
        filled[gaps, rows] = means + noise[:, :, 0]
    return filled


def _experiments(gaps: Gaps) -> Iterator[np.ndarray]:
    """Groups of rows in which the same variables were set."""
    table = gaps.table
    masks = [np.ones(table.n_rows, bool)]
    for v in np.flatnonzero(table.regimes).tolist():
        masks += [table.was_set(v), gaps.forced(v)]
    groups = first_occurrences(np.array(masks).T)[1]
    return (np.flatnonzero(groups == group) for group in range(groups.max() + 1))


def _residual(model: LocalModel) -> Floats:
    """The coefficients of (child, parents, 1) in the residual, over its spread."""
    intercept, slopes, spread = line_of(model)
    return np.array([1, *-slopes, -intercept]) / max(spread, _LEAST_SPREAD)


def _centred(products: Floats) -> tuple[Floats, Floats]:
    """The means and covariances, from sums of products with a constant 1 last."""
    means = products[-1, :-1] / products[-1, -1]
    return means, products[:-1, :-1] / products[-1, -1] - np.outer(means, means)


def _expected_products(precision: Precision, values: Floats, weights: Floats) -> Floats:
    """The weighted sum of E[x x'] over the rows."""
    filled, size = np.where(np.isnan(values), 0, values), values.shape[1]
    total = np.zeros(size * size)
    for rows, gaps, means, covariances in _posteriors(precision, values):
        filled[rows, gaps], pairs = means, gaps[:, :, None] * size + gaps[:, None, :]
        np.add.at(total, pairs.ravel(), (covariances * weights[rows, None]).ravel())
    return (filled.T * weights) @ filled + total.reshape(size, size)


def _posteriors(precision: Precision, values: Floats) -> Iterator[tuple[np.ndarray, ...]]:
    """For blocks of rows with equally many gaps: the rows, their gaps, means and covariances.

    A row's density is proportional to exp(-x' precision x / 2).
    """
    missing = np.isnan(values)
    n_gaps, gradients = missing.sum(axis=1), np.where(missing, 0, values) @ precision
    dense = precision.toarray() if isinstance(precision, sparse.csr_array) else precision
    for n in np.unique(n_gaps[n_gaps > 0]).tolist():
        alike = np.flatnonzero(n_gaps == n)
        for block in blocks(len(alike), n * n):
            rows, gaps = alike[block, None], missing[alike[block]].nonzero()[1].reshape(-1, n)
            covariances = np.linalg.inv(dense[gaps[:, :, None], gaps[:, None, :]])
            means = -np.einsum("rij,rj->ri", covariances, gradients[rows, gaps])
            yield rows, gaps, means, covariances
