"""What learners make of copied rows: groups that are held out together, and weights."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pgmx.algorithms.multilabel.protocols import Problem, relative_weights
from pgmx.data.rows.copies import equal_rows, labelled_copies, row_hashes

_MOST_EXPANDED = 20_000  # rows that a table of frequencies becomes; past that, they get weights


def group_copies(problem: Problem) -> Problem:
    """The copies of each row in one group, or dropped if all rows have as many."""
    problem, originals = _grouped(problem)
    rows, counts = np.unique(originals, return_counts=True)
    is_repeated = counts.min() == counts.max() > 1 and problem.sample_weight is None
    return problem.of_rows(rows) if is_repeated else problem


def merge_copies(problem: Problem) -> Problem:
    """One row for each observation, which has the weight of its copies, on a relative scale."""
    problem, originals = _grouped(_expand_frequencies(problem))
    rows = np.unique(originals)
    weights = relative_weights(np.bincount(originals, problem.weights)[rows])
    merged = problem.of_rows(rows) if len(rows) < len(originals) else problem
    if (weights == 1).all():
        return merged._replace(sample_weight=None)
    # An order of its own makes a weight of 2 the same as a copy, wherever the copy stood.
    order = np.lexsort([*merged.codes.T, row_hashes(merged.X.T)])
    return merged._replace(sample_weight=weights).of_rows(order)


def _grouped(problem: Problem) -> tuple[Problem, np.ndarray]:
    """The problem with the groups of copies joined, and each row's original."""
    (originals, pairs), n_rows = labelled_copies(problem.X, problem.codes), len(problem.codes)
    if not pairs.size:
        return problem, originals
    ends = problem.group_ids[pairs]
    links = sparse.coo_matrix((np.ones(ends.shape[1]), ends), (n_rows, n_rows))
    parts = connected_components(links, directed=False)[1][problem.group_ids]
    groups = np.unique(parts, return_inverse=True)[1]
    if groups.max() == 0:  # nothing would be left to validate on
        return problem, np.arange(n_rows)
    return problem._replace(groups=groups), originals


def _expand_frequencies(problem: Problem) -> Problem:
    """A table of frequencies as rows again: to hold out one of its rows is to hold out too much.

    It has weights, no row twice, and for most features several rows.
    """
    if (weights := problem.sample_weight) is None:
        return problem
    same_x = equal_rows(problem.X.T)[1]
    has_repeats = len(equal_rows([same_x, *problem.codes.T])[0]) < len(weights)
    if has_repeats or np.average(np.bincount(same_x)[same_x] > 1, weights=weights) < 0.5:
        return problem
    counts = weights if (weights % 1 == 0).all() else weights / weights.min()
    repeats = np.ceil((counts * min(1, _MOST_EXPANDED / counts.sum())).round(6)).clip(1)
    rows = np.arange(len(weights)).repeat(repeats.astype(int))
    return problem._replace(sample_weight=counts / repeats).of_rows(rows)
