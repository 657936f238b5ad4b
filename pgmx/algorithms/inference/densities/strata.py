"""Every combination of a problem's hidden states, as a problem of its hidden numbers alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgmx.algorithms.decision.combinations import run_starts, spread
from pgmx.algorithms.inference.densities.limits import log_limit
from pgmx.algorithms.inference.densities.problems import Problems
from pgmx.algorithms.protocols import Floats


@dataclass(frozen=True, eq=False)
class Strata:
    """Arrays have a row for each stratum, and those of a problem stand together."""

    whole: Problems
    problems: Problems
    owners: np.ndarray  # in `whole`
    parts: np.ndarray  # which of the one number's regressions, where those are listed too
    log_weights: Floats  # what the limits give to its states

    @classmethod
    def of(
        cls, whole: Problems, n_parts: np.ndarray | int = 1, listed: np.ndarray | None = None
    ) -> "Strata":
        """`listed` marks the variables to stratify by: by default, all the hidden states.

        A state or a point mass becomes known. Any other part of a number is the only one left.
        """
        listed = whole.hidden & ~whole.numbers if listed is None else listed
        combinations = whole.count_combinations(listed).astype(np.intp)
        owners, ranks = spread(n_parts * combinations)
        (parts, rest), problems = np.divmod(ranks, combinations[owners]), whole.take(owners)
        log_weights = np.zeros(len(owners))
        if not listed.any():  # so the problems keep what they have cached
            return cls(whole, problems, owners, parts, log_weights)
        known, values, chosen = listed[owners], problems.values.copy("F"), problems.parts
        for v in np.flatnonzero(listed.any(axis=0))[::-1]:
            own, model = np.flatnonzero(known[:, v]), whole.models[v]
            rest[own], options = np.divmod(rest[own], model.n_parts)
            known[own, v] = is_constant = options < len(model.constants)
            if model.regressions:
                chosen = np.full(known.shape, -1) if chosen is None else chosen.copy()
                chosen[own, v] = options
            own = own[is_constant]
            values[own, v] = model.constants[options[is_constant]]
            if v in whole.limits:
                limit = problems.limits[v][own]
                log_weights[own] += log_limit(limit, values[own, v], whole.sizes[v])
        hidden, counted = problems.hidden & ~known, problems.counted | known
        problems = replace(problems, hidden=hidden, counted=counted, values=values, parts=chosen)
        return cls(whole, problems, owners, parts, log_weights)

    def take(self, kept: np.ndarray) -> "Strata":
        """`kept` marks whole problems."""
        arrays = self.owners[kept], self.parts[kept], self.log_weights[kept]
        return Strata(self.whole, self.problems.take(np.flatnonzero(kept)), *arrays)

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        starts = run_starts(self.owners)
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
