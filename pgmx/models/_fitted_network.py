"""The parameters of a given structure, as a pgmpy network."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from pgmx._blas import one_blas_thread
from pgmx._running import notice
from pgmx.algorithms.families.base import Family
from pgmx.algorithms.families.linear import Linear, line_of
from pgmx.algorithms.families.logit import Multinomial
from pgmx.algorithms.families.ordinal import Ordinal
from pgmx.algorithms.families.table import Table, as_array
from pgmx.algorithms.gaps.em import fit_local_models
from pgmx.algorithms.gaps.rows import Gaps
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.regression.curvature import is_curved
from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.data.names import list_names
from pgmx.exceptions import ModelWarning
from pgmx.models._marked_network import MarkedNetwork

# NumPy's limit on the axes of an array, less the child's.
_MAX_PARENTS = 63


def gaps_of(
    table: Dataset, parents: Mapping[Hashable, Sequence[Hashable]], rng: np.random.Generator
) -> Gaps:
    """The variables of `parents`, numbered in its order."""
    place = {name: v for v, name in enumerate(parents)}
    numbered = [tuple(place[parent] for parent in own) for own in parents.values()]
    return Gaps.of(table.select(table.variables(parents)), numbered, rng)


def _fit(
    table: Dataset, parents: Mapping[Hashable, Sequence[Hashable]], *families: Family
) -> list[LocalModel]:
    rng = np.random.default_rng(0)
    with one_blas_thread():
        return fit_local_models(gaps_of(table, parents, rng), families, rng)


def fit_pgmpy_network(
    table: Dataset,
    parents: Mapping[Hashable, Sequence[Hashable]],
    equivalent_sample_size: float | None,
) -> DiscreteBayesianNetwork | LinearGaussianBayesianNetwork:
    """Lines if all columns are numbers and no family is a curve, and otherwise tables."""
    if table.all_continuous:
        curved = [
            name
            for name, own in parents.items()
            if is_curved(table, table.index[name], table.variables(own))
        ]
        if not curved:
            return fit_gaussian_network(table, parents)
        message = (
            f"The network is discrete, since no straight line in their parents fits "
            f"{list_names(curved)}. to_mixed_network keeps both the numbers and the curves."
        )
        notice(message, ModelWarning)
    table.binned()  # gives its notice
    return fit_network(table, parents, equivalent_sample_size)


def fit_network(
    table: Dataset,
    parents: Mapping[Hashable, Sequence[Hashable]],
    equivalent_sample_size: float | None = None,
) -> DiscreteBayesianNetwork:
    """The tables of a mixed network's families, or of a BDeu prior. Bins are ordered states."""
    if equivalent_sample_size is not None and not equivalent_sample_size > 0:
        raise ValueError(f"equivalent_sample_size must be positive, not {equivalent_sample_size}.")
    shapes = [table.n_states[table.variables([n, *own])].tolist() for n, own in parents.items()]
    for name, shape in zip(parents, shapes, strict=True):
        check_table_size(name, shape)
    bins = [v for v, name in enumerate(table.names) if len(table.bin_edges.get(name, ())) > 1]
    table = replace(table.binned(quiet=True), ordered=table.ordered.union(bins))
    family = Table(equivalent_sample_size, MAX_TABLE_CELLS, _MAX_PARENTS)
    models = _fit(table, parents, family, Multinomial(), Ordinal())
    tables = [as_array(model, shape).copy() for model, shape in zip(models, shapes, strict=True)]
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
        message = f"A Gaussian network leaves out what does not vary: {list_names(left_out)}."
        notice(message, ModelWarning)
    parents = {n: [p for p in parents[n] if p in varying] for n in parents if n in varying}
    network = LinearGaussianBayesianNetwork()
    network.add_nodes_from(list(parents))
    network.add_edges_from([(parent, name) for name in parents for parent in parents[name]])
    if not parents:
        return network
    means = {name: np.nanmean(table.numbers[table.index[name]]) for name in parents}
    units = {name: np.nanstd(table.numbers[table.index[name]]) for name in parents}
    numbers, n_rows = {}, {}
    for name, v in zip(parents, table.variables(parents), strict=True):
        numbers[v], rows = (table.numbers[v] - means[name]) / units[name], table.counted(v)
        if table.row_counts @ rows <= len(parents[name]) + 1:
            raise ValueError(f"Too few rows hold {name!r} and its parents {list(parents[name])}.")
        n_rows[name] = table.row_weights @ rows, rows.sum()
    models = _fit(replace(table, numbers=numbers), parents, Linear())
    for (name, own), model in zip(parents.items(), models, strict=True):
        (intercept, slopes, spread), (n_samples, n_distinct) = line_of(model), n_rows[name]
        spread /= math.sqrt(max(1 - (len(own) + 1) / n_samples, 1 / n_distinct))  # unbiased
        slopes = slopes * units[name] / [units[parent] for parent in own]
        intercept = means[name] + intercept * units[name] - slopes @ [means[p] for p in own]
        cpd = LinearGaussianCPD(name, [intercept, *slopes], spread * units[name], list(own))
        network.add_cpds(cpd)
    return network
