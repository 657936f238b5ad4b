"""Answer each cell of many rows, whatever their patterns of gaps.

As on any network, only the ancestors of the query and of the evidence matter, and they fall into
groups that are independent given the known cells. Here the groups of all rows are found at once,
as the components of one graph with a node for each variable in each pattern of gaps.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.rules import Arrays
from pgmx.algorithms.inference.batches import Request, concatenate, patterns_of
from pgmx.algorithms.inference.deadlines import run_in_time
from pgmx.algorithms.inference.densities.density import Density
from pgmx.algorithms.inference.densities.limits import Limits, is_limited, log_limit, read_limits
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT, Problems, typical_values
from pgmx.algorithms.inference.densities.strata import spread
from pgmx.algorithms.inference.evidence import Evidence
from pgmx.algorithms.inference.refusals import Impossible, among_rows
from pgmx.algorithms.inference.summaries import FreshDraws, Known, Quantiles, Total
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.protocols import Floats

# Rows are answered in runs of at least so many, and in no more runs than a progress bar needs. In
# longer ones, each call of a density serves more rows.
_SHORTEST_RUN, _ENOUGH_RUNS = 1024, 8


class Rows:
    """`Total` is that of the groups that hold the query, or without one of all the evidence."""

    def __init__(
        self, request: Request, models: Sequence[LocalModel], solve: Callable[..., Iterator[Any]]
    ):
        """`solve` is the planner's."""
        self.network, self.query, self.evidence, self.rule, _, self.n_jobs, self.has_bar = request
        self.models, self.solve, potentials = models, solve, self.network.potentials
        # The variables that no intervention has set, children first.
        order = self.network.order[::-1].tolist()
        self._densities = [v for v in order if isinstance(potentials[v], Density)]

    def answer(self) -> Arrays:
        n_rows, n_variables = len(self.evidence), len(self.models)
        gaps = self.evidence.codes < 0
        n_hidden = len(self.network.sizes) - gaps.shape[1]
        n_hidden += gaps.sum(axis=1).max() if gaps.any() else 0
        n_problems = min(len(self.query) or n_hidden, n_hidden)  # in a row, at most
        most = block_size(max(CELLS_A_POINT, n_problems * n_variables, *self.network.sizes))
        is_gaussian = all(model.is_normal and not model.nonlinear_parents for model in self.models)
        step = most if is_gaussian else min(most, max(_SHORTEST_RUN, n_rows // _ENOUGH_RUNS))
        runs = np.array_split(np.arange(n_rows), max(round(n_rows / step), 1))
        return concatenate(run_in_time(Rows._answer, self, runs, self.n_jobs, self.has_bar))

    def _answer(self, run: np.ndarray) -> Arrays:
        """For consecutive rows."""
        evidence = self.evidence.take(slice(run[0], run[-1] + 1))
        is_total = isinstance(self.rule, Total)
        known, values = self._read(evidence)
        with among_rows(run):
            limits, totals = self._limits(evidence, known, values)
        hidden = self._relevant(known, limits) & ~known & (totals > -np.inf)
        answers = {v: self._if_known(v, known[v], values[v]) for v in self.query if not is_total}
        if is_total and not self.query:
            totals += self._log_densities(known, values)
        variances = np.zeros(len(run))
        if hidden.any() and len((found := self._split(hidden, known, values, limits))[0]):
            rows, problems = found
            with among_rows(run[rows]):
                log_totals, errors = self._solve(rows, problems, answers)
            totals += np.bincount(rows, log_totals, len(run))
            variances += np.bincount(rows, errors**2, len(run))
        return (*([totals] if is_total else answers.values()), np.sqrt(variances))

    def _if_known(self, variable: int, known: np.ndarray, values: Floats) -> np.ndarray:
        """The answer for the rows that hold the variable, and room for that of the others."""
        if isinstance(self.rule, FreshDraws):
            return np.where(known, values, np.inf)[:, None].repeat(self.rule.n, axis=1)
        size = self.network.sizes[variable]
        certain = Known([values.astype(np.intp if size else float)], [size], len(values))
        return self.rule.summarise([variable], certain)[0]

    def _solve(
        self, rows: np.ndarray, problems: Problems, answers: dict[int, np.ndarray]
    ) -> tuple[Floats, Floats]:
        """Fill in the answers of the problems' rows, and give each one's log-total and error.

        Equal problems are solved once, unless each needs draws of its own, or a closed form is
        quicker than finding them.
        """
        rule, distinct = self.rule, problems
        first = copy_of = np.arange(len(problems))
        if not (isinstance(rule, FreshDraws) or problems.is_gaussian.all()):
            first, copy_of = first_occurrences(problems.keys())
            distinct = problems.take(first)
        is_asked = np.isin(np.arange(len(self.models)), self.query)
        is_smooth = not isinstance(rule, Quantiles | FreshDraws)
        log_totals, errors = np.zeros((2, len(first)))
        try:
            for which, labels, solved in self.solve(distinct, is_asked, rule.task, is_smooth):
                errors[which] = getattr(solved, "error", 0)
                with among_rows(which):  # elimination finds some zeros only now
                    if isinstance(rule, Total):
                        log_totals[which] = solved.log_total()
                        continue
                    if isinstance(rule, FreshDraws):
                        summary = solved.draw((len(which), rule.n), rule.rng)
                    else:
                        summary = rule.summarise(labels, solved)
                for v, found in zip(labels, summary, strict=True):
                    answers[v][rows[first[which[distinct.hidden[which, v]]]]] = found
        except Impossible as refusal:
            refusal.row = first[refusal.row]
            is_evidence = (problems.counted | problems.is_limited)[refusal.row]
            refusal.variables = tuple(np.flatnonzero(is_evidence))
            raise
        for v, answer in answers.items() if len(first) < len(problems) else ():
            holds = problems.hidden[:, v]
            answer[rows[holds]] = answer[rows[first[copy_of[holds]]]]
        return log_totals[copy_of], errors[copy_of]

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
        examples, pattern_of = patterns_of(np.vstack([hidden, known]).T)
        hidden, is_relevant, n = hidden[:, examples], (hidden | known)[:, examples], len(examples)
        edges = [(p, v) for v in self._densities for p in self.models[v].parents]
        parents, children = np.array(edges, np.intp).reshape(-1, 2).T
        edge, pattern = np.nonzero(hidden[parents] & is_relevant[children])
        ends = parents[edge] * n + pattern, children[edge] * n + pattern
        groups = _components(hidden.size, *ends).reshape(hidden.shape)

        asked = slice(None) if isinstance(self.rule, Total) and not self.query else list(self.query)
        wanted, first = np.unique(groups[asked][hidden[asked]], return_index=True)
        patterns = np.nonzero(hidden[asked])[1][first]
        members = groups[:, patterns] == wanted
        # Each group is a problem in every row of its pattern.
        counts = np.bincount(pattern_of)
        group, rank = spread(counts[patterns])
        rows = pattern_of.argsort(kind="stable")[(counts.cumsum() - counts)[patterns[group]] + rank]
        is_hidden, counted = (
            (members & own).take(group, axis=1).T
            for own in (hidden[:, patterns], ~hidden[:, patterns])
        )
        own = {v: limit[rows] for v, limit in limits.items()}
        values = values.take(rows, axis=1).T
        return rows, Problems.of(self.network, self.models, is_hidden, counted, values, own)


def _components(n_nodes: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The lowest node of each node's connected component, given the two ends of each edge.

    SciPy's `connected_components` spends a sixth of a single query on checking its input.
    """
    lowest = np.arange(n_nodes)
    while ((one := lowest[first]) != (other := lowest[second])).any():
        np.minimum.at(lowest, np.maximum(one, other), np.minimum(one, other))
        while ((above := lowest[lowest]) != lowest).any():
            lowest = above
    return lowest
