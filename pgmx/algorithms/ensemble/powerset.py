"""The ensemble's distribution over a factor's combinations.

A combination's log-probability is a weighted sum: of how well it fits the labels' own
probabilities, of how common it is, and of what ridge regression and the forests make of it as a
class. So it is a geometric mean of those estimates, with exponents learned on held-out predictions.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax

from pgmx._stored import stored_as
from pgmx.algorithms.decision.combinations import all_combinations, distinct_rows, find_rows
from pgmx.algorithms.decision.distributions import Powerset, PredictiveDistribution
from pgmx.algorithms.ensemble.forest import Forest
from pgmx.algorithms.ensemble.kernel_ridge import Kernel
from pgmx.algorithms.ensemble.members import FOREST_FLOOR, RIDGE_FLOOR, EnsembleFit, MemberOutputs
from pgmx.algorithms.ensemble.stacking import fit_softmax, soft_log
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Factor, Validation

# A factor with no more combinations than this also lists those that training did not show.
_MOST_LISTED = 256
# In the order of `Combinations.terms`.
_DEFAULT_WEIGHTS = np.array([0.5, -0.3, 0.3, -0.5, 0.15, 0.1, 0.15, 0.05])
_PRECISION = 5.0
_N_FOLDS = 3
_BATCH_CELLS = 300_000


@stored_as("classifier combinations")
@dataclass(frozen=True, eq=False)
class Combinations:
    """A factor's combinations, and what is known of them before any x."""

    combinations: np.ndarray
    n_states: np.ndarray
    columns: np.ndarray  # the factor's indicators among all
    prior_logits: np.ndarray  # of those
    counts: np.ndarray

    def terms(
        self, logits: np.ndarray, counts: np.ndarray, ridge: np.ndarray, forests: list[np.ndarray]
    ) -> np.ndarray:
        """(terms, rows, combinations). Without a forest of its own, the shared one counts twice."""
        one_hot = Indicators(self.n_states).one_hot(self.combinations).T
        shares = np.maximum(counts, 1) / self.counts.sum()
        forest_floor = FOREST_FLOOR * np.sqrt(shares)
        votes = [soft_log(estimates, forest_floor) for estimates in forests]
        terms = np.broadcast_arrays(
            self._evidence(logits[:, self.columns]) @ one_hot,
            self._evidence(self.prior_logits) @ one_hot,
            np.log(shares),
            counts == 0,
            soft_log(ridge, RIDGE_FLOOR * np.sqrt(shares)),
            3 * ridge,
            votes[0],
            votes[-1],
        )
        return np.stack(terms)

    def _evidence(self, logits: np.ndarray) -> np.ndarray:
        """What setting each indicator adds to the log-probability of independent labels."""
        is_binary = self.n_states[Indicators(self.n_states).labels] == 2
        return np.where(is_binary, logits, -np.logaddexp(0, -logits))


@stored_as("classifier stacked powerset")
@dataclass(frozen=True, eq=False)
class StackedPowerset:
    listing: Combinations
    own_kernel: Kernel | None
    ridge_weights: np.ndarray
    leaf_tables: list[sparse.csr_matrix]  # of the shared forest, then of its own if it has one
    own_forest: Forest | None
    weights: np.ndarray

    @property
    def cells_per_row(self) -> int:
        return 2 * len(self.weights) * len(self.listing.combinations)

    def given(self, inputs: MemberOutputs) -> PredictiveDistribution:
        listing, leaf_weights = self.listing, [inputs.leaf_weights]
        if self.own_forest is not None:
            leaf_weights.append(self.own_forest.leaf_weights(inputs.bins))
        forests = [(r @ t).toarray() for r, t in zip(leaf_weights, self.leaf_tables, strict=True)]
        similarities = inputs.similarities
        if self.own_kernel is not None:
            similarities = self.own_kernel.similarities(inputs.scaled)
        ridge = similarities @ self.ridge_weights
        terms = listing.terms(inputs.logits, listing.counts, ridge, forests)
        probabilities = softmax(np.tensordot(self.weights, terms, 1), axis=1)
        return Powerset(listing.combinations, probabilities, listing.n_states)


class PowersetFit:
    """Fits a `StackedPowerset`, and keeps what it takes to validate it."""

    def __init__(self, shared: EnsembleFit, factor: Factor) -> None:
        data = shared.data
        codes, n_states = data.codes[:, factor], data.indicators.n_states[list(factor)]
        self.lists_all = prod(n_states.tolist()) <= _MOST_LISTED
        combinations = all_combinations(n_states) if self.lists_all else distinct_rows(codes)[0]
        classes, columns = find_rows(codes, combinations), data.indicators.columns(factor)
        counts = np.bincount(classes, minlength=len(combinations))
        prior_logits = logit(shared.ensemble.priors[columns])
        self.listing = Combinations(combinations, n_states, columns, prior_logits, counts)

        targets = sparse.identity(len(combinations), format="csr")[classes]
        own = None if len(factor) == data.codes.shape[1] else data.own_forest(factor)
        self.shared, self.classes = shared, classes[data.binned.validation_rows]
        self.ridge = data.own_ridge(factor) or shared.ridge
        self.projection = self.ridge.project(targets)
        self.forests = [shared.forest] if own is None else [shared.forest, own]
        self.tables = [forest.members @ targets for forest in self.forests]
        self.batch_rows = 1 + _BATCH_CELLS // len(combinations)

        # A row whose combination would not be listed without it says nothing of the weights.
        rows = np.flatnonzero(self.lists_all | (counts[self.classes] > 1))
        rows = rows[:: 1 + len(rows) // self.batch_rows]
        self.stacked = rows, *self._held_out_terms(rows)
        weights = self._weights(slice(None), _DEFAULT_WEIGHTS)
        self.fitted = StackedPowerset(
            self.listing,
            None if self.ridge is shared.ridge else self.ridge.kernel,
            self.ridge.coefficients(self.projection),
            self.tables,
            None if own is None else own.forest,
            weights,
        )

    def validate(self) -> Validation:
        combinations, n_rows = self.listing.combinations, len(self.classes)
        batches, parts = [], []
        # Even eight weights flatter the rows they were fitted on, enough to sway a close choice.
        for fold in range(min(_N_FOLDS, n_rows)):
            weights = self._weights(self.stacked[0] % _N_FOLDS != fold, self.fitted.weights)
            held = np.arange(fold, n_rows, _N_FOLDS)
            for rows in np.array_split(held, -(-len(held) // self.batch_rows)):
                terms, allowed = self._held_out_terms(rows)
                scores = np.where(allowed, np.tensordot(weights, terms, 1), -np.inf)
                found = Powerset(combinations, softmax(scores, axis=1), self.listing.n_states)
                parts.append(Validation.of(found, combinations[self.classes[rows]]))
                batches.append(rows)
        return Validation.joined(parts, batches)._replace(fitted=self.fitted)

    def _weights(self, chosen: slice | np.ndarray, start: np.ndarray) -> np.ndarray:
        rows, terms, allowed = self.stacked
        terms, y = np.ascontiguousarray(terms[:, chosen]), self.classes[rows[chosen]]
        return fit_softmax(terms, y, allowed[chosen], _DEFAULT_WEIGHTS, _PRECISION, start)

    def _held_out_terms(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The terms of these validation rows, and which combinations the other rows would list."""
        shared = self.shared
        own = self.classes[rows, None] == np.arange(len(self.listing.counts))
        counts = self.listing.counts - own
        ridge = self.ridge.held_out(self.projection, shared.data.binned.validation_rows[rows], own)
        pairs = zip(self.forests, self.tables, strict=True)
        forests = [(forest.out_of_bag[rows] @ table).toarray() for forest, table in pairs]
        terms = self.listing.terms(shared.logits[rows], counts, ridge, forests)
        return terms, self.lists_all | (counts > 0)
