"""The two searches that take the labels in order: ILF-Inter and the general procedure."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np

from pgmx._running import notice
from pgmx.algorithms.label_factors.searches import (
    Neighbourhood,
    Search,
    general_neighbourhood,
    intersection_neighbourhood,
    ordered_boundary,
    set_boundary,
)
from pgmx.algorithms.label_factors.significance import judge, listed_pairs
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.ci_tests.counted import CountedTest
from pgmx.ci_tests.mixed import ResidualTest
from pgmx.estimators._label_graph import label_graph, split_graph
from pgmx.estimators._label_search import LabelFactorEstimator, Options
from pgmx.exceptions import ModelWarning
from pgmx.models._factorization_tests import PairTable
from pgmx.models.label_factorization import LabelFactorization

_FEW_ROWS_A_STRATUM = 2  # a row alone in its stratum is no evidence


class _OrderedSearch(LabelFactorEstimator):
    def estimate(
        self,
        significance_level: float = 0.01,
        *,
        ci_test: Any = None,
        correction: str | None = "holm",
        max_factor_size: int | None = None,
        boundary_method: str = "kiamb",
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
    ) -> LabelFactorization:
        """Find the factors and their features.

        Parameters
        ----------
        ci_test : str, test or function, optional
            By default "mixed", which reads numbers in full and gives states the semi-parametric
            G-test. A test on counts gets numbers in bins; "permutation_g_sq" is the published one.
        correction : str or None, default "holm"
            A method of statsmodels' ``multipletests``, applied over all pairs. With the default
            test, the search then only proposes edges, and tests like those of `ILFCompo`, which
            see all features, decide. With None, each pair has the level to itself, as published.
        significance_level, max_factor_size, boundary_method
            As for `ILFCompo.estimate`.
        n_jobs, random_state, show_progress
            Likewise.

        Returns
        -------
        LabelFactorization

        Examples
        --------
        >>> from pgmx.datasets import make_label_factors
        >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
        >>> len(ILFInter.from_xy(X, Y).estimate(0.001, show_progress=False))
        2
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
        return self._factorize(self._search(options), options)

    def _factorize(self, search: Search, options: Options) -> LabelFactorization:
        raise NotImplementedError

    def _graph(
        self,
        task: Callable[[Search, int], Neighbourhood],
        search: Search,
        options: Options,
        title: str,
    ) -> tuple[nx.Graph, PairTable, list[list[int]]]:
        """The graph of the labels, the tests of their pairs, and each one's features."""
        data, table = self._data, options.table(self._data)
        found = options.neighbourhoods(task, search, data.labels, title)
        evidence = Evidence.of(table, search.labels, found)
        features, effect = evidence.features, evidence.effect
        if options.confirms_edges:
            proposed = judge(evidence.p_values, search.alpha, correction=None).dependent
            given = {(i, j): found[i].given(j) for i, j in listed_pairs(proposed, len(found))}
            evidence = options.confirmation(data, given)._replace(
                effect=lambda *pair: effect(*sorted(pair))
            )
        return *label_graph(data.labels, options.judge(evidence.p_values), evidence), features


class ILFInter(_OrderedSearch):
    """Irreducible label factors under the Intersection property.

    Each label is joined to the later labels in its Markov boundary. Without Intersection the
    result is still a set of label factors, though perhaps not irreducible ones.

    Parameters
    ----------
    data, labels, features, state_names, discrete, continuous, n_bins, groups, time, independent
        As for `ILFCompo`.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.1.4, Algorithm 12.

    Examples
    --------
    >>> from pgmx.datasets import make_label_factors
    >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
    >>> ILFInter(X.join(Y), labels=list(Y)).estimate(show_progress=False).factors
    (('y0', 'y1'), ('y2',))
    """

    def _factorize(self, search: Search, options: Options) -> LabelFactorization:
        graph, tests, used = self._graph(intersection_neighbourhood, search, options, "ILF-Inter")
        factors = split_graph(graph, options.max_factor_size)
        # A label's boundary leans on the labels that it is joined to, even if the edge was cut.
        wholes = [nx.node_connected_component(graph, factor[0]) for factor in factors]
        return LabelFactorization(factors, self._pooled(wholes, used), graph)._with_tests(tests)


class ILFGeneral(_OrderedSearch):
    """Irreducible label factors with no assumption on the distribution.

    Its tests are given nearly all other labels, so it suits few labels and many rows.

    Parameters
    ----------
    data, labels, features, state_names, discrete, continuous, n_bins, groups, time, independent
        As for `ILFCompo`.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.1, Theorem 5.9.

    Examples
    --------
    >>> from pgmx.datasets import make_label_factors
    >>> X, Y, _ = make_label_factors(1000, (2, 1), n_features=2, n_states=3, random_state=3)
    >>> ILFGeneral(X.join(Y), labels=list(Y)).estimate(show_progress=False).factors
    (('y0', 'y1'), ('y2',))
    """

    def _factorize(self, search: Search, options: Options) -> LabelFactorization:
        labels = self._data.labels
        # p(y|x) depends only on a Markov blanket of Y, which leaves the tests larger strata than X.
        boundaries = options.run(ordered_boundary, search, range(len(labels)), "Markov boundaries")
        search = search._replace(features=sorted(set().union(*boundaries) - set(search.labels)))
        _point_out_thin_strata(search)
        graph, tests, _ = self._graph(general_neighbourhood, search, options, "Label factors")
        factors = split_graph(graph, options.max_factor_size)

        variable = dict(zip(labels, search.labels, strict=True))
        targets = [[variable[label] for label in factor] for factor in factors]
        features = options.run(set_boundary, search, targets, "Features")
        names = map(self._data.feature_names, features)
        return LabelFactorization(factors, names, graph)._with_tests(tests)


def _point_out_thin_strata(search: Search) -> None:
    if not isinstance(search.test, CountedTest | ResidualTest) or len(search.labels) < 2:
        return
    table = search.test.table
    given = table.codes[[v for v in search.features + search.labels[:-2] if v not in table.numbers]]
    n_rows = given.shape[1]
    if len(given) and np.unique(given, axis=1).shape[1] * _FEW_ROWS_A_STRATUM > n_rows:
        notice(
            f"ILFGeneral tests given up to {len(given)} variables, which leaves most of the "
            f"{n_rows} rows alone in their strata, so it will miss dependencies. Try ILFCompo.",
            ModelWarning,
        )
