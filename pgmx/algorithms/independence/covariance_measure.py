"""A test of independence from the covariance of what two regressions leave.

Both variables are regressed on the conditions, and their residuals are compared as in the
generalised covariance measure (Shah and Peters, "The hardness of conditional independence
testing", 2020). Numbers enter by their normal scores and curves of their ranks, so that neither
skew nor an outlier counts for much.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmx._memory import blocks
from pgmx.algorithms.independence.strata import log_chi_square_tail, strata
from pgmx.algorithms.protocols import Floats, Integers, Outcome
from pgmx.algorithms.regression.search.gram import GramColumns

# Several statistics share the level. The linear one has most, and so keeps nearly all its power.
_LOG_LINEAR_SHARE, LOG_OTHER_SHARE = math.log(0.85), math.log(0.05)
_LOG_SIGNS_SHARE = math.log(0.1)  # for two variables of states, which have no curves
# More columns of curves, or products of states, spend degrees of freedom on unlikely shapes.
_MOST_CURVE_COLUMNS, _MOST_PRODUCTS = 6, 16
# A link is followed by steps at these knots, for so many indicators, given so many rows.
_LINK_KNOTS, _MOST_LINKS, _ROWS_FOR_LINKS = np.linspace(-1.6, 1.6, 5), 4, 150
# More regressors leave less of the conditions in the residuals, and cost time and power.
_ROWS_A_REGRESSOR, _MOST_INTERACTIONS, _MOST_FOR_STATES = 8, 40, 100


class Conditions:
    """A regression on one set of conditions, with an intercept for each stratum of their states.

    `are_states` says that both tested variables are, which calls for more terms.
    """

    def __init__(self, columns: GramColumns, rows: Integers, given: list[int], are_states: bool):
        self._columns, self._rows, self._are_states = columns, rows, are_states
        self._weights = columns.weights[rows]
        self._n_samples = self._weights.sum()
        self._stratify([z for z in given if z not in columns.numbers])
        numbers = [z for z in given if z in columns.numbers]
        design = self._centred(self._regressors(numbers))
        self._numbers = design[: len(numbers)]
        space = self._orthonormal(design[None])
        self._design = space.values[0, len(design) - space.ranks[0] :]
        self._weighted_design = self._design * self._weights
        self._freedom = self._n_samples - len(self._masses) - len(self._design)
        # One number's own curves follow any link.
        self._follows_links = are_states and len(numbers) > 1 and self._freedom >= _ROWS_FOR_LINKS

    def _stratify(self, states: list[int]) -> None:
        """Each row's stratum, each stratum's weight, and the matrix that takes means in them."""
        self._strata = own = strata(self._columns.table.codes[states][:, self._rows])
        self._masses = np.bincount(own, self._weights)
        self._means = None
        if len(self._masses) > 1:
            shares = self._weights / self._masses[own]
            self._means = sparse.csr_array((shares, (np.arange(len(own)), own)))

    def _regressors(self, numbers: list[int]) -> Floats:
        """Every number's first term, then every second one, and so on while there is room."""
        terms = (term for z in numbers for term in enumerate(self._columns.columns_of[z]))
        ranked = [column for _, column in sorted(terms)]
        room = max(int(self._n_samples / _ROWS_A_REGRESSOR), len(numbers))
        design = self._columns.values(ranked[:room], self._rows)
        most = _MOST_FOR_STATES if self._are_states else _MOST_INTERACTIONS
        products = self._interactions(design, len(numbers), min(room - len(design), most))
        return np.concatenate([design, *products])

    def _interactions(self, design: Floats, n_numbers: int, spare: int) -> Iterator[Floats]:
        """Slopes for each stratum. Probabilities level off, so causes of states never just add up.

        So states also get products of numbers, and as many curves a stratum as there is room for.
        """
        n_strata, n_columns = len(self._masses), n_numbers
        if self._are_states:
            first, second = np.triu_indices(n_numbers, 1)
            if len(first) <= spare / 2:
                spare -= len(first)
                yield design[first] * design[second]
            n_columns = spare // max(n_strata, 1)
        if n_strata > 1 and 0 < n_numbers * n_strata <= spare:
            in_stratum = self._strata == np.arange(1, n_strata)[:, None]
            yield (design[:n_columns, None] * in_stratum).reshape(-1, len(self._rows))

    def tests(self, x: int, ys: list[int]) -> list[Outcome]:
        """Variables with equally many columns are regressed together, in one matrix product."""
        if self._freedom < 3:
            return [Outcome(0, 0, 0, 0)] * len(ys)
        alike = defaultdict(list)
        found: dict[int, Outcome] = {}
        for y in ys:
            alike[tuple(map(len, self._terms_of(y)))].append(y)
        own = self._left_of([x])
        for (n_first, n_curves), group in alike.items():
            # A small part of the budget, so that the residuals stay in the processor's cache.
            for block in blocks(len(group), 32 * len(self._rows) * (n_first + n_curves)):
                some = group[block]
                outcomes = self._outcomes(own, self._left_of(some))
                found.update(zip(some, outcomes, strict=True))
        return [found[y] for y in ys]

    def _outcomes(self, x: "_Residuals", ys: "_Residuals") -> list[Outcome]:
        # Curves are not set against curves, which share whatever the conditions do together.
        found = [self._compare(x.line, ys.line, _LOG_LINEAR_SHARE)]
        if x.curves.ranks[0] > x.line.ranks[0]:
            found.append(self._compare(x.curves, ys.line, LOG_OTHER_SHARE))
        if (has_curves := ys.curves.ranks > ys.line.ranks).any():
            found.append(self._compare(x.line, ys.curves, LOG_OTHER_SHARE) * has_curves[:, None])
        n_products = x.line.values.shape[1] * ys.line.values.shape[1]
        if self._are_states and 0 < n_products <= _MOST_PRODUCTS:
            found += self._changing_signs(x.line, ys.line)
        stacked = np.array(found)
        best = stacked[stacked[:, :, 1].argmin(axis=0), np.arange(stacked.shape[1])]
        return [Outcome(*fields) for fields in best.tolist()]

    def _compare(self, left: "_Space", right: "_Space", log_share: float) -> Floats:
        """A row of `Outcome`'s fields for each variable of `right`; `left` has one variable."""
        dof = left.ranks * right.ranks
        explained = ((right.values @ (left.values[0] * self._weights).T) ** 2).sum(axis=(1, 2))
        # Where both residuals are large in the same rows, their product is noisier than normal.
        spread = right.squares @ (left.squares[0] * self._weights)
        inflation = np.maximum((self._n_samples * spread - 2 * explained) / np.maximum(dof, 1), 1)
        statistic = self._freedom * explained / inflation
        effect = np.sqrt(explained / np.maximum(np.minimum(left.ranks, right.ranks), 1))
        return np.column_stack([statistic, _log_p(statistic, dof, log_share), dof, effect])

    def _changing_signs(self, left: "_Space", right: "_Space") -> list[Floats]:
        """A covariance that changes sign, as in an exclusive or, cancels over all rows.

        A G-test would see it. So two states are also compared within each stratum, and with their
        product weighted by each number. A sum's variance is at least that of even noise.
        """
        products = (left.values[0] * right.values[:, :, None]).reshape(-1, len(self._rows))
        squares, even = products**2, self._n_samples**-2.0
        tries = [(number * self._weights, number**2 * self._weights) for number in self._numbers]
        if self._means is not None:
            tries.append((self._means * self._masses,) * 2)
        found = []
        for contrast, squared in tries:
            sums, spreads, sizes = products @ contrast, squares @ squared, squared.sum(axis=0)
            # Centring ties a stratum's rows together, and takes one row's worth from it.
            parts = sums**2 / np.maximum(spreads, even * sizes + 1e-300)
            parts = parts * (1 - 1 / np.maximum(sizes, 1))
            statistic = parts.reshape(len(right.ranks), -1).sum(axis=1)
            dof = left.ranks * right.ranks * np.count_nonzero(sizes > 1)
            log_p = _log_p(statistic, dof, _LOG_SIGNS_SHARE - math.log(len(tries)))
            effect = np.sqrt(np.clip((statistic - dof) / self._n_samples, 0, 1))
            found.append(np.column_stack([statistic, log_p, dof, effect]))
        return found

    def _terms_of(self, variable: int) -> tuple[list[int], list[int]]:
        """Those of a variable's first term, and of its first few curves."""
        own = self._columns.columns_of[variable]
        if number := self._columns.numbers.get(variable):
            return own[:1], own[len(number.scales) :][:_MOST_CURVE_COLUMNS]
        return own, []

    def _left_of(self, variables: list[int]) -> "_Residuals":
        parts = [self._terms_of(variable) for variable in variables]
        columns = [column for first, curves in parts for column in first + curves]
        shape = len(parts), len(columns) // len(parts), len(self._rows)
        raw = self._columns.values(columns, self._rows)
        values, (first, curves) = self._unexplained(raw).reshape(shape), parts[0]
        if self._follows_links and 0 < len(first) <= _MOST_LINKS:
            links = self._unexplained(self._link_curves(raw)).reshape(len(parts), -1, shape[2])
            links = self._orthonormal(links).values
            values -= ((values * self._weights) @ links.swapaxes(1, 2)) @ links
        line = self._orthonormal(values[:, : len(first)])
        return _Residuals(line, self._orthonormal(values) if curves else line)

    def _unexplained(self, values: Floats) -> Floats:
        values = self._centred(values)
        values -= (values @ self._weighted_design.T) @ self._design
        return values

    def _link_curves(self, indicators: Floats) -> Floats:
        """Curves of each indicator's own linear fit, which can follow a logistic or any link.

        On Gaussian numbers, that fit has the direction of the true index whatever the link.
        """
        centred, basis = self._centred(indicators), self._orthonormal(self._numbers[None]).values[0]
        index = indicators - centred + ((centred * self._weights) @ basis.T) @ basis
        index -= (index @ self._weights)[:, None] / self._n_samples
        index /= np.sqrt(index**2 @ self._weights / self._n_samples + 1e-12)[:, None]
        return np.tanh(2 * (index[:, None] - _LINK_KNOTS[:, None])).reshape(-1, len(self._rows))

    def _centred(self, values: Floats) -> Floats:
        if self._means is None:
            return values - (values @ self._weights)[:, None] / max(self._weights.sum(), 1e-300)
        return values - (values @ self._means)[:, self._strata]

    def _orthonormal(self, values: Floats) -> "_Space":
        """Rows that span the same spaces, with zeros where next to nothing is left."""
        squares, directions = np.linalg.eigh((values * self._weights) @ values.swapaxes(1, 2))
        kept = squares > 1e-9 * self._n_samples
        scales = kept / np.sqrt(np.where(kept, squares, 1))
        values = (directions * scales[:, None]).swapaxes(1, 2) @ values
        return _Space(values, np.einsum("vkr,vkr->vr", values, values), kept.sum(axis=1))


class _Space(NamedTuple):
    values: Floats
    """(variables, directions, rows)"""
    squares: Floats
    """Summed over the directions."""
    ranks: Integers


class _Residuals(NamedTuple):
    line: _Space
    curves: _Space
    """The line, and the first few curves."""


def _log_p(statistics: Floats, dof: Integers, log_share: float) -> Floats:
    return np.minimum(log_chi_square_tail(statistics, dof) - log_share, 0)
