"""Draws from a mixed network as tables: whole rows, or the gaps of the user's own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pgmx._memory import blocks
from pgmx._running import notice, progress_bar
from pgmx.algorithms.mixed_inference.imputation import draw_gaps
from pgmx.algorithms.mixed_inference.planner import MixedPlanner
from pgmx.algorithms.mixed_inference.problems import CELLS_A_POINT
from pgmx.algorithms.mixed_inference.simulation import simulate
from pgmx.data.evidence import Ranges
from pgmx.exceptions import ApproximationWarning
from pgmx.models._asking.answers import Gaps
from pgmx.models._asking.question import Question


def simulated(question: Question, variables: Sequence[int], n: int) -> pd.DataFrame:
    """The table takes over each column in turn, so it is never held twice."""
    with question.solving() as posterior:
        drawn = dict(enumerate(simulate(posterior, n)))
    fields, index = question.schema.fields, pd.RangeIndex(n)
    observed = posterior.evidence.observed()
    columns = {}
    for v in variables:
        values = drawn.pop(v)
        for block in () if v in observed else blocks(n, CELLS_A_POINT):
            values[block] = _as_written(question, v, values[block])
        columns[v] = fields[v].write(values, index)
    table = pd.DataFrame(columns, index, copy=False)
    table.columns = pd.Index([fields[v].name for v in variables], tupleize_cols=False)
    return question.finish(table)


def imputations(gaps: Gaps, n: int, n_fitted: float | None) -> list[pd.DataFrame]:
    """Copies of the rows, each with its own draw of the network and of the gaps given that."""
    question, planner, tables = gaps.question, gaps.question.posterior.planner, []
    assert isinstance(planner, MixedPlanner)
    if not any(model.has_posterior for model in planner.models):
        notice(
            "This network was saved without the uncertainty of its parameters, so intervals from "
            "its draws will be too narrow. Fit it again.",
            ApproximationWarning,
        )
    rng = np.random.default_rng(planner.seed)
    with (
        question.solving() as posterior,
        progress_bar(n, "Imputing", posterior.show_progress) as bar,
    ):
        for _ in range(n):
            drawn = draw_gaps(posterior, n_fitted, rng)
            tables.append(gaps.filled([_as_written(question, v, drawn[v]) for v in gaps.variables]))
            bar.update()
    question.notify()
    return [question.mark(table) for table in tables]


def _as_written(question: Question, variable: int, values: np.ndarray) -> np.ndarray:
    """With the table's own step and decimals, but never rounded out of a range."""
    field, planner = question.schema.fields[variable], question.posterior.planner
    if field.states:
        return values
    assert isinstance(planner, MixedPlanner)
    model = planner.models[variable]
    rounded = field.rounded(model.rounded(values))
    if not isinstance(ranges := question.seen.sets.get(variable), Ranges):
        return rounded
    low, high = ranges.ends[ranges.choices].T
    # A value that was rounded out is within half a step of the end, and so of the next one in.
    outward = np.sign(rounded - values) * ((rounded <= low) | (rounded > high))
    unit = 0.0 if field.decimals is None else 10.0**-field.decimals
    step = max([unit, *(regression.support.step for regression in model.regressions)])
    rounded = field.rounded(model.rounded(rounded - outward * step))
    return np.where((rounded <= low) | (rounded > high), values, rounded)
