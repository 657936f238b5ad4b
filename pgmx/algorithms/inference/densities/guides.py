"""Guide the draws of a hidden number by a child that is nearly a function of it.

Such a child leaves a thin, curved ridge in the posterior. Draws seldom hit it, and if the child's
noise has heavy tails, those that miss do not even tell where it is. But the child's residual does.
So for each point, the secant method finds the value that leaves no residual, given the parents that
are drawn so far, and with the later ones at typical values. A hidden number that is pinned down so
guides its own parents in turn, and leaves its other children free to guide theirs.

A later parent with several states or parts makes a ridge for each, and a guide would find only one.
The sampler is told to stratify by such parents.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pgmx.algorithms.inference.densities.limits import Limited
from pgmx.algorithms.inference.densities.problems import REACH, ObservedChild, Problems
from pgmx.algorithms.local_models.regressions import Conditional
from pgmx.algorithms.protocols import Floats

# A link is tight if the parent moves the child by this many of its spreads. With fewer, a fitted
# proposal finds the posterior in one round, which is quicker than solving at each point.
_TIGHT = 4
_N_SECANTS = 3  # each nearly squares the error


class Guides:
    """Arrays are [problem, variable]. `children` holds each number's guide, or -1."""

    def __init__(self, problems: Problems):
        self.problems, shape = problems, problems.hidden.shape
        self.children, self.parts = np.full(shape, -1), np.zeros(shape, int)
        # Where the secant method starts, the error's slope there, and two measures of the link.
        self.starts, self.slopes, self._tightness, self._merits = np.zeros((4, *shape))
        # What the child's later and earlier parents add to the variance of its error.
        self.later, self._earlier = np.zeros((2, *shape))
        self.typical = problems.values.copy()
        self.to_stratify = np.zeros(shape, bool)
        self._is_ambiguous = np.zeros(shape, bool)  # the parts of a mixture have different roots

    def find(
        self, batch: np.ndarray, values: Floats, weights: Floats, observed: Sequence[ObservedChild]
    ) -> None:
        """Find the guides from a sample of the prior."""
        problems = self.problems.take(batch)
        best = values[np.arange(len(batch)), :, weights.argmax(axis=1)]
        means = (values @ weights[..., None])[..., 0]
        typical = np.where((problems.sizes[problems.members] > 0) | np.isnan(means), best, means)
        rows, variables = np.nonzero(problems.hidden)
        self.typical[batch[rows], variables] = typical[rows, problems.slots[rows, variables]]
        links, values = [], values.copy()
        for child, which, seen, given in observed:
            is_off_mass = (seen != given.model.constants).all(axis=1)
            for part, conditional in enumerate(given.conditionals):
                errors, spreads = _errors(conditional, seen)
                is_tight = errors.std(axis=1) > _TIGHT * spreads.min(axis=1)
                if len(own := which[is_off_mass & is_tight]):
                    self._examine(child, part, batch[own], values[own], 0)
                    links.append((child, part, own))
        for v in problems.among(problems.numbers)[::-1]:
            self.children[self._is_ambiguous[:, v], v] = -1
            if not len(own := np.flatnonzero(self.children[batch, v] >= 0)):
                continue
            roots, widths = self._solve(v, batch[own], None)
            self.typical[batch[own], v] = roots[:, 0]
            for part in range(len(problems.models[v].regressions)):
                ends, _ = self._errors(v, part, batch[own], {v: roots + widths * [-1, 1]})
                self._examine(v, part, batch[own], values[own], ends.var(axis=1))
            # Its other children now see it as pinned, and may guide their earlier parents.
            signs = np.resize([-1, 1], values.shape[2])
            values[own, problems.slots[own, v]] = roots + widths * signs
            for child, part, which in links:
                guide = self.children[batch[which], v]
                own = which[(guide >= 0) & (guide != child)]
                if len(own) and v in problems.models[child].parents:
                    self._examine(child, part, batch[own], values[own], 0)

    def _examine(
        self, child: int, part: int, which: np.ndarray, values: Floats, variance: Floats | float
    ) -> None:
        """Let the child guide the parents that move it much more than the later ones do.

        `variance` is that of its own value, on its regression's scale.
        """
        problems = self.problems.take(which)
        parents = [
            v for v in problems.among(problems.hidden) if v in problems.models[child].parents
        ]
        drawn = {v: problems.read(v, np.arange(len(which)), values) for v in parents}
        # The errors as one parent after another leaves its typical value.
        moved = ({v: drawn[v] for v in parents[:n]} for n in range(len(parents) + 1))
        stages, noises = zip(*(self._errors(child, part, which, own) for own in moved), strict=True)
        # A thin sample's typical values may lie outside the data, where the spread is far wider.
        usual_spread = np.median(noises[-1], axis=1)
        follows_tight = np.zeros(len(which), bool)  # whether an earlier parent is a tight number
        for v, before, after in zip(parents, stages, stages[1:], strict=False):
            if not problems.models[v].regressions:
                if (is_late := follows_tight & problems.has_choice[:, v]).any():
                    states = np.tile(problems.models[v].constants, (len(which), 1))
                    shift = np.ptp(self._errors(child, part, which, {v: states})[0], axis=1)
                    is_apart = shift > _TIGHT * np.sqrt(variance + usual_spread**2)
                    self.to_stratify[which, v] |= is_late & is_apart
                continue
            tried = np.sort(drawn[v], axis=1)
            tried = np.where(np.isnan(tried), tried[:, :1], tried)
            profile, spreads = self._errors(child, part, which, {v: tried})
            nearest = np.arange(len(which)), np.abs(profile).argmin(axis=1)
            spread = np.minimum(spreads[nearest], usual_spread)
            effect, later = (
                (after - before).std(axis=1),
                variance + (stages[-1] - after).var(axis=1),
            )
            tightness = effect / np.sqrt(later + spread**2)
            is_tight = effect > _TIGHT * np.sqrt(variance + spread**2)
            self.to_stratify[which, v] |= follows_tight & is_tight & problems.has_choice[:, v]
            follows_tight |= is_tight
            # The solution must be the only one, wherever the earlier parents shift the profile.
            levels = (stages[0] - before[:, :: max(before.shape[1] // 16, 1)])[..., None]
            is_unique = (np.diff(profile[:, None] > levels).sum(axis=2) > 1).mean(axis=1) < 0.1
            starts, deviations = tried[nearest], tried.std(axis=1).clip(min=1e-100)
            # Nor may another part of the child have one, farther off than the looser part is wide.
            looser = np.minimum(tightness, self._tightness[which, v]).clip(max=tried.shape[1] / 2)
            is_apart = np.abs(starts - self.starts[which, v]) * looser > _TIGHT * deviations
            is_ambiguous = (
                (self.children[which, v] == child) & is_apart & np.diff(profile > 0).any(1)
            )
            self._is_ambiguous[which, v] |= is_ambiguous & (looser > _TIGHT)

            # Of several tight children, the best is one that needs no earlier parent to pin it.
            earlier = before.var(axis=1)
            merit = np.sqrt(tightness * effect / np.sqrt(earlier + later + spread**2))
            is_guided = is_unique & (tightness > _TIGHT) & (merit > self._merits[which, v])
            slopes = np.copysign(effect, profile[:, -1] - profile[:, 0]) / deviations
            at = which[is_guided], v
            self.children[at], self.parts[at], self._tightness[at] = (
                child,
                part,
                tightness[is_guided],
            )
            self.starts[at], self.slopes[at] = starts[is_guided], slopes[is_guided]
            self.later[at], self._earlier[at] = later[is_guided], earlier[is_guided]
            self._merits[at] = merit[is_guided]

    def proposal(
        self,
        variable: int,
        which: np.ndarray,
        points: Floats,
        places: np.ndarray,
        prior: Limited,
        parts: np.ndarray,
    ) -> tuple[Floats, Floats]:
        """The mean and the deviation [problem, point] of its normal draw, given its guide.

        These problems have their `points` at these `places`. Without a guide, it is 0 and 1.
        """
        if (self.children[which, variable] < 0).all():
            return np.zeros((len(which), 1)), np.ones((len(which), 1))
        roots, widths = self._solve(variable, which, points[places])
        widths += self.problems.models[variable].step / 2
        low, high = (
            prior.to_normal(roots + side * widths, parts).clip(-REACH, REACH) for side in (-1, 1)
        )
        is_guided = (self.children[which, variable, None] >= 0) & (low < high)
        variances = np.where(is_guided, (high - low) ** 2 / 4, 1)
        means = np.where(is_guided, (low + high) / 2 / (1 + variances), 0)
        return means, np.where(is_guided, np.sqrt(variances / (1 + variances)), 1)

    def _solve(self, variable: int, which: np.ndarray, points: Floats | None) -> Floats:
        """The value that leaves no error, and the change in it that the noise is worth.

        Without `points`, the earlier parents count as noise too.
        """
        found = np.zeros((2, len(which), 1 if points is None else points.shape[2]))
        guides = np.column_stack([self.children[which, variable], self.parts[which, variable]])
        ranks = self.problems.order.argsort()
        for child, part in set(map(tuple, guides[guides[:, 0] >= 0].tolist())):
            own = np.flatnonzero((guides == (child, part)).all(axis=1))
            at, drawn = (which[own], variable, None), {}
            if points is not None:
                problems, parents = self.problems.take(which), self.problems.models[child].parents
                drawn = {
                    p: problems.read(p, own, points) for p in parents if ranks[p] < ranks[variable]
                }
            root, slope, step, before = self.starts[at], self.slopes[at], np.ones(1), np.zeros(1)
            for _ in range(_N_SECANTS):
                errors, spreads = self._errors(child, part, which[own], {**drawn, variable: root})
                secant = (errors - before) / np.where(step == 0, 1, step)
                # Once within the noise, or on a level stretch, the last slope is the better one.
                is_usable = (np.abs(before) > spreads) & (np.abs(secant / slope) > 1 / REACH**2)
                slope = np.where(is_usable, secant, slope)
                step, before = -errors / slope, errors
                root = root + step
            variances = spreads**2 + self.later[at] + self._earlier[at] * (points is None)
            found[0, own], found[1, own] = root, np.sqrt(variances) / np.abs(slope)
        return found

    def _errors(
        self, child: int, part: int, which: np.ndarray, moved: Mapping[int, Floats]
    ) -> Sequence[Floats]:
        """With the variables that are not moved at their typical values."""
        model = self.problems.models[child]
        values = {p: moved.get(p, self.typical[which, p, None]) for p in model.parents}
        conditional = model.regressions[part].given(self.problems.columns(values), 2)
        found = _errors(conditional, moved.get(child, self.typical[which, child, None]))
        return np.broadcast_arrays(*found, *moved.values())[:2]


def _errors(own: Conditional, values: Floats) -> tuple[Floats, Floats]:
    """How far the values are from a regression's location, and its spread, on its own scale."""
    errors = own.regression.scale(own.relative(values)) - own.location
    return errors.clip(-1e100, 1e100), np.exp(own.log_spread)
