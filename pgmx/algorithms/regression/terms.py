"""The terms that a predictor may contain: lines, curves, effects of states, and their products."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.local_models.predictors import Column, Columns, Lookup, Predictor
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import Marginal, normal_scale, power_scale

# Rarer states of a parent than these share the intercept.
_MOST_STATES = 200
# Of one interaction: more are slow to select, and large to store.
_MOST_PRODUCT_COLUMNS, _MOST_LOOKUP_CELLS = 160, 50_000
# The quickest cosine of a curve, of its detail, and along each side of a surface.
_CURVE_WAVES, _DETAIL_WAVES, _SURFACE_WAVES = 5, 18, 4
# Nats of marginal likelihood that a term must gain. They keep a straight line straight.
_COSTS: dict[str, float] = {"line": 0, "states": 0, "log": 1, "root": 1, "jump": 2, "trend": 2}
_COSTS |= {"square": 3, "curve": 2.5, "detail": 2.5, "product": 3.5}


class Basis(NamedTuple):
    """Functions of one parent, as their values [function, knot or state]."""

    parent: int
    values: Floats
    line: tuple[float, float] | None = None  # mean and deviation, if it goes on past the knots

    def __call__(self, columns: Columns) -> Floats:
        if self.line is None:
            return Lookup((self.parent,), self.values)(columns)
        return (columns[self.parent].values[None] - self.line[0]) / self.line[1]


Bases = Mapping[str, Basis]


class Term(NamedTuple):
    """All products of one function from each basis. Their coefficients share a normal prior."""

    bases: tuple[Basis, ...]
    cost: float = 0.0

    @property
    def size(self) -> int:
        return math.prod(len(basis.values) for basis in self.bases)


def state_bases(parent: int, weights: Floats, ordered: bool) -> Bases:
    """From the weight of each state. A constant has none."""
    seen = np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), _MOST_STATES)]
    if len(seen) < 2:
        return {}
    shares = weights / weights.sum()
    indicators = (np.sort(seen)[:, None] == np.arange(len(weights))).astype(float)
    indicators -= (indicators @ shares)[:, None]
    bases = {"states": indicators[1:] if len(seen) == 2 else indicators}
    if ordered and len(seen) > 2:
        bases["curve"] = _waves(shares.cumsum() - shares / 2, 1, _CURVE_WAVES)
    return {name: Basis(parent, values) for name, values in bases.items()}


def number_bases(parent: int, marginal: Marginal, knots: Floats, masses: Floats) -> Bases:
    if len(knots) < 2:
        return {}
    rest = marginal.without(masses) if len(masses) < len(marginal.values) else marginal
    ranks, (mean, deviation) = np.interp(knots, rest.values, rest.ranks), marginal.moments()
    line = (knots - mean) / deviation
    functions = {"trend": line, "square": line**2 - 1}
    if marginal.is_skewed():
        scale = power_scale(marginal, "log") if knots[0] >= 0 else normal_scale(marginal)
        functions = {"log": scale(knots), "trend": scale(knots)}
        if knots[0] >= 0:
            functions["root"] = power_scale(marginal, "square root")(knots)
    if len(masses):
        jumps = (masses[:, None] == knots).astype(float)
        shares = marginal.weights[marginal.values.searchsorted(masses)] / marginal.weights.sum()
        functions["jump"] = jumps - shares[:, None]
    functions["curve"] = _waves(ranks, 1, _CURVE_WAVES)
    functions["surface"] = _waves(ranks, 1, _SURFACE_WAVES)
    functions["detail"] = _waves(ranks, _CURVE_WAVES + 1, _DETAIL_WAVES)
    bases = {name: Basis(parent, np.atleast_2d(f)) for name, f in functions.items() if f.size}
    return {"line": Basis(parent, line[None], (mean, deviation)), **bases}


def _waves(ranks: Floats, first: int, last: int) -> Floats:
    """Cosines of the ranks, smaller as they get quicker, so that a shared prior is a smooth one."""
    orders = np.arange(first, min(last + 1, len(ranks)))[:, None]
    return np.cos(np.pi * orders * ranks) * first / orders


def single_terms(parents: Sequence[Bases], names: Sequence[str]) -> list[Term]:
    return [Term((own[n],), _COSTS[n]) for own in parents for n in names if n in own]


def product_terms(parents: Sequence[Bases]) -> Iterator[Term]:
    """Interactions of two parents, and of all that have states with each other and with a trend."""
    states = tuple(own["states"] for own in parents if "states" in own)
    options = [
        tuple(own.get("states") or own[name] for own in pair)
        for pair in combinations(parents, 2)
        for name in ("trend", "surface")[: 1 + any("states" not in own for own in pair)]
    ]
    options += [
        (first["jump"], second.get("states") or second["trend"])
        for first in parents
        for second in parents
        if first is not second and "jump" in first
    ]
    if len(states) > 2:
        options.append(states)
    if len(states) > 1:
        options += [(*states, own["trend"]) for own in parents if "trend" in own]
    for bases in options:
        term, n_cells = Term(bases, _COSTS["product"]), math.prod(b.values.shape[1] for b in bases)
        if term.size <= _MOST_PRODUCT_COLUMNS and n_cells <= _MOST_LOOKUP_CELLS:
            yield term


def design(terms: Sequence[Term], columns: Mapping[int, Column], n_rows: int) -> Floats:
    """[function, row]. A term without bases is the intercept."""
    distinct = {id(basis): basis for term in terms for basis in term.bases}
    values = {key: basis(columns) for key, basis in distinct.items()}

    def times(first: Floats, second: Floats) -> Floats:
        return (first[:, None] * second).reshape(-1, n_rows)

    return np.concatenate(
        [
            reduce(times, [values[id(basis)] for basis in term.bases] or [np.ones((1, n_rows))])
            for term in terms
        ]
    )


def spans(terms: Sequence[Term]) -> list[slice]:
    """Where each term's functions are in the design."""
    ends = np.cumsum([term.size for term in terms]).tolist()
    return [slice(end - term.size, end) for term, end in zip(terms, ends, strict=True)]


def as_predictor(terms: Sequence[Term], coefficients: Floats, weakest: float = 0) -> Predictor:
    """From coefficients [output, function]. Terms on the same parents merge into one table.

    A line goes on past the knots unless it is weaker than `weakest`, or its curve runs against it.
    """
    intercept, lines, slopes = np.zeros(len(coefficients)), [], {}
    tables: dict[tuple[int, ...], Floats] = {}
    for (bases, _), span in zip(terms, spans(terms), strict=True):
        values = coefficients[:, span].reshape(-1, *(len(basis.values) for basis in bases))
        if not bases:
            intercept += values
        elif bases[0].line:
            lines.append((bases[0], values))
        else:
            for basis in bases:
                values = np.tensordot(values, basis.values, axes=(1, 0))
            parents = np.array([basis.parent for basis in bases])
            key = tuple(np.sort(parents).tolist())
            tables[key] = tables.get(key, 0) + values.transpose(0, *(parents.argsort() + 1))
    for (parent, at_knots, moments), values in lines:
        straight = values * at_knots
        curve = straight + tables.get((parent,), 0)
        if np.abs(values).max() < weakest or _runs_against(curve, straight):
            tables[parent,] = curve
        elif moments:
            slopes[parent] = values[:, 0] / moments[1]
            intercept -= slopes[parent] * moments[0]
    lookups = (Lookup(key, np.ascontiguousarray(values)) for key, values in tables.items())
    return Predictor(intercept, slopes, tuple(lookups))


def _runs_against(curve: Floats, line: Floats) -> bool:
    """Whether one rises and the other falls over the first or the last quarter of the knots."""
    n = max(line.shape[1] // 4, 1)
    rises = [values[:, [n, -1]] - values[:, [0, -1 - n]] for values in (curve, line)]
    return bool((rises[0] * rises[1] < 0).any())
