"""Multinomial naive Bayes on which features are present, with each combination as a class.

On short texts it draws on the many rare words that the lasso drops and a kernel hardly notices.
Its evidence is zero for a word that a class never had, so the table is as sparse as the data.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import Problem
from pgmx.algorithms.multilabel.scaling import product
from pgmx.data.rows.folds import assign_folds

_SMOOTHING = 0.3  # pseudo-counts for each feature, shared out by the features' frequencies
_N_FOLDS = 10  # with fewer, rare classes look weaker in validation than they will be


@stored_as("classifier naive bayes")
@dataclass(frozen=True, eq=False)
class NaiveBayes:
    gains: sparse.csr_matrix  # (features, classes)
    costs: np.ndarray  # what any present feature takes from each class

    @classmethod
    def of(cls, counts: sparse.csr_matrix) -> "NaiveBayes":
        """From the weight of each class's rows that have each feature."""
        (n_features, n_classes), gains = counts.shape, counts.copy()
        features = np.arange(n_features).repeat(np.diff(counts.indptr))
        frequencies = np.bincount(features, counts.data, n_features) + 1
        total = _SMOOTHING * n_features
        gains.data = np.log1p(counts.data / (total * frequencies / frequencies.sum())[features])
        return cls(gains, np.log1p(np.bincount(counts.indices, counts.data, n_classes) / total))

    def evidence(self, present: sparse.csr_matrix) -> np.ndarray:
        """(rows, classes): log-likelihood ratios, tempered since words repeat each other."""
        lengths = np.diff(present.indptr)[:, None]
        return (product(present, self.gains) - lengths * self.costs) / np.sqrt(lengths + 1)


class BayesFit:
    def __init__(self, X: sparse.csr_matrix, targets: sparse.csr_matrix, problem: Problem) -> None:
        folds, by_feature = assign_folds(problem.group_ids, _N_FOLDS), presence(X).T.tocsr()
        *self.without_fold, self.fitted = (
            NaiveBayes.of(by_feature @ (sparse.diags(problem.weights * (folds != fold)) @ targets))
            for fold in range(folds.max() + 2)
        )
        rows = problem.validation_rows
        self.present, self.folds = presence(X[rows]), folds[rows]

    def held_out(self, places: np.ndarray) -> np.ndarray:
        """The evidence for these validation rows, from fits without their groups."""
        found, folds = np.empty((len(places), len(self.fitted.costs))), self.folds[places]
        for fold in np.unique(folds):
            present = self.present[places[folds == fold]]
            found[folds == fold] = self.without_fold[fold].evidence(present)
        return found


def presence(X: sparse.csr_matrix) -> sparse.csr_matrix:
    """Ones where `X`, which stores no zero, has a value."""
    return sparse.csr_matrix((np.ones(X.nnz), X.indices, X.indptr), X.shape)
