"""Choose a predictor's terms, and how far to shrink each, by marginal likelihood.

This is the forward step of sparse Bayesian learning (Tipping and Faul 2003), on groups of columns.
It needs only the Gram matrix of a weighted least-squares problem, so it also serves a logit and a
spread, through their working responses.
"""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.columns.bases import Bases
from pgmx.algorithms.local_models.predictors import Term, spans
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.logit import gram

INTERCEPT = Term(())
FLAT = 1e12
"""A prior variance that leaves least squares as it is."""
# Terms are chosen again if a fit moves the logs of the rows' precisions by more than this.
MOST_SELECTIONS, SETTLED = 2, 0.5
# The prior variances that a term may take, two to a decade.
_VARIANCES = np.logspace(-5, 3, 17)
# Of a term that is always kept, over all its functions: less would shrink a weak effect away.
_LEAST_KEPT_VARIANCE = 0.25
# Of the slopes within states. Less would shrink those of parents that are collinear in a state.
_SLOPE_VARIANCE = 10.0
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
    required: Form,
    candidates: Sequence[Term],
    design: Floats,
    weights: Floats,
    targets: Floats,
    numbers: Collection[int] = (),
) -> tuple[Form, Floats]:
    """The required terms and the candidates that are worth their cost, and their rows of `design`.

    Candidates that are always kept come first. `weights` [output, row] are precisions, and
    `targets` are the responses times those. `numbers` are the parents that have no states.
    """
    terms = [*required.terms, *candidates]
    n_kept = len(required.terms) + sum(term.cost == -np.inf for term in candidates)
    # Bumps can stand in for any few terms, at a higher price, so those have a first turn alone.
    plain = [k for k, term in enumerate(terms) if not term.is_matched]
    start = _ForwardPath(terms, design, weights, targets)
    start.keep(n_kept, required.variances)

    def forward(together: Sequence[int]) -> _ForwardPath:
        path = copy(start)
        path.add_together(together)
        path.add_best(plain)
        path.add_best(range(len(terms)))
        return path

    # Slopes that differ between states may show only all together: one at a time, they are shrunk
    # too far, or other products stand in for them.
    path, products = forward([]), [k for k in plain if len(terms[k].bases) > 1]
    n_functions = [sum(len(b.values) for b in term.bases if b.parent in numbers) for term in terms]
    slopes = [k for k in products if n_functions[k] == 1]
    if len(slopes) > 1 and any(n_functions[k] for k in products if k in path.chosen):
        path = max(path, forward(slopes), key=lambda own: own.gain)
    order = sorted(path.chosen)
    form = Form(tuple(terms[k] for k in order), tuple(path.chosen[k] for k in order))
    return form, np.concatenate([design[:0], *(design[path.places[k]] for k in order)])


class _Offer(NamedTuple):
    gain: float
    variance: float
    """The prior variance that gives it."""
    strengths: Floats
    directions: Floats
    """The eigenvalues and eigenvectors of the term's information, for each output."""


class _ForwardPath:
    """Scores and information are conditional on the terms `chosen` so far, with their variances.

    Only those terms' rows of the Gram matrix are needed, as columns of its Cholesky factor.
    """

    def __init__(self, terms: Sequence[Term], design: Floats, weights: Floats, targets: Floats):
        self.places, self.chosen = spans(terms), dict[int, float]()
        self.gain = 0.0  # in nats, of the terms that were free to stay out
        self._design, self._weights = design, weights
        self._starts = np.array([span.start for span in self.places])
        self._sizes = np.diff(self._starts, append=len(design))
        self._costs = np.array([term.cost for term in terms], float)
        self._scores, self._factor = targets @ design.T, np.empty((len(weights), len(design), 0))
        self._diagonals, self._blocks = weights @ np.square(design).T, dict[int, Floats]()
        self._ceilings = np.maximum.reduceat(self._diagonals.max(axis=0), self._starts)

    def keep(self, n_terms: int, variances: Sequence[float]) -> None:
        """Add the first terms, in one pass over the design. Those without a variance pick one."""
        products = self._products(slice(0, self._sizes[:n_terms].sum()))
        for term in range(n_terms):
            [offer] = self._offers([term], variances[term : term + 1])
            self._add(term, offer, products[..., self.places[term]])

    def add_together(self, terms: Sequence[int]) -> None:
        """As one hypothesis, which pays one term's cost."""
        for term in terms:
            [offer] = self._offers([term], [_SLOPE_VARIANCE])
            self._add(term, offer, self._products(self.places[term]))
            self.gain += offer.gain + self._costs[term] * (term != terms[0])

    def add_best(self, offered: Iterable[int]) -> None:
        # A term whose scores are smaller than chance makes them is not worth a closer look.
        chance = self._diagonals - np.square(self._factor).sum(axis=2)
        excess = np.add.reduceat((np.square(self._scores) - chance).sum(axis=0), self._starts)
        left = [term for term in offered if excess[term] > 0 and term not in self.chosen]
        queue: dict[int, float] = {}
        for size in set(self._sizes[left]):
            alike = [term for term in left if self._sizes[term] == size]
            offers = zip(alike, self._offers(alike), strict=True)
            queue |= {term: offer.gain for term, offer in offers if offer.gain > 0}
        while queue:  # a term's gain seldom grows, so only the leader's is brought up to date
            term = max(queue, key=queue.__getitem__)
            del queue[term]
            [offer] = self._offers([term])
            if offer.gain > 0 and offer.gain >= max(queue.values(), default=0):
                self._add(term, offer, self._products(self.places[term]))
                self.gain += offer.gain
            elif offer.gain > 0:
                queue[term] = offer.gain

    def _offers(self, alike: list[int], variances: Sequence[float] = ()) -> list[_Offer]:
        """Of terms of one size, each at the best of these prior variances, or else of all."""
        at = self._starts[alike, None] + np.arange(size := self._sizes[alike[0]])
        used, blocks = self._factor[:, at], np.stack([self._block(term) for term in alike], 1)
        strengths, directions = np.linalg.eigh(blocks - used @ used.swapaxes(2, 3))
        along = (self._scores[:, at[:, None]] @ directions)[:, :, 0]
        tried = np.array(variances) if variances else _VARIANCES
        if not variances and self._costs[alike[0]] == -np.inf:
            tried = tried[tried * size >= _LEAST_KEPT_VARIANCE]
        # A direction that earlier terms have used up holds only rounding errors.
        is_free, each = strengths > 1e-9 * self._ceilings[alike, None], tried[:, None, None, None]
        widening = 1 + each * (strengths * is_free)
        gains = (each * (along**2 * is_free) / widening - np.log(widening)).sum(axis=(1, 3))
        best = gains.max(axis=0) / 2 - self._costs[alike], tried[gains.argmax(axis=0)]
        return list(map(_Offer, *best, strengths.swapaxes(0, 1), directions.swapaxes(0, 1)))

    def _add(self, term: int, offer: _Offer, products: Floats) -> None:
        """Nothing changes in place, so that a copy can take another path."""
        span, self.chosen = self.places[term], self.chosen | {term: offer.variance}
        ridge = max(1 / offer.variance, 1e-10 * self._ceilings[term])
        whitening = offer.directions / np.sqrt(offer.strengths.clip(min=0) + ridge)[:, None]
        new = (products - self._factor @ self._factor[:, span].swapaxes(1, 2)) @ whitening
        self._scores = self._scores - (new * (self._scores[:, None, span] @ whitening)).sum(axis=2)
        self._factor = np.concatenate([self._factor, new], axis=2)

    def _block(self, term: int) -> Floats:
        """[output, function, function] of the Gram matrix."""
        span = self.places[term]
        if self._sizes[term] == 1:
            return self._diagonals[:, span, None]
        if term not in self._blocks:
            self._blocks[term] = np.array([gram(self._design[span], own) for own in self._weights])
        return self._blocks[term]

    def _products(self, span: slice) -> Floats:
        """[output, function, function in the span] of the Gram matrix."""
        weighted = self._weights[:, None] * self._design[span]
        products = weighted.reshape(-1, weighted.shape[2]) @ self._design.T
        return products.reshape(*weighted.shape[:2], len(self._design)).swapaxes(1, 2)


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
