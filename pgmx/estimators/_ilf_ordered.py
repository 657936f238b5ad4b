"""The two searches that take the labels in order: ILF-Inter and the general procedure."""

from typing import Any

import networkx as nx

from pgmx._running import notice
from pgmx.algorithms.independence.counted import CountedTest
from pgmx.algorithms.independence.mixed import ResidualTest
from pgmx.algorithms.independence.strata import strata
from pgmx.algorithms.label_factors.searches import (
    Search,
    general_neighbourhood,
    intersection_neighbourhood,
    ordered_boundary,
    set_boundary,
)
from pgmx.algorithms.label_factors.significance import judge
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.data.dataset import Dataset
from pgmx.estimators._label_search import LabelFactorEstimator, LabelSearch
from pgmx.exceptions import ModelWarning
from pgmx.models.label_factorization import LabelFactorization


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
        data, level, running = self._data, significance_level, (n_jobs, random_state, show_progress)
        call = LabelSearch(
            data, level, running, ci_test, correction, max_factor_size, boundary_method
        )
        return self._factorize(call, call.table())

    def _factorize(self, call: LabelSearch, table: Dataset) -> LabelFactorization:
        raise NotImplementedError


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

    def _factorize(self, call: LabelSearch, table: Dataset) -> LabelFactorization:
        evidence = call.evidence(intersection_neighbourhood, call.search(table), table, "ILF-Inter")
        found, used = _confirmed(call, evidence), map(call.data.feature_names, evidence.features)
        # A label's boundary leans on the labels that it is joined to, even if the edge was cut.
        wholes = [nx.node_connected_component(found.graph, factor[0]) for factor in found]
        return found._with(call.data.pooled(wholes, used))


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

    def _factorize(self, call: LabelSearch, table: Dataset) -> LabelFactorization:
        search = call.search(table)
        # p(y|x) depends only on a Markov blanket of Y, which leaves the tests larger strata than X.
        boundaries = call.run(ordered_boundary, search, description="Markov boundaries")
        search = search._replace(features=sorted(set().union(*boundaries) - set(search.labels)))
        _point_out_thin_strata(search)
        found = _confirmed(call, call.evidence(general_neighbourhood, search, table, "Factors"))
        variable = dict(zip(call.data.labels, search.labels, strict=True))
        targets = [[variable[label] for label in factor] for factor in found]
        features = call.run(set_boundary, search, targets, description="Features")
        return found._with(map(call.data.feature_names, features))


def _confirmed(call: LabelSearch, evidence: Evidence) -> LabelFactorization:
    if not call.confirms_edges:
        return call.factorization(evidence)
    proposed = judge(evidence.p_values, call.significance_level, correction=None).pairs
    decided = call.confirmation({(i, j): evidence.found[i].given(j) for i, j in proposed})
    return call.factorization(decided, proposer=evidence)


def _point_out_thin_strata(search: Search) -> None:
    if not isinstance(search.test, CountedTest | ResidualTest) or len(search.labels) < 2:
        return
    table = search.test.table
    given = table.codes[[v for v in search.features + search.labels[:-2] if v not in table.numbers]]
    # A stratum needs two rows to show anything.
    if len(given) and 2 * (strata(given).max() + 1) > table.n_rows:
        notice(
            f"ILFGeneral tests given up to {len(given)} variables, which leaves most of the "
            f"{given.shape[1]} rows alone in their strata, so it will miss dependencies. "
            "Try ILFCompo.",
            ModelWarning,
        )
