"""p(y|x) for one yes-or-no target, fitted to leave as little of x in the residuals as it can.

A logistic regression starts from the principal components of the features. While a score test finds
a pattern in its residuals, it gains terms for that pattern, as in MARS (Friedman 1991): a spline of
one feature, the leaves of a small tree, or a surface over two features.

The fit sees all rows and no other label. Labels that are independent given x then have independent
residuals (Shah and Peters 2020), so no folds are drawn and nothing depends on a seed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit, ndtri
from sklearn.tree import DecisionTreeRegressor

from pgmx.algorithms.multilabel.protocols import LEAST_ROWS
from pgmx.algorithms.multilabel.scaling import MOST_PAIRED, dense, fullest_columns
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.logit import MultinomialLikelihood
from pgmx.algorithms.residuals.regressors import Regressors, quantiles

_LEVEL = 0.01  # of each search for a term, corrected for the number of its candidates
_MOST_TERMS = 20  # each costs a refit
# The prior on what all components add together. More fits strong features better, and also fits
# away the few errors of a nearly separable label, which are what a test has to go on.
_LOGIT_VARIANCE = 6
_TERM_PENALTY = 0.1  # weak, since shrinkage leaves the same error in labels that are alike
# The sizes of terms. Larger ones follow finer shapes, and take more of the rows' freedom.
_SURFACE_KNOTS, _MOST_STATES, _MOST_LEAVES = 5, 100, 16
_SPLIT_CHI_SQUARE = 20  # what a split must gain, as the best of thousands
_TOLERANCE = 0.05  # nats that a fit may leave; a test feels only whole ones


class Fit(NamedTuple):
    probabilities: Floats
    leverages: Floats
    features: list[int]
    """Those of `boundary`, and those that have terms of their own."""
    unfitted: Floats
    """The share of each leading component that the penalty leaves in the residuals."""
    remainders: Floats
    """What least squares on the terms of single features leaves: the weak effects, and noise."""


def fit_target(regressors: Regressors, y: Floats, boundary: Sequence[int]) -> Fit:
    """`boundary` lists features known to matter, among which steps are also sought."""
    n_cases = int(min(y.sum(), len(y) - y.sum()))
    design = np.c_[np.ones(len(y)), regressors.components[:, :n_cases]]
    penalties = np.full(design.shape[1], design[:, 1:].var(axis=0).sum() / _LOGIT_VARIANCE)
    penalties[0] = 1e-3
    weights = np.zeros(len(penalties))
    weights[0] = np.log((y.sum() + 0.5) / (len(y) - y.sum() + 0.5))
    n_linear = design.shape[1]
    search = _TermSearch(regressors, boundary, thorough=n_linear > 1 and n_cases >= LEAST_ROWS)
    likelihood = MultinomialLikelihood(y.astype(np.intp), 2, np.ones(len(y)))
    for n_terms in range(_MOST_TERMS + 1):
        weights, _, information = likelihood.maximum(design.T, weights, penalties, _TOLERANCE)
        root = linalg.cholesky(information + np.diag(penalties), lower=True)
        logits = design @ weights
        p = expit(logits)
        whitened = linalg.solve_triangular(root, design.T, lower=True, check_finite=False)
        spreads = np.einsum("kr,kr->r", whitened, whitened)
        leverages = np.minimum(p * (1 - p) * spreads, 0.9)
        held_out = logits - spreads * (y - p) / (1 - leverages)  # one Newton step without the row
        if n_terms == _MOST_TERMS or (term := search.next_term(y, p, held_out)) is None:
            break
        design = np.hstack([design, term])
        penalties = np.r_[penalties, np.full(term.shape[1], _TERM_PENALTY)]
        weights = np.r_[weights, np.zeros(term.shape[1])]
    information = p * (1 - p) @ design[:, 1:n_linear] ** 2
    unfitted = penalties[1:n_linear] / (penalties[1:n_linear] + information)
    strong = np.column_stack([design[:, 0], *search.singles.values()])
    remainders = y - strong @ np.linalg.lstsq(strong.T @ strong, strong.T @ y, rcond=None)[0]
    return Fit(p, leverages, sorted(search.features), unfitted, remainders)


class _TermSearch:
    """Remembers the terms that it has given, so that none comes twice."""

    def __init__(self, regressors: Regressors, boundary: Sequence[int], thorough: bool):
        self.features = set(boundary)
        self._regressors, self._thorough = regressors, thorough
        self.singles: dict[int, Floats] = {}
        self._pairs: list[tuple[int, int]] = []

    def next_term(self, y: Floats, p: Floats, held_out: Floats) -> Floats | None:
        """Columns that explain some of y - p, or None."""
        term = self._single(y, p) if self._regressors.components.size else None
        if term is not None or not self._thorough:
            return term
        return self._pair(y, p) if (term := self._tree(y, p, held_out)) is None else term

    def _single(self, y: Floats, p: Floats) -> Floats | None:
        residuals, variances = (y - p)[:, None], (p * (1 - p))[:, None]
        log_p = self._regressors.groups.log_p_of_equal_means(residuals, residuals**2, variances)
        log_p[list(self.singles)] = 0
        if log_p[best := int(log_p.argmin())] > np.log(_LEVEL / len(log_p)):
            return None
        self.features.add(best)
        is_number = best in self._regressors.table.numbers
        self.singles[best] = self._spline(best) if is_number else self._states(best)
        return self.singles[best]

    def _tree(self, y: Floats, p: Floats, held_out: Floats) -> Floats | None:
        """The fit so far is an input too, which corrects the logistic link.

        It is each row's logit without that row: a split on the fitted one would learn y by heart.
        """
        matrix, owners = self._regressors.matrix, self._regressors.owners
        chosen = np.flatnonzero(np.isin(owners, list(self.features)))[:_MOST_STATES]
        inputs, variances = np.c_[dense(matrix[:, chosen]), held_out], p * (1 - p) + 0.01
        tree = DecisionTreeRegressor(
            max_leaf_nodes=_MOST_LEAVES,
            min_samples_leaf=LEAST_ROWS,
            min_impurity_decrease=_SPLIT_CHI_SQUARE / variances.sum(),
            random_state=0,  # only breaks ties
        )
        leaves = tree.fit(inputs, (y - p) / variances, variances).apply(inputs)
        return (leaves[:, None] == np.unique(leaves)) * 1.0 if leaves.any() else None

    def _pair(self, y: Floats, p: Floats) -> Floats | None:
        matrix, owners = self._regressors.matrix, self._regressors.owners
        chosen = fullest_columns(matrix, MOST_PAIRED)
        columns = dense(matrix[:, chosen]).astype(np.float32)
        centred, residuals = columns - columns.mean(axis=0), (y - p).astype(np.float32)[:, None]
        spread = centred**2 * np.sqrt((residuals**2 + (p * (1 - p))[:, None]) / 2, dtype=np.float32)
        scores = np.abs(centred.T @ (centred * residuals)) / np.sqrt(spread.T @ spread + 1e-9)
        scores[np.tril_indices_from(scores)] = 0
        for pair in self._pairs:
            scores[pair] = 0
        first, second = divmod(int(scores.argmax()), len(scores))
        if scores[first, second] <= -ndtri(_LEVEL / scores.size):
            return None
        self._pairs.append((first, second))
        self.features.update(owners[chosen[[first, second]]].tolist())
        left, right = (_linear_spline(columns[:, j], _SURFACE_KNOTS) for j in (first, second))
        return (left[:, :, None] * right[:, None]).reshape(len(y), -1)

    def _spline(self, feature: int) -> Floats:
        values = self._regressors.filled(feature)
        n_knots = 2 + round(len(values) ** (1 / 3) / 2)
        return np.c_[_linear_spline(values, n_knots), ~self._regressors.table.known[feature]]

    def _states(self, feature: int) -> Floats:
        codes = self._regressors.table.codes[feature]
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_STATES]
        return (codes[:, None] == commonest) * 1.0


def _linear_spline(values: np.ndarray, n_knots: int) -> Floats:
    """(rows, knots): hat functions with knots at the quantiles."""
    knots = np.union1d(values.min(), quantiles(values, n_knots - 1))
    return np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))])
