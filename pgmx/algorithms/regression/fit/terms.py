"""The terms that a predictor may contain: lines, curves, effects of states, and their products."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pgmx.algorithms.columns.bases import Bases
from pgmx.algorithms.columns.transforms import COSTS
from pgmx.algorithms.local_models.predictors import Basis, Columns, Term, spans
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.searched_terms import bumps, waves

# Of one interaction: more are slow to select, and large to store.
_MOST_PRODUCT_COLUMNS = 160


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
