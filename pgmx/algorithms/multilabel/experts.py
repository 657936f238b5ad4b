"""Each label's probability given x alone, from several learners stacked.

No one learner suits every table. Sparse logistic regression finds the few words that matter in a
text, kernel ridge regression follows smooth signals spread over many features, and forests find
thresholds and interactions. Each also predicts the training rows without having seen them, and a
small logistic model weighs those predictions: first for all labels, then for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from pgmx.algorithms.multilabel.forest import (
    Binning,
    Forest,
    Ground,
    GrownForest,
    Recipe,
    grow_round,
)
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.kernel_ridge import Kernel, Ridge
from pgmx.algorithms.multilabel.lasso import Design, fit_lasso
from pgmx.algorithms.multilabel.protocols import Matrix, Problem, RunTasks
from pgmx.algorithms.multilabel.scaling import Scaling, column_sums, dense
from pgmx.algorithms.multilabel.stacking import fit_logistic, soft_log
from pgmx.algorithms.multilabel.workshop import Workshop

_SHARED_FOREST = Recipe(n_folds=4, n_rounds=32, tries=2, least_rows=3)
# An estimate of zero stands for this much, times the square root of the class's share.
RIDGE_FLOOR, FOREST_FLOOR = 0.15, 0.05

_MOST_OWN_FORESTS, _LEAST_ROWS_FOR_OWN = 30, 10
# Terms: the prior's logit; what lasso, ridge, shared and own forest add to it; a constant.
_DEFAULT_WEIGHTS = np.array([1, 0.3, 0.3, 0.3, 0.1, 0])
_SHARED_PRECISION = np.full(6, 3.0)
# A held-out prior is lower for positive rows, which a free weight would exploit.
_OWN_PRECISION = np.array([1e6, 10, 10, 10, 10, 10])
_MOST_STACKED_CELLS = 300_000


class Opinions(NamedTuple):
    """What the factors share about a batch of rows."""

    logits: np.ndarray  # (rows, indicators)
    similarities: np.ndarray
    reach: sparse.csr_matrix
    bins: np.ndarray
    scaled: Matrix


@dataclass(frozen=True, eq=False)
class Experts:
    """The fitted learners, without the training data."""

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

    def __call__(self, X: Matrix) -> Opinions:
        scaled = self.scaling.apply(X)
        bins, similarities = self.binning.apply(scaled), self.kernel.similarities(scaled)
        reach = self.forest.reach(bins)
        terms = _terms(
            self.priors,
            dense(scaled @ self.lasso_weights[1:]) + self.lasso_weights[0].toarray(),
            similarities @ self.ridge_weights,
            (reach @ self.leaf_table).toarray(),
            [(span, forest.reach(bins) @ table) for span, forest, table in self.own_forests],
        )
        logits = np.einsum("kri,ki->ri", terms, self.weights)
        return Opinions(logits, similarities, reach, bins, scaled)


class Learned(NamedTuple):
    experts: Experts
    workshop: Workshop
    ridge: Ridge
    forest: GrownForest
    logits: np.ndarray  # held out, for the judged rows


def learn_experts(problem: Problem, run: RunTasks) -> Learned:
    scaling, indicators = Scaling.learn(problem.X), Indicators(problem.n_states)
    scaled, marks = scaling.apply(problem.X), indicators.marks(problem.codes)
    binning, judged = Binning.learn(scaled), problem.judged_rows()
    ground = Ground.of(binning.apply(scaled), judged)
    workshop = Workshop(problem.codes, indicators, marks.tocsc(), scaled, ground, problem.seed)

    n_rows, owners = len(problem.codes), _labels_with_own_forest(problem.codes)
    tasks: list[_Task] = [(_ridge_task, 0)]
    tasks += [(_own_forest_task, label) for label in owners]
    tasks += [(_lasso_task, column) for column in range(marks.shape[1])]
    tasks += [(_round_task, number) for number in range(_SHARED_FOREST.n_rounds)]
    shared = _Inputs(workshop, Design.of(scaled))
    results = iter(run(_do, shared, tasks, description="Learning labels"))
    ridge = next(results)
    own = [found for _ in owners if (found := next(results))]
    lasso_weights, lasso_logits = zip(*(next(results) for _ in indicators.labels), strict=True)
    forest = GrownForest.of([tree for trees in results for tree in trees], n_rows)

    truth, totals = marks[judged].toarray(), column_sums(marks)
    projection, leaf_table = ridge.project(marks), forest.members @ marks
    terms = _terms(
        (totals - truth + 0.5) / n_rows,
        np.column_stack(lasso_logits),
        ridge.held_out(projection, judged, truth),
        (forest.out_of_bag @ leaf_table).toarray(),
        [(span, held_out) for span, _, _, held_out in own],
    )
    weights = _stack(terms, truth, varies=(totals > 0) & (totals < n_rows))
    experts = Experts(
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
    return Learned(experts, workshop, ridge, forest, np.einsum("kri,ki->ri", terms, weights))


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


class _Inputs(NamedTuple):
    workshop: Workshop
    design: Design


_Task = tuple[Callable[[_Inputs, int], Any], int]


def _do(inputs: _Inputs, task: _Task) -> Any:
    function, item = task
    return function(inputs, item)


def _ridge_task(inputs: _Inputs, _: int) -> Ridge:
    return Ridge.learn(inputs.workshop.scaled, inputs.workshop.seed)


def _own_forest_task(inputs: _Inputs, label: int) -> Any:
    workshop = inputs.workshop
    if (grown := workshop.own_forest((label,))) is None:
        return None
    span = workshop.indicators.of(label)
    table = grown.members @ workshop.marks[:, span]
    return span, grown.forest, table, grown.out_of_bag @ table


def _lasso_task(inputs: _Inputs, column: int) -> Any:
    workshop = inputs.workshop
    y = workshop.marks[:, [column]].toarray().ravel()
    weights, held_out = fit_lasso(inputs.design, y, workshop.seed)
    return sparse.csr_matrix(weights), held_out[workshop.ground.judged]


def _round_task(inputs: _Inputs, number: int) -> Any:
    workshop = inputs.workshop
    seed = [workshop.seed, 0, number]
    return grow_round(workshop.ground, workshop.codes, workshop.marks, _SHARED_FOREST, seed)
