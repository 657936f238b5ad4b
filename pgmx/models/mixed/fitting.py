"""Fit a mixed network with a given structure to a table."""

from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.families.trend import Trend
from pgmx.algorithms.gaps.em import fit_local_models
from pgmx.algorithms.hidden.starts import started
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.arguments import draw_seed
from pgmx.data.dataset import Dataset
from pgmx.data.fields import Field
from pgmx.data.schema import Schema
from pgmx.models._fitted_network import gaps_of
from pgmx.models.mixed.preparing import finished, prepared


def fit_parts(
    table: Dataset,
    parents: Mapping[Hashable, Sequence[Hashable]],
    schema: Schema,
    *,
    spreading: Collection[Hashable] = (),
    random_state: int | None = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> tuple[Sequence[Field], Sequence[LocalModel], Sequence[int]]:
    """Each variable's field and model, and the variables in the order of the user's columns.

    `spreading` names the hidden numbers that act on their children's spread.
    """
    if not parents:
        raise ValueError("dag has no nodes.")
    # In the table's own order, so that neither the columns' nor the graph's changes the fit.
    key = table.index.__getitem__
    parents = {name: sorted(parents[name], key=key) for name in sorted(parents, key=key)}
    table, fields = prepared(table, parents, [schema[name] for name in parents])
    rng = np.random.default_rng(draw_seed(random_state))
    place, gaps = {name: v for v, name in enumerate(parents)}, gaps_of(table, parents, rng)
    families = [*FAMILIES, Trend(table)] if table.n_lags else FAMILIES
    with one_blas_thread():
        gaps = started(gaps, rng, [place[name] for name in spreading])
        models = fit_local_models(gaps, families, rng, n_jobs, show_progress)
    columns = [place[name] for name in schema.names if name in place]
    return fields, list(map(finished, models, gaps.variables)), columns
