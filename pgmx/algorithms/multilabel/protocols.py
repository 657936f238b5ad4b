"""What a learner, a fitted factor and its distribution promise each other."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgmx.algorithms.decision.combinations import UNKNOWN
from pgmx.algorithms.decision.distributions import PredictiveDistribution
from pgmx.data.rows.folds import assign_folds

Matrix = Any  # an array of floats, or a CSR matrix
Factor = tuple[int, ...]
Partition = tuple[Factor, ...]

HeldOut = Iterable[tuple[np.ndarray, PredictiveDistribution]]
"""Batches of places among the validation rows, each with the distribution of a fit without them."""

Run = Callable[..., list[Any]]
"""`run(function, shared, items, description=)` lists `function(shared, item)` for each item."""

PRECOMPUTED = "precomputed"
LEAST_ROWS = 10  # of a table or a rarer outcome, to show a rule that is worth a search
_N_FOLDS = 3  # to validate a factor; each costs a fit, and more hardly change a choice
_MAX_VALIDATION_ROWS = 5_000  # they tell a rate to under a point


class Problem(NamedTuple):
    """The training data, and the user's choices about how to learn from it."""

    X: Matrix
    codes: np.ndarray  # UNKNOWN for a gap
    n_states: np.ndarray
    estimator: Any  # None for the ensemble; PRECOMPUTED if X holds the indicators' probabilities
    distribution: str
    seed: int
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None  # numbered from 0; the rows of one are held out together
    places: np.ndarray | None = None  # of the rows in the user's table
    class_weight: Mapping[str, list[np.ndarray]] = {}
    """For each such parameter of the estimator, the weights of each label's states."""

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.codes)) if self.sample_weight is None else self.sample_weight

    @property
    def group_ids(self) -> np.ndarray:
        return np.arange(len(self.codes)) if self.groups is None else self.groups

    @property
    def has_gaps(self) -> bool:
        return bool((self.codes == UNKNOWN).any())

    @property
    def has_plug_in(self) -> bool:
        """Whether the user's classifier learns the factors."""
        return self.estimator is not None and self.estimator != PRECOMPUTED

    @property
    def validation_rows(self) -> np.ndarray:
        """Enough rows for validation, whose cost then stops growing with the table.

        All rows where labels have gaps, since those are filled from held-out predictions.
        """
        order = np.random.default_rng(self.seed).permutation(len(self.codes))
        return np.sort(order if self.has_gaps else order[:_MAX_VALIDATION_ROWS])

    def validated(self, labels: Factor) -> "Problem":
        """These labels in the validation rows, without the features."""
        return self.of_labels(labels)._replace(X=None).of_rows(self.validation_rows)

    def folds(self, order: np.ndarray | None = None) -> np.ndarray:
        """(folds, rows): a mask of the rows that each fold holds out."""
        folds = assign_folds(self.group_ids, _N_FOLDS, order)
        return np.unique(folds)[:, None] == folds

    def is_tested(self, rows: np.ndarray) -> np.ndarray:
        """Tests take no weights, so a light row takes part with a probability of its weight."""
        weights = relative_weights(self.weights[rows])
        return np.random.default_rng(self.seed).random(len(rows)) < weights

    def with_constants_apart(self, partition: Partition) -> Partition:
        """A label that never varies shows no dependence, and a list would bar its other states."""
        codes = self.codes
        varies = ((codes != UNKNOWN) & (codes != codes.max(axis=0))).any(axis=0)
        kept = (tuple(label for label in factor if varies[label]) for factor in partition)
        return (*filter(None, kept), *((label,) for label in np.flatnonzero(~varies).tolist()))

    def of_rows(self, rows: np.ndarray | slice) -> "Problem":
        names = "X", "codes", "sample_weight", "groups", "places"
        taken = {name: part[rows] for name in names if (part := getattr(self, name)) is not None}
        return self._replace(**taken)

    def of_labels(self, labels: Factor) -> "Problem":
        codes, n_states = self.codes[:, labels], self.n_states[list(labels)]
        weights = {name: [w[label] for label in labels] for name, w in self.class_weight.items()}
        return self._replace(codes=codes, n_states=n_states, class_weight=weights)


def relative_weights(weights: np.ndarray) -> np.ndarray:
    """Scaled so that half of the total lies in rows of weight 1 or less."""
    ordered = np.sort(weights)
    return weights / ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)]


class Transform(Protocol):
    def apply(self, X: Matrix) -> Any:
        """Features as a learner's fitted factors take them."""


class FittedFactor(Protocol):
    @property
    def cells_per_row(self) -> int:
        """About how many numbers its distribution holds for each row."""

    def given(self, inputs: Any) -> PredictiveDistribution:
        """The distribution for rows that its learner has transformed."""


class Learner(Protocol):
    """Holds the training data, and whatever work the factors can share."""

    problem: Problem
    transform: Transform  # it outlives the learner

    def fit(self, factor: Factor) -> FittedFactor:
        """Learn the distribution of these labels."""

    def held_out(self, factor: Factor) -> tuple[HeldOut, FittedFactor | None]:
        """Its predictions of the validation rows, and the fit on all rows if that comes free."""
