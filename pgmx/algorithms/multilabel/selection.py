"""Choose a partition of the labels by validation on the training rows.

Tests of independence propose partitions, but they split rare labels that belong together, and join
labels whose dependence is too weak to be worth learning. So a few candidates are tried, each factor
once however many candidates hold it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.multilabel.chain import Chain
from pgmx.algorithms.multilabel.dependence import Hierarchy, merge_order, pair_log_p_values
from pgmx.algorithms.multilabel.gaps import state_frequencies
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import (
    Factor,
    FittedFactor,
    Learner,
    Matrix,
    Partition,
    Run,
)

_LOOSE_LEVEL = 0.05  # proposes the dependences that are too weak to prove
_N_PATHS = 32  # to sum a chain's gaps out, which is asked of every row and candidate


class Choice(NamedTuple):
    partition: Partition
    log_p_values: np.ndarray  # (labels, labels): of the dependent pairs, and zero for others
    fitted: dict[Factor, FittedFactor]  # those of its factors that need no further fitting


class _Validation(NamedTuple):
    likelihood: np.ndarray  # the log-probability of each row's known labels
    marginals: list[np.ndarray]
    fitted: FittedFactor | None


def choose_partition(learner: Learner, run: Run) -> Choice:
    """The best of some cuts of hierarchies of errors, one factor, and singletons."""
    problem, n_labels = learner.problem, len(learner.problem.n_states)
    singles: Partition = tuple((label,) for label in range(n_labels))
    alone = run(_validate, learner, singles, description="Validating labels")
    rows = problem.validation_rows
    is_tested = problem.is_tested(rows)
    codes, X = problem.codes[rows[is_tested]], problem.X[rows[is_tested]]
    given_x = _hierarchy([found.marginals[0][is_tested] for found in alone], codes, X)
    # Where x predicts the labels well, their errors are too few to show what belongs together.
    shares = map(state_frequencies, codes.T, problem.n_states)
    without_x = _hierarchy([np.tile(own, (len(codes), 1)) for own in shares], codes, X[:, :0])

    level = min(0.01, 0.1 / n_labels**2)  # at which a false edge anywhere is unlikely
    candidates = [
        given_x.significant_groups(level),
        singles,
        given_x.significant_groups(_LOOSE_LEVEL),
        given_x.largest_groups(level),
        (tuple(range(n_labels)),),
        without_x.largest_groups(level),
    ]
    candidates = [tuple(sorted(problem.with_constants_apart(p))) for p in candidates]
    larger = list({factor: None for p in candidates for factor in p if len(factor) > 1})
    together = run(_validate, learner, larger, description="Validating factors")
    results = dict(zip([*singles, *larger], alone + together, strict=True))

    partition = _best(candidates, results, problem.weights[rows])
    fitted = {f: found for f in partition if (found := results[f].fitted) is not None}
    return Choice(partition, given_x.pair_log_p * (given_x.pair_log_p <= np.log(level)), fitted)


def held_out_marginals(learner: Learner, factor: Factor) -> list[np.ndarray]:
    """For each label of the factor, (validation rows, states)."""
    return _in_row_order([[rows, *f.marginals()] for rows, f in learner.held_out(factor)[0]])


def _validate(learner: Learner, factor: Factor) -> _Validation:
    """Only a factor of one label gets marginals."""
    codes, (batches, fitted) = learner.problem.validated(factor).codes, learner.held_out(factor)
    parts = []
    for rows, found in batches:
        if isinstance(found, Chain):
            found = replace(found, n_paths=_N_PATHS)
        marginals = found.marginals() if len(factor) == 1 else []
        parts.append([rows, found.log_probability(codes[rows]), *marginals])
    likelihood, *marginals = _in_row_order(parts)
    return _Validation(likelihood, marginals, fitted)


def _in_row_order(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Join batches whose first array says which rows they hold."""
    rows, *arrays = map(np.concatenate, zip(*parts, strict=True))
    return [array[np.argsort(rows)] for array in arrays]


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


def _best(
    candidates: list[Partition], results: dict[Factor, _Validation], weights: np.ndarray
) -> Partition:
    """The first, which the tests support, unless the likeliest beats it by two standard errors.

    With many labels, others of equal likelihood can differ by several points of subset loss, since
    a logarithm attends to the rare label sets. The mean probability of the truth shows that.
    """
    shares = weights / weights.sum()

    def beats(scores: np.ndarray, others: np.ndarray) -> bool:
        gains = scores - others
        return bool(shares @ gains > 2 * np.linalg.norm(shares * (gains - shares @ gains)))

    # No label costs more than a state seen once: a user's estimator may be far too sure.
    least = -np.log(len(weights) + 1)
    of_factors = {f: np.maximum(found.likelihood, len(f) * least) for f, found in results.items()}
    logs = {p: np.sum([of_factors[f] for f in p], axis=0) for p in candidates}
    likeliest = max(logs, key=lambda p: shares @ logs[p])
    tied = {p: np.exp(own) for p, own in logs.items() if not beats(logs[likeliest], own)}
    if candidates[0] in tied:
        return candidates[0]
    surest = max(tied, key=lambda p: shares @ tied[p])
    return surest if beats(tied[surest], tied[likeliest]) else likeliest
