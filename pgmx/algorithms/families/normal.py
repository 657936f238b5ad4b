"""A normal regression of a number's location and spread, on a scale that the data choose.

Every scale is judged by the likelihood of the same values, in their own units. That includes a
ratio to a parent that bounds the child, or a difference. Where the residuals are not normal, their
own distribution takes its place.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.linear import straight
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Term
from pgmx.algorithms.local_models.regressions import Anchor, Conditional, Regression, Support, Warp
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.extrapolation import extrapolated
from pgmx.algorithms.regression.gains import normal_gains
from pgmx.algorithms.regression.location_scale import (
    GAUSSIAN_MARGIN,
    PARAMETER_COST,
    LocationScale,
    Progress,
)
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.relations import anchors
from pgmx.algorithms.regression.scales import heaps, respaced, scale_names, scale_of
from pgmx.algorithms.regression.selection import FLAT, INTERCEPT, Form, select, strongest
from pgmx.algorithms.regression.stepwise import Stepwise
from pgmx.algorithms.regression.terms import candidate_terms, main_terms, single_terms
from pgmx.algorithms.regression.variables import Variable

_BASE = Form((INTERCEPT,), (FLAT,))
_SPREAD_COST = 3  # nats, of a term of the spread
# Slopes are shrunk if there are fewer rows than this for each, or a worse condition number.
_ROWS_A_SLOPE, _COLLINEAR = 5, 1e7
# Rounds of the alternating fit. More take longer, and move it little.
_TRIAL_STEPS, _FINAL_STEPS = 2, 2
# Terms are chosen again while the logs of the rows' precisions move by more than this.
_MOST_SELECTIONS, _SETTLED = 2, 0.5
# Scales are compared on at least this many rows, if there are more: enough to tell those apart
# that differ by a hundredth of a nat for each.
_TRIAL_ROWS = 700
# A bound is real if so many rows would otherwise have passed it. Zero is the likelier beforehand.
_ROWS_PAST_A_BOUND, _ROWS_PAST_ZERO = 3, 0.001
_NO_STEP = 1e-9
# Past the data, the chance of a residual falls as a power of its size: steeply up to the first of
# these multiples, so that simulated rows look real, and slowly from there.
_TAIL_KNOTS = np.array([1.35, 2.2, 5, 12, 40, 200, 2e3, 5e4, 3e6])
_TAIL_LOGS = -13 * np.log(_TAIL_KNOTS[0]) - 5 * np.log(_TAIL_KNOTS / _TAIL_KNOTS[0])


class Scale(NamedTuple):
    name: str
    anchor: Anchor | None = None
    is_heaped: bool = False


class RegressionForm(NamedTuple):
    scale: Scale
    location: Form
    spread: Form
    progress: Progress | None = None
    """Where its fit starts. A draft has none."""


class Normal(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is not None and not (child.support.is_discrete or len(child.masses))

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        return normal_gains(search, parents)

    def draft(self, rows: Rows) -> Proposal:
        """On the scale on which the child alone is nearest to normal."""
        scale = Scale("normal scores" if rows.marginal.is_skewed() else "linear")
        location = _additive(rows, _required(rows))
        return Proposal(RegressionForm(scale, location, _BASE), -math.inf)

    def choose(self, rows: Rows) -> Proposal:
        return rows.once(best_regression)[0]

    def fit(self, rows: Rows, form: RegressionForm) -> LocalModel:
        (scale, location, spread, progress), is_draft = form, form.progress is None
        fit, design = start(rows, scale), rows.design(location)
        if progress:
            fit.resume(progress, design, rows.design(spread))
        fit.run(location, spread, design, rows.design(spread), _FINAL_STEPS)
        regression = fit.shell.regression._replace(noise=fit.noise()[0])
        is_normal = regression.scale.is_straight and regression.noise.is_straight
        if not is_normal and not is_draft:
            fit.match_means(location, design, regression.noise)
        first, second = fit.predictors(location, spread, rows.doubt)
        regression = regression._replace(location=first, log_spread=second)
        if not regression.is_gaussian_in([p.index for p in rows.parents if p.is_number]):
            regression = regression._replace(noise=with_heavy_tails(regression.noise, fit.n_rows))
        if not is_draft:
            regression = continued(regression, rows, math.exp(fit.mean(fit.log_spread)))
        if regression.widening and scale.name == "linear":
            regression = regression._replace(support=_shown(fit, regression.noise))
        return rows.model(regression=regression)


def best_regression(rows: Rows) -> tuple[Proposal, LocationScale]:
    """The scale is chosen by additive fits, and then the terms on that scale."""
    required = _required(rows)
    trial = _additive(rows, required)
    scale, fit = _best_scale(rows, trial)
    location = spread = _BASE
    if rows.bases:
        candidates, spreads = _candidates(rows, trial, fit)
        first, second = (
            rows.design(required.plus(candidates, 1)),
            rows.design(_BASE.plus(spreads, 1)),
        )
        for _ in range(_MOST_SELECTIONS):
            before = fit.location_problem()
            location, chosen = select(required, candidates, first, *before)
            fit.fit_location(location, chosen)
            precisions, targets = (part / fit.overdispersion() for part in fit.spread_problem())
            spread, chosen = select(_BASE, spreads, second, precisions, targets)
            fit.fit_spread(spread, chosen)
            if fit.mean(np.log(fit.location_problem()[0] / before[0])[0] ** 2) < _SETTLED**2:
                break
    price = 2 * fit.n_parameters + len(spread.precisions) * math.log(fit.n_rows) / 2
    form = RegressionForm(scale, location, spread, fit.progress())
    return Proposal(form, _score(fit, rows, scale) - price), fit


def _best_scale(rows: Rows, trial: Form) -> tuple[Scale, LocationScale]:
    """And the additive fit on it."""
    spread = _BASE.plus(single_terms(rows.bases, ["states", "trend", "jump"]), 0.05)

    def tried(own: Rows, scale: Scale) -> LocationScale:
        fit = start(own, scale)
        fit.run(trial, spread, own.design(trial), own.design(spread), _TRIAL_STEPS)
        return fit

    stride = max(len(rows.values) // _TRIAL_ROWS, 1)
    few = (
        rows.take(rows.values.argsort(kind="stable")[stride // 2 :: stride]) if stride > 1 else rows
    )
    fits = {scale: tried(few, scale) for scale in _scales(rows)}
    scale = max(fits, key=lambda scale: _score(fits[scale], few, scale))
    fit = fits[scale] if few is rows else tried(rows, scale)
    if len(rows.once(_heaps, scale.anchor)):
        heaped = start(rows, other := scale._replace(is_heaped=True))
        heaped.resume(fit.progress(), rows.design(trial), rows.design(spread))
        heaped.run(trial, spread, rows.design(trial), rows.design(spread), 1)
        if _score(heaped, rows, other) > _score(fit, rows, scale):
            return other, heaped
    return scale, fit


def _candidates(rows: Rows, trial: Form, fit: LocationScale) -> tuple[list[Term], list[Term]]:
    """For the location, beside the required lines, and for the spread."""
    parents = rows.bases
    curved, interacting = strongest(parents, trial, rows.design(trial), fit.coefficients[None])
    residuals = ((fit.response - fit.location) * np.exp(-fit.log_spread)).clip(-3, 3)
    skewed = [own for own in parents if "log" in own]
    optional = single_terms(skewed, ["line", "root"])
    optional += single_terms([own for own in parents if "trend" in own], ["states"])
    optional += candidate_terms(curved, interacting, rows.columns, rows.weights, residuals[None])
    spreads = single_terms(curved, ["states", "trend", "jump", "square", "curve"])
    spreads = [term._replace(cost=max(term.cost, _SPREAD_COST)) for term in spreads]
    is_normal = fit.scale.is_straight and fit.freedom == math.inf and not fit.support.is_discrete
    if is_normal and not skewed:
        numbers = {own["line"].parent for own in parents if "line" in own}
        optional, spreads = (
            [
                t._replace(cost=t.cost + GAUSSIAN_MARGIN * bool(numbers & {*t.parents}))
                for t in terms
            ]
            for terms in (optional, spreads)
        )
    return main_terms(skewed + [own for own in parents if "line" not in own]) + optional, spreads


def start(rows: Rows, scale: Scale) -> LocationScale:
    support = rows.child.support
    assert support is not None
    shell, marginal = rows.once(_relative, scale.anchor)
    warp, cells = (
        scale_of(marginal, scale.name),
        rows.once(_heaps, scale.anchor) if scale.is_heaped else [],
    )
    if scale.anchor and support.step and (rows.values == shell.bound).any():
        support = replace(support, is_discrete=True)  # so that a tie has a probability
    if support.is_discrete and not scale.anchor:
        cells = np.union1d(cells, _holes(rows))
    warp = respaced(warp, marginal, np.asarray(cells), _step(rows, scale.anchor))
    regression = shell.regression._replace(scale=warp, support=support)
    shell = shell._replace(regression=regression)
    return LocationScale(shell, rows.values, rows.weights, marginal, rows.pooled)


def continued(regression: Regression, rows: Rows, spread: float) -> Regression:
    """With its course past the parents' data."""
    parents, is_straight = {p.index: p for p in rows.parents}, regression.scale.name == "linear"
    location, widening = extrapolated(regression.location, parents, spread, is_straight)
    return regression._replace(location=location, widening=widening)


def with_heavy_tails(noise: Warp, n_rows: float) -> Warp:
    """The same noise as far out as so many rows can show it, and with Pareto tails from there.

    Under normal tails one outlying cell would outvote all the other evidence in its row.
    """
    ends = ndtri(0.5 / np.clip(n_rows, 100, 5000)) * np.array([1, -1])
    y = ends if noise.is_straight else np.union1d(noise.y, ends)
    x = noise.inverse(y)
    centre = (x[0] + x[-1]) / 2
    reach = (x[-1] - centre) * _TAIL_KNOTS
    left, right = (ndtri_exp(log_ndtr(z) + _TAIL_LOGS) for z in (y[0], -y[-1]))
    return Warp(
        noise.name, np.r_[centre - reach[::-1], x, centre + reach], np.r_[left[::-1], y, -right]
    )


def _scales(rows: Rows) -> Iterator[Scale]:
    for anchor in [None, *([] if len(_holes(rows)) else anchors(rows.child, rows.parents))]:
        yield from (Scale(name, anchor) for name in scale_names(rows.once(_relative, anchor)[1]))


def _score(fit: LocationScale, rows: Rows, scale: Scale) -> float:
    cost = fit.levels.price + GAUSSIAN_MARGIN * (scale != Scale("linear"))
    if scale.name == "normal scores":
        cost += fit.knot_cost(scale_of(rows.once(_relative, scale.anchor)[1], scale.name))
    if scale.is_heaped:
        cost += len(rows.once(_heaps, scale.anchor)) * 2 * PARAMETER_COST
    return fit.noise()[1] - cost


def _relative(rows: Rows, anchor: Anchor | None) -> tuple[Conditional, Marginal]:
    """A regression without predictors, and the distribution of what its scale is applied to."""
    bound = rows.columns[anchor.parent].numbers if anchor else None
    shell = Conditional(straight(0, {}, 1)._replace(anchor=anchor), np.zeros(1), np.zeros(1), bound)
    if anchor is None:
        return shell, rows.marginal
    return shell, rows.child.ranked(shell.relative(rows.values).round(9), rows.weights)


def _step(rows: Rows, anchor: Anchor | None) -> float:
    """The width of a heap. Values on no step can repeat too, as a ratio does where it is a tie."""
    assert rows.child.support is not None
    if anchor and anchor.is_ratio:
        return _NO_STEP
    return rows.child.support.step or _NO_STEP * np.abs(rows.values).max()


def _heaps(rows: Rows, anchor: Anchor | None) -> Floats:
    marginal = rows.once(_relative, anchor)[1]
    found = heaps(marginal, _step(rows, anchor)) if len(marginal.values) > 2 else np.empty(0)
    return found[found == 1] if anchor and anchor.is_ratio else found


def _holes(rows: Rows) -> Floats:
    """The point masses that a discrete regression could give too, and so must leave out."""
    support, masses = rows.child.support, rows.child.masses
    if support is None or not support.is_discrete:
        return np.empty(0)
    is_inside = (masses > rows.values.min()) & (masses < rows.values.max())
    return masses[is_inside & (support.rounded(masses) == masses)]


def _shown(fit: LocationScale, noise: Warp) -> Support:
    """The support, without a bound where the parents explain why the values stop short of it."""
    given, support = fit.given(noise), fit.support
    edges = support.lowest - support.step / 2, support.highest + support.step / 2
    below, above = (
        fit.weights @ ndtr(s * given.to_normal(np.array(e)))
        for s, e in zip((1, -1), edges, strict=True)
    )
    is_zero = 0 <= support.lowest <= fit.values.min() and (
        support.lowest <= support.step or support.lowest < fit.values.min()
    )
    if below < (_ROWS_PAST_ZERO if is_zero else _ROWS_PAST_A_BOUND):
        support = replace(support, lowest=0.0 if support.lowest > 0 and not is_zero else -np.inf)
    return replace(support, highest=np.inf) if above < _ROWS_PAST_A_BOUND else support


def _required(rows: Rows) -> Form:
    """A line for each parent that is not skewed, shrunk only where the rows do not settle it."""
    lines = single_terms([own for own in rows.bases if "log" not in own], ["line"])
    information = gram(rows.design(_BASE.plus(lines, 1)), rows.weights)
    has_rows = rows.weights.sum() > _ROWS_A_SLOPE * len(lines)
    return _BASE.plus(lines, FLAT if has_rows and np.linalg.cond(information) < _COLLINEAR else 0.3)


def _additive(rows: Rows, required: Form) -> Form:
    """A shrunk curve or effect for each parent."""
    parents = rows.bases
    form = required.plus(single_terms(parents, ["states", "log", "jump"]), 1.0)
    form = form.plus(single_terms([own for own in parents if "log" in own], ["line"]), 1.0)
    form = form.plus(single_terms(parents, ["curve"]), 0.02)
    return form.plus(single_terms(parents, ["square"]), 0.1)
