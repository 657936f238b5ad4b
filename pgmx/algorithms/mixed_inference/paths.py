"""Hidden values as a function of standard draws, and the quasi-random draws that start them.

Variables are drawn parents first. A uniform draw chooses each one's part, and a normal draw places
a number within it. A problem's draws are numbered in an order of its own, and all problems share
the same Sobol points, so no answer depends on the other problems.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from pgmx.algorithms.mixed_inference.limits import Limited
from pgmx.algorithms.mixed_inference.problems import Family, Problems
from pgmx.algorithms.protocols import Floats

# Point k of a sample is in replicate k % 8. They tell its error, and more would tell it better,
# but each would cover the space less evenly.
N_REPLICATES = 8
_MOST_KEPT_CELLS = 1 << 17  # of a set of Sobol points


class Draws(NamedTuple):
    """[problem, variable]: the number of each one's draws, or -1."""

    normal: np.ndarray
    uniform: np.ndarray
    n_fitted: np.ndarray  # the normal draws that the evidence bears on, which come first
    n_informed: np.ndarray  # those, and the uniform draws that it bears on

    @classmethod
    def of(cls, problems: Problems) -> "Draws":
        needs = np.array([(bool(m.regressions), m.n_parts > 1) for m in problems.models]).T
        groups = problems.informed, problems.hidden & ~problems.informed
        marks = np.hstack([(group & own)[:, problems.order] for group in groups for own in needs])
        numbers = np.where(marks, marks.cumsum(axis=1) - 1, -1).reshape(len(problems), 2, 2, -1)
        counts = (numbers[:, 0] >= 0).sum(axis=2)
        normal, uniform = numbers.max(axis=1)[..., problems.order.argsort()].swapaxes(0, 1)
        return cls(normal, uniform, counts[:, 0], counts.sum(axis=1))

    def take(self, which: np.ndarray) -> "Draws":
        return Draws(*(part[which] for part in self))

    @property
    def width(self) -> int:
        return int(max(self.normal.max(), self.uniform.max(), 0)) + 1


def power_of_two(least: float | Floats) -> np.ndarray:
    return 1 << np.ceil(np.log2(np.maximum(least, 1))).astype(int)


def sobol(n_draws: int, n_points: int, seed: int, is_centred: bool = False) -> Floats:
    """[draw, point], under a random digital shift. No draw depends on how many follow it.

    Each draw has one point in every 1/n. In the middle of those, none is far enough out to upset
    the mean of a heavy tail.
    """
    source = _kept_digits if n_draws * n_points <= _MOST_KEPT_CELLS else _digits
    shifts = np.random.default_rng([seed, n_points]).random((n_draws, 1)) * n_points
    offsets = 0.5 if is_centred else (shifts % 1).clip(1e-6, 1 - 1e-6)
    return ((source(n_draws, n_points) ^ shifts.astype(np.int64)) + offsets) / n_points


def _digits(n_draws: int, n_points: int) -> np.ndarray:
    points = qmc.Sobol(n_draws, scramble=False).random(n_points)
    # Runs of the sequence are even on their own, so they become the replicates.
    dealt = points.reshape(N_REPLICATES, -1, n_draws).T.reshape(n_draws, n_points)
    return (dealt * n_points).astype(np.int64)


_kept_digits = lru_cache(64)(_digits)


def follow(
    problems: Problems, n_points: int, draw: Callable[[int, np.ndarray, Limited, Floats], Floats]
) -> tuple[Floats, Floats, list[Family]]:
    """Values [problem, slot, point], the log-likelihood of the evidence at each, and its families.

    `draw` gives a variable's values in some problems, from its distribution and the values so far.
    """
    values = np.zeros((*problems.members.shape, n_points))
    log_likelihoods = np.zeros((len(problems), n_points))
    for v, which in problems.each(problems.hidden):
        prior = problems.limited(v, which, values)
        values[which, problems.slots[which, v]] = draw(v, which, prior, values)
        if v in problems.limits:
            log_likelihoods[which] += prior.log_total
    for _, which, seen, given in (families := list(problems.children(values))):
        log_likelihoods[which] += given.log_density(seen)
    return values, log_likelihoods, families


def replicated_size(
    problems: Problems, is_asked: np.ndarray, values: Floats, weights: Floats
) -> Floats:
    """How many independent draws would vary as little as the replicates do, at worst.

    That is in the mean of any variable that is asked for or, if none is, in the total.
    """
    values = np.nan_to_num(values) if np.isnan(values.sum()) else values
    deviations = values - values @ weights[..., None]
    parts = deviations * weights[:, None]
    variances = np.einsum("psk,psk->ps", parts, deviations)
    # A probability is measured against that of an even chance, and a constant against rounding.
    floors = np.where(problems.sizes[problems.members] > 0, 0.25, (1e-9 * values[..., 0]) ** 2)
    replicates = np.tile(np.eye(N_REPLICATES), (weights.shape[1] // N_REPLICATES, 1))
    of_means = ((parts @ replicates) ** 2).sum(axis=2) / np.maximum(variances, floors + 1e-300)
    of_total = ((weights @ replicates - 1 / N_REPLICATES) ** 2).sum(axis=1)
    worst = (of_means * is_asked[problems.members]).max(axis=1) if is_asked.any() else of_total
    return (1 - 1 / N_REPLICATES) / worst.clip(min=1e-300)
