"""p(y|x) as a product of one learned distribution for each label factor."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pgmx._memory import block_size
from pgmx._running import progress_bar
from pgmx._stored import Stored
from pgmx.algorithms.decision.combinations import UNKNOWN
from pgmx.algorithms.decision.decider import Decided, of_states
from pgmx.algorithms.decision.distributions import Powerset
from pgmx.algorithms.decision.product import Product
from pgmx.algorithms.decision.rules import Modes
from pgmx.algorithms.ensemble.ridge_tuning import MOST_LANDMARKS
from pgmx.algorithms.multilabel.indicators import Indicators
from pgmx.algorithms.multilabel.protocols import Matrix
from pgmx.data.arguments import check_count, draw_seed
from pgmx.data.frames import one_row
from pgmx.data.supervised.label_frames import check_label_cells
from pgmx.data.supervised.matrices import Cells
from pgmx.models._accuracy import marked
from pgmx.models._decisions import Decision, Loss, make_decision
from pgmx.models._factorized.export import as_network
from pgmx.models._factorized.predictions import Predictions
from pgmx.models._factorized.training import Training
from pgmx.models.label_constraints import LabelConstraints
from pgmx.models.label_factorization import LabelFactorization

_MAX_LISTED = 100_000  # each is a dict, or a column of a table


class Rows(NamedTuple):
    """The rows that a question is about."""

    cells: Cells
    known: np.ndarray | None  # codes (rows, labels); None if no row knows a label

    @property
    def n_rows(self) -> int:
        return self.cells.shape[0]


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
        "powerset" gives a probability to each label combination that training had, and spreads a
        share over all others. "chain" models each label given those before it. "auto" takes a
        chain for a factor in which most rows have a combination of their own.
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
        return self._fit(Training(self, X, Y, sample_weight, groups))

    def predict(
        self,
        X: Any,
        loss: Loss = "subset",
        *,
        beta: float = 1.0,
        positive_states: Mapping[Hashable, Hashable] | None = None,
        n_samples: int = 1_000,
        constraints: LabelConstraints | None = None,
        known: Any = None,
    ) -> Any:
        """The labels with the least expected loss, in the form that `Y` had.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        loss : {"subset", "hamming", "f", "jaccard"} or callable, default "subset"
            A callable takes one row's true and predicted labels, as arrays, and returns a number.
            It and "jaccard" are summed over up to 256 label sets, and past that over samples.
        beta : float, default 1.0
            For "f": how many times more recall counts than precision.
        positive_states : dict, optional
            For "f", "jaccard" and `constraints`: the positive state of labels other than 0/1,
            -1/+1 or booleans.
        n_samples : int, default 1000
            For "jaccard" and a callable.
        constraints : LabelConstraints, optional
            Choose among the label sets that obey these rules.
        known : DataFrame, array or dict, optional
            Labels that are already known: shaped like `Y`, with gaps for the others.
        """
        rows, labels = self._rows(X, known), self._labels
        sampling: Any = {"n_samples": n_samples, "seed": self._seed, "values": labels.values}
        decision = make_decision(
            labels.by_name, loss, positive_states, constraints, beta=beta, **sampling
        )
        return self._decode(self._decide(rows, decision), rows)

    def predict_proba(self, X: Any, *, known: Any = None) -> np.ndarray | list[np.ndarray]:
        """Each label's marginal probabilities.

        If every label is binary, an array (rows, labels) for their second states. Otherwise, a
        list of one array (rows, states) for each label, in the order of `classes_`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        known : DataFrame, array or dict, optional
            As for `predict`.
        """
        return self._probabilities(self._rows(X, known), self._labels.second_states)

    def top_k(
        self, X: Any, k: int = 5, *, known: Any = None
    ) -> list[list[tuple[dict[Hashable, Hashable], float]]]:
        """For each row, its most probable label sets as ``({label: state}, probability)``.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        k : int, default 5
            Fewer come back where fewer are possible.
        known : DataFrame, array or dict, optional
            As for `predict`.
        """
        rows = self._rows(X, known)
        _check_listed(k, "k")
        labels, n_labels = self._labels, len(self._labels.names)
        check_label_cells("Rows × k × labels", rows.n_rows, k, n_labels)

        def named(codes: list[int]) -> dict[Hashable, Hashable]:
            return {n: s[c] for n, s, c in zip(labels.names, labels.states, codes, strict=True)}

        found, is_exact = self._map(
            rows, lambda p, _: (p.decide(Modes(k)), p.is_exact), k * n_labels
        )
        rankings = [
            [(named(c), float(np.exp(s))) for c, s in zip(*row, strict=True) if s > -np.inf]
            for codes, scores in found
            for row in zip(codes.tolist(), scores, strict=True)
        ]
        return marked([marked(ranking, is_exact) for ranking in rankings], is_exact)

    def log_likelihood(self, X: Any, Y: Any, *, known: Any = None) -> np.ndarray:
        """log p(y|x) for each row. Labels that a row lacks are summed out.

        Parameters
        ----------
        X, Y : DataFrame, array or sparse matrix
        known : DataFrame, array or dict, optional
            As for `predict`. The result is then that of the other labels, given these.
        """
        rows = self._rows(X, known)
        codes = self._labels.encode(Y, rows.cells)

        def likelihood(product: Product, block: slice) -> tuple[np.ndarray, bool]:
            is_exact = product.is_exact
            if not is_exact and product.known is None:  # A chain samples only to sum many gaps out.
                is_exact = product.given(np.maximum(codes[block], UNKNOWN)).is_exact
            return product.log_probability(codes[block]), is_exact

        found, is_exact = self._map(rows, likelihood)
        return marked(np.concatenate(found), is_exact)

    def sample(
        self, X: Any, n_samples: int = 1, *, random_state: Any = 0, known: Any = None
    ) -> np.ndarray:
        """Draws from p(y|x), as an array (rows, samples, labels) of states.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        n_samples : int, default 1
        random_state : int, default 0
        known : DataFrame, array or dict, optional
            As for `predict`.
        """
        rows = self._rows(X, known)
        check_count(n_samples, "n_samples")
        rng, n_labels = np.random.default_rng(draw_seed(random_state)), len(self._labels.names)
        check_label_cells("Rows × n_samples × labels", rows.n_rows, n_samples, n_labels)

        def draw(product: Product, block: slice) -> tuple[np.ndarray, bool]:
            uniforms = rng.random((block.stop - block.start, n_samples, n_labels))
            return product.sample(uniforms), product.known is None or product.is_exact

        drawn, is_exact = self._map(rows, draw, n_samples * n_labels)
        return marked(self._labels.values(np.concatenate(drawn)), is_exact)

    def to_pgmpy(
        self, x: Any, *, max_combinations: int = 1_000, known: Any = None
    ) -> DiscreteBayesianNetwork:
        """p(y|x) for one row, as a network in which labels are named by their names as text.

        Parameters
        ----------
        x : Series, dict, flat array, or table of one row
        max_combinations : int, default 1000
            In a chain too long to list, each label's parents have at most so many combinations.
            Such a network is approximate, as `is_exact` says. Other factors are exported exactly.
        known : DataFrame, array or dict, optional
            As for `predict`.
        """
        rows = self._rows(one_row(x), known)
        if rows.n_rows != 1:
            raise ValueError(f"to_pgmpy takes one row, not {rows.n_rows}.")
        _check_listed(max_combinations, "max_combinations")
        product = self._product.given(self._features.encode(rows.cells))
        return as_network(_conditioned(product, rows.known), self._labels, max_combinations)

    def _fit(self, training: Training) -> Self:
        if not isinstance(factorization := self.factorization, LabelFactorization):
            factorization = LabelFactorization(factorization)
        self._product = training.fit(factorization, self.select_features)
        self._features, self._labels = training.features, training.labels
        self._seed = training.problem.seed
        self.factorization_ = factorization
        self.classes_ = training.labels.classes
        return self

    def _rows(self, X: Any, known: Any = None, owner: str = "FactorizedModel") -> Rows:
        if not hasattr(self, "classes_"):  # the check is slow beside one row's prediction
            check_is_fitted(self)
        cells = self._features.align(X, owner)
        if known is None:
            return Rows(cells, None)
        codes = self._labels.encode_known(known, cells)
        return Rows(cells, codes if (codes != UNKNOWN).any() else None)

    def _probabilities(self, rows: Rows, shown: np.ndarray | None) -> np.ndarray | list[np.ndarray]:
        """For binary labels, of the states in `shown`. A state that a label lacks gets zero."""
        is_frozen = isinstance(self._features, Predictions) and self._features.model is not None
        if is_frozen and rows.known is None:
            marginals, is_exact = self._frozen_marginals(rows), True
        else:
            found, is_exact = self._map(rows, lambda p, _: (p.marginals(), p.is_exact))
            marginals = [np.concatenate(each) for each in zip(*found, strict=True)]
        if is_frozen and rows.known is not None:  # It still speaks where a row knows no label.
            knows_none = (rows.known == UNKNOWN).all(axis=1)
            for marginal, frozen in zip(marginals, self._frozen_marginals(rows), strict=True):
                marginal[knows_none] = frozen[knows_none]
        if shown is None or (self._labels.n_states > 2).any():
            return marked([marked(marginal, is_exact) for marginal in marginals], is_exact)
        return marked(of_states(marginals, shown), is_exact)

    def _frozen_marginals(self, rows: Rows) -> list[np.ndarray]:
        return Indicators(self._labels.n_states).marginals(self._features.encode(rows.cells))

    def _decide(
        self, rows: Rows, decision: Decision, given: Callable[[Matrix], Product] | None = None
    ) -> Decided:
        if rows.known is not None and (rules := decision.decider.constraints) is not None:
            rules.check()
            if (row := rules.first_contradicted(decision.decider.fixed(rows.known))) is not None:
                raise ValueError(
                    f"No label set obeys the constraints and has the known labels of row {row}."
                )
        codes, is_exact = self._map(
            rows, lambda product, _: decision.decide(product), decision.cells_per_row, given
        )
        return Decided(np.concatenate(codes), is_exact)

    def _decode(self, decided: Decided, rows: Rows) -> Any:
        index = rows.cells.index if isinstance(rows.cells, pd.DataFrame) else None
        return marked(self._labels.decode(decided.codes, index), decided.is_exact)

    def _map(
        self,
        rows: Rows,
        answer: Callable[[Product, slice], tuple[Any, bool]],
        cells_per_row: int = 0,
        given: Callable[[Matrix], Product] | None = None,
    ) -> tuple[list[Any], bool]:
        """The `answer` for each block of rows given their known labels, and if all are exact."""
        matrix, n_rows = self._features.encode(rows.cells), rows.n_rows
        given = given or self._product.given
        size = block_size(MOST_LANDMARKS + self._product.cells_per_row + cells_per_row)
        if n_rows <= size:  # A bar and a slice would each take as long as one row's prediction.
            found = [answer(_conditioned(given(matrix), rows.known), slice(0, n_rows))]
        else:
            found = []
            with progress_bar(n_rows, "Predicting", self.show_progress) as bar:
                for start in range(0, n_rows, size):
                    block = slice(start, min(start + size, n_rows))
                    known = None if rows.known is None else rows.known[block]
                    found.append(answer(_conditioned(given(matrix[block]), known), block))
                    bar.update(block.stop - start)
        return [part for part, _ in found], all(is_exact for _, is_exact in found)


def _conditioned(product: Product, known: np.ndarray | None) -> Product:
    if known is None:
        return product
    for factor, labels in zip(product.factors, product.partition, strict=True):
        is_listed = isinstance(factor, Powerset)
        if is_listed and np.isinf(factor.log_probability(known[:, labels])).any():
            raise ValueError(
                "This model gives the known labels probability 0, as those of earlier releases do "
                "to a combination that training lacked. Fit it again."
            )
    return product.given(known)


def _check_listed(count: int, name: str) -> None:
    check_count(count, name)
    if count > _MAX_LISTED:
        raise ValueError(f"{name} is {count:,}, past the limit of {_MAX_LISTED:,}.")
