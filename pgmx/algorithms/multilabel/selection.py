"""Choose a partition of the labels by validation on the training rows.

Tests of independence propose partitions, but they split rare labels that belong together, and join
labels whose dependence is too weak to be worth learning. So a few candidates are tried, each factor
once however many candidates hold it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from pgmx.algorithms.multilabel.dependence import Merge, cut, merge_order, pair_log_p_values
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import (
    Factor,
    FittedFactor,
    Learner,
    Partition,
    Problem,
    RunTasks,
    Trial,
)

_LOOSE_LEVEL = 0.05
# With fewer rows predicted exactly than this, only the likelihood can tell candidates apart.
_LEAST_HITS = 8
# A gain must pass its standard error, and this share of the variance of hits: 0.5 points at most.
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
    """The best of `proposed`, some cuts of the hierarchy of errors, one factor, and singletons."""
    singles = tuple((label,) for label in range(len(problem.n_states)))
    alone = run(_trial, learner, singles, description="Trying labels")
    log_p_values, errors = _test_errors([trial.marginals for trial in alone], problem, learner)
    merges = merge_order(log_p_values, errors)

    n_strict = _n_significant(merges, pair_level(len(singles)))
    strict = cut(merges, n_strict)
    tested = [strict, proposed, _join(strict, proposed)]
    others = [
        singles,
        cut(merges, _n_significant(merges, _LOOSE_LEVEL)),
        cut(merges, _before_heaviest(merges, n_strict, errors)),
        cut(merges, len(merges)),
    ]
    larger = list({factor: None for p in tested + others for factor in p if len(factor) > 1})
    trials = dict(zip(singles, alone, strict=True))
    trials |= zip(larger, run(_trial, learner, larger, description="Trying factors"), strict=True)

    partition = _best(tested, others, trials)
    fitted = {f: found for f in partition if (found := trials[f].fitted) is not None}
    return Choice(partition, log_p_values, fitted)


def _trial(learner: Learner, factor: Factor) -> Trial:
    return learner.trial(factor)


def _test_errors(
    marginals: list[np.ndarray], problem: Problem, learner: Learner
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs' log p-values, and each label's errors in leaving its commonest state."""
    indicators, codes = Indicators(problem.n_states), problem.codes[learner.judged]
    marked = zip(indicators.labels, indicators.states, strict=True)
    chances = np.column_stack([marginals[label][:, state] for label, state in marked])
    truth = indicators.marks(codes).toarray()
    log_p_values = pair_log_p_values(indicators, truth, chances, problem.X[learner.judged])
    usual = [np.bincount(column).argmax() for column in codes.T]
    expected = np.column_stack([m[:, state] for m, state in zip(marginals, usual, strict=True)])
    return log_p_values, expected - (codes == usual)


def _n_significant(merges: list[Merge], level: float) -> int:
    failing = (n for n, merge in enumerate(merges) if merge.log_p_value > np.log(level))
    return next(failing, len(merges))


def _before_heaviest(merges: list[Merge], first: int, errors: np.ndarray) -> int:
    """Where the largest groups are still apart, having taken in what stray labels they can."""
    mass = (errors**2).sum(axis=0)
    lighter = [min(mass[list(m.left)].sum(), mass[list(m.right)].sum()) for m in merges[first:]]
    return first + int(np.argmax(lighter)) if lighter else first


def _join(first: Partition, second: Partition) -> Partition:
    """The finest partition that splits no factor of either."""
    linked = np.zeros((sum(map(len, first)),) * 2, dtype=bool)
    for factor in first + second:
        linked[factor[0], factor] = True
    n_parts, part_of = connected_components(linked, directed=False)
    return tuple(sorted(tuple(np.flatnonzero(part_of == p).tolist()) for p in range(n_parts)))


def _best(
    tested: list[Partition], others: list[Partition], trials: dict[Factor, Trial]
) -> Partition:
    """The best candidate that tests support, unless another is clearly better."""
    hits = {p: np.all([trials[f].hits for f in p], axis=0) for p in tested + others}
    best_hits = max(hits.values(), key=np.sum)
    if best_hits.sum() < _LEAST_HITS:
        scores = {p: _log_score(p, trials) for p in hits}
    else:
        # Hits are the aim, but noisy. The Brier score is their smooth relative.
        scores = {p: hits[p] + _brier_score(p, trials) for p in hits}
    favourite = max(tested, key=lambda p: scores[p].mean())

    def is_clearly_better(partition: Partition) -> bool:
        gains = scores[partition] - scores[favourite]
        return gains.mean() > max(gains.std() / len(gains) ** 0.5, _LEAST_GAIN * best_hits.var())

    return max(filter(is_clearly_better, others), key=lambda p: scores[p].mean(), default=favourite)


def _brier_score(partition: Partition, trials: dict[Factor, Trial]) -> np.ndarray:
    """2 p(y) - Σ p², which forgives a combination that was never seen. Both terms factorize."""
    likelihood = np.sum([trials[factor].likelihood for factor in partition], axis=0)
    collision = np.sum([trials[factor].collision for factor in partition], axis=0)
    return 2 * np.exp(likelihood) - np.exp(collision)


def _log_score(partition: Partition, trials: dict[Factor, Trial]) -> np.ndarray:
    """No label is charged more than a state that was seen once."""
    least = -np.log(len(trials[partition[0]].hits) + 1)
    return np.sum([np.maximum(trials[f].likelihood, len(f) * least) for f in partition], axis=0)
