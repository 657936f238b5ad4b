"""What the algorithms ask of a test or a score.

Variables are integers. Questions come in batches, so that the algorithms stay plain Python while
the counting is compiled. Several sets of variables make a 2-D array, padded with -1.
"""

from collections.abc import Iterable, Mapping, Sequence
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

    def neighbours(self) -> Mapping[int, list[int]] | None:
        """Each variable's likely Markov boundary, if the score is too slow to try every set."""
        return None

    def is_promising(
        self, children: Integers, bases: Integers, extras: Integers, charges: Floats | float = 0
    ) -> Mask:
        """Quickly, whether each extra parent may add more than its `charges` to its base."""
        return np.ones(len(children), bool)

    def draft(self) -> "Score":
        """A quicker score, whose graph is good enough to start a search or to draw gaps from."""
        return self

    def thinned(self, n_rows: int, seed: int = 0) -> "Score":
        """The score of about so many of the rows, if each row costs it time."""
        return self


class ChargedScore(Score):
    """Another score, less a charge for each family. A subclass says what that is."""

    def __init__(self, score: Score):
        self._score, self.table = score, score.table
        self.reads_gaps, self.is_thread_safe = score.reads_gaps, score.is_thread_safe

    def charges(self, children: Integers, parents: Integers) -> Floats:
        """`parents` has a row for each child, padded with -1."""
        raise NotImplementedError

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        charges = self.charges(children, np.column_stack([bases, extras]))
        return self._score.families(children, bases, extras) - charges

    @property
    def work(self) -> float:
        return self._score.work

    def neighbours(self) -> Mapping[int, list[int]] | None:
        return self._score.neighbours()

    def is_promising(
        self, children: Integers, bases: Integers, extras: Integers, charges: Floats | float = 0
    ) -> Mask:
        own = self.charges(children, np.column_stack([bases, extras]))
        own = own - self.charges(children, np.column_stack([bases, np.full_like(extras, -1)]))
        return self._score.is_promising(children, bases, extras, charges + own)

    def draft(self) -> Score:
        draft = self._score.draft()
        return self if draft is self._score else _Share(draft, self)

    def thinned(self, n_rows: int, seed: int = 0) -> Score:
        return _Share(self._score.thinned(n_rows, seed), self)


class _Share(ChargedScore):
    """Another score with the same charges. A part of the rows pays its share of them."""

    def __init__(self, few: Score, whole: ChargedScore):
        super().__init__(few)
        self._whole, self._share = whole, few.table.n_samples / whole.table.n_samples

    def charges(self, children: Integers, parents: Integers) -> Floats:
        return self._share * self._whole.charges(children, parents)


def parents_of(edges: Iterable[Edge], n_variables: int) -> list[list[int]]:
    parents: list[list[int]] = [[] for _ in range(n_variables)]
    for parent, child in edges:
        parents[child].append(parent)
    return parents


def padded(sets: Sequence[Variables] | Integers) -> Integers:
    """Sets of variables as the rows of one array, padded with -1."""
    if isinstance(sets, np.ndarray):
        return np.ascontiguousarray(sets, np.int64)
    width = max(map(len, sets), default=0)
    rows = [[*members, *[-1] * (width - len(members))] for members in sets]
    return np.array(rows, np.int64).reshape(len(rows), width)
