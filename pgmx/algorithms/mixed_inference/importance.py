"""Adaptive importance sampling of any problems.

The first round draws from the prior. Then the normal draws that the evidence bears on come from one
correlated, heavy-tailed distribution, and each choice of a part is tilted, as in AIS-BN (Cheng and
Druzdzel 2000). Both are refitted to each problem's weighted sample until it is precise enough.

A number with a tight child is drawn around its `guides`, and the proposal is fitted to the rest.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit, ndtri

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import finite_or_zero
from pgmx.algorithms.local_models.regressions import LOG_ROOT_2PI
from pgmx.algorithms.mixed_inference.guides import Guides
from pgmx.algorithms.mixed_inference.limits import Limited
from pgmx.algorithms.mixed_inference.paths import (
    Draws,
    follow,
    power_of_two,
    replicated_size,
    sobol,
)
from pgmx.algorithms.mixed_inference.points import THIN_SIZE, Points, Solutions, normalised, shares
from pgmx.algorithms.mixed_inference.problems import Family, Problems
from pgmx.algorithms.mixed_inference.tempering import temper
from pgmx.algorithms.protocols import Floats

# The first round: fewer points are quicker, but fit the next proposal worse.
_FEWEST_POINTS, _PILOT_POINTS, _POINTS_A_DRAW = 64, 256, 16
# The limits on one problem's work and memory. Its sample is then left smaller, and says so.
_MOST_POINTS_A_SAMPLE, _MOST_CELLS, _MOST_ROUNDS = 16, 1 << 24, 8
_POINTS_A_PEAK = 4  # for each of its widths in the prior, so that none is missed
# Fits to a sample's best points alone. Each favours the leading peak, so more would lose others.
_MOST_LEAPS = 2
# With a smaller effective share of its points, a proposal is refitted before many more are drawn.
_GOOD_SHARE = 0.2
# To bound the weights, this share of the points comes from the prior, and of the choices evenly.
_SAFE_SHARE = 1 / 8
_LOGISTIC_SCALE = 0.6  # at which it follows a standard normal best


@dataclass(eq=False)
class _Round:
    """Arrays are [problem, ..., point], for a batch of problems."""

    values: Floats
    log_weights: Floats
    normals: Floats  # the fitted draws, measured from their guides
    own_shares: Floats | float  # of each point's density, that the fitted proposal gave
    choices: list[tuple[int, np.ndarray, np.ndarray, Floats]]  # variable, problems, parts, chances
    families: list[Family]

    def __post_init__(self) -> None:
        self.weights = normalised(self.log_weights)
        self.plain_size = _plain_size(self.weights)


@dataclass
class Sampler:
    """Even points are worth more than their weights tell: up to `most_gain` times, if measured."""

    problems: Problems
    is_asked: np.ndarray
    n_samples: int
    most_gain: float
    seed: int

    def __post_init__(self) -> None:
        self.problems = _with_lone_children(self.problems)
        self.draws, n = Draws.of(self.problems), len(self.problems)
        width = self.draws.n_fitted.max()
        self.means, self.roots = np.zeros((n, width, 1)), np.tile(np.eye(width), (n, 1, 1))
        self.guides, (self.least, self.n_leaps) = Guides(self.problems), np.zeros((2, n))
        most = _MOST_POINTS_A_SAMPLE * max(self.n_samples, _FEWEST_POINTS)
        self.most = power_of_two(
            np.minimum(most, _MOST_CELLS / 2 / self.problems.hidden.sum(axis=1))
        )
        self.tilts: dict[int, Floats] = {}  # [part, problem]

    def run(self) -> Solutions:
        problems, is_thin = self.problems, np.zeros(len(self.problems), bool)
        enough = min(max(THIN_SIZE, self.n_samples / 4), self.n_samples, _PILOT_POINTS)
        first = np.maximum(_POINTS_A_DRAW * self.draws.n_fitted, _FEWEST_POINTS)
        first = first.clip(min=min(self.n_samples / 4, _PILOT_POINTS))
        first = np.where(self.draws.n_informed > 0, first, first.clip(min=self.n_samples / 2))
        counts = np.minimum(power_of_two(first), self.most)
        # Like problems stand together, so that their batches waste few slots.
        waiting = np.lexsort((*problems.hidden.T, self.draws.n_fitted))
        for n_rounds in range(1, _MOST_ROUNDS + 1):
            asked = counts[waiting]
            for n_points in np.unique(asked).tolist():
                for batch in problems.batches(n_points, waiting[asked == n_points]):
                    check_time()
                    drawn, size, counts[batch] = self._round(batch, n_points, n_rounds)
                    is_over = counts[batch] == 0
                    # No particle could start from a sample without any weight.
                    is_thin[batch] = is_over & (size > 0) & (size < enough)
                    if (done := is_over & ~is_thin[batch]).any():
                        found = drawn.values[done], drawn.log_weights[done], size[done]
                        yield batch[done], Points(problems.take(batch[done]), *found)
            waiting = waiting[counts[waiting] > 0]
        rest = np.flatnonzero(is_thin)
        for which, points in temper(
            problems.take(rest), self.is_asked, enough, self.most[rest], self.seed
        ):
            yield rest[which], points

    def _round(
        self, batch: np.ndarray, n_points: int, n_rounds: int
    ) -> tuple[_Round, Floats, Floats]:
        """A sample, its effective sizes, and how many points each problem draws next, if any."""
        problems, most = self.problems.take(batch), self.most[batch]
        drawn = self._draw(problems, batch, n_points, is_first=n_rounds == 1)
        size, is_led = self._effective_size(problems, drawn), np.zeros(len(batch), bool)
        if n_rounds == 1:
            tightness = self.guides.survey(batch, drawn.values, drawn.weights, drawn.families)
            self.least[batch] = np.minimum(_POINTS_A_PEAK * tightness, most)
            is_led = (self.guides.children[batch] >= 0).any(axis=1)
        goes_on = (size < self.n_samples) | (n_points < self.least[batch])
        goes_on &= (n_rounds < _MOST_ROUNDS) & ((n_points < most) | (n_rounds <= 2))
        if (marks := goes_on & ~is_led).any():
            self._refit(problems, batch, drawn, marks)
        # Many more points are worth drawing only from a proposal that has settled.
        is_settled = drawn.plain_size > _GOOD_SHARE * n_points
        growth = np.where(is_settled, self.n_samples / size.clip(min=1) / 2, 1).clip(min=2)
        counts = np.minimum(power_of_two(growth * n_points), most) * goes_on
        return drawn, size, np.where(is_led, n_points, counts)

    def _effective_size(self, problems: Problems, drawn: _Round) -> Floats:
        plain = drawn.plain_size
        is_near = plain * self.most_gain >= self.n_samples
        if self.most_gain == 1 or not is_near.any():
            return plain
        measured = replicated_size(problems, self.is_asked, drawn.values, drawn.weights)
        return np.where(is_near, measured.clip(plain, self.most_gain * plain), plain)

    def _draw(self, problems: Problems, batch: np.ndarray, n_points: int, is_first: bool) -> _Round:
        """After the first round, the prior's points come on top of `n_points`, and before them."""
        draws = self.draws.take(batch)
        evenly = partial(sobol, draws.width, seed=self.seed, is_centred=self.most_gain > 1)
        uniforms, width = evenly(n_points), draws.n_fitted.max()
        if n_safe := 0 if is_first else int(_SAFE_SHARE * n_points):
            uniforms = np.hstack([evenly(n_safe), uniforms])
        plain, log_weights = ndtri(uniforms), np.zeros((len(batch), uniforms.shape[1]))
        normals, choices = np.tile(plain[:width], (len(batch), 1, 1)), []
        means, roots = self.means[batch, :width], self.roots[batch, :width, :width]
        if not is_first:
            wide = _LOGISTIC_SCALE * logit(uniforms[:width, n_safe:])
            normals[..., n_safe:] = means + roots @ wide
        log_ratios = np.zeros_like(log_weights)  # of the fitted proposal over the prior
        even = _SAFE_SHARE / (draws.uniform >= 0).sum(axis=1, keepdims=True).clip(min=1)

        def draw(v: int, which: np.ndarray, prior: Limited, values: Floats) -> np.ndarray:
            parts = np.zeros((1, 1), np.intp)
            if len(logs := prior.log_weights) > 1:
                tilts = self.tilts.setdefault(v, np.zeros((len(logs), len(self.problems))))
                chances = _chances(logs, tilts[:, batch[which], None], even[which])
                parts = _choose(chances, uniforms[draws.uniform[which, v]])
                prior_logs, own = (
                    np.take_along_axis(x, parts[None], 0)[0] for x in (logs, chances)
                )
                log_weights[which] += prior_logs - np.log(own.clip(min=1e-300))
                choices.append((v, which, parts, chances))
            if not problems.models[v].regressions:
                return problems.models[v].constants[parts]
            at = draws.normal[which, v]
            normal, is_fitted = plain[at], at < draws.n_fitted[which]
            if not is_first and is_fitted.any():
                own, at = which[is_fitted], at[is_fitted]
                fitted = normals[own, at]
                if (self.guides.children[batch[own], v] >= 0).any():
                    led = self.guides.lead(v, batch[which], values[which], prior, parts)
                    mean, deviation = (part[is_fitted] for part in led)
                    normals[own, at, :n_safe] = ((fitted - mean) / deviation)[:, :n_safe]
                    fitted[:, n_safe:] = (mean + deviation * fitted)[:, n_safe:]
                    log_ratios[own] -= np.log(deviation)
                normal[is_fitted] = fitted
                log_ratios[own] += fitted**2 / 2 + LOG_ROOT_2PI
            return prior.from_normal(normal, parts)

        values, log_likelihoods, families = follow(problems, uniforms.shape[1], draw)
        log_weights += log_likelihoods - np.log(n_points)
        if is_first:
            return _Round(values, log_weights, normals, 1.0, choices, families)
        is_used = 1.0 * (np.arange(width) < draws.n_fitted[:, None])
        safe = np.linalg.inv(roots) @ (normals[..., :n_safe] - means)
        log_ratios[:, :n_safe] += (is_used[:, None] @ _log_logistic(safe))[:, 0]
        log_ratios[:, n_safe:] += is_used @ _log_logistic(wide)
        log_ratios -= np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        ratios = np.exp(log_ratios.clip(max=700))
        log_weights -= np.log(ratios + _SAFE_SHARE) + (log_ratios - 700).clip(min=0)
        return _Round(values, log_weights, normals, ratios / (ratios + _SAFE_SHARE), choices, [])

    def _refit(
        self, problems: Problems, batch: np.ndarray, drawn: _Round, marks: np.ndarray
    ) -> None:
        # Where a few points have all the weight, the best ones count alike, and close in on them.
        logs, rank = drawn.log_weights, int(2 * np.sqrt(drawn.weights.shape[1]))
        is_best = logs > np.partition(logs, -rank, axis=1)[:, [-rank]]
        is_best |= logs == logs.max(axis=1, keepdims=True)
        is_thin = drawn.plain_size < rank / 2
        self.n_leaps[batch] += is_thin & marks
        marks = marks & ~(is_thin & (self.n_leaps[batch] > _MOST_LEAPS))
        weights = np.where(
            is_thin[:, None], is_best / is_best.sum(axis=1, keepdims=True), drawn.weights
        )
        size = _plain_size(weights)
        for v, which, parts, chances in drawn.choices:
            if (is_informed := problems.informed[which, v] & (marks & ~is_thin)[which]).any():
                found = shares(parts, weights[which], len(chances)).T
                change = np.log(found / chances.mean(axis=2).clip(min=1e-12) + 1 / size[which])
                self.tilts[v][:, batch[which]] += change * is_informed
        if width := (n_fitted := self.draws.n_fitted[batch[marks]]).max(initial=0):
            # What the prior's points cover, such as a heavy tail, need not widen the proposal.
            is_tail = (drawn.weights * drawn.own_shares).sum(axis=1, keepdims=True) > 0.5
            weights = (weights * np.where(is_tail, drawn.own_shares + 1e-9, 1))[marks]
            is_used, at = np.arange(width) < n_fitted[:, None], batch[marks]
            normals = drawn.normals[marks, :width] * is_used[..., None]
            found = _fit(normals, weights / weights.sum(axis=1, keepdims=True), is_used)
            self.means[at, :width], self.roots[at, :width, :width] = found


def _plain_size(weights: Floats) -> Floats:
    """The effective size, as the weights alone tell it (Kish 1965)."""
    return weights.sum(axis=1) / np.einsum("pk,pk->p", weights, weights).clip(min=1e-300)


def _fit(normals: Floats, weights: Floats, is_used: np.ndarray) -> tuple[Floats, Floats]:
    """The weighted mean, and a root of the covariance, in as far as chance cannot explain them.

    Both are measured from those of the proposal's points, where even a thin ridge is round.
    """
    spare = np.eye(is_used.shape[1]) * ~is_used[..., None]
    proposed = normals[..., int(_SAFE_SHARE * normals.shape[2]) :]
    origin = proposed.mean(axis=2, keepdims=True)
    root = _root((proposed - origin) / np.sqrt(proposed.shape[2]), spare)
    rounded = np.linalg.inv(root) @ (normals - origin)
    mean = rounded @ weights[..., None]
    centred = rounded - mean
    variances, axes = np.linalg.eigh((centred * weights[:, None]) @ centred.swapaxes(1, 2) + spare)
    size = _plain_size(weights)[:, None]
    logs = np.log(variances.clip(min=weights.shape[1] ** -2.0))
    noise = 2 * np.sqrt(is_used.sum(axis=1, keepdims=True) / size)  # after Marchenko and Pastur
    variances = np.exp(logs - logs.clip(-noise, noise))[..., None]
    steps = axes.swapaxes(1, 2) @ mean
    steps *= steps**2 / (steps**2 + variances / size[..., None])
    axes = root @ axes
    return origin + axes @ steps, _root(axes * np.sqrt(variances).swapaxes(1, 2), 0 * spare)


def _root(columns: Floats, spare: Floats) -> Floats:
    """The Cholesky factor of their products, which stays sound where they are nearly dependent."""
    products = columns @ columns.swapaxes(1, 2) + spare
    return np.asarray(
        np.linalg.cholesky(products + np.eye(len(spare.T)) * (1e-14 * products + 1e-30))
    )


def _with_lone_children(problems: Problems) -> Problems:
    """A child whose only hidden parent has states is worked out once for each, as a limit."""
    counted, limits = problems.counted.copy(), dict(problems.limits)
    for child in problems.among(counted):
        parents = list(problems.models[child].parents)
        is_lone = counted[:, child] & (problems.hidden[:, parents].sum(axis=1) == 1)
        for v in (parent for parent in parents if problems.sizes[parent]):
            size, own = problems.sizes[v], np.flatnonzero(is_lone & problems.hidden[:, v])
            states = np.broadcast_to(np.arange(size), (*problems.members.shape, size))
            if len(own):
                limits[v] = limits.get(v, 0) + np.zeros((len(problems), size))
            for which in problems.batches(size, own):
                seen = problems.typed(child, problems.values[which, child, None])
                limits[v][which] += problems.given(child, which, states).log_density(seen)
            counted[own, child] = False
    return replace(problems, counted=counted, limits=limits)


def _chances(log_weights: Floats, tilts: Floats, even: Floats) -> Floats:
    """[part, problem, point]: the tilted weights, with a share spread over all that can occur."""
    tilted, is_possible = log_weights + tilts, log_weights > -np.inf
    chances = np.exp(tilted - finite_or_zero(tilted.max(axis=0)))
    return chances * ((1 - even) / chances.sum(axis=0)) + is_possible * (even / is_possible.sum(0))


def _choose(chances: Floats, uniforms: Floats) -> np.ndarray:
    parts, below = np.zeros(uniforms.shape, np.intp), np.zeros(())
    for own in chances[:-1]:
        below = below + own
        parts += below <= uniforms
    return parts


def _log_logistic(values: Floats) -> Floats:
    distances = np.abs(values) / _LOGISTIC_SCALE
    return -distances - 2 * np.log1p(np.exp(-distances)) - np.log(_LOGISTIC_SCALE)
