"""Which features should count in the distance between rows, for some of the labels.

Features that say nothing of a factor only blur its kernel. So each is weighed by how far its
correlations with the factor's labels exceed chance.
"""

import numpy as np
from scipy import sparse

from pgmx.algorithms.multilabel.protocols import Matrix
from pgmx.algorithms.multilabel.scaling import column_sums, column_variances, squared

_LEAST_SCORE = 2  # a mean of squared z-scores, which is 1 by chance
_MOST_KEPT = 0.8  # of the variance; with more, a second kernel is not worth its time
_MOST_BY_CHANCE = 0.15  # of the weight; more would flatter the held-out predictions


def feature_weights(X: Matrix, one_hot: sparse.csc_matrix, seed: int) -> np.ndarray | None:
    """Weights between 0 and 1 for the labels that `one_hot` (rows, indicators) describes.

    None if they would drop little. Also None if shuffled labels earn much weight too: the weights
    have seen every row, and would then flatter leave-one-out predictions.
    """
    means, variances = column_sums(X) / X.shape[0], column_variances(X)
    shuffled = one_hot[np.random.default_rng(seed).permutation(X.shape[0])]
    weights, by_chance = (_weights(X, means, variances, m) for m in (one_hot, shuffled))
    drops_much = variances[weights > 0].sum() < _MOST_KEPT * variances.sum()
    is_sound = by_chance @ variances < _MOST_BY_CHANCE * (weights @ variances)
    return weights if drops_much and is_sound else None


def _weights(
    X: Matrix, means: np.ndarray, variances: np.ndarray, one_hot: sparse.csc_matrix
) -> np.ndarray:
    totals, products = column_sums(one_hot), one_hot.T @ X
    # The sum over indicators of squared covariances, expanded so that a sparse product stays so.
    squares = column_sums(squared(products))
    squares += means * (means * (totals @ totals) - 2 * (totals @ products))
    expected = variances * (totals @ (1 - totals / X.shape[0]))
    scores = np.divide(squares, expected, out=np.zeros(len(means)), where=expected > 0)
    return 1 - _LEAST_SCORE / np.maximum(scores, _LEAST_SCORE)
