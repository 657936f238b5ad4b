"""Unlike factors side by side. A *problem* is one factor in one row, with its evidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.inference.densities.limits import Limited, Limits, read_limits
from pgmx.algorithms.inference.evidence import Evidence
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.local_models.distributions import Given, LocalModel
from pgmx.algorithms.local_models.predictors import Columns
from pgmx.algorithms.protocols import Floats

# A density makes dozens of passes over its points, which is far quicker within the processor's
# cache. So a point counts as this many cells of the memory budget.
CELLS_A_POINT = 128
REACH = 6.0  # standard deviations of a prior: a first grid ends there, and no guide leads farther


class ObservedChild(NamedTuple):
    """An observed child of hidden variables in some problems: its values and distribution."""

    child: int
    which: np.ndarray
    seen: np.ndarray
    given: Given


def typical_value(model: LocalModel) -> float:
    return 0.0 if model.knots is None else model.knots[len(model.knots) // 2]


@dataclass(frozen=True, eq=False)
class Problems:
    """Arrays are [problem, variable]. Hidden values are held apart, as [problem, slot, point]."""

    models: Sequence[LocalModel]
    sizes: np.ndarray  # the numbers of states, or 0 for a number
    order: np.ndarray  # of all variables, parents first
    hidden: np.ndarray
    counted: np.ndarray  # the known variables whose densities weigh the hidden ones
    values: Floats  # of the known variables
    limits: Limits
    parts: np.ndarray | None = None  # in a stratum, the one part left to a number; negative if all

    @classmethod
    def of(
        cls,
        network: Network,
        evidence: Evidence,
        rows: np.ndarray,
        variables: np.ndarray,
        potentials: np.ndarray,
    ) -> "Problems":
        """A factor in each of these rows, from the marks of its variables and its potentials."""
        models, n = network.models, len(network.models)
        used = np.flatnonzero(potentials.any(axis=0))
        values, sensors = np.zeros((n, len(rows))), {}
        for v in {v for index in used for v in network.potentials[index].scope}:
            if v >= n:
                sensors[v] = evidence.values(v, rows).clip(min=0)
            elif v in evidence.columns:
                values[v] = evidence.values(v, rows)
                np.copyto(
                    values[v], typical_value(models[v]), where=evidence.columns[v].take(rows) < 0
                )
        terms = (network.potentials[index].observe(sensors) for index in used[used >= n])
        limits, hidden = read_limits(terms, len(rows)), variables[:, :n]
        arrays = hidden, potentials[:, :n] & ~hidden, values.T
        return cls(models, np.array(network.sizes[:n]), network.order[:n], *arrays, limits)

    def __len__(self) -> int:
        return len(self.hidden)

    def take(self, which: np.ndarray) -> "Problems":
        """Each variable's cells stay together in memory, which makes long batches far quicker."""
        if np.array_equal(which, np.arange(len(self))):
            return self
        hidden, counted, values = (
            own.T.take(which, axis=1).T for own in (self.hidden, self.counted, self.values)
        )
        limits = {v: limit[which] for v, limit in self.limits.items()}
        parts = None if self.parts is None else self.parts[which]
        return Problems(self.models, self.sizes, self.order, hidden, counted, values, limits, parts)

    @cached_property
    def is_read(self) -> np.ndarray:
        """The hidden and the counted variables, and their parents."""
        members = self.hidden | self.counted
        found = members.copy("F")
        for v in self.among(members):
            found[:, list(self.models[v].parents)] |= members[:, [v]]
        return found

    @cached_property
    def is_gaussian(self) -> np.ndarray:
        """Whether each problem has numbers, and they are linear Gaussian given its states."""
        numbers, members = self.numbers, self.hidden | self.counted
        is_normal = np.array([model.is_normal for model in self.models])
        found = numbers.any(axis=1) & ~(numbers & (self.is_limited | ~is_normal)).any(axis=1)
        for v in self.among(members[found]):
            if nonlinear := self.models[v].nonlinear_parents:
                found &= ~(members[:, v] & numbers[:, nonlinear].any(axis=1))
        return found

    def originals(self) -> np.ndarray:
        """For each problem, the first that equals it. One with a closed form is not worth that."""
        found = np.arange(len(self))
        if len(self) == 1 or not self.hidden.any():
            return found
        if len(which := found[self.hidden.any(axis=1) & ~self.is_gaussian]):
            own = self.take(which)
            keys = np.where(own.hidden, np.inf, np.where(own.is_read, own.values, -np.inf))
            limits = (np.where(own.hidden[:, [v]], limit, 0) for v, limit in own.limits.items())
            keys = np.hstack([keys[:, own.is_read.any(axis=0)], *limits])
            first, copy_of = first_occurrences(keys)
            found[which] = which[first[copy_of]]
        return found

    def batches(self, n_points: float, which: np.ndarray) -> Iterator[np.ndarray]:
        """Runs of these problems whose arrays stay within the processor's cache."""
        involved = (self.hidden[which] | self.counted[which]).any(axis=0)
        cells = max(CELLS_A_POINT, self.sizes[involved].max(initial=0))
        return (which[block] for block in blocks(len(which), cells * n_points))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The hidden variables that are numbers."""
        return self.hidden & (self.sizes == 0)

    @cached_property
    def n_combinations(self) -> Floats:
        """Of each problem's hidden states."""
        return self.count_combinations(self.hidden & ~self.numbers)

    def count_combinations(self, marks: np.ndarray) -> Floats:
        """Of the marked variables' states or parts. It is capped far past any that is listed."""
        if not marks.any():
            return np.ones(len(marks))
        logs = marks @ np.log([model.n_parts for model in self.models])
        return np.rint(np.exp(logs.clip(max=40)))

    @cached_property
    def has_choice(self) -> np.ndarray:
        """The hidden variables that have several states or parts left."""
        found = self.hidden & np.array([model.n_parts > 1 for model in self.models])
        return found if self.parts is None else found & (self.parts < 0)

    @cached_property
    def slots(self) -> np.ndarray:
        """The place of each hidden variable among those of its problem."""
        return self.hidden.cumsum(axis=1, dtype=np.int32) - 1

    @cached_property
    def members(self) -> np.ndarray:
        """[problem, slot]: the hidden variables, and then any other to fill the widest's slots."""
        found = self.hidden.argmin(axis=1)[:, None].repeat(self.slots[:, -1].max() + 1, axis=1)
        for v, which in self.each(self.hidden):
            found[which, self.slots[which, v]] = v
        return found

    @cached_property
    def is_limited(self) -> np.ndarray:
        """The hidden variables that have a limit."""
        found = np.zeros_like(self.hidden)
        for v, limit in self.limits.items():
            found[:, v] = (limit != 0).any(axis=1) if self.sizes[v] else ~np.isnan(limit[:, 0])
        return found & self.hidden

    @cached_property
    def informed(self) -> np.ndarray:
        """The hidden variables that have evidence at or below them."""
        found = self.counted | self.is_limited
        for v in self.among(self.hidden | self.counted)[::-1]:
            for parent in self.models[v].parents:
                found[:, parent] |= found[:, v] & self.hidden[:, parent]
        return found & self.hidden

    def among(self, marks: np.ndarray) -> list[int]:
        """The variables that some problem has marked, parents first."""
        return list(self.order[np.asarray(marks.any(axis=0))[self.order]].tolist())

    def read(self, variable: int, which: np.ndarray, points: Floats) -> Floats:
        """[problem, point], with a single point if none of these problems hides it."""
        is_hidden, known = self.hidden[:, variable][which], self.values[:, variable][which, None]
        if not is_hidden.any():
            return known
        drawn = points[which, self.slots[which, variable]]
        return drawn if is_hidden.all() else np.where(is_hidden[:, None], drawn, known)

    def columns(self, values: Mapping[int, Floats]) -> Columns:
        return {v: self.models[v].column(self.typed(v, own)) for v, own in values.items()}

    def given(self, variable: int, which: np.ndarray, points: Floats) -> Given:
        """Its distribution [problem, point], once its hidden parents have these values."""
        model = self.models[variable]
        return model.given(self.columns({p: self.read(p, which, points) for p in model.parents}), 2)

    def limited(self, variable: int, which: np.ndarray, points: Floats) -> Limited:
        limit = self.limits[variable][which] if self.is_limited[which, variable].any() else None
        prior = Limited(self.given(variable, which, points), limit)
        if self.parts is not None:
            prior.keep_parts(self.parts[which, variable])
        return prior

    def typed(self, variable: int, values: Floats) -> np.ndarray:
        return values.astype(np.intp) if self.sizes[variable] else values

    def each(self, marks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each marked variable, parents first, with the problems that have marked it."""
        return ((v, np.flatnonzero(marks[:, v])) for v in self.among(marks))

    def children(self, points: Floats) -> Iterator[ObservedChild]:
        for v, which in self.each(self.counted):
            seen = self.typed(v, self.values[which, v, None])
            yield ObservedChild(v, which, seen, self.given(v, which, points))
