"""What a learner, a fitted factor and its distribution promise each other."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution

Matrix = Any  # an array of floats, or a CSR matrix
Factor = tuple[int, ...]
Partition = tuple[Factor, ...]

_N_BEST = 16  # these combinations hold nearly all of a sum of squared probabilities
_MOST_JUDGED = 5_000


class Problem(NamedTuple):
    """The training data, and the user's choices about how to learn from it."""

    X: Matrix
    codes: np.ndarray
    n_states: np.ndarray
    estimator: Any  # None for the blend
    distribution: str
    seed: int

    def judged_rows(self) -> np.ndarray:
        """Enough rows for validation, whose cost then stops growing with the table."""
        order = np.random.default_rng(self.seed).permutation(len(self.codes))
        return np.sort(order[:_MOST_JUDGED])


class Distribution(Protocol):
    """p(y|x) over the m labels of one factor, for a batch of rows."""

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to k combinations (rows, k, m), best first, and their log-probabilities (rows, k)."""

    def listing(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """All its combinations (rows, C, m) and their weights, or a chain's `most` best."""

    def marginals(self) -> list[np.ndarray]:
        """For each label, (rows, states)."""

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        """Of one combination for each row. A negative code is impossible."""

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        """Turn uniform numbers (rows or 1, samples, m) into combinations (rows, samples, m)."""

    def counts(self, positive: np.ndarray) -> CountDistribution:
        """What the F-measure needs, given each label's positive state."""


class FittedFactor(Protocol):
    @property
    def cells_per_row(self) -> int:
        """About how many numbers its distribution holds for each row."""

    def given(self, inputs: Any) -> Distribution:
        """The distribution for rows that its learner's reader has read."""


class Trial(NamedTuple):
    """How a factor did on training rows, each judged by a fit that had not seen it."""

    likelihood: np.ndarray  # the log-probability of each row's true combination
    collision: np.ndarray  # the log of each row's sum of squared probabilities
    hits: np.ndarray  # whether the most probable combination was the true one
    marginals: np.ndarray  # (rows, states) for a factor of one label, and otherwise empty
    fitted: FittedFactor | None = None  # the fit on all rows, where it came for free

    @classmethod
    def of(cls, found: Distribution, codes: np.ndarray) -> "Trial":
        combinations, scores = found.best(_N_BEST)
        return cls(
            found.log_probability(codes),
            np.logaddexp.reduce(2 * scores, axis=1),
            (combinations[:, 0] == codes).all(axis=1),
            found.marginals()[0] if codes.shape[1] == 1 else np.empty((len(codes), 0)),
        )

    @classmethod
    def joined(cls, parts: list["Trial"], rows: list[np.ndarray]) -> "Trial":
        """One trial from those of several batches of rows."""
        order = np.argsort(np.concatenate(rows))
        fields = zip(*(part[:-1] for part in parts), strict=True)
        return cls._make([*(np.concatenate(field)[order] for field in fields), None])


class Learner(Protocol):
    """Holds the training data, and whatever work the factors can share."""

    @property
    def reader(self) -> Callable[[Matrix], Any]:
        """Turns features into what the fitted factors take. It outlives the learner."""

    @property
    def judged(self) -> np.ndarray:
        """The training rows that trials report on."""

    def fit(self, factor: Factor) -> FittedFactor:
        """Learn the distribution of these labels."""

    def trial(self, factor: Factor) -> Trial:
        """Judge that distribution by validation."""


class RunTasks(Protocol):
    """Calls `function(shared, item)` for each item, perhaps in parallel, and lists the results."""

    def __call__(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Any, *, description: str
    ) -> list[Any]: ...
