"""Naive Bayes, with each combination as a class.

Sparse features are words that are present or not. On short texts that draws on the many rare words
that the lasso drops and a kernel hardly notices. The evidence is zero for a word that a class never
had, so the table is as sparse as the data. Dense features are normal, with a mean for each class.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import LEAST_ROWS, Matrix, Problem
from pgmx.algorithms.multilabel.scaling import product, with_values
from pgmx.data.rows.folds import assign_folds

_SMOOTHING = 0.3  # pseudo-counts for each feature, shared out by the features' frequencies
_N_FOLDS = 10  # with fewer, rare classes look weaker in validation than they will be


@stored_as("classifier naive bayes")
@dataclass(frozen=True, eq=False)
class NaiveBayes:
    gains: Matrix  # (features, classes)
    costs: np.ndarray  # what any present feature takes from each class

    def evidence(self, X: Matrix) -> np.ndarray:
        """(rows, classes): log-likelihood ratios, tempered since features repeat each other."""
        lengths = X.shape[1]
        if sparse.issparse(X):
            X, lengths = _presence(X), np.diff(X.indptr)[:, None]
        return (product(X, self.gains) - lengths * self.costs) / np.sqrt(lengths + 1)


class BayesFit:
    def __init__(self, X: Matrix, targets: sparse.csr_matrix, problem: Problem) -> None:
        if sparse.issparse(X):
            fit = partial(_multinomial, _presence(X).T.tocsr())
        else:
            fit = partial(_gaussian, X, X.mean(axis=0), X.var(axis=0))
        folds = assign_folds(problem.group_ids, _N_FOLDS)
        *self.without_fold, self.fitted = (
            fit(sparse.diags(problem.weights * (folds != fold)) @ targets)
            for fold in range(folds.max() + 2)
        )
        self.X, self.folds = X[problem.validation_rows], folds[problem.validation_rows]

    def held_out(self, places: np.ndarray) -> np.ndarray:
        """The evidence for these validation rows, from fits without their groups."""
        found, folds = np.empty((len(places), len(self.fitted.costs))), self.folds[places]
        for fold in np.unique(folds):
            found[folds == fold] = self.without_fold[fold].evidence(self.X[places[folds == fold]])
        return found


def _multinomial(by_feature: sparse.csr_matrix, weights: sparse.csr_matrix) -> NaiveBayes:
    """`weights` are (rows, classes)."""
    counts = by_feature @ weights
    (n_features, n_classes), gains = counts.shape, counts.copy()
    features = np.arange(n_features).repeat(np.diff(counts.indptr))
    frequencies = np.bincount(features, counts.data, n_features) + 1
    total = _SMOOTHING * n_features
    gains.data = np.log1p(counts.data / (total * frequencies / frequencies.sum())[features])
    return NaiveBayes(gains, np.log1p(np.bincount(counts.indices, counts.data, n_classes) / total))


def _gaussian(X: Matrix, means: Matrix, variances: Matrix, weights: Matrix) -> NaiveBayes:
    """A rare class keeps close to the means of all rows."""
    sizes = weights.T @ np.ones((len(X), 1))
    shifts = (weights.T @ X - sizes * means) / (sizes + LEAST_ROWS)
    gains = shifts / variances
    return NaiveBayes(gains.T, np.mean(gains * (means + shifts / 2), axis=1))


def _presence(X: sparse.csr_matrix) -> sparse.csr_matrix:
    """Ones where `X`, which stores no zero, has a value."""
    return with_values(X, np.ones(len(X.data)))
