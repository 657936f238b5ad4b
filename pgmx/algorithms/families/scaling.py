"""Which scale a number's regression is on: a power or its ranks, with heaps, or against a parent.

Every scale is judged by the likelihood of the same values, in their own units.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.families.linear import straight
from pgmx.algorithms.local_models.regressions import Anchor, Conditional
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.location_scale import GAUSSIAN_MARGIN, PARAMETER_COST, LocationScale
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.relations import anchors
from pgmx.algorithms.regression.scales import heaps, respaced, scale_names, scale_of
from pgmx.algorithms.regression.selection import Form

# Scales are compared on at least this many rows, if there are more: enough to tell those apart
# that differ by a hundredth of a nat for each.
_TRIAL_ROWS = 700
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
    fits = {scale: tried(few, scale) for scale in _scales(rows)}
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
    (shell, marginal), support = rows.once(_relative, scale.anchor), rows.child.support
    assert support is not None
    cells = np.union1d(_holes(rows), rows.once(_heaps, scale.anchor) if scale.is_heaped else [])
    warp = respaced(scale_of(marginal, scale.name), marginal, cells, _step(rows, scale.anchor))
    if scale.anchor and support.step and (rows.values == shell.bound).any():
        support = replace(support, is_discrete=True)  # so that a tie has a probability
    shell = shell._replace(regression=shell.regression._replace(scale=warp, support=support))
    return LocationScale(shell, rows.values, rows.weights, marginal, rows.pooled)


def scale_score(fit: LocationScale, rows: Rows, scale: Scale) -> float:
    """The log-likelihood of a fit, less what its scale, noise and pooled parents cost."""
    cost = fit.levels.price + GAUSSIAN_MARGIN * (scale != Scale("linear"))
    if scale.name == "normal scores":
        cost += fit.knot_cost(scale_of(rows.once(_relative, scale.anchor)[1], scale.name))
    if scale.is_heaped:
        cost += len(rows.once(_heaps, scale.anchor)) * 2 * PARAMETER_COST
    return fit.noise()[1] - cost


def _scales(rows: Rows) -> Iterator[Scale]:
    for anchor in [None, *([] if len(_holes(rows)) else anchors(rows.child, rows.parents))]:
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
