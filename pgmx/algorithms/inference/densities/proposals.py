"""What importance sampling draws each problem's points from, and how that is fitted to a sample.

Variables are drawn parents first. A uniform draw chooses each one's part, and a normal draw places
a number within it. A problem's draws are numbered in an order of its own, and all problems share
the same Sobol points, so no answer depends on the other problems.

The first sample is of the prior. After it, the normal draws that the evidence bears on come from a
correlated logistic distribution, measured from their `guides` where they have some. Each choice of
a part is tilted, as in AIS-BN (Cheng and Druzdzel 2000).
"""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import expit, logit, ndtri
from scipy.stats import qmc

from pgmx._memory import block_size
from pgmx.algorithms.decision.combinations import shares
from pgmx.algorithms.inference.densities.guides import Guides
from pgmx.algorithms.inference.densities.points import Points
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT, Problems
from pgmx.algorithms.inference.samples import plain_size
from pgmx.algorithms.local_models.regressions import LOG_ROOT_2PI
from pgmx.algorithms.log_weights import finite_or_zero
from pgmx.algorithms.protocols import Floats

# Point k of a sample is in replicate k % 8. They tell its error, and more would tell it better,
# but each would cover the space less evenly.
N_REPLICATES = 8
# To bound the weights, this share of further points comes from the prior, and stands first. The
# same share of a problem's choices is made evenly.
_SAFE_SHARE = 1 / 8
_LOGISTIC_SCALE = 0.6  # at which it follows a standard normal best


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Points):
    """With what a refit needs. Arrays are [problem, ..., point], and fill as it is drawn."""

    log_ratios: Floats  # of the fitted proposal's density over the prior's
    normals: Floats  # the fitted draws, measured from their guides
    n_safe: int
    # For each variable with several parts: itself, its problems, their parts, and the chances.
    choices: list[tuple[int, np.ndarray, np.ndarray, Floats]] = field(default_factory=list)

    @cached_property
    def plain_size(self) -> Floats:
        return plain_size(self.weights)


class Proposals:
    def __init__(self, problems: Problems, is_centred: bool, seed: int):
        self.problems, self.guides = problems, Guides(problems)
        self._is_centred, self._seed = is_centred, seed
        # The draws that the evidence bears on come first, and among them the normal ones.
        needs = np.array([(bool(m.regressions), m.n_parts > 1) for m in problems.models]).T
        groups, n = (problems.informed, problems.hidden & ~problems.informed), len(problems)
        marks = np.hstack([(group & own)[:, problems.order] for group in groups for own in needs])
        numbers = np.where(marks, marks.cumsum(axis=1) - 1, -1).reshape(n, 2, 2, -1).max(axis=1)
        self._normal, self._uniform = numbers[..., problems.order.argsort()].swapaxes(0, 1)
        self._n_draws, self.n_fitted = marks.sum(axis=1), (groups[0] & needs[0]).sum(axis=1)
        width = self.n_fitted.max()
        self._means, self._roots = np.zeros((n, width, 1)), np.tile(np.eye(width), (n, 1, 1))
        self._tilts: dict[int, Floats] = {}  # [part, problem]

    def draw(self, batch: np.ndarray, n_points: int, is_first: bool) -> Sample:
        problems, n_fitted = self.problems.take(batch), self.n_fitted[batch]
        n_safe, width = 0 if is_first else int(_SAFE_SHARE * n_points), n_fitted.max()
        n_draws = max(int(self._n_draws[batch].max()), 1)
        uniforms = np.hstack([self._sobol(n_draws, n) for n in (n_safe, n_points) if n])
        plain, logistic = ndtri(uniforms), _LOGISTIC_SCALE * logit(uniforms[:width, n_safe:])
        means, roots = self._means[batch, :width], self._roots[batch, :width, :width]
        normals = np.tile(plain[:width], (len(batch), 1, 1))
        if not is_first:
            normals[..., n_safe:] = means + roots @ logistic
        log_weights, log_ratios = np.zeros((2, len(batch), n_safe + n_points))
        values = np.zeros((*problems.members.shape, n_safe + n_points))
        drawn = Sample(
            problems, values, log_weights, log_ratios=log_ratios, normals=normals, n_safe=n_safe
        )

        for v, which in problems.each(problems.hidden):
            prior, owners = problems.limited(v, which, values), batch[which]
            parts = np.zeros((1, 1), np.intp)
            if len(prior.log_weights) > 1:
                own = uniforms[self._uniform[owners, v]]
                parts = self._choose(drawn, v, owners, which, prior.log_weights, own)
            at = self._normal[owners, v]
            normal, is_fitted = plain[at], (at >= 0) & (at < n_fitted[which])
            if not is_first and is_fitted.any():
                guided = self.guides.proposal(v, owners, values, which, prior, parts)
                mean, deviation = (part[is_fitted] for part in guided)
                normal[is_fitted] = _place(drawn, which[is_fitted], at[is_fitted], mean, deviation)
            values[which, problems.slots[which, v]] = prior.from_normal(normal, parts)
            if v in problems.limits:
                log_weights[which] += prior.log_total
        for _, which, seen, given in (observed := list(problems.children(values))):
            log_weights[which] += given.log_density(seen)
        log_weights -= np.log(n_points)
        if is_first:
            if observed:
                self.guides.find(batch, values, drawn.weights, observed)
            return drawn
        is_used = 1.0 * (np.arange(width) < n_fitted[:, None])
        safe = np.linalg.inv(roots) @ (normals[..., :n_safe] - means)
        log_ratios[:, :n_safe] += (is_used[:, None] @ _log_logistic(safe))[:, 0]
        log_ratios[:, n_safe:] += is_used @ _log_logistic(logistic)
        log_ratios -= np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        log_weights -= np.logaddexp(log_ratios, np.log(_SAFE_SHARE))
        return drawn

    def _sobol(self, n_draws: int, n_points: int) -> Floats:
        """[draw, point], under a random digital shift. No draw depends on how many follow it.

        Each draw has one point in every 1/n. In the middle of those, none is far enough out to
        upset the mean of a heavy tail.
        """
        is_small = n_draws * n_points <= block_size(CELLS_A_POINT)
        digits = (_digits if is_small else _digits.__wrapped__)(n_draws, n_points)
        shifts = np.random.default_rng([self._seed, n_points]).random((n_draws, 1)) * n_points
        offsets = 0.5 if self._is_centred else (shifts % 1).clip(1e-6, 1 - 1e-6)
        return ((digits ^ shifts.astype(np.int64)) + offsets) / n_points

    def _choose(
        self,
        drawn: Sample,
        variable: int,
        owners: np.ndarray,
        which: np.ndarray,
        logs: Floats,
        uniforms: Floats,
    ) -> np.ndarray:
        """The parts of these problems of the batch, from log-weights [part, problem, point]."""
        tilts = self._tilts.setdefault(variable, np.zeros((len(logs), len(self.problems))))
        tilted, is_possible = logs + tilts[:, owners, None], logs > -np.inf
        chances = np.exp(tilted - finite_or_zero(tilted.max(axis=0)))
        even = _SAFE_SHARE / (self._uniform[owners] >= 0).sum(axis=1, keepdims=True)
        chances *= (1 - even) / chances.sum(axis=0)
        chances += is_possible * (even / is_possible.sum(axis=0))
        parts = (chances.cumsum(axis=0)[:-1] <= uniforms).sum(axis=0)
        wanted, offered = (np.take_along_axis(x, parts[None], axis=0)[0] for x in (logs, chances))
        drawn.log_weights[which] += wanted - np.log(offered.clip(min=1e-300))
        drawn.choices.append((variable, which, parts, chances))
        return np.asarray(parts)

    def refit(self, batch: np.ndarray, drawn: Sample, marks: np.ndarray) -> None:
        """Those of the batch that are marked."""
        if not marks.any():
            return
        logs, rank = drawn.log_weights, int(2 * np.sqrt(drawn.weights.shape[1]))
        is_thin = drawn.plain_size < rank / 2
        for v, which, parts, chances in drawn.choices:
            if (is_tilted := drawn.problems.informed[which, v] & (marks & ~is_thin)[which]).any():
                found = shares(parts, drawn.weights[which], len(chances)).T
                odds = found / chances.mean(axis=2).clip(min=1e-12)
                change = np.log(odds + 1 / drawn.plain_size[which].clip(min=1))
                self._tilts[v][:, batch[which]] += change * is_tilted

        if not (width := (n_fitted := self.n_fitted[batch[marks]]).max(initial=0)):
            return
        # Where a few points have all the weight, the best ones count alike, and close in on them.
        is_best = logs > np.partition(logs, -rank, axis=1)[:, [-rank]]
        is_best |= logs == logs.max(axis=1, keepdims=True)
        weights = np.where(is_thin[:, None], is_best, drawn.weights)
        # A heavy tail that the prior's points cover need not widen the proposal.
        own = expit(drawn.log_ratios - np.log(_SAFE_SHARE))
        is_tail = (drawn.weights * own).sum(axis=1, keepdims=True) > 0.5
        weights = (weights * np.where(is_tail, own + 1e-9, 1))[marks]
        is_used, at = np.arange(width) < n_fitted[:, None], batch[marks]
        normals = drawn.normals[marks, :width] * is_used[..., None]
        weights /= weights.sum(axis=1, keepdims=True)
        fitted = _fit(normals, weights, is_used, is_thin[marks], drawn.n_safe)
        self._means[at, :width], self._roots[at, :width, :width] = fitted


@lru_cache
def _digits(n_draws: int, n_points: int) -> np.ndarray:
    points = qmc.Sobol(n_draws, scramble=False).random(n_points)
    # Runs of the sequence are even on their own, so they become the replicates.
    dealt = points.reshape(N_REPLICATES, -1, n_draws).T.reshape(n_draws, n_points)
    return (dealt * n_points).astype(np.int64)


def _place(
    drawn: Sample, which: np.ndarray, draws: np.ndarray, mean: Floats, deviation: Floats
) -> Floats:
    """One normal draw of each of these problems, around its guide's mean but at the safe points."""
    fitted, n_safe = drawn.normals[which, draws], drawn.n_safe
    normal = mean + deviation * fitted
    normal[:, :n_safe] = fitted[:, :n_safe]
    drawn.normals[which, draws, :n_safe] = ((normal - mean) / deviation)[:, :n_safe]
    drawn.log_ratios[which] += normal**2 / 2 + LOG_ROOT_2PI - np.log(deviation)
    return normal


def _fit(
    normals: Floats, weights: Floats, is_used: np.ndarray, is_thin: np.ndarray, n_safe: int
) -> tuple[Floats, Floats]:
    """The weighted mean, and a root of the covariance, in as far as chance cannot explain them.

    Both are measured from those of the proposal's points, where even a thin ridge is round. The
    spread of a thin sample is taken about the old mean, so it grows along the way to far evidence.
    """
    spare, proposed = np.eye(is_used.shape[1]) * ~is_used[..., None], normals[..., n_safe:]
    origin = proposed.mean(axis=2, keepdims=True)
    root = _root((proposed - origin) / np.sqrt(proposed.shape[2]), spare)
    rounded = np.linalg.inv(root) @ (normals - origin)
    mean = rounded @ weights[..., None]
    centred = rounded - mean * ~is_thin[:, None, None]
    variances, axes = np.linalg.eigh((centred * weights[:, None]) @ centred.swapaxes(1, 2) + spare)
    size = plain_size(weights)[:, None]
    logs = np.log(variances.clip(min=weights.shape[1] ** -2.0))
    noise = 2 * np.sqrt(is_used.sum(axis=1, keepdims=True) / size)  # after Marchenko and Pastur
    variances = np.exp(logs - logs.clip(-noise, noise))[..., None]
    steps = axes.swapaxes(1, 2) @ mean
    steps *= steps**2 / (steps**2 + variances / size[..., None])
    axes = root @ axes
    return origin + axes @ steps, _root(axes * np.sqrt(variances).swapaxes(1, 2), 0)


def _root(columns: Floats, spare: Floats | float) -> Floats:
    """The Cholesky factor of their products, which stays sound where they are nearly dependent."""
    products = columns @ columns.swapaxes(1, 2) + spare
    jitter = np.eye(columns.shape[1]) * (1e-14 * products + 1e-30)
    return np.asarray(np.linalg.cholesky(products + jitter))


def _log_logistic(values: Floats) -> Floats:
    distances = np.abs(values) / _LOGISTIC_SCALE
    return -distances - 2 * np.log1p(np.exp(-distances)) - np.log(_LOGISTIC_SCALE)
