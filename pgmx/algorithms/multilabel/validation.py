"""How a factor does on training rows, each predicted by a fit that has not seen it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.combinations import UNKNOWN
from pgmx.algorithms.multilabel.chain import Chain
from pgmx.algorithms.multilabel.protocols import Factor, FittedFactor, Learner

_N_BEST = 16  # these combinations hold nearly all of a sum of squared probabilities
_N_PATHS = 32  # to sum a chain's gaps out, which is asked of every row and candidate


class Validation(NamedTuple):
    likelihood: np.ndarray  # the log-probability of each row's known labels
    log_sum_squares: np.ndarray  # of each row's probabilities
    hits: np.ndarray  # whether the most probable combination had every known label right
    marginals: list[np.ndarray]  # for a factor of one label only
    fitted: FittedFactor | None


def validate(learner: Learner, factor: Factor) -> Validation:
    codes = learner.problem.codes[:, factor][learner.problem.validation_rows()]
    batches, fitted = learner.held_out(factor)
    parts = []
    for rows, found in batches:
        if isinstance(found, Chain):
            found = replace(found, n_paths=_N_PATHS)
        (combinations, scores), true = found.best(_N_BEST), codes[rows]
        hits = ((combinations[:, 0] == true) | (true == UNKNOWN)).all(axis=1)
        log_sum_squares = np.logaddexp.reduce(2 * scores, axis=1)
        marginals = found.marginals() if len(factor) == 1 else []
        parts.append([rows, found.log_probability(true), log_sum_squares, hits, *marginals])
    likelihood, log_sum_squares, hits, *marginals = _in_row_order(parts)
    return Validation(likelihood, log_sum_squares, hits, marginals, fitted)


def held_out_marginals(learner: Learner, factor: Factor) -> list[np.ndarray]:
    """For each label of the factor, (validation rows, states)."""
    return _in_row_order([[rows, *f.marginals()] for rows, f in learner.held_out(factor)[0]])


def _in_row_order(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Join batches whose first array says which rows they hold."""
    rows, *arrays = map(np.concatenate, zip(*parts, strict=True))
    return [array[np.argsort(rows)] for array in arrays]
