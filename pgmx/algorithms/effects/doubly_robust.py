"""Effects from cross-fitted regressions (Chernozhukov et al. 2018).

Each estimate is a weighted mean of one value for each row, whose error is the product of the errors
of two regressions: that of the treatment, and that of the outcome. So it is small if either is.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.effects.cross_fitting import CrossFitting
from pgmx.algorithms.protocols import Floats, Integers, Mask

# A row lacks overlap if rows like it get a state at under this share of the state's usual rate. A
# number lacks it if under this share of its variance is left.
LEAST_RATE = 0.05


class Effect(NamedTuple):
    values: Floats
    """Their weighted mean is the estimate, and their spread gives its error."""
    overlap: float


def contrasts(
    fitting: CrossFitting,
    X: Floats,
    states: Integers,
    outcomes: Sequence[Floats],
    reference: int,
    of_treated: bool,
) -> Iterator[Effect]:
    """Augmented inverse weighting, for each outcome and each state against `reference`.

    The outcomes may have gaps, in the same rows.
    """
    weights, is_seen = fitting.weights, ~np.isnan(outcomes[0])
    shares = np.bincount(states, weights) / weights.sum()
    followed = stands_for_gaps(fitting, np.hstack([np.eye(len(shares))[states, 1:], X]), is_seen)
    outcomes, of_seen = list(np.nan_to_num(outcomes)), replace(fitting, weights=weights * is_seen)
    fitted = [of_seen.means_by_state(X, y, states) for y in outcomes]
    rates = fitting.probabilities(_beside(X, [own @ shares for own in fitted]), states) / shares
    bounded = shares * np.maximum(rates, _least_rate(len(states)))
    for y, means in zip(outcomes, fitted, strict=True):
        residuals = y - means[np.arange(len(y)), states]
        for state in np.delete(np.arange(len(shares)), reference):
            members = states == state if of_treated else np.ones(len(y), bool)
            values = members * (means[:, state] - means[:, reference])
            for sign, arm in (1, state), (-1, reference):
                # How many of the population each row of the arm stands for.
                stands_for = (states == arm) * followed / bounded[:, arm]
                stands_for *= bounded[:, state] if of_treated else 1
                scale = (weights @ members) / (weights @ stands_for)
                values += sign * scale * stands_for * residuals
            least = rates[:, [reference] if of_treated else [reference, state]].min(axis=1)
            overlap = np.average(least >= LEAST_RATE, weights=weights * members)
            yield Effect(_as_mean(values, members, weights), float(overlap))


def slopes(
    fitting: CrossFitting, X: Floats, treatment: Floats, outcomes: Sequence[Floats]
) -> Iterator[Effect]:
    """The partially linear model: what is left of each outcome, on what is left of the treatment.

    Overlap is the share of the treatment's variance that is left.
    """
    weights = fitting.weights
    centred = treatment - np.average(treatment, weights=weights)
    left = centred - fitting.means(X, centred)
    overlap = min(float(weights @ left**2 / (weights @ centred**2)), 1.0)
    for y in outcomes:
        # Without a first guess, the outcome's regression would have to learn the treatment's too.
        guess = (weights * left) @ y / ((weights * left) @ centred)
        rest = y - guess * centred
        rest -= fitting.means(X, rest)
        yield Effect(guess + _as_mean(left * rest, left**2, weights), overlap)


def stands_for_gaps(fitting: CrossFitting, X: Floats, is_complete: Mask) -> Floats:
    """How many rows each stands for: a complete one, also for those like it in X that have gaps."""
    if is_complete.all():
        return np.ones(len(X))
    share = np.average(is_complete, weights=fitting.weights)
    chances = fitting.probabilities(X, is_complete * 1)[:, 1]
    return np.asarray(is_complete / np.maximum(chances, share * _least_rate(len(X))))


def degrees_of_freedom(errors: np.ndarray) -> float:
    """Of the sum of these squares (Satterthwaite 1946). They are few if a few rows hold most of it.

    That is so for a rare treatment, large weights or a heavy tail.
    """
    squares = errors**2
    spread = squares.var() / squares.mean() ** 2 if squares.any() else 0
    return float(2 * (len(squares) - 1) / max(spread, 2))


def _beside(X: Floats, predictions: list[Floats]) -> Floats:
    """A confounder often has one shape in both regressions, so one reads the other."""
    scores = [(own - own.mean()) / (own.std() or 1) for own in predictions]
    return np.column_stack([*scores, X]) if X.size else X


def _least_rate(n_rows: int) -> float:
    """The bound of Gruber et al. (2022) on a probability, as a share of an even chance."""
    return min(10 / (math.sqrt(n_rows) * math.log(n_rows)), 0.5)


def _as_mean(numerators: Floats, denominators: np.ndarray, weights: Floats) -> Floats:
    """A ratio of two sums, linearised."""
    ratio = (weights @ numerators) / (weights @ denominators)
    scale = np.average(denominators, weights=weights)
    return np.asarray(ratio + (numerators - ratio * denominators) / scale)
