"""The terms of a Dirichlet score under seven priors at once, as one LLVM vector.

No portable vector logarithm exists, so one is written here. It is compiled into `tables`, whose
cache does not notice an edit.
"""

import math
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pgmx.kernels.popcount import BLOCK_WORDS, intrinsic, row_pointers

# Up to this count a rising factorial is a product; past it, Stirling's series is exact in floats.
MOST_FACTORS = 12
_FLOATS, _INTEGERS = (
    ir.VectorType(kind, BLOCK_WORDS) for kind in (ir.DoubleType(), ir.IntType(64))
)
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@dataclass
class _Vector:
    """Eight floats, whose arithmetic emits instructions."""

    builder: Any
    value: Any

    def apply(self, operation: str, other: "_Vector | float") -> "_Vector":
        right = other.value if isinstance(other, _Vector) else _FLOATS([other] * BLOCK_WORDS)
        return _Vector(self.builder, getattr(self.builder, operation)(self.value, right))

    def __add__(self, other: "_Vector | float") -> "_Vector":
        return self.apply("fadd", other)

    def __sub__(self, other: "_Vector | float") -> "_Vector":
        return self.apply("fsub", other)

    def __mul__(self, other: "_Vector | float") -> "_Vector":
        return self.apply("fmul", other)

    def __truediv__(self, other: "_Vector | float") -> "_Vector":
        return self.apply("fdiv", other)


def _repeated(builder: Any, number: Any) -> _Vector:
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    lanes = ir.VectorType(ir.IntType(32), BLOCK_WORDS)(None)
    return _Vector(builder, builder.shuffle_vector(first, first, lanes))


def _polynomial(x: _Vector, coefficients: list[float]) -> _Vector:
    """From the constant term up, by Estrin's scheme, whose steps overlap."""
    terms = [x * b + a for a, b in zip(coefficients[::2], coefficients[1::2], strict=True)]
    while len(terms) > 1:
        x = x * x
        terms = [x * b + a for a, b in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


def _log(x: _Vector) -> _Vector:
    """With x = 2^e m and m near 1, log x = e log 2 + 2 artanh((m - 1) / (m + 1))."""
    builder, shift = x.builder, _INTEGERS([52] * BLOCK_WORDS)
    bits = builder.bitcast(x.value, _INTEGERS)
    e = builder.ashr(builder.sub(bits, _INTEGERS([_BITS_OF_ROOT_HALF] * BLOCK_WORDS)), shift)
    m = _Vector(builder, builder.bitcast(builder.sub(bits, builder.shl(e, shift)), _FLOATS))
    s = (m - 1.0) / (m + 1.0)
    square = s * s
    series = _polynomial(square, [2 / (2 * k + 3) for k in range(8)]) * square + 2.0
    return _Vector(builder, builder.sitofp(e, _FLOATS)) * math.log(2) + s * series


def _emit_terms(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    (source, target), _ = row_pointers(context, builder, signature, arguments[:4])
    lightest, n, scale = (_repeated(builder, number) for number in arguments[4:])
    priors = lightest * _Vector(
        builder, _FLOATS([4.0 ** max(k - 1, 0) for k in range(BLOCK_WORDS)])
    )
    terms = cgutils.alloca_once_value(builder, priors.value)
    is_small = builder.fcmp_ordered("<=", arguments[5], ir.DoubleType()(MOST_FACTORS))
    with builder.if_else(is_small) as (small, large):
        with small:
            count = builder.fptosi(arguments[5], ir.IntType(64))
            with cgutils.for_range(builder, count, start=count.type(1)) as loop:
                factor = priors + _repeated(builder, builder.sitofp(loop.index, ir.DoubleType()))
                builder.store(builder.fmul(builder.load(terms), factor.value), terms)
            builder.store(_log(_Vector(builder, builder.load(terms))).value, terms)
        with large:
            x = priors + n
            inverse = _Vector(builder, _FLOATS([1.0] * BLOCK_WORDS)) / x
            series = _polynomial(inverse * inverse, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680])
            at_zero = _Vector(builder, builder.bitcast(builder.load(source, align=8), _FLOATS))
            stirling = (x - 0.5) * _log(x) - x + math.log(2 * math.pi) / 2 + series * inverse
            builder.store((stirling - at_zero).value, terms)
    scaled = builder.fptosi(builder.fmul(builder.load(terms), scale.value), _INTEGERS)
    builder.store(scaled, target, align=8)


@intrinsic
def store_log_rising(
    typing_context: Any, source: Any, i: Any, target: Any, k: Any, prior: Any, n: Any, scale: Any
) -> Any:
    """`target[k, 1 + j]` gets log Γ(a + n) - log Γ(a) in units of 1 / scale, with a = 4^j prior.

    `source[i]` holds the bits of each log Γ(a). Up to MOST_FACTORS, n must be whole.
    """
    rows = source, types.int64, target, types.int64
    return types.void(*rows, types.float64, types.float64, types.float64), _emit_terms
