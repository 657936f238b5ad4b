"""Shrink one row's potentials by the zeros that its evidence brings out (arc consistency)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import MARGIN, Potential, flat, sizes_in
from pgmx.algorithms.inference.refusals import Impossible
from pgmx.algorithms.log_weights import finite_or_zero


@dataclass(frozen=True, eq=False)
class Pruned:
    """Potentials over the states that are left. None has an axis along which it is constant."""

    tables: list[Potential]
    domains: dict[int, np.ndarray]  # the states that each variable has left, in order
    full_sizes: dict[int, int]

    @classmethod
    def of(cls, potentials: Sequence[Potential]) -> "Pruned":
        sizes = sizes_in(potentials)
        whole = cls(list(potentials), {v: np.arange(size) for v, size in sizes.items()}, sizes)
        return whole._propagate({}, set(range(len(potentials))))

    @cached_property
    def sizes(self) -> dict[int, int]:
        return {variable: len(states) for variable, states in self.domains.items()}

    @property
    def potentials(self) -> list[Potential]:
        """With a flat one for each variable that no table depends on any more."""
        loose = self.sizes.keys() - {variable for scope, _ in self.tables for variable in scope}
        return self.tables + [flat(v, self.sizes[v]) for v in sorted(loose)]

    def restricted(self, allowed: Mapping[int, ArrayLike]) -> "Pruned":
        """With only these states for some variables. Raises Impossible if nothing is left."""
        return self._propagate({v: np.isin(self.domains[v], s) for v, s in allowed.items()}, set())

    def without_dead_ends(self, labels: Sequence[int]) -> "Pruned":
        """Drop the labels' states that another beats in every context (Goldstein 1994).

        None of them is in the best combination, though one may be in the second best.
        """
        problem = self
        while True:
            masks = {label: problem._undominated(label) for label in labels}
            if all(mask.all() for mask in masks.values()):
                return problem
            problem = problem._propagate(masks, set())

    def _undominated(self, label: int) -> np.ndarray:
        """Which states are not always worse than the one that is best at its best."""
        tables = [
            np.moveaxis(values, scope.index(label), 0).reshape(self.sizes[label], -1)
            for scope, values in map(self.tables.__getitem__, self._holders[label])
        ]
        least_gains = np.zeros(self.sizes[label])
        best = sum((table.max(axis=1) for table in tables), least_gains).argmax()
        for table in tables:
            gains = table[best] - finite_or_zero(table)
            least_gains += gains.min(axis=1, where=table > -np.inf, initial=np.inf)
        return least_gains <= MARGIN

    @cached_property
    def _holders(self) -> defaultdict[int, list[int]]:
        holders = defaultdict(list)
        for index, (scope, _) in enumerate(self.tables):
            for variable in scope:
                holders[variable].append(index)
        return holders

    def states_of(self, labels: Sequence[int], codes: np.ndarray) -> np.ndarray:
        """From positions [combination, label] among the states that are left."""
        pairs = zip(labels, codes.T, strict=True)
        return np.column_stack([self.domains[label][column] for label, column in pairs])

    def _propagate(self, masks: Mapping[int, np.ndarray], waiting: set[int]) -> "Pruned":
        """Drop each state that some table rules out, again and again."""
        tables, domains, changed = list(self.tables), dict(self.domains), set(waiting)
        holders = self._holders

        def keep(variable: int, mask: np.ndarray) -> None:
            if mask.all():
                return
            if not mask.any():
                raise Impossible
            domains[variable] = domains[variable][mask]
            for index in holders[variable]:
                scope, values = tables[index]
                tables[index] = Potential(scope, values.compress(mask, scope.index(variable)))
            waiting.update(holders[variable])

        for variable, mask in masks.items():
            keep(variable, mask)
        while waiting:
            check_time()
            changed.add(index := waiting.pop())
            for axis, variable in enumerate(tables[index].scope):
                values = tables[index].values
                others = tuple(other for other in range(values.ndim) if other != axis)
                keep(variable, values.max(axis=others) > -np.inf)
        for index in changed:
            tables[index] = _without_constant_axes(tables[index])
        return Pruned(tables, domains, self.full_sizes)


def _without_constant_axes(potential: Potential) -> Potential:
    scope, values = potential
    for axis in reversed(range(len(scope))):
        if (values == values.take([0], axis)).all():
            scope, values = scope[:axis] + scope[axis + 1 :], values.take(0, axis)
    return Potential(scope, values)
