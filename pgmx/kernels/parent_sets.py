"""The two loops over a search's parent sets that would take NumPy longer than scoring them."""

import numpy as np

from pgmx.kernels.compiling import lean_kernel
from pgmx.kernels.intrinsics import lowest_bit
from pgmx.kernels.layout import Array


@lean_kernel
def write_members(candidates: Array, children: Array, masks: Array, out: Array) -> None:
    """Each row of `out` starts with the candidates of a child that are in its mask."""
    for row in range(len(masks)):
        mask, size = masks[row], 0
        while mask:
            out[row, size] = candidates[children[row], lowest_bit(mask)]
            mask, size = mask & mask - 1, size + 1


class HashSet:
    """Of integers, by linear probing. A free slot holds 0, which so is never seen."""

    def __init__(self) -> None:
        self._slots, self._size = np.zeros(0, np.int64), 0

    def add(self, keys: Array) -> Array:
        """Whether each is new."""
        if 2 * (most := self._size + len(keys)) > len(self._slots):
            old = self._slots[self._slots != 0]
            self._slots = np.zeros(2 << most.bit_length(), np.int64)
            _add(self._slots, old, np.empty(len(old), bool))
        _add(self._slots, keys, is_new := np.empty(len(keys), bool))
        self._size += int(np.count_nonzero(is_new))
        return is_new


@lean_kernel
def _add(slots: Array, keys: Array, is_new: Array) -> None:
    for k in range(len(keys)):
        at = keys[k] * 0x2545F4914F6CDD1D >> 32
        while slots[at := at & len(slots) - 1] not in (0, keys[k]):
            at += 1
        is_new[k], slots[at] = not slots[at], keys[k]
