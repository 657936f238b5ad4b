"""The ensemble's distribution over a factor's combinations.

A combination's log-probability is a weighted sum: of how well it fits the labels' own
probabilities, of how common it is, and of what the members make of it as a class. Those are
ridge regression, the forests, and naive Bayes on sparse or long tables. So it is a geometric mean
of those estimates, with exponents learned on held-out predictions. How common a combination is also
reflects what the features do to its labels, so the pairs whose errors go together most get a term
of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax

from pgmx._memory import blocks
from pgmx._stored import stored_as
from pgmx.algorithms.decision.combinations import (
    all_combinations,
    distinct_rows,
    find_rows,
    mismatches,
)
from pgmx.algorithms.decision.distributions import Powerset, PredictiveDistribution
from pgmx.algorithms.ensemble.forest import Forest
from pgmx.algorithms.ensemble.kernel_ridge import Kernel
from pgmx.algorithms.ensemble.links import dependent_pairs
from pgmx.algorithms.ensemble.members import FOREST_FLOOR, RIDGE_FLOOR, EnsembleFit, MemberOutputs
from pgmx.algorithms.ensemble.naive_bayes import BayesFit, NaiveBayes
from pgmx.algorithms.ensemble.stacking import (
    STACKED_CELLS,
    Choices,
    Prior,
    fit_softmax,
    sigmoid,
    soft_log,
)
from pgmx.algorithms.ensemble.unlisted import Unlisted
from pgmx.algorithms.multilabel.gaps import combination_posterior
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Factor, HeldOut
from pgmx.algorithms.protocols import Floats

# A factor with no more combinations than this also lists those that training did not show.
_MOST_LISTED = 256
# In the order of `Combinations.terms`. More precision suits a small table, and less a long one.
_PRIOR = Prior([0.5, -0.3, 0.3, -0.5, 0.15, 0.1, 0.15, 0.05, 0], 5)
# With another model's probabilities, the members must earn their weight.
_PRECOMPUTED_PRIOR = Prior([0.9, -0.6, 0.6, -0.5, 0, 0, 0, 0, 0], 5)
_UNLISTED_ROWS = 1_500  # they tell the share of unlisted combinations to about a point


@stored_as("classifier combinations")
@dataclass(frozen=True, eq=False)
class Combinations:
    """A factor's combinations, and what is known of them before any x."""

    combinations: np.ndarray
    n_states: np.ndarray
    columns: np.ndarray  # the factor's indicators among all
    prior_logits: np.ndarray  # of those
    counts: np.ndarray
    pairs: tuple[tuple[int, int], ...] = ()  # of indicators, whose errors are multiplied

    def terms(
        self, logits: Floats, counts: Floats, ridge: Floats, forests: list[Floats], naive_bayes: Any
    ) -> np.ndarray:
        """(terms, rows, combinations), from what the members say of each row and combination.

        Without a forest of its own, the shared one counts twice.
        """
        shares = np.maximum(counts, 1) / self.counts.sum()
        roots = np.sqrt(shares)
        votes = [soft_log(found, FOREST_FLOOR * roots) for found in forests]
        terms = [
            self._evidence(logits[:, self.columns]),
            self._prior_evidence,
            np.log(shares),
            np.maximum(1 - counts, 0),  # whether it is unseen
            soft_log(ridge, RIDGE_FLOOR * roots),
            3 * ridge,
            votes[0],
            votes[-1],
        ]
        if naive_bayes is not None:
            terms.append(naive_bayes)
        stacked = np.empty((len(terms) + len(self.pairs), *ridge.shape))
        for place, term in enumerate(terms):
            stacked[place] = term
        columns, values = self._paired
        errors = values - sigmoid(logits.T[columns])[..., None]
        np.multiply(errors[0], errors[1], out=stacked[len(terms) :])
        return stacked

    def _evidence(self, logits: np.ndarray) -> np.ndarray:
        """Each combination's log-probability under independent labels, up to a constant."""
        is_binary, one_hot = self._indicators
        return np.where(is_binary, logits, -np.logaddexp(0, -logits)) @ one_hot

    @cached_property
    def _paired(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs' columns (2, pairs), and their values (2, pairs, 1, combinations)."""
        ends = np.array(self.pairs, int).reshape(-1, 2).T
        return self.columns[ends], self._indicators[1][ends, None]

    @cached_property
    def _prior_evidence(self) -> np.ndarray:
        return self._evidence(self.prior_logits)

    @cached_property
    def _indicators(self) -> tuple[np.ndarray, np.ndarray]:
        indicators = Indicators(self.n_states)
        return self.n_states[indicators.labels] == 2, indicators.one_hot(
            self.combinations
        ).T.toarray()


@stored_as("classifier stacked powerset")
@dataclass(frozen=True, eq=False)
class StackedPowerset:
    listing: Combinations
    own_kernel: Kernel | None
    ridge_weights: np.ndarray
    leaf_tables: list[sparse.csr_matrix]  # of the shared forest, then of its own if it has one
    own_forest: Forest | None
    weights: np.ndarray
    naive_bayes: NaiveBayes | None = None
    unlisted: Unlisted | None = None

    @property
    def cells_per_row(self) -> int:
        return 2 * len(self.weights) * len(self.listing.combinations)

    def given(self, inputs: MemberOutputs) -> PredictiveDistribution:
        listing, own = self.listing, self.own_forest
        forests = [inputs.forest.average(inputs.leaves, self.leaf_tables[0])]
        if own is not None:
            forests.append(own.average(own.leaves(inputs.bins), self.leaf_tables[1]))
        similarities = inputs.similarities
        if self.own_kernel is not None:
            similarities = self.own_kernel.similarities(inputs.scaled)
        ridge, bayes = similarities @ self.ridge_weights, self.naive_bayes
        evidence = bayes and bayes.evidence(inputs.scaled)
        terms = listing.terms(inputs.logits, listing.counts, ridge, forests, evidence)
        probabilities = softmax(np.einsum("k,krc->rc", self.weights, terms), axis=1)
        return self.distribution(probabilities, inputs.logits)

    def distribution(self, probabilities: np.ndarray, logits: np.ndarray) -> PredictiveDistribution:
        """From the probabilities of the listed combinations, and the logits of all labels."""
        listed = Powerset(self.listing.combinations, probabilities, self.listing.n_states)
        if self.unlisted is None:
            return listed
        return self.unlisted.smooth(listed, logits[:, self.listing.columns])


class PowersetFit:
    """Fits a `StackedPowerset`, and keeps what it takes to validate it."""

    def __init__(self, shared: EnsembleFit, factor: Factor) -> None:
        data, self.shared = shared.data, shared
        self.problem = problem = data.problem.validated(factor)
        self.lists_all = prod(problem.n_states.tolist()) <= _MOST_LISTED
        combinations, self.filled, self.targets = _classes(shared, factor, self.lists_all)
        columns, counts = data.indicators.columns(factor), self.targets.T @ data.problem.weights
        self.logits, priors = shared.logits[:, columns], logit(shared.ensemble.priors[columns])
        pairs = dependent_pairs(Indicators(problem.n_states), problem.codes, self.logits)
        self.listing = Combinations(combinations, problem.n_states, columns, priors, counts, pairs)

        own = None if len(factor) == data.codes.shape[1] else data.own_forest(factor)
        self.forests = [shared.forest] if own is None else [shared.forest, own]
        self.tables = [forest.members @ self.targets for forest in self.forests]
        self.ridge = data.own_ridge(factor, shared.ridge.params) or shared.ridge
        self.projection = self.ridge.project(self.targets)
        # Dense features gain only in a long table, of which the kernel keeps just a sample.
        is_long = len(data.codes) > self.ridge.params.n_landmarks
        wants_bayes = data.scaled.shape[1] > 0 and (is_long or sparse.issparse(data.scaled))
        self.bayes = BayesFit(data.scaled, self.targets, data.problem) if wants_bayes else None

        step = 1 + len(self.logits) // (1 + STACKED_CELLS // len(combinations))
        self.rows = np.arange(0, len(self.logits), step)  # those that the weights are fitted on
        self.stacked = self._labelled_choices(self.rows)
        means, precision = _PRECOMPUTED_PRIOR if shared.ensemble.is_precomputed else _PRIOR
        means = np.r_[means[: len(self.stacked.terms) - len(pairs)], np.zeros(len(pairs))]
        self.prior = Prior(means, precision)
        weights, unlisted = fit_softmax(self.stacked, self.prior, means), None
        if not self.lists_all:
            weights, unlisted = self._fit_mixture(weights)
        self.fitted = StackedPowerset(
            self.listing,
            None if self.ridge is shared.ridge else self.ridge.kernel,
            self.ridge.coefficients(self.projection),
            self.tables,
            None if own is None else own.forest,
            weights,
            self.bayes.fitted if self.bayes else None,
            unlisted,
        )

    def held_out(self) -> HeldOut:
        # Even eight weights flatter the rows they were fitted on, enough to sway a close choice.
        for is_held in self.problem.folds():
            rest = self.stacked.of_rows(~is_held[self.rows])
            weights = fit_softmax(rest, self.prior, self.fitted.weights)
            for rows, probabilities in self._predictions(np.flatnonzero(is_held), weights):
                yield rows, self.fitted.distribution(probabilities, self.shared.logits[rows])

    def _fit_mixture(self, weights: np.ndarray) -> tuple[np.ndarray, Unlisted]:
        """One step of EM, in which the list learns from the rows that it accounts for."""
        rows, problem, listing = self.rows, self.problem, self.listing
        listed = Powerset(
            listing.combinations, self.stacked.probabilities(weights), problem.n_states
        )
        unlisted = Unlisted.learn(listed, self.logits[rows], problem.of_rows(rows))
        shares = unlisted.smooth(listed, self.logits[rows]).given(problem.codes[rows]).shares[0]
        row_weights = problem.weights[rows] * np.maximum(shares, 1e-9)
        self.stacked = self.stacked._replace(sample_weight=row_weights)
        weights = fit_softmax(self.stacked, self.prior, weights)

        others = np.random.default_rng(0).permutation(np.delete(range(len(self.logits)), rows))
        more = others[: max(0, _UNLISTED_ROWS - len(rows))]
        found = [
            self.stacked.probabilities(weights),
            *(p for _, p in self._predictions(more, weights)),
        ]
        listed, rows = replace(listed, probabilities=np.vstack(found)), np.r_[rows, more]
        return weights, Unlisted.learn(listed, self.logits[rows], problem.of_rows(rows))

    def _predictions(self, rows: np.ndarray, weights: np.ndarray) -> Iterator[tuple[Any, Any]]:
        """Blocks of these validation rows, and their probabilities of the listed combinations."""
        has_all = len(self.rows) == len(self.logits)
        choices_of = self.stacked.of_rows if has_all else self._held_out_choices
        for block in blocks(len(rows), len(weights) * len(self.listing.combinations)):
            yield rows[block], choices_of(rows[block]).probabilities(weights)

    def _held_out_choices(self, rows: np.ndarray) -> Choices:
        """These validation rows, unlabelled, among the combinations that other groups list."""
        data, pairs = self.shared.data, zip(self.forests, self.tables, strict=True)
        terms = self.listing.terms(
            self.shared.logits[rows],
            counts := data.totals(self.targets, rows),
            self.ridge.held_out(self.projection, self.targets, rows),
            [forest.out_of_bag(table, rows) for forest, table in pairs],
            self.bayes and self.bayes.held_out(rows),
        )
        # With gaps, a combination that only this row lists still draws some weight from others.
        listed = counts if self.filled is self.targets else data.totals(self.filled, rows)
        allowed = self.lists_all | (listed > 1e-9)
        allowed |= ~allowed.any(axis=1, keepdims=True)
        return Choices(terms, allowed, allowed, self.problem.weights[rows])

    def _labelled_choices(self, rows: np.ndarray) -> Choices:
        """Where a row's own combination is not listed, the nearest ones stand for it.

        That is only a start, from which `_fit_mixture` finds the rows that the list accounts for.
        """
        choices = self._held_out_choices(rows)
        distances = mismatches(self.problem.codes[rows], self.listing.combinations)
        distances = np.where(choices.allowed, distances, np.inf)
        return choices._replace(observed=distances == distances.min(axis=1, keepdims=True))


def _classes(
    shared: EnsembleFit, factor: Factor, lists_all: bool
) -> tuple[np.ndarray, sparse.csr_matrix, sparse.csr_matrix]:
    """The combinations, and as (rows, combinations) each row's likeliest and its probabilities."""
    data, problem = shared.data, shared.data.problem.of_labels(factor)
    filled = data.codes[:, factor]
    combinations = all_combinations(problem.n_states) if lists_all else distinct_rows(filled)[0]
    likeliest = sparse.identity(len(combinations), format="csr")[find_rows(filled, combinations)]
    targets = likeliest
    if problem.has_gaps:
        probabilities = sigmoid(shared.logits[:, data.indicators.columns(factor)])
        marginals = Indicators(problem.n_states).marginals(probabilities)
        targets = combination_posterior(problem.codes, marginals, combinations, problem.weights)
    return combinations, likeliest, targets
