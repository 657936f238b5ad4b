"""F-GFM: the label set with the best expected F-measure."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass

import numpy as np

from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.algorithms.multilabel.two_step import TwoStep
from pgmx.classifiers._base import FactorizedClassifier
from pgmx.data.columns import UNSEEN
from pgmx.data.features import Cells
from pgmx.data.positive_states import NEVER_POSITIVE
from pgmx.models._factorized_decisions import f_rule, positive_codes
from pgmx.models._training import Training


@dataclass(eq=False, repr=False)
class FGFMClassifier(FactorizedClassifier):
    """Predicts the label set with the best expected F-measure, taken row by row.

    A one-dimensional `y` without `positive_states` is an ordinary problem of classes, in which the
    best F-measure is that of the most probable class.

    Parameters
    ----------
    estimator, factorization
        As for `FLPClassifier`.
    beta : float, default 1.0
        How many times more recall counts than precision.
    positive_states : dict, optional
        The positive state of each label whose states are not 0/1, -1/+1 or booleans.
    two_step : bool, default False
        Decide from the thesis's estimate p(s|x) p(y_i|s, x), where s counts a factor's positives,
        rather than from the factor's distribution. Its default learner is logistic regression.
    distribution, significance_level, discrete, continuous, n_jobs, random_state, show_progress
        As for `FLPClassifier`.

    Attributes
    ----------
    factorization_, model_, classes_, n_features_in_, feature_names_in_
        As for `FLPClassifier`.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.3.

    Dembczyński, Waegeman, Cheng and Hüllermeier (2011). An Exact Algorithm for F-Measure
    Maximization. NIPS.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> Y = np.column_stack([X[:, 0] > 0, X[:, 1] > 0]).astype(int)
    >>> FGFMClassifier(show_progress=False).fit(X, Y).predict([[1.0, -1.0], [1.0, 1.0]])
    array([[1, 0],
           [1, 1]])
    """

    _: KW_ONLY
    beta: float = 1.0
    positive_states: Mapping[Hashable, Hashable] | None = None
    two_step: bool = False

    def _fit(self, training: Training) -> None:
        check_beta(self.beta)
        if not isinstance(self.two_step, bool | np.bool_):
            raise TypeError(f"two_step must be True or False, not {self.two_step!r}.")
        labels, positive, two_step = training.labels, None, None
        only_classes = len(labels.names) == 1 and labels.form != "frame"
        if not only_classes or self.positive_states is not None:
            positive = positive_codes(labels, self.positive_states)
        super()._fit(training)
        if self.two_step and positive is not None:
            partition = training.partition_of(self.factorization_)
            two_step = TwoStep.learn(training.problem, partition, positive, training.run)
        self._positive, self._two_step = positive, two_step

    def _shown_states(self) -> np.ndarray | None:
        return self._positive

    def _decide(self, cells: Cells) -> np.ndarray:
        if self._positive is None:
            return super()._decide(cells)
        rule = f_rule(self.model_._labels, self._positive, self.beta, self._two_step)
        return self.model_._decide(cells, rule)

    def _row_scores(self, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        if self._positive is None:
            return super()._row_scores(true, predicted)
        # Where training never showed the positive state, it is the one that was not seen.
        wanted = true == np.where(self._positive == NEVER_POSITIVE, UNSEEN, self._positive)
        chosen = predicted == self._positive
        sizes = self.beta**2 * wanted.sum(axis=1) + chosen.sum(axis=1)
        hits = (1 + self.beta**2) * (wanted & chosen).sum(axis=1)
        return np.divide(hits, sizes, out=np.ones(len(sizes)), where=sizes > 0)
