"""The last check of hidden nodes, by the networks that would be fitted.

A fit has interactions, mixtures and exact relations that no score knows, and they may serve the
plain graph better than the one with hidden nodes.
"""

import networkx as nx
import numpy as np

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.gaps.em import fit_local_models
from pgmx.algorithms.hidden.columns import MOST_ROWS
from pgmx.algorithms.hidden.starts import gaps_of
from pgmx.algorithms.mixed_inference.planner import log_likelihoods
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# One fold is held out, and must show a gain of so many standard errors.
_N_FOLDS, _MARGIN = 4, 1.5


def holds_up(
    table: Dataset,
    graph: nx.DiGraph,
    plain: nx.DiGraph,
    rng: np.random.Generator,
    n_jobs: int | None,
    show_progress: bool,
) -> bool:
    """Whether `graph` predicts new rows better, or about as well with fewer edges."""
    if table.n_rows > MOST_ROWS:
        table = table.take(rng.permutation(table.n_rows)[:MOST_ROWS])
    held, *rest = table.folds(_N_FOLDS, rng, by=0)
    if not rest:
        return False
    # The other families are the same in both, though with gaps they still weigh in.
    same = {v for v in plain if graph.pred[v].keys() == plain.pred[v].keys() and not table.has_gaps}

    def held_out(whole: nx.DiGraph) -> Floats:
        """The log-likelihood of each held row, without the cells that an experimenter set."""
        differing = nx.restricted_view(whole, [], whole.in_edges(same))
        gaps = gaps_of(table, differing, rng)
        train, test = gaps.take(np.concatenate(rest)), gaps.take(held)
        models = fit_local_models(train, FAMILIES, rng, n_jobs, show_progress)
        sizes = [0 if own.is_number else own.n_options for own in gaps.variables]
        known = np.array([test.table.counted(v) for v in range(len(models))])
        logs = log_likelihoods(models, sizes, test.values, known, int(rng.integers(2**31)))
        return np.nan_to_num(logs, neginf=-1e3)

    gains = held_out(graph) - held_out(plain)
    # One row far out in a tail should not decide.
    gains = gains.clip(*np.quantile(gains, [0.005, 0.995], method="nearest"))
    weights = table.row_weights[held]
    deviations = weights * (gains - np.average(gains, weights=weights))
    margin = _MARGIN * np.linalg.norm(np.bincount(table.clusters[held], deviations))
    is_simpler = graph.number_of_edges() <= plain.number_of_edges()
    return bool(weights @ gains > (-margin if is_simpler else margin))
