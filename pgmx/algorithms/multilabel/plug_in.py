"""Factors learned by the user's classifier: one class a combination, or one classifier a link."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from pgmx._memory import blocks
from pgmx._stored import stored_as
from pgmx.algorithms.decision.combinations import distinct_rows
from pgmx.algorithms.decision.distributions import Powerset, PredictiveDistribution
from pgmx.algorithms.decision.independent import Independent
from pgmx.algorithms.decision.smoothed import SmoothedPowerset
from pgmx.algorithms.multilabel.chain import N_PATHS, chain_distribution, chain_order, wants_chain
from pgmx.algorithms.multilabel.classifier import Classifier
from pgmx.algorithms.multilabel.gaps import (
    combination_posterior,
    likeliest_states,
    state_frequencies,
)
from pgmx.algorithms.multilabel.protocols import (
    Factor,
    FittedFactor,
    HeldOut,
    Matrix,
    Problem,
    Transform,
)
from pgmx.algorithms.multilabel.scaling import dense


@stored_as("classifier good turing")
class GoodTuring(NamedTuple):
    """The mass of unseen combinations is about that of the combinations that were seen once.

    It is spread by independent labels, half way between a row's own marginals and those of the
    combinations seen once, since the row's own point mostly at listed ones.
    """

    share: float
    marginals: np.ndarray  # (labels, states), among the combinations seen once

    @classmethod
    def learn(
        cls, combinations: np.ndarray, counts: np.ndarray, n_states: np.ndarray
    ) -> "GoodTuring":
        once = combinations[counts == 1]
        shares = [
            (len(once) * state_frequencies(own, n) + 1 / n) / (len(once) + 1)
            for own, n in zip(once.T, n_states, strict=True)
        ]
        marginals = Independent.of([share[None] for share in shares]).probabilities[0]
        return cls((len(once) + 1) / (counts.sum() + 2), marginals)

    def smooth(self, listed: Powerset) -> SmoothedPowerset:
        own = Independent.of(listed.marginals()).probabilities
        log_odds = np.full(len(own), logit(self.share))
        return SmoothedPowerset(listed, Independent((own + self.marginals) / 2), log_odds)


@stored_as("classifier plug in powerset")
@dataclass(frozen=True, eq=False)
class PlugInPowerset:
    classifier: Classifier
    combinations: np.ndarray
    n_states: np.ndarray
    unlisted: GoodTuring | None = None

    @property
    def cells_per_row(self) -> int:
        return len(self.combinations) + self.n_states.max() * len(self.n_states)

    def given(self, inputs: Matrix) -> PredictiveDistribution:
        listed = Powerset(self.combinations, self.classifier.probabilities(inputs), self.n_states)
        return listed if self.unlisted is None else self.unlisted.smooth(listed)


@stored_as("classifier plug in chain")
@dataclass(frozen=True, eq=False)
class PlugInChain:
    classifiers: list[Classifier]
    order: np.ndarray
    n_states: np.ndarray

    @property
    def cells_per_row(self) -> int:
        return N_PATHS * len(self.order)

    def given(self, inputs: Matrix) -> PredictiveDistribution:
        link = partial(self._link, inputs)
        return chain_distribution(link, self.order, self.n_states, inputs.shape[0])

    def _link(self, X: Matrix, step: int, paths: np.ndarray, _: np.ndarray) -> np.ndarray:
        _, n_rows, n_paths = paths.shape
        # Many of a row's paths are the same so far, and the classifier is the slow part.
        halves = np.divmod(np.arange(n_rows).repeat(n_paths), 1 << 15)
        asked, places = distinct_rows(np.vstack([*halves, paths.reshape(step, n_rows * n_paths)]).T)
        rows, earlier = (asked[:, 0] << 15) + asked[:, 1], asked[:, 2:]
        n_states = self.n_states[self.order[:step]]
        answers = [
            self.classifiers[step].probabilities(beside(X[rows[part]], earlier[part], n_states))
            for part in blocks(len(rows), X.size // n_rows + n_states.sum())
        ]
        return np.concatenate(answers)[places].T.reshape(-1, n_rows, n_paths)


@stored_as("classifier container")
class Container(NamedTuple):
    """A classifier that was fitted on a dense matrix may refuse a sparse one."""

    allows_sparse: bool

    def apply(self, X: Matrix) -> Matrix:
        return X if self.allows_sparse else dense(X)


class PlugInLearner:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.transform: Transform = Container(sparse.issparse(problem.X))

    def fit(self, factor: Factor) -> FittedFactor:
        return _fit(self.problem.of_labels(factor))

    def held_out(self, factor: Factor) -> tuple[HeldOut, None]:
        return _cross_validate(self.problem.of_labels(factor)), None


def completed(problem: Problem) -> np.ndarray:
    """The codes, with each row's gaps drawn given its features and its known labels."""
    if not problem.has_gaps:
        return problem.codes
    unweighted = problem._replace(class_weight={})
    marginals = [
        Classifier.fit(unweighted, column, n_states).probabilities(problem.X)
        for column, n_states in zip(problem.codes.T, problem.n_states, strict=True)
    ]
    rng = np.random.default_rng(problem.seed)
    drawn = [np.log(m + 1e-300) + rng.gumbel(size=m.shape) for m in marginals]
    guesses = np.vstack([likeliest_states(problem.codes, found) for found in (marginals, drawn)])
    combinations = distinct_rows(guesses)[0]
    posterior = combination_posterior(problem.codes, marginals, combinations, problem.weights)
    posterior.data /= rng.exponential(size=posterior.nnz)  # the largest of these is a draw
    return combinations[np.asarray(posterior.argmax(axis=1)).ravel()]


def _fit(problem: Problem) -> FittedFactor:
    n_states = problem.n_states
    if len(n_states) == 1:
        classifier = Classifier.fit(problem, problem.codes[:, 0], n_states[0])
        return PlugInPowerset(classifier, np.arange(n_states[0], dtype=np.int16)[:, None], n_states)
    codes = completed(problem)
    if not _wants_chain(problem):
        combinations, classes = distinct_rows(codes)
        classes[(problem.codes < 0).all(axis=1)] = -1
        classifier = Classifier.fit(problem._replace(codes=codes), classes, len(combinations))
        unlisted = None
        if len(combinations) < prod(n_states.tolist()):
            counts = np.bincount(classes[classes >= 0], minlength=len(combinations))
            unlisted = GoodTuring.learn(combinations, counts, n_states)
        return PlugInPowerset(classifier, combinations, n_states, unlisted)
    order, classifiers = chain_order(codes), []
    for step, label in enumerate(order):
        inputs = beside(problem.X, codes[:, order[:step]], n_states[order[:step]])
        link = problem.of_labels((label,))._replace(X=inputs)
        classifiers.append(Classifier.fit(link, link.codes[:, 0], n_states[label]))
    return PlugInChain(classifiers, order, n_states)


def _wants_chain(problem: Problem) -> bool:
    """A link learns only from the rows that know its label, which suits labels with gaps."""
    prefers_chain = problem.distribution == "auto" and problem.has_gaps
    return wants_chain("chain" if prefers_chain else problem.distribution, problem.codes)


def _cross_validate(problem: Problem) -> HeldOut:
    # Folds have fewer rows, and must not change the kind of distribution being validated.
    problem = problem._replace(distribution="chain" if _wants_chain(problem) else "powerset")
    groups, rows = problem.group_ids, problem.validation_rows
    order = np.random.default_rng(problem.seed).permutation(len(rows))
    for held in map(np.flatnonzero, problem.of_rows(rows).folds(order)):
        kept = ~np.isin(groups, groups[rows[held]])
        yield held, _fit(problem.of_rows(kept)).given(problem.X[rows[held]])


def beside(X: Matrix, codes: np.ndarray, n_states: np.ndarray) -> Matrix:
    """The features, then an indicator for each state but the first of each of these labels."""
    labels = np.arange(len(n_states)).repeat(n_states - 1)
    states = np.arange(len(labels)) - labels.searchsorted(labels) + 1
    one_hot = (codes[:, labels] == states).astype(np.float64)
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_matrix(one_hot)], format="csr")
    return np.hstack([X, one_hot])
