"""The terms that a predictor may contain: lines, curves, effects of states, and their products."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from pgmx.algorithms.local_models import predictors
from pgmx.algorithms.local_models.predictors import Basis, Column, Predictor, Term, Uncertainty
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import Marginal, normal_scale, power_scale
from pgmx.algorithms.regression.pooling import MOST_DENSE

# Of one interaction: more are slow to select, and large to store.
_MOST_PRODUCT_COLUMNS, _MOST_LOOKUP_CELLS = 160, 50_000
# The quickest cosine of a curve, of its detail, and along each side of a surface.
_CURVE_WAVES, _DETAIL_WAVES, _SURFACE_WAVES = 5, 18, 4
# Nats of marginal likelihood that a term must gain. They keep a straight line straight.
_COSTS: dict[str, float] = {"line": 0, "states": 0, "log": 1, "root": 1, "jump": 2, "trend": 2}
_COSTS |= {"square": 3, "curve": 2.5, "detail": 2.5, "product": 3.5}


Bases = Mapping[str, Basis]


def state_bases(parent: int, weights: Floats, ordered: bool) -> Bases:
    """From the weight of each state. A constant has none, and very many states are pooled."""
    if len(seen := np.flatnonzero(weights)) < 2:
        return {}
    shares, bases = weights / weights.sum(), {}
    if len(weights) <= 25 * MOST_DENSE:
        indicators = (seen[:, None] == np.arange(len(weights))) - shares[seen, None]
        bases["states"] = indicators[1:] if len(seen) == 2 else indicators
    if ordered and len(seen) > 2:
        places, ranks = np.arange(len(weights)), shares.cumsum() - shares / 2
        places = places - places @ shares
        bases["trend"] = places[None] / math.sqrt(places**2 @ shares)
        bases["curve"] = _waves(ranks, 1, _CURVE_WAVES)
        bases["surface"] = _waves(ranks, 1, _SURFACE_WAVES)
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
        tuple(own.get(name) or own["states"] for own in pair)
        for pair in combinations(parents, 2)
        for name in ("trend", "surface")[: 1 + any("trend" in own for own in pair)]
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
        options += [(*states, own["trend"]) for own in parents if "states" not in own]
    for bases in options:
        term, n_cells = Term(bases, _COSTS["product"]), math.prod(b.values.shape[1] for b in bases)
        if term.size <= _MOST_PRODUCT_COLUMNS and n_cells <= _MOST_LOOKUP_CELLS:
            yield term


def design(terms: Sequence[Term], columns: Mapping[int, Column], n_rows: int) -> Floats:
    """[function, row]. A term without bases is the intercept."""
    distinct = {id(basis): basis for term in terms for basis in term.bases}
    values = {key: basis(columns) for key, basis in distinct.items()}

    ones = np.ones((1, n_rows))
    return np.concatenate(
        [term.product([values[id(basis)] for basis in term.bases] or [ones]) for term in terms]
    )


def as_predictor(
    terms: Sequence[Term],
    coefficients: Floats,
    covariances: Floats | None = None,
    loadings: Floats | None = None,
) -> Predictor:
    """From coefficients [index, function] and their covariances [index, function, function].

    Each index is an output, unless `loadings` [output, index] make the outputs of them.
    """
    outputs = coefficients if loadings is None else loadings @ coefficients
    predictor = predictors.as_predictor(terms, outputs)
    if covariances is None:
        return predictor
    variances, axes = np.linalg.eigh(covariances)
    roots = axes * np.sqrt(variances.clip(min=0))[:, None]
    return predictor._replace(uncertainties=(Uncertainty(tuple(terms), roots, loadings),))


def main_terms(parents: Sequence[Bases]) -> list[Term]:
    """A term for each parent that `select` always keeps, so that every edge is in the fit."""
    return [
        Term((own.get("log") or own.get("line") or own.get("trend") or own["states"],), -math.inf)
        for own in parents
    ]
