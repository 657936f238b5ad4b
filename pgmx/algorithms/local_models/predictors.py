"""Functions of a node's parents: a sum of straight lines and of interpolated tables.

A curve is a table over one parent's knots, and an interaction is a table over several parents'
knots or states. Arrays of values broadcast, so a parent that is the same in many samples is looked
up once.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.protocols import Floats


@dataclass(frozen=True, eq=False)
class Column:
    """Values of one variable: numbers if it has `knots`, else state numbers."""

    values: np.ndarray
    knots: Floats | None = None

    @cached_property
    def corners(self) -> list[tuple[np.ndarray, Any]]:
        """The knots on either side of each value, and their weights. Past the ends it is flat."""
        if self.knots is None:
            return [(self.values, None)]
        position = np.interp(self.values, self.knots, np.arange(len(self.knots)))
        below = np.minimum(position.astype(np.intp), len(self.knots) - 2)
        fraction = position - below
        return [(below, 1 - fraction), (below + 1, fraction)]


Columns = Mapping[int, Column]


class Lookup(NamedTuple):
    parents: tuple[int, ...]
    values: Floats  # [output, knot or state of each parent]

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


class Predictor(NamedTuple):
    intercept: Floats  # [output]
    slopes: Mapping[int, Floats]
    lookups: tuple[Lookup, ...]

    def __call__(self, columns: Columns, ndim: int) -> Floats:
        """[output, ...], where the columns have `ndim` axes."""
        parts = [self.intercept.reshape(-1, *[1] * ndim)]
        parts += [np.multiply.outer(slope, columns[p].values) for p, slope in self.slopes.items()]
        parts += [lookup(columns) for lookup in self.lookups]
        return reduce(np.add, sorted(parts, key=np.size))

    def is_nonlinear_in(self, variables: Collection[int]) -> bool:
        return any(parent in variables for lookup in self.lookups for parent in lookup.parents)
