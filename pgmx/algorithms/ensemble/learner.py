"""The default learner: members fitted once for all labels, then a light model for each factor.

Nearly all the work is in the members, which do not depend on the partition. So trying another
partition costs little, and its validation needs no refitting.
"""

from dataclasses import dataclass

import numpy as np

from pgmx._stored import stored_as
from pgmx.algorithms.decision.distributions import Powerset, PredictiveDistribution
from pgmx.algorithms.ensemble.members import MemberOutputs, fit_ensemble
from pgmx.algorithms.ensemble.powerset import PowersetFit
from pgmx.algorithms.ensemble.residual_chain import fit_chain
from pgmx.algorithms.ensemble.stacking import sigmoid
from pgmx.algorithms.multilabel.chain import wants_chain
from pgmx.algorithms.multilabel.indicators import over_states
from pgmx.algorithms.multilabel.protocols import (
    Factor,
    FittedFactor,
    HeldOut,
    Problem,
    Run,
    Transform,
)


class EnsembleLearner:
    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self.shared = problem, fit_ensemble(problem, run)
        self.transform: Transform = self.shared.ensemble

    def fit(self, factor: Factor) -> FittedFactor:
        return self.held_out(factor)[1]

    def held_out(self, factor: Factor) -> tuple[HeldOut, FittedFactor]:
        data, logits = self.shared.data, self.shared.logits
        if len(factor) == 1 and (n_states := int(data.indicators.n_states[factor[0]])) <= 2:
            label = SingleLabel(data.indicators.of(factor[0]).start, n_states)
            return [(np.arange(len(logits)), label.from_logits(logits))], label
        if wants_chain(self.problem.distribution, data.codes[:, factor]):
            return fit_chain(self.shared, factor)
        powerset = PowersetFit(self.shared, factor)
        return powerset.held_out(), powerset.fitted


@stored_as("classifier single label")
@dataclass(frozen=True, eq=False)
class SingleLabel:
    """A binary or constant label on its own, whose logit the ensemble gives."""

    column: int
    n_states: int
    cells_per_row = 16

    def given(self, inputs: MemberOutputs) -> PredictiveDistribution:
        return self.from_logits(inputs.logits)

    def from_logits(self, logits: np.ndarray) -> PredictiveDistribution:
        probabilities = over_states(sigmoid(logits[None, :, self.column]), self.n_states).T
        states = np.arange(self.n_states, dtype=np.int16)[:, None]
        return Powerset(states, probabilities, np.array([self.n_states]))
