"""ILF-Compo: label factors from tests of pairs."""

from collections.abc import Collection, Hashable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from pgmx.algorithms.label_factors.searches import (
    composition_neighbourhood,
    propensity_neighbourhood,
)
from pgmx.algorithms.label_factors.significance import PValues
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.data.dataset import Dataset
from pgmx.data.labelled import Encoding, check_cells
from pgmx.data.report import without_notices
from pgmx.data.table import side_by_side
from pgmx.estimators._label_graph import label_graph, split_graph
from pgmx.estimators._label_propensity import propensity_search
from pgmx.estimators._label_search import LabelFactorEstimator, Options, point_out_lost_rows
from pgmx.models.label_factorization import LabelFactorization

_CONDITIONINGS = ("auto", "boundary", "propensity")


class ILFCompo(LabelFactorEstimator):
    """Irreducible label factors, from tests of pairs. Assumes the Composition property.

    Two labels are joined if they are dependent given the features.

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
        Continuous features are cut at quantiles into this many bins, to find Markov boundaries.
    groups, time, independent
        As for `H2PC`: rows that depend on each other count as less evidence.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.1.4, Algorithm 13.

    Shah and Peters (2020). The hardness of conditional independence testing and the generalised
    covariance measure. Annals of Statistics 48.

    Examples
    --------
    >>> from pgmx.datasets import make_label_factors
    >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
    >>> ILFCompo(X.join(Y), labels=list(Y)).estimate(show_progress=False).factors
    (('y0', 'y1'), ('y2',))
    """

    _was_scored = False  # so that the features' notice is given once

    def estimate(
        self,
        significance_level: float = 0.01,
        *,
        conditioning: str = "auto",
        ci_test: Any = None,
        correction: str | None = "auto",
        max_factor_size: int | None = None,
        boundary_method: str | None = None,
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
            The chance of any false edge, among all pairs of labels.
        conditioning : {"auto", "boundary", "propensity"}, default "auto"
            How a test takes the features into account. "auto" tests on counts given a Markov
            boundary where the features are discrete and the boundary explains the label, and
            elsewhere tests the residuals of regressions on all features. It draws nothing at
            random. "boundary" is the published procedure: quicker, but bins of continuous
            features leave false edges. "propensity" tests given each label's binned p(y_i|x).
        ci_test : str, test or function, optional
            A test of pgmx or pgmpy, or ``f(X, Y, Z, significance_level) -> independent``. By
            default the semi-parametric G-test, ``"permutation_g_sq"``. A test named here runs
            every comparison, so "auto" then means "boundary".
        correction : str or None, default "auto"
            A method of statsmodels' ``multipletests``, such as ``"holm"`` or ``"fdr_bh"``, applied
            over all pairs of labels. With None, each pair has the level to itself. "auto" is
            Holm's method, but None in the published ``conditioning="boundary"``.
        max_factor_size : int, optional
            Split larger factors where their dependencies are weakest. See ``cut_edges``.
        boundary_method : {"kiamb", "iamb", "iamb-fdr"}, optional
            By default "iamb" under "auto", and the randomized "kiamb" under "boundary".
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
            Its ``tests`` give each pair a p-value, and an effect size with its interval.

        Raises
        ------
        ValueError
            If two labels go together, and the features so outnumber the rows that no test can tell
            whether they explain it.

        Examples
        --------
        >>> from pgmx.datasets import make_label_factors
        >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
        >>> found = ILFCompo.from_xy(X, Y).estimate(show_progress=False)
        >>> list(found.graph.edges)
        [('y0', 'y1')]
        """
        if conditioning not in _CONDITIONINGS:
            raise ValueError(
                f"conditioning must be 'auto', 'boundary' or 'propensity', not {conditioning!r}."
            )
        if conditioning != "propensity" and (estimator is not None or n_strata is not None):
            raise ValueError("estimator and n_strata need conditioning='propensity'.")
        by_residuals = conditioning == "auto" and ci_test is None
        if boundary_method is None:
            boundary_method = "iamb" if by_residuals else "kiamb"
        if correction == "auto":
            correction = None if conditioning == "boundary" else "holm"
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
        data, labels = self._data, self._data.labels
        if conditioning == "propensity":
            with without_notices() if self._was_scored else nullcontext():
                search, table = propensity_search(data, options, estimator, n_folds, n_strata)
            self._was_scored = True
            found = options.neighbourhoods(propensity_neighbourhood, search, labels, "ILF-Compo")
            evidence = Evidence.of(table, search.labels, found)
            p_values = evidence.p_values.with_copies(table.codes[search.labels])
            evidence = evidence._replace(p_values=p_values)
        elif by_residuals:
            evidence, table = options.given_all_features(data)
            point_out_lost_rows(table, labels, evidence.features)
        else:
            table = data.table if ci_test is None else options.table(data)
            search = options.search(table, data.label_keys)
            found = options.neighbourhoods(composition_neighbourhood, search, labels, "ILF-Compo")
            evidence = Evidence.of(table, search.labels, found)
        graph, tests = label_graph(labels, options.judge(evidence.p_values), evidence)
        factors = split_graph(graph, max_factor_size)
        features = (
            None if conditioning == "propensity" else self._pooled(factors, evidence.features)
        )
        return LabelFactorization(factors, features, graph)._with_tests(tests)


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
    label_table = replace(Dataset.from_codes(codes.T), names=keys)
    table = side_by_side([*Encoding(discrete=discrete).in_blocks(X), label_table])
    search = options.search(table, keys)
    found = options.neighbourhoods(composition_neighbourhood, search, labels, "ILF-Compo")
    graph, tests = label_graph(labels, options.judge(PValues.of(found)))
    factors = split_graph(graph, options.max_factor_size)
    used: dict[Hashable, list[int]] = dict(enumerate(own.features for own in found))
    features = [sorted({v for label in factor for v in used[label]}) for factor in factors]
    return LabelFactorization(factors, features, graph)._with_tests(tests)
