"""The batch interface of independence tests, built from one method."""

from collections.abc import Callable, Sequence

import numpy as np

from pgmx.algorithms.protocols import Floats, Integers, Outcome, Variables, padded

Asker = Callable[[int, list[int], list[int]], list[float]]
"""From a set's row, some ys and the set's members, to log p-values."""


class BatchTest:
    """An `algorithms.protocols.IndependenceTest`, for subclasses that define `log_p_values`."""

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        raise NotImplementedError

    def outcome(self, x: int, y: int, given: Variables) -> Outcome:
        """One test in full. Only those that users can hold have it."""
        raise NotImplementedError

    def log_p_values_each(
        self, x: int, ys: Variables, givens: Sequence[Variables] | Integers
    ) -> Floats:
        pairs = zip(ys, padded(givens), strict=True)
        return np.array([self.log_p_values(x, [y], given[given >= 0])[0] for y, given in pairs])

    def weakest(
        self, x: int, ys: Variables, sets: Integers, log_alpha: float, shrink: bool = False
    ) -> tuple[Floats, Integers]:
        log_p, rows = np.full(len(ys), -np.inf), np.full(len(ys), -1)
        undecided = {int(y): i for i, y in enumerate(ys)}
        separated: set[int] = set()
        ask = self._asker(x, ys, sets)
        for row, members in enumerate(sets.tolist()):
            given = [z for z in members if z >= 0]
            asked = [y for y in undecided if y not in given]
            if not asked or (shrink and not separated.isdisjoint(given)):
                continue
            for y, value in zip(asked, ask(row, asked, given), strict=True):
                if value > log_p[undecided[y]]:
                    log_p[undecided[y]], rows[undecided[y]] = value, row
                if value >= log_alpha:
                    separated.add(y)
                    del undecided[y]
        return log_p, rows

    def _asker(self, x: int, ys: Variables, sets: Integers) -> Asker:
        """How `weakest` gets its answers. A cheap test may work them all out beforehand."""
        return lambda row, asked, given: self.log_p_values(x, asked, given).tolist()
