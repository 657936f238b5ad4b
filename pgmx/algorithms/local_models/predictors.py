"""Functions of a node's parents: a sum of straight lines, interpolated tables and other terms.

A curve is a table over one parent's knots, and an interaction is a table over several parents'
knots or states. Arrays of values broadcast, so a parent that is the same in many samples is looked
up once.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise, product, starmap
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.protocols import Floats
from pgmx.kernels.interpolation import add_products, add_table, place_among

# A product of bases with a larger table than this is worked out for each row instead.
_MOST_LOOKUP_CELLS = 5_000
_LEAST_COMPILED_POINTS = 64  # in a row. With fewer, the kernels save little


@dataclass(frozen=True, eq=False)
class Column:
    """Values of one variable: numbers if it has `knots`, else state numbers."""

    values: np.ndarray
    knots: Floats | None = None
    stand_in: float | None = None  # where the knots have a cell that does not apply, which is NaN

    @cached_property
    def numbers(self) -> Floats:
        if self.stand_in is None:
            return self.values
        return np.where(np.isnan(self.values), self.stand_in, self.values)

    @cached_property
    def positions(self) -> Floats:
        """[row, point]: the place of each value among the knots, with a fraction, or its state."""
        values = np.array(self.numbers, float, order="C", ndmin=2)
        if self.knots is None:
            return values
        positions = np.zeros_like(values)
        place_among(np.array(self.knots, float), values.reshape(-1), positions.reshape(-1))
        return positions

    @cached_property
    def corners(self) -> list[tuple[np.ndarray, Any]]:
        """The knots on either side of each value, and their weights. Past the ends it is flat."""
        if self.knots is None:
            return [(self.values, None)]
        position = np.interp(self.numbers, self.knots, np.arange(len(self.knots)))
        below = np.minimum(position.astype(np.intp), len(self.knots) - 2)
        fraction = position - below
        return [(below, 1 - fraction), (below + 1, fraction)]


Columns = Mapping[int, Column]


def _is_long(column: Column) -> bool:
    """Whether it holds a sampler's many points for each row, which repay compiling a kernel."""
    return column.values.ndim == 2 and column.values.shape[1] >= _LEAST_COMPILED_POINTS


class Lookup(NamedTuple):
    parents: tuple[int, ...]
    values: Floats  # [output, knot or state of each parent]
    errors: Floats | None = None  # the standard error of each value, if they are independent

    def __call__(self, columns: Columns) -> Floats:
        flat, total = self.values.reshape(len(self.values), -1), None
        for corner in product(*(columns[parent].corners for parent in self.parents)):
            cells = corner[0][0]
            for (index, _), size in zip(corner[1:], self.values.shape[2:], strict=True):
                cells = cells * np.intp(size) + index
            part = flat.take(cells, axis=1)
            for _, weight in corner:
                if weight is not None:
                    part *= weight
            total = part if total is None else np.add(total, part, out=total)
        assert total is not None
        return total


class Basis(NamedTuple):
    """Functions of one parent, as their values [function, knot or state].

    A `line` (mean, deviation) and a `wave` (origin, radians for each unit) are exact instead.
    So is the log, of what is above `log_floor`.
    """

    parent: int
    values: Floats
    line: tuple[float, float] | None = None
    wave: tuple[float, float] | None = None
    log_floor: float | None = None

    @property
    def is_table(self) -> bool:
        return not (self.line or self.wave or self.log_floor)

    def __call__(self, columns: Columns) -> Floats:
        if self.line:
            return (columns[self.parent].numbers[None] - self.line[0]) / self.line[1]
        if self.log_floor:
            return np.log(np.maximum(columns[self.parent].numbers[None], self.log_floor))
        if self.wave:
            angles = (columns[self.parent].numbers - self.wave[0]) * self.wave[1]
            return np.array([np.cos(angles), np.sin(angles)])
        return Lookup((self.parent,), self.values)(columns)


class Term(NamedTuple):
    """All products of one function from each basis. Without bases, it is the intercept."""

    bases: tuple[Basis, ...]
    cost: float = 0.0  # nats that it must gain to be chosen; minus infinity if it is always kept
    is_matched: bool = False  # only the products of the first functions, the second ones, ...

    @property
    def size(self) -> int:
        sizes = [len(basis.values) for basis in self.bases]
        return sizes[0] if self.is_matched else math.prod(sizes)

    @property
    def parents(self) -> tuple[int, ...]:
        return tuple(basis.parent for basis in self.bases)

    def product(self, factors: Sequence[Floats]) -> Floats:
        """[function, ...], from the values of its bases."""
        if self.is_matched:
            return reduce(np.multiply, sorted(factors, key=np.size))
        total = factors[0]
        for factor in factors[1:]:
            total = total[:, None] * factor
            total = total.reshape(-1, *total.shape[2:])
        return total


class Expansion(NamedTuple):
    """A term that is evaluated from its bases, as its table would be inexact or too large."""

    term: Term
    coefficients: Floats  # [output, function]

    def __call__(self, columns: Columns) -> Floats:
        bases = self.term.bases
        long = [basis for basis in bases if _is_long(columns[basis.parent])]
        is_plain = all(
            columns[b.parent].values.shape[1:] == (1,) or _is_long(columns[b.parent]) for b in bases
        )
        if not (self.term.is_matched and long and is_plain and all(b.is_table for b in long)):
            functions = self.term.product([basis(columns) for basis in bases])
            return np.tensordot(self.coefficients, functions, 1)
        shape = np.broadcast_shapes(*(columns[basis.parent].values.shape for basis in bases))
        positions = np.array([np.broadcast_to(columns[b.parent].positions, shape) for b in long])
        # The other parents have one value in each row, and go into that row's weights.
        short = (basis(columns) for basis in bases if not _is_long(columns[basis.parent]))
        rows = reduce(np.multiply, short, np.ones((1, shape[0], 1)))
        weights = np.ascontiguousarray(rows.transpose(1, 2, 0) * self.coefficients)
        tables = np.zeros((len(long), max(basis.values.shape[1] for basis in long), self.term.size))
        for table, basis in zip(tables, long, strict=True):
            table[: basis.values.shape[1]] = basis.values.T
        totals = np.zeros((len(self.coefficients), *shape))
        add_products(tables, positions, weights, np.empty(self.term.size), totals)
        return totals


class Uncertainty(NamedTuple):
    """The normal errors of some terms' coefficients, by Laplace's approximation.

    Each index has errors of its own. It is one output, or with `loadings` moves them all.
    """

    terms: tuple[Term, ...]
    roots: Floats  # [index, function, function]: R, for the covariance R R'
    loadings: Floats | None = None  # [output, index]

    def draw(self, rng: np.random.Generator) -> "Predictor":
        errors = (self.roots @ rng.standard_normal((*self.roots.shape[:2], 1)))[..., 0]
        return as_predictor(self.terms, errors, loadings=self.loadings)


class Predictor(NamedTuple):
    intercept: Floats  # [output]
    slopes: Mapping[int, Floats]
    lookups: tuple[Lookup, ...]
    expansions: tuple[Expansion, ...] = ()
    uncertainties: tuple[Uncertainty, ...] = ()  # independent of each other

    def __call__(self, columns: Columns, ndim: int) -> Floats:
        """[output, ...], where the columns have `ndim` axes."""
        parts = [self.intercept.reshape(-1, *[1] * ndim)]
        parts += [np.multiply.outer(slope, columns[p].numbers) for p, slope in self.slopes.items()]
        parts += [expansion(columns) for expansion in self.expansions]
        totals: dict[tuple[int, ...], Floats] = {}  # of the lookups in a kernel, by their shape
        for lookup in self.lookups:
            if ndim != 2 or len(lookup.parents) > 2:
                parts.append(lookup(columns))
                continue
            first, second = (columns[lookup.parents[end]].positions for end in (0, -1))
            shape = len(self.intercept), *map(max, first.shape, second.shape)
            if shape not in totals:
                totals[shape] = np.zeros(shape)
            table = np.array(lookup.values, float, order="C").reshape(*lookup.values.shape[:2], -1)
            add_table(table, first, second, totals[shape])
        return reduce(np.add, sorted([*parts, *totals.values()], key=np.size))

    def is_nonlinear_in(self, variables: Collection[int]) -> bool:
        scopes = [own.parents for own in self.lookups]
        scopes += [own.term.parents for own in self.expansions]
        return any(parent in variables for scope in scopes for parent in scope)

    def plus(self, other: "Predictor") -> "Predictor":
        zeros = np.zeros_like(self.intercept)
        slopes = {
            parent: self.slopes.get(parent, zeros) + other.slopes.get(parent, zeros)
            for parent in {**self.slopes, **other.slopes}
        }
        lookups = {lookup.parents: lookup for lookup in self.lookups}
        for new in other.lookups:
            if old := lookups.get(new.parents):
                errors = new.errors if old.errors is None else old.errors
                new = Lookup(new.parents, old.values + new.values, errors)
            lookups[new.parents] = new
        return Predictor(
            self.intercept + other.intercept,
            slopes,
            tuple(lookups.values()),
            self.expansions + other.expansions,
            self.uncertainties + other.uncertainties,
        )

    def times(self, factors: Floats) -> "Predictor":
        """Its one output, multiplied by each factor. Only the lookups keep their errors."""

        def each(values: Floats) -> Floats:
            return np.multiply.outer(factors, values[0])

        return Predictor(
            each(self.intercept),
            {parent: each(slope) for parent, slope in self.slopes.items()},
            tuple(
                Lookup(parents, each(values), None if errors is None else np.abs(each(errors)))
                for parents, values, errors in self.lookups
            ),
            tuple(Expansion(term, each(own)) for term, own in self.expansions),
        )

    def drawn(self, rng: np.random.Generator) -> "Predictor":
        lookups = tuple(
            Lookup(parents, values if errors is None else rng.normal(values, errors))
            for parents, values, errors in self.lookups
        )
        centre = self._replace(lookups=lookups, uncertainties=())
        return reduce(Predictor.plus, (own.draw(rng) for own in self.uncertainties), centre)


def spans(terms: Sequence[Term]) -> list[slice]:
    """Where each term's functions are among all."""
    return list(starmap(slice, pairwise(accumulate((term.size for term in terms), initial=0))))


def as_predictor(
    terms: Sequence[Term],
    coefficients: Floats,
    covariances: Floats | None = None,
    loadings: Floats | None = None,
) -> Predictor:
    """From coefficients [index, function] and their covariances [index, function, function].

    Each index is an output, unless `loadings` [output, index] make the outputs of them. Terms on
    the same parents merge into one table.
    """
    outputs = coefficients if loadings is None else loadings @ coefficients
    total = Predictor(np.zeros(len(outputs)), {}, ())
    for term, span in zip(terms, spans(terms), strict=True):
        total = total.plus(_of_term(term, outputs[:, span]))
    if covariances is None:
        return total
    variances, axes = np.linalg.eigh(covariances)
    roots = axes * np.sqrt(variances.clip(min=0))[:, None]
    return total._replace(uncertainties=(Uncertainty(tuple(terms), roots, loadings),))


def _of_term(term: Term, coefficients: Floats) -> Predictor:
    bases, zeros = term.bases, np.zeros(len(coefficients))
    if not bases:
        return Predictor(coefficients[:, 0], {}, ())
    if len(bases) == 1 and (line := bases[0].line):
        slope = coefficients[:, 0] / line[1]
        return Predictor(-slope * line[0], {bases[0].parent: slope}, ())
    n_cells = math.prod(basis.values.shape[1] for basis in bases)
    is_exact = any(basis.line or basis.wave or basis.log_floor for basis in bases)
    if is_exact or (len(bases) > 1 and n_cells > _MOST_LOOKUP_CELLS):
        return Predictor(zeros, {}, (), (Expansion(term, coefficients),))
    if term.is_matched:
        values = coefficients
        for basis in bases[:-1]:
            values = np.einsum("o...f,fk->o...kf", values, basis.values)
        values = values @ bases[-1].values
    else:
        values = coefficients.reshape(-1, *(len(basis.values) for basis in bases))
        for basis in bases:
            values = np.tensordot(values, basis.values, axes=(1, 0))
    values = np.ascontiguousarray(values.transpose(0, *(np.argsort(term.parents) + 1)))
    return Predictor(zeros, {}, (Lookup(tuple(sorted(term.parents)), values),))
