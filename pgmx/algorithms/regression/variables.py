"""What a variable's own column says about how to model it, in the search and the fit alike."""

from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter

from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.local_models.regressions import Support, close_up
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import N_KNOTS, Marginal
from pgmx.algorithms.regression.terms import Bases, number_bases, state_bases
from pgmx.data.dataset import Dataset

# Knots at even steps, beside those at quantiles.
_N_EVEN_KNOTS = 25
# A number with no more values than this has a point mass at each, and nothing else.
_FEW_VALUES = 6
# Each point mass is one more outcome of a logit.
_MOST_MASSES = 4
# A point mass has this many rows and this share of all, and stands this far above its neighbours.
_MASS_ROWS, _MASS_SHARE, _MASS_RATIO = 5, 0.04, 4
_NEIGHBOURS = np.arange(-3, 4) != 0  # three values on each side
# Zero needs a smaller share if it stands out, and at a larger one need not stand out. Among counts
# it must, since rounding already gives it a share of its own.
_RARE_ZERO_SHARE, _COMMON_ZERO_SHARE = 0.005, 0.02
# An end of the whole numbers that holds this share of the rows is a bound.
_BOUND_SHARE = 0.01


class Variable:
    """States, or a number. A number may have point masses, and a *rest* that is not at one."""

    def __init__(self, table: Dataset, index: int):
        self.table, self.index, self.is_number = table, index, index in table.numbers
        self.is_ordered = self.is_number or index in table.ordered

    @cached_property
    def marginal(self) -> Marginal:
        return self._marginal(self.table.known[self.index])

    @cached_property
    def _natural(self) -> Marginal:
        """What an experimenter set is no point mass or bound, though curves must span it."""
        rows = self.table.counted(self.index)
        is_all = not rows.any() or not self.table.was_set(self.index).any()
        return self.marginal if is_all else self._marginal(rows)

    def _marginal(self, rows: np.ndarray) -> Marginal:
        return Marginal(self.table.column(self.index).astype(float), self.table.row_weights * rows)

    @cached_property
    def masses(self) -> Floats:
        return _point_masses(self._natural) if self.is_number else np.empty(0)

    @cached_property
    def support(self) -> Support | None:
        """That of the rest, if there is one."""
        if not self.is_number or len(self.masses) == len(self._natural.values):
            return None
        support = _support(self._natural, self.masses)
        if not support.whole:
            return support
        return Support(True, *close_up(np.array([*support][1:]), self.masses, 1).tolist(), 1.0)

    @property
    def open_support(self) -> Support:
        return _support(self._natural, self.masses)

    @cached_property
    def n_options(self) -> int:
        """Its states, or its point masses and the rest."""
        if self.is_number:
            return len(self.masses) + (self.support is not None)
        return int(self.table.n_states[self.index])

    @cached_property
    def knots(self) -> Floats | None:
        return _knots(self.marginal, self.masses) if self.is_number else None

    @cached_property
    def bases(self) -> Bases:
        """The functions through which it may enter a child's fit. A constant has none."""
        if self.knots is not None:
            return number_bases(self.index, self.marginal, self.knots, self.masses)
        weights = np.bincount(self.table.codes[self.index], self.table.row_weights, self.n_options)
        return state_bases(self.index, weights[: self.n_options].astype(float), self.is_ordered)

    def column(self, values: np.ndarray) -> Column:
        return Column(values, self.knots)


def _point_masses(marginal: Marginal) -> Floats:
    """Values far too frequent for a smooth distribution: no rain, a week of 40 hours."""
    values, weights, shares = marginal.values, marginal.weights, marginal.shares
    if len(values) <= _FEW_VALUES:
        return values
    around = maximum_filter(weights, footprint=_NEIGHBOURS, mode="constant")
    stands_out = weights > _MASS_RATIO * around
    is_zero = values == 0
    is_mass = stands_out & (shares >= np.where(is_zero, _RARE_ZERO_SHARE, _MASS_SHARE))
    is_count = (values % 1 == 0).all() and values[1] == 1
    is_mass[0] |= is_zero[0] and not is_count and shares[0] >= _COMMON_ZERO_SHARE
    found = np.flatnonzero(is_mass & (weights >= _MASS_ROWS))
    return np.sort(values[found[np.argsort(-weights[found], kind="stable")[:_MOST_MASSES]]])


def _knots(marginal: Marginal, masses: Floats) -> Floats:
    """Where a child's curves may turn. A point mass and its neighbours let them jump there."""
    at_masses = marginal.values.searchsorted(masses)[:, None] + np.arange(-1, 2)
    spread_out = marginal.without(masses)
    beside = marginal.values[at_masses.astype(int).clip(0, len(marginal.values) - 1)]
    knots = np.union1d(spread_out.values[spread_out.spaced(N_KNOTS)], beside)
    # Quantiles leave long steps in the tails, where a square curves as much as anywhere.
    even = marginal.values.searchsorted(np.linspace(knots[0], knots[-1], _N_EVEN_KNOTS)[1:-1])
    added = marginal.values[even.clip(max=len(marginal.values) - 1)]
    distances = np.abs(added[:, None] - knots).min(axis=1)
    return np.union1d(knots, added[distances > (knots[-1] - knots[0]) / (2 * _N_EVEN_KNOTS)])


def _support(marginal: Marginal, masses: Floats) -> Support:
    """An amount stays positive, a share within the whole, and nothing passes a pile of values."""
    values, weights = marginal.values, marginal.weights
    rest = marginal.without(masses)
    whole = bool(((values % 1 == 0) & (np.abs(values) < 2**50)).all())
    is_bound = np.isin(values, masses)
    if whole:
        is_bound |= weights >= max(_MASS_ROWS, _BOUND_SHARE * weights.sum())
    lowest = rest.values[0] if is_bound[0] else -np.inf
    if values[0] >= 0:
        lowest = min(rest.values[0], 1 if whole else rest.moments()[1] / 100)
        lowest = rest.values[0] if is_bound[0] and values[0] > 0 else lowest
    highest = np.inf
    if values[0] >= 0 and (0.97 <= values[-1] <= 1 or values[-1] == 100):  # a share or a percentage
        highest = np.ceil(values[-1])
    return Support(whole, lowest, rest.values[-1] if is_bound[-1] else highest, 1.0 * whole)
