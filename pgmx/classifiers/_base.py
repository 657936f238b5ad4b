"""What the two classifiers share: everything but the decision."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pgmx._stored import Stored
from pgmx.algorithms.decision.decider import Decided, Decider
from pgmx.classifiers._factorizing import factorize
from pgmx.data.cells.columns import MISSING
from pgmx.data.supervised.labels import Labels
from pgmx.data.supervised.sample_weights import read_weights
from pgmx.models._decisions import make_decider, make_decision
from pgmx.models._factorized.training import Training
from pgmx.models._factorized_model import FactorizedModel, Rows
from pgmx.models.label_constraints import LabelConstraints


@dataclass(eq=False, repr=False)
class FactorizedClassifier(Stored, ClassifierMixin, BaseEstimator):
    estimator: Any = None
    factorization: Any = "auto"
    _: KW_ONLY
    constraints: LabelConstraints | None = None
    positive_states: Mapping[Hashable, Hashable] | None = None
    distribution: str = "auto"
    significance_level: float = 0.01
    discrete: Collection[Hashable] | None = None
    continuous: Collection[Hashable] | None = None
    n_jobs: int | None = -1
    random_state: Any = 0
    show_progress: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Split the labels into factors, and learn the distribution of each.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Features. Text, categories and missing cells are welcome.
        y : DataFrame, array or sparse matrix
            One column for each label, matched with `X` row by row. A gap means unknown.
        sample_weight : array, optional
            A row of weight zero has no effect. For the default learner, only the ratios matter.
        groups : array, optional
            Rows that share a value, such as one patient's, are held out together in validation.
        """
        self._fit(Training(self, X, y, sample_weight, groups))
        return self

    def predict_proba(self, X: Any, *, known: Any = None) -> np.ndarray | list[np.ndarray]:
        """Each label's marginal probabilities.

        If every label is binary, an array (rows, labels) for their second or positive states.
        Otherwise, a list of one array (rows, states) for each label, in the order of `classes_`.
        After a one-dimensional `y`, an array (rows, states).

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        known : DataFrame, array or dict, optional
            As for `predict`.
        """
        rows = self._rows(X, known)
        if self.model_._labels.is_flat:
            return self.model_._probabilities(rows, None)[0]
        return self.model_._probabilities(rows, self._shown_states())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """What the classifier maximises: exact matches, or the F-measure. Gaps do not count.

        Parameters
        ----------
        X, y : DataFrame, array or sparse matrix
        sample_weight : array, optional
        """
        rows = self._rows(X)
        true = self.model_._labels.encode(y, rows.cells)
        weights = read_weights(sample_weight, rows.cells)
        weights = (true != MISSING).any(axis=1) * (1.0 if weights is None else weights)
        if not weights.any():
            raise ValueError("No row of y with a weight has a known label.")
        predicted = np.where(true == MISSING, MISSING, self._decide(rows).codes)
        return self._score(true, predicted, weights)

    def predict(self, X: Any, *, known: Any = None) -> Any:
        """The best labels for each row, with the names, values and type of table that `y` had.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        known : DataFrame, array or dict, optional
            Labels that are already known: shaped like `y`, with gaps for the others. They come back
            as they are, and the rest are the best given them. A dict holds for every row.
        """
        rows = self._rows(X, known)
        return self.model_._decode(self._decide(rows), rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, training: Training) -> None:
        training.labels.shown_states(self.positive_states)
        if linear := self._decider(training.labels).constraints:
            linear.check()
        if self.constraints:
            self.constraints._point_out_impossible_labels()
        model = FactorizedModel(factorize(self, training))
        shared = (vars(model).keys() & vars(self).keys()) - {"factorization"}
        self.model_ = model.set_params(**{n: getattr(self, n) for n in shared})._fit(training)
        self.factorization_ = model.factorization = model.factorization_
        classes, names = self.model_.classes_, training.features.names
        # scikit-learn takes a list here to mean that probabilities come as a list too.
        alike = all(len(states) == 2 and states.dtype == classes[0].dtype for states in classes)
        self.classes_ = (
            classes[0] if training.labels.is_flat else np.array(classes) if alike else classes
        )
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.asarray(names, dtype=object)

    def _rows(self, X: Any, known: Any = None) -> Rows:
        if not hasattr(self, "model_"):  # the check is slow beside one row's prediction
            check_is_fitted(self)
        # `set_params` after fitting should still be able to silence the bars.
        self.model_.show_progress = self.show_progress
        return self.model_._rows(X, known, type(self).__name__)

    def _shown_states(self) -> np.ndarray:
        return self.model_._labels.shown_states(self.positive_states)

    def _decider(self, labels: Labels, needs_positives: bool = False) -> Decider:
        return make_decider(labels.by_name, self.positive_states, self.constraints, needs_positives)

    def _decide(self, rows: Rows) -> Decided:
        states = self.model_._labels.by_name
        decision = make_decision(states, "subset", self.positive_states, self.constraints)
        return self.model_._decide(rows, decision)

    def _score(self, true: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average((true == predicted).all(axis=1), weights=weights))
