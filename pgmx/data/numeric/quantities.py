"""Whether a column's whole numbers measure something, or only name it.

Neighbouring values of a quantity behave alike: they are about equally frequent, and other columns
have about the same mean at them. Neighbouring codes have nothing in common. So each such *profile*
over the values is given two Gaussian priors, a smooth one and a rough one, and the Bayes factors
are added up. A column that is unrelated has a flat profile, and no say.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp

Floats = NDArray[np.float64]
Codes = NDArray[np.integer]

# With fewer values, a table of states loses little, and an order is hard to tell from chance.
FEWEST_ORDERED = 6
# Up to this many values stay states, though ordered ones.
MOST_ORDERED = 10
# The priors: sizes of a profile's ups and downs, in standard deviations of one row, and the cosine
# waves of a smooth one. More waves would let it pass for rough.
_SIZES = 2.0 ** np.arange(-6, 7)
_N_WAVES = 6
# Log Bayes factors: what makes a column related, and the most that one profile may say. The caps
# keep one odd profile from outvoting the rest.
_RELATED, _MOST_FROM_A_COLUMN, _MOST_FROM_FREQUENCIES = 5, 10, 4
# The prior log odds of a quantity, without and with a sign that codes seldom show.
_PRIOR, _PRIOR_WITH_A_SIGN = -1, 5
# Among codes drawn evenly from any range, the ninth decile is about nine times the first.
_WIDEST_CODES = 30
# More of either would cost time, and only repeat what the first say.
_INDICATORS_A_COLUMN, _PROFILES = 3, 32


def probes(codes: Codes, sizes: Floats, has_order: bool) -> Iterator[Floats]:
    """Numbers that stand for a column in others' profiles: its ranks, or its commonest states."""
    if has_order or len(sizes) == 2:
        yield np.append((sizes.cumsum() - sizes / 2) / sizes.sum(), np.nan)[codes]
        return
    for state in np.argsort(-sizes, kind="stable")[:_INDICATORS_A_COLUMN]:
        yield np.where(codes >= 0, codes == state, np.nan)


def standardized(probes: Floats) -> Floats:
    """(rows, probes) with means of 0 and variances of 1, and 0 in the gaps."""
    centred = probes - np.nanmean(probes, axis=0)
    return np.nan_to_num(centred / np.maximum(np.nanstd(probes, axis=0), 1e-12))


class Probes:
    """The probes of a table's columns, as (rows, probes)."""

    def __init__(self, values: Floats):
        self.values = values
        self._standard = np.ascontiguousarray(standardized(values))

    def most_related(self, by_value: sparse.csr_array, positions: Floats, allowed: Any) -> Floats:
        """The few allowed ones whose profiles are furthest from flat, in either way."""
        if allowed.sum() <= _PROFILES:
            return self.values[:, allowed]
        sums, masses = by_value @ self._standard, by_value.sum(axis=1)
        rough = (1 / masses) @ sums**2
        waves = np.linalg.qr(np.sqrt(masses)[:, None] * _waves(positions))[0]
        smooth = (((waves.T / np.sqrt(masses)) @ sums) ** 2).sum(axis=0)
        # Each is a chi-square statistic, which grows by chance with its degrees of freedom.
        excess = np.maximum(
            (rough - len(masses)) / np.sqrt(len(masses)), (smooth - _N_WAVES) / np.sqrt(_N_WAVES)
        )
        return self.values[:, np.argsort(np.where(allowed, -excess, np.inf))[:_PROFILES]]


def measures(values: Floats, codes: Codes, counts: Floats, probes: Probes, others: Any) -> bool:
    """Whether the sorted distinct `values`, which `codes` index, are a quantity.

    `others` marks the probes that are not of this column.
    """
    n_values, rows = len(values), np.flatnonzero(codes >= 0)
    by_value = sparse.csr_array((counts[rows], (codes[rows], rows)), (n_values, len(codes)))
    masses = by_value.sum(axis=1)
    if _are_amounts(values, masses):
        return True
    evidence = _from_frequencies(values, masses)
    # Halfway between even steps and ranks, so that neither the bulk nor a long tail is squeezed.
    ranks = (masses.cumsum() - masses / 2) / masses.sum()
    positions = (ranks + (np.arange(n_values) + 0.5) / n_values) / 2
    if others.any():
        related = probes.most_related(by_value, positions, others)
        evidence += _from_columns(by_value, positions, related)
    return evidence > 0


def _are_amounts(values: Floats, masses: Floats) -> bool:
    """Whether the values are scattered, and mostly zero, mostly seen once, or very wide in range.

    Other columns are not asked then. A town's population names the town, so its profiles are rough.
    """
    small, large = np.quantile(np.abs(values[values != 0]), [0.1, 0.9])
    is_spread = large > _WIDEST_CODES * small or bool(np.median(masses) <= 1)
    is_spread &= len(values) > MOST_ORDERED
    return _are_scattered(values) and (_is_mostly_zero(values, masses) or is_spread)


def _are_scattered(values: Floats) -> bool:
    sizes = np.abs(values[values != 0])
    return bool(np.ptp(values) + 1 > 2 * len(values) and sizes.max() >= 10 * sizes.min())


def _is_mostly_zero(values: Floats, masses: Floats) -> bool:
    return bool(values[0] == 0 and masses[0] > 3 * masses[1:].max())


def _from_frequencies(values: Floats, masses: Floats) -> float:
    """The log odds of a quantity, from the column alone."""
    is_mostly_zero = _is_mostly_zero(values, masses)
    # Codes are dense, or of one length. They are not negative, mostly zero, or seldom repeated.
    is_seldom_repeated = masses.sum() < 3 * len(values)
    has_a_sign = _are_scattered(values) or values[1] < 0 or is_mostly_zero or is_seldom_repeated
    prior = _PRIOR_WITH_A_SIGN if has_a_sign else _PRIOR

    span = values[-1] - values[0] + 1
    if span <= 3 * len(values):  # values that never occur belong to the profile
        masses = np.bincount((values - values[0]).astype(int), masses).astype(float)
    if is_mostly_zero:
        masses = masses[1:]
    # The square root of a Poisson count has a variance of a quarter.
    roots, even = 2 * np.sqrt(masses + 3 / 8), (np.arange(len(masses)) + 0.5) / len(masses)
    smooth, rough = _log_bayes_factors(roots[:, None], np.ones((len(masses), 1)), even)
    shape = np.logaddexp(0, smooth[0]) - np.logaddexp(0, rough[0])
    return prior + float(np.clip(shape, -_MOST_FROM_FREQUENCIES, _MOST_FROM_FREQUENCIES))


def _from_columns(by_value: sparse.csr_array, positions: Floats, others: Floats) -> float:
    known = ~np.isnan(others)
    others = np.where(known, others, 0)
    sizes, sums = by_value @ known.astype(float), by_value @ others
    means = sums / np.maximum(sizes, 1)
    freedom = sizes.sum(axis=0) - (sizes > 0).sum(axis=0)
    within = (by_value @ others**2 - sums * means).sum(axis=0) / np.maximum(freedom, 1)
    # A function of the column, such as a coarser code, follows its order whatever it is.
    noisy = (within > 1e-9) & (freedom > 5)
    smooth, rough = _log_bayes_factors(
        means[:, noisy] / np.sqrt(within[noisy]), sizes[:, noisy], positions
    )
    related = np.maximum(smooth, rough) > _RELATED
    return float(np.clip(smooth - rough, -_MOST_FROM_A_COLUMN, _MOST_FROM_A_COLUMN)[related].sum())


def _waves(positions: Floats) -> Floats:
    orders = np.arange(1, _N_WAVES + 1)
    return np.cos(np.pi * positions[:, None] * orders) / orders


def _log_bayes_factors(means: Floats, sizes: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """How much likelier each column of `means` is as smooth, and as rough, than as flat.

    A mean has the variance 1 / its size. Roughness adds independent noise to each; smoothness adds
    a few cosine waves, and allows less roughness beside them.
    """
    waves = _waves(positions)
    roughness = np.append(0, _SIZES)
    # Axes from here on: roughness, profile, value.
    precisions = sizes.T / (1 + roughness[:, None, None] ** 2 * sizes.T)
    total = precisions.sum(axis=2)
    centred = means.T - ((precisions * means.T).sum(axis=2) / total)[..., None]
    rough = -0.5 * (
        (precisions * centred**2).sum(axis=2)
        + np.log1p(roughness[:, None, None] ** 2 * sizes.T).sum(axis=2)
        + np.log(total)
    )
    rough -= rough[0].copy()
    wave_sums = precisions @ waves
    products = (waves[:, :, None] * waves[:, None, :]).reshape(len(waves), -1)
    information = (precisions @ products).reshape(*total.shape, _N_WAVES, _N_WAVES)
    information -= wave_sums[..., None] * wave_sums[..., None, :] / total[..., None, None]
    strengths, directions = np.linalg.eigh(information)
    along = np.einsum("rpw,rpwd->rpd", (precisions * centred) @ waves, directions)
    variances = _SIZES[:, None, None, None] ** 2
    widening = 1 + variances * np.maximum(strengths, 0)
    smooth = rough + 0.5 * (variances * along**2 / widening - np.log(widening)).sum(axis=3)
    allowed = 2 * roughness <= _SIZES[:, None]
    return (
        logsumexp(smooth[allowed], axis=0) - np.log(allowed.sum()),
        logsumexp(rough[1:], axis=0) - np.log(len(_SIZES)),
    )
