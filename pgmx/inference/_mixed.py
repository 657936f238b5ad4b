"""Put the engines' questions to a network of numbers and states.

Evidence is read as for any other model. There a number counts as a variable with one state, whose
code says only whether it is observed, and its values travel beside the codes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.rules import Arrays, BestF, Rule, Task
from pgmx.algorithms.inference.batches import Evidence, concatenate, take
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.potentials import Potential, observe
from pgmx.algorithms.inference.query_factors import Network
from pgmx.algorithms.inference.refusals import Impossible, Refusal
from pgmx.algorithms.mixed_inference import components
from pgmx.algorithms.mixed_inference.queries import Queries
from pgmx.inference._reading import Vocabulary
from pgmx.models import MixedBayesianNetwork


class Numbers(NamedTuple):
    """By variable: a value for each row or one for all, which is NaN if not observed."""

    observed: Mapping[int, np.ndarray]
    forced: Mapping[int, np.ndarray]


class Means(NamedTuple):
    """The rule that asks for the expected values of numbers, as [row, variable]."""

    task: Task = Task.MARGINALS


def read_mixed_model(model: MixedBayesianNetwork) -> tuple[Vocabulary, Network]:
    """The network has flat tables. It only takes up interventions, sets and likelihoods."""
    fields = [model._fields[v] for v in model._index.values()]
    states = {field.name: field.states or () for field in fields}
    readers = {field.name: field.read for field in fields if not field.states}
    places = {name: place for place, name in enumerate(states)}
    sizes = [len(own) or 1 for own in states.values()]
    flat = [Potential((v,), np.zeros((size, 1))) for v, size in enumerate(sizes)]
    network = Network.build(sizes, flat, range(len(sizes)), inputs=())
    return Vocabulary(tuple(states), places, states, {}, readers), network


@dataclass(frozen=True)
class MixedSolver:
    model: MixedBayesianNetwork
    planner: Planner  # with the network of `read_mixed_model`, and what a question added to it
    evidence: Evidence
    numbers: Numbers
    forced: Sequence[int]
    show_progress: bool

    def solve(self, query: Sequence[int], rule: Rule | Means) -> Arrays:
        """The answers of `Batch.solve`."""
        ask = self._asking(query, rule)
        parts, places = [], []
        for rows, logs in self._groups():
            queries, possible = self._queries(rows, logs)
            try:
                if rule.task is not Task.TOTAL and not possible.all():
                    raise Impossible(int(possible.argmin()))
                answers = ask(queries)
            except Refusal as refusal:
                refusal.row, refusal.variables = rows[refusal.row], ()
                raise
            if rule.task is Task.TOTAL:
                answers = (np.where(possible, answers[0], -np.inf),)
            # A probability's standard deviation is at most 1/2. A log-total's is about 1, as is
            # that of a number in its own standard deviations.
            spread = 1.0 if rule.task is Task.TOTAL or isinstance(rule, Means) else 0.5
            parts.append((*answers, spread / np.sqrt(queries.effective_size.clip(min=1))))
            places.append(rows)
        return take(concatenate(parts), np.concatenate(places).argsort())

    def _asking(self, query: Sequence[int], rule: Rule | Means) -> Callable[[Queries], Arrays]:
        own = self._own(query)
        if isinstance(rule, Means):
            return lambda q: (np.where(q.known, q.values, q.means(q.mask(own) & ~q.known))[own].T,)
        if rule.task is Task.TOTAL:
            return lambda q: (q.log_likelihood(),)
        observed = np.compress((self.evidence.codes >= 0).any(axis=0), self.evidence.variables)
        if not query or np.isin(query, observed).any():  # each row has gaps of its own to fill
            return lambda q: (q.modes(q.mask(own) & ~q.known).T[:, None, own], np.zeros(q.n_rows))
        if isinstance(rule, BestF):  # `Queries` numbers the labels by their place in the query
            rule = BestF(rule.positive[list(query)], rule.n_states[list(query)], rule.beta)
        return lambda q: q.decide(rule, own)

    def _groups(self) -> Iterator[tuple[np.ndarray, dict[int, np.ndarray]]]:
        """Rows with the same sets of states, and the log-weights that they give each variable."""
        variables, codes = self.evidence
        n_variables = len(self.model)
        is_sensor = np.array(variables, int) >= n_variables
        choices = np.column_stack([codes[:, is_sensor].clip(min=0), np.zeros(len(codes), int)])
        first, group_of = first_occurrences(choices)
        groups = np.split(group_of.argsort(kind="stable"), np.bincount(group_of).cumsum()[:-1])
        for row, rows in zip(first, groups, strict=True):
            sensed = dict(
                zip(np.compress(is_sensor, variables), choices[row, :, None], strict=False)
            )
            logs: dict[int, np.ndarray] = {}
            for potential in self.planner.network.potentials:
                scope, values = observe(potential, sensed)
                if values.any():
                    logs[scope[0]] = logs.get(scope[0], 0) + values[:, 0]
            yield rows, logs

    def _queries(
        self, rows: np.ndarray, logs: Mapping[int, np.ndarray]
    ) -> tuple[Queries, np.ndarray]:
        """And the rows that agree with `do`, their sets and the virtual evidence."""
        fields, (variables, codes) = self.model._fields, self.evidence
        own = self._own(range(len(fields)))
        values = [np.zeros(len(rows), np.intp if field.states else float) for field in fields]
        known = np.zeros((len(fields), len(rows)), bool)
        possible = np.full(len(rows), all(table.max() > -np.inf for table in logs.values()))
        for v, column in zip(variables, codes[rows].T, strict=True):
            if v < len(fields):
                values[own[v]][:], known[own[v]] = column.clip(min=0), column >= 0
            if v in logs:
                possible &= (column < 0) | (logs[v][column] > -np.inf)
        for v, column in self.numbers.observed.items():
            values[own[v]][:] = np.broadcast_to(column, len(codes))[rows]
        for v, setting in self.numbers.forced.items():
            if v in self.numbers.observed:
                possible &= np.isnan(values[own[v]]) | (values[own[v]] == setting)
            values[own[v]][:] = setting

        network = components.Network(
            self.model._models,
            [len(field.states or ()) for field in fields],
            frozenset(self._own(self.forced)),
            {own[v]: table for v, table in logs.items() if table.max() > -np.inf},
        )
        options = self.planner.n_samples, self.planner.seed, self.show_progress
        return Queries(network, values, known, *options), possible

    def _own(self, variables: Sequence[int]) -> list[int]:
        """The model's numbers for these variables."""
        own = list(self.model._index.values())
        return [own[v] for v in variables]
