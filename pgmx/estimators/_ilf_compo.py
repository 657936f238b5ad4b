"""ILF-Compo: label factors from tests of pairs."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from pgmx.algorithms.label_factors.searches import (
    composition_neighbourhood,
    propensity_neighbourhood,
)
from pgmx.data.labelled import Encoding, check_cells
from pgmx.data.table import Table, side_by_side
from pgmx.estimators._label_graph import split_graph
from pgmx.estimators._label_propensity import propensity_search
from pgmx.estimators._label_search import LabelFactorEstimator, Options
from pgmx.models.label_factorization import LabelFactorization


class ILFCompo(LabelFactorEstimator):
    """Irreducible label factors, from tests of pairs. Assumes the Composition property.

    Two labels are joined if they are dependent given either one's summary of the features.

    Parameters
    ----------
    data : pandas.DataFrame
        Features and labels. Features may have missing cells; labels may not. It is not changed.
    labels : list of names
    features : list of names, optional
        By default, every other column.
    state_names : dict, optional
        The states of some columns, in order.
    discrete, continuous : list of names, optional
        Override the rule that tells the two kinds of column apart.
    n_bins : int, default 2
        Continuous features are cut at quantiles into this many bins, for the tests only.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.1.4, Algorithm 13.

    Examples
    --------
    >>> from pgmx.datasets import make_label_factors
    >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
    >>> ILFCompo(X.join(Y), labels=list(Y)).estimate(show_progress=False).factors
    (('y0', 'y1'), ('y2',))
    """

    def estimate(
        self,
        significance_level: float = 0.01,
        *,
        conditioning: str = "boundary",
        ci_test: Any = None,
        correction: str | None = None,
        max_factor_size: int | None = None,
        boundary_method: str = "kiamb",
        estimator: Any = None,
        n_folds: int = 5,
        n_strata: int | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
    ) -> LabelFactorization:
        """Find the factors.

        Parameters
        ----------
        significance_level : float, default 0.01
        conditioning : {"boundary", "propensity"}, default "boundary"
            What stands in for the features in a label's tests: its Markov boundary, or its
            propensity score p(y_i|x). Scores need no binning of features, and select none.
        ci_test : str, test or function, optional
            A test of pgmx or pgmpy, or ``f(X, Y, Z, significance_level) -> independent``. By
            default the semi-parametric G-test, ``"permutation_g_sq"``.
        correction : str, optional
            A method of statsmodels' ``multipletests``, such as ``"holm"`` or ``"fdr_bh"``,
            applied over all pairs of labels.
        max_factor_size : int, optional
            Split larger factors where their dependencies are weakest. See ``cut_edges``.
        boundary_method : {"kiamb", "iamb", "iamb-fdr"}, default "kiamb"
        estimator : scikit-learn classifier with ``predict_proba``, optional
            Gives the propensity scores. By default, logistic regression on scaled features.
        n_folds : int, default 5
            Each row's score comes from a fit on the other folds.
        n_strata : int, optional
            Scores are cut into this many quantiles. By default half the square root of the
            number of rows, and at most 100.
        n_jobs : int, default -1
        random_state : int, default 0
        show_progress : bool, default True

        Returns
        -------
        LabelFactorization
            Its ``features`` are unions of its labels' boundaries, or None with scores.

        Examples
        --------
        >>> from pgmx.datasets import make_label_factors
        >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
        >>> found = ILFCompo.from_xy(X, Y).estimate(correction="holm", show_progress=False)
        >>> list(found.graph.edges)
        [('y0', 'y1')]
        """
        options = Options(
            significance_level=significance_level,
            ci_test=ci_test,
            boundary_method=boundary_method,
            correction=correction,
            max_factor_size=max_factor_size,
            n_jobs=n_jobs,
            random_state=random_state,
            show_progress=show_progress,
        )
        if conditioning == "propensity":
            search = propensity_search(self._data, options, estimator, n_folds, n_strata)
            task = propensity_neighbourhood
        elif conditioning != "boundary":
            raise ValueError(
                f"conditioning must be 'boundary' or 'propensity', not {conditioning!r}."
            )
        elif estimator is not None or n_strata is not None:
            raise ValueError("estimator and n_strata need conditioning='propensity'.")
        else:
            search, task = self._search(options), composition_neighbourhood
        graph, used = options.label_graph(task, search, self._data.labels, "ILF-Compo")
        factors = split_graph(graph, max_factor_size)
        features = self._pooled(factors, used) if conditioning == "boundary" else None
        return LabelFactorization(factors, features, graph)


def ilf_compo_on_codes(
    X: Any, codes: np.ndarray, options: Options, discrete: Collection[int] = ()
) -> LabelFactorization:
    """The published ILF-Compo on a classifier's encoded data, naming everything by position.

    `X` is an array or a sparse matrix, whose `discrete` columns hold state numbers. `codes` is
    (rows, labels), and negative where a label is unknown.
    """
    check_cells(len(codes), X.shape[1] + codes.shape[1])
    labels = range(codes.shape[1])
    keys = tuple(f"label {label}" for label in labels)
    label_table = replace(Table.from_codes(codes.T), names=keys)
    table = side_by_side([*Encoding(discrete=discrete).in_blocks(X), label_table])
    search = options.search(table, keys)
    graph, used = options.label_graph(composition_neighbourhood, search, labels, "ILF-Compo")
    factors = split_graph(graph, options.max_factor_size)
    features = [sorted({v for label in factor for v in used[label]}) for factor in factors]
    return LabelFactorization(factors, features, graph)
