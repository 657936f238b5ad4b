"""The answers that come as tables, from a network's methods and from the engines alike."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pgmx.algorithms.inference.posterior import Posterior
from pgmx.data.frames import as_column, as_table, frame_of
from pgmx.data.queries.evidence import read_evidence
from pgmx.data.queries.ranges import ranges_in
from pgmx.models._asking.asker import Asker, Values, refuse_columns
from pgmx.models._asking.question import Question

# The effective sizes that samples of hidden numbers reach by default. An expected value from n adds
# at most 1/n to the squared error of a prediction, so it needs fewer than a probability or a tail.
EFFECTIVE_SIZE, EFFECTIVE_SIZE_TO_PREDICT, EFFECTIVE_SIZE_TO_IMPUTE = 1_000, 250, 100


def probabilities(question: Question) -> pd.DataFrame:
    """A column for each state of each queried variable."""
    states = question.check_states().schema.states
    columns = pd.Index([f"{name}_{state}" for name in question.names for state in states[name]])
    if columns.has_duplicates:
        raise ValueError(
            f"Two states would share the column {columns[columns.duplicated()][0]!r}. Ask for "
            "their variables separately."
        )
    with question.solving() as posterior:
        table = np.hstack(posterior.marginals())
    return question.finish(pd.DataFrame(table, question.index, columns, copy=False))


def quantiles(question: Question, levels: np.ndarray) -> pd.DataFrame:
    """A column for each level of each queried variable. States must be numbers."""
    fields = {v: question.schema.fields[v] for v in question.posterior.query}
    kinds = {v: {*map(type, field.states or ())} for v, field in fields.items()}
    if wrong := [v for v in fields if not kinds[v] <= {int, float, type(None)}]:
        raise ValueError(
            f"States have no quantiles: {question.schema.listing(wrong)}. Use predict_probability."
        )
    numbers = [v for v, field in fields.items() if not field.states]
    with question.solving() as posterior:
        found = dict(zip(numbers, posterior.of(numbers).quantiles(levels), strict=True))
        for v in fields.keys() - found.keys():
            [chances] = posterior.of([v]).marginals()
            found[v] = _of_states(np.array(fields[v].states, float), chances, levels)
    names: list[Hashable] = [f"{name}_{p}" for name in question.names for p in levels.tolist()]
    columns = [
        column if field.states else field.estimates(column, question.index)
        for v, field in fields.items()
        for column in found[v].T
    ]
    return question.finish(frame_of(names, columns, question.index))


def _of_states(values: np.ndarray, chances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles where a value applies, as for a number. NaN where it more likely does not."""
    order = values.argsort()[: np.isfinite(values).sum()]
    cumulative = chances[:, order].cumsum(axis=1)
    applies = cumulative[:, -1:]
    found = values[order][(cumulative[:, :-1, None] < (applies * levels)[:, None]).sum(axis=1)]
    return np.where(applies < 0.5, np.nan, found)


class Gaps:
    """The cells of some rows that are missing, or hold a set or a range."""

    def __init__(self, asker: Asker, rows: Any, do: Values, **options: Any):
        rows = {} if rows is None else as_table(rows)
        if isinstance(rows, Mapping | pd.Series):
            refuse_columns(rows)
            cells = [as_column([cell]) for _, cell in rows.items()]
            rows = frame_of(list(rows.keys()), cells, pd.RangeIndex(1))
        self.rows, self.question = rows, asker.about_evidence(rows, do, **options)
        self.marks = self.question.seen.codes < 0
        if forced := [j for j, name in enumerate(rows.columns) if do is not None and name in do]:
            self.marks[:, forced] = read_evidence(rows.iloc[:, forced], asker.schema).codes < 0
        self.places = np.flatnonzero(self.marks.any(axis=0)).tolist()
        self.variables = [self.question.seen.variables[j] for j in self.places]
        self.question.what_if.check(self.variables, rows)

    def filled(self, found: Sequence[np.ndarray]) -> pd.DataFrame:
        """A copy of the rows, from values in every row for each of `variables`."""
        rows, columns = self.rows, [column for _, column in self.rows.items()]
        for j, v, values in zip(self.places, self.variables, found, strict=True):
            field, column = self.question.schema.fields[v], columns[j]
            if (is_range := ranges_in(column, field)).any():
                column = column.astype(object).mask(is_range)
            columns[j] = field.fill(column, self.marks[:, j], values)
        return frame_of(list(rows.columns), columns, rows.index).set_axis(rows.columns, axis=1)


def imputed(asker: Asker, rows: Any, do: Values, **options: Any) -> pd.DataFrame:
    """A copy of the rows, with the posterior's estimates in their gaps."""
    gaps = Gaps(asker, rows, do, **options)
    with gaps.question.solving() as posterior:
        found = posterior.of(gaps.variables).estimates()
    return gaps.question.finish(gaps.filled(found), is_mode=True)


def log_probabilities(question: Question, name: str) -> pd.Series:
    """Of each row's evidence, given the inputs if the network is conditional on some."""
    question.what_if.check_likelihood()
    posterior, network = question.posterior, question.posterior.planner.network
    if network.inputs:
        posterior = posterior.planned(network=network.with_roots(network.inputs))
    with question.solving():
        totals = posterior.log_total() if network.ranks else _normalised(question, posterior)
    return question.finish(pd.Series(totals, question.index, name=name), "a log-probability")


def _normalised(question: Question, posterior: Posterior) -> np.ndarray:
    """For a Markov network: an extra row without evidence gives the partition function."""
    evidence = posterior.evidence
    is_sensor = np.array(evidence.variables) >= len(question.schema.names)
    codes = np.vstack([evidence.codes, np.where(is_sensor, 0, -1).astype(evidence.codes.dtype)])
    longer = posterior.given(replace(evidence, codes=codes))
    totals = longer.log_total()
    if totals[-1] == -np.inf:
        raise ValueError("The model gives every combination of states a weight of zero.")
    posterior.errors[:] = np.hypot(longer.errors[:-1], longer.errors[-1])
    return totals[:-1] - totals[-1]
