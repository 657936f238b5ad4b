"""Read a pgmpy model, and virtual evidence on it, into numbered tables of log-weights."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import (
    ClusterGraph,
    DiscreteBayesianNetwork,
    DiscreteMarkovNetwork,
    FactorGraph,
)

from pgmx.algorithms.decision.top_k import log
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.potentials import Potential, flat
from pgmx.data.cells.states import find_states
from pgmx.data.names import check_known, list_names
from pgmx.data.schema import Schema
from pgmx.models._marked_network import conditioned_on

_MODELS = (DiscreteBayesianNetwork, DiscreteMarkovNetwork, FactorGraph, ClusterGraph)


def check_discrete(model: Any) -> None:
    if not isinstance(model, _MODELS):
        raise TypeError(
            "The model must be a MixedBayesianNetwork, or a DiscreteBayesianNetwork, "
            "DiscreteMarkovNetwork, FactorGraph or JunctionTree with its tables, "
            f"not {type(model).__name__}."
        )
    if not model:
        raise ValueError("The model has no variables.")
    for cpd in getattr(model, "cpds", ()):
        if not isinstance(cpd, TabularCPD):
            raise TypeError(f"{cpd.variable!r} has a {type(cpd).__name__}, not a TabularCPD.")


def read_model(model: Any) -> tuple[Schema, Network]:
    """A copy of a model that passed `check_discrete` and its own `check_model`."""
    if isinstance(model, DiscreteBayesianNetwork):
        cpds = {cpd.variable: cpd for cpd in model.cpds}
        tables = [cpds[name] for name in model]
        states = {name: tuple(cpds[name].state_names[name]) for name in model}
    else:
        tables = model.factors
        states = _shared_states(tables)
        states = {name: states[name] for name in model if name in states} | states
    schema = Schema.of_states(states, model.graph)
    potentials = [_potential(table, schema) for table in tables]

    sizes = [len(its_states) for its_states in states.values()]
    certain = {v: flat(v, 1) for v, size in enumerate(sizes) if size == 1}
    ranks = None
    if isinstance(model, DiscreteBayesianNetwork):
        potentials = [certain.get(variable, own) for variable, own in enumerate(potentials)]
        rank = {name: place for place, name in enumerate(nx.topological_sort(model))}
        ranks = [rank[name] for name in states]
    else:
        potentials.extend(certain.values())
    inputs = {schema.index[n] for n in conditioned_on(model) if n in states}
    return schema, Network.of_tables(sizes, potentials, ranks, inputs - certain.keys())


def read_likelihoods(virtual_evidence: Any, schema: Schema) -> list[Potential]:
    """pgmpy's virtual evidence: tables on one variable, each multiplied into the model."""
    if isinstance(virtual_evidence, DiscreteFactor):
        virtual_evidence = [virtual_evidence]
    likelihoods = []
    for table in () if virtual_evidence is None else virtual_evidence:
        if not isinstance(table, DiscreteFactor):
            raise TypeError(
                f"virtual_evidence is a list of TabularCPD or DiscreteFactor, not of {table!r}."
            )
        if len(table.variables) != 1:
            raise ValueError(
                f"Virtual evidence must be on one variable, not on {list_names(table.variables)}."
            )
        check_known(table.variables, schema.index, "variable in virtual_evidence")
        likelihoods.append(_potential(table, schema))
        if likelihoods[-1].values.max() == -np.inf:
            raise ValueError(f"The virtual evidence on {table.variables[0]!r} is all zeros.")
    return likelihoods


def _shared_states(tables: Iterable[DiscreteFactor]) -> dict[Hashable, tuple[Hashable, ...]]:
    """Each variable's states, from the first table that names them."""
    states: dict[Hashable, tuple[Hashable, ...]] = {}
    for table in tables:
        for name in table.variables:
            own = tuple(table.state_names[name])
            if name not in states or (_unnamed(states[name]) and set(own) != set(states[name])):
                states[name] = own
    return states


def _potential(table: DiscreteFactor, schema: Schema) -> Potential:
    values = np.asarray(table.values, dtype=float)
    if not 0 <= values.min() <= values.max() < np.inf:
        raise ValueError(
            f"The table on {list_names(table.variables)} has a negative, infinite or NaN entry."
        )
    for axis, name in enumerate(table.variables):
        own, states = tuple(table.state_names[name]), schema.states[name]
        if own != states:
            values = values.take(_state_order(name, own, states), axis=axis)
    # A variable with one state ties nothing together, observed or not.
    scope = [name for name, size in zip(table.variables, values.shape, strict=True) if size > 1]
    return Potential(tuple(schema.index[name] for name in scope), log(values.squeeze()[..., None]))


def _state_order(name: Hashable, own: Sequence[Hashable], states: Sequence[Hashable]) -> Any:
    """Where a table that lists its states as `own` keeps each of `states`."""
    if len(own) == len(states):
        places = find_states(states, own)
        if None not in places:
            return places
        if _unnamed(own):
            return range(len(own))
    raise ValueError(
        f"A table gives {name!r} the states {list_names(own)}, but it has {list_names(states)}."
    )


def _unnamed(states: Sequence[Hashable]) -> bool:
    """Whether these are the numbers that pgmpy gives to states without names."""
    return all(type(state) is int and state == place for place, state in enumerate(states))
