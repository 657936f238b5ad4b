"""Choose a partition of the labels by validation on the training rows."""

import numpy as np

from pgmx.algorithms.multilabel.dependence import cut, merge_order, pair_log_p_values
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import (
    Factor,
    Learner,
    Trial,
)

_LOOSE_LEVEL = 0.05


def pair_level(n_labels: int) -> float:
    """A level for tests of pairs at which a false edge anywhere is unlikely."""
    return min(0.01, 0.1 / (n_labels * max(n_labels - 1, 1)))


def candidates(learner, problem, proposed, run):
    n_labels = len(problem.n_states)
    singles = tuple((label,) for label in range(n_labels))
    trials = dict(
        zip(singles, run(_trial, learner, singles, description="Trying labels"), strict=True)
    )
    indicators, codes = Indicators(problem.n_states), problem.codes[learner.judged]
    truth = indicators.marks(codes).toarray()
    chances = np.column_stack(
        [trials[(l,)].marginals[:, s] for l, s in zip(indicators.labels, indicators.states)]
    )
    log_p = pair_log_p_values(indicators, truth, chances, problem.X[learner.judged])
    errors = np.column_stack(
        [trials[(l,)].marginals[:, 0] - (codes[:, l] == 0) for l in range(n_labels)]
    )
    merges = merge_order(log_p, errors)

    def at(level):
        return next((i for i, m in enumerate(merges) if m.log_p_value > np.log(level)), len(merges))

    mass = (errors**2).sum(axis=0)
    joined = [min(mass[list(m.left)].sum(), mass[list(m.right)].sum()) for m in merges]
    first = at(pair_level(n_labels))
    big = sorted(range(first, len(merges)), key=lambda i: -joined[i])
    found = {
        "joint": cut(merges, len(merges)),
        "indep": singles,
        "ilf": proposed,
        "strict": cut(merges, first),
        "loose": cut(merges, at(0.05)),
        "big": cut(merges, big[0] if big else first),
        "big0": cut(merges, int(np.argmax(joined))),
    }
    new = list(dict.fromkeys(f for p in found.values() for f in p if f not in trials))
    trials |= zip(new, run(_trial, learner, new, description="Trying factors"), strict=True)
    return found, trials


def _trial(learner: Learner, factor: Factor) -> Trial:
    return learner.trial(factor)
