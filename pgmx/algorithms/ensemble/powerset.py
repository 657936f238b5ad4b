"""The ensemble's distribution over a factor's combinations.

A combination's log-probability is a weighted sum: of how well it fits the labels' own
probabilities, of how common it is, and of what the members make of it as a class. Those are
ridge regression, the forests, and naive Bayes where features are sparse. So it is a geometric mean
of those estimates, with exponents learned on held-out predictions. How common a combination is also
reflects what the features do to its labels, so the pairs whose errors go together most get a term
of their own.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax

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
from pgmx.algorithms.ensemble.naive_bayes import BayesFit, NaiveBayes, presence
from pgmx.algorithms.ensemble.stacking import STACKED_CELLS, Choices, fit_softmax, sigmoid, soft_log
from pgmx.algorithms.ensemble.unlisted import Unlisted
from pgmx.algorithms.multilabel.gaps import combination_posterior
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import N_FOLDS, Factor, HeldOut
from pgmx.data.rows.folds import assign_folds

# A factor with no more combinations than this also lists those that training did not show.
_MOST_LISTED = 256
# Where the weights start and what they are drawn to, in the order of `Combinations.terms`.
_DEFAULT_WEIGHTS = np.array([0.5, -0.3, 0.3, -0.5, 0.15, 0.1, 0.15, 0.05, 0])
# With another model's probabilities, the members must earn their weight.
_PRECOMPUTED_WEIGHTS = np.array([0.9, -0.6, 0.6, -0.5, 0, 0, 0, 0, 0])
_PRECISION = 5.0  # of that prior: more suits a small table, and less a long one
_UNLISTED_ROWS = 1_500  # they tell the share of unlisted combinations to about a point


class Estimates(NamedTuple):
    """What the members say of each (row, combination)."""

    ridge: np.ndarray
    forests: list[np.ndarray]
    naive_bayes: np.ndarray | None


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

    def terms(self, logits: np.ndarray, counts: np.ndarray, estimates: Estimates) -> np.ndarray:
        """(terms, rows, combinations). Without a forest of its own, the shared one counts twice."""
        shares = np.maximum(counts, 1) / self.counts.sum()
        ridge, forests, naive_bayes = estimates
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
        probabilities = sigmoid(logits[:, self.columns])
        for first, second in self.pairs:
            errors = [self._paired[i] - probabilities[:, [i]] for i in (first, second)]
            terms.append(errors[0] * errors[1])
        stacked = np.empty((len(terms), *ridge.shape))
        for place, term in enumerate(terms):
            stacked[place] = term
        return stacked

    def _evidence(self, logits: np.ndarray) -> np.ndarray:
        """Each combination's log-probability under independent labels, up to a constant."""
        is_binary, one_hot = self._indicators
        return (one_hot @ np.where(is_binary, logits, -np.logaddexp(0, -logits)).T).T

    @cached_property
    def _paired(self) -> dict[int, np.ndarray]:
        """The value in each combination of each indicator that is in a pair."""
        return {i: self._indicators[1][:, i].toarray()[:, 0] for pair in self.pairs for i in pair}

    @cached_property
    def _prior_evidence(self) -> np.ndarray:
        return self._evidence(self.prior_logits)

    @cached_property
    def _indicators(self) -> tuple[np.ndarray, sparse.csr_matrix]:
        indicators = Indicators(self.n_states)
        return self.n_states[indicators.labels] == 2, indicators.one_hot(self.combinations)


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
        estimates = Estimates(
            similarities @ self.ridge_weights,
            forests,
            self.naive_bayes.evidence(presence(inputs.scaled)) if self.naive_bayes else None,
        )
        terms = listing.terms(inputs.logits, listing.counts, estimates)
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
        data = shared.data
        problem, n_states = data.problem, data.indicators.n_states[list(factor)]
        self.lists_all = prod(n_states.tolist()) <= _MOST_LISTED
        combinations, self.filled, self.targets = _classes(shared, factor, self.lists_all)
        columns, counts = data.indicators.columns(factor), self.targets.T @ problem.weights
        prior_logits = logit(shared.ensemble.priors[columns])

        own = None if len(factor) == data.codes.shape[1] else data.own_forest(factor)
        self.shared, rows = shared, data.binned.validation_rows
        self.codes, self.sample_weight = problem.codes[:, factor][rows], problem.weights[rows]
        pairs = dependent_pairs(Indicators(n_states), self.codes, shared.logits[:, columns])
        self.listing = Combinations(combinations, n_states, columns, prior_logits, counts, pairs)
        self.folds = assign_folds(problem.group_ids[rows], N_FOLDS)
        self.ridge = data.own_ridge(factor, shared.ridge.params) or shared.ridge
        self.projection = self.ridge.project(self.targets)
        self.forests = [shared.forest] if own is None else [shared.forest, own]
        self.tables = [forest.members @ self.targets for forest in self.forests]
        is_sparse = sparse.issparse(data.scaled) and data.scaled.shape[1] > 0
        self.bayes = BayesFit.learn(data.scaled, self.targets, problem) if is_sparse else None
        self.batch_rows = 1 + STACKED_CELLS // len(combinations)

        stacked = np.arange(0, len(rows), 1 + len(rows) // self.batch_rows)
        self.stacked, self.stacked_folds = self._labelled_choices(stacked), self.folds[stacked]
        default = _PRECOMPUTED_WEIGHTS if shared.ensemble.is_precomputed else _DEFAULT_WEIGHTS
        self.default = np.r_[default[: len(self.stacked.terms) - len(pairs)], np.zeros(len(pairs))]
        self.fitted = StackedPowerset(
            self.listing,
            None if self.ridge is shared.ridge else self.ridge.kernel,
            self.ridge.coefficients(self.projection),
            self.tables,
            None if own is None else own.forest,
            fit_softmax(self.stacked, self.default, _PRECISION, self.default),
            self.bayes.fitted if self.bayes else None,
        )
        if not self.lists_all:
            self._fit_mixture(stacked)

    def held_out(self) -> HeldOut:
        # Even eight weights flatter the rows they were fitted on, enough to sway a close choice.
        for fold in np.unique(self.folds):
            rest = self.stacked.of_rows(self.stacked_folds != fold)
            weights = fit_softmax(rest, self.default, _PRECISION, self.fitted.weights)
            held = np.flatnonzero(self.folds == fold)
            for rows in np.array_split(held, -(-len(held) // self.batch_rows)):
                probabilities = self._held_out_choices(rows).probabilities(weights)
                yield rows, self.fitted.distribution(probabilities, self.shared.logits[rows])

    def _fit_mixture(self, stacked: np.ndarray) -> None:
        """One step of EM, in which the list learns from the rows that it accounts for."""
        others = np.setdiff1d(np.arange(len(self.codes)), stacked)
        more = np.random.default_rng(0).permutation(others)[: max(0, _UNLISTED_ROWS - len(stacked))]
        unlisted, listed = self._fit_unlisted([stacked], self.fitted.weights)
        mixture = unlisted.smooth(listed, self.shared.logits[stacked][:, self.listing.columns])
        shares = mixture.given(self.codes[stacked]).shares[0]
        row_weights = self.sample_weight[stacked] * np.maximum(shares, 1e-9)
        self.stacked = self.stacked._replace(sample_weight=row_weights)
        weights = fit_softmax(self.stacked, self.default, _PRECISION, self.fitted.weights)
        batches = [more[i : i + self.batch_rows] for i in range(0, len(more), self.batch_rows)]
        unlisted = self._fit_unlisted([stacked, *batches], weights)[0]
        self.fitted = replace(self.fitted, weights=weights, unlisted=unlisted)

    def _fit_unlisted(
        self, batches: list[np.ndarray], weights: np.ndarray
    ) -> tuple[Unlisted, Powerset]:
        """From batches of validation rows, of which the first is `stacked`; and their list."""
        choices = chain([self.stacked], map(self._held_out_choices, batches[1:]))
        probabilities = np.vstack([each.probabilities(weights) for each in choices])
        listing, rows = self.listing, np.concatenate(batches)
        listed = Powerset(listing.combinations, probabilities, listing.n_states)
        logits, indicators = (
            self.shared.logits[rows][:, listing.columns],
            Indicators(listing.n_states),
        )
        return Unlisted.learn(
            indicators, listed, logits, self.codes[rows], self.sample_weight[rows]
        ), listed

    def _held_out_choices(self, rows: np.ndarray) -> Choices:
        """These validation rows, unlabelled, among the combinations that other groups list."""
        counts = self.shared.data.totals(self.targets, rows)
        pairs = zip(self.forests, self.tables, strict=True)
        estimates = Estimates(
            self.ridge.held_out(self.projection, self.targets, rows),
            [(forest.out_of_bag[rows] @ table).toarray() for forest, table in pairs],
            self.bayes.held_out(rows) if self.bayes else None,
        )
        terms = self.listing.terms(self.shared.logits[rows], counts, estimates)
        # With gaps, a combination that only this row lists still draws some weight from others.
        listed = (
            counts if self.filled is self.targets else self.shared.data.totals(self.filled, rows)
        )
        allowed = self.lists_all | (listed > 1e-9)
        allowed |= ~allowed.any(axis=1, keepdims=True)
        return Choices(terms, allowed, allowed, self.sample_weight[rows])

    def _labelled_choices(self, rows: np.ndarray) -> Choices:
        """Where a row's own combination is not listed, the nearest ones stand for it.

        That is only a start, from which `_fit_mixture` finds the rows that the list accounts for.
        """
        choices = self._held_out_choices(rows)
        distances = mismatches(self.codes[rows], self.listing.combinations)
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
