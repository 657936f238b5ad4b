"""Which scale a number's regression is on: a power or its ranks, with heaps, or against a parent.

Every scale is judged by the likelihood of the same values, in their own units.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.columns.relations import anchors
from pgmx.algorithms.columns.scales import heaps, respaced, scale_names, scale_of
from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.families.linear import straight
from pgmx.algorithms.local_models.regressions import Anchor, Conditional, Warp
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.fit.location_scale import (
    GAUSSIAN_MARGIN,
    LEAST_SPREAD,
    PARAMETER_COST,
    LocationScale,
    knot_cost,
)
from pgmx.algorithms.regression.fit.selection import Form
from pgmx.algorithms.regression.logit import ridge
from pgmx.algorithms.regression.pooling import Levels

# Scales are compared on at least this many rows, if there are more: enough to tell those apart
# that differ by a hundredth of a nat for each.
_TRIAL_ROWS = 700
# So many scales get a full fit, after least squares on all. With two, the best is often missed.
_N_FINALISTS = 3
# The width of a heap among values on no step, as a share of their size.
_NO_STEP = 1e-9


class Scale(NamedTuple):
    name: str
    anchor: Anchor | None = None
    is_heaped: bool = False


def best_scale(rows: Rows, location: Form, spread: Form) -> tuple[Scale, LocationScale]:
    """And the fit of these forms on it."""

    def tried(own: Rows, scale: Scale) -> LocationScale:
        return start(own, scale).run(location, spread, own.design)

    few, stride = rows, len(rows.values) // _TRIAL_ROWS
    if stride > 1:
        few = rows.take(rows.values.argsort(kind="stable")[stride // 2 :: stride])
    fits = {scale: tried(few, scale) for scale in _finalists(few, list(_scales(rows)), location)}
    scale = max(fits, key=lambda scale: scale_score(fits[scale], few, scale))
    fit = fits[scale] if few is rows else tried(rows, scale)
    if len(rows.once(_heaps, scale.anchor)):
        heaped = scale._replace(is_heaped=True)
        rival = start(rows, heaped).run(location, spread, rows.design, fit.progress())
        if scale_score(rival, rows, heaped) > scale_score(fit, rows, scale):
            return heaped, rival
    return scale, fit


def start(rows: Rows, scale: Scale) -> LocationScale:
    """A fit on this scale that has yet to run."""
    marginal = rows.once(_relative, scale.anchor)[1]
    return LocationScale(rows.once(_shell, scale), rows.values, rows.weights, marginal, rows.pooled)


def scale_score(fit: LocationScale, rows: Rows, scale: Scale) -> float:
    """The log-likelihood of a fit, less what its scale, noise and pooled parents cost."""
    return fit.noise()[1] - fit.levels.price - _cost(rows, scale)


def _finalists(rows: Rows, scales: list[Scale], location: Form) -> list[Scale]:
    """By Box and Cox's criterion, with absolute errors, which outliers sway less."""
    shells, half = [rows.once(_shell, scale) for scale in scales], _step(rows, None) / 2
    lows, scaled, highs = (
        np.array([own.regression.scale(own.relative(rows.values + shift)) for own in shells])
        for shift in (-half, 0, half)
    )
    design, weights, prior = rows.design(location), rows.weights, location.precisions
    if rows.pooled:
        fits = (Levels(rows.pooled).solve(design, weights, own, prior) for own in scaled * weights)
        fitted = np.array([fit.fitted for fit in fits])
    else:
        fitted = ridge(design, weights, scaled, prior) @ design
    errors = np.average(np.abs(scaled - fitted), axis=1, weights=rows.weights) + LEAST_SPREAD
    scores = np.log(np.maximum(highs - lows, 1e-300) / errors[:, None]) @ rows.weights
    scores -= [_cost(rows, scale) for scale in scales]
    return [scales[k] for k in np.sort(np.argsort(-scores, kind="stable")[:_N_FINALISTS])]


def _cost(rows: Rows, scale: Scale) -> float:
    cost: float = GAUSSIAN_MARGIN * (scale != Scale("linear"))
    if scale.name == "normal scores":
        cost += knot_cost(rows.once(_warp, scale.name, scale.anchor))
    if scale.is_heaped:
        cost += len(rows.once(_heaps, scale.anchor)) * 2 * PARAMETER_COST
    return cost


def _shell(rows: Rows, scale: Scale) -> Conditional:
    """A regression on this scale, without predictors."""
    (shell, marginal), support = rows.once(_relative, scale.anchor), rows.child.support
    assert support is not None
    cells = np.union1d(
        rows.once(_holes), rows.once(_heaps, scale.anchor) if scale.is_heaped else []
    )
    warp = rows.once(_warp, scale.name, scale.anchor)
    warp = respaced(warp, marginal, cells, _step(rows, scale.anchor))
    if scale.anchor and support.step and (rows.values == shell.bound).any():
        support = replace(support, is_discrete=True)  # so that a tie has a probability
    return shell._replace(regression=shell.regression._replace(scale=warp, support=support))


def _warp(rows: Rows, name: str, anchor: Anchor | None) -> Warp:
    return scale_of(rows.once(_relative, anchor)[1], name)


def _scales(rows: Rows) -> Iterator[Scale]:
    for anchor in [None, *([] if len(rows.once(_holes)) else anchors(rows.child, rows.parents))]:
        yield from (Scale(name, anchor) for name in scale_names(rows.once(_relative, anchor)[1]))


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
