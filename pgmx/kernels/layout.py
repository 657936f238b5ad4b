"""The arrays that the counting kernels read, and the scratch space that they write."""

import math
import threading
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.intrinsics import BLOCK_WORDS

Array = NDArray[Any]

# Past this many states, bitsets are both slower and larger than lists of rows.
_MOST_BITSETS = 32

VARIABLE = np.dtype(
    [
        ("n_states", np.int64),  # as declared; also the code of a missing cell
        ("n_seen", np.int64),  # the states that occur
        ("gaps", np.int64),  # 1 if any cell is missing
        ("first_list", np.int64),
        ("n_lists", np.int64),  # of each state that occurs but the commonest, then of the gaps
        ("first_bitset", np.int64),  # of the same rows as its lists; -1 if it has none
        ("as_child", np.int64),  # the variable, or its copy with a gap wherever it was set
    ]
)
_SUMS = np.dtype([(name, np.int64) for name in ("size", "n_cells", "next_cell", "margin")])


class Columns(NamedTuple):
    """A table, as the kernels read it: the rows of each state, in a list and as a bitset."""

    variables: Array
    """The last is a constant, for which -1 stands."""
    starts: Array
    """Of each list, in `rows`."""
    rows: Array
    bits: Array
    weights: Array
    """Whole multiples of `unit`, as all counts are."""
    n_log_n: Array
    """For whole numbers up to `n_rows`."""
    n_rows: int
    n_words: int
    is_weighted: bool
    n_units: int
    unit: float
    scale: float
    """Sums are integers in units of 1 / scale, so that their order cannot change a single bit."""


class Space(NamedTuple):
    """Where one thread counts."""

    members: Array
    """The variables that split the rows into cells, with x last."""
    ends: Array
    """Of the numbers of the cells, in each way of counting; 0 until the rows are split."""
    masks: Array
    keys: Array
    sizes: Array
    strata: Array
    rests: Array
    tallies: Array
    """A number for each cell, which is zero between uses."""
    cells: Array
    counts: Array
    margins: Array
    """These three make a sparse table: see `counting.count`."""
    values: Array
    repeats: Array
    """Of its distinct counts, for a score."""
    sums: Array
    """Of each stratum, for a test."""
    n_masks: int
    popcount_cost: int


class CountingArrays:
    """A table's `columns`, with scratch space for each thread."""

    def __init__(
        self,
        codes: NDArray[np.int16],
        n_states: NDArray[np.int64],
        weights: NDArray[np.float64] | None = None,
        intervened: Mapping[int, NDArray[np.bool_]] | None = None,
    ):
        self._source = codes, n_states, weights, intervened
        copies = {
            v: np.where(rows, n_states[v], codes[v]) for v, rows in (intervened or {}).items()
        }
        self._codes = [*codes, *copies.values()]
        variables = np.zeros(len(self._codes) + 1, VARIABLE)
        variables["n_states"] = [*n_states.tolist(), *n_states[list(copies)], 1]
        variables["as_child"] = np.arange(len(variables))
        variables["as_child"][list(copies)] = len(codes) + np.arange(len(copies))
        self._listed, facts = [], []
        for column, gap in zip(self._codes, variables["n_states"].tolist(), strict=False):
            counts = np.bincount(column, minlength=gap + 1)
            facts.append((np.count_nonzero(counts[:gap]), counts[gap] > 0))
            counts[counts[: max(gap, 1)].argmax()] = 0
            self._listed.append(counts)
        variables[["n_seen", "gaps"]] = [*facts, (1, 0)]
        self._variables, self.variables = variables, variables[: len(codes)]
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return CountingArrays, self._source

    @cached_property
    def columns(self) -> Columns:
        variables, weights, n_rows = self._variables, self._source[2], self._source[0].shape[1]
        n_samples = float(n_rows) if weights is None else math.fsum(weights)
        scale = 2.0 ** (48 - round(n_samples).bit_length())
        unit = 1.0 if weights is None or not (weights % 1).any() else 1 / scale
        if weights is not None and len(weights) and weights.min() == weights.max() > 0:
            unit, weights = float(weights[0]), None  # so that bitsets can count the rows
        units = np.rint(np.divide([] if weights is None else weights, unit)).astype(np.int64)
        numbers = np.arange(n_rows + 1)
        n_log_n = np.rint(numbers * np.log(np.maximum(numbers, 1)) * scale).astype(np.int64)

        states = [np.flatnonzero(counts).astype(np.int16) for counts in self._listed]
        n_lists = np.array([*map(len, states), 0])
        has_bitsets = (n_lists < _MOST_BITSETS) & (weights is None)
        n_bitsets = n_lists * has_bitsets
        variables["n_lists"], variables["first_list"] = n_lists, n_lists.cumsum() - n_lists
        variables["first_bitset"] = np.where(has_bitsets, n_bitsets.cumsum() - n_bitsets, -1)
        lengths = np.concatenate(self._listed)
        starts = np.append(0, lengths[lengths > 0].cumsum())
        rows, bits = np.empty(starts[-1], np.int32), _empty_bitsets(n_bitsets.sum(), n_rows)
        bitsets = iter(bits.view(np.uint8)[:, : -(-n_rows // 8)])
        lists = (rows[start:end] for start, end in pairwise(starts.tolist()))
        for column, own, is_packed in zip(self._codes, states, has_bitsets.tolist(), strict=False):
            if len(own) < _MOST_BITSETS:
                for marks in column == own[:, None]:
                    next(lists)[:] = marks.nonzero()[0]
                    if is_packed:
                        next(bitsets)[:] = np.packbits(marks, bitorder="little")
            else:
                order = column.argsort(kind="stable")
                for start, end in column[order].searchsorted(own[:, None] + (0, 1)).tolist():
                    next(lists)[:] = order[start:end]
        sizes = n_rows, bits.shape[1], weights is not None, int(units.sum()) or n_rows
        return Columns(variables, starts, rows, bits, units, n_log_n, *sizes, unit, scale)

    def arguments(self) -> tuple[Columns, Space]:
        """The leading arguments of a counting kernel, for the calling thread."""
        if not hasattr(self._local, "space"):
            n_rows = self.columns.n_rows
            # In the time that it takes to tally a row, as measured with AVX2.
            popcount_cost = 4 + self.columns.n_words // 3
            # More masks than this would take longer to split than keys do.
            n_masks = 2 + 3 * n_rows // 2 // popcount_cost
            n_cells = n_masks + n_rows + 8
            spare = ("sizes", "strata", "rests", "tallies", "cells", "counts", "margins")
            self._local.space = Space(
                members=np.zeros(len(self._variables), np.int64),
                ends=np.zeros(2, np.int64),
                masks=_empty_bitsets(n_masks, n_rows),
                keys=np.empty(n_rows, np.int32),
                **{name: np.zeros(n_cells, np.int64) for name in spare},
                values=np.zeros(2 * n_cells),
                repeats=np.zeros(2 * n_cells),
                sums=np.empty(n_cells, _SUMS),
                n_masks=n_masks,
                popcount_cost=popcount_cost,
            )
        return self.columns, self._local.space


def _empty_bitsets(n_bitsets: int, n_rows: int) -> NDArray[np.int64]:
    """Zeroed bitsets of whole blocks, starting on a cache line."""
    n_words = -(-n_rows // (64 * BLOCK_WORDS)) * BLOCK_WORDS
    memory = np.zeros(n_bitsets * n_words + BLOCK_WORDS, dtype=np.int64)
    start = -memory.ctypes.data // 8 % BLOCK_WORDS
    return memory[start : start + n_bitsets * n_words].reshape(n_bitsets, n_words)
