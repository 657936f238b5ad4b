"""Decisions for the micro- and macro-averaged F-measure, which are taken over many rows.

Over many rows, the best rule calls a label positive where its probability exceeds F / (1 + β²),
with F the best measure that can be reached. F is estimated
on held-out predictions: once for micro, and for each label for macro.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from pgmx._stored import stored_as

_FLOOR = 1e-6  # so that a few certainties do not decide the calibration
_INTERCEPT_SPREAD = 0.5  # of the prior: more lets a rare label chase its few positives
_MOST_CALIBRATED = 200_000  # cells


@stored_as("classifier thresholds")
class Thresholds(NamedTuple):
    slope: float  # Platt's calibration, since a user's estimator may have none
    intercept: np.ndarray  # one for each label, which class weights shift by its own amount
    cuts: np.ndarray
    scales: np.ndarray  # what a hit on each label is worth, where rules force a choice

    @classmethod
    def learn(
        cls, held_out: np.ndarray, truth: np.ndarray, weights: np.ndarray, beta: float, average: str
    ) -> "Thresholds":
        """All three arrays are (rows, labels). A label that a row does not know has weight 0."""
        slope, intercept = _calibration(held_out, truth, weights)
        calibrated = expit(slope * _logits(held_out) + intercept)
        cells = np.stack([calibrated, truth, weights])
        if average == "micro":
            cells = cells.reshape(3, -1, 1)
        order = np.argsort(-cells[:1], axis=1, kind="stable")
        calibrated, truth, weights = np.take_along_axis(cells, order, axis=1)
        # A rare label has too few positives to go by, so their probabilities count for half.
        hits = (weights * (truth + calibrated) / 2).cumsum(axis=0)
        sizes = beta**2 * hits[-1] + weights.cumsum(axis=0) + 1e-12
        best = (hits / sizes).argmax(axis=0), np.arange(hits.shape[1])
        return cls(slope, intercept, hits[best] / sizes[best], sizes[best].min() / sizes[best])

    def gains(self, probabilities: np.ndarray) -> np.ndarray:
        """(rows, labels): above zero where a label is worth predicting."""
        calibrated = expit(self.slope * _logits(probabilities) + self.intercept)
        return self.scales * (calibrated - self.cuts)


def _calibration(
    held_out: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    cells = np.flatnonzero(weights)
    cells = np.random.default_rng(0).permutation(cells)[:_MOST_CALIBRATED]
    n_labels = truth.shape[1]
    x, y, weights = (array.ravel()[cells] for array in (held_out, truth, weights))
    if y.min() == y.max():
        return 1.0, np.zeros(n_labels)
    one_hot = sparse.identity(n_labels, format="csr")[cells % n_labels]
    design = sparse.hstack([_logits(x)[:, None], _INTERCEPT_SPREAD * one_hot], format="csr")
    fitted = LogisticRegression(solver="newton-cg").fit(design, y, weights / weights.mean())
    slope, offsets = fitted.coef_[0, 0], _INTERCEPT_SPREAD * fitted.coef_[0, 1:]
    return float(slope), fitted.intercept_[0] + offsets


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_FLOOR, 1 - _FLOOR))
