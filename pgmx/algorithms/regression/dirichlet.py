"""The prior of a probability table, learned from its counts.

Each column is drawn from a Dirichlet around a *base*, so a column with few rows stays near that.
With one parent the base is the child's marginal. With more it is a product of experts: the
marginal and each parent's own table, raised to the powers that best predict a row that is left
out. That is an additive logit, for the price of counting.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, log_softmax, logsumexp, softmax

from pgmx._memory import block_size
from pgmx.algorithms.protocols import Floats

# A column's prior weight is log-normal around half a row a state. Few columns cannot move it far,
# so one weak effect is not shrunk away.
_ROWS_A_STATE, _LOG_DEVIATION = 0.5, 1.5
_LOG_STEPS = np.arange(-10, 8.1, 0.75)
_LOG_CHANCES = log_softmax(-((_LOG_STEPS / _LOG_DEVIATION) ** 2) / 2)
# Each power is normal, and stays positive so that every parent counts.
_POWER, _POWER_DEVIATION, _LEAST_POWER = 0.8, 0.4, 0.1
# Of fitting the base's intercepts. The last moves a frequency by far less than its error.
_SCALINGS = 5


class Prior(NamedTuple):
    weights: tuple[float, ...]
    """The rows that each column gets: of the marginal, each parent's own table, and the whole."""
    powers: tuple[float, ...] = ()
    """Of the marginal, and of each parent's table over it. None leave the marginal as it is."""


def learn_prior(counts: Floats, with_experts: bool = True) -> Prior:
    """From counts [state, state of each parent]."""
    own, uniform = _own_counts(counts), np.full(len(counts), 1 / len(counts))
    first = _column_weight(own[0], uniform)
    if counts.ndim == 1:
        return Prior((first,))
    marginal = (own[0][:, 0] - own[0][:, 0].clip(max=1) + first * uniform) / (counts.sum() + first)
    whole = _column_weight(counts.reshape(len(counts), -1), marginal)
    if counts.ndim == 2 or not with_experts:
        return Prior((first, whole))
    weights = first, *(_column_weight(table, marginal) for table in own[1:])
    *powers, log_whole = _best_powers(counts, own, weights, whole).tolist()
    return Prior((*weights, math.exp(log_whole)), tuple(powers))


def evidence(counts: Floats) -> float:
    """The log of the marginal likelihood, around the marginal alone."""

    def around(counts: Floats, base: Floats) -> float:
        (states, columns), totals = counts.nonzero(), counts.sum(axis=0)
        weights = _ROWS_A_STATE * len(counts) * np.exp(_LOG_STEPS)[:, None]
        cells = weights * base[states]
        logs = (gammaln(counts[states, columns] + cells) - gammaln(cells)).sum(axis=1)
        logs -= (gammaln(totals[totals > 0] + weights) - gammaln(weights)).sum(axis=1)
        return float(logsumexp(logs + _LOG_CHANCES))

    flat, uniform = counts.reshape(len(counts), -1), np.full(len(counts), 1 / len(counts))
    alone = around(totals := flat.sum(axis=1, keepdims=True), uniform)
    if counts.ndim == 1:
        return alone
    marginal = shrunk(totals[:, 0], 1, uniform)
    return alone + around(flat, marginal) - float(totals[:, 0] @ np.log(marginal))


def posterior_means(counts: Floats, prior: Prior) -> Floats:
    own, n_states = _own_counts(counts), len(counts)
    marginal = shrunk(own[0], prior.weights[0], 1 / n_states)
    if counts.ndim == 1:
        return marginal[:, 0]
    flat, base = counts.reshape(n_states, -1), marginal
    if prior.powers:
        logs = prior.powers[0] * np.log(marginal[:, 0])
        for table, weight, power in zip(own[1:], prior.weights[1:], prior.powers[1:], strict=False):
            ratios = power * np.log(shrunk(table, weight, marginal) / marginal)
            logs = logs[..., None] + np.expand_dims(ratios, tuple(range(1, logs.ndim)))
        base = softmax(logs.reshape(n_states, -1), axis=0)
        base = _calibrated(base, flat * prior.weights[-1] / (flat.sum(axis=0) + prior.weights[-1]))
    return shrunk(flat, prior.weights[-1], base).reshape(counts.shape)


def shrunk(counts: Floats, weight: float, base: Floats | float) -> Floats:
    """Counts [state, ...] with so many more rows from `base` in each column, as chances."""
    return (counts + weight * base) / (counts.sum(axis=0) + weight)


def _column_weight(counts: Floats, base: Floats) -> float:
    """The prior rows for each column of counts [state, column] that predict a left-out row."""
    states, columns = counts.nonzero()
    log_weights, sizes = math.log(_ROWS_A_STATE * len(counts)) + _LOG_STEPS, counts[states, columns]
    weights, left_out = np.exp(log_weights)[:, None], sizes.clip(max=1)
    totals = counts.sum(axis=0)[columns] - left_out + weights
    fits = np.log((sizes - left_out + weights * base[states]) / totals) @ sizes
    return math.exp(softmax(fits + _LOG_CHANCES) @ log_weights)


def _calibrated(base: Floats, counts: Floats) -> Floats:
    """With a logit's intercepts, which keep the frequencies of the counts that it replaces."""
    factors, totals = np.ones(len(base)), counts.sum(axis=0)
    for _ in range(_SCALINGS):
        factors = (counts.sum(axis=1) + 1) / (base @ (totals / (factors @ base)) + 1)
    return base * factors[:, None] / (factors @ base)


def _own_counts(counts: Floats) -> list[Floats]:
    """[state, column]: the marginal's, and those of each parent alone."""
    axes = set(range(1, counts.ndim))
    return [counts.sum(tuple(axes - {k})).reshape(len(counts), -1) for k in range(counts.ndim)]


def _best_powers(
    counts: Floats, own: Sequence[Floats], weights: Sequence[float], whole: float
) -> Floats:
    """The powers, and then the log of the whole table's weight."""
    cells = np.array(counts.nonzero())
    stride = 1 + cells.shape[1] // block_size(len(counts) * len(own))
    states, *parents = cells[:, ::stride]
    sizes, places = counts[(states, *parents)], np.arange(len(states))
    left_out = (np.arange(len(counts))[:, None] == states) * sizes.clip(max=1)
    marginal = shrunk(own[0] - left_out, weights[0], 1 / len(counts))
    ratios = [
        shrunk(table[:, parent] - left_out, weight, marginal) / marginal
        for table, parent, weight in zip(own[1:], parents, weights[1:], strict=True)
    ]
    experts = np.log([marginal, *ratios])
    in_cell = sizes - sizes.clip(max=1)
    in_column = counts.sum(axis=0)[tuple(parents)] - sizes.clip(max=1)
    centre = np.append(np.full(len(own), _POWER), math.log(_ROWS_A_STATE * len(counts)))
    precisions = np.append(np.full(len(own), _POWER_DEVIATION), _LOG_DEVIATION) ** -2

    def loss(point: Floats) -> tuple[float, Floats]:
        base, weight = softmax(np.tensordot(point[:-1], experts, 1), axis=0), math.exp(point[-1])
        of_base = weight * base[states, places] + 1e-300
        shares = sizes * of_base / (in_cell + of_base)
        slopes = experts[:, states, places] @ shares - np.tensordot(experts, base * shares, 2)
        slopes = np.append(slopes, shares.sum() - sizes @ (weight / (in_column + weight)))
        value = sizes @ np.log((in_cell + of_base) / (in_column + weight))
        pulls = precisions * (point - centre)
        return pulls @ (point - centre) / 2 - value, pulls - slopes

    bounds = [(_LEAST_POWER, 3)] * len(own) + [tuple(centre[-1] + _LOG_STEPS[[0, -1]])]
    start = np.append(centre[:-1], math.log(whole))
    return minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x
