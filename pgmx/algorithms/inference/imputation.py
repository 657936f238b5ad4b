"""One draw of a table's gaps for multiple imputation, with the network's own uncertainty in it.

The parameters are drawn from their posterior. But a graph also leaves out the edges that its rows
were too few to show, and an analysis that has one of them would find it weakened in the filled
cells. If the graph is right, the variables' normal scores given their parents are independent. So
they are allowed a correlation. It is drawn from the table by data augmentation (Tanner and Wong
1987), and chooses among a few draws for each row.
"""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import invwishart

from pgmx._memory import blocks
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT
from pgmx.algorithms.inference.posterior import Posterior
from pgmx.algorithms.inference.simulation import simulate
from pgmx.algorithms.local_models.distributions import Given
from pgmx.algorithms.log_weights import choose
from pgmx.algorithms.protocols import Floats

_N_CANDIDATES = 16  # for a row. About one part in this many of a missed edge stays missed
_N_SWEEPS = 12  # each forgets the start by the share of the information that is not missing
_LEAST_SHARE = 1e-4  # in a tail, so that no wild cell makes a correlation alone


def draw_gaps(
    posterior: Posterior, n_fitted: float | None, rng: np.random.Generator
) -> list[Floats]:
    """A value in each row for each variable. `n_fitted` rows were behind the network, if known."""
    network, evidence = posterior.planner.network.drawn(rng), posterior.evidence
    posterior = posterior.planned(network=network, seed=int(rng.integers(2**31)))
    models = network.models
    scored = [
        v
        for v in sorted(evidence.observed())
        if v < len(models) and not models[v].is_exact and network.sizes[v] != 1
    ]
    # Only a column that is partly known can tell anything about its gaps.
    if not n_fitted or evidence.observed(every_row=True).issuperset(scored):
        return simulate(posterior, 1)
    drawn = [own.reshape(-1, _N_CANDIDATES) for own in simulate(posterior, _N_CANDIDATES)]
    scores = np.empty((len(evidence), _N_CANDIDATES, len(scored)), np.float32)
    for place, v in enumerate(scored):
        model = models[v]
        for rows in blocks(len(evidence), _N_CANDIDATES * max(CELLS_A_POINT, model.n_parts)):
            given = model.given({p: models[p].column(drawn[p][rows]) for p in model.parents}, 2)
            scores[rows, :, place] = _normal_scores(given, drawn[v][rows], rng)
    # These rows speak for themselves. Any others behind the graph bound a missed edge: a search
    # keeps one from about log(n) nats of evidence, so its square may be 2 log(n) / n.
    prior_rows = max(n_fitted - len(evidence), 0) / (2 * np.log(n_fitted + 2))
    chosen = _augment(scores, prior_rows + len(scored) + 2, rng)
    return [own[np.arange(len(own)), chosen] for own in drawn]


def _normal_scores(given: Given, values: np.ndarray, rng: np.random.Generator) -> Floats:
    """A value that has a probability gets a score at random within it."""
    parts, weights = np.arange(given.model.n_parts)[:, None, None], np.exp(given.log_weights)
    ends = np.nextafter(values, -np.inf, dtype=float), values, np.full((1, 1), 1e100)
    low, high, whole = ((weights * ndtr(given.to_normal(end, parts))).sum(axis=0) for end in ends)
    uniforms = rng.random(values.shape)
    levels = np.where(
        np.isnan(values), uniforms, (low + uniforms * (high - low)) / (whole + 1e-300)
    )
    return np.asarray(ndtri(levels.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)))


def _augment(scores: np.ndarray, prior_rows: float, rng: np.random.Generator) -> np.ndarray:
    """Each row's candidate, from scores [row, candidate, variable] and a conjugate normal prior."""
    n_rows, _, width = scores.shape
    chosen, total = np.zeros(n_rows, np.intp), prior_rows + n_rows
    for _ in range(_N_SWEEPS):
        present = scores[np.arange(n_rows), chosen].astype(float)
        centre = present.sum(axis=0) / total
        products = (
            prior_rows * np.eye(width) + present.T @ present - total * np.outer(centre, centre)
        )
        root = np.linalg.cholesky(np.atleast_2d(invwishart.rvs(total, products, random_state=rng)))
        mean = centre + root @ rng.standard_normal(width) / np.sqrt(total)
        whitening, uniforms = np.linalg.inv(root).T, rng.random(chosen.shape)
        for rows in blocks(n_rows, _N_CANDIDATES * width):
            squares = scores[rows] ** 2 - ((scores[rows] - mean) @ whitening) ** 2
            chosen[rows] = choose(squares.sum(axis=2).T / 2, uniforms[rows])
    return chosen
