"""The states with the least expected loss on a network, as a classifier finds them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.algorithms.decision.rules import BestF
from pgmx.algorithms.inference.decisions import best_combination, decide_in_blocks, expected_f
from pgmx.data.names import check_known, list_names
from pgmx.data.supervised.positive_states import positive_indices
from pgmx.models import LabelConstraints
from pgmx.models._asking.question import Question
from pgmx.models._decisions import Loss, PositiveStates, make_decision


class Choice(NamedTuple):
    """How the user asked to choose. It gives states (rows, variables), and a figure if wanted."""

    loss: Loss
    beta: float
    positive_states: PositiveStates
    constraints: LabelConstraints | None
    n_samples: int | None

    def with_probability(self, question: Question, is_wanted: bool) -> tuple[np.ndarray, Any]:
        with question.solving() as posterior:
            if self.loss == "subset" and self.constraints is self.positive_states is None:
                if not is_wanted:
                    return posterior.mode(), None
                states, scores = posterior.best(1)
                return states[:, 0], np.exp(scores[:, 0])
            codes = self._states(question)
            return codes, np.exp(posterior.log_probability(codes)) if is_wanted else None

    def with_expected_f(self, question: Question, is_wanted: bool) -> tuple[np.ndarray, Any]:
        is_plain = self.loss == "f" and self.constraints is None
        if not (is_plain or is_wanted):
            return self._states(question), None
        check_beta(self.beta)
        known = question.schema.index
        positive = np.array(positive_indices(question.states, self.positive_states, known=known))
        _check_f_measure(question)
        with question.solving() as posterior:
            if is_plain:
                rule = BestF(positive, np.array(posterior.n_states), self.beta)
                codes, scores = posterior.decide(rule)
                return codes, scores
            codes = self._states(question)
            return codes, expected_f(posterior, codes, positive, self.beta)

    def _states(self, question: Question) -> np.ndarray:
        loss, beta, positive_states, constraints, n_samples = self
        schema, states = question.schema, question.states
        if isinstance(positive_states, Mapping):  # one dict may serve several queries
            check_known(positive_states, schema.index, "label in positive_states")
            positive_states = {n: state for n, state in positive_states.items() if n in states}
        if isinstance(constraints, LabelConstraints):
            by_name = replace(constraints, min_labels=None, max_labels=None)
            named = dict.fromkeys(by_name._involved([*schema.names]))
            if outside := [name for name in named if name not in states]:
                raise ValueError(f"constraints names {list_names(outside)}, which variables lacks.")
        if loss == "f":
            _check_f_measure(question)
        options: dict[str, Any] = {"n_samples": n_samples} if n_samples else {}
        seed = question.posterior.planner.seed
        decider, decide, cells_per_row = make_decision(
            states, loss, positive_states, constraints, beta=beta, seed=seed, **options
        )
        with question.solving() as posterior:
            if loss != "subset":
                codes, is_exact = decide_in_blocks(posterior, decide, cells_per_row)
            else:
                codes, is_exact = best_combination(posterior, decider)
        question.is_exact &= is_exact
        return codes


def _check_f_measure(question: Question) -> None:
    n = len(question.posterior.query)
    question.check_cells(
        n * n, f"The F-measure of {n:,} variables needs a table of {n:,} by {n:,},"
    )
