"""The mode of a small query for one row, with all the bookkeeping done beforehand.

On small tables, elimination spends its time lining up axes rather than computing. A loop of single
queries asks the same question of new evidence again and again, so the axes are lined up once.
That makes such a loop five times faster or more, on 20 labels of hepar2 and win95pts. The answers,
ties included, are those of `Eliminated.best`.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.evidence import Evidence
from pgmx.algorithms.inference.factors import split_query
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.potentials import LARGE_CELLS, aligned
from pgmx.algorithms.inference.refusals import Refusal
from pgmx.algorithms.inference.tables.elimination_order import bucket_scopes
from pgmx.algorithms.log_weights import log_sum
from pgmx.kernels.elimination import TIE

_FEW_CELLS = 512  # about where the two ways to sum take equally long

_Table = tuple[np.ndarray, Callable[[dict[int, int]], Any]]  # with its index, from the evidence


class _Step(NamedTuple):
    scope: tuple[int, ...]  # the first is eliminated
    tables: list[_Table]
    collapse: Callable[[np.ndarray], np.ndarray]
    receiver: int  # the step that takes the message
    shape: tuple[int, ...]  # of the message, lined up for that step


def small_mode(planner: Planner, query: Sequence[int], evidence: Evidence) -> list[int] | None:
    """None where this does not apply, and for impossible evidence, which a batch must refuse."""
    if len(evidence) != 1 or planner.stand_in:
        return None
    cells = zip(evidence.variables, evidence.codes[0].tolist(), strict=True)
    observed = {variable: code for variable, code in cells if code >= 0}
    modes = planner.once(_plan, tuple(query), tuple(observed))
    states = modes and modes.solve(observed)
    return [states[variable] for variable in query] if states else None


def _plan(planner: Planner, query: Sequence[int], observed: Sequence[int]) -> "_SmallModes | None":
    """None unless plain elimination solves every factor, at little cost."""
    factors = split_query(planner.network, query, observed)
    try:
        plans = [plan for factor in factors if (plan := planner.plan(factor, Task.MODES))]
    except Refusal:
        return None
    stages = [plan.stages for plan in plans if plan.stages]
    if len(stages) < len(factors) or sum(plan.work for plan in plans) > LARGE_CELLS:
        return None
    return _SmallModes(
        planner.network,
        [index for plan in plans for index in plan.potentials],
        [variable for summed, _ in stages for variable in summed],
        [variable for _, maximised in stages for variable in maximised],
    )


class _SmallModes:
    """Sums out `summed`, then maximises over `maximised`. The other variables are observed."""

    def __init__(
        self,
        network: Network,
        indices: Sequence[int],
        summed: Sequence[int],
        maximised: Sequence[int],
    ):
        order = [*summed, *maximised]
        turn, end = {variable: position for position, variable in enumerate(order)}, len(order)
        free = [[v for v in network.potentials[index].scope if v in turn] for index in indices]
        scopes = [tuple(sorted(own, key=turn.__getitem__)) for own in bucket_scopes(free, order)]
        scopes.append(())
        waiting: list[list[int]] = [[] for _ in scopes]
        for index, variables in zip(indices, free, strict=True):
            waiting[min((turn[v] for v in variables), default=end)].append(index)

        def lined_up(index: int, scope: Sequence[int]) -> _Table:
            observed = [v for v in network.potentials[index].scope if v not in turn]
            table = aligned(network.potentials[index], [*observed, *scope])[..., 0]
            return table, itemgetter(*observed) if observed else lambda _: ()

        self.n_summed = len(summed)
        self.constants = [lined_up(index, ()) for index in waiting[end]]
        self.steps = []
        for position, scope in enumerate(scopes[:end]):
            receiver = turn[scope[1]] if len(scope) > 1 else end
            self.steps.append(
                _Step(
                    scope,
                    [lined_up(index, scope) for index in waiting[position]],
                    _sum_out if position < self.n_summed else np.maximum.reduce,
                    receiver,
                    tuple(network.sizes[v] if v in scope else 1 for v in scopes[receiver]),
                )
            )

    def solve(self, evidence: dict[int, int]) -> dict[int, int] | None:
        """The evidence and the best states together, or None if the evidence is impossible."""
        states = dict(evidence)
        state_of = states.__getitem__
        terms: list[list[np.ndarray]] = [[] for _ in range(len(self.steps) + 1)]
        products = []
        for (_, tables, collapse, receiver, shape), own in zip(self.steps, terms, strict=False):
            for table, index in tables:
                own.append(table[index(evidence)])
            products.append(sum(own[1:], own[0]))
            message = collapse(products[-1])
            terms[receiver].append(message.reshape(shape) if shape else message)
        terms[-1] += [table[index(evidence)] for table, index in self.constants]
        if sum(terms[-1]) == -np.inf:
            return None

        for position in reversed(range(self.n_summed, len(products))):
            scope = self.steps[position].scope
            weights = products[position].T[tuple(map(state_of, scope[:0:-1]))].tolist()
            tied = max(weights) - TIE
            state = 0
            while weights[state] < tied:
                state += 1
            states[scope[0]] = state
        return states


def _sum_out(values: np.ndarray) -> np.ndarray:
    """One NumPy call starts sooner, but `log_sum` is quicker for each cell."""
    return np.logaddexp.reduce(values) if values.size < _FEW_CELLS else log_sum(values)
