"""Pairs of causes that act only together, as in a parity or a product.

Neither tells anything of the child alone, so a search that adds one parent at a time never tries
them. But the two are correlated differently in one part of the child's rows than in the rest, and
one Gram matrix shows that for all pairs.
"""

import math
from collections.abc import Sequence

import numpy as np

from pgmx._memory import block_size, blocks
from pgmx.algorithms.protocols import Integers
from pgmx.data.dataset import Dataset

# Children are tried from the weakest ties on. Those with an edge get this many triples, which is
# all of 16 variables. Those without one get this many triples times rows, a second or so.
_MOST_TRIPLES, _MOST_WORK = 16**3, 2e11
# In standard errors: a correlation that the search sees anyway, and what a pair must stand out by
# beyond the largest of chance. The score has the last word.
_TIE, _MARGIN = 4, 1


def joint_causes(table: Dataset, alone: Sequence[int]) -> Integers:
    """Rows of a child and two parents: for each child, the pair that stands out most, if any.

    The variables that are `alone` have no edge so far, and are tried first.
    """
    n_variables, n_samples = table.n_variables, table.n_samples
    if n_variables > block_size(n_variables):  # all pairs must fit in a block
        return np.empty((0, 3), np.int64)
    contrasts = _contrasts(table)
    correlations = np.abs(whole := contrasts @ contrasts.T)
    is_tied = correlations * math.sqrt(n_samples) > _TIE
    np.fill_diagonal(correlations, 0)
    n_alone = min(len(alone), _MOST_WORK / (n_variables**2 * table.n_rows))
    n_children = int(n_alone) + math.ceil(_MOST_TRIPLES / n_variables**2)
    ties, found = correlations.max(axis=1), []
    ties[list(alone)] -= 1
    least = math.sqrt(6 * math.log(max(n_variables, 2))) + _MARGIN
    for child in ties.argsort(kind="stable")[:n_children].tolist():
        rows = min((np.flatnonzero(sign * contrasts[child] > 0) for sign in (1, -1)), key=len)
        share = table.row_weights[rows].sum() / n_samples
        excess = -np.float32(share) * whole
        for block in blocks(len(rows), n_variables):
            part = contrasts.take(rows[block], axis=1)
            excess += part @ part.T
        excess[is_tied[child]] = excess[:, is_tied[child]] = 0
        np.fill_diagonal(excess := np.abs(excess), 0)
        if excess.max() > least * math.sqrt(share * (1 - share) / n_samples) > 0:
            found.append((child, *np.unravel_index(excess.argmax(), excess.shape)))
    return np.array(found, np.int64).reshape(-1, 3)


def _contrasts(table: Dataset) -> np.ndarray:
    """(variables, rows): each one's place in its order, or whether it has its commonest state.

    They are centred, zero in a gap, and weighted so that their products are correlations.
    """
    contrasts = np.empty((table.n_variables, table.n_rows), np.float32)
    for v, (codes, n_states) in enumerate(zip(table.codes, table.n_states.tolist(), strict=True)):
        codes = codes.astype(np.intp)
        masses = np.bincount(codes, table.weights, n_states + 1)[:n_states]
        values = np.arange(n_states)
        if v not in table.numbers and v not in table.ordered:
            values = values == masses.argmax()
        values = values - masses @ values / max(masses.sum(), 1e-300)
        values /= math.sqrt(masses @ values**2) or 1
        np.append(values, 0).astype(np.float32).take(codes, out=contrasts[v], mode="clip")
    if table.weights is not None:
        contrasts *= np.sqrt(table.weights, dtype=np.float32)
    return contrasts
