"""Test a fitted network's graph on a table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pgmx._blas import one_blas_thread
from pgmx._running import notice, progress_bar
from pgmx.algorithms.effects.missing_edges import Missing, missing_edges
from pgmx.algorithms.hidden.search import common_causes
from pgmx.algorithms.independence.weighed import unweighed
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.protocols import Floats
from pgmx.ci_tests.batch import batch_test
from pgmx.data.cells.states import find_states
from pgmx.data.dataset import Dataset
from pgmx.data.fields import Field
from pgmx.data.names import list_names
from pgmx.exceptions import ModelWarning
from pgmx.structure_score.batch import default_score

_COLUMNS = "source", "target", "p_value", "nats", "hidden_cause"


def check_graph(
    table: Dataset,
    fields: Sequence[Field],
    models: Sequence[LocalModel],
    significance_level: float,
    seed: int,
    show_progress: bool,
) -> pd.DataFrame:
    """The missing edges among the variables of `table`, which are some of `fields`."""
    names, place = table.names, [table.index.get(field.name) for field in fields]
    dag = nx.empty_graph(table.varying.tolist(), nx.DiGraph)
    edges = [(place[p], place[v]) for v, model in enumerate(models) for p in model.parents]
    dag.add_edges_from(edge for edge in edges if all(end in dag for end in edge))
    # Rows of one group are alike in everything, which asks for no edge from an id that has none.
    dag.remove_nodes_from([v for v in table.ids if v in dag and not dag.degree(v)])
    # With lags, the table is on other scales than the network.
    residuals = {} if table.n_lags else _residuals(table, fields, models, seed)
    wider = _with_columns(table, residuals)
    tested = {v: v for v in dag if v not in table.always_set}
    tested |= {v: k for k, v in enumerate(residuals, table.n_variables) if v in tested}
    test = batch_test("mixed" if table.numbers else None, wider)
    with progress_bar(len(tested), "Testing", show_progress) as bar, one_blas_thread():
        found = missing_edges(test, dag, tested, significance_level, bar.update)
        missing = [(own.source, own.target) for own in found]
        score_of = partial(default_score, refine=True)
        groups = common_causes(table, list(dag.edges), missing, score_of, seed)
    if groups:
        listings = "; ".join(list_names(names[v] for v in group) for group in groups)
        notice(
            f"These have the pattern of a hidden common cause: {listings}. Try "
            "estimate(hidden=True), or declare one in the graph's latents.",
            ModelWarning,
        )
    rows = [
        (
            names[own.source],
            names[own.target],
            math.exp(own.log_p_value),
            _nats(unweighed(test), wider, own._replace(target=tested[own.target])),
            any({own.source, own.target} <= set(group) for group in groups),
        )
        for own in found
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _residuals(
    table: Dataset, fields: Sequence[Field], models: Sequence[LocalModel], seed: int
) -> dict[int, Floats]:
    """The normal scores of the numbers that have one regression on some parents.

    A test's own regression is cruder, and what it left of a tight relation would pass for an edge.
    """
    cells: dict[int, Floats] = {}
    for v, field in enumerate(fields):
        if (place := table.index.get(field.name)) is None:
            cells[v] = np.zeros(table.n_rows)  # its one state
        elif field.states and place not in table.numbers:
            codes = [*find_states(table.states[place], field.states), None]
            cells[v] = np.array(codes, float)[table.codes[place]]
        elif not field.states and place in table.numbers:
            cells[v] = table.numbers[place]
    rng, found = np.random.default_rng(seed), {}
    for v, model in enumerate(models):
        if model.choice is None and model.parents and cells.keys() >= {v, *model.parents}:
            rows = ~np.isnan([cells[u] for u in (v, *model.parents)]).any(axis=0)
            columns = {
                p: models[p].column(cells[p][rows].astype(int if fields[p].states else float))
                for p in model.parents
            }
            found[table.index[fields[v].name]] = scores = np.full(table.n_rows, np.nan)
            scores[rows] = model.given(columns, 1).variates(cells[v][rows], rng)[0]
    return found


def _with_columns(table: Dataset, numbers: dict[int, Floats]) -> Dataset:
    """The table, and after it a copy of each of these variables that holds these numbers."""
    wider = table.select([*range(table.n_variables), *numbers])
    copies = dict(enumerate(numbers.values(), table.n_variables))
    for v, values in copies.items():
        shares = pd.Series(values).rank(pct=True).to_numpy()
        bins = np.ceil(shares * wider.n_states[v]) - 1
        wider.codes[v] = np.nan_to_num(bins, nan=wider.n_states[v])
    return replace(wider, numbers={**wider.numbers, **copies})


def _nats(test: Any, table: Dataset, missing: Missing) -> float:
    """From a partial correlation; or from the G statistic, where all are states."""
    source, target, given, _ = missing
    outcome = test.outcome(target, source, given)
    if not table.numbers.keys().isdisjoint([source, target, *given]):
        return -math.log1p(-min(outcome.effect_size**2, 1 - 1e-12)) / 2
    n_samples = table.row_weights @ table.testable([source, target], given)
    return float(max(outcome.statistic - outcome.dof, 0) / (2 * n_samples))
