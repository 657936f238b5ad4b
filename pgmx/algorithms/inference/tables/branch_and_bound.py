"""The most probable states of some variables, where summing out the others first costs too much.

No combination weighs more than any one of its states. So once a good combination is known, the
marginals, which any order of elimination gives, rule out many states. Where the problem that is
left is still too costly, the search branches on one variable, likeliest state first.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.decision.top_k import log
from pgmx.algorithms.inference.deadlines import CHUNK_WORK
from pgmx.algorithms.inference.potentials import MARGIN, Potential, flat, product, sizes_in
from pgmx.algorithms.inference.refusals import Impossible, OutOfTime, TooLarge
from pgmx.algorithms.inference.tables.conditioning import (
    Conditioned,
    Cutset,
    best_among,
    plan_cutset,
)
from pgmx.algorithms.inference.tables.elimination import eliminate
from pgmx.algorithms.inference.tables.elimination_order import ANY_WORK
from pgmx.algorithms.inference.tables.pruning import Pruned
from pgmx.algorithms.log_weights import log_sum

_BOUND_COST = 32  # bounding and branching cost about this many plain eliminations
_SURE_WORK = 1 << 30  # past this many cells, bounding is worth a try whatever it costs
_MOST_BRANCHED = 16  # among more labels, the search seldom ends, and a refusal would be slow


@dataclass(eq=False)
class Search:
    """A factor's distribution, as far as `best` goes. Raises TooLarge once its work is used up."""

    problem: Pruned
    labels: Sequence[int]
    task: Task
    max_cells: int
    work_left: float
    is_timed: bool
    may_stop: bool  # with the best so far, and an infinite error
    error = 0.0
    _direct_orders: list[tuple[int, ...]] | None = None

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        problem, labels, total = self.problem, self.labels, np.zeros(1)
        if self.task is Task.RANKING:
            limits = self.max_cells, self.work_left
            total = Conditioned.within(problem, labels, Task.TOTAL, *limits).log_total()
        # The best so far, and the logs of their weights.
        self.k, self.states, self.scores = k, np.zeros((0, len(labels)), np.intp), np.zeros(0)
        try:
            problem = problem.without_dead_ends(labels) if k == 1 else problem
            is_few = sum(problem.sizes[label] > 1 for label in labels) <= _MOST_BRANCHED
            if len(problem.sizes) > len(labels) and (self.is_timed or is_few):
                self._visit(problem)
            else:
                self._solve(problem, self._plan(problem, Task.MODES, self.work_left))
        except (TooLarge, OutOfTime):
            if not self.may_stop or len(self.scores) < k:
                raise
            self.error = math.inf
        if not len(self.scores):
            raise Impossible
        return self.states[None], (self.scores - total)[None]

    @property
    def _threshold(self) -> float:
        return self.scores[-1] - MARGIN if len(self.scores) == self.k else -np.inf

    def _visit(self, problem: Pruned, above: Cutset | None = None) -> None:
        # Where the parent's order needed no conditioning, a better one would not repay its search.
        order = above.summed if above and not above.fixed else None
        plain = self._plan(problem, Task.MARGINALS, self.work_left, order)
        if (variable := self._solve_if_cheap(problem, plain)) is None:
            return
        bounds = self._bounds(problem, plain)
        likeliest = {label: [bound.argmax()] for label, bound in bounds.items()}
        if min(bound.max() for bound in bounds.values()) <= self._threshold:
            return
        if not len(self.scores):
            with suppress(Impossible):
                self._visit(problem.restricted(likeliest), plain)
        sizes, problem = problem.sizes, problem.restricted(self._promising(bounds))
        if problem.sizes != sizes and (variable := self._solve_if_cheap(problem, plain)) is None:
            return
        if not plain.fixed:
            relaxed = [self._relaxed_bound(problem, o) for o in self._orders(problem, plain)]
            for label, bound in relaxed:
                states = problem.domains[label]
                bounds[label][states] = np.minimum(bounds[label][states], bound)
            variable, _ = min(relaxed, key=lambda pair: np.logaddexp.reduce(pair[1]))
        for state in np.argsort(-bounds[variable], kind="stable"):
            if bounds[variable][state] > self._threshold:
                with suppress(Impossible):
                    allowed = self._promising(bounds) | {variable: [state]}
                    self._visit(problem.restricted(allowed), plain)

    def _solve_if_cheap(self, problem: Pruned, plain: Cutset) -> int | None:
        """Or else name the variable to branch on."""
        open_labels = [label for label in self.labels if problem.sizes[label] > 1]
        if not open_labels:
            hidden = tuple(v for v in plain.summed if v not in self.labels)
            self._solve(problem, self._plan(problem, Task.JOINT, self.work_left, hidden))
            return None
        cheap = min(_BOUND_COST * plain.work, _SURE_WORK, self.work_left)
        try:
            direct = self._plan(problem, Task.MODES, ANY_WORK if plain.fixed else cheap)
        except TooLarge:
            return open_labels[0]
        branch = direct.fixed[0] if direct.fixed else open_labels[0]
        if direct.fixed or direct.work == math.inf:  # the joint may fix hidden variables too
            with suppress(TooLarge):
                joint = self._plan(problem, Task.JOINT, min(direct.work, cheap))
                direct = min(direct, joint, key=lambda cutset: cutset.work)
        if direct.work > cheap:
            return branch
        self._solve(problem, direct)
        return None

    def _bounds(self, problem: Pruned, plain: Cutset) -> dict[int, np.ndarray]:
        """The log of the weight of each label's states."""
        self._spend(plain.work)
        solved = Conditioned(problem, self.labels, plain)
        pairs = zip(self.labels, solved.marginals(), strict=True)
        return {label: log(marginal[0]) + solved.log_total() for label, marginal in pairs}

    def _orders(self, problem: Pruned, plain: Cutset) -> list[tuple[int, ...]]:
        """The plain order, and one made for carrying the labels. Either may bound far better."""
        if self._direct_orders is None:
            self._direct_orders = []
            with suppress(TooLarge):
                direct = self._plan(problem, Task.MODES, ANY_WORK)
                self._direct_orders = [direct.summed] if direct.work < math.inf else []
        return [plain.summed, *self._direct_orders]

    def _relaxed_bound(self, problem: Pruned, order: Sequence[int]) -> tuple[int, np.ndarray]:
        """A label to branch on, and bounds on its states (Park and Darwiche 2003).

        Maximising a label before a sum overstates the best weight. It does so less, the later it
        happens. So each label is carried along until a table would grow too large.
        """
        potentials, cap = problem.potentials, min(CHUNK_WORK, self.max_cells // 4)
        labels = [label for label in self.labels if problem.sizes[label] > 1]
        hidden = [v for v in order if v not in self.labels]
        turn = {variable: position for position, variable in enumerate(hidden)}
        last_met = {
            label: max(turn.get(v, -1) for p in potentials if label in p.scope for v in p.scope)
            for label in labels
        }
        *others, youngest = sorted(labels, key=last_met.__getitem__)
        for variable in hidden:
            members = [p for p in potentials if variable in p.scope]
            potentials = [p for p in potentials if variable not in p.scope]
            for label in others:
                if _cells(members) <= cap:
                    break
                members = [_maximised(member, label) for member in members]
            if _cells(members) > self.max_cells:
                return youngest, np.full(problem.sizes[youngest], np.inf)
            self._spend(_cells(members))
            potentials += eliminate(members, [variable], log_sum)[1]
        ones = [flat(v, problem.sizes[v]) for v in self.labels]
        others = [*(label for label in self.labels if label not in labels), *others]
        _, left = eliminate(potentials + ones, others, np.maximum.reduce, mini_bucket_cells=cap)
        return youngest, product(left, [youngest])[:, 0]

    def _promising(self, bounds: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        return {label: np.flatnonzero(bound > self._threshold) for label, bound in bounds.items()}

    def _solve(self, problem: Pruned, cutset: Cutset) -> None:
        self._spend(cutset.work)
        states, scores = Conditioned(problem, self.labels, cutset).best(self.k)
        possible = scores[0] > -np.inf
        found = [(self.states, self.scores), (states[0, possible], scores[0, possible])]
        self.states, self.scores = best_among(found, self.k)

    def _plan(
        self, problem: Pruned, task: Task, max_work: float, order: tuple[int, ...] | None = None
    ) -> Cutset:
        return plan_cutset(problem, self.labels, task, self.max_cells, max_work, order)

    def _spend(self, work: float) -> None:
        if work > self.work_left:
            raise TooLarge
        self.work_left -= work


def _cells(potentials: Sequence[Potential]) -> int:
    return math.prod(sizes_in(potentials).values())


def _maximised(potential: Potential, label: int) -> Potential:
    scope, values = potential
    if label not in scope:
        return potential
    return Potential(tuple(v for v in scope if v != label), values.max(axis=scope.index(label)))
