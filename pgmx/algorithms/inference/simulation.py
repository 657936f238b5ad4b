"""Draw whole rows given evidence: its ancestors from their posterior, then the rest in order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pgmx._memory import blocks
from pgmx._running import progress_bar
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT
from pgmx.algorithms.inference.evidence import code_type
from pgmx.algorithms.inference.posterior import Posterior
from pgmx.algorithms.inference.summaries import FreshDraws
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Column


def simulate(posterior: Posterior, n: int) -> list[np.ndarray]:
    """For each variable, `n` draws given the first row of evidence, then `n` given the next, ...

    All are independent, and follow from the planner's seed.
    """
    planner, n_rows = posterior.planner, len(posterior.evidence)
    models, sizes = planner.network.models, planner.network.sizes
    rng = np.random.default_rng(planner.seed)
    order = planner.network.order[: len(models)].tolist()
    drawn = [np.empty((n_rows, n), code_type(s) if s else float) for s in sizes[: len(models)]]
    batches = list(product(blocks(n_rows, n * CELLS_A_POINT), blocks(n, CELLS_A_POINT)))
    with progress_bar(len(batches), "Drawing", posterior.show_progress) as bar:
        for rows, draws in batches:
            with posterior.rows(rows) as part:
                shape = len(part.evidence), draws.stop - draws.start
                ancestors = _draw_ancestors(part, len(models), shape[1], rng)
            for v, values in draw_forwards(ancestors, models, order, shape, rng):
                drawn[v][rows, draws] = values
            bar.update()
    return [whole.ravel() for whole in drawn]


def _draw_ancestors(
    posterior: Posterior, n_variables: int, n: int, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """[row, draw] for the evidence and its ancestors. Any other cell is infinite, or left out.

    Each batch has a sample of its own, with an effective point for each draw, so that few repeat.
    """
    if not posterior.evidence.observed():
        return {}
    n_samples = max(posterior.planner.n_samples, n)
    own = posterior.planned(n_samples=n_samples, seed=int(rng.integers(2**31)))
    own = replace(own, query=range(n_variables), show_progress=False)
    return dict(enumerate(own.decide(FreshDraws(n, rng))))


def draw_forwards(
    ancestors: Mapping[int, np.ndarray],
    models: Sequence[LocalModel] | Mapping[int, LocalModel],
    order: Iterable[int],
    shape: tuple[int, ...],
    rng: np.random.Generator,
) -> Iterator[tuple[int, np.ndarray]]:
    """Each variable and its values, parents first, drawn wherever `ancestors` has none."""
    columns: dict[int, Column] = {}
    for v in order:
        model, values = models[v], ancestors.get(v)
        if values is None:
            values = model.draw(columns, shape, rng)
        elif (is_left := values[..., :1] == np.inf).any():
            values = np.where(is_left, model.draw(columns, shape, rng), values)
        columns[v] = model.column(values.astype(np.intp) if model.knots is None else values)
        yield v, values
