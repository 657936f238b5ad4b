"""A number with point masses, such as no rain: a choice among them and the rest, then the rest."""

from dataclasses import replace

import numpy as np

from pgmx.algorithms.families.base import Chosen, Family, Proposal, Rows, choose_family
from pgmx.algorithms.families.logit import Multinomial
from pgmx.algorithms.families.mixture import Mixture
from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.families.table import Table
from pgmx.algorithms.local_models.distributions import LocalModel, Logit, Nested, ProbabilityTable
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.gains import hurdle_gains
from pgmx.algorithms.regression.stepwise import Stepwise
from pgmx.algorithms.regression.variables import Variable


class Hurdle(Family):
    """The rest is one regression, or a mixture."""

    def suits(self, child: Variable) -> bool:
        return child.support is not None and len(child.masses) > 0

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        return hurdle_gains(search, parents)

    def draft(self, rows: Rows) -> Proposal:
        return self.choose(rows, draft=True)

    def choose(self, rows: Rows, draft: bool = False) -> Proposal:
        choice = choose_family([Table(), Multinomial()], rows, draft)
        rest = choose_family([Normal(), Mixture()], _rest(rows), draft)
        return Proposal((choice, rest), choice.proposal.evidence + rest.proposal.evidence)

    def fit(self, rows: Rows, form: tuple[Chosen, Chosen]) -> LocalModel:
        choice, rest = form[0].fit(rows).choice, form[1].fit(_rest(rows))
        if isinstance(rest.choice, Logit):
            assert isinstance(choice, ProbabilityTable | Logit)
            choice = Nested(choice, rest.choice)
        return replace(rest, choice=choice)


def _rest(rows: Rows) -> Rows:
    child = rows.child
    if (is_rest := rows.options == len(child.masses)).any():
        return rows.take(is_rest)
    # These rows hold only point masses; EM will bring in the others.
    value = child.marginal.without(child.masses).landmarks(np.array([0.5]))
    return replace(rows.take(np.arange(1)), values=value, weights=np.ones(1))
