"""Which score a search gets, and how often it runs on a table with gaps."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from pgmx.algorithms.protocols import FamilyScore
from pgmx.algorithms.structure.constraints import Edge
from pgmx.algorithms.structure.imputation import impute
from pgmx.data.canonical import canonical
from pgmx.data.table import Table
from pgmx.structure_score.batch import batch_score, has_own_data

if TYPE_CHECKING:
    from pgmx.estimators._structure_learning import Settings

_EM_ROUNDS = 2


def search_with_score(
    table: Table, settings: "Settings", search: Callable[[FamilyScore], list[Edge]]
) -> list[Edge]:
    """Search with the chosen score, and again on imputed tables if discrete cells are missing."""
    method = settings.scoring_method
    if method is None and not settings.refine:
        method = "bdeu" if table.values is None else "bic-g"
    edges = search(batch_score(method, table))
    if table.has_gaps and table.values is None and not has_own_data(method):
        table = canonical(table)
        for draw in range(_EM_ROUNDS):
            codes = impute(table.codes, table.n_states, edges, settings.seed + draw)
            edges = search(batch_score(method, replace(table, codes=codes)))
    return edges
