"""The training data as the ensemble's members take it, and the members of one factor alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pgmx.algorithms.decision.combinations import distinct_rows
from pgmx.algorithms.ensemble.forest import BinnedRows, ForestParams, GrownForest
from pgmx.algorithms.ensemble.kernel_ridge import Ridge, RidgeParams
from pgmx.algorithms.ensemble.lasso import Design
from pgmx.algorithms.ensemble.ridge_tuning import feature_weights
from pgmx.algorithms.multilabel.gaps import likeliest_states
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Factor, Matrix, Problem
from pgmx.algorithms.multilabel.scaling import column_sums, dense

# Fewer trees than the shared forest, with more tries: it looks for one rule.
_OWN_FOREST = ForestParams(n_folds=3, n_rounds=8, tries=5, min_samples_split=5)
# Among more features than this, a small forest does not find a label's own rule.
_MOST_FEATURES_FOR_OWN = 500
# Of the labels' variance, in a factor with its own kernel and outside it: few factors have so much.
_LEAST_SHARE_FOR_OWN = 0.2
_NEGLIGIBLE = 0.002  # smaller probabilities would fill the tables of leaves to no purpose


@dataclass(frozen=True, eq=False)
class TrainingSet:
    problem: Problem
    codes: np.ndarray  # with each gap's likeliest state
    indicators: Indicators
    one_hot: sparse.csr_matrix  # with each gap's probabilities
    scaled: Matrix
    design: Design
    binned: BinnedRows

    @cached_property
    def classes(self) -> np.ndarray:
        return distinct_rows(self.codes)[1]

    def with_targets(self, expected: np.ndarray) -> "TrainingSet":
        """With the gaps filled from the one-hot columns' expected values."""
        marginals = self.indicators.marginals(expected)
        one_hot = sparse.csr_matrix(np.where(expected < _NEGLIGIBLE, 0, expected))
        return replace(self, codes=likeliest_states(self.problem.codes, marginals), one_hot=one_hot)

    def totals(self, targets: Matrix, places: np.ndarray | slice) -> np.ndarray:
        """For these validation rows, the weighted sums of the targets outside each row's group."""
        groups, weights = self.problem.group_ids, self.problem.weights
        by_group = sparse.csr_matrix((weights, (groups, np.arange(len(groups)))))
        own = dense(by_group[groups[self.problem.validation_rows[places]]] @ targets)
        return np.maximum(targets.T @ weights - own, 0)

    def own_ridge(self, factor: Factor, params: RidgeParams) -> Ridge | None:
        """A kernel on the features that matter to these labels, where that is worth its time."""
        shares = column_sums(self.one_hot) / len(self.codes)
        variances, columns = shares * (1 - shares), self.indicators.columns(factor)
        own = variances[columns].sum()
        if min(own, variances.sum() - own) <= _LEAST_SHARE_FOR_OWN * variances.sum():
            return None
        weights = feature_weights(self.scaled, self.one_hot[:, columns], self.problem.seed)
        return None if weights is None else Ridge(self.scaled, self.problem, params, weights)

    def own_forest(self, factor: Factor) -> GrownForest | None:
        """A small forest for these labels alone, where that is worth its time."""
        if len(self.binned.bins) > _MOST_FEATURES_FOR_OWN:
            return None
        classes = distinct_rows(self.codes[:, factor])[1]
        one_hot = self.one_hot[:, self.indicators.columns(factor)]
        seeds = ([self.problem.seed, 1, number, *factor] for number in range(_OWN_FOREST.n_rounds))
        rounds = [self.binned.grow_round(classes, one_hot, _OWN_FOREST, seed) for seed in seeds]
        return GrownForest(rounds, self.problem.weights)
