"""Choose a predictor's terms, and how far to shrink each, by marginal likelihood.

This is the forward step of sparse Bayesian learning (Tipping and Faul 2003), on groups of columns.
It needs only the Gram matrix of a weighted least-squares problem, so it also serves a logit and a
spread, through their working responses.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.local_models.predictors import Term, spans
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.terms import Bases

INTERCEPT = Term(())
# The prior variances that a term may take, three to a decade.
_VARIANCES = np.logspace(-5, 3, 25)
# Of a term that is always kept, over all its functions: less would shrink a weak effect away.
_LEAST_KEPT_VARIANCE = 0.25
# Over all candidates. A term seldom starts to pay after that.
_MOST_PASSES = 3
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

    `weights` [output, row] are precisions, and `targets` are the responses times those.
    """
    terms = [*required.terms, *candidates]
    places = spans(terms)
    # Both are kept conditional on the terms chosen so far.
    information = np.array([gram(design, own) for own in weights])
    scores = targets @ design.T
    chosen: dict[int, float] = {}

    def best(term: int) -> tuple[float, float]:
        span = places[term]
        strengths, directions = np.linalg.eigh(information[:, span, span])
        along = (scores[:, None, span] @ directions).ravel()
        # A direction that earlier terms have used up holds only rounding errors.
        free = strengths.ravel() > 1e-9 * ceilings[term]
        widening = 1 + _VARIANCES[:, None] * strengths.ravel()[free]
        gains = (_VARIANCES[:, None] * along[free] ** 2 / widening - np.log(widening)).sum(axis=1)
        if terms[term].cost == -np.inf:
            gains[_VARIANCES * terms[term].size < _LEAST_KEPT_VARIANCE] = -np.inf
        return gains.max() / 2 - terms[term].cost, _VARIANCES[gains.argmax()]

    def add(term: int, variance: float) -> None:
        span, chosen[term] = places[term], variance
        own = information[:, span, span] + np.eye(terms[term].size) / variance
        shares = np.linalg.solve(own, information[:, span])
        scores[:] -= (scores[:, None, span] @ shares)[:, 0]
        information[:] -= information[:, :, span] @ shares

    ceilings = [information[:, span, span].max() for span in places]
    for term, variance in enumerate(required.variances):
        add(term, variance)
    for _ in range(_MOST_PASSES):
        gains = {term: best(term)[0] for term in range(len(terms)) if term not in chosen}
        if not (queue := {term: gain for term, gain in gains.items() if gain > 0}):
            break
        while queue:  # a term's gain seldom grows, so only the leader's is brought up to date
            term = max(queue, key=queue.__getitem__)
            del queue[term]
            gain, variance = best(term)
            if gain > 0 and gain >= max(queue.values(), default=0):
                add(term, variance)
            elif gain > 0:
                queue[term] = gain
    order = sorted(chosen)
    form = Form(tuple(terms[t] for t in order), tuple(chosen[t] for t in order))
    return form, np.concatenate([design[places[term]] for term in order])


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
