"""A mixed network as a discrete one, in which each number's bins are named by their ranges.

A node keeps its table if it and its parents have states. Any other is counted from simulated
rows, so that a parent's values within a bin are as the network itself would have them.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from pgmpy.models import DiscreteBayesianNetwork

from pgmx.algorithms.decision.combinations import all_combinations
from pgmx.algorithms.families.table import as_array, count
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.regression.dirichlet import shrunk
from pgmx.data.cells.bins import Bins, bins_by_column, cut, edges_for, range_names
from pgmx.data.fields import Field
from pgmx.data.names import list_names
from pgmx.models._fitted_network import check_table_size, tabular_network

# More rows are slower and more exact: a cell that a hundredth of these reach has an error of 0.016.
N_SIMULATED = 100_000
# Each combination of the parents' bins also gets draws from the child's model, in case it is seldom
# simulated. They count for this many rows: more would outweigh the simulated rows.
_WEIGHT_OF_DRAWS = 5
# More draws are slower and more exact. A large table gets fewer for each cell, so takes no longer.
_DRAWS_PER_TABLE, _FEWEST_DRAWS, _MOST_DRAWS = 200_000, 4, 200


def discretize(
    fields: Sequence[Field],
    models: Sequence[LocalModel],
    columns: Sequence[int],
    sample: Sequence[np.ndarray],
    n_bins: Bins,
    rng: np.random.Generator,
) -> DiscreteBayesianNetwork:
    edges = _edges(fields, sample, n_bins)
    states = [field.states or range_names(edges[v]) for v, field in enumerate(fields)]
    for v in edges:
        if models[v].stand_in is not None:  # a number that does not always apply
            states[v] = (*states[v], None)
    for field, model, own in zip(fields, models, states, strict=True):
        check_table_size(field.name, [len(own), *(len(states[p]) for p in model.parents)])
    binned = _BinnedSample(fields, models, sample, edges, rng)
    names = [field.name for field in fields]
    return tabular_network(
        {names[v]: [names[parent] for parent in models[v].parents] for v in columns},
        dict(zip(names, states, strict=True)),
        [binned.table(v, [len(states[u]) for u in (v, *models[v].parents)]) for v in columns],
        {names[v]: own for v, own in edges.items()},
    )


def _edges(
    fields: Sequence[Field], sample: Sequence[np.ndarray], n_bins: Bins
) -> dict[int, np.ndarray]:
    named: dict[Hashable, object] = dict(bins_by_column(n_bins, {field.name for field in fields}))
    if discrete := [field.name for field in fields if field.states and field.name in named]:
        raise ValueError(f"n_bins names variables that have states: {list_names(discrete)}.")
    default = n_bins if isinstance(n_bins, int | np.integer) else None
    edges = {}
    for v, field in enumerate(fields):
        if not field.states:
            bins = named.get(field.name, default or np.array(field.bin_edges))
            edges[v] = edges_for(field.rounded(sample[v]), bins, None)
    return edges


class _BinnedSample:
    def __init__(
        self,
        fields: Sequence[Field],
        models: Sequence[LocalModel],
        sample: Sequence[np.ndarray],
        edges: dict[int, np.ndarray],
        rng: np.random.Generator,
    ):
        self.fields, self.models, self.edges, self.rng = fields, models, edges, rng
        self.sample = sample
        self.codes = [self._codes(v, values) for v, values in enumerate(sample)]

    def table(self, child: int, shape: list[int]) -> np.ndarray:
        model, family = self.models[child], (child, *self.models[child].parents)
        if self.edges.keys().isdisjoint(family):
            return as_array(model, shape)
        settings = all_combinations(np.array(shape[1:], int)).T.astype(np.intp)
        counts = count([self.codes[v] for v in family], shape, np.ones(len(self.codes[child])))
        n_draws = int(np.clip(_DRAWS_PER_TABLE // settings.shape[1], _FEWEST_DRAWS, _MOST_DRAWS))
        step = _DRAWS_PER_TABLE // n_draws
        for start in range(0, settings.shape[1], step):
            part = settings[:, start : start + step].repeat(n_draws, axis=1)
            pairs = zip(model.parents, part, strict=True)
            columns = {p: self.models[p].column(self._within(p, bins)) for p, bins in pairs}
            drawn = self._codes(child, model.draw(columns, part.shape[1:], self.rng))
            counts += count([drawn, *part], shape, np.full(len(drawn), _WEIGHT_OF_DRAWS / n_draws))
        return shrunk(counts, 0.01, 1 / len(counts))

    def _codes(self, variable: int, values: np.ndarray) -> np.ndarray:
        if variable not in self.edges:
            return values
        codes, bins = cut(self.fields[variable].rounded(values), self.edges[variable])
        return np.where(np.isnan(values), len(bins), codes)

    def _within(self, variable: int, bins: np.ndarray) -> np.ndarray:
        """A simulated value from each bin, or its edge if it has none."""
        if variable not in self.edges:
            return bins
        values, edges = np.sort(self.sample[variable]), self.edges[variable]
        sizes = np.bincount(self.codes[variable], minlength=len(edges) + 2)  # NaN is sorted last
        within = (self.rng.random(len(bins)) * sizes[bins]).astype(int)
        places = (sizes.cumsum() - sizes)[bins] + within
        ends = np.append(edges, [np.nanmax(np.append(edges, values)), np.nan])
        return np.where(sizes[bins] > 0, values.take(places, mode="clip"), ends[bins])
