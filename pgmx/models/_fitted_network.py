"""The parameters of a given structure, as a pgmpy network."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from pgmx._running import notice
from pgmx.algorithms.local_models.gaussian_em import fit_lines
from pgmx.algorithms.local_models.observations import Observations
from pgmx.algorithms.local_models.table_em import fit_tables
from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.data.names import list_names
from pgmx.models._marked_network import MarkedNetwork

# NumPy's limit on the axes of an array, less the child's.
_MAX_PARENTS = 63


def observations(
    table: Dataset,
    parents: Mapping[Hashable, Sequence[Hashable]],
    numbers: Mapping[int, np.ndarray],
) -> Observations:
    """The variables of `parents` in its order, as states unless `numbers` has them."""
    place, variables = {name: v for v, name in enumerate(parents)}, table.variables(parents)
    known = table.codes[variables] < table.n_states[variables, None]
    weights = np.ones(table.n_rows) if table.weights is None else table.weights
    sampling = weights if table.counts is None else weights / table.counts
    return Observations(
        [tuple(place[parent] for parent in own) for own in parents.values()],
        [numbers.get(v, table.codes[v]) for v in variables],
        known,
        weights,
        {new: table.intervened[v] for new, v in enumerate(variables) if v in table.intervened},
        max(1, float(np.quantile(sampling, 0.9, weights=weights, method="inverted_cdf"))),
    )


def fit_network(
    table: Dataset,
    parents: Mapping[Hashable, Sequence[Hashable]],
    equivalent_sample_size: float = 1,
) -> DiscreteBayesianNetwork:
    """Posterior means under a BDeu prior, by EM where there are gaps."""
    if not equivalent_sample_size > 0:
        raise ValueError(f"equivalent_sample_size must be positive, not {equivalent_sample_size}.")
    for name, its_parents in parents.items():
        check_table_size(name, table.n_states[table.variables([name, *its_parents])].tolist())
    sizes = table.n_states[table.variables(parents)].tolist()
    tables = fit_tables(observations(table, parents, {}), sizes, equivalent_sample_size)
    states = dict(zip(table.names, table.states, strict=True))
    return tabular_network(parents, states, tables, table.bin_edges)


def check_table_size(name: Hashable, shape: Sequence[int]) -> None:
    if (n_cells := math.prod(shape)) > MAX_TABLE_CELLS or len(shape) > _MAX_PARENTS + 1:
        raise ValueError(
            f"The table of {name!r} would have {len(shape) - 1} parents and "
            f"{n_cells:,} cells. The limits are {_MAX_PARENTS} and {MAX_TABLE_CELLS:,}."
        )


def tabular_network(
    parents: Mapping[Hashable, Sequence[Hashable]],
    states: Mapping[Hashable, Sequence[Hashable]],
    tables: Sequence[np.ndarray],
    bin_edges: Mapping[Hashable, np.ndarray],
) -> DiscreteBayesianNetwork:
    """From each variable's table [state, state of each parent], in the order of `parents`."""
    network = MarkedNetwork()
    network.add_nodes_from(list(parents))
    network.add_edges_from([(parent, name) for name in parents for parent in parents[name]])
    cpds = [
        TabularCPD(
            name,
            len(table),
            table.reshape(len(table), -1),
            evidence=list(own) or None,
            evidence_card=list(table.shape[1:]) or None,
            state_names={member: list(states[member]) for member in (name, *own)},
        )
        for (name, own), table in zip(parents.items(), tables, strict=True)
    ]
    network.add_cpds(*cpds)
    network.graph["bin_edges"] = {n: e.tolist() for n, e in bin_edges.items() if n in parents}
    return network


def fit_gaussian_network(
    table: Dataset, parents: Mapping[Hashable, Sequence[Hashable]]
) -> LinearGaussianBayesianNetwork:
    """Least squares, by EM where there are gaps."""
    varying = {table.names[variable] for variable in table.varying}
    if left_out := [name for name in parents if name not in varying]:
        notice(f"A Gaussian network leaves out what does not vary: {list_names(left_out)}.")
    parents = {n: [p for p in parents[n] if p in varying] for n in parents if n in varying}
    network = LinearGaussianBayesianNetwork()
    network.add_nodes_from(list(parents))
    network.add_edges_from([(parent, name) for name in parents for parent in parents[name]])
    if not parents:
        return network
    data = observations(table, parents, table.numbers)
    for child, (name, its_parents) in enumerate(parents.items()):
        rows = data.counted(child) & data.known[child]
        if (rows.sum() if table.counts is None else table.counts @ rows) <= len(its_parents) + 1:
            raise ValueError(f"Too few rows hold {name!r} and its parents {list(its_parents)}.")
    for name, (intercept, slopes, spread) in zip(parents, fit_lines(data), strict=True):
        network.add_cpds(LinearGaussianCPD(name, [intercept, *slopes], spread, list(parents[name])))
    return network
