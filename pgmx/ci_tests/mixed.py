"""A test for any mix of numbers and states: the covariance of what two regressions leave.

Both variables are regressed on the conditions, and their residuals are compared as in the
generalised covariance measure (Shah and Peters, "The hardness of conditional independence
testing", 2020). Numbers enter by their normal scores and curves of their ranks, so that neither
skew nor an outlier counts for much.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from pgmx.ci_tests.base import BatchTest, Floats, Integers, Outcome, Variables
from pgmx.ci_tests.counted import CountedTest
from pgmx.data.canonical import distinct_rows
from pgmx.data.numeric.bases import Bases
from pgmx.data.table import Table
from pgmx.kernels.counting import SEMI_PARAMETRIC

# Several statistics share the level. The linear one has most, and so keeps nearly all its power.
_LOG_LINEAR_SHARE, _LOG_OTHER_SHARE = math.log(0.85), math.log(0.05)
_MOST_CURVE_COLUMNS = 6
_ROWS_A_REGRESSOR, _MOST_INTERACTIONS = 8, 40
_MOST_CACHED = 2**18


class ResidualTest(BatchTest):
    """States alone get a G-test. Each test uses the rows complete for its variables."""

    def __init__(self, table: Table, min_rows_per_cell: int = 0):
        self.table, self._min_rows_per_cell = table, min_rows_per_cell
        self._counted = CountedTest(table.binned(quiet=True), SEMI_PARAMETRIC, min_rows_per_cell)
        self._bases = Bases(distinct_rows(table))
        self._cache: dict[tuple[int, ...], Outcome] = {}
        self._usable = {v: self._bases.known(v) for v in range(table.n_variables)}
        self._complete = {v for v, known in self._usable.items() if known.all()}

    def __reduce__(self) -> tuple[Any, ...]:
        return ResidualTest, (self.table, self._min_rows_per_cell)

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        ys, numbers = np.asarray(ys, np.int64), self._bases.numbers
        # Bins do not block a path, so a G-test holds only where the conditions are states.
        in_strata = not any(z in numbers for z in given)
        log_p = self._counted.log_p_values(x, ys, given) if in_strata else np.zeros(len(ys))
        mixed = [i for i, y in enumerate(ys) if x in numbers or y in numbers or not in_strata]
        outcomes = self._outcomes(int(x), ys[mixed].tolist(), sorted(map(int, given)))
        regressed = [outcome.log_p_value for outcome in outcomes]
        log_p[mixed] = np.minimum(regressed, log_p[mixed] - _LOG_OTHER_SHARE)
        return log_p

    def outcome(self, x: int, y: int, given: Variables) -> Outcome:
        if not any(v in self._bases.numbers for v in (x, y, *given)):
            return self._counted.outcome(x, y, given)
        [outcome] = self._outcomes(x, [y], sorted(given))
        return outcome._replace(log_p_value=float(self.log_p_values(x, [y], given)[0]))

    def _outcomes(self, x: int, ys: list[int], given: list[int]) -> list[Outcome]:
        if len(self._cache) > _MOST_CACHED:
            self._cache = {}
        cache, shared = self._cache, None
        keys = [(min(x, y), max(x, y), *given) for y in ys]
        for y, key in zip(ys, keys, strict=True):
            if key in cache:
                continue
            if y in self._complete and y not in self.table.intervened:
                regression = shared = shared or self._regression([x], given)
            else:
                regression = self._regression([x, y], given)
            cache[key] = regression.test(x, y)
        return [cache[key] for key in keys]

    def _regression(self, tested: list[int], given: list[int]) -> "_Regression":
        table = self._bases.table
        usable = [self._usable[v] for v in (*tested, *given)]
        usable += [~table.intervened[v] for v in tested if v in table.intervened]
        return _Regression(self._bases, np.flatnonzero(np.all(usable, axis=0)), given)


class _Regression:
    """On one set of conditions, with an intercept for each configuration of their states."""

    def __init__(self, bases: Bases, rows: Integers, given: list[int]):
        self._bases, self._rows = bases, rows
        self._weights = bases.weights[rows]
        self._residuals: dict[int, tuple[Floats, Floats]] = {}
        n_samples, strata = self._weights.sum(), np.zeros(len(rows), np.int64)
        for z in given:
            if z not in bases.numbers:
                joint = strata * (bases.table.n_states[z] + 1) + bases.table.codes[z, rows]
                strata = np.unique(joint, return_inverse=True)[1]
        masses = np.bincount(strata, self._weights)
        shares = self._weights / masses[strata], (np.arange(len(rows)), strata)
        self._strata = strata
        self._means = (
            sparse.csr_array(shares, (len(rows), len(masses))) if len(masses) > 1 else None
        )

        numbers = [bases.columns_of(z) for z in given if z in bases.numbers]
        by_rank = sorted((k, c) for own in numbers for k, term in enumerate(own) for c in term)
        room = max(int(n_samples / _ROWS_A_REGRESSOR), len(numbers))
        design = bases.values([column for _, column in by_rank[:room]], rows)
        if numbers and 1 < len(masses) <= min(room - len(design), _MOST_INTERACTIONS) / len(
            numbers
        ):
            in_stratum = strata == np.arange(1, len(masses))[:, None]
            own_slopes = design[: len(numbers), None] * in_stratum
            design = np.concatenate([design, own_slopes.reshape(-1, len(rows))])
        self._design = self._orthonormal(self._centred(design), n_samples)
        self._n_samples, self._freedom = n_samples, n_samples - len(masses) - len(self._design)

    def test(self, x: int, y: int) -> Outcome:
        if self._freedom < 3:
            return Outcome(0, 0, 0, 0)
        if x not in self._residuals:
            self._residuals[x] = self._left_of(x)
        (line_x, curves_x), (line_y, curves_y) = self._residuals[x], self._left_of(y)
        # Curves are not set against curves, which share whatever the conditions do together.
        pairs = [(line_x, line_y, _LOG_LINEAR_SHARE)]
        pairs += [(curves_x, line_y, _LOG_OTHER_SHARE)] * (len(curves_x) > len(line_x))
        pairs += [(line_x, curves_y, _LOG_OTHER_SHARE)] * (len(curves_y) > len(line_y))
        return min((self._compare(*pair) for pair in pairs), key=lambda found: found.log_p_value)

    def _compare(self, left: Floats, right: Floats, log_share: float) -> Outcome:
        dof = len(left) * len(right)
        if not dof:
            return Outcome(0, 0, 0, 0)
        explained = float((((left * self._weights) @ right.T) ** 2).sum())
        # Where both residuals are large in the same rows, their product is noisier than normal.
        spread = ((left**2).sum(axis=0) * (right**2).sum(axis=0)) @ self._weights
        inflation = max((self._n_samples * spread - 2 * explained) / dof, 1)
        statistic = self._freedom * explained / inflation
        log_p = min(_chi_square_log_tail(statistic, dof) - log_share, 0)
        return Outcome(statistic, log_p, dof, math.sqrt(explained / min(len(left), len(right))))

    def _left_of(self, variable: int) -> tuple[Floats, Floats]:
        """The residuals of a variable's first term, and of its first few, each orthonormal."""
        terms = self._bases.columns_of(variable)
        first = list(terms[0]) if terms else []
        number = self._bases.numbers.get(variable)
        curves = [c for term in terms[len(number.scales) :] for c in term] if number else []
        values = self._centred(self._bases.values(first + curves[:_MOST_CURVE_COLUMNS], self._rows))
        values -= ((values * self._weights) @ self._design.T) @ self._design
        line = self._orthonormal(values[: len(first)], self._n_samples)
        return line, self._orthonormal(values, self._n_samples) if curves else line

    def _centred(self, values: Floats) -> Floats:
        if self._means is None:
            return values - (values @ self._weights)[:, None] / max(self._weights.sum(), 1e-300)
        return values - (values @ self._means)[:, self._strata]

    def _orthonormal(self, values: Floats, n_samples: float) -> Floats:
        """Rows that span the same space, less the directions in which next to nothing is left."""
        squares, directions = np.linalg.eigh((values * self._weights) @ values.T)
        kept = squares > 1e-9 * n_samples
        return (directions[:, kept] / np.sqrt(squares[kept])).T @ values


def _chi_square_log_tail(statistic: float, dof: int) -> float:
    if (tail := chdtrc(dof, statistic)) > 1e-300:
        return math.log(tail)
    half, shape = statistic / 2, dof / 2  # the first term of the asymptotic series
    return shape * math.log(half) - half - math.lgamma(shape) - math.log(half - shape + 1)
