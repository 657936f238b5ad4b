"""`estimate(hidden=True)`: the search for hidden causes, with names on its result."""

from collections.abc import Hashable, Iterable
from functools import partial
from itertools import count, islice

from pgmpy.base import DAG

from pgmx._blas import one_blas_thread
from pgmx.algorithms.hidden.graphs import kinds_of
from pgmx.algorithms.hidden.search import MOST_COLUMNS, find_hidden
from pgmx.algorithms.structure.constraints import Constraints, Edge
from pgmx.algorithms.structure.equivalence import reversible_edges
from pgmx.data.dataset import Dataset
from pgmx.estimators._structure_learning import Settings
from pgmx.models._arrows import mark_unsettled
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


def add_hidden_causes(
    dag: DAG, table: Dataset, settings: Settings, constraints: Constraints
) -> None:
    """Put the hidden nodes that pay in a DAG that was learned without any."""
    edges = {(table.index[u], table.index[v]) for u, v in dag.edges}
    score_of = partial(default_score, refine=True)
    options = settings.seed, settings.n_jobs, settings.show_progress
    with one_blas_thread():
        graph = find_hidden(table, edges, constraints, score_of, *options)
    if not (kinds := kinds_of(graph)):
        return
    free = (name for k in count(1) if (name := f"hidden_{k}") not in table.index)
    names = [*table.names, *islice(free, len(kinds))]

    def named(numbered: Iterable[Edge]) -> list[tuple[Hashable, Hashable]]:
        return [(names[u], names[v]) for u, v in sorted(numbered)]

    found = set(graph.edges)
    dag.add_nodes_from(names[table.n_variables :])
    dag.remove_edges_from(named(edges - found))
    dag.add_edges_from(named(found - edges))
    mark(dag, {names[v]: kind for v, kind in kinds.items()})
    # A hidden node is taken for its children's cause. No rival was tried for any other new edge.
    among_columns = {edge for edge in found if kinds.keys().isdisjoint(edge)}
    known = {*constraints.fixed_directions(among_columns)}
    known |= {(u, v) for u, v in found if v not in kinds and (u in kinds or table.lags[u])}
    mark_unsettled(dag, named(reversible_edges(found, known) | (found - edges - known)))
