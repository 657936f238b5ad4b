"""What a variable's own column says about how to model it, in the search and the fit alike."""

from functools import cached_property

import numpy as np

from pgmx.algorithms.columns.bases import Bases, number_bases, state_bases
from pgmx.algorithms.columns.marginals import CROWD, Marginal
from pgmx.algorithms.columns.support import point_masses, support_of
from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.local_models.regressions import Support
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# Knots at quantiles, and at even steps. More follow a curve more closely, and make larger files.
_N_KNOTS, _N_EVEN_KNOTS = 33, 25
# Knots past the data, in multiples of its range. Curves are level from the last.
_BEYOND = np.array([0.25, 1, 3, 8, 24, 64])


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
        return self.ranked(self.table.column(self.index), self.table.row_weights * rows)

    def ranked(self, values: np.ndarray, weights: Floats) -> Marginal:
        """Of some of the table's rows. A sampling weight does not make a crowd of one."""
        return Marginal(values.astype(float), weights, self._most_copies)

    @cached_property
    def _most_copies(self) -> float:
        """A value that never changes within a group is that group's, however many rows it has."""
        most, groups = float(self.table.row_counts.max()), self.table.groups
        if groups is None or not self.is_number:
            return most
        _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
        values = self.table.numbers[self.index]
        is_constant = not (np.abs(values - values[firsts[which]]) > 0).any()
        return most * len(firsts) / len(groups) if is_constant else most

    @cached_property
    def stand_in(self) -> float | None:
        """The number in the cells that do not apply, which have a last bin of their own."""
        states = self.table.states[self.index]
        if not self.is_number or not states or states[-1] is not None:
            return None
        is_absent = self.table.codes[self.index] == len(states) - 1
        return float(self.table.numbers[self.index][is_absent][0])

    @cached_property
    def _applying(self) -> Marginal:
        absent = self.stand_in is not None
        return self._natural.without(np.array([self.stand_in])) if absent else self._natural

    @cached_property
    def masses(self) -> Floats:
        """In order, after any stand-in."""
        masses = point_masses(self._applying) if self.is_number else np.empty(0)
        return masses if self.stand_in is None else np.append(self.stand_in, masses)

    @cached_property
    def support(self) -> Support | None:
        """That of the rest, if there is one."""
        if not self.is_number or len(self.masses) == len(self._natural.values):
            return None
        return support_of(self._applying, self.masses)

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


def _knots(marginal: Marginal, masses: Floats) -> Floats:
    """Where a child's curves may turn. Knots close beside a point mass let them jump there."""
    if len(marginal.values) < 2:
        return marginal.values
    (low, high), rest = marginal.span, marginal.without(masses)
    knots = np.r_[low, high, masses]
    if len(rest.values):
        n_knots = int(np.clip(rest.n_samples / CROWD, 2, _N_KNOTS))
        levels = (1 - np.cos(np.linspace(0, np.pi, n_knots))) / 2
        few = rest.values[rest.sizes >= CROWD] if len(rest.values) <= _N_KNOTS else np.empty(0)
        # Quantiles leave long steps in the tails, where a square curves as much as anywhere.
        knots = np.r_[knots, few, rest.landmarks(levels)]
        even = np.linspace(low, high, _N_EVEN_KNOTS)
        is_apart = np.abs(even[:, None] - knots).min(axis=1) > (even[1] - even[0]) / 2
        beside = masses[:, None] + (high - low) * np.array([-1e-7, 1e-7])
        knots = np.r_[knots, even[is_apart & (len(few) == 0)], beside.clip(low, high).ravel()]
    # An amount's logarithm has far to go before zero.
    small = low / np.array([4, 32]) if 0 < low < high / 4 else []
    beyond = (high - low) * _BEYOND
    return np.unique(np.r_[knots, low - beyond, high + beyond, small])
