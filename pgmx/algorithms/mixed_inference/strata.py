"""Every combination of a problem's hidden states, as a problem of its hidden numbers alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgmx.algorithms.mixed_inference.limits import log_limit
from pgmx.algorithms.mixed_inference.problems import Problems
from pgmx.algorithms.protocols import Floats


def n_combinations(problems: Problems) -> Floats:
    """Of each problem's hidden states. Past all use, it is only large."""
    return np.rint(np.exp((problems.hidden @ np.log(problems.sizes.clip(min=1))).clip(max=40)))


@dataclass(frozen=True, eq=False)
class Strata:
    """Arrays have a row for each stratum, and those of a problem stand together."""

    whole: Problems
    problems: Problems
    owners: np.ndarray  # in `whole`
    copies: np.ndarray  # which copy of its combination each is
    log_weights: Floats  # what the limits give to its states

    @classmethod
    def of(cls, whole: Problems, n_copies: int = 1) -> "Strata":
        counts = n_copies * n_combinations(whole).astype(np.intp)
        owners = np.arange(len(whole)).repeat(counts)
        ranks = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        (rest, copies), problems = np.divmod(ranks, n_copies), whole.take(owners)
        states, log_weights = problems.hidden & ~problems.numbers, np.zeros(len(owners))
        for v in np.flatnonzero(states.any(axis=0))[::-1]:
            own, size = states[:, v], whole.sizes[v]
            rest[own], problems.values[own, v] = np.divmod(rest[own], size)
            if v in whole.limits:
                log_weights[own] += log_limit(
                    problems.limits[v][own], problems.values[own, v], size
                )
        problems = replace(problems, hidden=problems.numbers, counted=problems.counted | states)
        return cls(whole, problems, owners, copies, log_weights)

    def take(self, kept: np.ndarray) -> "Strata":
        """`kept` marks whole problems."""
        own = np.flatnonzero(kept)
        return Strata(
            self.whole,
            self.problems.take(own),
            self.owners[own],
            self.copies[own],
            self.log_weights[own],
        )

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        starts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        return starts, np.diff(starts, append=len(self.owners))

    def pooled(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each stratum, the values of all those of its problem reduced to one."""
        starts, counts = self._runs
        return operation.reduceat(values, starts).repeat(counts)

    def joined(self, kept: np.ndarray) -> Iterator[tuple[np.ndarray, Problems, np.ndarray]]:
        """Those of the kept problems that have as many strata, and [problem, stratum] of them."""
        starts, counts = (part[kept[self._runs[0]]] for part in self._runs)
        for count in np.unique(counts):
            own = starts[counts == count, None] + np.arange(count)
            which = self.owners[own[:, 0]]
            yield which, self.whole.take(which), own
