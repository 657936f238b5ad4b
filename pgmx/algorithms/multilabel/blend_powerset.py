"""The blend's distribution over a factor's combinations.

A combination's log-probability is a weighted sum: of how well it fits the labels' own
probabilities, of how common it is, and of what ridge regression and the forests make of it as a
class. So it is a geometric mean of those estimates, with exponents learned on held-out predictions.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax

from pgmx.algorithms.multilabel.experts import FOREST_FLOOR, RIDGE_FLOOR, Learned, Opinions
from pgmx.algorithms.multilabel.forest import Forest
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.kernel_ridge import Kernel
from pgmx.algorithms.multilabel.powerset import Powerset, all_combinations, distinct_rows, find_rows
from pgmx.algorithms.multilabel.protocols import Distribution, Factor, Trial
from pgmx.algorithms.multilabel.stacking import fit_softmax, soft_log

# A factor with no more combinations than this also lists those that training did not show.
_MOST_LISTED = 256
# In the order of `Listing.terms`.
_DEFAULT_WEIGHTS = np.array([0.5, -0.3, 0.3, -0.5, 0.15, 0.1, 0.15, 0.05])
_PRECISION = 5.0
_N_FOLDS = 3
_BATCH_CELLS = 300_000


@dataclass(frozen=True, eq=False)
class Listing:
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
        marks = Indicators(self.n_states).marks(self.combinations).T
        shares = np.maximum(counts, 1) / self.counts.sum()
        forest_floor = FOREST_FLOOR * np.sqrt(shares)
        votes = [soft_log(estimates, forest_floor) for estimates in forests]
        terms = np.broadcast_arrays(
            self._evidence(logits[:, self.columns]) @ marks,
            self._evidence(self.prior_logits) @ marks,
            np.log(shares),
            counts == 0,
            soft_log(ridge, RIDGE_FLOOR * np.sqrt(shares)),
            3 * ridge,
            votes[0],
            votes[-1],
        )
        return np.stack(terms)

    def _evidence(self, logits: np.ndarray) -> np.ndarray:
        """What marking each indicator adds to the log-probability of independent labels."""
        is_binary = self.n_states[Indicators(self.n_states).labels] == 2
        return np.where(is_binary, logits, -np.logaddexp(0, -logits))


@dataclass(frozen=True, eq=False)
class BlendPowerset:
    listing: Listing
    own_kernel: Kernel | None
    ridge_weights: np.ndarray
    leaf_tables: list[sparse.csr_matrix]  # of the shared forest, then of its own if it has one
    own_forest: Forest | None
    weights: np.ndarray

    @property
    def cells_per_row(self) -> int:
        return 2 * len(self.weights) * len(self.listing.combinations)

    def given(self, inputs: Opinions) -> Distribution:
        listing, reaches = self.listing, [inputs.reach]
        if self.own_forest is not None:
            reaches.append(self.own_forest.reach(inputs.bins))
        forests = [(r @ t).toarray() for r, t in zip(reaches, self.leaf_tables, strict=True)]
        similarities = inputs.similarities
        if self.own_kernel is not None:
            similarities = self.own_kernel.similarities(inputs.scaled)
        ridge = similarities @ self.ridge_weights
        terms = listing.terms(inputs.logits, listing.counts, ridge, forests)
        probabilities = softmax(np.tensordot(self.weights, terms, 1), axis=1)
        return Powerset(listing.combinations, probabilities, listing.n_states)


class PowersetFit:
    """Fits a `BlendPowerset`, and keeps what it takes to judge it."""

    def __init__(self, learned: Learned, factor: Factor) -> None:
        workshop = learned.workshop
        codes, n_states = workshop.codes[:, factor], workshop.indicators.n_states[list(factor)]
        self.lists_all = prod(n_states.tolist()) <= _MOST_LISTED
        combinations = all_combinations(n_states) if self.lists_all else distinct_rows(codes)[0]
        classes, columns = find_rows(codes, combinations), workshop.indicators.columns(factor)
        counts = np.bincount(classes, minlength=len(combinations))
        prior_logits = logit(learned.experts.priors[columns])
        self.listing = Listing(combinations, n_states, columns, prior_logits, counts)

        targets = sparse.identity(len(combinations), format="csr")[classes]
        own = None if len(factor) == workshop.codes.shape[1] else workshop.own_forest(factor)
        self.learned, self.classes = learned, classes[workshop.ground.judged]
        self.ridge = workshop.own_ridge(factor) or learned.ridge
        self.projection = self.ridge.project(targets)
        self.forests = [learned.forest] if own is None else [learned.forest, own]
        self.tables = [forest.members @ targets for forest in self.forests]
        self.batch_rows = 1 + _BATCH_CELLS // len(combinations)

        # A row whose combination would not be listed without it says nothing of the weights.
        rows = np.flatnonzero(self.lists_all | (counts[self.classes] > 1))
        rows = rows[:: 1 + len(rows) // self.batch_rows]
        self.stacked = rows, *self._held_out_terms(rows)
        weights = self._weights(slice(None), _DEFAULT_WEIGHTS)
        self.fitted = BlendPowerset(
            self.listing,
            None if self.ridge is learned.ridge else self.ridge.kernel,
            self.ridge.coefficients(self.projection),
            self.tables,
            None if own is None else own.forest,
            weights,
        )

    def trial(self) -> Trial:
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
                parts.append(Trial.of(found, combinations[self.classes[rows]]))
                batches.append(rows)
        return Trial.joined(parts, batches)._replace(fitted=self.fitted)

    def _weights(self, chosen: slice | np.ndarray, start: np.ndarray) -> np.ndarray:
        rows, terms, allowed = self.stacked
        terms, y = np.ascontiguousarray(terms[:, chosen]), self.classes[rows[chosen]]
        return fit_softmax(terms, y, allowed[chosen], _DEFAULT_WEIGHTS, _PRECISION, start)

    def _held_out_terms(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The terms of these judged rows, and which combinations the other rows would list."""
        learned = self.learned
        own = self.classes[rows, None] == np.arange(len(self.listing.counts))
        counts = self.listing.counts - own
        ridge = self.ridge.held_out(self.projection, learned.workshop.ground.judged[rows], own)
        pairs = zip(self.forests, self.tables, strict=True)
        forests = [(forest.out_of_bag[rows] @ table).toarray() for forest, table in pairs]
        terms = self.listing.terms(learned.logits[rows], counts, ridge, forests)
        return terms, self.lists_all | (counts > 0)
