"""The rows that every algorithm works on: arrays of codes, numbers, gaps and weights."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmx._running import notice
from pgmx.data.names import check_known, list_names
from pgmx.kernels.layout import CountingArrays

Floats = NDArray[np.float64]
MAX_TABLE_CELLS = 50_000_000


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
    intervened: Mapping[int, NDArray[np.bool_]] = field(default_factory=dict)
    """The rows in which a variable was set, which say nothing of how its parents affect it."""

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer[Any]]) -> "Dataset":
        """A table of variables named 0, 1, ..., from (variables, rows) codes; -1 is missing."""
        n_states = np.maximum(codes.max(axis=1) + 1, 1)
        stored = np.where(codes < 0, n_states[:, None], codes).astype(np.int16, order="C")
        return cls(tuple(range(len(codes))), tuple(tuple(range(n)) for n in n_states), stored)

    @property
    def n_variables(self) -> int:
        return self.codes.shape[0]

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def n_samples(self) -> float:
        """The effective sample size."""
        return self.n_rows if self.weights is None else math.fsum(self.weights)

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
    def n_states(self) -> NDArray[np.int64]:
        return np.array([len(states) for states in self.states], dtype=np.int64)

    @cached_property
    def arrays(self) -> CountingArrays:
        return CountingArrays(self.codes, self.n_states, self.weights, self.intervened)

    @cached_property
    def varying(self) -> NDArray[np.int64]:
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

    def take(self, rows: NDArray[np.integer[Any]]) -> "Dataset":
        """These rows, repeats included, with the same states and bins."""
        return replace(
            self,
            codes=self.codes.take(rows, axis=1),
            numbers={v: values[rows] for v, values in self.numbers.items()},
            counts=None if self.counts is None else self.counts[rows],
            weights=None if self.weights is None else self.weights[rows],
            intervened={v: mask[rows] for v, mask in self.intervened.items()},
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

    def binned(self, *, quiet: bool = False) -> "Dataset":
        """The table as discrete, with a notice if that leaves its numbers aside."""
        if not self.numbers:
            return self
        if not quiet:
            _notice_bins({self.names[v]: self.bin_edges[self.names[v]] for v in self.numbers})
        return self._as_bins

    @cached_property
    def _as_bins(self) -> "Dataset":
        """Kept, so that tests and scores share its arrays."""
        return replace(self, numbers={}, all_continuous=False)


def _notice_bins(bin_edges: Mapping[Hashable, NDArray[np.float64]]) -> None:
    most = max(len(edges) for edges in bin_edges.values()) + 1
    notice(f"Continuous columns are cut into up to {most} bins: {list_names(bin_edges)}.")
