"""How a factor does on training rows, each predicted by a fit that has not seen it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.multilabel.chain import Chain
from pgmx.algorithms.multilabel.protocols import Factor, FittedFactor, Learner

_N_PATHS = 32  # to sum a chain's gaps out, which is asked of every row and candidate


class Validation(NamedTuple):
    likelihood: np.ndarray  # the log-probability of each row's known labels
    marginals: list[np.ndarray]  # for a factor of one label only
    fitted: FittedFactor | None


def validate(learner: Learner, factor: Factor) -> Validation:
    codes = learner.problem.codes[:, factor][learner.problem.validation_rows()]
    batches, fitted = learner.held_out(factor)
    parts = []
    for rows, found in batches:
        if isinstance(found, Chain):
            found = replace(found, n_paths=_N_PATHS)
        marginals = found.marginals() if len(factor) == 1 else []
        parts.append([rows, found.log_probability(codes[rows]), *marginals])
    likelihood, *marginals = _in_row_order(parts)
    return Validation(likelihood, marginals, fitted)


def held_out_marginals(learner: Learner, factor: Factor) -> list[np.ndarray]:
    """For each label of the factor, (validation rows, states)."""
    return _in_row_order([[rows, *f.marginals()] for rows, f in learner.held_out(factor)[0]])


def _in_row_order(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Join batches whose first array says which rows they hold."""
    rows, *arrays = map(np.concatenate, zip(*parts, strict=True))
    return [array[np.argsort(rows)] for array in arrays]
