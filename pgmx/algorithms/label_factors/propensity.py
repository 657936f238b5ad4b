"""Propensity scores: p(y|x) for one label, standing in for all of x in a test.

A label is independent of the features given its propensity score, so the score is a Markov blanket
in one dimension. It must come from rows that the classifier has not seen: a score that has learned
the label by heart explains away every dependence.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from pgmx.algorithms.independence.strata import strata
from pgmx.data.dataset import Dataset

# A label with many states has a score in many dimensions. Only the most variable ones are cut.
_MOST_DIMENSIONS = 3


class PropensityModel(NamedTuple):
    """What the labels' tasks share."""

    estimator: Any
    features: Any
    labels: Dataset
    n_folds: int
    n_bins: int
    seed: int


def binned_propensity(model: PropensityModel, position: int) -> NDArray[np.intp]:
    """Each row's stratum for one label."""
    return quantile_strata(out_of_fold_scores(model, position), model.n_bins)


def out_of_fold_scores(model: PropensityModel, position: int) -> NDArray[np.float64]:
    """(rows, states that occur) probabilities, each from a fit that did not see its row."""
    states, label = np.unique(model.labels.codes[position], return_inverse=True)
    folds = model.labels.folds(
        model.n_folds, np.random.default_rng(model.seed + position), position
    )
    scores = np.zeros((len(label), len(states)))
    for held_out in folds:
        training = np.delete(np.arange(len(label)), held_out)
        seen = np.unique(label[training])
        if len(seen) < 2 or model.features.shape[1] == 0:
            scores[held_out] = np.bincount(label) / len(label)
        else:
            fitted = clone(model.estimator).fit(model.features[training], label[training])
            scores[np.ix_(held_out, seen)] = fitted.predict_proba(model.features[held_out])
    return scores


def quantile_strata(scores: NDArray[np.float64], n_bins: int) -> NDArray[np.intp]:
    """Cut rows into about `n_bins` strata of similar scores."""
    # The probabilities sum to one, so the last of them says nothing more.
    n_dimensions = min(scores.shape[1] - 1, _MOST_DIMENSIONS)
    bins = np.zeros((n_dimensions, len(scores)), dtype=np.int64)
    bins_each = max(2, round(n_bins ** (1 / max(n_dimensions, 1))))
    for own, state in zip(bins, np.argsort(-scores.var(axis=0), kind="stable"), strict=False):
        edges = np.quantile(scores[:, state], np.arange(1, bins_each) / bins_each)
        # Counting from both sides gives rows that tie with an edge a stratum of their own.
        own += edges.searchsorted(scores[:, state]) + edges.searchsorted(scores[:, state], "right")
    return strata(bins)
