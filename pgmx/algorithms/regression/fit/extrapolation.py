"""Past the data, a curve goes on as it ended, and its intervals widen."""

import math
from collections.abc import Mapping

import numpy as np

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.local_models.predictors import Lookup, Predictor
from pgmx.algorithms.protocols import Floats

# A curve keeps the slope of this last share of its knots, and may be off by this share of its rise.
_LAST_SHARE, _DOUBT = 0.25, 0.25


def extrapolated(
    location: Predictor, parents: Mapping[int, Variable], spread: float, is_straight: bool
) -> tuple[Predictor, Predictor | None]:
    """The location with its tables continued, and the widening, in units of `spread`.

    Even a line widens, by the square term that so many rows could not have shown.
    """
    tables, errors = {lookup.parents: lookup for lookup in location.lookups}, []
    for index, parent in parents.items():
        if (knots := parent.knots) is None or len(knots) < 2:
            continue
        edges = knots.searchsorted(knots.clip(*parent.marginal.span))
        # A point mass at an end may jump away from the curve, so its neighbour takes its place.
        smooth = np.setdiff1d(edges, knots.searchsorted(parent.masses))
        smooth = smooth if len(smooth) > 1 else np.unique(edges)
        line = location.slopes.get(index, np.zeros(1))[0] * (knots - knots[edges[0]])
        curve = line + tables[index,].values[0] if (index,) in tables else line
        trend = _trend(parent, knots, curve, smooth, is_straight)
        for key, lookup in tables.items():
            if key == (index,):
                curve = _continued(curve, 0, trend, edges, smooth)
                tables[key] = lookup._replace(values=(curve - line)[None])
            elif index in key:
                values = _continued(lookup.values, 1 + key.index(index), trend, edges, smooth)
                tables[key] = lookup._replace(values=values)
        rise = np.abs(curve - curve[edges]) / spread
        error = np.abs(trend**2 - trend[edges] ** 2) / math.sqrt(2 * parent.marginal.n_samples)
        error += _DOUBT * rise * ((index,) in tables)
        if not is_straight:  # a wider spread raises the mean, and must not turn it back
            error = 2 * np.log1p(np.minimum(error, rise / 2) / 2)
        errors.append(Lookup((index,), error[None]))
    widening = Predictor(np.zeros(1), {}, tuple(errors)) if errors else None
    return location._replace(lookups=tuple(tables.values())), widening


def _trend(
    parent: Variable, knots: Floats, curve: Floats, smooth: np.ndarray, is_straight: bool
) -> Floats:
    """The knots or, if the curve follows them more closely, their logarithms: standardized.

    On a child's own logarithms, a line in a heavy-tailed parent would make its mean endless.
    """
    marginal = parent.marginal
    options = [knots] if is_straight or "root" not in parent.bases else []
    if "root" in parent.bases:
        shifted = knots + marginal.log_offset
        options.append(np.log(shifted.clip(min=shifted[shifted > 0].min())))
    centred = curve[smooth] - curve[smooth].mean()
    trend = max(options, key=lambda own: abs(centred @ own[smooth]) / own[smooth].std())
    mean, deviation = marginal.moments(np.interp(marginal.values, knots, trend))
    return (trend - mean) / deviation


def _continued(
    values: Floats, axis: int, trend: Floats, edges: np.ndarray, smooth: np.ndarray
) -> Floats:
    """With the outer knots of one axis on straight lines in `trend`."""
    values, back = np.moveaxis(values, axis, -1).copy(), max(int(_LAST_SHARE * len(smooth)), 1)
    places = np.arange(len(edges))
    for is_outer, end, inner in (
        (places < edges, smooth[0], smooth[back]),
        (places > edges, smooth[-1], smooth[-1 - back]),
    ):
        reach = (trend[is_outer] - trend[end]) / (trend[end] - trend[inner])
        last, before = values[..., [end]], values[..., [inner]]
        values[..., is_outer] = last + reach * (last - before)
    return np.ascontiguousarray(np.moveaxis(values, -1, axis))
