"""The last check of hidden nodes, by the networks that would be fitted.

A fit has interactions, mixtures and exact relations that no score knows, and they may serve the
plain graph better than the one with hidden nodes.
"""

from collections.abc import Callable

import networkx as nx
import numpy as np

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.gaps.em import Fitted, Fitter, Job, fit_local_models
from pgmx.algorithms.gaps.schedule import total_work
from pgmx.algorithms.hidden.selection import gaps_of
from pgmx.algorithms.mixed_inference.planner import log_likelihoods
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# A fold is held out. More rows than this would take longer than the search did.
_N_FOLDS, _MOST_ROWS = 4, 3_000
# In standard errors.
_MARGIN = 1.5
Advance = Callable[[float], object]
"""Is told of each further part of the work that is done."""


def holds_up(
    table: Dataset, graph: nx.DiGraph, plain: nx.DiGraph, rng: np.random.Generator, advance: Advance
) -> bool:
    """Whether `graph` predicts new rows better, or about as well with fewer edges."""
    if table.n_rows > _MOST_ROWS:
        table = table.take(rng.permutation(table.n_rows)[:_MOST_ROWS])
    held, *rest = table.folds(_N_FOLDS, rng, by=0)
    if not rest:
        return False
    rows = np.concatenate(rest), held
    # The other families are the same in both, though with gaps they still weigh in.
    changed = {v for v in graph if v not in plain or graph.pred[v].keys() != plain.pred[v].keys()}
    first, second = (own if table.has_gaps else _only(own, changed) for own in (graph, plain))
    gains = _held_out(table, first, *rows, rng, lambda share: advance(0.8 * share))
    gains -= _held_out(table, second, *rows, rng, lambda share: advance(0.2 * share))
    # One row far out in a tail should not decide.
    gains = gains.clip(*np.quantile(gains, [0.005, 0.995], method="nearest"))
    weights = table.row_weights[held]
    deviations = weights * (gains - np.average(gains, weights=weights))
    margin = _MARGIN * np.linalg.norm(np.bincount(table.clusters[held], deviations))
    is_simpler = graph.number_of_edges() <= plain.number_of_edges()
    return bool(weights @ gains > (-margin if is_simpler else margin))


def _only(graph: nx.DiGraph, children: set[int]) -> nx.DiGraph:
    kept = graph.copy()
    kept.remove_edges_from([edge for edge in graph.edges if edge[1] not in children])
    return kept


def _held_out(
    table: Dataset,
    graph: nx.DiGraph,
    fitted: np.ndarray,
    held: np.ndarray,
    rng: np.random.Generator,
    advance: Advance,
) -> Floats:
    """The log-likelihood of each `held` row, without the cells that an experimenter set."""
    gaps = gaps_of(table, graph, rng)
    train, test = gaps.take(fitted), gaps.take(held)
    total = total_work(train)

    def run(fit: Callable[[Fitter, Job], Fitted], fitter: Fitter, jobs: list[Job]) -> list[Fitted]:
        found = [fit(fitter, job) for job in jobs]
        advance(len(jobs) * fitter.work / total)
        return found

    models = fit_local_models(train, FAMILIES, rng, run)
    sizes = [0 if own.is_number else own.n_options for own in gaps.variables]
    known = np.array([test.table.counted(v) for v in range(len(models))])
    logs = log_likelihoods(models, sizes, test.values, known, int(rng.integers(2**31)))
    return np.nan_to_num(logs, neginf=-1e3)
