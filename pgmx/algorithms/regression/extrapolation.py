"""Past the data, a curve goes on as it ended, and its intervals widen."""

import math
from collections.abc import Mapping

import numpy as np

from pgmx.algorithms.local_models.predictors import Lookup, Predictor
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.scales import scale_of
from pgmx.algorithms.regression.variables import Variable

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
        if parent.knots is None or len(knots := parent.knots) < 2:
            continue
        inside = knots.clip(*parent.marginal.span)
        mean, deviation = parent.marginal.moments()
        trend, line = (
            (knots - mean) / deviation,
            location.slopes.get(index, np.zeros(1))[0] * (knots - mean),
        )
        curve = line + tables[index,].values[0] if (index,) in tables else line
        if "root" in parent.bases and (index,) in tables:
            logs, is_inside = scale_of(parent.marginal, "log")(knots.clip(min=0)), knots == inside
            if _match(curve[is_inside], logs[is_inside]) > _match(
                curve[is_inside], trend[is_inside]
            ):
                trend = logs
        edges = knots.searchsorted(inside)
        # A point mass at an end may jump away from the curve, so its neighbour takes its place.
        smooth = np.flatnonzero((knots == inside) & ~np.isin(knots, parent.masses))
        smooth = smooth if len(smooth) > 1 else np.unique(edges)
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
        # On a scale such as logarithms a wider spread raises the mean, and must not turn it back.
        errors.append(
            Lookup((index,), (error if is_straight else error.clip(max=rise / 2).clip(max=2))[None])
        )
    location = location._replace(lookups=tuple(tables.values()))
    return location, Predictor(np.zeros(1), {}, tuple(errors)) if errors else None


def _match(first: Floats, second: Floats) -> float:
    """In proportion to their correlation, for one `first`."""
    return float(abs((first - first.mean()) @ second) / second.std())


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
        values[..., is_outer] = values[..., [end]] + reach * (
            values[..., [end]] - values[..., [inner]]
        )
    return np.ascontiguousarray(np.moveaxis(values, -1, axis))
