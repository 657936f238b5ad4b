"""A number with point masses, such as no rain: a choice among them and the rest, then the rest."""

from dataclasses import replace

import numpy as np

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Chosen, Family, Proposal, Rows, choose_family
from pgmx.algorithms.families.logit import Multinomial
from pgmx.algorithms.families.mixture import Mixture
from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.families.rounded import Rounded
from pgmx.algorithms.families.table import Table
from pgmx.algorithms.local_models.distributions import LocalModel, Logit, Nested, ProbabilityTable
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.likelihoods import NormalLikelihood
from pgmx.algorithms.regression.logit import MultinomialLikelihood
from pgmx.algorithms.regression.search.refit import Refit
from pgmx.algorithms.regression.search.stepwise import Stepwise


class Hurdle(Family):
    """The rest is one regression, or a mixture."""

    def suits(self, child: Variable) -> bool:
        return child.support is not None and len(child.masses) > 0

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """The point mass and the rest often follow one index, so that is tried too: a probit."""
        together = Rounded().gains(search, parents)
        if search.number.amount is None:
            return together
        of_choice, of_rest = (part.gains(parents) for part in search.once(_two_parts))
        # Giving the parts their own terms costs a nat.
        return np.maximum(together, of_choice + np.maximum(of_rest, 0) - 1)

    def draft(self, rows: Rows) -> Proposal:
        return self.choose(rows, draft=True)

    def choose(self, rows: Rows, draft: bool = False) -> Proposal:
        choice = choose_family([Table(), Multinomial()], rows, draft)
        rest = choose_family([Normal(), Mixture()], rows.once(_rest), draft)
        return Proposal((choice, rest), choice.proposal.evidence + rest.proposal.evidence)

    def fit(self, rows: Rows, form: tuple[Chosen, Chosen]) -> LocalModel:
        choice, rest = form[0].fit(rows).choice, form[1].fit(rows.once(_rest))
        if isinstance(rest.choice, Logit):
            assert isinstance(choice, ProbabilityTable | Logit)
            choice = Nested(choice, rest.choice)
        return replace(rest, choice=choice)


def _two_parts(search: Stepwise) -> tuple[Refit, Refit]:
    number = search.number
    marginal, point_mass, amount = number.marginal, number.point_mass, number.amount
    assert point_mass is not None and amount is not None
    is_rest = marginal.positions != marginal.shares.argmax()
    [amounts] = search.columns.values([amount], slice(None))
    return (
        Refit(search, [point_mass], lambda at, own: MultinomialLikelihood(is_rest[at], 2, own)),
        Refit(search, [amount], lambda at, own: NormalLikelihood(amounts[at], own * is_rest[at])),
    )


def _rest(rows: Rows) -> Rows:
    child = rows.child
    if (is_rest := rows.options == len(child.masses)).any():
        return rows.take(is_rest)
    # These rows hold only point masses; EM will bring in the others.
    value = child.marginal.without(child.masses).landmarks(np.array([0.5]))
    return replace(rows.take(np.arange(1)), values=value, weights=np.ones(1))
