"""What a kind of local model must do, and how one is chosen for a child's rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pgmx.algorithms.columns.bases import MOST_DENSE, Bases
from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.local_models.distributions import LocalModel, mass_numbers
from pgmx.algorithms.local_models.predictors import Columns
from pgmx.algorithms.memo import Memo
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.fit.selection import Form
from pgmx.algorithms.regression.fit.terms import design
from pgmx.algorithms.regression.search.stepwise import Stepwise


@dataclass(frozen=True, eq=False)
class Rows(Memo):
    """Weighted rows of one child and its parents, without gaps."""

    child: Variable
    parents: tuple[Variable, ...]
    values: np.ndarray
    parent_values: tuple[np.ndarray, ...]
    weights: Floats

    @property
    def indices(self) -> tuple[int, ...]:
        """The parents' numbers in the table."""
        return tuple(parent.index for parent in self.parents)

    @cached_property
    def columns(self) -> Columns:
        pairs = zip(self.parents, self.parent_values, strict=True)
        return {parent.index: parent.column(values) for parent, values in pairs}

    @property
    def bases(self) -> list[Bases]:
        return [parent.bases for parent in self.parents if parent.bases]

    @cached_property
    def pooled(self) -> dict[int, tuple[np.ndarray, int]]:
        """The codes and number of states of each parent that has too many for one-hot columns."""
        pairs = zip(self.parents, self.parent_values, strict=True)
        return {
            parent.index: (values, parent.n_options)
            for parent, values in pairs
            if not parent.is_number and parent.n_options > MOST_DENSE
        }

    @cached_property
    def marginal(self) -> Marginal:
        return self.child.ranked(self.values, self.weights)

    def design(self, form: Form) -> Floats:
        """[function, row]. The values of each basis are worked out once."""
        return design(
            form.terms, self.columns, len(self.values), vars(self).setdefault("_bases", {})
        )

    @property
    def n_options(self) -> int:
        return self.child.n_options

    @property
    def options(self) -> np.ndarray:
        """The child's states, or which point mass each value is."""
        if not self.child.is_number:
            return self.values
        return mass_numbers(self.values, self.child.masses).clip(0, self.child.n_options - 1)

    @cached_property
    def doubt(self) -> float:
        """How much a posterior's variance exceeds what these weights imply.

        Cells that EM drew are no evidence, and uneven sampling weights are less than they sum to.
        """
        table, child = self.child.table, self.child.index
        pairs = [table.counted(child, [parent]) for parent in (child, *self.indices)]
        seen = [float(table.row_weights @ rows) for rows in pairs if rows.any()] or [np.inf]
        return table.design_effect * max(self.weights.sum() / min(seen), 1)

    def take(self, rows: np.ndarray) -> "Rows":
        own = tuple(values[rows] for values in self.parent_values)
        return replace(
            self, values=self.values[rows], parent_values=own, weights=self.weights[rows]
        )

    def model(self, choice: Any = None, regression: Any = None) -> LocalModel:
        regressions = (regression,) if regression else ()
        return LocalModel(self.indices, choice, regressions, self.child.knots, self.child.masses)


class Proposal(NamedTuple):
    form: Any
    """Whatever `fit` needs to know: terms, a scale. EM fits one form many times."""
    evidence: float
    """The log-likelihood of the rows, less the price of the form."""


class Family(ABC):
    """One kind of distribution of a child given its parents."""

    statistics: ClassVar[str | None] = None
    """ "counts" or "moments" if the fit reads nothing else, so that its E-step can be exact."""

    @abstractmethod
    def suits(self, child: Variable) -> bool:
        """Whether the search and the fit should try it for this child."""

    def gains(self, search: Stepwise, parents: Integers) -> Floats | None:
        """The nats gained by each row of `parents`, less BIC's penalty.

        None where the table, which a kernel scores for all children at once, stands for it.
        """
        return None

    @abstractmethod
    def choose(self, rows: Rows) -> Proposal | None:
        """The best form for these rows, or None if the family cannot take their parents."""

    def draft(self, rows: Rows) -> Proposal | None:
        """A form that is found at once, and good enough to draw missing cells from."""
        return self.choose(rows)

    @abstractmethod
    def fit(self, rows: Rows, form: Any) -> LocalModel:
        """The distribution of this form."""


class Chosen(NamedTuple):
    family: Family
    proposal: Proposal

    def fit(self, rows: Rows) -> LocalModel:
        return self.family.fit(rows, self.proposal.form)


def choose_family(families: Iterable[Family], rows: Rows, draft: bool = False) -> Chosen:
    """The one with most evidence, or for a `draft` the first that can take the rows."""
    found = []
    for family in families:
        if proposal := family.draft(rows) if draft else family.choose(rows):
            found.append(Chosen(family, proposal))
            if draft or proposal.evidence == math.inf:
                break
    return max(found, key=lambda chosen: chosen.proposal.evidence)
