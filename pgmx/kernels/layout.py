"""The arrays that the counting kernels read, and the scratch space that they write."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.popcount import BLOCK_WORDS, empty_bitsets

# Columns of a table's layout, which has a row for each variable.
STATES = 0  # declared states; also the code of a missing cell
SEEN = 1  # states that occur
GAPS = 2  # 1 if any cell is missing
FIRST = 3  # where its bitsets start (states that occur, then missing cells), or -1

# Past this many states, bitsets are both slower and larger than the codes.
MOST_BITSETS = 32
# Masks pay only while they fit the processor's cache, so long tables get fewer.
_FEWEST_MASKS, _MOST_MASKS, _MASK_BITS = 128, 512, 2**23

# Rows of the scratch integers.
MASK_STRATUM, MASK_SIZE = 0, 1
RUN_STRATUM, RUN_END = 2, 3
ROW_CELL, ROW_STRATUM, SORTED_ROWS, BUCKETS = 4, 5, 6, 7
CELL_STRATUM, CELL_END, ENTRY_STATE, ENTRY_COUNT = 8, 9, 10, 11
MARGIN, MARGIN_STATES, X_MARGIN = 12, 13, 14
_SCRATCH_ROWS = 15

# A row of the memo is one block: a key, and a count's terms under up to seven priors.
_MEMO_ROWS = 2**14


class CountingArrays:
    """Codes, bitsets and a table of n log n, with scratch space for each thread.

    Sums are taken in fixed point, in units of 1 / `scale`. Integer addition is associative, so
    no statistic depends on the order of rows, states or variables, even in its last bit.
    """

    def __init__(self, codes: NDArray[np.int16], n_states: NDArray[np.int64]):
        self._source = codes, n_states
        n_variables, n_rows = codes.shape
        self.layout = np.zeros((n_variables, 4), dtype=np.int64)
        self.layout[:, STATES] = n_states
        self.bits = _pack(codes, self.layout)
        self.scale = 2.0 ** (48 - n_rows.bit_length())
        counts = np.arange(n_rows + 1)
        self.n_log_n = np.rint(counts * np.log(np.maximum(counts, 1)) * self.scale).astype(np.int64)
        self._scratch = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return CountingArrays, self._source

    def arguments(self) -> tuple[Any, Any, Any, Any, float, Any, Any]:
        """The leading arguments of a counting kernel, for the calling thread."""
        try:
            return self._scratch.arguments
        except AttributeError:
            codes, n_states = self._source
            n_rows = codes.shape[1]
            n_masks = min(max(_MASK_BITS // n_rows, _FEWEST_MASKS), _MOST_MASKS)
            masks = empty_bitsets(2 * n_masks, n_rows)
            width = max(n_rows, int(n_states.max()), 4 * _MOST_MASKS) + 2
            work = np.zeros((_SCRATCH_ROWS, width), dtype=np.int32)
            table = codes, self.bits, self.layout, self.n_log_n, self.scale
            self._scratch.arguments = (*table, masks, work)
            return self._scratch.arguments

    def memo(self) -> NDArray[np.int64]:
        """The calling thread's cache of score terms, with one more row for their totals."""
        if not hasattr(self._scratch, "memo"):
            self._scratch.memo = empty_bitsets(_MEMO_ROWS + 1, 64 * BLOCK_WORDS).view(np.int64)
        return self._scratch.memo


def _pack(codes: NDArray[np.int16], layout: NDArray[np.int64]) -> NDArray[np.uint64]:
    """A bitset of every row, then those of each variable. Completes `layout`."""
    packed = [np.packbits(np.ones((1, codes.shape[1]), dtype=bool), axis=1)]
    n_bitsets = 1
    for column, entry in zip(codes, layout, strict=True):
        present = np.flatnonzero(np.bincount(column)).astype(np.int16)
        gaps = int(present[-1] == entry[STATES])
        entry[SEEN:] = len(present) - gaps, gaps, -1
        if len(present) <= MOST_BITSETS:
            packed.append(np.packbits(column == present[:, None], axis=1))
            entry[FIRST] = n_bitsets
            n_bitsets += len(present)
    bits = empty_bitsets(n_bitsets, codes.shape[1])
    np.concatenate(packed, out=bits.view(np.uint8)[:, : packed[0].shape[1]])
    return bits
