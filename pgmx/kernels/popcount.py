"""AND, popcount and addition over the rows of arrays, in blocks of 512 bits.

These are written as LLVM vectors because the optimiser leaves a slow scalar tail on loops this
short. LLVM splits the vectors to fit any processor. They are compiled into `counting`, whose
cache does not notice an edit here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

BLOCK_WORDS = 8
_WORD = ir.IntType(64)
_BLOCK = ir.VectorType(_WORD, BLOCK_WORDS)
# Callers do not pass the typing context, which numba's own annotation overlooks.
intrinsic: Callable[..., Callable[..., int]] = extending.intrinsic


def empty_bitsets(n_bitsets: int, n_rows: int) -> NDArray[np.uint64]:
    """Zeroed bitsets of whole blocks, starting on a cache line."""
    n_words = -(-n_rows // (64 * BLOCK_WORDS)) * BLOCK_WORDS
    memory = np.zeros(n_bitsets * n_words + BLOCK_WORDS, dtype=np.uint64)
    start = -memory.ctypes.data // 8 % BLOCK_WORDS
    return memory[start : start + n_bitsets * n_words].reshape(n_bitsets, n_words)


def _rows(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[list[Any], Any]:
    """A pointer for each (array, row) pair of arguments, and the words in a row."""
    rows = []
    for position in range(0, len(arguments), 2):
        array = context.make_array(signature.args[position])(context, builder, arguments[position])
        n_words = builder.extract_value(array.shape, 1)
        start = builder.gep(array.data, [builder.mul(arguments[position + 1], n_words)])
        rows.append(builder.bitcast(start, _BLOCK.as_pointer()))
    return rows, n_words


def _emit_intersection(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Two rows are intersected, and the result is stored in a third if there is one."""
    rows, n_words = _rows(context, builder, signature, arguments)
    popcount = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_BLOCK, [_BLOCK]), f"llvm.ctpop.v{BLOCK_WORDS}i64"
    )
    add_lanes = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(_WORD, [_BLOCK]),
        f"llvm.vector.reduce.add.v{BLOCK_WORDS}i64",
    )
    total = cgutils.alloca_once_value(builder, _BLOCK([0] * BLOCK_WORDS))
    with cgutils.for_range(builder, builder.udiv(n_words, _WORD(BLOCK_WORDS))) as loop:
        left, right, *target = (builder.gep(row, [loop.index]) for row in rows)
        both = builder.and_(builder.load(left, align=8), builder.load(right, align=8))
        if target:
            builder.store(both, target[0], align=8)
        builder.store(builder.add(builder.load(total), builder.call(popcount, [both])), total)
    return builder.call(add_lanes, [builder.load(total)])


@intrinsic
def count_common(typing_context: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """The number of bits in `left[i] & right[j]`."""
    return types.int64(left, types.int64, right, types.int64), _emit_intersection


@intrinsic
def store_common(
    typing_context: Any, left: Any, i: Any, right: Any, j: Any, target: Any, k: Any
) -> Any:
    """Set `target[k] = left[i] & right[j]`, and return its number of bits."""
    signature = types.int64(left, types.int64, right, types.int64, target, types.int64)
    return signature, _emit_intersection


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    rows, _ = _rows(context, builder, signature, arguments)
    builder.store(builder.add(*(builder.load(row, align=8) for row in rows)), rows[1], align=8)


@intrinsic
def add_block(typing_context: Any, source: Any, i: Any, target: Any, k: Any) -> Any:
    """`target[k] += source[i]`, for rows of one block."""
    return types.void(source, types.int64, target, types.int64), _emit_sum
