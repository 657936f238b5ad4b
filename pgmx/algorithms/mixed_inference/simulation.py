"""Draw whole rows given evidence: its ancestors from their posterior, then the rest in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pgmx._running import progress_bar
from pgmx.algorithms.inference.evidence import code_type
from pgmx.algorithms.inference.posterior import Posterior
from pgmx.algorithms.inference.summaries import FreshDraws
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.mixed_inference.planner import MixedPlanner

# Draws come in lots, which fit in the processor's cache. Each has a sample of its own for the
# evidence's ancestors, with this many effective points for each draw, so that few draws repeat.
_DRAWS_A_LOT, _POINTS_A_DRAW = 1 << 13, 2


def simulate(posterior: Posterior, n: int) -> list[np.ndarray]:
    """For each variable, `n` draws given the first row of evidence, then `n` given the next, ...

    All are independent, and follow from the planner's seed.
    """
    planner, n_rows = posterior.planner, len(posterior.evidence)
    assert isinstance(planner, MixedPlanner)
    models, sizes, rng = planner.models, planner.network.sizes, np.random.default_rng(planner.seed)
    order = planner.network.order[: len(models)].tolist()
    drawn = [np.empty((n_rows, n), code_type(s) if s else float) for s in sizes[: len(models)]]
    lots = list(_lots(n_rows, n))
    with progress_bar(len(lots), "Drawing", posterior.show_progress) as bar:
        for rows, draws in lots:
            with posterior.rows(rows) as part:
                values = _of_evidence(part, len(models), draws.stop - draws.start, rng)
            _complete(values, models, order, rng)
            for whole, own in zip(drawn, values, strict=True):
                whole[rows, draws] = own
            bar.update()
    return [whole.ravel() for whole in drawn]


def _lots(n_rows: int, n: int) -> Iterator[tuple[slice, slice]]:
    step = max(_DRAWS_A_LOT // n, 1)
    for row in range(0, n_rows, step):
        for draw in range(0, n, _DRAWS_A_LOT):
            yield slice(row, row + step), slice(draw, min(draw + _DRAWS_A_LOT, n))


def _of_evidence(
    posterior: Posterior, n_variables: int, n: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """[row, draw] for each variable. The cells that are left are infinite."""
    if not posterior.evidence.observed():
        return [np.full((len(posterior.evidence), n), np.inf) for _ in range(n_variables)]
    n_samples = max(posterior.planner.n_samples, _POINTS_A_DRAW * n)
    planner = replace(posterior.planner, n_samples=n_samples, seed=int(rng.integers(2**31)))
    own = replace(posterior, planner=planner, query=range(n_variables), show_progress=False)
    return list(own.decide(FreshDraws(n, rng)))


def _complete(
    values: list[np.ndarray],
    models: Sequence[LocalModel],
    order: Sequence[int],
    rng: np.random.Generator,
) -> None:
    columns: dict[int, Column] = {}
    for v in order:
        model, is_left = models[v], values[v][:, 0] == np.inf
        if is_left.any():
            fresh = model.draw(columns, values[v].shape, rng)
            values[v] = fresh if is_left.all() else np.where(is_left[:, None], fresh, values[v])
        columns[v] = model.column(values[v].astype(np.intp) if model.knots is None else values[v])
