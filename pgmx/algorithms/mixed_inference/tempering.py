"""Sequential Monte Carlo, for problems whose posterior no single proposal follows.

Particles start from the prior, and the likelihood is raised to its full power in steps that each
cost half of their effective size (Del Moral, Doucet and Jasra 2006). After each they are resampled,
and moved by Metropolis steps along the differences between them (ter Braak 2006). The weights carry
each peak's share, so particles need never cross from one peak to another. Each replicate is
resampled on its own.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import choose, log_sum
from pgmx.algorithms.mixed_inference.limits import Limited
from pgmx.algorithms.mixed_inference.paths import (
    N_REPLICATES,
    Draws,
    follow,
    replicated_size,
    sobol,
)
from pgmx.algorithms.mixed_inference.points import Points, Solutions, normalised
from pgmx.algorithms.mixed_inference.problems import Problems
from pgmx.algorithms.protocols import Floats

_RULED_OUT = -1e200  # a log-likelihood that stands for zero, and keeps differences finite
_MOST_STEPS = 60  # each narrows one direction about three times
_N_MOVES = 4  # after each step. More leave fewer copies of a particle, and take as much longer
_ACCEPTED_SHARE = 0.3  # of the moves, at which they carry particles farthest


def temper(
    problems: Problems, most: np.ndarray, is_asked: np.ndarray, enough: float, seed: int
) -> Solutions:
    """A problem gets a share of its `most` points, or all of them to reach `enough` size."""
    counts = most // 4
    while counts.any():
        for n_points, batch in problems.by_count(counts, np.arange(len(problems))):
            own = problems.take(batch)
            values, log_weights = _anneal(own, n_points, seed)
            weights = normalised(log_weights)
            size = replicated_size(own, is_asked, values, weights)
            size = size.clip(max=n_points * weights.sum(axis=1))
            done = (size >= enough) | (n_points == most[batch])
            counts[batch] = most[batch] * ~done
            if done.any():
                yield (
                    batch[done],
                    Points(own.take(done), values[done], log_weights[done], size[done]),
                )


def _anneal(problems: Problems, n_points: int, seed: int) -> tuple[Floats, Floats]:
    """The particles' values and log-weights. Draws that no evidence bears on are made last."""
    draws, rng = Draws.of(problems), np.random.default_rng([seed, n_points, 2])
    start, width = ndtri(sobol(draws.width, n_points, seed)), draws.n_informed.max()
    is_moved = (np.arange(width) < draws.n_informed[:, None])[..., None]
    normals = np.tile(start[:width], (len(problems), 1, 1))
    informed, every = replace(problems, hidden=problems.informed), np.arange(len(problems))
    logs = _evaluate(informed, draws, normals)[1]
    log_weights, left = np.full(logs.shape, -np.log(n_points)), np.ones(len(problems))
    scales = 1 / np.sqrt(draws.n_informed)
    for n_steps in range(1, _MOST_STEPS + 1):
        if not len(which := every[left > 0]):
            break
        power = left[which] if n_steps == _MOST_STEPS else _next_power(logs[which], left[which])
        left[which] -= power
        kept, log_weights[which] = _resample(log_weights[which] + power[:, None] * logs[which], rng)
        own, own_draws = informed.take(which), draws.take(which)
        here = np.take_along_axis(normals[which], kept[:, None], axis=2)
        present = np.take_along_axis(logs[which], kept, axis=1)
        for _ in range(_N_MOVES):
            check_time()
            one, other = rng.permutation(n_points), rng.permutation(n_points)
            lengths = scales[which, None, None] * np.exp(rng.standard_normal(n_points))
            there = (
                here + lengths.clip(max=1) * (here[..., one] - here[..., other]) * is_moved[which]
            )
            proposed = _evaluate(own, own_draws, there)[1]
            gains = (1 - left[which, None]) * (proposed - present) + (here**2 - there**2).sum(1) / 2
            is_taken = gains > -rng.exponential(size=n_points)
            here = np.where(is_taken[:, None], there, here)
            present = np.where(is_taken, proposed, present)
            rates = is_taken.mean(axis=1).clip(min=0.03)
            scales[which] = (scales[which] * rates / _ACCEPTED_SHARE).clip(max=1)
        normals[which], logs[which] = here, present
    whole = np.tile(start, (len(problems), 1, 1))
    whole[:, :width] = np.where(is_moved, normals, start[:width])
    return _evaluate(problems, draws, whole)[0], np.where(logs > _RULED_OUT, log_weights, -np.inf)


def _evaluate(problems: Problems, draws: Draws, normals: Floats) -> tuple[Floats, Floats]:
    """Here a normal draw stands behind each uniform one too."""

    def draw(v: int, which: np.ndarray, prior: Limited, _: Floats) -> np.ndarray:
        parts = np.zeros((1, 1), np.intp)
        if len(prior.log_weights) > 1:
            parts = choose(prior.log_weights, ndtr(normals[which, draws.uniform[which, v]]))
        return prior.from_normal(normals[which, draws.normal[which, v]], parts)

    values, log_likelihoods, _ = follow(problems, normals.shape[2], draw)
    return values, log_likelihoods.clip(min=_RULED_OUT)


def _next_power(logs: Floats, left: Floats) -> Floats:
    """The largest further power of the likelihood that keeps half of the effective size."""
    logs, wanted = logs - logs.max(axis=1, keepdims=True), (logs > _RULED_OUT).sum(axis=1) / 2
    halvings, step = np.zeros(len(logs)), 32.0

    def is_too_far(halvings: Floats) -> np.ndarray:
        weights = np.exp((left * 2**-halvings)[:, None] * logs)
        return weights.sum(axis=1) ** 2 < wanted * np.einsum("pk,pk->p", weights, weights)

    while step >= 0.25:
        halvings += step * is_too_far(halvings + step)
        step /= 2
    return left * 2 ** -(halvings + 0.25 * is_too_far(halvings))


def _resample(log_weights: Floats, rng: np.random.Generator) -> tuple[np.ndarray, Floats]:
    """Systematically, within each replicate: the particles that are kept, and their log-weights."""
    n_problems, n = len(log_weights), log_weights.shape[1] // N_REPLICATES
    logs = log_weights.reshape(n_problems, n, N_REPLICATES).swapaxes(1, 2)
    ends = np.floor(normalised(logs).cumsum(axis=2) * n + rng.random((N_REPLICATES, 1)))
    ends[..., -1] = n
    counts = np.diff(ends.clip(max=n).astype(np.intp), axis=2, prepend=0)
    kept = (np.arange(counts.size).repeat(counts.ravel()) % n).reshape(logs.shape)
    kept = kept * N_REPLICATES + np.arange(N_REPLICATES)[:, None]
    totals = log_sum(logs.T).T - np.log(n)
    return kept.swapaxes(1, 2).reshape(n_problems, -1), np.tile(totals, n)
