"""How often two labels share a factor in resamples of the rows."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from inspect import signature
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from pgmx._running import run_tasks
from pgmx.algorithms.protocols import Floats
from pgmx.ci_tests.batch import has_own_data
from pgmx.data.arguments import check_count, draw_seed
from pgmx.data.dataset import Dataset
from pgmx.data.table import Options
from pgmx.estimators._ilf_compo import ILFCompo
from pgmx.estimators._label_graph import split_weighted
from pgmx.estimators._label_search import LabelFactorEstimator
from pgmx.models._factorization_tests import PairTable
from pgmx.models.label_factorization import LabelFactorization, homes


class BootstrapFactors(NamedTuple):
    together: pd.DataFrame
    consensus: LabelFactorization


def bootstrap_factors(
    data: pd.DataFrame | LabelFactorEstimator,
    labels: Iterable[Hashable] | None = None,
    n_resamples: int = 100,
    threshold: float = 0.5,
    *,
    features: Iterable[Hashable] | None = None,
    n_jobs: int | None = -1,
    random_state: int | None = 0,
    show_progress: bool = True,
    **options: Any,
) -> BootstrapFactors:
    """Find the factors in each of many resamples, and count how often two labels share one.

    A resample has about 63% of the rows, and none twice, since a test would take a row's copies for
    evidence. So it finds a weak edge less often than all rows would. Rows that depend on each
    other are drawn by whole groups, or blocks of time.

    Parameters
    ----------
    data : pandas.DataFrame, or an estimator such as `ILFCompo` that holds the data
        A table is searched by `ILFCompo`.
    labels, features : lists of names
        As for `ILFCompo`. Only with a table.
    n_resamples : int, default 100
    threshold : float, default 0.5
        The consensus joins two labels that are together in more than this share of the resamples.
    n_jobs, random_state, show_progress, **options
        As for `ILFCompo.estimate`, such as ``significance_level`` and ``correction``. With a table,
        also as for `ILFCompo`, such as ``discrete``.

    Returns
    -------
    together : pandas.DataFrame
        Labels by labels: the share of the resamples in which the two are in one factor.
    consensus : LabelFactorization
        A pair's ``strength`` is the share of the resamples with its edge. The graph holds the edges
        above `threshold`, and the strongest of the others that a factor needs to be connected.
        A factor's features are those that one of its labels has in as large a share.

    References
    ----------
    Meinshausen and Bühlmann (2010). Stability selection. Journal of the Royal Statistical Society
    B 72.

    Examples
    --------
    >>> from pgmx.datasets import make_label_factors
    >>> X, Y, _ = make_label_factors(3000, (2, 1), n_features=2, n_states=3, random_state=3)
    >>> together, consensus = bootstrap_factors(X.join(Y), list(Y), 10)
    >>> together.loc["y0"].to_dict()
    {'y0': 1.0, 'y1': 1.0, 'y2': 0.0}
    >>> consensus.factors
    (('y0', 'y1'), ('y2',))
    """
    check_count(n_resamples, "n_resamples")
    if not 0 <= threshold < 1:
        raise ValueError(f"threshold must be at least 0 and below 1, not {threshold!r}.")
    if has_own_data(options.get("ci_test")):
        raise ValueError(
            "A test from outside pgmx reads its own data, which cannot be resampled. "
            "Pass its name or its class."
        )
    if not isinstance(data, LabelFactorEstimator):
        if labels is None:
            raise TypeError("labels must list the columns of data that are labels.")
        of_table = *Options._fields, "groups", "time", "independent"
        reading = {key: options.pop(key) for key in of_table if key in options}
        data = ILFCompo(data, labels, features, **reading)
    elif labels is not None or features is not None:
        raise TypeError("The estimator has its labels and features. Pass n_resamples by name.")
    try:
        signature(data.estimate).bind(**options)  # type: ignore[attr-defined]
    except TypeError as error:
        raise TypeError(f"bootstrap_factors() {error}.") from None
    seeds = np.random.default_rng(draw_seed(random_state)).integers(2**31, size=n_resamples)
    found = run_tasks(
        _search_resample,
        (data, data._data.label_table(), options),
        seeds.tolist(),
        n_jobs=n_jobs,
        description="Resampling",
        show_progress=show_progress,
    )
    names = data._data.labels
    shares: Any = sum(_together(own, names) for own in found) / n_resamples
    pairs = np.argwhere(np.triu(shares, 1) > threshold)
    joined = [(names[i], names[j], shares[i, j]) for i, j in pairs]
    factors = split_weighted(names, joined, options.get("max_factor_size"))
    strengths: Any = sum(nx.to_numpy_array(own.graph, names) for own in found) / n_resamples
    consensus = LabelFactorization(
        factors,
        _common_features(found, factors, data._data.features, threshold),
        _common_edges(strengths, factors, names, threshold),
    )._with(tests=PairTable(tuple(names), {"strength": strengths[np.triu_indices(len(names), 1)]}))
    index = pd.Index(names, tupleize_cols=False)
    return BootstrapFactors(pd.DataFrame(shares, index, index), consensus)


def _search_resample(shared: tuple[Any, Dataset, dict[str, Any]], seed: int) -> LabelFactorization:
    estimator, table, options = shared
    rows = np.flatnonzero(table.draw(np.random.default_rng(seed)))
    resampled = object.__new__(type(estimator))
    vars(resampled).update(vars(estimator), _data=estimator._data.take(rows))
    return resampled.estimate(n_jobs=1, random_state=seed, show_progress=False, **options)


def _together(factors: Iterable[Iterable[Hashable]], labels: Sequence[Hashable]) -> np.ndarray:
    numbers = np.array([*map(homes(factors).get, labels)])
    return numbers[:, None] == numbers


def _common_features(
    found: list[LabelFactorization],
    factors: list[list[Hashable]],
    names: list[Hashable],
    threshold: float,
) -> list[list[Hashable]] | None:
    if found[0].features is None:
        return None
    votes: dict[Hashable, Counter[Hashable]] = {label: Counter() for label in found[0].labels}
    for factorization in found:
        for factor, features in zip(factorization, factorization.features or (), strict=True):
            for label in factor:
                votes[label].update(features)
    least = threshold * len(found)
    return [[f for f in names if any(votes[v][f] > least for v in factor)] for factor in factors]


def _common_edges(
    strengths: Floats, factors: list[list[Hashable]], labels: list[Hashable], threshold: float
) -> nx.Graph:
    is_cut, seen = ~_together(factors, labels), nx.empty_graph(labels)
    for i, j in np.argwhere(np.triu(strengths > threshold * is_cut)):
        seen.add_edge(labels[i], labels[j], strength=float(strengths[i, j]), cut=bool(is_cut[i, j]))
    backbone = nx.maximum_spanning_tree(seen, weight="strength")
    weak = [(u, v) for u, v, strength in seen.edges(data="strength") if strength <= threshold]
    seen.remove_edges_from(edge for edge in weak if not backbone.has_edge(*edge))
    return seen
