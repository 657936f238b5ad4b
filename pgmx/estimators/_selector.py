"""Feature selection by Markov boundaries, as a scikit-learn transformer."""

from collections.abc import Collection, Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pgmx._stored import Stored
from pgmx.algorithms.label_factors.searches import feature_boundary, ordered_boundary
from pgmx.data.arguments import check_choice
from pgmx.data.frames import as_table
from pgmx.data.names import list_names
from pgmx.data.supervised.labelled import LabelledData
from pgmx.data.supervised.matrices import as_cells
from pgmx.data.table import Options
from pgmx.estimators._label_search import LabelSearch


@dataclass(eq=False, repr=False)
class MarkovBoundarySelector(Stored, SelectorMixin, BaseEstimator):
    """Keep the features given which the others say nothing more about one or many targets.

    Features may be of any type, sparse, or have missing cells. Targets may be states or numbers.
    `transform` returns the original values.

    Parameters
    ----------
    significance_level : float, default 0.01
    assumption : {"composition", "intersection"}, default "composition"
        Join each target's boundary in X, or in X and the later targets. The second also finds
        features that matter only to several targets at once, and needs more rows.
    ci_test : str, test or function, optional
        By default "mixed", which reads numbers in full. A test on counts gets `n_bins` bins,
        which is quicker, but also keeps features that only refine another one's bins.
    boundary_method : str, default "kiamb"
        As for `ILFCompo.estimate`.
    discrete, continuous, n_bins
        As for `ILFCompo`.
    n_jobs : int, default -1
    random_state : int, default 0
    show_progress : bool, default True

    Attributes
    ----------
    support_ : array of bool
        Which features are kept.
    boundaries_ : dict
        For each target, the features found for it.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.1, Theorems 5.11 and 5.12.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25, [0, 1, 0, 1] * 25
    >>> MarkovBoundarySelector(show_progress=False).fit(X, y).get_support()
    array([False,  True])
    """

    significance_level: float = 0.01
    _: KW_ONLY
    assumption: str = "composition"
    ci_test: Any = None
    boundary_method: str = "kiamb"
    discrete: Collection[Hashable] | None = None
    continuous: Collection[Hashable] | None = None
    n_bins: int = 2
    n_jobs: int | None = -1
    random_state: int | None = 0
    show_progress: bool = True

    def fit(self, X: Any, y: Any) -> Self:
        """Find the boundaries.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
        y : one target, or a table with a column for each

        Examples
        --------
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25, [0, 1, 0, 1] * 25
        >>> MarkovBoundarySelector(show_progress=False).fit(X, y).boundaries_
        {0: [1]}
        """
        tasks = {"composition": feature_boundary, "intersection": ordered_boundary}
        check_choice(self.assumption, "assumption", tasks)
        X, options = as_table(X), Options(None, self.discrete, self.continuous, self.n_bins)
        data, level = LabelledData(as_cells(X), y, options, "numbers"), self.significance_level
        running = self.n_jobs, self.random_state, self.show_progress
        call = LabelSearch(data, level, running, self.ci_test, boundary_method=self.boundary_method)
        search = call.search(call.table())
        found = call.run(tasks[self.assumption], search, description="Markov boundaries")

        self.boundaries_ = dict(zip(data.labels, map(data.feature_names, found), strict=True))
        kept = set().union(*self.boundaries_.values())
        self.support_ = np.array([name in kept for name in data.features])
        self._columns = data.features if isinstance(X, pd.DataFrame) else None
        self.n_features_in_ = len(data.features)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in data.features):
            self.feature_names_in_ = np.array(data.features, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """The selected columns. Those of a DataFrame are matched by name, and keep their types.

        A Polars or Arrow table gives a DataFrame.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix

        Examples
        --------
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25, [0, 1, 0, 1] * 25
        >>> MarkovBoundarySelector(show_progress=False).fit(X, y).transform([[7, 8]])
        array([[8]])
        """
        check_is_fitted(self)
        X = as_table(X)
        if self._columns is None or not isinstance(X, pd.DataFrame):
            return super().transform(X)
        position = {name: j for j, name in enumerate(as_cells(X).columns)}
        if absent := [name for name in self._columns if name not in position]:
            raise ValueError(f"X lacks the features {list_names(absent)}.")
        return X.iloc[:, [position[self._columns[j]] for j in np.flatnonzero(self.support_)]]

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
