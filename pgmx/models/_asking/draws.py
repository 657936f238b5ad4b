"""Draws from a mixed network as tables: whole rows, or the gaps of the user's own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pgmx._memory import blocks
from pgmx._running import notice, progress_bar
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT
from pgmx.algorithms.inference.imputation import draw_gaps
from pgmx.algorithms.inference.simulation import simulate
from pgmx.data.queries.evidence import Ranges
from pgmx.exceptions import ApproximationWarning
from pgmx.models._asking.answers import Gaps
from pgmx.models._asking.question import Question

_MOST_REDRAWS = 50  # enough for a million rows, of which three in four fail each time


def simulated(question: Question, variables: Sequence[int], n: int) -> pd.DataFrame:
    """The table takes over each column in turn, so it is never held twice."""
    with question.solving() as posterior:
        drawn = dict(enumerate(simulate(posterior, n)))
        if not (question.seen.variables or question.what_if.settings.variables):
            _redraw_wrong_signs(question, drawn)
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


def _redraw_wrong_signs(question: Question, drawn: dict[int, np.ndarray]) -> None:
    """Draw again the rows in which an exact sum has a sign that its column never had.

    The last of some shares is such a sum. It has no bound of its own, since an intervention or
    evidence may rightly take it past zero, as a high cost does a profit.
    """
    planner, fields = question.posterior.planner, question.schema.fields
    sums = [v for v, model in enumerate(planner.network.models) if model.is_exact]
    rows = np.arange(len(drawn[0]) if sums else 0)
    for seed in np.random.default_rng([planner.seed, 1]).integers(2**31, size=_MOST_REDRAWS):
        is_wrong = np.zeros(len(rows), bool)
        for v in sums:
            values, (least, greatest) = _as_written(question, v, drawn[v][rows]), fields[v].span
            is_wrong |= (values < 0) & (least >= 0) | (values > 0) & (greatest <= 0)
        if not len(rows := rows[is_wrong]):
            return
        again = question.posterior.planned(seed=int(seed))
        for v, values in enumerate(simulate(again, len(rows))):
            drawn[v][rows] = values


def imputations(gaps: Gaps, n: int, n_fitted: float | None) -> list[pd.DataFrame]:
    """Copies of the rows, each with its own draw of the network and of the gaps given that."""
    question, planner, tables = gaps.question, gaps.question.posterior.planner, []
    if not any(model.has_posterior for model in planner.network.models):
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
    model = planner.network.models[variable]
    if model.is_exact and field.decimals is not None:  # or 1e-14 would be kept above zero
        values = values.round(field.decimals)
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
