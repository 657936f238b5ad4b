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
from pgmx.algorithms.ensemble.stacking import STACKED_CELLS, Prior, fit_logistic, soft_log
from pgmx.algorithms.ensemble.training_set import TrainingSet
from pgmx.algorithms.multilabel.gaps import N_EM_STEPS
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import LEAST_ROWS, PRECOMPUTED, Matrix, Problem, Run
from pgmx.algorithms.multilabel.scaling import Scaling, dense, product

# Time grows in step with the trees and tries, for ever smaller gains.
_SHARED_FOREST = ForestParams(n_folds=4, n_rounds=32, tries=2, min_samples_split=3)
# An estimate of zero stands for this much, times the square root of the class's share.
RIDGE_FLOOR, FOREST_FLOOR = 0.15, 0.05
# Past this change of a logit, the lasso's grows as a logarithm: a long text makes it far too sure.
_LASSO_SCALE = 2.0

_MOST_OWN_FORESTS = 30  # each adds to the time of a fit
# Of the prior's logit; of what lasso, ridge, shared and own forest add; and of a constant. First
# for all labels together, then the precisions for each label around that fit. A held-out prior is
# lower for positive rows, which a free weight would exploit.
_PRIORS = Prior(np.array([1, 0.3, 0.3, 0.3, 0.1, 0]), np.full(6, 6)), np.r_[1e6, np.full(5, 20)]
# Two more terms are the given probabilities. The members must earn their place beside them.
_PRECOMPUTED_PRIORS = (
    Prior(np.array([1, 0, 0, 0, 0, 0, 0.5, 0.5]), np.array([3, 30, 30, 30, 30, 1, 1, 1])),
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
            product(scaled, slopes) + intercepts,
            similarities @ self.ridge_weights,
            self.forest.average(leaves, self.leaf_table),
            [(span, own.average(own.leaves(bins), table)) for span, own, table in self._joined],
            X if self.is_precomputed else None,
            self.damps_lasso,
        )
        logits = np.einsum("kri,ki->ri", terms, self.weights)
        return MemberOutputs(logits, similarities, self.forest, leaves, bins, scaled)

    @cached_property
    def _joined(self) -> list[tuple[Any, Forest, sparse.csr_matrix]]:
        """The own forests, which have equally many trees, as one: each call slows a single row."""
        if not self.own_forests:
            return []
        spans, forests, tables = zip(*self.own_forests, strict=True)
        joined = Forest.of([tree for forest in forests for tree in forest.trees])
        return [(np.r_[spans], joined, len(tables) * sparse.block_diag(tables, "csr"))]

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


def fit_ensemble(problem: Problem, run: Run) -> EnsembleFit:
    is_precomputed = problem.estimator == PRECOMPUTED
    X = _as_logits(problem.X) if is_precomputed else problem.X
    scaling, indicators = Scaling.learn(X), Indicators(problem.n_states)
    scaled, one_hot = scaling.apply(X), indicators.one_hot(problem.codes)
    binning, known = Binning.learn(scaled), indicators.known(problem.codes)
    design, binned = Design.of(scaled), BinnedRows.of(binning.apply(scaled), problem)
    data = TrainingSet(problem, problem.codes, indicators, one_hot, scaled, design, binned)

    rows, everyone = problem.validation_rows, slice(None)
    totals, n_known = one_hot.T @ problem.weights, problem.weights @ known
    priors, truth = (totals + 0.5) / (n_known + 1), one_hot[rows].toarray()
    held_out_priors = (data.totals(one_hot, everyone) + 0.5) / (data.totals(known, everyone) + 1)
    cell_weights = problem.weights[rows, None] * known[rows]
    varies = (one_hot.getnnz(axis=0) > 0) & (one_hot.getnnz(axis=0) < known.sum(axis=0))
    fill = partial(expected_one_hot, indicators, problem.codes, weights=problem.weights)
    if problem.has_gaps:
        data = data.with_targets(fill(np.broadcast_to(logit(priors), known.shape)))

    ridge, forest, own_forests, lasso_weights, lasso_logits = _fit_members(data, run)
    given = problem.X[rows] if is_precomputed else None
    # The members are linear in their targets, so a step of EM costs little.
    for steps_left in reversed(range(N_EM_STEPS if problem.has_gaps else 1)):
        targets = data.one_hot
        projection, leaf_table = ridge.project(targets), forest.members @ targets
        own = [(span, grown, grown.members @ targets[:, span]) for span, grown in own_forests]
        terms = _terms(
            held_out_priors,
            lasso_logits,
            ridge.held_out(projection, targets, everyone),
            forest.out_of_bag(leaf_table),
            [(span, grown.out_of_bag(table)) for span, grown, table in own],
            given,
        )
        weights = _stack(terms, truth, cell_weights, varies, is_precomputed)
        logits = np.einsum("kri,ki->ri", terms, weights)
        if steps_left:
            data = data.with_targets(fill(logits))
    ensemble = Ensemble(
        scaling,
        binning,
        ridge.kernel,
        forest.forest,
        priors,
        lasso_weights,
        ridge.coefficients(projection),
        leaf_table,
        [(span, grown.forest, table) for span, grown, table in own],
        weights,
        is_precomputed,
    )
    return EnsembleFit(ensemble, data, ridge, forest, logits)


def _fit_members(data: TrainingSet, run: Run) -> tuple[Any, ...]:
    """In one round of tasks, the longest first, so that no thread waits."""
    unusual = len(data.codes) - np.array([np.bincount(column).max() for column in data.codes.T])
    owners = np.argsort(-unusual, kind="stable")[:_MOST_OWN_FORESTS]
    owners, columns = owners[unusual[owners] >= LEAST_ROWS], range(data.one_hot.shape[1])
    tasks: list[Callable[[TrainingSet], Any]] = [_fit_ridge]
    tasks += [partial(TrainingSet.own_forest, factor=(label,)) for label in owners.tolist()]
    tasks += [partial(_fit_lasso, column) for column in columns]
    tasks += [partial(_grow_round, number) for number in range(_SHARED_FOREST.n_rounds)]
    results = iter(run(_do, data, tasks, description="Learning labels"))
    ridge = next(results)
    own = [(data.indicators.of(label), found) for label in owners if (found := next(results))]
    weights, logits = zip(*(next(results) for _ in columns), strict=True)
    forest = GrownForest(results, data.problem.weights)
    return ridge, forest, own, sparse.vstack(weights).T.tocsr(), np.column_stack(logits)


def _as_logits(probabilities: np.ndarray, floor: float = 1e-4) -> np.ndarray:
    """Another model's 0 and 1 are not certainties."""
    return np.log((probabilities + floor) / (1 - probabilities + floor))


def _terms(
    priors: np.ndarray,
    lasso: np.ndarray,
    ridge: np.ndarray,
    forest: np.ndarray,
    own: list[tuple[Any, np.ndarray]],
    given: np.ndarray | None,
    damps_lasso: bool = True,
) -> np.ndarray:
    """(terms, rows, indicators), all on the scale of logits."""
    terms, base = np.empty((6 if given is None else 8, *lasso.shape)), logit(priors)
    terms[0], terms[1], terms[2], terms[3:5], terms[5] = base, lasso - base, ridge, forest, 1
    for span, estimates in own:
        terms[4][:, span] = estimates
    floors = np.array([RIDGE_FLOOR, FOREST_FLOOR, FOREST_FLOOR])[:, None, None]
    of_no = soft_log(1 - terms[2:5], floors * np.sqrt(1 - priors))
    terms[2:5] = soft_log(terms[2:5], floors * np.sqrt(priors)) - of_no - base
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
    is_precomputed: bool,
) -> np.ndarray:
    """The weights (terms, indicators). An indicator that never varies keeps its prior.

    Or it keeps another model's probability, shifted only as far as the rows contradict that.
    """
    prior, precisions = _PRECOMPUTED_PRIORS if is_precomputed else _PRIORS
    some = slice(None, None, 1 + truth.size // STACKED_CELLS)
    cells = truth[some, varies].ravel(), cell_weights[some, varies].ravel()
    pooled = terms[:, some, varies].reshape(len(terms), -1)
    varying = Prior(fit_logistic(pooled, *cells, prior), precisions)
    place = np.arange(len(terms))
    # The prior's logit and the first given one; of the rest only the constant may move.
    constant = Prior(1.0 * np.isin(place, (0, 6)), np.where(place == 5, precisions, 1e9))
    weights = np.tile(constant.means[:, None], len(varies))
    for column in np.flatnonzero(varies | is_precomputed).tolist():
        own = np.ascontiguousarray(terms[:, :, column]), truth[:, column], cell_weights[:, column]
        weights[:, column] = fit_logistic(*own, varying if varies[column] else constant)
    return weights


def _do(data: TrainingSet, task: Callable[[TrainingSet], Any]) -> Any:
    return task(data)


def _fit_ridge(data: TrainingSet) -> Ridge:
    return Ridge(data.scaled, data.problem, tune_ridge(data.scaled, data.one_hot, data.problem))


def _fit_lasso(column: int, data: TrainingSet) -> Any:
    y, problem = data.one_hot[:, [column]].toarray().ravel(), data.problem
    row_weights = problem.weights * (problem.codes[:, data.indicators.labels[column]] >= 0)
    weights, held_out = fit_lasso(data.design, y, row_weights, problem)
    return sparse.csr_matrix(weights), held_out


def _grow_round(number: int, data: TrainingSet) -> Any:
    seed = [data.problem.seed, 0, number]
    return data.binned.grow_round(data.classes, data.one_hot, _SHARED_FOREST, seed)
