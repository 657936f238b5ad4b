"""The probability of an event on a mixed network: how much less likely it makes the evidence."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pgmx.algorithms.inference.summaries import Total
from pgmx.algorithms.inference.tables.elimination import check_possible
from pgmx.data.queries.evidence import Observations, Ranges, StateSets, read_evidence
from pgmx.models._asking.asker import Asker, Values, with_sensor

# A ratio of two sampled totals needs this many times the points, to be as precise as one share.
_POINTS_FOR_A_RATIO = 8


def probability(asker: Asker, event: Any, rows: Any, do: Values, show_progress: bool) -> pd.Series:
    """Drawing within the event keeps the digits of a rare one, which counting points would lose."""
    if not isinstance(event, Mapping):
        raise TypeError(
            "event must be a dict from variable to a state, a set of states or a pd.Interval, "
            f"not {type(event).__name__}."
        )
    variables = asker.variables(list(event), "event")
    asked = read_evidence(event, asker.schema, "event")
    question = asker.about_rows(
        {} if rows is None else rows, list(event), do, show_progress=show_progress
    )
    posterior = question.posterior
    network, evidence = posterior.planner.network, posterior.evidence
    for v in variables:
        sets = _as_sets(asker, asked, v)
        sets = sets._replace(choices=sets.choices.repeat(len(evidence)))
        network, evidence = with_sensor(network, evidence, v, sets)
    n_samples = _POINTS_FOR_A_RATIO * posterior.planner.n_samples
    without = posterior.planned(n_samples=n_samples)
    within = replace(without.planned(network=network), evidence=evidence)
    with question.solving():
        [totals] = without.decide(Total())
        if len(totals):
            check_possible(totals)
        chances = np.exp(np.minimum(within.decide(Total())[0] - totals, 0))
    # The errors are relative, and of two totals. An event that no point reached is about that rare.
    errors, rare = posterior.errors, 1 / n_samples
    errors *= np.sqrt(2) * chances.clip(min=rare)
    errors[(chances == 0) & (errors > 0)] = rare
    return question.finish(pd.Series(chances, question.index, name="probability"))


def _as_sets(asker: Asker, event: Observations, variable: int) -> StateSets | Ranges:
    if variable in event.sets:
        return event.sets[variable]
    field, code = asker.schema.fields[variable], event.codes[0, event.variables.index(variable)]
    if code < 0:
        raise ValueError(f"The event gives {field.name!r} a missing value. Leave it out instead.")
    if field.states:
        allowed = np.arange(len(field.states)) == code
        return StateSets(np.array([allowed | True, allowed]), np.ones(1, int))
    model, [value] = asker.planner.network.models[variable], event.numbers[variable]
    if model.regressions and not model.step and value not in model.constants:
        raise ValueError(
            f"{field.name!r} is continuous, so any one value has probability zero. Give the event "
            "a pd.Interval."
        )
    return Ranges(np.array([[np.nan] * 2, [np.nextafter(value, -np.inf), value]]), np.ones(1, int))
