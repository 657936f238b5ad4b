"""Draw whole rows given evidence: its ancestors from their posterior, then the rest in order."""

import numpy as np

from pgmx.algorithms.inference.posterior import Posterior
from pgmx.algorithms.inference.query_factors import split_evidence
from pgmx.algorithms.mixed_inference.planner import MixedPlanner


def simulate(posterior: Posterior, n: int) -> list[np.ndarray]:
    """`n` values of each variable, given the one row of `posterior`."""
    planner, observed = posterior.planner, posterior.evidence.observed()
    assert isinstance(planner, MixedPlanner) and planner.network.ranks is not None
    models, rng = planner.models, np.random.default_rng(planner.seed)
    ancestors = [v for factor in split_evidence(planner.network, observed) for v in factor.hidden]
    first = [v for v in (*ancestors, *observed) if v < len(models)]
    pairs = zip(first, posterior.of(first).draw(n), strict=True)
    columns = {v: models[v].column(values[0]) for v, values in pairs}
    for v in sorted(range(len(models)), key=planner.network.ranks.__getitem__):
        if v not in columns:
            columns[v] = models[v].column(models[v].draw(columns, (n,), rng))
    return [columns[v].values for v in range(len(models))]
