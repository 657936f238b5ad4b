"""ILF-Compo: label factors from tests of pairs."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from pgmx._blas import one_blas_thread
from pgmx.algorithms.label_factors.propensity import PropensityModel, binned_propensity
from pgmx.algorithms.label_factors.searches import propensity_neighbourhood
from pgmx.algorithms.multilabel.scaling import Scaling
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.ci_tests.batch import has_own_data
from pgmx.data.arguments import check_choice, check_count, draw_seed
from pgmx.data.reading.report import without_notices
from pgmx.data.supervised.labelled import LabelledData
from pgmx.data.supervised.labels import MAX_LABEL_STATES
from pgmx.estimators._label_search import LabelFactorEstimator, LabelSearch
from pgmx.models._factorized.estimator import seeded
from pgmx.models.label_factorization import LabelFactorization

_MOST_DEFAULT_STRATA = 100  # finer ones remove little more of the features, and cost power
# Whole numbers with more values than this are more likely quantities than codes.
_MOST_CODES = 30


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
        check_choice(conditioning, "conditioning", ("auto", "boundary", "propensity"))
        if conditioning != "propensity" and (estimator is not None or n_strata is not None):
            raise ValueError("estimator and n_strata need conditioning='propensity'.")
        by_residuals = conditioning == "auto" and ci_test is None
        if boundary_method is None:
            boundary_method = "iamb" if by_residuals else "kiamb"
        if correction == "auto":
            correction = None if conditioning == "boundary" else "holm"
        data, level, running = self._data, significance_level, (n_jobs, random_state, show_progress)
        call = LabelSearch(
            data, level, running, ci_test, correction, max_factor_size, boundary_method
        )
        if conditioning == "propensity":
            with without_notices() if self._was_scored else nullcontext():
                evidence = _given_propensities(call, estimator, n_folds, n_strata)
            self._was_scored = True
            return call.factorization(evidence)
        if by_residuals:
            evidence = call.given_all_features()
            call.point_out_lost_rows(evidence)
        else:
            evidence = call.given_boundaries(data.table() if ci_test is None else call.table())
        return call.with_features(evidence)


def _given_propensities(call: LabelSearch, estimator: Any, n_folds: int, n_strata: Any) -> Evidence:
    """Tests on a table of the labels and, for each of them, its binned score."""
    if has_own_data(call.ci_test):
        raise TypeError(
            "With conditioning='propensity', ci_test must be a name, a class or a pgmx test: "
            "one that reads its own table would not find the scores in it."
        )
    check_count(n_folds, "n_folds", least=2)
    data, table = call.data, call.data.label_table()
    if n_strata is None:
        n_strata = min(max(2, round(math.sqrt(table.n_rows) / 2)), _MOST_DEFAULT_STRATA)
    check_count(n_strata, "n_strata", least=2)
    if n_strata > MAX_LABEL_STATES:  # a score of several dimensions must fit in 16-bit codes
        raise ValueError(f"n_strata must be at most {MAX_LABEL_STATES:,}, not {n_strata:,}.")
    labels = table.variables(data.label_keys)
    for name, n_states in zip(data.labels, table.n_states[labels], strict=True):
        if n_states > MAX_LABEL_STATES:
            raise ValueError(
                f"Label {name!r} has {n_states:,} states, past the limit of {MAX_LABEL_STATES:,} "
                "for propensity scores. Group its states."
            )
    seed, matrix = draw_seed(call.running[1]), _feature_matrix(data, is_linear=estimator is None)
    estimator = LogisticRegression(max_iter=1000) if estimator is None else seeded(estimator, seed)
    model = PropensityModel(estimator, matrix, table, n_folds, n_strata, seed)
    with one_blas_thread():
        strata = call.run(binned_propensity, model, description="Propensity scores")
    scores = [table.n_variables + label for label in labels]
    table = replace(
        table,
        names=(*table.names, *(f"propensity of {name!r}" for name in table.names)),
        states=(*table.states, *(tuple(range(codes.max() + 1)) for codes in strata)),
        codes=np.vstack([table.codes, *strata], dtype=np.int16),
    )
    search = call.search(table)._replace(features=scores)
    evidence = call.evidence(propensity_neighbourhood, search, table, "ILF-Compo")
    evidence.p_values = evidence.p_values.with_copies(table.codes[labels])
    return evidence


def _feature_matrix(data: LabelledData, is_linear: bool) -> Any:
    """The features as numbers. A linear model needs them scaled, and indicators for codes."""
    matrix = data.feature_matrix(most_codes=_MOST_CODES if is_linear else 0)
    return Scaling.learn(matrix).apply(matrix) if is_linear and data.features else matrix
