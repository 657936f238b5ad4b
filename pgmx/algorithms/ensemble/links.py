"""Correct a label's logit by the residuals of other labels, for a chain or to fill in gaps."""

from typing import NamedTuple

import numpy as np

from pgmx._stored import stored_as
from pgmx.algorithms.ensemble.stacking import Prior, fit_logistic, sigmoid
from pgmx.algorithms.multilabel.dependence import pair_scores
from pgmx.algorithms.multilabel.indicators import Indicators

_MOST_PARENTS = 8  # of a link; more find weaker dependences, and fit more noise
# Of the indicator's own logit, a constant, the residual of the count, whether none is set, and
# each parent.
_PRIOR = Prior(np.r_[1, 0, 0, 0, [0] * _MOST_PARENTS], np.r_[20, 3, 10, 1, [1.5] * _MOST_PARENTS])


@stored_as("classifier link weights")
class LinkWeights(NamedTuple):
    """The link of one indicator."""

    parents: np.ndarray
    weights: np.ndarray


class Residuals:
    """What is known of some rows' one-hot columns, less its prediction. A gap has no residual."""

    def __init__(
        self, indicators: Indicators, codes: np.ndarray, logits: np.ndarray, weights: np.ndarray
    ) -> None:
        self.logits, self.known, self.sample_weight = logits, indicators.known(codes), weights
        self.truth, probabilities = indicators.one_hot(codes).toarray(), sigmoid(logits)
        self.scores = pair_scores(self.truth, probabilities * self.known)
        self.by_column = np.ascontiguousarray(((self.truth - probabilities) * self.known).T)
        expected = set_probabilities(indicators, probabilities)
        is_set = np.where(codes < 0, expected, codes > 0)
        self.by_label, self.is_unset = is_set - expected, (1 - is_set).clip(0)

    def fit_link(
        self, column: int, candidates: np.ndarray, count_residual: np.ndarray, none_set: np.ndarray
    ) -> tuple[LinkWeights, np.ndarray]:
        """The link from a mask of candidate parents, and the logit that it gives each row."""
        parents = np.flatnonzero(candidates)[_beyond_chance(self.scores[column, candidates])]
        own = self.logits[:, column], np.ones(len(none_set)), count_residual, none_set
        terms = np.vstack([*own, self.by_column[parents]])
        prior = Prior(*(part[: len(terms)] for part in _PRIOR))
        row_weights = self.sample_weight * self.known[:, column]
        weights = fit_logistic(terms, self.truth[:, column], row_weights, prior)
        return LinkWeights(parents, weights), weights @ terms


def dependent_pairs(
    indicators: Indicators, codes: np.ndarray, logits: np.ndarray
) -> tuple[tuple[int, int], ...]:
    """The few pairs of indicators whose errors go together more than any would by chance."""
    first, second = np.nonzero(indicators.labels[:, None] < indicators.labels)
    truth = indicators.one_hot(codes).toarray()
    scores = pair_scores(truth, sigmoid(logits) * indicators.known(codes))[first, second]
    best = _beyond_chance(scores)
    return tuple(zip(first[best].tolist(), second[best].tolist(), strict=True))


def _beyond_chance(scores: np.ndarray) -> np.ndarray:
    """The places of the few largest |z|, if they pass what the largest would be by chance."""
    best = np.argsort(-scores, kind="stable")[:_MOST_PARENTS]
    return best[scores[best] > np.sqrt(2 * np.log(max(len(scores), 1)))]


def set_probabilities(indicators: Indicators, probabilities: np.ndarray) -> np.ndarray:
    """(rows, labels): the probability of a state other than 0."""
    firsts = indicators.labels.searchsorted(np.arange(len(indicators.n_states)))
    return np.add.reduceat(probabilities * (indicators.states > 0), firsts, axis=1)


def expected_one_hot(
    indicators: Indicators, codes: np.ndarray, logits: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The one-hot columns, with each gap's probability given its logit and the known labels."""
    residuals = Residuals(indicators, codes, logits, weights)
    log_unset, expected = np.log(residuals.is_unset + 1e-12), residuals.truth.copy()
    count_residual, log_none = residuals.by_label.sum(axis=1), log_unset.sum(axis=1)
    for column in np.flatnonzero(~residuals.known.all(axis=0)).tolist():
        label, gaps = indicators.labels[column], ~residuals.known[:, column]
        others = (
            count_residual - residuals.by_label[:, label],
            np.exp(log_none - log_unset[:, label]),
        )
        corrected = residuals.fit_link(column, indicators.labels != label, *others)[1]
        expected[gaps, column] = sigmoid(corrected[gaps])
    return expected
