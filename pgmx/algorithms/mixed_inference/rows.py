"""Answer each cell of many rows, whatever their patterns of gaps.

As on any network, only the ancestors of the query and of the evidence matter, and they fall into
groups that are independent given the known cells. Here the groups of all rows are found at once,
as the components of one graph with a node for each cell.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pgmx._memory import block_size
from pgmx._running import run_tasks
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.rules import Arrays, Marginals, Modes, Rule, Task
from pgmx.algorithms.inference.batches import concatenate, take
from pgmx.algorithms.inference.deadlines import check_time, deadline, until
from pgmx.algorithms.inference.evidence import Evidence, code_type
from pgmx.algorithms.inference.known import Known
from pgmx.algorithms.inference.query_factors import Network
from pgmx.algorithms.inference.refusals import Impossible, Refusal
from pgmx.algorithms.inference.summaries import Estimates, FreshDraws, Quantiles, Total
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.mixed_inference.density import Density
from pgmx.algorithms.mixed_inference.limits import Limits, is_limited, log_limit, read_limits
from pgmx.algorithms.mixed_inference.points import Points
from pgmx.algorithms.mixed_inference.problems import CELLS_A_POINT, Problems, typical_values
from pgmx.algorithms.protocols import Floats

# Rows are answered in runs of at least this many hidden cells for each variable, and in no more
# runs than a progress bar needs. In longer ones, each call of a density serves more rows.
_CELLS_A_VARIABLE, _ENOUGH_RUNS = 256, 16
_RULES = (Marginals, Estimates, Quantiles, FreshDraws, Total)


@dataclass(eq=False)
class Rows:
    """`Total` is that of the groups that hold the query, or without one of all the evidence."""

    network: Network
    models: Sequence[LocalModel]
    query: Sequence[int]
    evidence: Evidence
    rule: Rule
    solve: Callable[..., Iterator[tuple[np.ndarray, Sequence[int], Any]]]  # the planner's

    @staticmethod
    def can_answer(network: Network, n_models: int, rule: Rule) -> bool:
        """Whether each cell has an answer of its own, and only densities tie variables together."""
        is_by_cell = type(rule) in _RULES or rule == Modes(1, Task.MODES)
        likelihoods = network.potentials[len(network.sizes) :]
        sensors = network.potentials[n_models : len(network.sizes)]
        return (
            is_by_cell
            and all(len(own.scope) < 2 for own in likelihoods)
            and all(len(own.scope) == 2 for own in sensors)
        )

    def answer(self, n_jobs: int | None, show_progress: bool) -> Arrays:
        """The rule's answers for each row, followed by each row's error."""
        if isinstance(self.rule, Modes):
            *states, errors = replace(self, rule=Estimates()).answer(n_jobs, show_progress)
            best = np.array(states, code_type(max(self.network.sizes))).reshape(
                len(states), len(errors)
            )
            return best.T[:, None], np.zeros((len(errors), 1)), errors
        runs, evidence = self._runs(self.evidence), self.evidence
        first = copy_of = np.arange(len(evidence))
        if (
            len(runs) > 1
            and self._n_hidden(evidence).any()
            and not isinstance(self.rule, FreshDraws)
        ):
            first, copy_of = first_occurrences(evidence.cells())
            runs = self._runs(evidence.take(first))
        parts = run_tasks(
            Rows._answer_run,
            self,
            [(first[run], deadline()) for run in runs],
            n_jobs=n_jobs,
            description="Answering",
            show_progress=show_progress,
        )
        return take(concatenate(parts), copy_of)

    def _n_hidden(self, evidence: Evidence) -> np.ndarray:
        """For each row, at most."""
        variables = np.array(evidence.variables, np.intp)
        is_named, is_own = np.zeros((len(self.models), 1), bool), variables < len(self.models)
        is_named[variables[is_own]] = True
        return self._relevant(is_named, {}).sum() - ((evidence.codes >= 0) & is_own).sum(axis=1)

    def _runs(self, evidence: Evidence) -> list[np.ndarray]:
        """Of rows with about as many hidden cells, whose problems fit in memory."""
        n_variables, n_hidden = len(self.models), self._n_hidden(evidence)
        most = max(_CELLS_A_VARIABLE * max(n_variables, 16), n_hidden.sum() / _ENOUGH_RUNS)
        width = max(2 * CELLS_A_POINT, n_variables, *self.network.sizes[:n_variables])
        shares = n_hidden / min(most, block_size(n_variables)) + 1 / block_size(width)
        return np.split(np.arange(len(shares)), np.flatnonzero(np.diff(shares.cumsum() // 1)) + 1)

    @cached_property
    def _densities(self) -> list[int]:
        """The variables that no intervention has set, children first."""
        own = [
            v for v in range(len(self.models)) if isinstance(self.network.potentials[v], Density)
        ]
        assert self.network.ranks is not None
        return sorted(own, key=self.network.ranks.__getitem__, reverse=True)

    def _answer_run(self, task: tuple[np.ndarray, float]) -> Arrays:
        rows, end = task
        try:
            with until(end):
                check_time()
                return self._answer(self.evidence.take(rows))
        except Refusal as refusal:
            refusal.row = int(rows[refusal.row])
            raise

    def _answer(self, evidence: Evidence) -> Arrays:
        is_total = isinstance(self.rule, Total)
        known, values = self._read(evidence)
        limits, totals = self._limits(evidence, known, values)
        hidden = self._relevant(known, limits) & ~known & (totals > -np.inf)
        answers = (
            {} if is_total else {v: self._if_known(v, known[v], values[v]) for v in self.query}
        )
        if is_total and not self.query:
            totals += self._log_densities(known, values)

        variances = np.zeros(len(evidence))
        rows, problems = self._split(hidden, known, values, limits)
        for copies, places, labels, solved, summary in self._solved(rows, problems):
            if isinstance(solved, Points):
                np.add.at(variances, rows[copies], solved.error[places] ** 2)
            # Elimination gives a single row where all agree.
            if is_total:
                np.add.at(totals, rows[copies], summary[0].take(places, mode="clip"))
                continue
            for v, found in zip(labels, summary, strict=True):
                holds = problems.hidden[copies, v]
                ranks = np.bincount(places[holds]).clip(max=1).cumsum() - 1
                answers[v][rows[copies[holds]]] = found.take(ranks[places[holds]], 0, mode="clip")
        return (*([totals] if is_total else answers.values()), np.sqrt(variances))

    def _if_known(self, variable: int, known: np.ndarray, values: Floats) -> np.ndarray:
        """The answer for the rows that hold the variable, and room for that of the others."""
        if isinstance(self.rule, FreshDraws):
            return np.where(known, values, np.inf)[:, None].repeat(self.rule.n, axis=1)
        size = self.network.sizes[variable]
        certain = Known([values.astype(np.intp if size else float)], [size], len(values))
        return self.rule.summarise([variable], certain)[0]

    def _solved(self, rows: np.ndarray, problems: Problems) -> Iterator[tuple[Any, ...]]:
        """Some problems, their places in a posterior, its labels, itself, and the rule's summary.

        Problems with the same evidence are solved once, unless each needs draws of its own.
        """
        if not len(problems):
            return
        first = copy_of = np.arange(len(problems))
        if not isinstance(self.rule, FreshDraws):
            first, copy_of = first_occurrences(problems.keys())
        is_asked = np.isin(np.arange(len(self.models)), self.query)
        is_smooth = not isinstance(self.rule, Quantiles | FreshDraws)
        solutions = self.solve(problems.take(first), is_asked, self.rule.task, is_smooth)
        try:
            for which, labels, solved in solutions:
                try:
                    summary = self._summary(labels, solved, len(which))
                except Refusal as refusal:  # elimination finds some zeros only now
                    refusal.row = which[refusal.row]
                    raise
                places = np.full(len(first), -1)
                places[which] = np.arange(len(which))
                copies = np.flatnonzero(places[copy_of] >= 0)
                yield copies, places[copy_of[copies]], labels, solved, summary
        except Impossible as refusal:
            at = first[refusal.row]
            refusal.row = int(rows[at])
            refusal.variables = tuple(np.flatnonzero((problems.counted | problems.is_limited)[at]))
            raise

    def _summary(self, labels: Sequence[int], solved: Any, n_rows: int) -> Arrays:
        if isinstance(self.rule, FreshDraws):
            return tuple(solved.draw((n_rows, self.rule.n), self.rule.rng))
        return self.rule.summarise(labels, solved)

    def _read(self, evidence: Evidence) -> tuple[np.ndarray, Floats]:
        """[variable, row]: which cells are known, and their values, or elsewhere any value."""
        known = np.zeros((len(self.models), len(evidence)), bool)
        values = typical_values(self.models)[:, None].repeat(len(evidence), axis=1)
        for v, codes in zip(evidence.variables, evidence.codes.T, strict=True):
            if v < len(self.models):
                known[v] = codes >= 0
                own = evidence.levels[v].take(codes, mode="clip") if v in evidence.levels else codes
                np.copyto(values[v], own, where=known[v])
        return known, values

    def _limits(
        self, evidence: Evidence, known: np.ndarray, values: Floats
    ) -> tuple[Limits, Floats]:
        """The limits, and the log-likelihood that they give to each row's known cells."""
        n_models, sizes = len(self.models), self.network.sizes
        pairs = zip(evidence.variables, evidence.codes.T, strict=True)
        sensors = {v: codes.clip(min=0) for v, codes in pairs if v >= n_models}
        terms = [potential.observe(sensors) for potential in self.network.potentials[n_models:]]
        limits, totals = read_limits(terms, len(evidence))
        for v, limit in limits.items():
            totals += np.where(known[v], log_limit(limit, values[v], sizes[v]), 0)
            is_empty = limit.max(axis=1) == -np.inf if sizes[v] else limit[:, 0] >= limit[:, 1]
            totals[is_empty] = -np.inf
            if not isinstance(self.rule, Total) and totals.min() == -np.inf:
                raise Impossible(int(totals.argmin()), (v,))
        return limits, totals

    def _relevant(self, known: np.ndarray, limits: Limits) -> np.ndarray:
        relevant = known.copy()
        relevant[list(self.query)] |= not isinstance(self.rule, FreshDraws)
        for v, limit in limits.items():
            relevant[v] |= is_limited(limit, self.network.sizes[v])
        for v in self._densities:
            relevant[list(self.models[v].parents)] |= relevant[v]
        return relevant

    def _log_densities(self, known: np.ndarray, values: Floats) -> Floats:
        """Of the families that a row holds whole."""
        sizes, totals = self.network.sizes, np.zeros(known.shape[1])
        columns = {
            v: model.column(values[[v]].astype(np.intp if sizes[v] else float, copy=False))
            for v, model in enumerate(self.models)
        }
        for v in self._densities:
            model = self.models[v]
            if (is_whole := np.asarray(known[[v, *model.parents]].all(axis=0))).any():
                totals += np.where(is_whole, model.log_density(columns[v].values, columns)[0], 0)
        return totals

    def _split(
        self, hidden: np.ndarray, known: np.ndarray, values: Floats, limits: Limits
    ) -> tuple[np.ndarray, Problems]:
        """The problems that bear on the answer, and the row of each."""
        open_rows = np.flatnonzero(hidden.any(axis=0))
        hidden, is_relevant = hidden[:, open_rows], (hidden | known)[:, open_rows]
        edges = [(p, v) for v in self._densities for p in self.models[v].parents]
        parents, children = np.array(edges, np.intp).reshape(-1, 2).T
        edge, row = np.nonzero(hidden[parents] & is_relevant[children])
        ends = parents[edge] * len(open_rows) + row, children[edge] * len(open_rows) + row
        graph = coo_array((np.ones(len(row), bool), ends), shape=(hidden.size, hidden.size))
        groups = connected_components(graph, directed=False)[1].reshape(hidden.shape)

        asked = slice(None) if isinstance(self.rule, Total) and not self.query else list(self.query)
        wanted, first = np.unique(groups[asked][hidden[asked]], return_index=True)
        places = np.nonzero(hidden[asked])[1][first]
        members, rows = groups.T[places] == wanted[:, None], open_rows[places]
        is_hidden = members & hidden.T[places]
        own = {v: limit[rows] for v, limit in limits.items()}
        counted = members & ~is_hidden
        return rows, Problems.of(self.network, self.models, is_hidden, counted, values.T[rows], own)
