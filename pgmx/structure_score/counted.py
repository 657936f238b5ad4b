"""Scores of discrete variables, answered in batches by the counting kernel."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmx.data.table import MAX_TABLE_CELLS, Table
from pgmx.kernels.counting import Families, fit_families

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# Finite, so that differences of scores stay numbers where required edges force such a family.
_PROHIBITIVE = 1e9
# Equivalent sample sizes of the default score. None is more than this share of the rows.
_PRIOR_SIZES = [4.0**power for power in range(-1, 5)]
_PRIOR_SHARE = 1 / 5


class Formula(NamedTuple):
    """A log-likelihood less penalties. It is marginal given a prior, and otherwise maximal."""

    table_prior: float = 0
    """A Dirichlet weight shared among the cells of a table."""
    cell_prior: float = 0
    n_priors: int = 1
    """The likelihood is averaged over the prior times 1, 4, 16 and so on."""
    parameter_cost: float = 0
    parent_cost: float = 0
    node_cost: float = 0
    count_unused_states: bool = True
    most_cells: float = math.inf
    """A family whose table would be larger loses to any other."""


def averaged_bdeu(table: Table) -> Formula:
    """BDeu, averaged over the weight of its prior, less the cost of naming each parent.

    No one weight suits all families: a near-deterministic one wants a light prior, and a noisy
    one a heavy prior.
    """
    sizes = [size for size in _PRIOR_SIZES if size <= max(table.n_samples * _PRIOR_SHARE, 1)]
    return Formula(
        table_prior=sizes[0],
        n_priors=len(sizes),
        parent_cost=math.log(max(len(table.varying), 1)),
        count_unused_states=False,
        most_cells=MAX_TABLE_CELLS,
    )


class CountedScore:
    """An `algorithms.protocols.FamilyScore`.

    A family is judged on the rows where its child is known and was not set. A missing parent is a
    state of its own, so the parent sets of one child compare.
    """

    def __init__(self, table: Table, formula: Formula):
        self.table = table.binned()
        self._formula = formula
        variables = self.table.arrays.variables
        n_states = np.maximum(variables["n_states" if formula.count_unused_states else "n_seen"], 1)
        # Floats, because the number of configurations can pass any integer.
        self._n_states = n_states.astype(float)
        self._as_parent = np.append(self._n_states + variables["gaps"], 1)  # the last is padding

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        formula, n_states = self._formula, self._n_states[children]
        n_configurations = self._as_parent[bases].prod(axis=1) * self._as_parent[extras]
        priors = formula.table_prior / (n_configurations * n_states) + formula.cell_prior
        scores, arrays = np.empty(len(children)), self.table.arrays
        batch = Families(children, bases, extras, priors, n_states, formula.n_priors)
        fit_families(*arrays.arguments(), arrays.memo(), batch, scores)
        if formula.parameter_cost:
            scores -= formula.parameter_cost * n_configurations * (n_states - 1)
        if formula.parent_cost:
            n_parents = (bases >= 0).sum(axis=1) + (extras >= 0)
            scores -= formula.parent_cost * n_parents + formula.node_cost
        return scores - _PROHIBITIVE * (n_configurations * n_states > formula.most_cells)
