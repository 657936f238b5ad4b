"""Whether a column's whole numbers are a quantity, such as age, or codes, such as regions.

Neighbouring values of a quantity behave alike: they are about equally frequent, and other columns
have about the same mean at them. Neighbouring codes have nothing in common. A *profile* is such a
sequence of frequencies or conditional means. Each gets two Gaussian priors, a smooth one and a
rough one, and the log Bayes factors are summed. An unrelated column has a flat profile, which is
left out.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from scipy import sparse

from pgmx.data.cells.columns import FEW_VALUES, Column, varying_by_name
from pgmx.data.dataset import MAX_TABLE_CELLS, Floats

# With fewer values, a table of states loses little, and an order is hard to tell from chance.
FEWEST_ORDERED = 6
# A quantity with up to this many values is ordered states. More would cost a parameter each.
MOST_ORDERED = 10
# The prior's grid of a profile's amplitudes, in standard deviations of one row. A coarser one is
# quicker, and changes close decisions.
_AMPLITUDES = 2.0 ** np.arange(-6, 7)
# The cosines of a smooth profile. With more, it could imitate a rough one.
_N_COSINES = 6
# The log Bayes factor at which a column counts as related. A lower one lets in chance profiles.
_RELATED = 5
# Caps on the log Bayes factor of one column's means, and of the frequencies. Higher ones would let
# one odd profile outvote the rest.
_MOST_FROM_MEANS, _MOST_FROM_FREQUENCIES = 10, 4
# The prior log odds of a quantity, without and with a trait that codes seldom have. Higher ones
# give an order to more codes that no other column is related to.
_PRIOR, _PRIOR_UNLIKE_CODES = -1, 5
# The log likelihood ratio that keeps a top code. A lower one keeps it on fewer rows, and more often
# a lone 9999.
_TOP_CODE_EVIDENCE = 2
# Of the ninth decile to the first. Among codes drawn evenly from any range it is about 9.
_WIDEST_CODE_RATIO = 30
# The indicators of a column of states, the covariates of a table, and the profiles that are scored
# for a column. More of each find weaker relations, and take longer.
_MOST_INDICATORS, _MOST_COVARIATES, _MOST_PROFILES = 3, 500, 8


class Covariates:
    """The table's columns as standardized numbers, whose means make the profiles."""

    def __init__(self, columns: Sequence[Column], counts: np.ndarray | None):
        n_rows = len(columns[0].codes)
        varying = varying_by_name(columns)
        pairs = ((column, own) for column in varying for own in _covariates(column, counts))
        most = np.clip(MAX_TABLE_CELLS // n_rows, FEW_VALUES, _MOST_COVARIATES)
        found = list(islice(pairs, most))
        self.owners = [column for column, _ in found]
        self.values = np.array([covariate for _, covariate in found]).reshape(len(found), n_rows)
        """(covariates, rows), with means of 0 and variances of 1, and 0 in the gaps."""
        self.by_row = self.values.T.copy()


def _covariates(column: Column, counts: np.ndarray | None) -> Iterator[Floats]:
    """A column's ranks; or, if its values have no order, indicators of the commonest."""
    shares = (sizes := column.sizes(counts)) / sizes.sum()
    scores = [_midranks(sizes)]
    if not column.holds_numbers and len(sizes) > 2:
        commonest = np.argsort(-sizes, kind="stable")[:_MOST_INDICATORS]
        scores = [np.arange(len(sizes)) == state for state in commonest]
    for score in scores:
        centred = score - shares @ score
        yield column.by_row(centred / max(np.sqrt(shares @ centred**2), 1e-12), 0)


def _midranks(frequencies: Floats) -> Floats:
    """Of sorted values with these frequencies, between 0 and 1."""
    return (frequencies.cumsum() - frequencies / 2) / frequencies.sum()


def is_top_code(column: Column, coded: np.ndarray, covariates: Covariates) -> bool:
    """Whether the `coded` rows, now gaps, resemble those of the largest values more than others."""
    values, rest = column.floats(), column.codes >= 0
    others = covariates.values[[owner is not column for owner in covariates.owners]]
    threshold = np.quantile(values[rest], 0.95)
    top = values > threshold if column.values[-1] > threshold else values == threshold
    # A linear discriminant of the top rows, from the covariates that clearly differ there.
    direction = others @ (top / top.sum() - rest / rest.sum())
    direction *= top.sum() * direction**2 / 2 > _RELATED
    scores = direction @ others
    scores -= scores[rest].mean()
    at_top, at_code = scores[top].mean(), scores[coded].mean()
    evidence = coded.sum() * at_top * (at_code - at_top / 2)
    return bool(evidence > _TOP_CODE_EVIDENCE * scores[rest].var())


def is_quantity(column: Column, counts: Floats, covariates: Covariates) -> bool:
    values, frequencies = column.values.astype(float), column.sizes(counts)
    if _are_amounts(values, frequencies):
        return True
    log_odds = _log_odds_from_frequencies(values, frequencies)
    return log_odds + _log_odds_from_means(column, counts, covariates) > 0


def _are_amounts(values: Floats, frequencies: Floats) -> bool:
    """Whether the values are scattered, and mostly zero, mostly seen once, or very wide in range.

    Profiles would mislead here: a town's population identifies the town, so they are rough.
    """
    if not _are_scattered(values):
        return False
    small, large = np.quantile(np.abs(values[values != 0]), [0.1, 0.9])
    is_spread = large > _WIDEST_CODE_RATIO * small or bool(np.median(frequencies) <= 1)
    return _is_mostly_zero(values, frequencies) or (is_spread and len(values) > MOST_ORDERED)


def _are_scattered(values: Floats) -> bool:
    """Whether they fill under half of their range, and span an order of magnitude."""
    sizes = np.abs(values[values != 0])
    return bool(np.ptp(values) + 1 > 2 * len(values) and sizes.max() >= 10 * sizes.min())


def _is_mostly_zero(values: Floats, frequencies: Floats) -> bool:
    return bool(values[0] == 0 and frequencies[0] > 3 * frequencies[1:].max())


def _log_odds_from_frequencies(values: Floats, frequencies: Floats) -> float:
    """The log odds of a quantity, from the column alone."""
    is_mostly_zero = _is_mostly_zero(values, frequencies)
    # Codes are dense, or of one length. They are not negative, mostly zero, or seldom repeated.
    is_seldom_repeated = frequencies.sum() < 3 * len(values)
    is_unlike_codes = (
        _are_scattered(values) or values[1] < 0 or is_mostly_zero or is_seldom_repeated
    )
    prior = _PRIOR_UNLIKE_CODES if is_unlike_codes else _PRIOR

    span = values[-1] - values[0] + 1
    if span <= 3 * len(values):  # values that never occur belong to the profile
        frequencies = np.bincount((values - values[0]).astype(int), frequencies).astype(float)
    if is_mostly_zero:
        frequencies = frequencies[1:]
    # The square root of a Poisson count has a variance of a quarter.
    roots, ones = 2 * np.sqrt(frequencies + 3 / 8), np.ones(len(frequencies))
    smooth, rough = _log_bayes_factors(roots[None], ones[None], _midranks(ones))
    shape = np.logaddexp(0, smooth[0]) - np.logaddexp(0, rough[0])
    return prior + float(np.clip(shape, -_MOST_FROM_FREQUENCIES, _MOST_FROM_FREQUENCIES))


def _log_odds_from_means(column: Column, counts: Floats, covariates: Covariates) -> float:
    """The log Bayes factor for a quantity, from the profiles that are furthest from flat."""
    n_values, weights = len(column.values), counts * (column.codes >= 0)
    by_value = sparse.csc_array(
        (weights, column.codes.clip(0), np.arange(len(counts) + 1)), (n_values, len(counts))
    )
    sums, frequencies = by_value @ covariates.by_row, column.sizes(counts)
    # Halfway between even steps and ranks, so that neither the bulk nor a long tail is squeezed.
    positions = (_midranks(frequencies) + _midranks(np.ones(n_values))) / 2

    def profiles() -> Iterator[tuple[Floats, Floats]]:
        """A covariate's means in standard deviations of one row, and their numbers of rows."""
        for covariate in np.argsort(-_unevenness(sums, frequencies, positions)).tolist():
            known = covariates.owners[covariate].codes >= 0
            sizes = frequencies if known.all() else by_value @ known
            means = sums[:, covariate] / np.maximum(sizes, 1)
            freedom = sizes.sum() - (sizes > 0).sum()
            squares = covariates.values[covariate] ** 2 @ weights - sums[:, covariate] @ means
            # A function of the column, such as a coarser code, follows its order whatever it is.
            is_noisy = freedom > 5 and squares > 1e-9 * freedom
            if is_noisy and covariates.owners[covariate] is not column:
                yield means / np.sqrt(squares / freedom), sizes

    if not (chosen := list(islice(profiles(), _MOST_PROFILES))):
        return 0
    means, sizes = np.array(chosen).transpose(1, 0, 2)
    smooth, rough = _log_bayes_factors(means, sizes, positions)
    related = np.maximum(smooth, rough) > _RELATED
    return float(np.clip(smooth - rough, -_MOST_FROM_MEANS, _MOST_FROM_MEANS)[related].sum())


def _unevenness(sums: Floats, frequencies: Floats, positions: Floats) -> Floats:
    """How far each profile is from flat: the greater of two standardized chi-square statistics."""
    scores = sums / np.sqrt(frequencies)[:, None]
    cosines = np.linalg.qr(np.sqrt(frequencies)[:, None] * _cosines(positions))[0]
    excesses = [
        ((own**2).sum(axis=0) - len(own)) / len(own) ** 0.5 for own in (scores, cosines.T @ scores)
    ]
    return np.max(excesses, axis=0)


def _cosines(positions: Floats) -> Floats:
    orders = np.arange(1, _N_COSINES + 1)
    return np.cos(np.pi * positions[:, None] * orders) / orders


def _log_bayes_factors(means: Floats, sizes: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """For each row of `means`: smooth against flat, and rough against flat.

    A mean has the variance 1 / its size. Roughness adds independent noise to each; smoothness adds
    a few cosines, and allows less roughness beside them.
    """
    cosines = _cosines(positions)
    roughness = np.append(0, _AMPLITUDES)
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
    cosine_sums = precisions @ cosines
    products = (cosines[:, :, None] * cosines[:, None, :]).reshape(len(cosines), -1)
    information = (precisions @ products).reshape(*total.shape, _N_COSINES, _N_COSINES)
    information -= cosine_sums[..., None] * cosine_sums[..., None, :] / total[..., None, None]
    strengths, directions = np.linalg.eigh(information)
    along = np.einsum("rpw,rpwd->rpd", (precisions * centred) @ cosines, directions)
    variances = _AMPLITUDES[:, None, None, None] ** 2
    widening = 1 + variances * np.maximum(strengths, 0)
    smooth = rough + 0.5 * (variances * along**2 / widening - np.log(widening)).sum(axis=3)
    allowed = 2 * roughness <= _AMPLITUDES[:, None]
    return (
        np.logaddexp.reduce(smooth[allowed]) - np.log(allowed.sum()),
        np.logaddexp.reduce(rough[1:]) - np.log(len(_AMPLITUDES)),
    )
