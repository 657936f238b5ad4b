"""Tables of log-weights over numbered variables, for many rows of evidence at once."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.log_weights import finite_or_zero

MARGIN = 1e-9  # in logs, so that rounding never rules out one of two equal weights
LARGE_CELLS = 1 << 16  # from here on, computing with a table outweighs laying out its axes
LOG_RANGE = 600  # of weights that are multiplied as plain floats, which reach e^708 either way


class Potential(NamedTuple):
    """One axis for each variable of `scope`, then one for rows, of length 1 if all rows agree."""

    scope: tuple[int, ...]
    values: np.ndarray

    @property
    def sizes(self) -> dict[int, int]:
        """The number of states of each variable."""
        return dict(zip(self.scope, self.values.shape, strict=False))

    def observe(self, evidence: Mapping[int, np.ndarray]) -> "Potential":
        """Fix variables at the states in `evidence`, one a row. It must have a single row."""
        scope = self.scope
        seen = [axis for axis, variable in enumerate(scope) if variable in evidence]
        if not seen:
            return self
        free = [axis for axis in range(len(scope)) if axis not in seen]
        values = self.values[..., 0].transpose(free + seen)
        index: list[Any] = [..., *(evidence[scope[axis]] for axis in seen)]
        return Potential(tuple(scope[axis] for axis in free), values[tuple(index)])


def flat(variable: int, size: int) -> Potential:
    """A weight of 1 for each state."""
    return Potential((variable,), np.zeros((size, 1)))


def sizes_in(potentials: Iterable[Potential]) -> dict[int, int]:
    return {v: size for potential in potentials for v, size in potential.sizes.items()}


def aligned(potential: Potential, scope: Sequence[int]) -> np.ndarray:
    """A view of the values that broadcasts against a table over the larger `scope`."""
    own, values = potential
    if own == scope:
        return values
    axes = [own.index(variable) for variable in scope if variable in own]
    shape = [values.shape[own.index(variable)] if variable in own else 1 for variable in scope]
    trailing = range(len(own), values.ndim)
    return values.transpose(*axes, *trailing).reshape(*shape, *values.shape[len(own) :])


def product(potentials: Iterable[Potential], scope: Sequence[int]) -> np.ndarray:
    """The log of the product, over `scope`. Do not write to it: it may be one of the inputs."""
    # Small tables first, and later axes before earlier ones, which keeps NumPy's inner loops long.
    tables = sorted((aligned(p, scope) for p in potentials), key=lambda t: (t.size, t.shape))
    return reduce(lambda total, table: np.add(total, table, order="C"), tables)


def contract(potentials: Sequence[Potential], scope: Sequence[int]) -> np.ndarray | None:
    """Sum `scope[0]` out as a product of two matrices, without the table over all of `scope`.

    None where that would gain nothing, or could underflow.
    """
    if len(potentials) < 2 or len(scope) < 3:
        return None
    sizes = sizes_in(potentials)

    def cells(variables: Iterable[int]) -> int:
        return math.prod(sizes[variable] for variable in variables)

    if cells(scope) < LARGE_CELLS:
        return None
    groups: tuple[list[Potential], list[Potential]] = [], []
    left, right = spans = set[int](), set[int]()
    for potential in sorted(potentials, key=lambda p: -cells(p.scope)):
        growth = [cells(span.union(potential.scope)) - cells(span) for span in spans]
        side = int(growth[1] < growth[0])
        groups[side].append(potential)
        spans[side].update(potential.scope)
    if not right or cells(left) + cells(right) > cells(scope):
        return None

    shared = [v for v in scope[1:] if v in left and v in right]
    own = [[v for v in scope[1:] if v in span and v not in shared] for span in spans]
    matrices, peaks, lowest = [], np.zeros(1), 0.0
    for group, variables in zip(groups, own, strict=True):
        table = np.moveaxis(product(group, [*shared, scope[0], *variables]), -1, 0)
        peak = finite_or_zero(table.max(axis=tuple(range(1, table.ndim)), keepdims=True))
        table = np.subtract(table, peak, order="C")
        lowest += table.min(where=table > -np.inf, initial=0)
        peaks = peaks + peak.ravel()
        shape = len(table), cells(shared), sizes[scope[0]], -1
        matrices.append(np.exp(table, out=table).reshape(shape))
    if lowest < -LOG_RANGE:
        return None
    total = matrices[0].swapaxes(2, 3) @ matrices[1]
    with np.errstate(divide="ignore"):
        np.log(total, out=total)
    total += peaks[:, None, None, None]
    laid_out = (*shared, *own[0], *own[1])
    values = np.moveaxis(total.reshape(-1, *(sizes[v] for v in laid_out)), 0, -1)
    return aligned(Potential(laid_out, values), scope[1:])


def weigh_states(
    potentials: Iterable[Potential], variable: int, states: Mapping[int, np.ndarray]
) -> np.ndarray:
    """Log-weights [state of `variable`, row, candidate], with the others at their `states`."""
    total = np.zeros(())
    for scope, values in potentials:
        index = [
            np.arange(size)[:, None, None] if other == variable else states[other]
            for other, size in zip(scope, values.shape, strict=False)
        ]
        total = total + values[(*index, np.arange(values.shape[-1])[:, None])]
    return total
