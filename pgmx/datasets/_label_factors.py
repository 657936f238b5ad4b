"""Random multi-label problems whose factors are known."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from pgmx.data.arguments import check_count, draw_seed

if TYPE_CHECKING:
    from pgmx.models.label_factorization import LabelFactorization

# Each configuration of the features has its own row in a table.
_MAX_FEATURE_CONFIGURATIONS = 2**20


def make_label_factors(
    n_samples: int = 1000,
    factor_sizes: Iterable[int] = (2, 2, 1),
    *,
    n_features: int = 1,
    features_per_factor: int = 1,
    n_states: int = 16,
    random_state: int | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame, "LabelFactorization"]:
    """Sample a random Bayesian network in which each factor is a chain of binary labels.

    The parents of a label are its factor's features and the label before it. Every distribution
    in every table is drawn uniformly from the simplex. The defaults give Gasse's toy problem.

    Parameters
    ----------
    n_samples : int, default 1000
        The number of rows.
    factor_sizes : list of int, default (2, 2, 1)
        The number of labels in each factor.
    n_features : int, default 1
        The features are independent. Those that no factor uses are noise.
    features_per_factor : int, default 1
        Each factor draws this many of the features.
    n_states : int, default 16
        The number of states of each feature.
    random_state : int, optional
        With one seed, the network is the same whatever `n_samples`.

    Returns
    -------
    X : pandas.DataFrame
        Categorical columns ``x0``, ``x1``, ...
    Y : pandas.DataFrame
        0/1 columns ``y0``, ``y1``, ...
    truth : LabelFactorization
        The factors, and the features of each.

    References
    ----------
    Gasse (2017). Probabilistic graphical model structure learning: application to multi-label
    classification. PhD thesis, Université Lyon 1. Section 5.2.2.

    Examples
    --------
    >>> X, Y, truth = make_label_factors(100, factor_sizes=(2, 1))
    >>> X.shape, Y.shape
    ((100, 1), (100, 3))
    >>> [sorted(factor) for factor in truth.factors]
    [['y0', 'y1'], ['y2']]
    """
    # Imported here, because it brings pgmpy, which takes seconds that `load_arff` has no need of.
    from pgmx.models.label_factorization import LabelFactorization

    if not isinstance(factor_sizes, Iterable) or not (sizes := list(factor_sizes)):
        raise ValueError(f"factor_sizes must list the sizes, like (2, 2, 1), not {factor_sizes!r}.")
    for size in sizes:
        check_count(size, "Each of factor_sizes")
    check_count(n_samples, "n_samples")
    check_count(n_features, "n_features")
    check_count(n_states, "n_states", least=2)
    check_count(features_per_factor, "features_per_factor", least=0)
    if features_per_factor > n_features:
        raise ValueError(f"features_per_factor exceeds n_features, which is {n_features}.")
    if int(n_states) ** min(int(features_per_factor), 64) > _MAX_FEATURE_CONFIGURATIONS:
        raise ValueError(
            f"n_states ** features_per_factor must be at most {_MAX_FEATURE_CONFIGURATIONS:,}."
        )

    seed = random_state if isinstance(random_state, Integral) else draw_seed(random_state)
    network_rng, row_rng = np.random.default_rng(seed).spawn(2)
    codes = [
        row_rng.choice(n_states, n_samples, p=network_rng.dirichlet(np.ones(n_states)))
        for _ in range(n_features)
    ]
    labels: dict[str, np.ndarray] = {}
    factors, features, graph = [], [], nx.Graph()
    for size in sizes:
        parents = np.sort(network_rng.choice(n_features, features_per_factor, replace=False))
        factor = [f"y{len(labels) + offset}" for offset in range(size)]
        previous = np.zeros(n_samples, dtype=np.int64)
        for label in factor:
            chance = network_rng.random((2, *[n_states] * features_per_factor))
            is_positive = row_rng.random(n_samples) < chance[previous, *(codes[j] for j in parents)]
            labels[label] = previous = is_positive.astype(np.int64)
        factors.append(factor)
        features.append([f"x{j}" for j in parents])
        nx.add_path(graph, factor)
    X = {f"x{j}": pd.Categorical.from_codes(c, range(n_states)) for j, c in enumerate(codes)}
    return pd.DataFrame(X), pd.DataFrame(labels), LabelFactorization(factors, features, graph)
