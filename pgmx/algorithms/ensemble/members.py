"""Each label's probability given x alone, from several learners stacked.

No one learner suits every table. Sparse logistic regression finds the few words that matter in a
text, kernel ridge regression follows smooth signals spread over many features, and forests find
thresholds and interactions. Each also predicts the training rows without having seen them, and a
small logistic model weighs those predictions: first for all labels, then for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from pgmx._stored import stored_as
from pgmx.algorithms.ensemble.forest import BinnedRows, Binning, Forest, ForestParams, GrownForest
from pgmx.algorithms.ensemble.kernel_ridge import Kernel, Ridge
from pgmx.algorithms.ensemble.lasso import Design, fit_lasso
from pgmx.algorithms.ensemble.links import expected_one_hot
from pgmx.algorithms.ensemble.ridge_tuning import tune_ridge
from pgmx.algorithms.ensemble.stacking import STACKED_CELLS, fit_logistic, soft_log
from pgmx.algorithms.ensemble.training_set import TrainingSet
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import PRECOMPUTED, Matrix, Problem, RunTasks
from pgmx.algorithms.multilabel.scaling import Scaling, dense

# Time grows in step with the trees and tries, for ever smaller gains.
_SHARED_FOREST = ForestParams(n_folds=4, n_rounds=32, tries=2, min_samples_split=3)
# An estimate of zero stands for this much, times the square root of the class's share.
RIDGE_FLOOR, FOREST_FLOOR = 0.15, 0.05
_FLOORS = np.array([RIDGE_FLOOR, FOREST_FLOOR, FOREST_FLOOR])[:, None, None]

# Past this change of a logit, the lasso's grows as a logarithm: a long text makes it far too sure.
_LASSO_SCALE = 2.0

# Each adds to the time of a fit, and pays only with rows enough to show a rule.
_MOST_OWN_FORESTS, _LEAST_ROWS_FOR_OWN = 30, 10
_N_EM_STEPS = 4  # where labels have gaps; each stacks the members again


class _Prior(NamedTuple):
    """Terms: the prior's logit; what lasso, ridge, shared and own forest add; a constant."""

    weights: np.ndarray
    shared_precision: np.ndarray  # around those, for all labels together
    own_precision: np.ndarray  # around that fit, for each label


_CONSTANT, _GIVEN = 5, 6  # places among the terms
# A held-out prior is lower for positive rows, which a free weight would exploit.
_PRIOR = _Prior(np.array([1, 0.3, 0.3, 0.3, 0.1, 0]), np.full(6, 6), np.r_[1e6, np.full(5, 20)])
# The last two terms are the given probabilities. The members must earn their place beside them.
_PRECOMPUTED_PRIOR = _Prior(
    np.array([1, 0, 0, 0, 0, 0, 0.5, 0.5]),
    np.array([3, 30, 30, 30, 30, 1, 1, 1]),
    np.array([1e6, 50, 50, 50, 50, 3, 10, 10]),
)


class MemberOutputs(NamedTuple):
    """What the factors share about a batch of rows."""

    logits: np.ndarray  # (rows, indicators)
    similarities: np.ndarray
    forest: Forest
    leaves: np.ndarray  # (rows, trees)
    bins: np.ndarray
    scaled: Matrix


@stored_as("classifier ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """The fitted members, without the training data."""

    scaling: Scaling
    binning: Binning
    kernel: Kernel
    forest: Forest
    priors: np.ndarray
    lasso_weights: sparse.csr_matrix  # (1 + features, indicators)
    ridge_weights: np.ndarray
    leaf_table: sparse.csr_matrix
    own_forests: list[tuple[slice, Forest, sparse.csr_matrix]]
    weights: np.ndarray  # (terms, indicators)
    is_precomputed: bool = False
    damps_lasso: bool = True  # not in models of format 1

    def apply(self, X: Matrix) -> MemberOutputs:
        scaled = self.scaling.apply(_as_logits(X) if self.is_precomputed else X)
        bins, similarities = self.binning.apply(scaled), self.kernel.similarities(scaled)
        leaves, (intercepts, slopes) = self.forest.leaves(bins), self._lasso
        terms = _terms(
            self.priors,
            dense(scaled @ slopes) + intercepts,
            similarities @ self.ridge_weights,
            self.forest.average(leaves, self.leaf_table),
            [(span, own.average(own.leaves(bins), table)) for span, own, table in self.own_forests],
            X if self.is_precomputed else None,
            self.damps_lasso,
        )
        logits = np.einsum("kri,ki->ri", terms, self.weights)
        return MemberOutputs(logits, similarities, self.forest, leaves, bins, scaled)

    @cached_property
    def _lasso(self) -> tuple[np.ndarray, Matrix]:
        """Intercepts and slopes. A dense array times a sparse matrix is slow to start."""
        slopes = self.lasso_weights[1:]
        return self.lasso_weights[0].toarray(), dense(slopes) if self.scaling.is_dense else slopes


class EnsembleFit(NamedTuple):
    ensemble: Ensemble
    data: TrainingSet
    ridge: Ridge
    forest: GrownForest
    logits: np.ndarray  # held out, for the validation rows


def fit_ensemble(problem: Problem, run: RunTasks) -> EnsembleFit:
    is_precomputed = problem.estimator == PRECOMPUTED
    X = _as_logits(problem.X) if is_precomputed else problem.X
    scaling, indicators = Scaling.learn(X), Indicators(problem.n_states)
    scaled, one_hot = scaling.apply(X), indicators.one_hot(problem.codes).tocsc()
    binning, known = Binning.learn(scaled), indicators.known(problem.codes)
    binned = BinnedRows.of(binning.apply(scaled), problem)
    data = TrainingSet(
        problem, problem.codes, indicators, one_hot, scaled, Design.of(scaled), binned
    )

    rows, everyone = binned.validation_rows, slice(None)
    totals, n_known = one_hot.T @ problem.weights, problem.weights @ known
    priors, truth = (totals + 0.5) / (n_known + 1), one_hot[rows].toarray()
    held_out_priors = (data.totals(one_hot, everyone) + 0.5) / (data.totals(known, everyone) + 1)
    cell_weights = problem.weights[rows, None] * known[rows]
    varies = (one_hot.getnnz(axis=0) > 0) & (one_hot.getnnz(axis=0) < known.sum(axis=0))
    fill = partial(expected_one_hot, indicators, problem.codes, weights=problem.weights)
    if problem.has_gaps:
        data = data.with_targets(fill(np.broadcast_to(logit(priors), known.shape)))

    members = _fit_members(data, run)
    given = problem.X[rows] if is_precomputed else None
    # The members are linear in their targets, so a step of EM costs little.
    for steps_left in reversed(range(_N_EM_STEPS if problem.has_gaps else 1)):
        targets = data.one_hot.tocsr()
        projection, leaf_table = members.ridge.project(targets), members.forest.members @ targets
        own = [(span, grown, grown.members @ targets[:, span]) for span, grown in members.own]
        terms = _terms(
            held_out_priors,
            members.lasso_logits,
            members.ridge.held_out(projection, targets, everyone),
            (members.forest.out_of_bag @ leaf_table).toarray(),
            [(span, (grown.out_of_bag @ table).toarray()) for span, grown, table in own],
            given,
        )
        prior = _PRECOMPUTED_PRIOR if is_precomputed else _PRIOR
        weights = _stack(terms, truth, cell_weights, varies, prior)
        logits = np.einsum("kri,ki->ri", terms, weights)
        if steps_left:
            data = data.with_targets(fill(logits))
    ensemble = Ensemble(
        scaling,
        binning,
        members.ridge.kernel,
        members.forest.forest,
        priors,
        members.lasso_weights,
        members.ridge.coefficients(projection),
        leaf_table,
        [(span, grown.forest, table) for span, grown, table in own],
        weights,
        is_precomputed,
    )
    return EnsembleFit(ensemble, data, members.ridge, members.forest, logits)


class _Members(NamedTuple):
    ridge: Ridge
    own: list[tuple[slice, GrownForest]]
    lasso_weights: sparse.csr_matrix
    lasso_logits: np.ndarray  # held out
    forest: GrownForest


def _fit_members(data: TrainingSet, run: RunTasks) -> _Members:
    owners, columns = _labels_with_own_forest(data.codes), range(data.one_hot.shape[1])
    tasks: list[Callable[[TrainingSet], Any]] = [_fit_ridge]
    tasks += [partial(TrainingSet.own_forest, factor=(label,)) for label in owners]
    tasks += [partial(_fit_lasso, column) for column in columns]
    tasks += [partial(_grow_round, number) for number in range(_SHARED_FOREST.n_rounds)]
    results = iter(run(_do, data, tasks, description="Learning labels"))
    ridge = next(results)
    own = [(data.indicators.of(label), found) for label in owners if (found := next(results))]
    weights, logits = zip(*(next(results) for _ in columns), strict=True)
    forest = GrownForest.of([tree for trees in results for tree in trees], data.problem.weights)
    return _Members(ridge, own, sparse.vstack(weights).T.tocsr(), np.column_stack(logits), forest)


def _as_logits(probabilities: np.ndarray, floor: float = 1e-4) -> np.ndarray:
    """Another model's 0 and 1 are not certainties."""
    return np.log((probabilities + floor) / (1 - probabilities + floor))


def _terms(
    priors: np.ndarray,
    lasso: np.ndarray,
    ridge: np.ndarray,
    forest: np.ndarray,
    own: list[tuple[slice, np.ndarray]],
    given: np.ndarray | None,
    damps_lasso: bool = True,
) -> np.ndarray:
    """(terms, rows, indicators), all on the scale of logits."""
    own_or_shared = forest.copy()
    for span, estimates in own:
        own_or_shared[:, span] = estimates
    estimates, base = np.array([ridge, forest, own_or_shared]), logit(priors)
    terms = np.empty((6 if given is None else 8, *lasso.shape))
    terms[0], terms[1], terms[5] = base, lasso - base, 1
    terms[2:5] = soft_log(estimates, _FLOORS * np.sqrt(priors)) - base
    terms[2:5] -= soft_log(1 - estimates, _FLOORS * np.sqrt(1 - priors))
    if damps_lasso:
        terms[1] = _LASSO_SCALE * np.arcsinh(terms[1] / _LASSO_SCALE)
    if given is not None:
        # Between them, two floors fit a model that is too sure of itself and one that is not.
        terms[6:] = [_as_logits(given, floor) - base for floor in (1e-4, 0.02)]
    return terms


def _stack(
    terms: np.ndarray,
    truth: np.ndarray,
    cell_weights: np.ndarray,
    varies: np.ndarray,
    prior: _Prior,
) -> np.ndarray:
    """The weights (terms, indicators). An indicator that never varies keeps its prior.

    Or it keeps another model's probability, shifted only as far as the rows contradict that.
    """
    some = slice(None, None, 1 + truth.size // STACKED_CELLS)
    cells = truth[some, varies].ravel(), cell_weights[some, varies].ravel()
    pooled = terms[:, some, varies].reshape(len(terms), -1)
    shared = fit_logistic(pooled, *cells, prior.weights, prior.shared_precision)

    def fit_own(column: int, default: np.ndarray, precision: np.ndarray) -> np.ndarray:
        own = np.ascontiguousarray(terms[:, :, column]), truth[:, column], cell_weights[:, column]
        return fit_logistic(*own, default, precision)

    weights = np.zeros((len(terms), len(varies)))
    weights[0] = 1
    if prior is _PRECOMPUTED_PRIOR:
        weights[_GIVEN] = 1
        for column in np.flatnonzero(~varies).tolist():
            precision = np.where(np.arange(len(terms)) == _CONSTANT, prior.own_precision, 1e9)
            weights[:, column] = fit_own(column, weights[:, column], precision)
    for column in np.flatnonzero(varies).tolist():
        weights[:, column] = fit_own(column, shared, prior.own_precision)
    return weights


def _labels_with_own_forest(codes: np.ndarray) -> list[int]:
    unusual = len(codes) - np.array([np.bincount(column).max() for column in codes.T])
    labels = np.argsort(-unusual, kind="stable")[:_MOST_OWN_FORESTS]
    return labels[unusual[labels] >= _LEAST_ROWS_FOR_OWN].tolist()


def _do(data: TrainingSet, task: Callable[[TrainingSet], Any]) -> Any:
    return task(data)


def _fit_ridge(data: TrainingSet) -> Ridge:
    params = tune_ridge(data.scaled, data.one_hot, data.problem)
    return Ridge.learn(data.scaled, data.problem, params)


def _fit_lasso(column: int, data: TrainingSet) -> Any:
    y = data.one_hot[:, [column]].toarray().ravel()
    problem = data.problem
    row_weights = problem.weights * (problem.codes[:, data.indicators.labels[column]] >= 0)
    weights, held_out = fit_lasso(data.design, y, row_weights, problem.group_ids, problem.seed)
    return sparse.csr_matrix(weights), held_out[data.binned.validation_rows]


def _grow_round(number: int, data: TrainingSet) -> Any:
    seed = [data.problem.seed, 0, number]
    return data.binned.grow_round(data.labels, _SHARED_FOREST, seed)
