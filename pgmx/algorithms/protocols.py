"""What the algorithms ask of a test or a score.

Variables are integers. Questions come in batches, so that the algorithms stay plain Python while
the counting is compiled. Several sets of variables make a 2-D array, padded with -1.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pgmx.data.dataset import Dataset

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Edge = tuple[int, int]
Variables = Sequence[int] | Integers


class Outcome(NamedTuple):
    statistic: float
    log_p_value: float
    dof: float
    effect_size: float


class IndependenceTest(Protocol):
    """Answers in log p-values. Independence is a p-value of at least the significance level."""

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        """Test x against each y, given one set."""

    def log_p_values_each(
        self, x: int, ys: Variables, givens: Sequence[Variables] | Integers
    ) -> Floats:
        """Test x against each y, given that y's own set. Equal sets are cheapest side by side."""

    def weakest(
        self, x: int, ys: Variables, sets: Integers, log_alpha: float, shrink: bool = False
    ) -> tuple[Floats, Integers]:
        """For each y, its largest log p-value over the sets that lack it, and that set's row.

        The sets are tried in order, and a y's search ends at the first that separates it from x.
        With `shrink`, a set is skipped once one of its members has been separated.
        """


class FamilyScore(Protocol):
    """A decomposable score: higher is better, and a DAG's is the sum over its families."""

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        """Score each child with its base and one extra parent (none if -1) as its parents.

        Families with the same child and base are cheapest side by side.
        """


class Score(FamilyScore):
    """The score of one table, with all that a search may know about it."""

    table: Dataset
    """As the score reads it."""
    reads_gaps = False
    """Whether it allows for gaps itself. Otherwise the search draws them."""
    is_thread_safe = True

    @property
    def work(self) -> float:
        """What a family costs, in rows that are counted. Its overhead is about a thousand."""
        return max(self.table.n_rows, 1000)

    def rough(self) -> "Score | None":
        """A quicker score that errs by more edges, if this one is too slow to try every set."""
        return None

    def stages(self, seed: int) -> list["Score"]:
        """The scores that a slow one is searched with, each within what the first has found."""
        return [self]


def padded(sets: Sequence[Variables] | Integers) -> Integers:
    """Sets of variables as the rows of one array, padded with -1."""
    if isinstance(sets, np.ndarray):
        return np.ascontiguousarray(sets, np.int64)
    rows = np.full((len(sets), max(map(len, sets), default=0)), -1, dtype=np.int64)
    for row, members in zip(rows, sets, strict=True):
        row[: len(members)] = members
    return rows
