"""Choose a predictor's terms, and how far to shrink each, by marginal likelihood.

This is the forward step of sparse Bayesian learning (Tipping and Faul 2003), on groups of columns.
It needs only the Gram matrix of a weighted least-squares problem, so it also serves a logit and a
spread, through their working responses.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.local_models.predictors import Term, spans
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.terms import Bases

INTERCEPT = Term(())
FLAT = 1e12
"""A prior variance that leaves least squares as it is."""
# Terms are chosen again if a fit moves the logs of the rows' precisions by more than this.
MOST_SELECTIONS, SETTLED = 2, 0.5
# The prior variances that a term may take, three to a decade.
_VARIANCES = np.logspace(-5, 3, 25)
# Of a term that is always kept, over all its functions: less would shrink a weak effect away.
_LEAST_KEPT_VARIANCE = 0.25
# Pairs grow as the square of the parents, so only the strongest are offered curves and products.
_MOST_INTERACTING, _MOST_CURVED = 6, 16


class Form(NamedTuple):
    """Terms, and the prior variance of the coefficients of each."""

    terms: tuple[Term, ...]
    variances: tuple[float, ...]

    @property
    def precisions(self) -> Floats:
        return np.repeat(1 / np.array(self.variances), [term.size for term in self.terms])

    def plus(self, terms: Sequence[Term], variance: float) -> "Form":
        return Form((*self.terms, *terms), (*self.variances, *[variance] * len(terms)))


def select(
    required: Form, candidates: Sequence[Term], design: Floats, weights: Floats, targets: Floats
) -> tuple[Form, Floats]:
    """The required terms and the candidates that are worth their cost, and their rows of `design`.

    Candidates that are always kept come first. `weights` [output, row] are precisions, and
    `targets` are the responses times those.
    """
    terms = [*required.terms, *candidates]
    places = spans(terms)
    # Scores and information are conditional on the terms chosen so far. Only their rows of the
    # Gram matrix are ever needed, which are kept as columns of its Cholesky factor.
    scores, factor = targets @ design.T, np.empty((len(weights), len(design), 0))
    starts, sizes = np.array([(span.start, span.stop - span.start) for span in places]).T
    diagonals, costs = weights @ np.square(design).T, np.array([t.cost for t in terms], float)
    ceilings = np.maximum.reduceat(diagonals.max(axis=0), starts)
    chosen: dict[int, float] = {}

    @cache
    def block(term: int) -> Floats:
        if sizes[term] == 1:
            return diagonals[:, places[term], None]
        return np.array([gram(design[places[term]], own) for own in weights])

    def products_with(span: slice) -> Floats:
        """[output, function, function in the span]."""
        weighted = (weights[:, None] * design[span]).reshape(-1, design.shape[1])
        products = (weighted @ design.T).reshape(len(weights), span.stop - span.start, len(design))
        return products.swapaxes(1, 2)

    def information(alike: list[int]) -> tuple[Floats, np.ndarray]:
        """[output, term, function, function] of terms of one size, and their functions' places."""
        at = starts[alike, None] + np.arange(sizes[alike[0]])
        used = factor[:, at]
        return np.stack([block(term) for term in alike], 1) - used @ used.swapaxes(2, 3), at

    def best(alike: list[int]) -> tuple[Floats, Floats]:
        """The gain of each, and the prior variance that gives it."""
        conditional, at = information(alike)
        strengths, directions = np.linalg.eigh(conditional)
        along = (scores[:, at[:, None]] @ directions)[:, :, 0]
        # A direction that earlier terms have used up holds only rounding errors.
        is_free = strengths > 1e-9 * ceilings[alike, None]
        variances = _VARIANCES[:, None, None, None]
        widening = 1 + variances * (strengths * is_free)
        gains = (variances * (along**2 * is_free) / widening - np.log(widening)).sum(axis=(1, 3))
        if costs[alike[0]] == -np.inf:
            gains[_VARIANCES * at.shape[1] < _LEAST_KEPT_VARIANCE] = -np.inf
        return gains.max(axis=0) / 2 - costs[alike], _VARIANCES[gains.argmax(axis=0)]

    def add(term: int, variance: float) -> None:
        nonlocal factor
        span, chosen[term] = places[term], variance
        strengths, directions = np.linalg.eigh(information([term])[0][:, 0])
        ridge = max(1 / variance, 1e-10 * ceilings[term])
        whitening = directions / np.sqrt(strengths.clip(min=0) + ridge)[:, None]
        products = leading[..., span] if term < n_leading else products_with(span)
        new = (products - factor @ factor[:, span].swapaxes(1, 2)) @ whitening
        scores[:] -= (new * (scores[:, None, span] @ whitening)).sum(axis=2)
        factor = np.concatenate([factor, new], axis=2)

    # The terms that are always kept lead, and share one pass over the design.
    n_leading = len(required.terms) + sum(term.cost == -np.inf for term in candidates)
    leading = products_with(slice(0, sizes[:n_leading].sum()))
    for term in range(n_leading):
        add(term, required.variances[term] if term < len(required.terms) else best([term])[1][0])
    # Bumps can stand in for any few terms, at a higher price, so those have a first turn alone.
    for offered in ([not term.is_matched for term in terms], [True] * len(terms)):
        # A term whose scores are smaller than chance makes them is not worth a closer look.
        chance = np.add.reduceat((diagonals - np.square(factor).sum(axis=2)).sum(axis=0), starts)
        is_hopeful = np.add.reduceat(np.square(scores).sum(axis=0), starts) > chance
        left = [t for t in np.flatnonzero(is_hopeful & offered).tolist() if t not in chosen]
        queue: dict[int, float] = {}
        for size in set(sizes[left]):
            alike = [term for term in left if sizes[term] == size]
            queue |= {t: gain for t, gain in zip(alike, best(alike)[0], strict=True) if gain > 0}
        while queue:  # a term's gain seldom grows, so only the leader's is brought up to date
            term = max(queue, key=queue.__getitem__)
            del queue[term]
            [gain], [variance] = best([term])
            if gain > 0 and gain >= max(queue.values(), default=0):
                add(term, variance)
            elif gain > 0:
                queue[term] = gain
    order = sorted(chosen)
    form = Form(tuple(terms[t] for t in order), tuple(chosen[t] for t in order))
    return form, np.concatenate([design[:0], *(design[places[term]] for term in order)])


def strongest(
    parents: Sequence[Bases], form: Form, design: Floats, coefficients: Floats
) -> tuple[list[Bases], list[Bases]]:
    """The parents to offer curves, and products, by their effects in an additive fit."""
    effects: dict[int, float] = {}
    for term, span in zip(form.terms, spans(form.terms), strict=True):
        for basis in term.bases:
            effect = (coefficients[:, span] @ design[span]).var(axis=1).sum()
            effects[basis.parent] = effects.get(basis.parent, 0) + effect
    ranked = sorted(parents, key=lambda own: -effects.get(next(iter(own.values())).parent, 0))
    return ranked[:_MOST_CURVED], ranked[:_MOST_INTERACTING]
