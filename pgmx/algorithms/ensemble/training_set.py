"""The training data as the ensemble's members take it, and the members of one factor alone."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pgmx.algorithms.ensemble.forest import BinnedRows, ForestParams, GrownForest
from pgmx.algorithms.ensemble.kernel_ridge import Ridge
from pgmx.algorithms.ensemble.lasso import Design
from pgmx.algorithms.ensemble.relevance import feature_weights
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Factor, Matrix
from pgmx.algorithms.multilabel.scaling import column_sums

_OWN_FOREST = ForestParams(n_folds=3, n_rounds=8, tries=5, min_samples_split=5)
# Among more features than this, a small forest does not find a label's own rule.
_MOST_FEATURES_FOR_OWN = 500
# Of the labels' variance: few factors have so much, and one with more can use the shared kernel.
_OWN_RIDGE_SHARES = np.array([0.2, 0.8])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    codes: np.ndarray
    indicators: Indicators
    one_hot: sparse.csc_matrix
    scaled: Matrix
    design: Design
    binned: BinnedRows
    seed: int

    def own_ridge(self, factor: Factor) -> Ridge | None:
        """A kernel on the features that matter to these labels, where that is worth its time."""
        shares = column_sums(self.one_hot) / len(self.codes)
        variances, columns = shares * (1 - shares), self.indicators.columns(factor)
        least, most = _OWN_RIDGE_SHARES * variances.sum()
        if not least < variances[columns].sum() < most:
            return None
        weights = feature_weights(self.scaled, self.one_hot[:, columns], self.seed)
        return None if weights is None else Ridge.learn(self.scaled, self.seed, weights)

    def own_forest(self, factor: Factor) -> GrownForest | None:
        """A small forest for these labels alone, where that is worth its time."""
        if len(self.binned.bins) > _MOST_FEATURES_FOR_OWN:
            return None
        codes, one_hot = self.codes[:, factor], self.one_hot[:, self.indicators.columns(factor)]
        rounds = [
            self.binned.grow_round(codes, one_hot, _OWN_FOREST, [self.seed, 1, number, *factor])
            for number in range(_OWN_FOREST.n_rounds)
        ]
        return GrownForest.of([tree for trees in rounds for tree in trees], len(codes))
