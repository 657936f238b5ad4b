"""Fit a mixed network with a given structure to a table."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from pgmx._blas import one_blas_thread
from pgmx._running import Tasks, progress_bar
from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.gaps.em import fit_local_models, n_fits
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.dataset import Dataset
from pgmx.data.fields import Field
from pgmx.data.roles import draw_seed
from pgmx.data.schema import Schema
from pgmx.models._fitted_network import gaps_of


def fit_parts(
    table: Dataset,
    parents: Mapping[Hashable, Sequence[Hashable]],
    schema: Schema,
    *,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> tuple[Sequence[Field], Sequence[LocalModel], Sequence[int]]:
    """Each variable's field and model, and the variables in the order of the user's columns."""
    if not parents:
        raise ValueError("dag has no nodes.")
    # In the table's own order, so that neither the columns' nor the graph's changes the fit.
    key = table.index.__getitem__
    parents = {name: sorted(parents[name], key=key) for name in sorted(parents, key=key)}
    fields = [schema[name] for name in parents]
    rng = np.random.default_rng(draw_seed(random_state))
    gaps = gaps_of(table, parents, rng)
    with progress_bar(n_fits(gaps), "Fitting", show_progress) as bar, one_blas_thread():

        def run(function: Any, shared: Any, jobs: list[Any]) -> list[Any]:
            return Tasks(shared, n_jobs, bar).run(function, jobs)

        models = fit_local_models(gaps, FAMILIES, rng, run)
    place = {name: v for v, name in enumerate(parents)}
    columns = [place[name] for name in schema.names if name in place]
    return fields, models, columns
