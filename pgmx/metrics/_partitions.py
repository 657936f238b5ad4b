"""How close one partition of the labels is to another."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable

from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.data.names import list_names, name_order
from pgmx.models.label_factorization import LabelFactorization


def pairwise_f_measure(
    true: Iterable[Iterable[Hashable]], estimated: Iterable[Iterable[Hashable]], beta: float = 2.0
) -> float:
    """The F-measure of the pairs of labels that `estimated` puts in one factor.

    Parameters
    ----------
    true, estimated : LabelFactorization or list of lists of names
        Two partitions of the same labels.
    beta : float, default 2
        Above 1, splitting labels that belong together costs more than joining independent ones.

    Returns
    -------
    float
        Between 0 and 1. It is 1 if both partitions have only single labels.

    References
    ----------
    Gasse (2017). Probabilistic graphical model structure learning: application to multi-label
    classification. PhD thesis, Université Lyon 1. Section 5.2.2.

    Examples
    --------
    One of the three true pairs is found, and no false one.

    >>> pairwise_f_measure([["a", "b", "c"]], [["a", "b"], ["c"]], beta=1)
    0.5
    """
    check_beta(beta)
    true_home, estimated_home = _factor_of_each(true), _factor_of_each(estimated)
    if differing := sorted(true_home.keys() ^ estimated_home.keys(), key=name_order):
        raise ValueError(f"Only one of the partitions has {list_names(differing)}.")
    n_shared = _n_pairs((home, estimated_home[label]) for label, home in true_home.items())
    total = beta**2 * _n_pairs(true_home.values()) + _n_pairs(estimated_home.values())
    return (1 + beta**2) * n_shared / total if total else 1.0


def _factor_of_each(partition: Iterable[Iterable[Hashable]]) -> dict[Hashable, int]:
    factors = LabelFactorization(partition).factors
    return {label: index for index, factor in enumerate(factors) for label in factor}


def _n_pairs(homes: Iterable[Hashable]) -> int:
    return sum(math.comb(size, 2) for size in Counter(homes).values())
