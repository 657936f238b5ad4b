"""The rows that every algorithm works on: arrays of codes, numbers, gaps and weights.

A *gap* is a missing cell. The `Dataset` alone says which rows count for a family or a test, how
much evidence they are, and how they are drawn into folds and resamples.
"""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmx._running import notice
from pgmx.data.names import check_known, list_names
from pgmx.data.rows.folds import assign_folds
from pgmx.kernels.layout import CountingArrays

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
# The most cells of one probability table, which then takes 400 MB.
MAX_TABLE_CELLS = 50_000_000
# The most memory that the rows of one table may take.
MAX_BYTES = 2 * 10**9
# The share of the rows that occur in a bootstrap sample.
DRAWN_SHARE = 1 - 1 / math.e
# More blocks of time give a steadier variance, and longer ones are more nearly independent.
N_BLOCKS = 20
# Counting a row with a weight takes about as long as counting so many without.
_COST_OF_WEIGHTS = 4
# The fields of a `Dataset` that hold one number for each row, or None.
ROW_ARRAYS = "counts", "weights", "groups", "times", "copies"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Variables are numbered in the order of their names, so column order changes nothing."""

    names: tuple[Hashable, ...]
    states: tuple[tuple[Hashable, ...], ...]
    codes: NDArray[np.int16]
    """(variables, rows). A missing cell's code is its variable's number of states."""
    bin_edges: Mapping[Hashable, NDArray[np.float64]] = field(default_factory=dict)
    """For each continuous column, the upper ends of all its bins but the last."""
    ignored: frozenset[Hashable] = frozenset()
    """Columns reduced to ANY_STATE."""
    numbers: Mapping[int, Floats] = field(default_factory=dict)
    """The values behind the bins, with NaN for a gap, of the variables to be read as numbers."""
    all_continuous: bool = False
    """Whether no column that varies could be taken for states, as a Gaussian network needs."""
    ordered: frozenset[int] = frozenset()
    """The variables whose states are in a meaningful order."""
    counts: Floats | None = None
    """How many observed rows each row stands for."""
    weights: Floats | None = None
    """How many rows each is worth in a likelihood: its count times its scaled sampling weight."""
    intervened: Mapping[int, Mask] = field(default_factory=dict)
    """The rows in which a variable was set, which say nothing of how its parents affect it."""
    groups: Integers | None = None
    """Rows that share a number depend on each other, as those of one person do."""
    times: Integers | None = None
    """Each row's step in time. Rows of a group depend on each other if their steps are close."""
    copies: Integers | None = None
    """Rows that share a number are copies of one, which the weights already allow for."""
    n_lags: int = 0
    """If there are any, each row is a window of time, and variables are named (name, lag)."""

    @property
    def n_variables(self) -> int:
        return self.codes.shape[0]

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def values(self) -> Floats | None:
        """(variables, rows), only where every column that varies is a number."""
        if not self.numbers or not self.numbers.keys() >= set(self.varying.tolist()):
            return None
        zeros = np.zeros(self.n_rows)
        return np.array([self.numbers.get(v, zeros) for v in range(self.n_variables)])

    @cached_property
    def index(self) -> dict[Hashable, int]:
        return {name: variable for variable, name in enumerate(self.names)}

    @cached_property
    def lags(self) -> Integers:
        """Of each variable: 0 in the present, -1 a step before."""
        lags = [name[1] if self.n_lags and isinstance(name, tuple) else 0 for name in self.names]
        return np.array(lags, np.int64)

    @cached_property
    def series(self) -> Integers:
        """Variables share a number if they are lags of one column."""
        numbers: dict[Hashable, int] = {}
        columns = [n[0] if self.n_lags and isinstance(n, tuple) else n for n in self.names]
        return np.array([numbers.setdefault(name, len(numbers)) for name in columns], np.int64)

    @cached_property
    def n_states(self) -> Integers:
        return np.array([len(states) for states in self.states], dtype=np.int64)

    @cached_property
    def arrays(self) -> CountingArrays:
        return CountingArrays(self.codes, self.n_states, self.weights, self.intervened)

    @cached_property
    def varying(self) -> Integers:
        """The variables that take at least two values; the others can depend on nothing."""
        return np.flatnonzero(self.arrays.variables["n_seen"] > 1)

    @property
    def is_discrete(self) -> bool:
        """Whether all variables are unordered states."""
        return not (self.numbers or self.ordered)

    @property
    def has_gaps(self) -> bool:
        return bool(self.arrays.variables["gaps"][self.varying].any())

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def variables(self, names: Collection[Hashable]) -> list[int]:
        """The numbers of these columns."""
        check_known(names, self.index, "variable")
        return [self.index[name] for name in names]

    def column(self, variable: int) -> NDArray[Any]:
        """A variable's numbers if it has them, else its codes."""
        return self.numbers.get(variable, self.codes[variable])

    # How much evidence the rows are.

    @cached_property
    def row_counts(self) -> Floats:
        return np.ones(self.n_rows) if self.counts is None else self.counts

    @cached_property
    def row_weights(self) -> Floats:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @cached_property
    def n_samples(self) -> float:
        """The effective sample size."""
        return self.n_rows if self.weights is None else math.fsum(self.weights)

    @cached_property
    def design_effect(self) -> float:
        """The weight of one observation among the most heavily weighted rows, and at least 1.

        Noise in those rows would pass for a pattern, unless the evidence is divided by this.
        """
        if self.weights is None:
            return 1.0
        each = self.weights / self.row_counts
        return max(1.0, float(np.quantile(each, 0.9, weights=self.weights, method="inverted_cdf")))

    @property
    def is_dependent(self) -> bool:
        """Whether rows depend on each other, by their groups or their times."""
        return self.groups is not None or self.times is not None

    @cached_property
    def clusters(self) -> Integers:
        """Numbers from 0, such that rows with different ones are about independent.

        They are the groups; or blocks of time, where the groups are few; or else the rows, each
        with its copies.
        """
        rows = np.arange(self.n_rows) if self.copies is None else self.copies
        labels = rows if self.groups is None else self.groups
        if self.times is not None and (self.groups is None or len(np.unique(labels)) < N_BLOCKS):
            steps = np.unique(self.times, return_inverse=True)[1]
            if self.groups is None or steps.max() > len(np.unique(labels)):
                labels = steps * N_BLOCKS // (steps.max() + 1)
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def ids(self) -> list[int]:
        """The variables whose states are the groups."""
        if self.groups is None:
            return []
        _, firsts, which = np.unique(self.groups, return_index=True, return_inverse=True)
        return [
            v
            for v, codes in enumerate(self.codes)
            if v not in self.numbers and self.n_states[v] >= len(firsts) > 1
            if len(np.unique(codes[firsts])) == len(firsts)
            and (codes == codes[firsts][which]).all()
        ]

    # Which rows count.

    @cached_property
    def known(self) -> Mask:
        """(variables, rows): the cells that are no gaps."""
        return self.codes < self.n_states[:, None].astype(self.codes.dtype)

    def was_set(self, variable: int) -> Mask:
        """The rows in which an experimenter set the variable."""
        return self.intervened.get(variable, np.zeros(self.n_rows, bool))

    def counted(self, child: int, parents: Collection[int] = ()) -> Mask:
        """The rows that show how a child depends on these parents: all known, the child not set."""
        return self.known[[child, *parents]].all(axis=0) & ~self.was_set(child)

    def testable(self, tested: Collection[int], given: Collection[int] = ()) -> Mask:
        """The rows for a test of independence: all known, and no tested variable set.

        A variable that was always set has no parents, so its rows show only its effects, and stay.
        """
        rows = np.asarray(self.known[[*tested, *given]].all(axis=0))
        for variable in self.sometimes_set.intersection(tested):
            rows &= ~self.intervened[variable]
        return rows

    @cached_property
    def always_set(self) -> frozenset[int]:
        return frozenset(v for v, mask in self.intervened.items() if mask.all())

    @cached_property
    def sometimes_set(self) -> frozenset[int]:
        return frozenset(self.intervened) - self.always_set

    @cached_property
    def regimes(self) -> Integers:
        """Variables share a number if they were set in the same rows. It is 0 for none."""
        regimes = np.zeros(self.n_variables, np.int64)
        numbers: dict[bytes, int] = {}
        for variable, mask in self.intervened.items():
            regimes[variable] = numbers.setdefault(mask.tobytes(), len(numbers) + 1)
        return regimes

    # Draws of the rows.

    def folds(self, n_folds: int, rng: np.random.Generator, by: int) -> list[Integers]:
        """The rows of each fold: whole clusters, stratified by the states of variable `by`."""
        shuffled = rng.permutation(self.n_rows)
        dealt = shuffled[self.codes[by, shuffled].argsort(kind="stable")]
        folds = assign_folds(self.clusters, n_folds, dealt)[dealt]
        return [dealt[folds == fold] for fold in range(folds.max() + 1)]

    def draw(self, rng: np.random.Generator, share: float = DRAWN_SHARE) -> Integers:
        """How many of each row's observations fall in about this share, without replacement.

        Rows that depend on each other are drawn by whole clusters.
        """
        if self.is_dependent or self.copies is not None:
            places = rng.permutation(self.clusters.max() + 1)
            is_drawn = places[self.clusters] < max(round(share * len(places)), 1)
            return self.row_counts.astype(np.int64) * is_drawn
        drawn = rng.binomial(self.row_counts.astype(np.int64), share)
        return drawn if drawn.any() else self.row_counts.astype(np.int64)

    def subsampled(self, rng: np.random.Generator, share: float = DRAWN_SHARE) -> "Dataset":
        counts = self.draw(rng, share)
        rows, weights = np.flatnonzero(counts), counts * (self.row_weights / self.row_counts)
        table = replace(self.take(rows), counts=counts[rows].astype(float), weights=weights[rows])
        is_quicker = counts.sum() < _COST_OF_WEIGHTS * len(rows)
        return table.expanded(int(counts.sum())) if is_quicker else table

    def expanded(self, most_rows: int) -> "Dataset":
        """Each row repeated by its count. Counts are scaled down to about `most_rows` in all."""
        if self.counts is None:
            return self
        scale = min(max(most_rows, self.n_rows) / self.counts.sum(), 1)
        table = replace(self, counts=None, weights=self.row_weights * scale)
        return table.split(np.ceil(self.counts * scale).astype(np.int64))

    def split(self, n_copies: Integers) -> "Dataset":
        """Each row as `n_copies` rows, which share its weight."""
        rows = np.arange(self.n_rows).repeat(n_copies)
        weights = (self.row_weights / n_copies)[rows]
        is_plain = (weights == 1).all()
        return replace(self.take(rows), counts=None, weights=None if is_plain else weights)

    # Other views of the same table.

    def take(self, rows: NDArray[np.integer[Any]]) -> "Dataset":
        """These rows, repeats included, with the same states and bins."""
        return replace(
            self,
            codes=self.codes.take(rows, axis=1),
            numbers={v: values[rows] for v, values in self.numbers.items()},
            intervened={v: mask[rows] for v, mask in self.intervened.items()},
            **{role: own[rows] for role in ROW_ARRAYS if (own := getattr(self, role)) is not None},
        )

    def select(self, variables: Sequence[int]) -> "Dataset":
        """These variables, numbered anew in this order."""
        places = list(enumerate(variables))
        return replace(
            self,
            names=tuple(self.names[v] for v in variables),
            states=tuple(self.states[v] for v in variables),
            codes=self.codes[list(variables)],
            numbers={new: self.numbers[v] for new, v in places if v in self.numbers},
            ordered=frozenset(new for new, v in places if v in self.ordered),
            intervened={new: self.intervened[v] for new, v in places if v in self.intervened},
        )

    def as_independent(self) -> "Dataset":
        """Without its groups and times."""
        return replace(self, groups=None, times=None) if self.is_dependent else self

    def binned(self, *, quiet: bool = False) -> "Dataset":
        """The table as unordered states, with one notice if numbers are replaced by bins."""
        if self.is_discrete:
            return self
        if self.numbers and not quiet and not vars(self).get("_is_noticed"):
            vars(self)["_is_noticed"] = True
            most = self.n_states[list(self.numbers)].max()
            names = [self.names[v] for v in self.numbers]
            notice(f"Continuous columns are cut into up to {most} bins: {list_names(names)}.")
        return self._as_bins

    @cached_property
    def _as_bins(self) -> "Dataset":
        """Kept, so that tests and scores share its arrays."""
        return replace(self, numbers={}, ordered=frozenset(), all_continuous=False)
