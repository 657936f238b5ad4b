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

_LOOSE_LEVEL = 0.05
# With fewer rows predicted exactly than this, only the likelihood can tell candidates apart.
_LEAST_HITS = 8
# Besides half its standard error, a gain must pass this share of the variance of hits.
_LEAST_GAIN = 0.04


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
    tested = [strict, proposed, _join(strict, proposed)]
    others = [
        singles,
        given_x.significant_groups(_LOOSE_LEVEL),
        given_x.largest_groups(level),
        (tuple(range(n_labels)),),
        without_x.largest_groups(level),
    ]
    tested, others = (
        [tuple(sorted(problem.with_constants_apart(p))) for p in candidates]
        for candidates in (tested, others)
    )
    larger = list({factor: None for p in tested + others for factor in p if len(factor) > 1})
    together = run(validate, learner, larger, description="Validating factors")
    results = dict(zip([*singles, *larger], alone + together, strict=True))

    partition = _best(tested, others, results, problem.weights[rows], problem.has_gaps)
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
    tested: list[Partition],
    others: list[Partition],
    results: dict[Factor, Validation],
    weights: np.ndarray,
    has_gaps: bool,
) -> Partition:
    """The best candidate that tests support, unless another is clearly better."""
    shares = weights / weights.sum()
    hits = {p: np.all([results[f].hits for f in p], axis=0) for p in tested + others}
    best_hits = max(hits.values(), key=shares.dot)
    if best_hits.sum() < _LEAST_HITS:
        scores = {p: _log_score(p, results) for p in hits}
    elif has_gaps:  # the Brier score needs whole combinations
        scores = {p: hits[p] + np.exp(_log_score(p, results) / 2) for p in hits}
    else:
        # Hits are the aim, but noisy. The Brier score is their smooth relative.
        scores = {p: hits[p] + _brier_score(p, results) for p in hits}
    means = {p: shares @ score for p, score in scores.items()}
    favourite, hit_rate = max(tested, key=means.__getitem__), shares @ best_hits

    def is_clearly_better(partition: Partition) -> bool:
        gain = means[partition] - means[favourite]
        standard_error = np.linalg.norm(shares * (scores[partition] - scores[favourite] - gain))
        return gain > max(standard_error / 2, _LEAST_GAIN * hit_rate * (1 - hit_rate))

    return max(filter(is_clearly_better, others), key=means.__getitem__, default=favourite)


def _brier_score(partition: Partition, results: dict[Factor, Validation]) -> np.ndarray:
    """2 p(y) - Σ p², which forgives a combination that was never seen. Both terms factorize."""
    likelihood = np.sum([results[factor].likelihood for factor in partition], axis=0)
    log_sum_squares = np.sum([results[factor].log_sum_squares for factor in partition], axis=0)
    return 2 * np.exp(likelihood) - np.exp(log_sum_squares)


def _log_score(partition: Partition, results: dict[Factor, Validation]) -> np.ndarray:
    """No label is charged more than a state that was seen once."""
    least = -np.log(len(results[partition[0]].hits) + 1)
    return np.sum([np.maximum(results[f].likelihood, len(f) * least) for f in partition], axis=0)
