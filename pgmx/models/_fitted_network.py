"""The parameters of a given structure, as a pgmpy network."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from pgmx._running import notice
from pgmx.data.columns import list_names
from pgmx.data.table import MAX_TABLE_CELLS, Table
from pgmx.models._marked_network import MarkedNetwork

# NumPy's limit on the axes of an array, less the child's.
_MAX_PARENTS = 63
# Of a column that is a linear function of its parents, whose density would be infinite.
_LEAST_SPREAD = 1e-6


def fit_network(
    table: Table,
    parents: Mapping[Hashable, Sequence[Hashable]],
    equivalent_sample_size: float = 1,
) -> DiscreteBayesianNetwork:
    """Posterior means under a BDeu prior, each from the rows complete for its family."""
    if not equivalent_sample_size > 0:
        raise ValueError(f"equivalent_sample_size must be positive, not {equivalent_sample_size}.")
    families = [table.variables([name, *its_parents]) for name, its_parents in parents.items()]
    for family in families:
        n_cells = math.prod(table.n_states[family].tolist())
        if n_cells > MAX_TABLE_CELLS or len(family) > _MAX_PARENTS + 1:
            raise ValueError(
                f"The table of {table.names[family[0]]!r} would have {len(family) - 1} parents and "
                f"{n_cells:,} cells. The limits are {_MAX_PARENTS} and {MAX_TABLE_CELLS:,}."
            )
    network = MarkedNetwork()
    network.add_nodes_from(list(parents))
    network.add_edges_from([(parent, name) for name in parents for parent in parents[name]])
    network.add_cpds(*(_fit_cpd(table, family, equivalent_sample_size) for family in families))
    network.graph["bin_edges"] = {n: e.tolist() for n, e in table.bin_edges.items() if n in parents}
    return network


def _fit_cpd(table: Table, family: list[int], equivalent_sample_size: float) -> TabularCPD:
    shape, codes = table.n_states[family], table.codes[family]
    complete = (codes < shape[:, None]).all(axis=0)
    cells = np.ravel_multi_index(tuple(codes[:, complete]), tuple(shape))
    counts = np.bincount(cells, minlength=shape.prod()).reshape(shape[0], -1)
    smoothed = counts + equivalent_sample_size / counts.size
    name, *parents = (table.names[variable] for variable in family)
    return TabularCPD(
        name,
        int(shape[0]),
        smoothed / smoothed.sum(axis=0),
        evidence=parents or None,
        evidence_card=shape[1:].tolist() or None,
        state_names={table.names[v]: list(table.states[v]) for v in family},
    )


def fit_gaussian_network(
    table: Table, parents: Mapping[Hashable, Sequence[Hashable]]
) -> LinearGaussianBayesianNetwork:
    """Least squares, each on the rows complete for its family."""
    assert table.values is not None
    varying = {table.names[variable] for variable in table.varying}
    if left_out := [name for name in parents if name not in varying]:
        notice(f"A Gaussian network leaves out what does not vary: {list_names(left_out)}.")
    parents = {n: [p for p in parents[n] if p in varying] for n in parents if n in varying}
    network = LinearGaussianBayesianNetwork()
    network.add_nodes_from(list(parents))
    network.add_edges_from([(parent, name) for name in parents for parent in parents[name]])
    for name, its_parents in parents.items():
        family = table.values[table.variables([name, *its_parents])].T
        family = family[~np.isnan(family).any(axis=1)]
        if len(family) <= family.shape[1]:
            raise ValueError(f"Too few rows hold {name!r} and its parents {list(its_parents)}.")
        # Standardizing keeps columns of very different units from looking collinear.
        means, units = family.mean(axis=0), np.maximum(family.std(axis=0), 1e-300)
        centred = (family - means) / units
        slopes = np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
        spread = (centred[:, 0] - centred[:, 1:] @ slopes).std(ddof=family.shape[1])
        slopes *= units[0] / units[1:]
        beta = [means[0] - means[1:] @ slopes, *slopes]
        deviation = max(spread, _LEAST_SPREAD) * units[0]
        network.add_cpds(LinearGaussianCPD(name, beta, deviation, list(its_parents)))
    return network
