"""What a learner, a fitted factor and its distribution promise each other."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgmx.algorithms.decision.distributions import PredictiveDistribution

Matrix = Any  # an array of floats, or a CSR matrix
Factor = tuple[int, ...]
Partition = tuple[Factor, ...]

_N_BEST = 16  # these combinations hold nearly all of a sum of squared probabilities
_MAX_VALIDATION_ROWS = 5_000


class Problem(NamedTuple):
    """The training data, and the user's choices about how to learn from it."""

    X: Matrix
    codes: np.ndarray
    n_states: np.ndarray
    estimator: Any  # None for the ensemble
    distribution: str
    seed: int

    def validation_rows(self) -> np.ndarray:
        """Enough rows for validation, whose cost then stops growing with the table."""
        order = np.random.default_rng(self.seed).permutation(len(self.codes))
        return np.sort(order[:_MAX_VALIDATION_ROWS])


class Transform(Protocol):
    def apply(self, X: Matrix) -> Any:
        """Features as a learner's fitted factors take them."""


class FittedFactor(Protocol):
    @property
    def cells_per_row(self) -> int:
        """About how many numbers its distribution holds for each row."""

    def given(self, inputs: Any) -> PredictiveDistribution:
        """The distribution for rows that its learner has transformed."""


class Validation(NamedTuple):
    """How a factor did on training rows, each predicted by a fit that had not seen it."""

    likelihood: np.ndarray  # the log-probability of each row's true combination
    log_sum_squares: np.ndarray  # the log of each row's sum of squared probabilities
    hits: np.ndarray  # whether the most probable combination was the true one
    marginals: np.ndarray  # (rows, states) for a factor of one label, and otherwise empty
    fitted: FittedFactor | None = None  # the fit on all rows, where it came for free

    @classmethod
    def of(cls, found: PredictiveDistribution, codes: np.ndarray) -> "Validation":
        combinations, scores = found.best(_N_BEST)
        return cls(
            found.log_probability(codes),
            np.logaddexp.reduce(2 * scores, axis=1),
            (combinations[:, 0] == codes).all(axis=1),
            found.marginals()[0] if codes.shape[1] == 1 else np.empty((len(codes), 0)),
        )

    @classmethod
    def joined(cls, parts: list["Validation"], rows: list[np.ndarray]) -> "Validation":
        """One result from those of several batches of rows."""
        order = np.argsort(np.concatenate(rows))
        fields = zip(*(part[:-1] for part in parts), strict=True)
        return cls._make([*(np.concatenate(field)[order] for field in fields), None])


class Learner(Protocol):
    """Holds the training data, and whatever work the factors can share."""

    @property
    def transform(self) -> Transform:
        """It outlives the learner."""

    def fit(self, factor: Factor) -> FittedFactor:
        """Learn the distribution of these labels."""

    def validate(self, factor: Factor) -> Validation:
        """Score that distribution on the problem's validation rows."""


class RunTasks(Protocol):
    """Calls `function(shared, item)` for each item, perhaps in parallel, and lists the results."""

    def __call__(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Any, *, description: str
    ) -> list[Any]: ...
