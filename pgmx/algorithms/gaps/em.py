"""Choose and fit the local model of each variable, by EM where there are gaps."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.families.base import Chosen, Family, Rows, choose_family
from pgmx.algorithms.gaps.chains import Chains
from pgmx.algorithms.gaps.filling import fill_gaps
from pgmx.algorithms.gaps.rows import Gaps
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.dataset import Dataset

# Forms are chosen on at most this many rows, and then fitted to all. More seldom change the choice.
_MOST_SELECTION_ROWS = 20_000
# The steps of a sampled EM at which forms are chosen again, which costs several steps' time.
_SELECTION_STEPS = 4, 10
# Nats gained in a step, for each parameter or so. Sampling error is about half a nat for each.
_TOLERANCE = 1e-5


class Fitter(NamedTuple):
    """What the fits of one round share."""

    rows: Callable[[int], Rows]
    families: Sequence[Family]
    draft: bool


Job = tuple[int, Chosen | None]  # a child, and its form if that is settled
Fitted = tuple[LocalModel, Chosen]
Runner = Callable[[Callable[[Fitter, Job], Fitted], Fitter, list[Job]], list[Fitted]]


def _in_turn(
    function: Callable[[Fitter, Job], Fitted], fitter: Fitter, jobs: list[Job]
) -> list[Fitted]:
    return [function(fitter, job) for job in jobs]


def n_fits(gaps: Gaps) -> int:
    """How many jobs `fit_local_models` runs, where its EM is sampled."""
    return len(gaps.parents) + Chains.n_steps * len(gaps.incomplete)


def fit_local_models(
    gaps: Gaps,
    families: Sequence[Family],
    rng: np.random.Generator,
    run: Runner = _in_turn,
    draft: bool = False,
) -> list[LocalModel]:
    """With `draft`, each child takes the first family that can fit it."""
    network = _Network(gaps, families, draft)
    network.fit(gaps.first_rows, range(len(gaps.parents)), run)
    if not gaps.incomplete:
        return list(network.models.values())
    filling = fill_gaps(gaps, [own.family for own in network.chosen.values()], rng)
    for step in range(filling.n_steps):
        filling.update(before := dict(network.models), is_last=step == filling.n_steps - 1)
        if not filling.is_exact:
            network.fit(filling.rows, gaps.incomplete, run, choose=step in _SELECTION_STEPS)
            continue
        network.fit(filling.rows, gaps.incomplete, choose=False)  # too brief to be worth tasks
        moves = [_move(filling.rows(v), before[v], network.models[v]) for v in gaps.incomplete]
        if np.concatenate(moves).mean() < _TOLERANCE:
            break
    return list(network.models.values())


def completed(gaps: Gaps, families: Sequence[Family], rng: np.random.Generator) -> Dataset:
    """The table with its gaps drawn once, from drafts of the families, for a search."""
    table, network = gaps.table, _Network(gaps, families, draft=True)
    network.fit(gaps.first_rows, gaps.touched)
    chains = Chains(gaps, np.ones(table.n_rows, int), rng)
    chains.update(network.models)
    # A regression on few complete rows is noisy, so it gets a step of EM for each halving of them.
    # A table gains nothing by that: its prior steadies it.
    noisy = [v for v in gaps.incomplete if network.chosen[v].family.statistics != "counts"]
    share = np.mean([table.counted(v, gaps.parents[v]).mean() for v in noisy] or [1])
    for _ in range(int(-np.log2(max(share, 1 / table.n_rows)))):
        network.fit(chains.rows, noisy, choose=False)
        chains.update(network.models)
    return chains.table(network.models)


class _Network:
    """The models fitted so far, and the family and form of each."""

    def __init__(self, gaps: Gaps, families: Sequence[Family], draft: bool):
        self._parents, self._families, self._draft = gaps.parents, families, draft
        self.models: dict[int, LocalModel] = {}
        self.chosen: dict[int, Chosen] = {}

    def fit(
        self,
        rows: Callable[[int], Rows],
        children: Iterable[int],
        run: Runner = _in_turn,
        choose: bool = True,
    ) -> None:
        jobs = [(child, None if choose else self.chosen[child]) for child in children]
        fits = run(_fit, Fitter(rows, self._families, self._draft), jobs)
        for (child, _), (model, chosen) in zip(jobs, fits, strict=True):
            self.models[child] = replace(model, parents=self._parents[child])
            self.chosen[child] = chosen


def _fit(fitter: Fitter, job: Job) -> Fitted:
    rows, chosen = fitter.rows(job[0]), job[1]
    if chosen is None:
        suited = [family for family in fitter.families if family.suits(rows.child)]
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
