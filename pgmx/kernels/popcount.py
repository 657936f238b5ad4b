"""AND, popcount and addition over the rows of arrays, in blocks of 512 bits.

These are written as LLVM vectors because the optimiser leaves a slow scalar tail on loops this
short. LLVM splits the vectors to fit any processor. They are compiled into other kernels, whose
caches do not notice an edit here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

BLOCK_WORDS = 8
# Counters of 16 bits in one vector register of most processors.
N_LANES = 16
_BIT, _BYTE, _WORD = ir.IntType(1), ir.IntType(8), ir.IntType(64)
_BLOCK = ir.VectorType(_WORD, BLOCK_WORDS)
# Callers do not pass the typing context, which numba's own annotation overlooks.
intrinsic: Callable[..., Callable[..., int]] = extending.intrinsic


def empty_bitsets(n_bitsets: int, n_rows: int) -> NDArray[np.uint64]:
    """Zeroed bitsets of whole blocks, starting on a cache line."""
    n_words = -(-n_rows // (64 * BLOCK_WORDS)) * BLOCK_WORDS
    memory = np.zeros(n_bitsets * n_words + BLOCK_WORDS, dtype=np.uint64)
    start = -memory.ctypes.data // 8 % BLOCK_WORDS
    return memory[start : start + n_bitsets * n_words].reshape(n_bitsets, n_words)


def row_pointers(
    context: Any, builder: Any, signature: Any, arguments: Any
) -> tuple[list[Any], Any]:
    """A pointer for each (array, row) pair of arguments, and the words in the second's.

    An array may be a range of another's columns.
    """
    rows, lengths = [], []
    for position in range(0, len(arguments), 2):
        array = context.make_array(signature.args[position])(context, builder, arguments[position])
        lengths.append(builder.extract_value(array.shape, 1))
        offset = builder.mul(arguments[position + 1], builder.extract_value(array.strides, 0))
        start = builder.gep(builder.bitcast(array.data, _BYTE.as_pointer()), [offset])
        rows.append(builder.bitcast(start, _BLOCK.as_pointer()))
    return rows, lengths[:2][-1]


def _emit_intersection(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Two rows are intersected, and the result is stored in a third if there is one."""
    rows, n_words = row_pointers(context, builder, signature, arguments)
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
    rows, _ = row_pointers(context, builder, signature, arguments)
    builder.store(builder.add(*(builder.load(row, align=8) for row in rows)), rows[1], align=8)


@intrinsic
def add_block(typing_context: Any, source: Any, i: Any, target: Any, k: Any) -> Any:
    """`target[k] += source[i]`, for rows of one block."""
    return types.void(source, types.int64, target, types.int64), _emit_sum


def _shuffle(builder: Any, left: Any, right: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(places))(places))


def _emit_increment(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    counters = context.make_array(signature.args[0])(context, builder, arguments[0])
    lanes = ir.VectorType(ir.IntType(16), N_LANES)
    row = builder.gep(builder.bitcast(counters.data, lanes.as_pointer()), [arguments[1]])
    first = builder.insert_element(lanes(None), arguments[2], _WORD(0))
    places = lanes([1 << lane for lane in range(N_LANES)])
    own = builder.and_(_shuffle(builder, first, first, [0] * N_LANES), places)
    ones = builder.zext(builder.icmp_unsigned("==", own, places), lanes)
    builder.store(builder.add(builder.load(row, align=2), ones), row, align=2)


@intrinsic
def add_bits(typing_context: Any, counters: Any, i: Any, bits: Any) -> Any:
    """Add bit j of `bits` to `counters[i, j]`, for the counters of a row."""
    return types.void(counters, types.int64, types.uint16), _emit_increment


def _emit_bit_sums(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    words, rows = (
        context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1)
    )
    sums, shifts = cgutils.alloca_once_value(builder, _BLOCK(None)), _BLOCK(list(range(8)))
    with cgutils.for_range(builder, builder.extract_value(rows.shape, 0)) as loop:
        row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), _WORD)
        word = builder.load(builder.gep(words.data, [row]))
        first = builder.insert_element(_BLOCK(None), word, _WORD(0))
        shifted = builder.lshr(_shuffle(builder, first, first, [0] * 8), shifts)
        ones = builder.and_(shifted, _BLOCK([0x0101010101010101] * 8))
        builder.store(builder.add(builder.load(sums), ones), sums)
    totals = context.make_array(signature.args[2])(context, builder, arguments[2])
    lanes = ir.VectorType(ir.IntType(32), 64)
    target = builder.gep(builder.bitcast(totals.data, lanes.as_pointer()), [arguments[3]])
    added = builder.zext(builder.bitcast(builder.load(sums), ir.VectorType(_BYTE, 64)), lanes)
    builder.store(builder.add(builder.load(target, align=4), added), target, align=4)


@intrinsic
def add_bit_sums(typing_context: Any, words: Any, rows: Any, totals: Any, k: Any) -> Any:
    """To the k-th 64 `totals`, add how often each bit is set in `words[rows]`, for up to 255 rows.

    Bit 8 i + j goes to total 8 j + i.
    """
    return types.void(words, rows, totals, types.int64), _emit_bit_sums


def _emit_lane_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    rows, _ = row_pointers(context, builder, signature, arguments)
    kinds = [
        ir.VectorType(ir.IntType(array.dtype.bitwidth), N_LANES) for array in signature.args[::2]
    ]
    source, target = (builder.bitcast(rows[k], kinds[k].as_pointer()) for k in (0, 1))
    added = builder.zext(builder.load(source, align=2), kinds[1])
    builder.store(builder.add(builder.load(target, align=2), added), target, align=2)


@intrinsic
def add_counts(typing_context: Any, source: Any, i: Any, target: Any, k: Any) -> Any:
    """`target[k] += source[i]`, for rows of N_LANES counts. Those of `source` may be narrower."""
    return types.void(source, types.int64, target, types.int64), _emit_lane_sum


def _emit_clearing(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    [row], _ = row_pointers(context, builder, signature, arguments)
    half = ir.VectorType(_WORD, BLOCK_WORDS // 2)
    kind = half if signature.args[0].dtype.bitwidth == 16 else _BLOCK
    builder.store(kind(None), builder.bitcast(row, kind.as_pointer()), align=2)


@intrinsic
def clear_row(typing_context: Any, array: Any, i: Any) -> Any:
    """`array[i] = 0`, for a row of N_LANES counts or of one block of words."""
    return types.void(array, types.int64), _emit_clearing


def _emit_lowest_bit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], _BIT(0))


@intrinsic
def lowest_bit(typing_context: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set, or 64."""
    return types.int64(types.int64), _emit_lowest_bit


def _emit_disjoint(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    masks = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = builder.bitcast(builder.gep(masks.data, [arguments[1]]), _BLOCK.as_pointer())
    first = builder.insert_element(_BLOCK(None), arguments[2], _WORD(0))
    others = _shuffle(builder, first, first, [0] * BLOCK_WORDS)
    clear = builder.icmp_signed(
        "==", builder.and_(builder.load(start, align=8), others), _BLOCK(None)
    )
    return builder.zext(builder.bitcast(clear, ir.IntType(BLOCK_WORDS)), _WORD)


@intrinsic
def disjoint_words(typing_context: Any, masks: Any, start: Any, other: Any) -> Any:
    """Bit j says whether `masks[start + j] & other` is 0, for a block of eight masks."""
    return types.int64(masks, types.int64, types.int64), _emit_disjoint
