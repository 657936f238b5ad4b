"""Answer one kind of question for many rows. Rows that share a component are solved together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pgmx._running import progress_bar
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.rules import Arrays, Modes, Rule, Task
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.refusals import TooLarge
from pgmx.algorithms.local_models.observations import Mask
from pgmx.algorithms.mixed_inference.components import Component, Network, Problem
from pgmx.algorithms.mixed_inference.exact import eliminate_states, is_gaussian, solve_gaussian
from pgmx.algorithms.mixed_inference.importance import sample
from pgmx.algorithms.mixed_inference.points import Points
from pgmx.algorithms.mixed_inference.quadrature import integrate
from pgmx.algorithms.protocols import Floats

# A sample is too thin below this share of the effective size asked for, or below this size.
_THIN_SHARE, _THIN_SIZE = 0.1, 30
# A combination of states that fewer samples hold is no likelier than many that were never drawn.
_SAMPLES_FOR_A_MODE = 8

Summarise = Callable[[Sequence[int], Any], Arrays]  # from the labels and their posterior


class Answer(NamedTuple):
    rows: np.ndarray  # in order
    arrays: Arrays


class Queries:
    """Questions on some rows. `sampled` and `thin` then mark the rows that are not exact."""

    def __init__(
        self,
        network: Network,
        values: Sequence[np.ndarray],
        known: Mask,
        n_samples: int,
        seed: int,
        show_progress: bool,
    ):
        self.network, self.values, self.known = network, values, known
        self.n_samples, self.seed, self.show_progress = n_samples, seed, show_progress
        self.n_rows = known.shape[1]
        self.sampled, self.thin = np.zeros((2, self.n_rows), bool)
        self.effective_size = np.full(self.n_rows, np.inf)  # the least among a row's samples

    def means(self, wanted: Mask) -> Floats:
        """[variable, row], at the wanted cells, which are of numbers."""
        return self._cells(wanted, Task.MARGINALS, lambda labels, p: tuple(map(p.mean, labels)))

    def quantiles(self, wanted: Mask, levels: Floats) -> Floats:
        """[variable, row, level]."""

        def summarise(labels: Sequence[int], posterior: Any) -> Arrays:
            return tuple(posterior.quantiles(label, levels) for label in labels)

        return self._cells(wanted, Task.MARGINALS, summarise, len(levels))

    def modes(self, wanted: Mask) -> np.ndarray:
        """[variable, row]: the most probable combination of each row's wanted states."""

        def summarise(labels: Sequence[int], posterior: Any) -> Arrays:
            states, scores = _by_rule(Modes(1), labels, posterior)
            if isinstance(posterior, Points):
                is_rare = np.exp(scores) * posterior.effective_size[:, None] < _SAMPLES_FOR_A_MODE
                sizes = self.network.sizes
                alone = [posterior.shares(posterior.values[v], sizes[v]).argmax(1) for v in labels]
                return tuple(np.where(is_rare, np.transpose(alone), states[:, 0]).T)
            return tuple(states[:, 0].T)

        return self._cells(wanted, Task.MODES, summarise).astype(int)

    def decide(self, rule: Rule, query: Sequence[int]) -> Arrays:
        """The rule's answer on these states, which it knows as the labels 0, 1, ..."""
        place = {variable: position for position, variable in enumerate(query)}

        def summarise(labels: Sequence[int], posterior: Any) -> Arrays:
            return _by_rule(rule, labels, posterior, [place[label] for label in labels])

        patterns = self._patterns(self.mask(query))
        answers = self._solve(patterns, rule.task, summarise)
        parts = []
        for rows, components in patterns:
            own = [answers[component] for component in components]
            summaries = [_take(arrays, held.searchsorted(rows)) for held, arrays in own]
            order = np.argsort([place[v] for component in components for v in component.labels])
            parts.append(Answer(rows, rule.combine(summaries, order)))
        return _joined(parts).arrays

    def log_likelihood(self) -> Floats:
        totals, models = np.zeros(self.n_rows), self.network.models
        for child, model in enumerate(models):
            family = [child, *model.parents]
            rows = np.flatnonzero(self.known[family].all(axis=0))
            if len(rows) and child not in self.network.forced:
                columns = {v: models[v].column(self.values[v][rows]) for v in family}
                totals[rows] += model.log_density(columns[child].values, columns)
        answers = self._solve(self._patterns(None), Task.MARGINALS, lambda _, p: (p.log_total(),))
        for rows, (logs,) in answers.values():
            totals[rows] += logs
        return totals

    def draw(self, n: int) -> list[np.ndarray]:
        """`n` values of each variable, given the one row."""
        rng, models = np.random.default_rng(self.seed), self.network.models
        drawn = {v: self.values[v].repeat(n) for v in np.flatnonzero(self.known[:, 0]).tolist()}
        [(rows, components)] = self._patterns(None)
        for component in components:
            [(_, posterior)] = self._posteriors(self._problem(component, rows), Task.MARGINALS)
            self.thin |= self._quality(posterior)[1]
            drawn |= posterior.draw(n, rng)
        columns = {v: models[v].column(values) for v, values in drawn.items()}
        for v in self.network.order:
            if v not in columns:
                columns[v] = models[v].column(models[v].draw(columns, (n,), rng))
        return [columns[v].values for v in range(len(models))]

    def mask(self, variables: Sequence[int]) -> Mask:
        """These variables, in every row."""
        wanted = np.zeros_like(self.known)
        wanted[list(variables)] = True
        return wanted

    def _cells(self, wanted: Mask, task: Task, summarise: Summarise, *more_axes: int) -> Floats:
        cells = np.zeros((*wanted.shape, *more_axes))
        for component, answer in self._solve(self._patterns(wanted), task, summarise).items():
            for label, values in zip(component.labels, answer.arrays, strict=True):
                cells[label, answer.rows] = values
        return cells

    def _patterns(self, wanted: Mask | None) -> list[tuple[np.ndarray, list[Component]]]:
        """Rows with the same gaps, and their components: those with labels, if any are wanted."""
        asked = np.zeros_like(self.known) if wanted is None else wanted
        first, pattern_of = first_occurrences(np.vstack([self.known, asked]).T)
        groups = np.split(pattern_of.argsort(kind="stable"), np.bincount(pattern_of).cumsum()[:-1])
        patterns = []
        for row, rows in zip(first, groups, strict=False):
            known, labels = (set(np.flatnonzero(m[:, row]).tolist()) for m in (self.known, asked))
            if labels or wanted is None:
                components = self.network.split(known, labels)
                patterns.append((rows, [c for c in components if c.labels or wanted is None]))
        return patterns

    def _solve(
        self, patterns: list[tuple[np.ndarray, list[Component]]], task: Task, summarise: Summarise
    ) -> dict[Component, Answer]:
        users = defaultdict(list)
        for rows, components in patterns:
            for component in components:
                users[component].append(rows)
        answers, total = {}, sum(len(rows) * len(components) for rows, components in patterns)
        with progress_bar(total, "Answering", self.show_progress) as bar:
            for component, groups in users.items():
                rows = np.sort(np.concatenate(groups))
                answers[component] = self._answer(component, rows, task, summarise, bar)
        return answers

    def _answer(
        self, component: Component, rows: np.ndarray, task: Task, summarise: Summarise, bar: Any
    ) -> Answer:
        """Each distinct setting of the component's boundary is solved once."""
        problem = self._problem(component, rows)
        first, copy_of = first_occurrences(
            np.array([np.zeros(len(rows)), *problem.values.values()]).T
        )
        parts, copies = [], np.bincount(copy_of)
        sampled, thin = np.zeros((2, len(first)), bool)
        sizes = np.full(len(first), np.inf)
        for solved, posterior in self._posteriors(problem.take(first), task):
            check_time()
            sampled[solved], thin[solved] = self._quality(posterior)
            if sampled[solved].any():
                sizes[solved] = posterior.effective_size
            arrays = summarise(component.labels, posterior)
            full = tuple(np.broadcast_to(a, (len(solved), *a.shape[1:])) for a in arrays)
            parts.append(Answer(solved, full))
            bar.update(int(copies[solved].sum()))
        self.sampled[rows] |= sampled[copy_of]
        self.thin[rows] |= thin[copy_of]
        self.effective_size[rows] = np.minimum(self.effective_size[rows], sizes[copy_of])
        return Answer(rows, _take(_joined(parts).arrays, copy_of))

    def _problem(self, component: Component, rows: np.ndarray) -> Problem:
        values = {v: self.values[v][rows] for v in self.network.boundary(component)}
        return Problem(self.network, component, values, len(rows))

    def _posteriors(self, problem: Problem, task: Task) -> Iterator[tuple[np.ndarray, Any]]:
        sizes = [self.network.sizes[v] for v in problem.component.hidden]
        if all(sizes):
            with suppress(TooLarge):
                return eliminate_states(problem, task)
        elif is_gaussian(problem):
            return solve_gaussian(problem)
        elif len(sizes) == 1:
            return integrate(problem)
        return sample(problem, self.n_samples, self.seed)

    def _quality(self, posterior: Any) -> tuple[bool, Any]:
        """Whether a posterior is a sample, and which of its rows are too thin."""
        if not (isinstance(posterior, Points) and posterior.is_sample):
            return False, False
        enough = max(_THIN_SIZE, _THIN_SHARE * min(self.n_samples, 1_000))
        return True, posterior.effective_size < enough


def _by_rule(
    rule: Rule, labels: Sequence[int], posterior: Any, places: Sequence[int] | None = None
) -> Arrays:
    distributions = posterior.powersets(labels) if isinstance(posterior, Points) else [posterior]
    summaries = [rule.summarise(places or labels, each) for each in distributions]
    return tuple(map(np.concatenate, zip(*summaries, strict=True)))


def _take(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return tuple(values[rows] for values in arrays)


def _joined(parts: Sequence[Answer]) -> Answer:
    rows = np.concatenate([part.rows for part in parts])
    arrays = tuple(map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))
    return Answer(np.sort(rows), _take(arrays, rows.argsort()))
