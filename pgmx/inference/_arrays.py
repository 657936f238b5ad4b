"""The F-measure maximiser on plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgmx.algorithms.decision.f_measure import (
    CountDistribution,
    best_f_decision,
    count_distribution,
)

_SUM_TOLERANCE = 1e-4  # single precision, or tables printed to five places


def maximize_f_measure(
    probabilities: Any,
    label_sets: Any = None,
    *,
    beta: float = 1.0,
    return_expected_f: bool = False,
) -> Any:
    """The 0/1 prediction with the best expected F-measure, for one row or for many.

    Parameters
    ----------
    probabilities : array of shape (C,) or (rows, C), or a list of one such array for each factor
        The probability of each of the C label sets. Without `label_sets`, the probability that
        each of C independent labels is positive.
    label_sets : 0/1 array of shape (C, labels), or a list of one such array for each factor
        They may repeat, as samples do. Factors are independent, and their labels follow one
        another in the answer.
    beta : float, default 1
        Above 1, recall counts for more than precision.
    return_expected_f : bool, default False
        Return a pair: the prediction, and its expected F-measure.

    Returns
    -------
    numpy.ndarray of shape (labels,) or (rows, labels)

    References
    ----------
    .. [1] K. Dembczyński, W. Waegeman, W. Cheng and E. Hüllermeier, "An Exact Algorithm for
       F-Measure Maximization", NIPS 2011.

    Examples
    --------
    >>> from pgmx.inference import maximize_f_measure
    >>> maximize_f_measure([0.45, 0.4, 0.05]).tolist()
    [1, 1, 0]
    """
    if label_sets is None:
        tables = [_as_probabilities(probabilities)]
        factors = [_single_label(chances) for chances in np.atleast_2d(tables[0]).T]
    else:
        if not _lists_factors(label_sets):
            probabilities, label_sets = [probabilities], [label_sets]
        if len(probabilities) != len(label_sets):
            raise ValueError(
                f"label_sets has {len(label_sets)} factors, but probabilities has "
                f"{len(probabilities)}."
            )
        tables = list(map(_as_probabilities, probabilities))
        if len({table.shape[:-1] for table in tables}) > 1:
            raise ValueError("The factors' probabilities differ in their number of rows.")
        factors = list(map(_factor, tables, label_sets))

    chosen, expected = best_f_decision(factors, beta)
    rows = 0 if tables[0].ndim == 1 else slice(None)
    prediction = chosen[rows].astype(np.int64)
    return (prediction, expected[rows]) if return_expected_f else prediction


def _lists_factors(label_sets: Any) -> bool:
    if isinstance(label_sets, list | tuple):
        return len(label_sets) > 0 and np.ndim(label_sets[0]) == 2
    return np.ndim(label_sets) == 3


def _as_probabilities(probabilities: ArrayLike) -> np.ndarray:
    table = np.asarray(probabilities, dtype=float)
    if table.ndim not in (1, 2) or table.size == 0:
        raise ValueError(
            f"probabilities must be a non-empty vector or matrix, not of shape {table.shape}."
        )
    if not 0 <= table.min() <= table.max() <= 1 + _SUM_TOLERANCE:
        raise ValueError("probabilities must lie between 0 and 1, and none may be NaN.")
    return table.clip(max=1)


def _single_label(chances: np.ndarray) -> CountDistribution:
    joint = np.column_stack([np.zeros_like(chances), chances])
    return CountDistribution(joint[:, None], np.column_stack([1 - chances, chances]))


def _factor(table: np.ndarray, label_sets: ArrayLike) -> CountDistribution:
    table, sets = np.atleast_2d(table), np.asarray(label_sets)
    if sets.ndim != 2 or sets.size == 0 or len(sets) != table.shape[1]:
        raise ValueError(
            f"label_sets must have a row for each of the {table.shape[1]} probabilities and a "
            f"column for each label, not the shape {sets.shape}."
        )
    if not ((sets == 0) | (sets == 1)).all():
        raise ValueError("label_sets must hold only 0 and 1, or booleans.")
    totals = table.sum(axis=1)
    worst = np.abs(totals - 1).argmax()
    if abs(totals[worst] - 1) > _SUM_TOLERANCE:
        raise ValueError(
            f"A factor's probabilities must sum to 1, not {totals[worst]:g} (row {worst})."
        )
    return count_distribution(table / totals[:, None], sets == 1)
