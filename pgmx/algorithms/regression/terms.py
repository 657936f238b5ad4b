"""The terms that a predictor may contain: lines, curves, effects of states, and their products."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from pgmx.algorithms.local_models import predictors
from pgmx.algorithms.local_models.predictors import (
    Basis,
    Columns,
    Predictor,
    Term,
    Uncertainty,
    spans,
)
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.pooling import MOST_DENSE
from pgmx.algorithms.regression.scales import scale_of
from pgmx.algorithms.regression.searched_terms import bumps, waves

# Of one interaction: more are slow to select, and large to store.
_MOST_PRODUCT_COLUMNS = 160
# The quickest cosine of a curve, of its detail, and along each side of a surface.
_CURVE_WAVES, _DETAIL_WAVES, _SURFACE_WAVES = 5, 18, 4
# Nats of marginal likelihood that a term must gain. They keep a straight line straight.
_COSTS: dict[str, float] = {"line": 1, "states": 0, "log": 1, "root": 1, "jump": 2, "trend": 2}
_COSTS |= {"square": 3, "curve": 2.5, "detail": 2.5, "product": 3.5}

Bases = Mapping[str, Basis]


def state_bases(parent: int, weights: Floats, ordered: bool) -> Bases:
    """From the weight of each state. A constant has none, and very many states are pooled."""
    if len(seen := np.flatnonzero(weights)) < 2:
        return {}
    shares, bases = weights / weights.sum(), {}
    if len(weights) <= MOST_DENSE:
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
    """All but the line are level past the data."""
    if len(knots) < 2:
        return {}
    rest = marginal.without(masses) if len(masses) < len(marginal.values) else marginal
    inside, (mean, deviation) = knots.clip(*marginal.span), marginal.moments()
    ranks, line = np.interp(inside, rest.values, rest.ranks), (inside - mean) / deviation
    functions = {"trend": line, "square": line**2 - 1, "rank": ranks}
    if marginal.is_skewed():
        logs = scale_of(marginal, "log")(inside)
        functions = {"log": logs, "trend": logs, "slope": line, "rank": ranks}
        if inside[0] >= 0:
            functions["root"] = scale_of(marginal, "square root")(inside)
    if len(masses):
        jumps = (masses[:, None] == inside).astype(float)
        functions["jump"] = jumps - marginal.shares[marginal.values.searchsorted(masses), None]
    n_waves = len(rest.values) - 1
    functions["curve"] = _waves(ranks, 1, min(_CURVE_WAVES, n_waves))
    functions["surface"] = _waves(ranks, 1, min(_SURFACE_WAVES, max(n_waves, 1)))
    functions["detail"] = _waves(ranks, _CURVE_WAVES + 1, min(_DETAIL_WAVES, n_waves))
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
    options += [(first, own["slope"]) for first in states for own in parents if "slope" in own]
    if len(states) > 2:
        options.append(states)
    if len(states) > 1:
        options += [(*states, own["trend"]) for own in parents if "states" not in own]
    for bases in options:
        if (term := Term(bases, _COSTS["product"])).size <= _MOST_PRODUCT_COLUMNS:
            yield term


def candidate_terms(
    curved: Sequence[Bases],
    interacting: Sequence[Bases],
    columns: Columns,
    weights: Floats,
    residuals: Floats,
) -> list[Term]:
    """All that may be added to the main terms. `residuals` [output, row] are of an additive fit.

    The parents are the strongest first.
    """
    terms = single_terms(curved, ["jump", "square", "curve", "detail"])
    terms += product_terms(interacting)
    for own in curved:
        terms += waves(own["line"], columns, weights * residuals) if "detail" in own else []
    for size in sorted({min(size, len(interacting)) for size in (2, 3, len(interacting))} - {0, 1}):
        sides = [own.get("rank") or own.get("states") for own in interacting[:size]]
        terms += bumps([side for side in sides if side], columns, weights, _COSTS["product"])
    return terms


def design(
    terms: Sequence[Term],
    columns: Columns,
    n_rows: int,
    known: dict[int, tuple[Basis, Floats]] | None = None,
) -> Floats:
    """[function, row]. `known` keeps the values of bases from one call to the next."""
    known, matrix = {} if known is None else known, np.empty((sum(t.size for t in terms), n_rows))
    for term, span in zip(terms, spans(terms), strict=True):
        for basis in term.bases:
            if id(basis) not in known:
                known[id(basis)] = basis, basis(columns)
        factors = [known[id(basis)][1] for basis in term.bases]
        matrix[span] = term.product(factors) if factors else 1
    return matrix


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
