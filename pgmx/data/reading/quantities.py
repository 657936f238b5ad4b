"""Whether a column's whole numbers measure something, or only name it.

Neighbouring values of a quantity behave alike: they are about equally frequent, and other columns
have about the same mean at them. Neighbouring codes have nothing in common. So each such *profile*
over the values is given two Gaussian priors, a smooth one and a rough one, and the Bayes factors
are added up. A column that is unrelated has a flat profile, and no say.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from scipy import sparse

from pgmx.data.columns import FEW_VALUES, Column
from pgmx.data.dataset import MAX_TABLE_CELLS, Floats
from pgmx.data.names import name_order

# With fewer values, a table of states loses little, and an order is hard to tell from chance.
FEWEST_ORDERED = 6
# Up to this many values stay states, though ordered ones.
MOST_ORDERED = 10
# The priors: sizes of a profile's ups and downs, in standard deviations of one row, and the cosine
# waves of a smooth one. More waves would let it pass for rough.
_SIZES = 2.0 ** np.arange(-6, 7)
_N_WAVES = 6
# The log Bayes factor that counts as a clear sign. One profile may say twice as much and no more,
# so that an odd one cannot outvote the rest.
_CLEAR = 5
# For coded rows to be like those of the largest values. A lower one keeps a top code on fewer
# rows, and more often a lone 9999.
_ALIKE = 2
# The prior log odds of a quantity, without a sign that codes seldom show.
_PRIOR = -1
# Among codes drawn evenly from any range, the ninth decile is about nine times the first.
_WIDEST_CODES = 30
# More of either would cost time, and only repeat what the first say.
_INDICATORS_A_COLUMN, _PROFILES = 3, 8
# How many probes are asked about a column, so that time stays linear in the columns.
_MOST_PROBES = 500


class Probes:
    """Numbers that stand for the columns in each other's profiles."""

    def __init__(self, columns: Sequence[Column], counts: np.ndarray | None):
        n_rows = len(columns[0].codes)
        varying = sorted((c for c in columns if c.varies), key=lambda c: name_order(c.name))
        probes = ((column, probe) for column in varying for probe in _probes(column, counts))
        found = list(islice(probes, np.clip(MAX_TABLE_CELLS // n_rows, FEW_VALUES, _MOST_PROBES)))
        self.owners = [column for column, _ in found]
        self.values = np.array([probe for _, probe in found]).reshape(len(found), n_rows)
        """(probes, rows), with means of 0 and variances of 1, and 0 in the gaps."""
        self.by_row = self.values.T.copy()


def _probes(column: Column, counts: np.ndarray | None) -> Iterator[Floats]:
    """A column's ranks; or, if its values have no order, indicators of the commonest."""
    shares = (sizes := column.sizes(counts)) / sizes.sum()
    scores = [shares.cumsum() - shares / 2]
    if not column.holds_numbers and len(sizes) > 2:
        commonest = np.argsort(-sizes, kind="stable")[:_INDICATORS_A_COLUMN]
        scores = [np.arange(len(sizes)) == state for state in commonest]
    for score in scores:
        centred = score - shares @ score
        yield column.by_row(centred / max(np.sqrt(shares @ centred**2), 1e-12), 0)


def is_top_code(column: Column, coded: np.ndarray, probes: Probes) -> bool:
    """Whether the `coded` rows, now gaps, resemble those of the largest values more than others."""
    values, rest = column.floats(), column.codes >= 0
    others = probes.values[[owner is not column for owner in probes.owners]]
    threshold = np.quantile(values[rest], 0.95)
    top = values > threshold if column.values[-1] > threshold else values == threshold
    direction = others @ (top / top.sum() - rest / rest.sum())
    direction *= top.sum() * direction**2 / 2 > _CLEAR
    scores = direction @ others
    scores -= scores[rest].mean()
    at_top, at_code = scores[top].mean(), scores[coded].mean()
    return bool(coded.sum() * at_top * (at_code - at_top / 2) > _ALIKE * scores[rest].var())


def measures(column: Column, counts: Floats, probes: Probes) -> bool:
    """Whether the column's whole numbers are a quantity."""
    values, masses = column.values.astype(float), column.sizes(counts)
    if _are_amounts(values, masses):
        return True
    return _from_frequencies(values, masses) + _from_columns(column, counts, probes) > 0


def _are_amounts(values: Floats, masses: Floats) -> bool:
    """Whether the values are scattered, and mostly zero, mostly seen once, or very wide in range.

    Other columns are not asked then. A town's population names the town, so its profiles are rough.
    """
    if not _are_scattered(values):
        return False
    small, large = np.quantile(np.abs(values[values != 0]), [0.1, 0.9])
    is_spread = large > _WIDEST_CODES * small or bool(np.median(masses) <= 1)
    return _is_mostly_zero(values, masses) or (is_spread and len(values) > MOST_ORDERED)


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
    prior = _CLEAR if has_a_sign else _PRIOR

    span = values[-1] - values[0] + 1
    if span <= 3 * len(values):  # values that never occur belong to the profile
        masses = np.bincount((values - values[0]).astype(int), masses).astype(float)
    if is_mostly_zero:
        masses = masses[1:]
    # The square root of a Poisson count has a variance of a quarter.
    roots, even = 2 * np.sqrt(masses + 3 / 8), (np.arange(len(masses)) + 0.5) / len(masses)
    smooth, rough = _log_bayes_factors(roots[None], np.ones((1, len(masses))), even)
    shape = np.logaddexp(0, smooth[0]) - np.logaddexp(0, rough[0])
    return prior + float(np.clip(shape, 1 - _CLEAR, _CLEAR - 1))  # which leaves a sign standing


def _from_columns(column: Column, counts: Floats, probes: Probes) -> float:
    """The log Bayes factor for a quantity, from the profiles that are furthest from flat."""
    n_values, weights = len(column.values), counts * (column.codes >= 0)
    by_value = sparse.csc_array(
        (weights, column.codes.clip(0), np.arange(len(counts) + 1)), (n_values, len(counts))
    )
    sums, masses = by_value @ probes.by_row, column.sizes(counts)
    # Halfway between even steps and ranks, so that neither the bulk nor a long tail is squeezed.
    ranks = (masses.cumsum() - masses / 2) / masses.sum()
    positions = (ranks + (np.arange(n_values) + 0.5) / n_values) / 2

    def profiles() -> Iterator[tuple[Floats, Floats]]:
        """A probe's means in standard deviations of one row, and their numbers of rows."""
        for probe in np.argsort(-_unevenness(sums, masses, positions)).tolist():
            known = probes.owners[probe].codes >= 0
            sizes = masses if known.all() else by_value @ known
            means, freedom = sums[:, probe] / np.maximum(sizes, 1), sizes.sum() - (sizes > 0).sum()
            squares = probes.values[probe] ** 2 @ weights - sums[:, probe] @ means
            # A function of the column, such as a coarser code, follows its order whatever it is.
            if probes.owners[probe] is not column and freedom > 5 and squares > 1e-9 * freedom:
                yield means / np.sqrt(squares / freedom), sizes

    if not (chosen := list(islice(profiles(), _PROFILES))):
        return 0
    means, sizes = np.array(chosen).transpose(1, 0, 2)
    smooth, rough = _log_bayes_factors(means, sizes, positions)
    related = np.maximum(smooth, rough) > _CLEAR
    return float(np.clip(smooth - rough, -2 * _CLEAR, 2 * _CLEAR)[related].sum())


def _unevenness(sums: Floats, masses: Floats, positions: Floats) -> Floats:
    """Of each profile, as a rough or a smooth one: a chi-square statistic's excess over chance."""
    scores = sums / np.sqrt(masses)[:, None]
    waves = np.linalg.qr(np.sqrt(masses)[:, None] * _waves(positions))[0]
    excesses = [
        ((own**2).sum(axis=0) - len(own)) / len(own) ** 0.5 for own in (scores, waves.T @ scores)
    ]
    return np.max(excesses, axis=0)


def _waves(positions: Floats) -> Floats:
    orders = np.arange(1, _N_WAVES + 1)
    return np.cos(np.pi * positions[:, None] * orders) / orders


def _log_bayes_factors(means: Floats, sizes: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """How much likelier each row of `means` is as smooth, and as rough, than as flat.

    A mean has the variance 1 / its size. Roughness adds independent noise to each; smoothness adds
    a few cosine waves, and allows less roughness beside them.
    """
    waves = _waves(positions)
    roughness = np.append(0, _SIZES)
    # Axes from here on: roughness, profile, value.
    precisions = sizes / (1 + roughness[:, None, None] ** 2 * sizes)
    total = precisions.sum(axis=2)
    centred = means - ((precisions * means).sum(axis=2) / total)[..., None]
    rough = -0.5 * (
        (precisions * centred**2).sum(axis=2)
        + np.log1p(roughness[:, None, None] ** 2 * sizes).sum(axis=2)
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
        np.logaddexp.reduce(smooth[allowed]) - np.log(allowed.sum()),
        np.logaddexp.reduce(rough[1:]) - np.log(len(_SIZES)),
    )
