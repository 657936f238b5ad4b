"""Refuse a `do=` whose answer would rest on an unsettled arrow, or on rows from before it."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgmx.algorithms.inference.potentials import Potential
from pgmx.data.frames import as_table
from pgmx.data.queries.evidence import Observations, read_evidence
from pgmx.data.schema import Schema
from pgmx.models._arrows import Arrows


@dataclass(frozen=True)
class WhatIf:
    """An intervention, and the evidence beside it."""

    arrows: Arrows
    schema: Schema
    settings: Observations
    seen: Observations
    likelihoods: Collection[Potential]

    def check(self, asked: Collection[int], rows: Any = None) -> None:
        """`rows` are given where the evidence is records, which may be older than the setting."""
        if not self.settings.variables:
            return
        forced, (seen, always_seen) = self._names(self.settings.variables), self._evidence()
        wanted = self._names(asked) - forced - always_seen
        moved = [] if rows is None else self._moved(rows)
        # A column with gaps may be both asked and seen, but is no evidence on itself.
        for names in filter(None, [wanted - seen, *({name} for name in wanted & seen)]):
            self.arrows.check(forced, names, seen - names, always_seen - names, moved=moved)

    def check_likelihood(self) -> None:
        """The evidence itself is what is asked about."""
        if forced := self._names(self.settings.variables):
            self.arrows.check(forced, self._evidence()[0] - forced)

    def _names(self, variables: Collection[int]) -> set[Hashable]:
        return {self.schema.names[v] for v in variables}

    def _evidence(self) -> tuple[set[Hashable], set[Hashable]]:
        """The variables that some row tells about, and those that every row holds."""
        variables, known = np.array(self.seen.variables, int), self.seen.codes >= 0
        sensed = [*self.seen.sets, *(v for own in self.likelihoods for v in own.scope)]
        some = self._names([*variables[known.any(axis=0)], *sensed])
        return some, some & self._names(variables[known.all(axis=0)])

    def _moved(self, rows: Any) -> list[Hashable]:
        """The set variables that had another value in some row, or may have had.

        A dict without the variable is no record, but a case that the user states.
        """
        is_stated = isinstance(rows, Mapping)
        rows, moved = rows if is_stated else as_table(rows), []
        for place, v in enumerate(self.settings.variables):
            name = self.schema.names[v]
            if not (self._holds(rows, place) if name in rows else is_stated):
                moved.append(name)
        return moved

    def _holds(self, rows: Any, place: int) -> bool:
        """Whether every row has the value that is set."""
        v = self.settings.variables[place]
        name = self.schema.names[v]
        try:
            cells = {name: rows[name]} if self.seen.index is None else rows.loc[:, [name]]
            own = read_evidence(cells, self.schema)
        except (TypeError, ValueError):  # the cell is replaced, so it need not be readable
            return False
        if v in own.numbers:
            return bool((own.numbers[v] == self.settings.numbers[v]).all())
        return bool((own.codes == self.settings.codes[0, place]).all())
