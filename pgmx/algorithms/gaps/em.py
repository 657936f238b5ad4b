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
    fitter = Fitter(gaps.first_rows, families, draft)
    models, chosen = first_fits(gaps, fitter, range(len(gaps.parents)), run)
    if not gaps.incomplete:
        return list(models.values())
    filling = fill_gaps(gaps, [own.family for own in chosen.values()], rng)
    fitter = fitter._replace(rows=filling.rows)
    for step in range(filling.n_steps):
        filling.update(models, is_last=step == filling.n_steps - 1)
        is_settled = filling.is_exact or step not in _SELECTION_STEPS
        jobs = [(child, chosen[child] if is_settled else None) for child in gaps.incomplete]
        # An exact step's fits are too brief to be worth a task each.
        fits, before = (_in_turn if filling.is_exact else run)(_fit, fitter, jobs), dict(models)
        for child, fitted in zip(gaps.incomplete, fits, strict=True):
            models[child], chosen[child] = fitted
        if filling.is_exact:
            moves = [_move(filling.rows(v), before[v], models[v]) for v in gaps.incomplete]
            if np.concatenate(moves).mean() < _TOLERANCE:
                break
    return list(models.values())


def first_fits(
    gaps: Gaps, fitter: Fitter, children: Iterable[int], run: Runner = _in_turn
) -> tuple[dict[int, LocalModel], dict[int, Chosen]]:
    jobs: list[Job] = [(child, None) for child in children]
    models, chosen = {}, {}
    for (child, _), (model, form) in zip(jobs, run(_fit, fitter, jobs), strict=True):
        models[child], chosen[child] = replace(model, parents=gaps.parents[child]), form
    return models, chosen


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
