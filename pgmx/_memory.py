"""The one memory budget: long work goes in blocks, whose size never changes a result."""

from collections.abc import Iterator

# The cells of a block's largest array, 32 MB of floats. Much smaller blocks spend their time in
# Python; larger ones are no faster, and each thread holds a few.
BLOCK_CELLS = 1 << 22


def block_size(cells_each: float) -> int:
    """How many items (rows, columns, tests) of this many cells fit in a block. At least one."""
    return max(1, int(BLOCK_CELLS // max(1, cells_each)))


def blocks(n_items: int, cells_each: float) -> Iterator[slice]:
    """Slices that cover `n_items` items, a block at a time."""
    step = block_size(cells_each)
    return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))
