"""The terms that a predictor may contain: lines, curves, effects of states, and their products."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from pgmx.algorithms.local_models.predictors import (
    Basis,
    Columns,
    Term,
    spans,
)
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.pooling import MOST_DENSE
from pgmx.algorithms.regression.searched_terms import bumps, waves
from pgmx.algorithms.regression.transforms import COSTS, CURVE_WAVES, Transforms

# Of one interaction: more are slow to select, and large to store.
_MOST_PRODUCT_COLUMNS = 160
# The quickest cosine of a curve's detail, and along each side of a surface.
_DETAIL_WAVES, _SURFACE_WAVES = 18, 4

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
        places = np.arange(len(weights), dtype=float)
        own = Transforms(Marginal(places, weights), places)
        bases["trend"], bases["curve"] = own.line, own.cosines(1, CURVE_WAVES)
        bases["surface"] = own.cosines(1, _SURFACE_WAVES)
    return {name: Basis(parent, values) for name, values in bases.items()}


def number_bases(parent: int, marginal: Marginal, knots: Floats, masses: Floats) -> Bases:
    """All but the line are level past the data. Only a skewed number has a "slope"."""
    if len(knots) < 2:
        return {}
    own = Transforms(marginal, knots.clip(*marginal.span))
    functions = {"trend": own.trend, "square": own.square(own.trend), "rank": own.rank}
    functions["jump"] = own.jumps(masses)
    functions["curve"] = own.cosines(1, CURVE_WAVES)
    functions["detail"] = own.cosines(CURVE_WAVES + 1, _DETAIL_WAVES)
    functions["surface"] = own.cosines(1, _SURFACE_WAVES) if len(functions["curve"]) else own.trend
    others = {"log": own.log, "scores": own.scores}
    if own.trend is not own.line:
        others |= {"slope": own.line, "root": own.root}
    functions |= {name: values for name, values in others.items() if values is not own.trend}
    bases = {name: Basis(parent, values) for name, values in functions.items() if len(values)}
    return {"line": Basis(parent, own.line, marginal.moments()), **bases}


def skewed(parents: Sequence[Bases]) -> list[Bases]:
    """Their main term is their trend, and their line is optional."""
    return [own for own in parents if "slope" in own]


def single_terms(parents: Sequence[Bases], names: Sequence[str]) -> list[Term]:
    return [Term((own[n],), COSTS[n]) for own in parents for n in names if n in own]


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
        if (term := Term(bases, COSTS["product"])).size <= _MOST_PRODUCT_COLUMNS:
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
    terms = single_terms(curved, ["log", "scores", "jump", "square", "curve", "detail"])
    terms += product_terms(interacting)
    for parent in (own["line"].parent for own in curved if "detail" in own):
        terms += waves(parent, columns[parent], weights * residuals)
    for size in sorted({min(size, len(interacting)) for size in (2, 3, len(interacting))} - {0, 1}):
        sides = [own.get("rank") or own.get("states") for own in interacting[:size]]
        terms += bumps([side for side in sides if side], columns, weights, COSTS["product"])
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


def main_terms(parents: Sequence[Bases]) -> list[Term]:
    """A term for each parent that `select` always keeps, so that every edge is in the fit."""
    lines = (None if "slope" in own else own.get("line") for own in parents)
    return [
        Term((line or own.get("trend") or own["states"],), -math.inf)
        for line, own in zip(lines, parents, strict=True)
    ]
