"""From each label's tests to the pairs that are dependent, at a level that holds over all pairs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln
from statsmodels.stats.multitest import multipletests, multitest_alias

from pgmx.algorithms.label_factors.searches import Neighbourhood
from pgmx.algorithms.protocols import Floats, Mask


class PValues(NamedTuple):
    """All are (labels, labels), and row i comes from the tests of label i."""

    log_p: Floats
    tested_twice: Mask
    """The pairs whose two tests differ, so that the smaller p-value has had two chances."""
    joinable: Mask
    """The pairs that the search would join if their test is significant."""

    @classmethod
    def of(cls, found: Sequence[Neighbourhood]) -> "PValues":
        log_p = np.array([own.log_p_values for own in found])
        joinable = np.ones(log_p.shape, bool)
        for row, own in zip(joinable, found, strict=True):
            if own.conditions is not None:
                row[:] = np.isin(range(len(row)), list(own.conditions))
        differ = ~np.isclose(log_p, log_p.T)
        return cls(log_p, differ & (log_p < 0) & (log_p.T < 0), joinable | joinable.T)

    def valid_log_p(self) -> Floats:
        """One p-value for each pair, which keeps its level."""
        return np.minimum(np.minimum(self.log_p, self.log_p.T) + math.log(2) * self.tested_twice, 0)

    def with_copies(self, codes: np.ndarray) -> "PValues":
        """Labels that agree in every row have at most the p-value of that being chance.

        Features that fix a label leave nothing to test, yet its copy belongs in its factor.
        """
        copies, log_p = are_copies(codes), self.log_p.copy()
        for label in np.flatnonzero(copies.any(axis=1)):
            counts = np.unique(codes[label], return_counts=True)[1]
            # Of all orders of the rows, only those that keep or exchange the states give a copy.
            log_orders = gammaln(counts + 1).sum() + gammaln(len(counts) + 1)
            log_chance = log_orders - gammaln(counts.sum() + 1)
            np.minimum(log_p[label], log_chance, out=log_p[label], where=copies[label])
        return PValues(log_p, self.tested_twice, self.joinable | copies)


class Verdict(NamedTuple):
    """A value for each pair, in the order of `np.triu_indices`."""

    columns: dict[str, Floats]  # log_p_value, and after a correction adjusted_p_value
    dependent: Mask
    n_labels: int

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The dependent ones."""
        ends = (own[self.dependent].tolist() for own in np.triu_indices(self.n_labels, 1))
        return list(zip(*ends, strict=True))


def judge(p_values: PValues, alpha: float, correction: str | None) -> Verdict:
    """Without a correction, a pair is dependent if either label's test says so."""
    pairs = np.triu_indices(len(p_values.log_p), 1)
    log_p = np.minimum(p_values.log_p, p_values.log_p.T)[pairs]
    dependent = (log_p < math.log(alpha)) & p_values.joinable[pairs]
    columns = {"log_p_value": log_p}
    if correction is not None and len(log_p):
        valid = np.exp(p_values.valid_log_p()[pairs])
        rejected, columns["adjusted_p_value"] = _corrected(valid, alpha, correction)
        dependent &= rejected
    return Verdict(columns, dependent, len(p_values.log_p))


def check_correction(correction: str | None) -> None:
    if correction is not None and str(correction).lower() not in multitest_alias:
        raise ValueError(
            f"Unknown correction {correction!r}. Choose a method of statsmodels' multipletests, "
            "such as 'bonferroni', 'holm' or 'fdr_bh', or None."
        )


def _corrected(p_values: Floats, alpha: float, correction: str) -> tuple[Mask, Floats]:
    """Which are rejected, and the adjusted p-values."""
    if multitest_alias[correction.lower()] != "h":
        return multipletests(p_values, alpha, correction)[:2]
    # For Holm's method statsmodels collects garbage, which takes longer than a small search.
    order, adjusted = p_values.argsort(), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted <= alpha, np.minimum(adjusted, 1)


def are_copies(codes: np.ndarray) -> Mask:
    """(variables, variables): two that split the rows alike, whatever their states are called."""
    splits: dict[bytes, int] = {}
    numbers = np.empty(len(codes), np.int64)
    for variable, column in enumerate(codes):
        _, first_rows, states = np.unique(column, return_index=True, return_inverse=True)
        in_order_seen = first_rows.argsort().argsort().astype(np.int16)[states]
        numbers[variable] = splits.setdefault(in_order_seen.tobytes(), len(splits))
    return (numbers[:, None] == numbers) & ~np.eye(len(codes), dtype=bool)
