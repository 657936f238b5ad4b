"""p(y|x) as a product of one learned distribution for each label factor."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pgmx._running import progress_bar
from pgmx._stored import Stored
from pgmx.algorithms.decision.rules import Modes
from pgmx.algorithms.multilabel.decisions import of_states
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.product import FittedProduct, Product
from pgmx.data.features import Cells, one_row
from pgmx.data.labels import check_label_cells
from pgmx.data.roles import check_count, draw_seed
from pgmx.models._factorized.decisions import (
    BATCH_ROWS,
    Decision,
    Loss,
    decision_rule,
    make_decider,
)
from pgmx.models._factorized.export import as_network
from pgmx.models._factorized.predictions import Predictions
from pgmx.models._factorized.training import (
    Training,
    as_factorization,
    check_same_rows,
    fit_product,
)
from pgmx.models.label_constraints import LabelConstraints

_MAX_LISTED = 100_000
_BATCH_CELLS = 1 << 24


@dataclass(eq=False, repr=False)
class FactorizedModel(Stored, BaseEstimator):
    """A conditional distribution p(y|x) with one term for each label factor.

    Parameters
    ----------
    factorization : LabelFactorization, or list of lists of label names
        Must name every label once. The labels of an array are its column numbers.
    estimator : scikit-learn classifier with ``predict_proba``, or "precomputed", optional
        Learns each factor, from a matrix of numbers. By default, an ensemble of forests, kernel
        ridge regression and sparse logistic regression. See `FLPClassifier`.
    distribution : {"auto", "powerset", "chain"}, default "auto"
        "powerset" gives each label combination a probability. "chain" models each label given
        those before it, and can predict unseen combinations. "auto" takes a chain for a factor
        in which most rows have a combination of their own.
    select_features : bool, default False
        Give each factor only the features that `factorization` lists for it.
    discrete, continuous : list of column names, optional
        Override the rule for what a column is.
    n_jobs : int, default -1
    random_state : int, default 0
        Also seeds an `estimator` whose own ``random_state`` is None.
    show_progress : bool, default True

    Attributes
    ----------
    factorization_ : LabelFactorization
    classes_ : list of arrays
        The states of each label.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> Y = np.column_stack([X[:, 0] > 0, X[:, 1] > 0]).astype(int)
    >>> model = FactorizedModel([[0], [1]], show_progress=False).fit(X, Y)
    >>> model.predict([[1.0, -1.0]], loss="hamming")
    array([[1, 0]])
    >>> [labels for labels, probability in model.top_k([[1.0, -1.0]], k=1)[0]]
    [{0: 1, 1: 0}]
    """

    factorization: Any
    estimator: Any = None
    _: KW_ONLY
    distribution: str = "auto"
    select_features: bool = False
    discrete: Collection[Hashable] | None = None
    continuous: Collection[Hashable] | None = None
    n_jobs: int | None = -1
    random_state: Any = 0
    show_progress: bool = True

    def fit(self, X: Any, Y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the distribution of each factor.

        Parameters
        ----------
        X, Y : DataFrame, array or sparse matrix
            Features and labels, matched row by row. A gap in `Y` means that the label is unknown.
        sample_weight, groups : array, optional
            As for `FLPClassifier.fit`.
        """
        return self._fit(Training.of(self, X, Y, sample_weight, groups))

    def predict(
        self,
        X: Any,
        loss: Loss = "subset",
        *,
        beta: float = 1.0,
        positive_states: Mapping[Hashable, Hashable] | None = None,
        n_samples: int = 1_000,
        constraints: LabelConstraints | None = None,
    ) -> Any:
        """The labels with the least expected loss, in the form that `Y` had.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        loss : {"subset", "hamming", "f", "jaccard"} or callable, default "subset"
            A callable takes one row's true and predicted labels, as arrays, and returns a number.
            It and "jaccard" are minimised over samples.
        beta : float, default 1.0
            For "f": how many times more recall counts than precision.
        positive_states : dict, optional
            For "f", "jaccard" and `constraints`: the positive state of labels other than 0/1,
            -1/+1 or booleans.
        n_samples : int, default 1000
            For "jaccard" and a callable.
        constraints : LabelConstraints, optional
            Choose among the label sets that obey these rules.
        """
        cells = self._cells(X)
        decider = make_decider(self._labels, positive_states, constraints, loss in ("f", "jaccard"))
        rule = decision_rule(loss, decider, self._labels, beta, n_samples, self._seed)
        return self._decode(self._decide(cells, rule), cells)

    def predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """Each label's marginal probabilities.

        If every label is binary, an array (rows, labels) for their second states. Otherwise, a
        list of one array (rows, states) for each label, in the order of `classes_`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        """
        return self._probabilities(self._cells(X))

    def top_k(self, X: Any, k: int = 5) -> list[list[tuple[dict[Hashable, Hashable], float]]]:
        """For each row, its most probable label sets as ``({label: state}, probability)``.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        k : int, default 5
            Fewer come back where fewer are possible.
        """
        cells = self._cells(X)
        _check_listed(k, "k")
        labels, n_labels = self._labels, len(self._labels.names)
        check_label_cells("Rows × k × labels", cells.shape[0], k, n_labels)

        def named(codes: list[int]) -> dict[Hashable, Hashable]:
            return {n: s[c] for n, s, c in zip(labels.names, labels.states, codes, strict=True)}

        found = self._map(cells, lambda product, _: product.decide(Modes(k)), 4 * k * n_labels)
        return [
            [(named(c), float(np.exp(s))) for c, s in zip(*row, strict=True) if s > -np.inf]
            for codes, scores in found
            for row in zip(codes.tolist(), scores, strict=True)
        ]

    def log_likelihood(self, X: Any, Y: Any) -> np.ndarray:
        """log p(y|x) for each row; minus infinity for a combination that a factor does not list.

        Labels that a row lacks are summed out.

        Parameters
        ----------
        X, Y : DataFrame, array or sparse matrix
        """
        cells = self._cells(X)
        codes = self._labels.encode(Y)
        check_same_rows(cells, codes)
        found = self._map(cells, lambda product, rows: product.log_probability(codes[rows]))
        return np.concatenate(found)

    def sample(self, X: Any, n_samples: int = 1, *, random_state: Any = 0) -> np.ndarray:
        """Draws from p(y|x), as an array (rows, samples, labels) of states.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        n_samples : int, default 1
        random_state : int, default 0
        """
        cells = self._cells(X)
        check_count(n_samples, "n_samples")
        rng, n_labels = np.random.default_rng(draw_seed(random_state)), len(self._labels.names)
        check_label_cells("Rows × n_samples × labels", cells.shape[0], n_samples, n_labels)

        def draw(product: Product, rows: slice) -> np.ndarray:
            return product.sample(rng.random((rows.stop - rows.start, n_samples, n_labels)))

        return self._labels.values(np.concatenate(self._map(cells, draw, n_samples * n_labels)))

    def to_pgmpy(self, x: Any, *, max_combinations: int = 1_000) -> DiscreteBayesianNetwork:
        """p(y|x) for one row, as a network in which labels are named by their names as text.

        Parameters
        ----------
        x : Series, dict, flat array, or table of one row
        max_combinations : int, default 1000
            A large chain exports this many of its most probable combinations, renormalised.
            Other factors are exported whole.
        """
        cells = self._cells(one_row(x))
        if cells.shape[0] != 1:
            raise ValueError(f"to_pgmpy takes one row, not {cells.shape[0]}.")
        _check_listed(max_combinations, "max_combinations")
        product = self._product.given(self._features.encode(cells))
        return as_network(product, self._labels, max_combinations)

    def _fit(self, training: Training) -> Self:
        factorization = as_factorization(self.factorization)
        self._product: FittedProduct = fit_product(training, factorization, self.select_features)
        self._features, self._labels = training.features, training.labels
        self._seed = training.problem.seed
        self.factorization_ = factorization
        self.classes_ = training.labels.classes
        return self

    def _cells(self, X: Any, owner: str = "FactorizedModel") -> Cells:
        if not hasattr(self, "classes_"):  # the check is slow beside one row's prediction
            check_is_fitted(self)
        return self._features.align(X, owner)

    def _marginals(self, cells: Cells) -> list[np.ndarray]:
        if isinstance(self._features, Predictions) and self._features.model is not None:
            return Indicators(self._labels.n_states).marginals(self._features.encode(cells))
        found = self._map(cells, lambda product, _: product.marginals())
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def _probabilities(
        self, cells: Cells, shown: np.ndarray | None = None
    ) -> np.ndarray | list[np.ndarray]:
        """For binary labels, of the states in `shown`. A state that a label lacks gets zero."""
        marginals = self._marginals(cells)
        if (self._labels.n_states > 2).any():
            return marginals
        shown = self._labels.second_states if shown is None else shown
        return of_states(marginals, shown)

    def _decide(self, cells: Cells, rule: Decision) -> np.ndarray:
        found = self._map(
            cells, lambda product, _: rule.decide(product), rule.cells_per_row, rule.most_rows
        )
        return np.concatenate(found)

    def _decode(self, codes: np.ndarray, cells: Cells) -> Any:
        return self._labels.decode(codes, cells.index if isinstance(cells, pd.DataFrame) else None)

    def _map(
        self,
        cells: Cells,
        function: Callable[[Product, slice], Any],
        cells_per_row: int = 0,
        most_rows: int = BATCH_ROWS,
    ) -> list[Any]:
        """`function(distribution, rows)` for batches of rows small enough to bound the memory."""
        matrix, n_rows = self._features.encode(cells), cells.shape[0]
        size = min(1 + _BATCH_CELLS // (self._product.cells_per_row + cells_per_row), most_rows)
        if n_rows <= size:
            return [function(self._product.given(matrix), slice(0, n_rows))]
        results = []
        with progress_bar(n_rows, "Predicting", self.show_progress) as bar:
            for start in range(0, n_rows, size):
                rows = slice(start, min(start + size, n_rows))
                results.append(function(self._product.given(matrix[rows]), rows))
                bar.update(rows.stop - start)
        return results


def _check_listed(count: int, name: str) -> None:
    check_count(count, name)
    if count > _MAX_LISTED:
        raise ValueError(f"{name} is {count:,}, past the limit of {_MAX_LISTED:,}.")
