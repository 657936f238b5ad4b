"""Choose and fit the local model of each variable, by EM where there are gaps."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from types import SimpleNamespace

import numpy as np

from pgmx._running import Tasks, progress_bar
from pgmx.algorithms.families.base import Chosen, Family, Rows, choose_family
from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.gaps.chains import Chains
from pgmx.algorithms.gaps.filling import fill_gaps
from pgmx.algorithms.gaps.rows import TOLERANCE, Filling, Gaps
from pgmx.algorithms.gaps.schedule import MOST_SELECTION_ROWS, SAMPLE_ROWS, schedule
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.dataset import Dataset


def fit_local_models(
    gaps: Gaps,
    families: Sequence[Family],
    rng: np.random.Generator,
    n_jobs: int | None = 1,
    show_progress: bool = False,
) -> list[LocalModel]:
    """Hidden numbers end with a mean of 0 and a deviation of 1, and classes the largest first."""
    first, *steps = plan = schedule(gaps)
    total, n_rows = sum(len(step.children) * step.work for step in plan), gaps.table.n_rows
    with progress_bar(total, "Fitting", show_progress) as bar:
        network = _Network(gaps, families, n_jobs=n_jobs, advance=bar.update)
        network.fit(gaps.first_rows, first.children, work=first.work)
        if not gaps.incomplete:
            return list(network.models.values())
        filling = fill_gaps(gaps, [own.family for own in network.chosen.values()], rng)
        if filling.most_steps is not None:
            replace(network, n_jobs=1).converge(filling, filling.most_steps)
        else:
            chains = {n_rows: filling}
            if (n_sampled := steps[0].n_rows) < n_rows:
                sample = gaps.take(rng.permutation(n_rows)[:n_sampled])
                chains[n_sampled] = Chains.for_fitting(sample, rng)
            for step in steps:
                chains[step.n_rows].update(dict(network.models), step is steps[-1])
                network.fit(chains[step.n_rows].rows, step.children, step.chooses, step.work)
        if ranks := _ranks_of_classes(filling, gaps):
            moved = {u for v in ranks for u in (v, *gaps.graph[v])}.intersection(gaps.incomplete)
            network.fit(partial(_renumbered, filling, ranks), sorted(moved))
    return list(network.models.values())


def completed(gaps: Gaps, families: Sequence[Family], rng: np.random.Generator) -> Dataset:
    """The table with its gaps drawn once, for a search. Each child drafts its first family."""
    table, network = gaps.table, _Network(gaps, families, draft=True)
    network.fit(gaps.first_rows, gaps.touched)
    chains = fill_gaps(gaps, families, rng, for_search=True)
    assert isinstance(chains, Chains)
    chains.update(network.models)
    # A regression on few complete rows is noisy, so it gets a step of EM for each halving of them.
    # A table gains nothing by that: its prior steadies it.
    noisy = [v for v in gaps.incomplete if network.chosen[v].family.statistics != "counts"]
    share = np.mean([gaps.complete(v, gaps.parents[v]).mean() for v in noisy] or [1])
    for _ in range(int(-np.log2(max(share, 1 / table.n_rows)))):
        network.fit(chains.rows, noisy, choose=False)
        chains.update(network.models)
    return chains.table(network.models)


@dataclass(frozen=True)
class _Network:
    """The models fitted so far, and the family and form of each."""

    gaps: Gaps
    families: Sequence[Family]
    draft: bool = False
    n_jobs: int | None = 1
    advance: Callable[[int], object] = lambda work: None
    models: dict[int, LocalModel] = field(default_factory=dict)
    chosen: dict[int, Chosen] = field(default_factory=dict)

    def fit(
        self,
        rows: Callable[[int], Rows],
        children: Iterable[int],
        choose: bool = True,
        work: int = 0,
    ) -> None:
        """Each child moves the progress bar by `work`."""
        jobs = [(child, None if choose else self.chosen[child]) for child in children]
        shared = partial(_fit, rows, self.families, self.draft, self.gaps.hidden)
        tasks = Tasks(shared, self.n_jobs, SimpleNamespace(update=partial(self.advance, work)))
        for (child, _), (model, chosen) in zip(jobs, tasks.run(call, jobs), strict=True):
            self.models[child] = replace(model, parents=self.gaps.parents[child])
            self.chosen[child] = chosen

    def converge(self, filling: Filling, most_steps: int) -> None:
        """An exact EM."""
        children = self.gaps.incomplete
        for _ in range(max(most_steps, 1)):
            filling.update(before := dict(self.models), False)
            self.fit(filling.rows, children, choose=False)
            moves = [_move(filling.rows(v), before[v], self.models[v]) for v in children]
            if np.concatenate(moves).mean() < TOLERANCE:
                break


def _ranks_of_classes(filling: Filling, gaps: Gaps) -> dict[int, np.ndarray]:
    """Of the states of each hidden class by their size, unless the largest are first already."""
    classes = set(gaps.hidden).intersection(gaps.incomplete).difference(gaps.table.numbers)
    rows = {v: filling.rows(v) for v in classes}
    sizes = {v: np.bincount(own.values, own.weights, own.n_options) for v, own in rows.items()}
    unsorted = [v for v in classes if (np.diff(sizes[v]) > 0).any()]
    return {v: np.argsort(-sizes[v], kind="stable").argsort() for v in unsorted}


def _renumbered(filling: Filling, ranks: dict[int, np.ndarray], child: int) -> Rows:
    rows = filling.rows(child)
    family = zip((child, *rows.indices), (rows.values, *rows.parent_values), strict=True)
    values = [ranks[v][own] if v in ranks else own for v, own in family]
    return replace(rows, values=values[0], parent_values=tuple(values[1:]))


def _fit(
    rows_of: Callable[[int], Rows],
    families: Sequence[Family],
    draft: bool,
    hidden: Collection[int],
    job: tuple[int, Chosen | None],
) -> tuple[LocalModel, Chosen]:
    """`job` is a child, and its form if that is settled."""
    rows, chosen = rows_of(job[0]), job[1]
    if chosen is None:
        suited = [family for family in families if family.suits(rows.child)]
        if job[0] in hidden and rows.child.is_number and Normal().suits(rows.child):
            suited = [Normal()]  # its children can undo any other shape
        few = _at_most(rows, SAMPLE_ROWS if draft else MOST_SELECTION_ROWS)
        if (effect := rows.child.table.design_effect) != 1:  # else the fit reuses what they keep
            few = replace(few, weights=few.weights / effect)
        chosen = choose_family(suited, few, draft)
    if draft and chosen.family.statistics is None:
        rows = _at_most(rows, SAMPLE_ROWS)
    return chosen.fit(rows), chosen


def _at_most(rows: Rows, n_rows: int) -> Rows:
    if len(rows.weights) <= n_rows:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).permutation(len(rows.weights))[:n_rows]))


def _move(rows: Rows, old: LocalModel, new: LocalModel) -> np.ndarray:
    """For each row, its part of the nats that a step gained, to second order."""
    before, after = (model.log_density(rows.values, rows.columns) for model in (old, new))
    return rows.weights * (after - before) ** 2 / 2
