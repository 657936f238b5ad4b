"""What a normal regression gains besides least squares, from a pass over its residuals.

Its spread may follow the parents; or each configuration of its states may have an intercept, slopes
and a variance of its own.
"""

import math

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.likelihoods import Design
from pgmx.algorithms.regression.search.gram import ONES
from pgmx.algorithms.regression.search.stepwise import Selection, Stepwise
from pgmx.kernels.regression import add_moments

# In nats, of a term of the spread. It keeps the many such terms from adding edges by chance.
_PRICE = 3
# Of a spread's logarithm about its mean, which an outlier among the parents would throw far.
_MOST_LOG = 2
# Smaller residuals are the rounding of single precision, which grows with the values.
_LEAST_SIZE = 1e-3
# A stratum's variance is shrunk to the pooled one, as by this many rows.
_VARIANCE_PRIOR = 8.0
# With fewer rows for each, strata cannot pay for their parameters.
_ROWS_A_STRATUM = 8


def residual_gains(search: Stepwise, parents: Integers, fit: Selection) -> Floats:
    """For each set of parents, the better of the two, or zero."""
    gains, has_states = np.zeros(len(parents)), search.terms.n_levels[parents].max(axis=1) > 1
    for block in blocks(len(parents), len(search.shares)):
        residuals = search.residuals(Selection._make(array[block] for array in fit))
        gains[block] = _of_spread(search, parents[block], residuals)
        for row in block.start + np.flatnonzero(has_states[block]):
            chosen = fit.columns[row, fit.slopes[row] != 0]
            found = _of_strata(search, parents[row], chosen, residuals[row - block.start])
            gains[row] = max(gains[row], found)
    return gains


def _of_spread(search: Stepwise, parents: Integers, residuals: Design) -> Floats:
    """Two steps of Fisher scoring on the residuals' sizes, which heavy tails do not fool.

    The terms are made orthonormal, and each step keeps those that pay.
    """
    offered, shares = search.terms.spreading[parents].reshape(len(parents), -1), search.shares
    used, places = np.unique(offered, return_inverse=True)
    regressors = search.columns.values(used.tolist(), search.rows, np.float32)
    picks = np.eye(len(used))[places.reshape(offered.shape)] * (offered >= 0)[..., None]
    gram = picks @ search.covariances[np.ix_(used, used)] @ picks.swapaxes(1, 2)
    terms = np.linalg.solve(np.linalg.cholesky(gram + 1e-6 * np.eye(offered.shape[1])), picks)
    sizes = left = np.sqrt(np.square(residuals) + np.float32(_LEAST_SIZE**2))
    slopes, costs = np.zeros(offered.shape), search.units[offered] + _PRICE
    for _ in range(2):
        errors = left / (left @ shares)[:, None] - 1
        slopes += (terms @ ((errors * shares) @ regressors.T)[..., None])[..., 0]
        slopes *= search.n_samples / 2 * slopes**2 > costs * (np.square(errors) @ shares)[:, None]
        if not slopes.any():
            return np.zeros(len(parents))
        logs = (slopes[:, None] @ terms)[:, 0].astype(np.float32) @ regressors
        left = sizes * np.exp(-logs.clip(-_MOST_LOG, _MOST_LOG, out=logs))
    ratios = (np.square(sizes) @ shares) / (np.square(left) @ shares)
    gains = search.n_samples * (np.log(ratios) / 2 - logs @ shares)
    return np.maximum(gains - (costs * (slopes != 0)).sum(axis=1), 0)


def _of_strata(search: Stepwise, parents: Integers, chosen: Integers, residuals: Design) -> float:
    """The `chosen` terms that the strata's own parameters replace are paid back.

    Choosing own intercepts, own slopes or own variances costs a nat each.
    """
    columns, terms, n_samples = search.columns, search.terms, search.n_samples
    factors = [v for v in parents.tolist() if v in columns.levels]
    n_strata = math.prod(terms.n_levels[factors].tolist())
    if n_strata * _ROWS_A_STRATUM > n_samples:
        return 0
    strata = np.zeros(len(residuals), np.int64)
    for v in factors:
        strata *= terms.n_levels[v]
        strata += columns.levels[v][search.rows]
    trends = [columns.numbers[v].trend for v in parents.tolist() if v in columns.numbers]
    values = columns.values([ONES, *trends, ONES], search.rows, np.float32)
    values[-1], moments = residuals, np.zeros((n_strata, len(values), len(values)))
    add_moments(strata, search.weights[search.rows], values, moments)
    moments = moments[moments[:, 0, 0] > 0]
    sizes, total = moments[:, 0, 0], moments[:, -1, -1].sum() + n_samples * _LEAST_SIZE**2
    ridge = (sizes[:, None, None] * _LEAST_SIZE**2) * np.eye(len(values))
    parts = np.linalg.cholesky(moments + ridge)[:, -1] ** 2
    # Each row is one model: the shared one, own intercepts, and own slopes too.
    has_slopes, units = sizes > 3 * len(values), np.maximum(np.log(sizes) / 2, 1)
    squares = np.tile(parts.sum(axis=1), (3, 1))
    squares[1:] -= parts[:, 0]
    squares[2] -= parts[:, 1:-1].sum(axis=1) * has_slopes
    paid, unit = search.units[chosen] + terms.prices[chosen], search.parameter_cost
    of_states, with_states = terms.of_states[chosen], terms.with_states[chosen]
    intercepts = units.sum() - unit - paid[of_states].sum() + 1
    slopes = len(trends) * (units @ has_slopes - unit) - paid[with_states & ~of_states].sum() + 1
    costs = np.array([0, max(intercepts, 0), max(intercepts, 0) + max(slopes, 0)])
    left = squares.sum(axis=1)
    relative = squares * (n_samples / left[:, None])
    variances = (relative + _VARIANCE_PRIOR) / (sizes + _VARIANCE_PRIOR)
    spreads = sizes * (1 - np.log(variances)) - relative / variances - np.log1p(sizes)
    gains = n_samples / 2 * np.log(total / left) - costs
    gains += np.maximum(spreads.sum(axis=1) / 2 + unit - 1, 0)
    return float(gains.max())
