"""Whether a number is a straight line in its parents, as a linear Gaussian network takes it."""

from collections.abc import Sequence

import numpy as np

from pgmx.algorithms.regression.selection import INTERCEPT, Form, select
from pgmx.algorithms.regression.terms import design, product_terms, single_terms
from pgmx.algorithms.regression.variables import Variable

# Of the variance that the line leaves. A slighter curve loses less to a line than to bins.
_MOST_CURVED_SHARE = 0.2
# They show any curve that strong.
_MOST_ROWS = 5_000
# Products grow as the square of the parents.
_MOST_INTERACTING = 8


def is_curved(child: Variable, parents: Sequence[Variable]) -> bool:
    """Whether curves and interactions predict far better than lines, on rows left out in turn."""
    table, parents = child.table, [parent for parent in parents if parent.bases]
    rows = np.flatnonzero(table.counted(child.index, [parent.index for parent in parents]))
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    if not parents or len(rows) <= len(parents) + 2 or not child.bases:
        return False
    columns = {p.index: p.column(table.column(p.index)[rows]) for p in parents}
    values = table.column(child.index)[rows]
    values = (values - values.mean()) / child.marginal.moments()[1]
    weights, bases = table.row_weights[rows], [parent.bases for parent in parents]

    def error(form: Form, functions: np.ndarray, variance: float) -> float:
        weighted = functions * (weights / variance)
        solved = np.linalg.solve(weighted @ functions.T + np.diag(form.precisions), weighted)
        leverages = (functions * solved).sum(axis=0) / np.maximum(weights, 1)
        residuals = (values - (solved @ values) @ functions) / np.maximum(1 - leverages, 1e-3)
        return float(np.average(residuals**2, weights=weights))

    lines = Form((), ()).plus([INTERCEPT, *single_terms(bases, ["line"])], 1e9)
    left = max(error(lines, design(lines.terms, columns, len(rows)), 1), 1e-6)
    curves = single_terms(bases, ["log", "square", "curve", "detail"])
    curves += product_terms(bases[:_MOST_INTERACTING])
    everything, precisions = design([*lines.terms, *curves], columns, len(rows)), weights / left
    form, chosen = select(lines, curves, everything, precisions[None], (precisions * values)[None])
    has_curves = len(form.terms) > len(lines.terms)
    return has_curves and error(form, chosen, left) < (1 - _MOST_CURVED_SHARE) * left
