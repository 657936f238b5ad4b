"""Choose a partition of the labels by validation on the training rows.

Tests of independence propose partitions, but they split rare labels that belong together, and join
labels whose dependence is too weak to be worth learning. So a few candidates are tried, each factor
once however many candidates hold it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from pgmx.algorithms.multilabel.dependence import Hierarchy, merge_order, pair_log_p_values
from pgmx.algorithms.multilabel.gaps import state_shares
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import (
    Factor,
    FittedFactor,
    Learner,
    Matrix,
    Partition,
    Problem,
    RunTasks,
)
from pgmx.algorithms.multilabel.validation import Validation, validate

_LOOSE_LEVEL = 0.05  # proposes the dependences that are too weak to prove


class Choice(NamedTuple):
    partition: Partition
    log_p_values: np.ndarray  # (labels, labels), from the tests of held-out errors
    fitted: dict[Factor, FittedFactor]  # those of its factors that need no further fitting


def pair_level(n_labels: int) -> float:
    """A level for tests of pairs at which a false edge anywhere is unlikely."""
    return min(0.01, 0.1 / n_labels**2)


def choose_partition(
    learner: Learner, problem: Problem, proposed: Partition, run: RunTasks
) -> Choice:
    """The best of `proposed`, some cuts of hierarchies of errors, one factor, and singletons."""
    n_labels = len(problem.n_states)
    singles: Partition = tuple((label,) for label in range(n_labels))
    alone = run(validate, learner, singles, description="Validating labels")
    rows = problem.validation_rows()
    tested_rows = problem.is_tested(rows)
    codes, X = problem.codes[rows[tested_rows]], problem.X[rows[tested_rows]]
    given_x = _hierarchy([found.marginals[0][tested_rows] for found in alone], codes, X)
    # Where x predicts the labels well, their errors are too few to show what belongs together.
    without_x = _hierarchy(_frequencies(codes, problem.n_states), codes, X[:, :0])

    level = pair_level(n_labels)
    strict = given_x.significant_groups(level)
    candidates = [
        strict,
        proposed,
        _join(strict, proposed),
        singles,
        given_x.significant_groups(_LOOSE_LEVEL),
        given_x.largest_groups(level),
        (tuple(range(n_labels)),),
        without_x.largest_groups(level),
    ]
    candidates = [tuple(sorted(problem.with_constants_apart(p))) for p in candidates]
    larger = list({factor: None for p in candidates for factor in p if len(factor) > 1})
    together = run(validate, learner, larger, description="Validating factors")
    results = dict(zip([*singles, *larger], alone + together, strict=True))

    partition = _best(candidates, results, problem.weights[rows])
    fitted = {f: found for f in partition if (found := results[f].fitted) is not None}
    return Choice(partition, given_x.pair_log_p, fitted)


def _hierarchy(marginals: list[np.ndarray], codes: np.ndarray, X: Matrix) -> Hierarchy:
    """From each label's predicted probabilities (rows, states)."""
    indicators = Indicators(np.array([marginal.shape[1] for marginal in marginals]))
    marked = zip(indicators.labels, indicators.states, strict=True)
    probabilities = np.column_stack([marginals[label][:, state] for label, state in marked])
    # A gap is given no error and no variance, so a pair is tested on the rows that know both.
    probabilities *= indicators.known(codes)
    log_p_values = pair_log_p_values(
        indicators, indicators.one_hot(codes).toarray(), probabilities, X
    )
    # A label's error is in leaving its commonest state.
    usual = [np.bincount(column[column >= 0], minlength=1).argmax() for column in codes.T]
    expected = np.column_stack([m[:, state] for m, state in zip(marginals, usual, strict=True)])
    errors = (expected - (codes == usual)) * (codes >= 0)
    return Hierarchy(log_p_values, merge_order(log_p_values, errors), (errors**2).sum(axis=0))


def _frequencies(codes: np.ndarray, n_states: np.ndarray) -> list[np.ndarray]:
    """What can be predicted of each label without x."""
    return [
        np.broadcast_to(state_shares(column, n), (len(codes), n))
        for column, n in zip(codes.T, n_states, strict=True)
    ]


def _join(first: Partition, second: Partition) -> Partition:
    """The finest partition that splits no factor of either."""
    linked = np.zeros((sum(map(len, first)),) * 2, dtype=bool)
    for factor in first + second:
        linked[factor[0], factor] = True
    n_parts, part_of = connected_components(linked, directed=False)
    return tuple(sorted(tuple(np.flatnonzero(part_of == p).tolist()) for p in range(n_parts)))


def _best(
    candidates: list[Partition], results: dict[Factor, Validation], weights: np.ndarray
) -> Partition:
    """The first, which the tests support, unless the likeliest beats it by two standard errors."""
    shares = weights / weights.sum()
    scores = [_log_score(partition, results) for partition in candidates]
    likeliest = int(np.argmax(np.dot(scores, shares)))
    gains = scores[likeliest] - scores[0]
    standard_error = np.linalg.norm(shares * (gains - shares @ gains))
    return candidates[likeliest if shares @ gains > 2 * standard_error else 0]


def _log_score(partition: Partition, results: dict[Factor, Validation]) -> np.ndarray:
    """No label costs more than a state seen once: a user's estimator may be far too sure."""
    least = -np.log(len(results[partition[0]].likelihood) + 1)
    return np.sum([np.maximum(results[f].likelihood, len(f) * least) for f in partition], axis=0)
