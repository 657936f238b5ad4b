"""Series that wander or grow, and so will leave the range of their past.

A curve knows nothing out there, and least squares takes a walk for a series that will come back
(Dickey and Fuller 1979). So a family with such a series is a straight line in its changes, of logs
where it grows by shares. A level enters only where the rows show that it does, as in an
error-correction model (Engle and Granger 1987).
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Basis, Term, Uncertainty, as_predictor, spans
from pgmx.algorithms.local_models.regressions import Regression, Support, Warp
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# The 5% points of the t-statistic of a level: Dickey and Fuller's, and Engle and Granger's.
_RETURNS, _COINTEGRATES = 2.86, 3.34
# Of the rows, the last ones, on which levels must prove themselves.
_LATE_SHARE = 1 / 3
# A series has a trend if time explains this share of it. One walk in five passes for that.
_TREND_SHARE = 0.7
# A model that is risky beyond the data is kept if it leaves less than this share of the squares.
_FAR_BETTER = 0.6
# The log scale is exact to a few parts in 10,000, until this factor beyond the table's values.
_LOG_STEP, _REACH = 0.05, 1e4
# As shares of the table's length, how long ago a change of drift may have been.
_MEMORIES = np.inf, 1 / 2, 1 / 4, 1 / 8, 1 / 16
_NORMAL = Warp("normal", np.array([0.0, 1.0]), np.array([0.0, 1.0]))


class Wandering(NamedTuple):
    is_log: bool
    has_trend: bool


def wandering_series(table: Dataset) -> dict[Hashable, Wandering]:
    """Of a table with lags, by the names of its series."""
    names: Any = table.names
    pairs = {
        names[v][0]: (v, table.index[names[v][0], -1])
        for v in table.numbers
        if table.lags[v] == 0 and isinstance(names[v], tuple) and (names[v][0], -1) in table.index
    }
    found = {name: _wandering(table, *pair) for name, pair in pairs.items()}
    return {name: own for name, own in found.items() if own}


def _wandering(table: Dataset, present: int, past: int) -> Wandering | None:
    rows = table.counted(present, [past])
    now, before = table.numbers[present][rows], table.numbers[past][rows]
    if len(now) < 5 or not np.ptp(before) or table.times is None:
        return None
    is_log = False
    if min(now.min(), before.min()) > 0:
        # By likelihood. The sizes of changes, and not their squares, so that no outlier decides.
        both = now - before, np.log(now / before)
        plain, shares = (np.abs(x - np.median(x)).mean() + 1e-300 for x in both)
        if is_log := bool(len(now) * (np.log(plain / shares) - np.log(now).mean()) > 1):
            now, before = np.log(now), np.log(before)
    changes = now - before
    if not np.ptp(changes):
        return Wandering(is_log, True)
    groups = np.zeros(len(now), int) if table.groups is None else table.groups[rows]
    sizes = np.maximum(np.bincount(groups), 1)
    level, time = (x - (np.bincount(groups, x) / sizes)[groups] for x in (now, table.times[rows]))
    has_trend = bool((level @ time) ** 2 > _TREND_SHARE * (level @ level) * (time @ time))
    correlation = np.corrcoef(changes, before)[0, 1]
    returns = -correlation * np.sqrt(len(now) - 2) > _RETURNS * np.sqrt(1 - correlation**2)
    return Wandering(is_log, has_trend) if has_trend or not returns else None


def on_steady_scales(table: Dataset) -> Dataset:
    """With logs in place of the series that grow by shares."""
    logged = {name for name, own in wandering_series(table).items() if own.is_log}
    names: Any = table.names
    numbers = {
        v: np.log(x) if names[v][0] in logged and np.nanmin(x) > 0 else x
        for v, x in table.numbers.items()
    }
    return replace(table, numbers=numbers) if logged else table


def with_trends(
    models: Sequence[LocalModel], table: Dataset, wandering: dict[Hashable, Wandering]
) -> list[LocalModel]:
    """The models of `table`'s variables, with lines where a family has a series that wanders."""
    series = [name[0] if isinstance(name, tuple) else None for name in table.names]
    kinds = [wandering.get(name) for name in series]
    found = list(models)
    for child, model in enumerate(models):
        family, rows = (child, *model.parents), table.counted(child, model.parents)
        if model.regressions and model.parents and any(kinds[v] for v in family):
            line = _Line(table.take(np.flatnonzero(rows)), models, child, series, kinds)
            found[child] = line.fit() or model
    return found


class _Line:
    def __init__(
        self,
        table: Dataset,
        models: Sequence[LocalModel],
        child: int,
        series: Sequence[Hashable],
        kinds: Sequence[Wandering | None],
    ):
        self._table, self._models, self._child = table, models, child
        self._model, self._series, self._kinds = models[child], series, kinds
        # Each series' latest parent comes first, and holds its level.
        self._parents = sorted(self._model.parents, key=lambda v: -table.lags[v])

    def fit(self) -> LocalModel | None:
        """None if the rows are too few, or the model that it had fits them far better."""
        table, model = self._table, self._model
        n_columns = 1 + sum(1 if v in table.numbers else table.n_states[v] for v in self._parents)
        if table.n_samples < 2 * n_columns or model.stand_in is not None:
            return None
        terms = [Term(()), *(Term((self._basis(v),)) for v in self._parents)]
        columns = {v: self._models[v].column(table.column(v)) for v in self._parents}
        design = np.vstack([np.ones(table.n_rows), *(t.bases[0](columns) for t in terms[1:])])
        values, scale = table.numbers[self._child], self._scale()
        places = {v: span.start for v, span in zip(self._parents, spans(terms)[1:], strict=True)}
        coefficients, root, spread = self._estimate(design, scale(values), places)
        if self._has_trend:
            coefficients[0] += _recent_mean(scale(values) - coefficients @ design, table)
        means = scale.inverse(coefficients @ design), model.mean(columns, 1)
        of_line, of_curves = (table.row_weights @ (values - mean) ** 2 for mean in means)
        if of_curves < _FAR_BETTER * of_line and not self._has_trend:
            return None
        location = as_predictor(terms, coefficients[None])
        location = location._replace(uncertainties=(Uncertainty(tuple(terms), root[None]),))
        log_spread = as_predictor(terms[:1], np.log([[spread]]))
        regression = Regression(scale, location, log_spread, _NORMAL, self._support())
        return replace(model, choice=None, regressions=(regression,), masses=np.empty(0))

    @property
    def _has_trend(self) -> bool:
        return bool((kind := self._kinds[self._child]) and kind.has_trend)

    def _is_log(self, v: int) -> bool:
        return bool((kind := self._kinds[v]) and kind.is_log and self._table.numbers[v].min() > 0)

    def _basis(self, v: int) -> Basis:
        if (knots := self._models[v].knots) is None:
            n_states = len(self._models[v].constants)
            return Basis(v, np.eye(n_states) - 1 / n_states)
        values = self._table.numbers[v]
        if self._is_log(v):
            floor = _reach(values)[0]
            return Basis(v, np.log(np.maximum(knots, floor))[None], log_floor=floor)
        return Basis(v, knots[None], line=(0.0, 1.0))

    def _scale(self) -> Warp:
        if not self._is_log(self._child):
            return replace(_NORMAL, name="linear")
        low, high = np.log(_reach(self._table.numbers[self._child]))
        logs = np.arange(low, high, _LOG_STEP)
        # A chord lies below the log, by this much on average.
        return Warp("log", np.exp(logs), logs + _LOG_STEP**2 / 12)

    def _support(self) -> Support:
        """Its step and its sign, but no bound that only the past has kept to."""
        is_amount = self._table.numbers[self._child].min() >= 0
        support = self._model.regressions[0].support
        return replace(support, lowest=0.0 if is_amount else -np.inf, highest=np.inf)

    def _estimate(
        self, design: Floats, values: Floats, places: dict[int, int]
    ) -> tuple[Floats, Floats, float]:
        """The coefficients, a root of their covariance, and the spread."""
        # `mixing` takes the coefficients of levels and differences to those of the parents.
        mixing, walk = np.eye(len(design)), np.zeros(len(design))
        levels: dict[Hashable, int] = {}
        for v, place in places.items():
            if self._kinds[v] and (first := levels.setdefault(self._series[v], place)) != place:
                mixing[first, place] = -1
        own = levels.pop(self._series[self._child], None)
        if own is not None:
            walk[own] = 1
        regressors, changes = mixing.T @ design, values - walk @ design
        kept = self._select(regressors, changes, own, set(levels.values()))
        found, of_kept, spread = _least_squares(regressors[kept], changes, self._table.row_weights)
        root = np.zeros((len(design), len(design)))
        root[:, : len(kept)] = mixing[:, kept] @ of_kept
        return walk + mixing[:, kept] @ found, root, spread

    def _select(
        self, regressors: Floats, changes: Floats, own: int | None, others: set[int]
    ) -> list[int]:
        """Drop levels until each is significant, and helps the first rows to predict the last."""
        weights, times = self._table.row_weights, self._table.times
        assert times is not None
        is_late = times > np.quantile(times, 1 - _LATE_SHARE)

        def late_error(chosen: list[int]) -> float:
            found = _least_squares(regressors[chosen], changes, weights * ~is_late)[0]
            return float((weights * is_late) @ (changes - found @ regressors[chosen]) ** 2)

        kept = list(range(len(regressors)))
        while others:
            found, root, _ = _least_squares(regressors[kept], changes, weights)
            scores = np.abs(found) / (np.linalg.norm(root, axis=1) + 1e-300)
            score, weakest = min((scores[kept.index(k)], k) for k in others)
            without = [k for k in kept if k not in others and k != own]
            if score >= _COINTEGRATES and late_error(kept) <= late_error(without):
                break
            kept.remove(weakest)
            others.remove(weakest)
        if own is None:
            return kept
        without = [k for k in kept if k != own]
        if _least_squares(regressors[kept], changes, weights)[0][kept.index(own)] > 0:
            # To run away from itself is a bold claim, which the last rows must bear out.
            return kept if late_error(kept) < _FAR_BETTER * late_error(without) else without
        # A series with a trend can return only to another.
        return without if self._has_trend and not others else kept


def _reach(values: Floats) -> tuple[float, float]:
    """In powers of ten, so that a stored model holds no row's value."""
    low, high = 10 ** np.log10([values.min() / _REACH, values.max() * _REACH]).round()
    return float(low), float(high)


def _recent_mean(residuals: Floats, table: Dataset) -> float:
    """By how much the drift has changed: exponential smoothing, at the rate that predicted best."""
    assert table.times is not None
    steps = np.unique(table.times, return_inverse=True)[1]
    means = np.bincount(steps, residuals * table.row_weights) / np.bincount(
        steps, table.row_weights
    )
    found = []
    for memory in _MEMORIES:
        kept = [1, -np.exp(-1 / (memory * len(means)))]
        smoothed = lfilter([1], kept, means) / lfilter([1], kept, np.ones(len(means)))
        found.append((((means[1:] - smoothed[:-1]) ** 2).sum(), smoothed[-1]))
    return float(min(found)[1])


def _least_squares(design: Floats, values: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
    """As `_estimate`. The first column is of ones."""
    roots = np.sqrt(weights)
    # Centred and scaled, since the levels of a growing series are all but collinear with the ones.
    centring = np.eye(len(design))
    centring[0, 1:] = -design[1:] @ weights / weights.sum()
    centred = design.T @ centring * roots[:, None]
    norms = np.maximum(
        np.linalg.norm(centred, axis=0), 1e-6 * np.linalg.norm(design, axis=1) + 1e-300
    )
    left, singular, right = np.linalg.svd(centred / norms, full_matrices=False)
    inverse = np.divide(1, singular, out=np.zeros(len(singular)), where=singular > 1e-7)
    root = centring @ (right.T * inverse / norms[:, None])
    coefficients = root @ (left.T @ (values * roots))
    squares = weights @ (values - coefficients @ design) ** 2
    spread = np.sqrt(squares / (max(weights.sum() - np.count_nonzero(inverse), 1)))
    spread = max(spread, 1e-9 * np.abs(design[1:]).mean() if len(design) > 1 else 1e-9)
    return coefficients, root * spread, float(spread)
