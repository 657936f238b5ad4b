"""Each label's probability given x alone, from several learners stacked.

No one learner suits every table. Sparse logistic regression finds the few words that matter in a
text, kernel ridge regression follows smooth signals spread over many features, and forests find
thresholds and interactions. Each also predicts the training rows without having seen them, and a
small logistic model weighs those predictions: first for all labels, then for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from pgmx._stored import stored_as
from pgmx.algorithms.ensemble.forest import BinnedRows, Binning, Forest, ForestParams, GrownForest
from pgmx.algorithms.ensemble.kernel_ridge import Kernel, Ridge
from pgmx.algorithms.ensemble.lasso import Design, fit_lasso
from pgmx.algorithms.ensemble.stacking import fit_logistic, soft_log
from pgmx.algorithms.ensemble.training_set import TrainingSet
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Matrix, Problem, RunTasks
from pgmx.algorithms.multilabel.scaling import Scaling, column_sums, dense

_SHARED_FOREST = ForestParams(n_folds=4, n_rounds=32, tries=2, min_samples_split=3)
# An estimate of zero stands for this much, times the square root of the class's share.
RIDGE_FLOOR, FOREST_FLOOR = 0.15, 0.05

_MOST_OWN_FORESTS, _LEAST_ROWS_FOR_OWN = 30, 10
# Terms: the prior's logit; what lasso, ridge, shared and own forest add to it; a constant.
_DEFAULT_WEIGHTS = np.array([1, 0.3, 0.3, 0.3, 0.1, 0])
_SHARED_PRECISION = np.full(6, 3.0)
# A held-out prior is lower for positive rows, which a free weight would exploit.
_OWN_PRECISION = np.array([1e6, 10, 10, 10, 10, 10])
_MOST_STACKED_CELLS = 300_000


class MemberOutputs(NamedTuple):
    """What the factors share about a batch of rows."""

    logits: np.ndarray  # (rows, indicators)
    similarities: np.ndarray
    leaf_weights: sparse.csr_matrix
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

    def apply(self, X: Matrix) -> MemberOutputs:
        scaled = self.scaling.apply(X)
        bins, similarities = self.binning.apply(scaled), self.kernel.similarities(scaled)
        leaf_weights = self.forest.leaf_weights(bins)
        terms = _terms(
            self.priors,
            dense(scaled @ self.lasso_weights[1:]) + self.lasso_weights[0].toarray(),
            similarities @ self.ridge_weights,
            (leaf_weights @ self.leaf_table).toarray(),
            [(span, forest.leaf_weights(bins) @ table) for span, forest, table in self.own_forests],
        )
        logits = np.einsum("kri,ki->ri", terms, self.weights)
        return MemberOutputs(logits, similarities, leaf_weights, bins, scaled)


class EnsembleFit(NamedTuple):
    ensemble: Ensemble
    data: TrainingSet
    ridge: Ridge
    forest: GrownForest
    logits: np.ndarray  # held out, for the validation rows


def fit_ensemble(problem: Problem, run: RunTasks) -> EnsembleFit:
    scaling, indicators = Scaling.learn(problem.X), Indicators(problem.n_states)
    scaled, one_hot = scaling.apply(problem.X), indicators.one_hot(problem.codes)
    binning, rows = Binning.learn(scaled), problem.validation_rows()
    binned = BinnedRows.of(binning.apply(scaled), rows)
    design = Design.of(scaled)
    data = TrainingSet(
        problem.codes, indicators, one_hot.tocsc(), scaled, design, binned, problem.seed
    )

    n_rows, owners = len(problem.codes), _labels_with_own_forest(problem.codes)
    tasks: list[Callable[[TrainingSet], Any]] = [_fit_ridge]
    tasks += [partial(_fit_own_forest, label) for label in owners]
    tasks += [partial(_fit_lasso, column) for column in range(one_hot.shape[1])]
    tasks += [partial(_grow_round, number) for number in range(_SHARED_FOREST.n_rounds)]
    results = iter(run(_do, data, tasks, description="Learning labels"))
    ridge = next(results)
    own = [found for _ in owners if (found := next(results))]
    lasso_weights, lasso_logits = zip(*(next(results) for _ in indicators.labels), strict=True)
    forest = GrownForest.of([tree for trees in results for tree in trees], n_rows)

    truth, totals = one_hot[rows].toarray(), column_sums(one_hot)
    projection, leaf_table = ridge.project(one_hot), forest.members @ one_hot
    terms = _terms(
        (totals - truth + 0.5) / n_rows,
        np.column_stack(lasso_logits),
        ridge.held_out(projection, rows, truth),
        (forest.out_of_bag @ leaf_table).toarray(),
        [(span, held_out) for span, _, _, held_out in own],
    )
    weights = _stack(terms, truth, varies=(totals > 0) & (totals < n_rows))
    ensemble = Ensemble(
        scaling,
        binning,
        ridge.kernel,
        forest.forest,
        (totals + 0.5) / (n_rows + 1),
        sparse.vstack(lasso_weights).T.tocsr(),
        ridge.coefficients(projection),
        leaf_table,
        [found[:3] for found in own],
        weights,
    )
    return EnsembleFit(ensemble, data, ridge, forest, np.einsum("kri,ki->ri", terms, weights))


def _terms(
    priors: np.ndarray,
    lasso: np.ndarray,
    ridge: np.ndarray,
    forest: np.ndarray,
    own: list[tuple[slice, sparse.csr_matrix]],
) -> np.ndarray:
    """(terms, rows, indicators), all on the scale of logits."""

    def as_logit(estimates: np.ndarray, floor: float) -> np.ndarray:
        yes = soft_log(estimates, floor * np.sqrt(priors))
        return yes - soft_log(1 - estimates, floor * np.sqrt(1 - priors))

    own_or_shared = forest.copy()
    for span, estimates in own:
        own_or_shared[:, span] = estimates.toarray()
    base = np.broadcast_to(logit(priors), lasso.shape)
    others = as_logit(forest, FOREST_FLOOR), as_logit(own_or_shared, FOREST_FLOOR)
    gains = [found - base for found in (lasso, as_logit(ridge, RIDGE_FLOOR), *others)]
    return np.stack([base, *gains, np.ones(lasso.shape)])


def _stack(terms: np.ndarray, truth: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """The weights (terms, indicators). An indicator that never varies keeps its prior."""
    some = slice(None, None, 1 + truth.size // _MOST_STACKED_CELLS)
    pooled = terms[:, some, varies].reshape(len(terms), -1), truth[some, varies].ravel()
    shared = fit_logistic(*pooled, _DEFAULT_WEIGHTS, _SHARED_PRECISION)
    weights = np.zeros((len(terms), len(varies)))
    weights[0] = 1
    for column in np.flatnonzero(varies):
        own = np.ascontiguousarray(terms[:, :, column])
        weights[:, column] = fit_logistic(own, truth[:, column], shared, _OWN_PRECISION)
    return weights


def _labels_with_own_forest(codes: np.ndarray) -> list[int]:
    unusual = len(codes) - np.array([np.bincount(column).max() for column in codes.T])
    labels = np.argsort(-unusual, kind="stable")[:_MOST_OWN_FORESTS]
    return labels[unusual[labels] >= _LEAST_ROWS_FOR_OWN].tolist()


def _do(data: TrainingSet, task: Callable[[TrainingSet], Any]) -> Any:
    return task(data)


def _fit_ridge(data: TrainingSet) -> Ridge:
    return Ridge.learn(data.scaled, data.seed)


def _fit_own_forest(label: int, data: TrainingSet) -> Any:
    if (grown := data.own_forest((label,))) is None:
        return None
    span = data.indicators.of(label)
    table = grown.members @ data.one_hot[:, span]
    return span, grown.forest, table, grown.out_of_bag @ table


def _fit_lasso(column: int, data: TrainingSet) -> Any:
    y = data.one_hot[:, [column]].toarray().ravel()
    weights, held_out = fit_lasso(data.design, y, data.seed)
    return sparse.csr_matrix(weights), held_out[data.binned.validation_rows]


def _grow_round(number: int, data: TrainingSet) -> Any:
    seed = [data.seed, 0, number]
    return data.binned.grow_round(data.codes, data.one_hot, _SHARED_FOREST, seed)
