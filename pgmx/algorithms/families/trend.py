"""A number in a family with a series that wanders or grows, and so will leave its past range.

A curve knows nothing out there, and least squares takes a walk for a series that will come back
(Dickey and Fuller 1979). So this is a straight line in changes, of logs where a series grows by
shares. Levels enter as in an error-correction model (Engle and Granger 1987).
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.dependent_rows.trends import Wandering, wandering_series
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Basis, Term, Uncertainty, as_predictor, spans
from pgmx.algorithms.local_models.regressions import NORMAL_NOISE, Regression, Warp
from pgmx.algorithms.protocols import Floats, Mask
from pgmx.algorithms.regression.fit.terms import design
from pgmx.data.dataset import Dataset

# The 5% point of the t-statistic of another series' level, by Engle and Granger.
_COINTEGRATES = 3.34
# A model that is risky beyond the data is kept if it leaves less than this share of the squares.
_FAR_BETTER = 0.6
# The log scale is exact to a few parts in 10,000, until this factor beyond the table's values.
_LOG_STEP, _REACH = 0.05, 1e4


class Trend(Family):
    """It is fitted to the table's complete rows, since it needs their times."""

    def __init__(self, table: Dataset):
        """`table` has lags, and may hold more variables than the network."""
        lags, series = range(-table.n_lags, 1), wandering_series(table)
        self._kinds: dict[Hashable, Wandering]
        self._kinds = {(name, lag): own for name, own in series.items() for lag in lags}

    def suits(self, child: Variable) -> bool:
        return child.support is not None and child.stand_in is None

    def choose(self, rows: Rows) -> Proposal | None:
        if (line := self._line(rows.child, rows.parents)) is None:
            return None
        model = LocalModel(rows.indices, None, (line.regression(),), rows.child.knots)
        if line.has_trend or len(rows.child.masses):  # a density does not compare with masses
            return Proposal(model, math.inf)
        logs = model.log_density(rows.values, rows.columns) - math.log(_FAR_BETTER) / 2
        return Proposal(model, float(rows.weights @ logs))

    def fit(self, rows: Rows, form: LocalModel) -> LocalModel:
        return form

    def spurious_parents(self, child: Variable, parents: Sequence[Variable]) -> set[int]:
        """Those of a series with a trend whose level only spoils the prediction of the last rows.

        A score takes their agreement for evidence, as it would on series that are steady.
        """
        line = self._line(child, parents) if self.suits(child) else None
        if line is None or not line.has_trend:
            return set()
        bar = _FAR_BETTER * line.late_error(set())
        return {v for v in line.lone if line.late_error({v} | line.own) < bar}

    def _line(self, child: Variable, parents: Sequence[Variable]) -> "_Line | None":
        kinds = {v.index: self._kinds.get(v.table.names[v.index]) for v in (child, *parents)}
        if not parents or not any(kinds.values()) or (len(child.masses) and not kinds[child.index]):
            return None
        rows = np.flatnonzero(child.table.counted(child.index, [p.index for p in parents]))
        n_columns = 1 + sum(1 if parent.is_number else parent.n_options for parent in parents)
        table = child.table.take(rows)
        return _Line(table, child, parents, kinds) if table.n_samples >= 2 * n_columns else None


class _Line:
    """A child's changes, on the level of each series' latest parent and the others' differences."""

    def __init__(
        self,
        table: Dataset,
        child: Variable,
        parents: Sequence[Variable],
        kinds: Mapping[int, Wandering | None],
    ):
        self._table, self._child, own = table, child, kinds[child.index]
        self._scale, self.has_trend = _scale(child, own), bool(own and own.has_trend)
        self._terms = [Term(()), *(Term((_basis(p, kinds[p.index]),)) for p in parents)]
        columns = {p.index: p.column(table.column(p.index)) for p in parents}
        plain = design(self._terms, columns, table.n_rows)
        self._places = {v: at.start for v, at in zip(columns, spans(self._terms)[1:], strict=True)}
        # The coefficients of the parents are `_walk`, plus `_mixing` times those of the changes.
        self._walk, self._mixing = np.zeros(len(plain)), np.eye(len(plain))
        latest, differenced = dict[int, int](), set()
        for v in sorted(filter(kinds.get, columns), key=lambda v: -table.lags[v]):
            if (first := latest.setdefault(table.series[v], v)) != v:
                self._mixing[self._places[first], self._places[v]] = -1
                differenced.add(first)
        self.own = {v for v in latest.values() if table.series[v] == table.series[child.index]}
        self._others = set(latest.values()) - self.own
        self.lone = self._others - differenced
        """The parents that are their series' only one, and so can enter only by their level."""
        self._walk[[self._places[v] for v in self.own]] = 1
        self._design = self._mixing.T @ plain
        self._changes = self._scale(table.numbers[child.index]) - self._walk @ plain

    def regression(self) -> Regression:
        found, root, spread = self._fit(self._needless_levels())
        if self.has_trend:
            found[0] += _recent_mean(self._changes - found @ self._design, self._table)
        location = as_predictor(self._terms, (self._walk + self._mixing @ found)[None])
        uncertainty = Uncertainty(tuple(self._terms), (self._mixing @ root)[None])
        location = location._replace(uncertainties=(uncertainty,))
        log_spread = as_predictor(self._terms[:1], np.log([[spread]]))
        # It keeps its step and its sign, but no bound that only the past has kept to.
        assert self._child.support is not None
        lowest = 0.0 if self._child.marginal.values[0] >= 0 else -np.inf
        support = replace(self._child.support, lowest=lowest, highest=np.inf)
        return Regression(self._scale, location, log_spread, NORMAL_NOISE, support)

    def _needless_levels(self) -> set[int]:
        """Those that are not significant, or do not help the first rows to predict the last.

        The lone ones stay, so that every edge is in the fit.
        """
        optional, own, (found, root, _) = self._others - self.lone, self.own, self._fit(set())
        is_weak = np.abs(found) < _COINTEGRATES * np.linalg.norm(root, axis=1)
        dropped = {v for v in optional if is_weak[self._places[v]]}
        if self.late_error(dropped) > self.late_error(optional | own):
            dropped = optional
        if any(self._fit(dropped)[0][self._places[v]] > 0 for v in own):
            # To run away from itself is a bold claim, which the last rows must bear out.
            is_kept = self.late_error(dropped) < _FAR_BETTER * self.late_error(dropped | own)
        else:  # a series with a trend can return only to another
            is_kept = not self.has_trend or dropped != self._others
        return dropped if is_kept else dropped | own

    def _fit(self, dropped: set[int], rows: Mask | bool = True) -> tuple[Floats, Floats, float]:
        """Least squares: the coefficients, a root of their covariance, and the spread."""
        weights = self._table.row_weights * rows
        weighted = self._design * np.sqrt(weights)
        norms = np.linalg.norm(weighted, axis=1, keepdims=True)
        norms[norms == 0] = norms[[self._places[v] for v in dropped]] = np.inf
        inverse = np.linalg.pinv((weighted / norms).T, 1e-9) / norms
        found = inverse @ (self._changes * np.sqrt(weights))
        squares = weights @ (self._changes - found @ self._design) ** 2
        spread = math.sqrt(squares / max(weights.sum() - np.isfinite(norms).sum(), 1))
        spread = max(spread, 1e-9 * np.abs(self._design[1:]).mean())
        return found, np.asarray(np.linalg.qr(inverse.T, mode="r")).T * spread, spread

    def late_error(self, dropped: set[int]) -> float:
        """Of the last third of the rows, as the others predict them."""
        times = np.asarray(self._table.times)
        is_late = times > np.quantile(times, 2 / 3)
        errors = self._changes - self._fit(dropped, ~is_late)[0] @ self._design
        return float((self._table.row_weights * is_late) @ errors**2)


def _reach(variable: Variable, kind: Wandering | None) -> Floats | None:
    """The ends of its log scale, if it has one: powers of ten, which give away no row's value."""
    least, most = variable.marginal.values[[0, -1]]
    if not (kind and kind.is_log and least > 0):
        return None
    return 10 ** np.log10([least / _REACH, most * _REACH]).round()


def _basis(parent: Variable, kind: Wandering | None) -> Basis:
    if (knots := parent.knots) is None:
        return Basis(parent.index, np.eye(parent.n_options) - 1 / parent.n_options)
    if (reach := _reach(parent, kind)) is None:
        return Basis(parent.index, knots[None], line=(0.0, 1.0))
    return Basis(parent.index, np.log(knots.clip(min=reach[0]))[None], log_floor=float(reach[0]))


def _scale(child: Variable, kind: Wandering | None) -> Warp:
    if (reach := _reach(child, kind)) is None:
        return replace(NORMAL_NOISE, name="linear")
    logs = np.arange(math.log(reach[0]), math.log(reach[1]), _LOG_STEP)
    # A chord lies below the log, by this much on average.
    return Warp("log", np.exp(logs), logs + _LOG_STEP**2 / 12)


def _recent_mean(residuals: Floats, table: Dataset) -> float:
    """By how much the drift has changed: exponential smoothing, at the rate that predicted best."""
    steps, weights = np.unique(np.asarray(table.times), return_inverse=True)[1], table.row_weights
    means, found = np.bincount(steps, residuals * weights) / np.bincount(steps, weights), []
    for decay in 0, 2, 4, 8, 16:  # over the table's length
        kept = [1, -np.exp(-decay / len(means))]
        smoothed = lfilter([1], kept, means) / lfilter([1], kept, np.ones(len(means)))
        found.append((((means[1:] - smoothed[:-1]) ** 2).sum(), smoothed[-1]))
    return float(min(found)[1])
