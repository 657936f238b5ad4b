"""The regressions of all of a table's variables, each as a child, for a search."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from pgmx.algorithms.columns.transforms import CURVE_WAVES
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.search.further_terms import add_further_terms, boundary, leading
from pgmx.algorithms.regression.search.gram import GramColumns, covariances
from pgmx.algorithms.regression.search.stepwise import Stepwise, Terms
from pgmx.data.dataset import Dataset

# All Gram matrices together: 400 MB.
MOST_GRAM_CELLS = 50_000_000
# With fewer rows, a child gets no regression.
_FEWEST_SAMPLES = 6

Searches = Mapping[int, Stepwise]


class TooWide(ValueError):
    """The Gram matrix would not fit."""


class Children:
    def __init__(self, table: Dataset):
        self.columns = columns = _columns_within_budget(table)
        self.terms = Terms(columns)
        searches = self.with_gaps_at_means()
        fits = {v: search.among_all(leading(columns, v)) for v, search in searches.items()}
        self.boundaries = {v: boundary(columns, fit) for v, fit in fits.items()}
        """The variables that a child's regression on all the others keeps."""
        self.information = np.zeros(table.n_variables)
        """The nats a row that this regression gains."""
        self.information[list(fits)] = [fit.gains.sum() / table.n_samples for fit in fits.values()]
        add_further_terms(columns, searches, fits)
        if len(columns.terms) > len(self.terms.roles):
            self.terms = Terms(columns)

    @cached_property
    def searches(self) -> Searches:
        """Each child's regression, on the rows where it is known and was not set."""
        return self._searches(skips_gaps=True)

    def with_gaps_at_means(self) -> Searches:
        """Quicker, as all children that were set in the same rows share one matrix."""
        return self._searches(skips_gaps=False)

    def _searches(self, skips_gaps: bool) -> Searches:
        """A child's matrix is of its own rows, as far as memory allows."""
        columns, table, moments = self.columns, self.columns.table, self.terms.moments
        counted = {v: table.counted(v) for v in sorted([*columns.numbers, *columns.levels])}
        unset = {v: ~table.was_set(v) for v in counted}
        everything = dict.fromkeys(counted, np.ones(table.n_rows, bool))
        for in_matrix in (counted if skips_gaps else unset, unset, everything):
            if len({r.tobytes() for r in in_matrix.values()}) * moments.size <= MOST_GRAM_CELLS:
                break
        matrices: dict[bytes, Floats] = {}
        searches = {}
        for v, rows in in_matrix.items():
            codes = table.codes[v, counted[v]]
            has_rows = columns.weights @ counted[v] >= _FEWEST_SAMPLES
            if has_rows and columns.columns_of[v] and codes.min() < codes.max():
                if (key := rows.tobytes()) not in matrices:
                    matrices[key] = covariances(
                        moments - columns.moments(np.flatnonzero(~rows))
                        if rows.mean() > 0.5
                        else columns.moments(np.flatnonzero(rows))
                    )
                searches[v] = Stepwise(self.terms, v, matrices[key], rows)
        return searches


def by_child(searches: Searches, children: Integers) -> Iterator[tuple[Stepwise, Integers]]:
    """Each regression that these children have, with its places among them."""
    ranking = children.argsort(kind="stable")
    for places in np.split(ranking, np.flatnonzero(np.diff(children[ranking])) + 1):
        if len(places) and (search := searches.get(int(children[places[0]]))):
            yield search, places


def least_squares_gains(searches: Searches, children: Integers, parents: Integers) -> Floats:
    """Those of each child's normal scale, or of its one-hot columns."""
    gains = np.zeros(len(children))
    for search, places in by_child(searches, children):
        own = search.columns.columns_of[search.child.index]
        targets = own[:1] if search.child.is_ordered else own
        gains[places] = search.select(targets, parents[places]).gains
    return gains


def _columns_within_budget(table: Dataset) -> GramColumns:
    for n_waves in (CURVE_WAVES, 0) if len(table.varying) ** 2 <= MOST_GRAM_CELLS else ():
        columns = GramColumns(table, n_waves)
        if len(columns.terms) ** 2 <= MOST_GRAM_CELLS:
            return columns
    raise TooWide(
        f"The table's {table.n_variables:,} columns are too many for regressions. "
        "Pass n_bins= to learn from it as discrete."
    )
