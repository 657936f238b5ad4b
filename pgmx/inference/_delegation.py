"""Get a small factor's distribution from one of pgmpy's exact engines."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from pgmpy import config
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.models import JunctionTree

from pgmx.algorithms.decision.distributions import Distribution
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.factors import Factor
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.potentials import LOG_RANGE, Potential, flat, product
from pgmx.algorithms.inference.refusals import TooLarge
from pgmx.algorithms.inference.tables.elimination import eliminate
from pgmx.algorithms.inference.tables.elimination_order import elimination_order
from pgmx.algorithms.inference.tables.plans import Plan, free_scopes

_MOST_CELLS = 1 << 14  # pgmpy builds the joint of the labels
_MOST_VARIABLES = 50  # pgmpy's calibration takes quadratic time


def delegated_plan(
    engine: type, names: Sequence[Hashable], planner: Planner, factor: Factor, task: Task
) -> Plan:
    """The planner's own plan, fed with the joint from `engine` wherever that is safe."""
    own, network = planner.plan_tables(factor, task), planner.network
    variables = factor.labels + factor.hidden
    if (
        not factor.labels
        or not _has_double_precision()
        or len(variables) > _MOST_VARIABLES
        or math.prod(network.sizes[label] for label in factor.labels) > _MOST_CELLS
        or any(label in network.functions for label in factor.labels)  # solved directly
    ):
        return own
    try:
        scopes = free_scopes(network, factor)
        order, _ = elimination_order(scopes, network.sizes, [variables], 16 * _MOST_CELLS)
    except TooLarge:
        return own

    def solve(potentials: Sequence[Potential]) -> Distribution:
        tree = _junction_tree(potentials, order, names)
        if tree is None:
            return own.solve(potentials)
        labels = [names[label] for label in factor.labels]
        with np.errstate(divide="ignore", invalid="ignore"):  # calibration divides 0 by 0
            answer = engine(tree).query(variables=labels, joint=True, show_progress=False)
            joint = np.asarray(answer.values).transpose([answer.variables.index(n) for n in labels])
            if not np.isclose(joint.sum(), 1):  # a subclass may have underflowed in its own way
                return own.solve(potentials)
            log_joint = Potential(factor.labels, np.log(joint)[..., None])
        # Going through the same plan makes ties break as they do without the engine.
        return own.solve([log_joint, *(flat(v, network.sizes[v]) for v in factor.hidden)])

    return own._replace(solve=solve, rows_at_once=1)


def _has_double_precision() -> bool:
    """Single precision underflows from e^-87, and under torch all tables pass through it."""
    return config.get_backend() == "numpy" and np.dtype(config.get_dtype()) == np.float64


def _junction_tree(
    potentials: Sequence[Potential], order: Sequence[int], names: Sequence[Hashable]
) -> JunctionTree | None:
    """The potentials as pgmpy's engines take them, or None where they would answer NaN.

    A junction tree is the one model that they neither triangulate nor drop equal factors from.
    """
    buckets, totals = eliminate(potentials, order, np.maximum.reduce)
    if product(totals, ())[0] == -np.inf:
        return None
    # With no weight between 0 and 1, pgmpy's absolute tolerance cannot end calibration early.
    scaled = [Potential(scope, v - v[v > -np.inf].min()) for scope, v in potentials]
    if sum(values.max() + math.log(values.size) for _, values in scaled) > LOG_RANGE:
        return None

    tree = JunctionTree()
    cliques = {bucket.scope[0]: tuple(names[v] for v in bucket.scope) for bucket in buckets}
    tree.add_nodes_from(cliques.values())
    for scope, members, _ in buckets:
        ones = Potential(scope, np.zeros_like(product(members, scope)))
        own = [p for p in scaled if min(p.scope, key=order.index) == scope[0]]
        weights = np.exp(product([ones, *own], scope))
        tree.add_factors(DiscreteFactor(cliques[scope[0]], weights.shape[:-1], weights.ravel()))
        if len(scope) > 1:
            tree.add_edge(cliques[scope[0]], cliques[scope[1]])
    return tree
