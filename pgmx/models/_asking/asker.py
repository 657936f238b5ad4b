"""From a user's rows, variables and interventions to a question."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pgmx.algorithms.inference.densities.density import Range
from pgmx.algorithms.inference.evidence import Evidence
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.posterior import Posterior
from pgmx.algorithms.inference.potentials import Potential
from pgmx.data.arguments import name_list
from pgmx.data.cells.columns import MISSING
from pgmx.data.frames import as_table
from pgmx.data.names import check_known, list_names
from pgmx.data.queries.evidence import Observations, Ranges, StateSets, read_evidence
from pgmx.data.schema import Schema
from pgmx.models._arrows import NO_ARROWS, Arrows
from pgmx.models._asking.question import Question
from pgmx.models._asking.what_ifs import WhatIf

Names = Iterable[Hashable] | None
Values = Mapping[Hashable, Any] | None


@dataclass(frozen=True, eq=False)
class Asker:
    schema: Schema
    planner: Planner
    columns: Sequence[int]  # the variables, in the order that the user knows them in
    is_exact: bool = True  # whether the network is the distribution that it stands for
    delegate: Callable[..., Any] | None = None  # plans single cases, in the planner's place
    arrows: Arrows = NO_ARROWS

    def about_rows(
        self,
        rows: Any,
        variables: Names,
        do: Values,
        likelihoods: Sequence[Potential] = (),
        among: Collection[int] | None = None,
        **options: Any,
    ) -> Question:
        """Rows are records: what they hold for `variables`, or for what `do` sets, is left aside.

        By default, the variables are those of `among`, or with states, that have no column.
        """
        if isinstance(rows, Mapping):
            refuse_columns(rows)
        query = [] if variables is None else self.variables(variables)
        seen, settings = self._read(rows, query, do)
        query = query or self._others(among, {*seen.variables, *settings.variables})
        question = self._question(seen, settings, query, likelihoods, **options)
        question.what_if.check(query, rows)
        return question

    def about_evidence(self, rows: Any, do: Values, **options: Any) -> Question:
        """A question without a query."""
        return self._question(*self._read(rows, [], do), [], **options)

    def about_case(
        self,
        evidence: Any,
        variables: Names,
        do: Values,
        likelihoods: Sequence[Potential] = (),
        *,
        has_query: bool = True,
        show_progress: bool,
    ) -> Question:
        """Evidence is asserted, as in pgmpy: it may not hold `variables`, nor contradict `do`."""
        seen, settings = read_evidence(evidence, self.schema), self._settings(do)
        if len(seen.codes) != 1:
            raise ValueError(
                f"evidence must be one row, not {len(seen.codes)}. Use predict for a table."
            )
        cells = zip(seen.variables, seen.codes[0].tolist(), strict=True)
        observed = {v for v, code in cells if code >= 0}
        if contradicted := _contradicted(seen, settings):
            raise ValueError(
                f"The evidence is impossible: do sets {self.schema.listing(contradicted)} to "
                "another value. Drop what do sets from the evidence."
            )
        query = []
        if variables is not None:
            query = self.variables(variables)
        elif has_query:
            query = self._others(None, {*observed, *settings.variables})
        if not observed.isdisjoint(query):
            both = self.schema.listing(v for v in query if v in observed)
            raise ValueError(f"Both queried and observed: {both}.")
        one = seen if seen.index is None else seen._replace(index=None)
        question = self._question(one, settings, query, likelihoods, show_progress=show_progress)
        question.what_if.check(query if has_query else self.columns)
        return question

    def variables(self, variables: Any, role: str = "variables") -> list[int]:
        if not (names := name_list(variables, role)):
            raise ValueError(f"{role} is empty: name at least one variable to query.")
        check_known(names, self.schema.index, "variable")
        query = [self.schema.index[name] for name in names]
        if len(set(query)) < len(query):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(f"{role} repeats {list_names(repeated)}.")
        return query

    def _read(self, rows: Any, query: list[int], do: Values) -> tuple[Observations, Observations]:
        settings = self._settings(do)
        unread = {self.schema.names[v] for v in (*query, *settings.variables)}
        return read_evidence(rows, self.schema, "rows", unread), settings

    def _others(self, among: Collection[int] | None, given: Collection[int]) -> list[int]:
        among = self.schema.discrete if among is None else among
        if not (query := [v for v in self.columns if v in among and v not in given]):
            raise ValueError(
                "The evidence covers every variable, so there is nothing to predict: name the "
                "query in variables=."
            )
        return query

    def _settings(self, do: Values) -> Observations:
        if do is None:
            return _NOTHING
        settings = read_evidence(as_table(do), self.schema, "do")
        is_vague = (settings.codes < 0).any(axis=0) | (len(settings.codes) != 1)
        if vague := self.schema.listing(np.compress(is_vague, settings.variables)):
            raise ValueError(f"do must set {vague} to one state or one value.")
        if settings.variables and self.planner.network.ranks is None:
            raise ValueError("do= needs a Bayesian network: this model has no directions.")
        return settings

    def _question(
        self,
        seen: Observations,
        settings: Observations,
        query: list[int],
        likelihoods: Sequence[Potential] = (),
        **options: Any,  # of the posterior
    ) -> Question:
        """Interventions, sets of states and likelihoods all become part of the network."""
        planner, network, forced = self.planner, self.planner.network, settings.variables
        evidence, n_rows = Evidence(seen.variables, seen.codes, seen.numbers), len(seen.codes)
        if forced:
            if both := self.schema.listing(v for v in query if v in forced):
                raise ValueError(f"Both queried and set by do: {both}.")
            network = network.with_roots(forced)
            numbers = {v: value.repeat(n_rows) for v, value in settings.numbers.items()}
            evidence = evidence.with_columns(forced, settings.codes.repeat(n_rows, axis=0))
            evidence = replace(evidence, numbers={**evidence.numbers, **numbers})
        if network.models and 1 in network.sizes:  # unlike tables, densities keep them
            constants = [v for v, size in enumerate(network.sizes) if size == 1]
            evidence = evidence.with_columns(constants, np.zeros((n_rows, len(constants)), int))
        sensed = [v for v in seen.sets if v not in forced]
        for variable in sensed:
            network, evidence = with_sensor(network, evidence, variable, seen.sets[variable])
        if likelihoods:
            network = network.with_likelihoods(likelihoods)

        if network is not planner.network:
            planner = replace(planner, network=network)
        if self.delegate and seen.index is None:
            planner = replace(planner, stand_in=self.delegate)
        posterior = Posterior(planner, query, evidence, np.zeros(n_rows), **options)
        deadline = time.time() + (planner.time_limit or math.inf)
        what_if = WhatIf(self.arrows, self.schema, settings, seen, likelihoods)
        return Question(self.schema, posterior, seen, sensed, deadline, self.is_exact, what_if)


_NOTHING = Observations(None, (), np.zeros((1, 0), np.int8), {}, {})


def with_sensor(
    network: Network, evidence: Evidence, variable: int, sets: StateSets | Ranges
) -> tuple[Network, Evidence]:
    """Sets of states and ranges, as plain evidence on one more variable."""
    sensor, choices = len(network.sizes), sets.choices
    # A Bayesian network prunes a sensor that is not observed. Others must observe it.
    codes = choices if network.ranks is None else np.where(choices > 0, choices, MISSING)
    evidence = evidence.with_columns([sensor], codes[:, None])
    if isinstance(sets, Ranges):
        return network.with_variable(len(sets.ends), Range((sensor, variable), sets.ends)), evidence
    return network.with_sensor(variable, sets.allowed), evidence


def _contradicted(seen: Observations, settings: Observations) -> list[int]:
    """The variables whose setting the one row rules out."""
    found = []
    for v, setting in zip(settings.variables, settings.codes[0], strict=True):
        if isinstance(sets := seen.sets.get(v), Ranges):
            agrees = sets.ends[1, 0] < settings.numbers[v] <= sets.ends[1, 1]
        elif sets:
            agrees = sets.allowed[sets.choices[0], setting]
        elif v not in seen.variables or (code := seen.codes[0, seen.variables.index(v)]) < 0:
            continue
        else:
            agrees = (
                seen.numbers[v] == settings.numbers[v] if v in seen.numbers else code == setting
            )
        if not agrees:
            found.append(v)
    return found


def refuse_columns(row: Any) -> None:
    """Refuse a dict of lists, which could mean columns or one row's sets of states."""
    kinds = list | np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray | range
    if several := [name for name, cell in row.items() if isinstance(cell, kinds)]:
        raise TypeError(
            f"A dict is one row, so it must give {list_names(several, 3)} one value or a set of "
            "states. Pass several rows as a pandas DataFrame."
        )
