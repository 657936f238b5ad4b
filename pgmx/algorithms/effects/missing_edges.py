"""The edges that a DAG lacks, from tests of each variable against its non-descendants."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import networkx as nx

from pgmx.algorithms.protocols import IndependenceTest


class Missing(NamedTuple):
    source: int
    target: int
    given: list[int]
    log_p_value: float
    """Multiplied by the number of tests (Bonferroni)."""


def missing_edges(
    test: IndependenceTest,
    dag: nx.DiGraph,
    targets: Mapping[int, int],
    significance_level: float,
    on_target: Callable[[], object],
) -> list[Missing]:
    """Given its parents, a variable is independent of all that it does not cause.

    One missing edge fails the tests of its ends' relatives too. So the worst is added, and those
    that it explains are dropped. `targets` maps each variable to the one that is tested for it.
    """
    dag = dag.copy()

    def tested(target: int, sources: Collection[int]) -> dict[tuple[int, int], float]:
        barred = {target, *dag.pred[target], *nx.descendants(dag, target)}
        if not (sources := sorted(set(sources) - barred)):
            return {}
        logs = test.log_p_values(targets[target], sources, sorted(dag.pred[target])).tolist()
        return {(source, target): log for source, log in zip(sources, logs, strict=True)}

    logs: dict[tuple[int, int], float] = {}
    for target in targets:
        logs |= tested(target, dag)
        on_target()
    correction, found = math.log(len(logs) or 1), []
    bar = math.log(significance_level) - correction
    while logs := {edge: log for edge, log in logs.items() if log < bar}:
        source, target = worst = min(logs, key=lambda edge: (logs[edge], edge))
        log_p_value = logs.pop(worst) + correction
        if not nx.has_path(dag, target, source):
            found.append(Missing(source, target, sorted(dag.pred[target]), log_p_value))
            dag.add_edge(source, target)
            suspects = [u for u, v in logs if v == target]
            logs = {edge: log for edge, log in logs.items() if edge[1] != target}
            logs |= tested(target, suspects)
    return sorted(found, key=lambda missing: missing.log_p_value)
