"""The few operations that numba lacks, in LLVM's own terms."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# Bitsets are made of whole blocks of so many words.
BLOCK_WORDS = 8
# Callers do not pass the typing context, which numba's own annotation overlooks.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


@intrinsic
def pointers(typing_context: Any, arrays: Any) -> Any:
    """A named tuple with the address of each array of numbers in that array's place.

    Steps that take addresses compile in half the time. An address has no length, one axis, and no
    negative indices.
    """
    kinds = [
        types.CPointer(kind.dtype) if isinstance(getattr(kind, "dtype", 0), types.Number) else kind
        for kind in arrays
    ]
    result = types.BaseTuple.from_types(kinds, arrays.instance_class)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = [
            field if old == new else context.make_array(old)(context, builder, field).data
            for field, old, new in zip(
                cgutils.unpack_tuple(builder, arguments[0]), arrays, kinds, strict=True
            )
        ]
        return context.make_tuple(builder, result, fields)

    return result(arrays), emit


@intrinsic
def count_common(typing_context: Any, left: Any, i: Any, right: Any, j: Any, n_words: Any) -> Any:
    """The number of bits that the i-th bitset at `left` shares with the j-th at `right`.

    The optimiser would leave a slow scalar tail on a loop this short.
    """
    word = ir.IntType(64)
    block = ir.VectorType(word, BLOCK_WORDS)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def call(name: str, result: Any, value: Any) -> Any:
            kind, name = ir.FunctionType(result, [block]), f"llvm.{name}.v{BLOCK_WORDS}i64"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])

        left, i, right, j, n_words = arguments
        starts = [
            builder.gep(bits, [builder.mul(k, n_words)]) for bits, k in ((left, i), (right, j))
        ]
        starts = [builder.bitcast(start, block.as_pointer()) for start in starts]
        total = cgutils.alloca_once_value(builder, block(None))
        with cgutils.for_range(builder, builder.udiv(n_words, word(BLOCK_WORDS))) as loop:
            blocks = (builder.load(builder.gep(start, [loop.index]), align=8) for start in starts)
            counts = call("ctpop", block, builder.and_(*blocks))
            builder.store(builder.add(builder.load(total), counts), total)
        return call("vector.reduce.add", word, builder.load(total))

    return types.int64(left, types.int64, right, types.int64, types.int64), emit


@intrinsic
def all_overlap(typing_context: Any, masks: Any, start: Any, other: Any) -> Any:
    """Whether each of a block of masks, from `start` on, shares a bit with `other`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        masks, start, other = arguments
        block = ir.VectorType(other.type, BLOCK_WORDS)
        own = builder.load(
            builder.bitcast(builder.gep(masks, [start]), block.as_pointer()), align=8
        )
        others = block(None)
        for word in range(BLOCK_WORDS):
            others = builder.insert_element(others, other, other.type(word))
        are_apart = builder.icmp_signed("==", builder.and_(own, others), block(None))
        return cgutils.is_null(builder, builder.bitcast(are_apart, ir.IntType(BLOCK_WORDS)))

    return types.boolean(masks, types.int64, types.int64), emit


@intrinsic
def lowest_bit(typing_context: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set, or 64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), emit
