"""The arrays that the counting kernels read, and the scratch space that they write."""

import math
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.popcount import BLOCK_WORDS, N_LANES, empty_bitsets

Array = NDArray[Any]

# Past this many states, bitsets are both slower and larger than the codes.
MOST_BITSETS = 32
# Masks pay only while they fit the processor's cache, so long tables get fewer.
_FEWEST_MASKS, _MOST_MASKS, _MASK_BITS = 128, 512, 2**23
# A row of the memo is one block: a key, and a count's terms under up to seven priors.
MEMO_ROWS = 2**14
# Terms are added to so many totals in turn, so that no addition waits for the last.
N_TOTALS = 4
# A dense table is indexed by 16 bits.
_MOST_DENSE_CELLS = 2**16
# Rows whose keys fit the fastest cache.
TILE = 2048
QUARTERS = 64 // N_LANES
# Past these, a score counts without lanes, and then through a hash table.
_MOST_LANE_CELLS, _MOST_SCORED_CELLS = 2**12, 2**18

VARIABLE = np.dtype(
    [
        ("n_states", np.int64),  # as declared; also the code of a missing cell
        ("n_seen", np.int64),  # the states that occur
        ("gaps", np.int64),  # 1 if any cell is missing
        ("first_bitset", np.int64),  # of the states that occur, then of the gaps; -1 if none
        ("as_child", np.int64),  # the variable, or its copy with a gap wherever it was set
    ]
)
# `end` is where the cell's rows, or its entries, stop.
_CELL = np.dtype([("stratum", np.int32), ("end", np.int32), ("size", np.int64)])
_ENTRY = np.dtype([("state", np.int64), ("count", np.int64)])
_PROGRESS = np.dtype([(name, np.int64) for name in ("n_masks", "first_mask", "n_keys", "n_runs")])


class Columns(NamedTuple):
    """A table, as the kernels read it."""

    codes: Array
    bits: Array
    """A bitset of every row, then those of each variable."""
    bitset_codes: Array
    variables: Array
    weights: Array
    """Whole multiples of `unit`, as all counts are. Empty if each row is one unit."""
    unit: float
    n_samples: float
    n_log_n: Array
    scale: float
    """Sums are integers in units of 1 / scale, so that their order cannot change a single bit."""


class Partition(NamedTuple):
    """The rows split into cells: as a bitset for each cell, a key for each row, or sorted runs."""

    progress: Array
    masks: Array
    mask_cells: Array
    keys: Array
    """Two rows: each row's cell, and working space."""
    dense: Array
    """A count for every configuration, all zero between uses."""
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


class Tallies(NamedTuple):
    """Where a score counts. `dense`, `hashed` and `counters` are zero between uses."""

    keys: Array
    """Several numberings of the rows."""
    dense: Array
    """A count for every key."""
    hashed: Array
    """An open hash table of pairs: a long key, and its short one."""
    found: Array
    ends: Array
    """Of each cell's sorted rows."""
    entries: Array
    """One family's counts: of its cells, then of their margins."""
    words: Array
    """For each row of a tile, the lanes that it adds to."""
    counters: Array
    """(cells, lanes): one tile's counts, in 16 bits."""
    totals: Array
    """(cells times QUARTERS, lanes)."""
    listed: Array
    """The totals of the cells that occur, and from the number of all cells on, of their strata."""
    memo: Array
    """A cache of score terms, with more rows for two sets of totals."""


class Words(NamedTuple):
    """The states of all variables as bits, in words that each fill QUARTERS of a cell's lanes."""

    bits: Array
    """(words, rows)."""
    lanes: Array
    """Each variable's first, counted through all the words; -1 if it has none."""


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
        n_variables, n_rows = codes.shape
        copied = list(intervened or ())
        variables = np.zeros(n_variables + len(copied), VARIABLE)
        variables["n_states"] = np.append(n_states, n_states[copied])
        variables["as_child"] = np.arange(len(variables))
        if intervened:
            variables["as_child"][copied] = np.arange(n_variables, len(variables))
            copies = np.where(list(intervened.values()), n_states[copied, None], codes[copied])
            codes = np.concatenate([codes, copies], dtype=np.int16)
        self.variables = variables[:n_variables]
        n_samples = float(n_rows) if weights is None else math.fsum(weights)
        scale = 2.0 ** (48 - round(n_samples).bit_length())
        unit = 1.0 if weights is None or not (weights % 1).any() else 1 / scale
        if weights is not None and len(weights) and weights.min() == weights.max() > 0:
            unit, weights = float(weights[0]), None  # so that bitsets can count the rows
        units = np.rint(np.divide([] if weights is None else weights, unit)).astype(np.int64)
        counts = np.arange(min(round(n_samples), max(n_rows, 2**16)) + 1)
        n_log_n = np.rint(counts * np.log(np.maximum(counts, 1)) * scale).astype(np.int64)
        bitsets = _pack(codes, variables, MOST_BITSETS if weights is None else 0)
        self.columns = Columns(codes, *bitsets, variables, units, unit, n_samples, n_log_n, scale)
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return CountingArrays, self._source

    def arguments(self) -> tuple[Columns, Partition, Counts]:
        """The leading arguments of a counting kernel, for the calling thread."""
        if not hasattr(self._local, "arguments"):
            n_rows, n_codes = self.columns.codes.shape[1], self.variables["n_states"].max() + 2
            n_masks = min(max(_MASK_BITS // n_rows, _FEWEST_MASKS), _MOST_MASKS)
            n_dense = min(2 * n_rows + 64, _MOST_DENSE_CELLS)
            width = max(n_rows, n_codes, 4 * _MOST_MASKS) + 2
            partition = Partition(
                progress=np.zeros(1, _PROGRESS),
                masks=empty_bitsets(2 * n_masks, n_rows),
                mask_cells=np.empty(n_masks + 1, _CELL),
                keys=np.empty((2, n_rows), np.uint16),
                dense=np.zeros(n_dense, np.int64),
                sorted_rows=np.empty(n_rows, np.int32),
                run_cells=np.empty(n_rows, _CELL),
                sorting=np.empty((4, width), np.int32),
            )
            entries, margin = np.empty(2 * width, _ENTRY), np.zeros(n_codes, _ENTRY)
            counts = Counts(np.empty(width, _CELL), entries, margin)
            self._local.arguments = self.columns, partition, counts
        return self._local.arguments

    @cached_property
    def words(self) -> Words:
        """A variable has a lane for each state but the last, and each quarter one for all rows."""
        codes, variables = self.columns.codes, self.variables
        sizes = (variables["n_seen"] + variables["gaps"] - 1).tolist()
        lanes, lane = np.full(len(sizes), -1), 0
        bits: list[Array] = []
        values = np.uint64(1) << np.arange(64, dtype=np.uint64).reshape(8, 8).T.ravel()
        for v, first in enumerate(variables["first_bitset"].tolist()):
            if first < 0 or not 0 < sizes[v] < N_LANES:
                continue
            if not 0 < lane % N_LANES <= N_LANES - sizes[v]:
                lane += -lane % N_LANES + 1
            if lane // 64 == len(bits):
                bits.append(np.full(codes.shape[1], values[::N_LANES].sum()))
            own = np.zeros(variables["n_states"][v] + 1, np.uint64)
            own[self.columns.bitset_codes[first:][: sizes[v]]] = values[lane % 64 :][: sizes[v]]
            bits[-1] |= own.take(codes[v])
            lanes[v], lane = lane, lane + sizes[v]
        return Words(np.array(bits, np.uint64).reshape(len(bits), codes.shape[1]), lanes)

    def tallies(self) -> Tallies:
        """The calling thread's space for scores."""
        if not hasattr(self._local, "tallies"):
            n_rows = self.columns.codes.shape[1]
            n_cells = min(n_rows // 4 + 1, _MOST_LANE_CELLS)

            def aligned(length: int, width: int, dtype: type) -> Array:
                n_bytes = length * width * np.dtype(dtype).itemsize
                return empty_bitsets(1, 8 * n_bytes).view(dtype).reshape(-1, width)[:length]

            self._local.tallies = Tallies(
                keys=np.zeros((7, n_rows), np.int32),
                dense=np.zeros(max(n_rows, min(64 * n_rows, _MOST_SCORED_CELLS)), np.int64),
                hashed=np.zeros((2 << n_rows.bit_length(), 2), np.int64),
                found=np.empty(n_rows + 1, np.int32),
                ends=np.empty(n_cells + 1, np.int32),
                entries=np.empty(2 * n_rows + 2, np.int64),
                words=np.empty(n_rows, np.uint16),
                counters=aligned(n_cells, N_LANES, np.uint16),
                totals=aligned(QUARTERS * n_cells, N_LANES, np.int32),
                listed=aligned(2 * n_cells + 1, N_LANES, np.int32),
                memo=aligned(MEMO_ROWS + 2 * N_TOTALS, BLOCK_WORDS, np.int64),
            )
        return self._local.tallies


def _pack(codes: NDArray[np.int16], variables: Array, most_bitsets: int) -> tuple[Array, Array]:
    """The bitsets of `Columns`, and the code that each marks. Completes `variables`."""
    packed = [np.packbits(np.ones((1, codes.shape[1]), dtype=bool), axis=1, bitorder="little")]
    n_bitsets, facts, marked = 1, [], [0]
    for column, n_states in zip(codes, variables["n_states"].tolist(), strict=True):
        if n_states < 8:  # comparing with each state is quicker than counting
            present = np.arange(n_states + 1, dtype=np.int16)
        else:
            present = np.flatnonzero(np.bincount(column)).astype(np.int16)
        if n_states < 8 or len(present) <= most_bitsets:
            bitsets = np.packbits(column == present[:, None], axis=1, bitorder="little")
            occurs = bitsets.any(axis=1)
            present, bitsets = present[occurs], bitsets[occurs]
        gaps, few = int(present[-1] == n_states), len(present) <= most_bitsets
        facts.append((len(present) - gaps, gaps, n_bitsets if few else -1))
        if few:
            packed.append(bitsets)
            marked += present.tolist()
            n_bitsets += len(present)
    variables[["n_seen", "gaps", "first_bitset"]] = facts
    bits = empty_bitsets(n_bitsets, codes.shape[1])
    np.concatenate(packed, out=bits.view(np.uint8)[:, : packed[0].shape[1]])
    return bits, np.array(marked)
