"""`estimate(hidden=True)`: the search for hidden causes, with names on its result."""

from collections.abc import Collection, Hashable, Sequence
from functools import partial
from itertools import count

from pgmpy.base import DAG

from pgmx._blas import one_blas_thread
from pgmx._running import progress_bar
from pgmx.algorithms.hidden.graphs import kinds_of
from pgmx.algorithms.hidden.search import MOST_COLUMNS, N_STEPS, find_hidden
from pgmx.algorithms.structure.constraints import Constraints, Edge
from pgmx.data.dataset import Dataset
from pgmx.estimators._structure_learning import Settings
from pgmx.models.mixed.hidden import mark
from pgmx.structure_score.batch import default_score


def check_hidden(hidden: bool, table: Dataset, return_type: str) -> None:
    if hidden not in (True, False):
        raise TypeError(
            f"hidden must be True or False, not {hidden!r}. To name hidden nodes yourself, pass "
            "DAG(edges, latents=...) to to_mixed_network."
        )
    if hidden and return_type.lower() != "dag":
        raise ValueError("hidden=True needs return_type='dag'.")
    if hidden and table.n_variables > MOST_COLUMNS:
        raise ValueError(
            f"hidden=True is limited to {MOST_COLUMNS:,} columns, not {table.n_variables:,}."
        )


def with_hidden_causes(
    table: Dataset,
    edges: Collection[Edge],
    settings: Settings,
    constraints: Constraints,
    columns: Sequence[Hashable],
) -> DAG | None:
    """The DAG with the hidden nodes that pay, or None if none does."""
    score_of = partial(default_score, refine=True)
    with progress_bar(N_STEPS, "Hidden causes", settings.show_progress) as bar, one_blas_thread():
        graph = find_hidden(table, edges, constraints, score_of, settings.seed, bar.update)
    if not (kinds := kinds_of(graph)):
        return None
    free = (name for k in count(1) if (name := f"hidden_{k}") not in table.index)
    names = [*table.names, *(next(free) for _ in kinds)]
    dag = DAG()
    dag.add_nodes_from([*columns, *names[table.n_variables :]])
    dag.add_edges_from([(names[u], names[v]) for u, v in sorted(graph.edges)])
    mark(dag, {names[v]: kind for v, kind in kinds.items()})
    return dag
