"""The last check of hidden nodes, by the networks that would be fitted.

A fit has interactions, mixtures and exact relations that no score knows, and they may serve the
plain graph better than the one with hidden nodes. Each connected part of the two graphs'
difference is judged alone, so that a true cause carries no false one.
"""

import networkx as nx
import numpy as np

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.gaps.em import fit_local_models
from pgmx.algorithms.hidden.columns import MOST_ROWS
from pgmx.algorithms.hidden.graphs import Rules, kinds_of
from pgmx.algorithms.hidden.starts import gaps_of
from pgmx.algorithms.inference.posterior import log_likelihoods
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.data.dataset import Dataset

# One fold is held out, and must show a gain of so many standard errors.
_N_FOLDS, _MARGIN = 4, 1.5


def held_up(
    table: Dataset,
    graph: nx.DiGraph,
    rules: Rules,
    rng: np.random.Generator,
    n_jobs: int | None,
    show_progress: bool,
) -> nx.DiGraph:
    """The plain graph, with each part of `graph` that predicts new rows well enough."""
    table, kinds = table.take(rng.permutation(table.n_rows)[:MOST_ROWS]), kinds_of(graph)
    held, *rest = table.folds(_N_FOLDS, rng, by=0)

    def log_likelihoods_of(whole: nx.DiGraph, part: set[int]) -> Floats:
        """Of each held row, without the cells that an experimenter set or that no change nears."""
        near = part.union(*(own.pred[v] for own in (graph, rules.plain) for v in part & {*own}))
        families = nx.create_empty_copy(whole.subgraph(near))
        families.add_edges_from(whole.in_edges(part))
        numbered = nx.convert_node_labels_to_integers(families, ordering="sorted")
        gaps = gaps_of(table.select(sorted(near - kinds.keys())), numbered, rng)
        train, test = gaps.take(np.concatenate(rest)), gaps.take(held)
        models = fit_local_models(train, FAMILIES, rng, n_jobs, show_progress)
        sizes = [0 if own.is_number else own.n_options for own in gaps.variables]
        known = np.array([test.table.counted(v) for v in range(len(models))])
        logs = log_likelihoods(models, sizes, test.values, known, int(rng.integers(2**31)))
        return np.nan_to_num(logs, neginf=-1e3)

    kept: set[int] = set()
    for part in nx.connected_components(nx.Graph(sorted(graph.edges ^ rules.plain.edges))):
        if rest and not part.isdisjoint(kinds):
            gains = log_likelihoods_of(graph, part) - log_likelihoods_of(rules.plain, part)
            is_simpler = len(graph.in_edges(part)) <= len(rules.plain.in_edges(part))
            if _is_enough(gains, table.row_weights[held], table.clusters[held], is_simpler):
                kept |= part
    found = rules.bare({v: kinds[v] for v in kinds if v in kept})
    rules.add(found, [*graph.in_edges(kept), *rules.plain.in_edges(rules.plain.nodes - kept)])
    return found


def _is_enough(gains: Floats, weights: Floats, clusters: Integers, is_simpler: bool) -> bool:
    """Whether the rows gain clearly; or, under a simpler graph, do not lose clearly."""
    # One row far out in a tail should not decide.
    gains = gains.clip(*np.quantile(gains, [0.005, 0.995], method="nearest"))
    deviations = weights * (gains - np.average(gains, weights=weights))
    margin = _MARGIN * np.linalg.norm(np.bincount(clusters, deviations))
    return bool(weights @ gains > (-margin if is_simpler else margin))
