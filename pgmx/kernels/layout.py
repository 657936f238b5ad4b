"""The arrays that the counting kernels read, and the scratch space that they write."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.popcount import BLOCK_WORDS, empty_bitsets

Array = NDArray[Any]

# Past this many states, bitsets are both slower and larger than the codes.
MOST_BITSETS = 32
# Masks pay only while they fit the processor's cache, so long tables get fewer.
_FEWEST_MASKS, _MOST_MASKS, _MASK_BITS = 128, 512, 2**23
# A row of the memo is one block: a key, and a count's terms under up to seven priors.
_MEMO_ROWS = 2**14

SEEN, GAPS = 1, 2
VARIABLE = np.dtype(
    [
        ("n_states", np.int64),  # as declared; also the code of a missing cell
        ("n_seen", np.int64),  # the states that occur
        ("gaps", np.int64),  # 1 if any cell is missing
        ("first_bitset", np.int64),  # of the states that occur, then of the gaps; -1 if none
    ]
)
# `end` is where the cell's rows, or its entries, stop.
_CELL = np.dtype([("stratum", np.int32), ("end", np.int32), ("size", np.int64)])
_ENTRY = np.dtype([("state", np.int64), ("count", np.int64)])
_PROGRESS = np.dtype([(name, np.int64) for name in ("n_masks", "first_mask", "n_runs")])


class Columns(NamedTuple):
    """A table, as the kernels read it."""

    codes: Array
    bits: Array
    """A bitset of every row, then those of each variable."""
    variables: Array
    n_log_n: Array
    scale: float
    """Sums are integers in units of 1 / scale, so that their order cannot change a single bit."""


class Partition(NamedTuple):
    """The rows split into cells: as a bitset for each cell, as sorted runs, or both."""

    progress: Array
    masks: Array
    mask_cells: Array
    sorted_rows: Array
    run_cells: Array
    sorting: Array
    """Four rows of working space for the counting sort."""


class Counts(NamedTuple):
    """A sparse contingency table: each cell has an entry for each state of y that occurs in it."""

    cells: Array
    entries: Array
    margin: Array
    """Its counts are indexed by state, and are all zero between uses. Its states list those met."""


class CountingArrays:
    """A table's `columns`, with scratch space for each thread."""

    def __init__(self, codes: NDArray[np.int16], n_states: NDArray[np.int64]):
        self.variables = np.zeros(len(codes), VARIABLE)
        self.variables["n_states"] = n_states
        scale = 2.0 ** (48 - codes.shape[1].bit_length())
        counts = np.arange(codes.shape[1] + 1)
        n_log_n = np.rint(counts * np.log(np.maximum(counts, 1)) * scale).astype(np.int64)
        self.columns = Columns(codes, _pack(codes, self.variables), self.variables, n_log_n, scale)
        self._local = threading.local()
        self.layout = self.variables.view(np.int64).reshape(-1, 4)

    def __reduce__(self) -> tuple[Any, ...]:
        return CountingArrays, (self.columns.codes, self.variables["n_states"])

    def arguments(self) -> tuple[Columns, Partition, Counts]:
        """The leading arguments of a counting kernel, for the calling thread."""
        if not hasattr(self._local, "arguments"):
            n_rows, n_codes = self.columns.codes.shape[1], self.variables["n_states"].max() + 2
            n_masks = min(max(_MASK_BITS // n_rows, _FEWEST_MASKS), _MOST_MASKS)
            width = max(n_rows, n_codes, 4 * _MOST_MASKS) + 2
            masks = empty_bitsets(2 * n_masks, n_rows), np.empty(n_masks + 1, _CELL)
            runs = np.empty(n_rows, np.int32), np.empty(n_rows, _CELL)
            partition = Partition(np.zeros(1, _PROGRESS), *masks, *runs, np.empty((4, width), "i4"))
            entries, margin = np.empty(width, _ENTRY), np.zeros(n_codes, _ENTRY)
            counts = Counts(np.empty(width, _CELL), entries, margin)
            self._local.arguments = self.columns, partition, counts
        return self._local.arguments

    def memo(self) -> NDArray[np.int64]:
        """The calling thread's cache of score terms, with one more row for their totals."""
        if not hasattr(self._local, "memo"):
            self._local.memo = empty_bitsets(_MEMO_ROWS + 1, 64 * BLOCK_WORDS).view(np.int64)
        return self._local.memo


def _pack(codes: NDArray[np.int16], variables: Array) -> NDArray[np.uint64]:
    """The bitsets of `Columns`. Completes `variables`."""
    packed = [np.packbits(np.ones((1, codes.shape[1]), dtype=bool), axis=1)]
    n_bitsets = 1
    for v, (column, n_states) in enumerate(zip(codes, variables["n_states"], strict=True)):
        present = np.flatnonzero(np.bincount(column)).astype(np.int16)
        gaps, few = int(present[-1] == n_states), len(present) <= MOST_BITSETS
        variables[v] = n_states, len(present) - gaps, gaps, n_bitsets if few else -1
        if few:
            packed.append(np.packbits(column == present[:, None], axis=1))
            n_bitsets += len(present)
    bits = empty_bitsets(n_bitsets, codes.shape[1])
    np.concatenate(packed, out=bits.view(np.uint8)[:, : packed[0].shape[1]])
    return bits
