"""Choose and fit the local model of each variable, by EM where there are gaps."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.families.base import Chosen, Family, Rows, choose_family
from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.gaps.chains import Chains
from pgmx.algorithms.gaps.filling import fill_gaps
from pgmx.algorithms.gaps.rows import Filling, Gaps, Models
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.dataset import Dataset

# Forms are chosen on at most this many rows, and then fitted to all. More seldom change the choice.
_MOST_SELECTION_ROWS = 20_000
# Choosing a form costs about so many fits of it.
_SELECTION_WORK = 8
# A sampled EM goes on until about this share of its first error is left, within so many steps.
_ERROR_LEFT, _FEWEST_STEPS, _MOST_STEPS = 1e-3, 2, 15
# Hidden variables start near their answer, so they need no more steps than this.
_HIDDEN_STEPS = 8
# The steps at which forms are chosen again.
_SELECTION_STEPS = 3, 9
# A long table takes its steps on so many rows, if each column keeps so many cells there. A few on
# all the rows then remove the error of that sample.
_SAMPLE_ROWS, _FEWEST_SAMPLE_CELLS, _STEPS_ON_ALL = 5_000, 500, 3
# Nats gained in a step, for each parameter or so. Sampling error is about half a nat for each.
_TOLERANCE = 1e-5


class Fitter(NamedTuple):
    """What the fits of one round share."""

    rows: Callable[[int], Rows]
    families: Sequence[Family]
    draft: bool
    hidden: Collection[int]
    work: int
    """Each job's part of `total_work`."""


Job = tuple[int, Chosen | None]  # a child, and its form if that is settled
Fitted = tuple[LocalModel, Chosen]
Runner = Callable[[Callable[[Fitter, Job], Fitted], Fitter, list[Job]], list[Fitted]]


class _Stage(NamedTuple):
    """Steps of a sampled EM on so many rows, and whether each chooses the forms again."""

    n_rows: int
    choices: list[bool]


def _in_turn(
    function: Callable[[Fitter, Job], Fitted], fitter: Fitter, jobs: list[Job]
) -> list[Fitted]:
    return [function(fitter, job) for job in jobs]


def total_work(gaps: Gaps) -> int:
    """What `fit_local_models` tells its runner in all, where its EM is sampled."""
    steps = [_work(n_rows, choose) for n_rows, choices in _stages(gaps) for choose in choices]
    return len(gaps.parents) * _work(gaps.table.n_rows, True) + len(gaps.incomplete) * sum(steps)


def fit_local_models(
    gaps: Gaps,
    families: Sequence[Family],
    rng: np.random.Generator,
    run: Runner = _in_turn,
    draft: bool = False,
) -> list[LocalModel]:
    """With `draft`, each child takes the first family that can fit it.

    Hidden numbers end with a mean of 0 and a deviation of 1, and classes with the largest first.
    """
    network, n_rows = _Network(gaps, families, draft), gaps.table.n_rows
    network.fit(gaps.first_rows, range(len(gaps.parents)), run, _work(n_rows, True))
    if not gaps.incomplete:
        return list(network.models.values())
    filling = fill_gaps(gaps, [own.family for own in network.chosen.values()], rng)
    if filling.most_steps is not None:
        network.converge(filling, filling.most_steps)
    for size, choices in _stages(gaps) if filling.most_steps is None else ():
        chains = filling
        if size < n_rows:
            chains = Chains.for_fitting(gaps.take(rng.permutation(n_rows)[:size]), rng)
        for step, choose in enumerate(choices, 1):
            is_last = size == n_rows and step == len(choices)
            chains.update(dict(network.models), is_last)
            network.fit(chains.rows, gaps.incomplete, run, _work(size, choose), choose)
    if (ordered := _LargestFirst(filling, gaps)).numbers:
        moved = {u for v in ordered.numbers for u in (v, *gaps.graph[v])}
        network.fit(ordered, sorted(moved.intersection(gaps.incomplete)), run)
    return list(network.models.values())


def _stages(gaps: Gaps) -> list[_Stage]:
    """Each step leaves about the share of the error that the rows with gaps have of a family."""
    if not gaps.incomplete:
        return []
    table, weights = gaps.table, gaps.table.row_weights
    share = min(
        weights @ gaps.complete(v, gaps.parents[v]) / (weights @ gaps.counted(v) or 1)
        for v in gaps.incomplete
    )
    needed = np.log(_ERROR_LEFT) / np.log1p(-np.clip(share, 0.01, 0.99))
    n_steps = np.clip(np.ceil(needed), _HIDDEN_STEPS if gaps.hidden else _FEWEST_STEPS, _MOST_STEPS)
    choices = [step in _SELECTION_STEPS for step in range(int(n_steps) - 1)] + [False]
    sparsest = min(gaps.complete(v, ()).mean() for v in gaps.incomplete)
    size = max(_SAMPLE_ROWS, _FEWEST_SAMPLE_CELLS / (sparsest or 1 / table.n_rows))
    if table.n_rows < 2 * size or n_steps <= _STEPS_ON_ALL + 1:
        return [_Stage(table.n_rows, choices)]
    # The forms are chosen once more, on all the rows.
    first = _Stage(int(size), [False] * (len(choices) - _STEPS_ON_ALL))
    return [first, _Stage(table.n_rows, [True] + [False] * (_STEPS_ON_ALL - 1))]


def _work(n_rows: int, choose: bool) -> int:
    return n_rows + choose * _SELECTION_WORK * min(n_rows, _MOST_SELECTION_ROWS)


def completed(gaps: Gaps, families: Sequence[Family], rng: np.random.Generator) -> Dataset:
    """The table with its gaps drawn once, from drafts of the families, for a search."""
    chains, models = drafted(gaps, families, rng)
    return chains.table(models)


def drafted(
    gaps: Gaps, families: Sequence[Family], rng: np.random.Generator
) -> tuple[Chains, Models]:
    """A chain for each row, and the drafts that it was drawn from."""
    table, network = gaps.table, _Network(gaps, families, draft=True)
    network.fit(gaps.first_rows, gaps.touched)
    chains = Chains(gaps, np.ones(table.n_rows, int), rng)
    chains.update(network.models)
    # A regression on few complete rows is noisy, so it gets a step of EM for each halving of them.
    # A table gains nothing by that: its prior steadies it.
    noisy = [v for v in gaps.incomplete if network.chosen[v].family.statistics != "counts"]
    share = np.mean([gaps.complete(v, gaps.parents[v]).mean() for v in noisy] or [1])
    n_steps = int(-np.log2(max(share, 1 / table.n_rows)))
    if gaps.hidden:  # their start was drawn from a simpler model
        noisy, n_steps = gaps.incomplete, n_steps + _FEWEST_STEPS
    for _ in range(n_steps):
        network.fit(chains.rows, noisy, choose=False)
        chains.update(network.models)
    return chains, network.models


class _Network:
    """The models fitted so far, and the family and form of each."""

    def __init__(self, gaps: Gaps, families: Sequence[Family], draft: bool):
        self._gaps, self._families, self._draft = gaps, families, draft
        self.models: dict[int, LocalModel] = {}
        self.chosen: dict[int, Chosen] = {}

    def fit(
        self,
        rows: Callable[[int], Rows],
        children: Iterable[int],
        run: Runner = _in_turn,
        work: int = 0,
        choose: bool = True,
    ) -> None:
        jobs = [(child, None if choose else self.chosen[child]) for child in children]
        fits = run(_fit, Fitter(rows, self._families, self._draft, self._gaps.hidden, work), jobs)
        for (child, _), (model, chosen) in zip(jobs, fits, strict=True):
            self.models[child] = replace(model, parents=self._gaps.parents[child])
            self.chosen[child] = chosen

    def converge(self, filling: Filling, most_steps: int) -> None:
        """An exact EM, whose steps are too brief to be worth tasks."""
        children = self._gaps.incomplete
        for _ in range(max(most_steps, 1)):
            filling.update(before := dict(self.models), False)
            self.fit(filling.rows, children, choose=False)
            moves = [_move(filling.rows(v), before[v], self.models[v]) for v in children]
            if np.concatenate(moves).mean() < _TOLERANCE:
                break


class _LargestFirst:
    """A filling's rows, with the states of each hidden class numbered by their size."""

    def __init__(self, filling: Filling, gaps: Gaps):
        self._filling, self.numbers = filling, {}
        for v in set(gaps.hidden).intersection(gaps.incomplete).difference(gaps.table.numbers):
            rows = filling.rows(v)
            sizes = np.bincount(rows.values, rows.weights, rows.child.n_options)
            if (np.diff(sizes) > 0).any():
                self.numbers[v] = np.argsort(-sizes, kind="stable").argsort()

    def __call__(self, child: int) -> Rows:
        rows = self._filling.rows(child)
        family = zip((child, *rows.indices), (rows.values, *rows.parent_values), strict=True)
        values = [self.numbers[v][own] if v in self.numbers else own for v, own in family]
        return replace(rows, values=values[0], parent_values=tuple(values[1:]))


def _fit(fitter: Fitter, job: Job) -> Fitted:
    rows, chosen = fitter.rows(job[0]), job[1]
    if chosen is None:
        suited = [family for family in fitter.families if family.suits(rows.child)]
        if job[0] in fitter.hidden and rows.child.is_number and Normal().suits(rows.child):
            suited = [Normal()]  # its children can undo any other shape
        chosen = choose_family(suited, rows if fitter.draft else _evidence(rows), fitter.draft)
    return chosen.fit(rows), chosen


def _evidence(rows: Rows) -> Rows:
    """The rows that a form is chosen on."""
    if len(rows.weights) > _MOST_SELECTION_ROWS:
        few = np.random.default_rng(0).permutation(len(rows.weights))[:_MOST_SELECTION_ROWS]
        rows = rows.take(np.sort(few))
    return replace(rows, weights=rows.weights / rows.child.table.design_effect)


def _move(rows: Rows, old: LocalModel, new: LocalModel) -> np.ndarray:
    """For each row, its part of the nats that a step gained, to second order."""
    before, after = (model.log_density(rows.values, rows.columns) for model in (old, new))
    return rows.weights * (after - before) ** 2 / 2
