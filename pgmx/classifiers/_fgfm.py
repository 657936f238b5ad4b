"""F-GFM: the label set with the best expected F-measure."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from sklearn.metrics import fbeta_score

from pgmx.algorithms.decision.decider import Decided, Decider, of_states
from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.algorithms.decision.thresholds import Thresholds
from pgmx.algorithms.multilabel.protocols import Partition
from pgmx.algorithms.multilabel.selection import held_out_marginals
from pgmx.algorithms.multilabel.two_step import TwoStep
from pgmx.classifiers._base import FactorizedClassifier
from pgmx.data.arguments import check_choice
from pgmx.data.cells.columns import MISSING, UNSEEN
from pgmx.data.supervised.positive_states import NEVER_POSITIVE
from pgmx.models._decisions import Decision
from pgmx.models._factorized.training import Training
from pgmx.models._factorized_model import Rows


@dataclass(eq=False, repr=False)
class FGFMClassifier(FactorizedClassifier):
    """Predicts the label set with the best expected F-measure.

    A one-dimensional `y` without `positive_states` is an ordinary problem of classes, in which the
    best F-measure is that of the most probable class.

    Parameters
    ----------
    estimator, factorization
        As for `FLPClassifier`.
    beta : float, default 1.0
        How many times more recall counts than precision.
    average : {"samples", "micro", "macro"}, default "samples"
        The F-measure to maximise: the mean over rows, that of all cells pooled, or the mean over
        labels. The last two use thresholds learned in `fit`. In every case, a row's prediction
        does not depend on the other rows passed with it.
    two_step : bool, default False
        Decide from the thesis's estimate p(s|x) p(y_i|s, x), where s counts a factor's positives,
        rather than from the factor's distribution. Its default learner is logistic regression.
    constraints, positive_states, distribution, significance_level
        As for `FLPClassifier`.
    discrete, continuous, n_jobs, random_state, show_progress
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
    average: str = "samples"
    two_step: bool = False

    def _fit(self, training: Training) -> None:
        check_beta(self.beta)
        check_choice(self.average, "average", ("samples", "micro", "macro"))
        if not isinstance(self.two_step, bool | np.bool_):
            raise TypeError(f"two_step must be True or False, not {self.two_step!r}.")
        if self.two_step and self.average != "samples":
            raise ValueError('two_step=True is for average="samples" only.')
        labels, positive = training.labels, None
        only_classes = len(labels.names) == 1 and labels.form != "frame"
        if not only_classes or self.positive_states is not None:
            positive = self._decider(labels, needs_positives=True).positive
        elif self.average == "macro":
            raise ValueError(
                'average="macro" needs a column for each label, or positive_states. '
                "sklearn.preprocessing.LabelBinarizer turns classes into such columns."
            )
        super()._fit(training)
        self._positive = positive
        self._two_step: TwoStep | None = None
        self._thresholds: dict[tuple[str, float], Thresholds] = {}
        partition = self.model_._product.partition
        if positive is not None and self.two_step:
            self._two_step = TwoStep.learn(training.problem, partition, positive, training.run)
        if positive is not None and self.average != "samples":
            learn = partial(Thresholds.learn, *_held_out(training, partition, positive), self.beta)
            self._thresholds = {(each, self.beta): learn(each) for each in ("micro", "macro")}

    def _shown_states(self) -> np.ndarray:
        return super()._shown_states() if self._positive is None else self._positive

    def _decide(self, rows: Rows) -> Decided:
        if self._positive is None:
            return super()._decide(rows)
        check_beta(self.beta)
        labels, two_step = self.model_._labels, self._two_step
        decider = Decider(labels.n_states, self._positive)
        if self.constraints is not None:
            decider = self._decider(labels, needs_positives=True)
        if self.average == "samples":
            best_f = Decision(
                decider, partial(decider.best_f, beta=self.beta), len(labels.names) ** 2
            )
            given = partial(two_step.replacing, self.model_._product) if two_step else None
            return self.model_._decide(rows, best_f, given)
        if not (thresholds := self._thresholds.get((self.average, self.beta))):
            raise ValueError(
                "average or beta has changed since the thresholds were learned: fit again."
            )
        above = partial(decider.above, thresholds=thresholds)
        return self.model_._decide(rows, Decision(decider, above))

    def _score(self, true: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
        if self._positive is None:
            return super()._score(true, predicted, weights)
        # Where training never showed the positive state, it is the one that was not seen.
        wanted = true == np.where(self._positive == NEVER_POSITIVE, UNSEEN, self._positive)
        chosen = (predicted == self._positive) & (true != MISSING)
        # Each column twice changes no average, and keeps one label from passing for two classes.
        options = {"beta": self.beta, "average": self.average, "zero_division": 1}
        return fbeta_score(np.tile(wanted, 2), np.tile(chosen, 2), sample_weight=weights, **options)


def _held_out(
    training: Training, partition: Partition, positive: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(validation rows, labels): the probability of a positive, the truth, and its weight."""
    problem, rows = training.problem, training.problem.validation_rows
    found = training.run(
        held_out_marginals, training.learner, partition, description="Tuning thresholds"
    )
    marginals = [marginal for of_factor in found for marginal in of_factor]
    in_order = [marginals[place] for place in np.argsort(np.concatenate(partition))]
    codes = problem.codes[rows]
    weights = problem.weights[rows, None] * (codes != MISSING)
    return of_states(in_order, positive), (codes == positive) & (codes != MISSING), weights
