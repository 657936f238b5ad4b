"""Lead a hidden number to where a child that follows it tightly puts it.

Such a child leaves a thin, curved ridge in the posterior. Draws seldom hit it, and if the child's
noise has heavy tails, those that miss do not even tell where it is. But the child's residual does.
So for each point, the secant method finds the value that leaves no residual, given the parents that
are drawn so far, and with the later ones at typical values.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pgmx.algorithms.local_models.distributions import Given
from pgmx.algorithms.mixed_inference.limits import Limited
from pgmx.algorithms.mixed_inference.problems import Family, Problems
from pgmx.algorithms.protocols import Floats

# A link is tight if the parent moves the child by this many of its spreads. With fewer, a fitted
# proposal finds the posterior in one round, which is quicker than solving at each point.
_TIGHT = 4
_N_SECANTS = 3  # each nearly squares the error
_REACH = 8  # standard deviations: a number is not led farther


class Guides:
    """Arrays are [problem, variable]."""

    def __init__(self, problems: Problems):
        self.problems, shape = problems, problems.hidden.shape
        self.children, self.parts = np.full(shape, -1), np.zeros(shape, int)
        # Where a solution starts, the error's slope, and the variance that later parents add.
        self.starts, self.slopes, self.variances, self._tightness = np.zeros((4, *shape))
        self.typical = problems.values.copy()

    def survey(
        self, batch: np.ndarray, values: Floats, weights: Floats, families: Sequence[Family]
    ) -> Floats:
        """From a sample of the prior. Gives the tightness of each problem's worst link with several
        solutions, which no guide can serve."""
        problems, unserved = self.problems.take(batch), np.zeros(len(batch))
        best = values[np.arange(len(batch)), :, weights.argmax(axis=1)]
        means = (values @ weights[..., None])[..., 0]
        typical = np.where((problems.sizes[problems.members] > 0) | np.isnan(means), best, means)
        rows, variables = np.nonzero(problems.hidden)
        self.typical[batch[rows], variables] = typical[rows, problems.slots[rows, variables]]
        for child, which, seen, given in families:
            is_rest = (seen != given.model.constants).all(axis=1)
            for part in range(len(given.conditionals)):
                errors, spreads = _errors(given, part, seen)
                is_tight = errors.std(axis=1) > _TIGHT * np.median(spreads, axis=1)
                if len(own := which[is_rest & is_tight]):
                    found = self._survey_child(child, part, batch[own], values[own])
                    unserved[own] = np.maximum(unserved[own], found)
        return unserved

    def _survey_child(self, child: int, part: int, which: np.ndarray, values: Floats) -> Floats:
        """Move each hidden parent alone, the last first."""
        problems, parents = self.problems, self.problems.models[child].parents
        variances, unserved = np.zeros((2, len(which)))  # that the later parents add
        for v in (v for v in problems.order[::-1].tolist() if v in parents):
            if not len(own := np.flatnonzero(problems.hidden[which, v])):
                continue
            at = which[own]
            tried = np.sort(values[own, problems.slots[at, v]], axis=1)
            tried = np.where(np.isnan(tried), tried[:, :1], tried)
            profile, spreads = self._errors(child, part, at, {v: tried})
            later, nearest = variances[own], (np.arange(len(at)), np.abs(profile).argmin(axis=1))
            variances[own] += profile.var(axis=1)
            if problems.sizes[v]:
                continue
            tightness = profile.std(axis=1) / np.sqrt(later + spreads[nearest] ** 2)
            is_lone = np.diff(profile > 0).sum(axis=1) <= 1
            unserved[own] = np.maximum(unserved[own], tightness * ~is_lone)
            is_led = is_lone & (tightness > self._tightness[at, v].clip(min=_TIGHT))
            if problems.models[v].regressions and is_led.any():
                self.starts[at[is_led], v] = tried[nearest][is_led]
                tried, profile, at = tried[is_led], profile[is_led], (at[is_led], v)
                self.children[at], self.parts[at] = child, part
                self.variances[at], self._tightness[at] = later[is_led], tightness[is_led]
                centred = tried - tried.mean(axis=1, keepdims=True)
                self.slopes[at] = (centred * profile).sum(axis=1) / (centred**2).sum(axis=1)
        return unserved

    def lead(
        self, variable: int, which: np.ndarray, points: Floats, prior: Limited, parts: np.ndarray
    ) -> tuple[Floats, Floats]:
        """The mean and the deviation [problem, point] of its normal draw, given its guide.

        `points` are those of these problems. Without a guide, they are 0 and 1.
        """
        roots, widths = np.zeros((2, len(which), points.shape[2]))
        children, own_parts = self.children[which, variable], self.parts[which, variable]
        for child, part in set(zip(children.tolist(), own_parts.tolist(), strict=True)) - {(-1, 0)}:
            own = (children == child) & (own_parts == part)
            roots[own], widths[own] = self._solve(variable, child, part, which[own], points[own])
        widths += self.problems.models[variable].step / 2
        low, high = (
            prior.to_normal(roots + side * widths, parts).clip(-_REACH, _REACH) for side in (-1, 1)
        )
        is_led = (children[:, None] >= 0) & (low < high)
        variances = np.where(is_led, (high - low) ** 2 / 4, 1)
        means = np.where(is_led, (low + high) / 2 / (1 + variances), 0)
        return means, np.where(is_led, np.sqrt(variances / (1 + variances)), 1)

    def _solve(
        self, variable: int, child: int, part: int, which: np.ndarray, points: Floats
    ) -> tuple[Floats, Floats]:
        """The value that leaves no residual, and the change in it that the noise is worth."""
        problems, ranks = self.problems.take(which), self.problems.order.argsort()
        earlier = (p for p in problems.models[child].parents if ranks[p] < ranks[variable])
        drawn = {p: problems.read(p, np.arange(len(which)), points) for p in earlier}
        root, first = (own[which, variable, None] for own in (self.starts, self.slopes))
        slope, step, before = first, None, None
        for _ in range(_N_SECANTS):
            errors, spreads = self._errors(child, part, which, {**drawn, variable: root})
            if step is not None:
                with np.errstate(divide="ignore", invalid="ignore"):
                    secant = (errors - before) / step
                # Once it is within the noise, or off the curve, the last slope is the better one.
                is_sound = (np.abs(before) > spreads) & (secant / first > 1 / _REACH**2)
                slope = np.where(is_sound, secant, slope)
            step, before = -errors / slope, errors
            root = root + step
        return root, np.sqrt(self.variances[which, variable, None] + spreads**2) / np.abs(slope)

    def _errors(
        self, child: int, part: int, which: np.ndarray, moved: Mapping[int, Floats]
    ) -> Sequence[Floats]:
        """With the parents that are not moved at their typical values."""
        parents = self.problems.models[child].parents
        values = {p: moved.get(p, self.typical[which, p, None]) for p in parents}
        seen = self.typical[which, child, None]
        found = _errors(self.problems.under(child, values), part, seen)
        return np.broadcast_arrays(*found, *moved.values())[:2]


def _errors(given: Given, part: int, values: Floats) -> tuple[Floats, Floats]:
    """How far the values are from a regression's location, and its spread, on its own scale."""
    own = given.conditionals[part]
    errors = own.regression.scale(own.relative(values)) - own.location
    return errors.clip(-1e100, 1e100), np.exp(own.log_spread)
