"""The prior of a probability table, learned from its counts.

Each column is drawn from a Dirichlet around a *base*, so a column with few rows stays near that.
The base is a product of experts: the child's marginal and, if it has several parents, each one's
own table. They are raised to the powers that best predict a row that is left out. That is an
additive logit, for the price of counting.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, log_softmax, logsumexp, softmax

from pgmx._memory import block_size
from pgmx.algorithms.protocols import Floats

# A column's prior weight is log-normal around one row. Few columns cannot move it far, so one weak
# effect is not shrunk away.
_LOG_DEVIATION = 2
_LOG_WEIGHTS = np.arange(-9, 13, 0.75)
_LOG_CHANCES = log_softmax(-((_LOG_WEIGHTS / _LOG_DEVIATION) ** 2) / 2)
# Each power is normal, and stays positive so that every parent counts. The marginal's is lower,
# since rare columns tend to hold rare states.
_MARGINAL_POWER, _PARENT_POWER, _POWER_DEVIATION, _LEAST_POWER = 0.4, 0.7, 0.4, 0.1
# Of fitting the base's intercepts. The last moves a frequency by far less than its error.
_SCALINGS = 5


class Prior(NamedTuple):
    weight: float
    """The rows that each column gets."""
    own_weights: tuple[float, ...] = ()
    """Those of the experts' own tables, the marginal first. With none, the base is uniform."""
    powers: tuple[float, ...] = ()


def learn_prior(counts: Floats) -> tuple[Prior, float]:
    """From counts [state, state of each parent]. Also their evidence, around the marginal alone."""
    own, uniform = _own_counts(counts), np.full(len(counts), 1 / len(counts))
    first, evidence = _column_weight(own[0], uniform)
    if counts.ndim == 1:
        return Prior(first), evidence
    marginal = shrunk(own[0][:, 0], first, uniform)
    whole, given = _column_weight(counts.reshape(len(counts), -1), marginal)
    evidence += given - float(own[0][:, 0] @ np.log(marginal))
    weights = first, *(_column_weight(table, marginal)[0] for table in own[1:])
    *powers, log_weight = _best_powers(counts, own, weights, whole).tolist()
    return Prior(math.exp(log_weight), weights, tuple(powers)), evidence


def posterior_means(counts: Floats, prior: Prior) -> Floats:
    if not prior.powers:
        return shrunk(counts, prior.weight, 1 / len(counts))
    own, flat = _own_counts(counts), counts.reshape(len(counts), -1)
    marginal = shrunk(own[0], prior.own_weights[0], 1 / len(counts))
    logs = prior.powers[0] * np.log(marginal[:, 0])
    for table, weight, power in [*zip(own, prior.own_weights, prior.powers, strict=True)][1:]:
        ratios = power * np.log(shrunk(table, weight, marginal) / marginal)
        logs = logs[..., None] + np.expand_dims(ratios, tuple(range(1, logs.ndim)))
    base = np.broadcast_to(softmax(logs.reshape(len(counts), -1), axis=0), flat.shape)
    base = _calibrated(base, flat * prior.weight / (flat.sum(axis=0) + prior.weight))
    return shrunk(flat, prior.weight, base).reshape(counts.shape)


def shrunk(counts: Floats, weight: float, base: Floats | float) -> Floats:
    """Counts [state, ...] with so many more rows from `base` in each column, as chances."""
    return (counts + weight * base) / (counts.sum(axis=0) + weight)


def _column_weight(counts: Floats, base: Floats) -> tuple[float, float]:
    """The prior rows for each column of counts [state, column], and the evidence."""
    (states, columns), totals = counts.nonzero(), counts.sum(axis=0)
    weights = np.exp(_LOG_WEIGHTS)[:, None]
    cells = weights * base[states]
    logs = _LOG_CHANCES + (gammaln(counts[states, columns] + cells) - gammaln(cells)).sum(axis=1)
    logs -= (gammaln(totals[totals > 0] + weights) - gammaln(weights)).sum(axis=1)
    return math.exp(softmax(logs) @ _LOG_WEIGHTS), float(logsumexp(logs))


def _calibrated(base: Floats, counts: Floats) -> Floats:
    """With a logit's intercepts, which keep the frequencies of the counts that it replaces."""
    factors, totals = np.ones(len(base)), counts.sum(axis=0)
    for _ in range(_SCALINGS):
        factors = (counts.sum(axis=1) + 1) / (base @ (totals / (factors @ base)) + 1)
    return base * factors[:, None] / (factors @ base)


def _own_counts(counts: Floats) -> list[Floats]:
    """[state, column] for each expert."""
    axes, n_experts = set(range(1, counts.ndim)), counts.ndim if counts.ndim > 2 else 1
    return [counts.sum(tuple(axes - {k})).reshape(len(counts), -1) for k in range(n_experts)]


def _best_powers(
    counts: Floats, own: Sequence[Floats], weights: Sequence[float], whole: float
) -> Floats:
    """The powers, and then the log of the table's weight, from a start at `whole`."""
    cells = np.array(counts.nonzero())
    states, *parents = cells[:, :: 1 + cells.shape[1] // block_size(len(counts) * len(own))]
    sizes, places = counts[(states, *parents)], np.arange(len(states))
    left_out = (np.arange(len(counts))[:, None] == states) * sizes.clip(max=1)
    marginal = shrunk(own[0] - left_out, weights[0], 1 / len(counts))
    ratios = [
        shrunk(table[:, parent] - left_out, weight, marginal) / marginal
        for table, parent, weight in zip(own[1:], parents, weights[1:], strict=False)
    ]
    experts = np.log([marginal, *ratios])
    in_cell = sizes - sizes.clip(max=1)
    in_column = counts.sum(axis=0)[tuple(parents)] - sizes.clip(max=1)
    centre = np.array([_MARGINAL_POWER, *[_PARENT_POWER] * len(ratios), 0])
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

    bounds = [(_LEAST_POWER, 3)] * len(own) + [tuple(_LOG_WEIGHTS[[0, -1]])]
    start = np.append(centre[:-1], math.log(whole))
    return minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x
