"""The default learner: experts fitted once for all labels, then a light model for each factor.

Nearly all the work is in the experts, which do not depend on the partition. So trying another
partition costs little, and its validation needs no refitting.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgmx.algorithms.multilabel.blend_chain import ChainFit
from pgmx.algorithms.multilabel.blend_powerset import PowersetFit
from pgmx.algorithms.multilabel.chain import wants_chain
from pgmx.algorithms.multilabel.experts import Learned, Opinions, learn_experts
from pgmx.algorithms.multilabel.indicators import over_states
from pgmx.algorithms.multilabel.powerset import Powerset, all_combinations
from pgmx.algorithms.multilabel.protocols import (
    Distribution,
    Factor,
    FittedFactor,
    Matrix,
    Problem,
    RunTasks,
    Trial,
)
from pgmx.algorithms.multilabel.stacking import sigmoid


@dataclass(frozen=True, eq=False)
class Blend:
    learned: Learned
    distribution: str

    @classmethod
    def learn(cls, problem: Problem, run: RunTasks) -> "Blend":
        return cls(learn_experts(problem, run), problem.distribution)

    @property
    def reader(self) -> Callable[[Matrix], Opinions]:
        return self.learned.experts

    @property
    def judged(self) -> np.ndarray:
        return self.learned.workshop.ground.judged

    def fit(self, factor: Factor) -> FittedFactor:
        return self._fit(factor).fitted

    def trial(self, factor: Factor) -> Trial:
        return self._fit(factor).trial()

    def _fit(self, factor: Factor) -> "LabelFit | ChainFit | PowersetFit":
        workshop = self.learned.workshop
        if len(factor) == 1 and workshop.indicators.n_states[factor[0]] <= 2:
            return LabelFit(self.learned, factor[0])
        if wants_chain(self.distribution, workshop.codes[:, factor]):
            return ChainFit(self.learned, factor)
        return PowersetFit(self.learned, factor)


@dataclass(frozen=True, eq=False)
class BlendLabel:
    """A binary or constant label on its own, for which the experts have said all."""

    column: int
    n_states: int
    cells_per_row = 16

    def given(self, inputs: Opinions) -> Distribution:
        return self.from_logits(inputs.logits)

    def from_logits(self, logits: np.ndarray) -> Distribution:
        probabilities = over_states(sigmoid(logits[None, :, self.column]), self.n_states).T
        n_states = np.array([self.n_states])
        return Powerset(all_combinations(n_states), probabilities, n_states)


class LabelFit:
    def __init__(self, learned: Learned, label: int) -> None:
        workshop, self.logits = learned.workshop, learned.logits
        self.codes = workshop.codes[workshop.ground.judged, label, None]
        indicators = workshop.indicators
        self.fitted = BlendLabel(indicators.of(label).start, int(indicators.n_states[label]))

    def trial(self) -> Trial:
        found = self.fitted.from_logits(self.logits)
        return Trial.of(found, self.codes)._replace(fitted=self.fitted)
