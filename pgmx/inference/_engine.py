"""What FLP and FGFM share: reading the model and the arguments, and deciding under a loss."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor

from pgmx._stored import Stored
from pgmx.algorithms.inference.decisions import best_combination, decide_in_blocks
from pgmx.algorithms.inference.planner import MAX_CELLS, Planner
from pgmx.data.names import check_known, list_names
from pgmx.data.roles import check_count, draw_seed
from pgmx.inference._delegation import delegated_plan
from pgmx.inference._reading import check_discrete, read_likelihoods, read_model
from pgmx.models import LabelConstraints, MixedBayesianNetwork, _marked_network
from pgmx.models._asking.answers import EFFECTIVE_SIZE
from pgmx.models._asking.asker import Asker, Names, Values
from pgmx.models._asking.question import Question
from pgmx.models._decisions import Loss, PositiveStates, make_decision

with warnings.catch_warnings():
    # pgmpy's engines import its deprecated estimators, which pgmx's users did not ask for.
    warnings.simplefilter("ignore", FutureWarning)
    from pgmpy.inference import ApproxInference, BeliefPropagation, Inference, VariableElimination

_ENGINES = (VariableElimination, BeliefPropagation, ApproxInference)
_N_SAMPLES = 10_000  # of a discrete factor, by default: a standard error of 0.005 at best

Likelihoods = Iterable[DiscreteFactor] | None


class Engine(Stored, Inference):
    """Holds a model's `Asker`, and turns the arguments of pgmpy's queries into its questions."""

    def __init__(
        self,
        model: Any,
        engine: type | str | None = None,
        *,
        max_cells: int = MAX_CELLS,
        n_samples: int | None = None,
        random_state: int | None = 0,
        time_limit: float | None = None,
    ) -> None:
        is_mixed = isinstance(model, MixedBayesianNetwork)
        if not is_mixed:
            check_discrete(model)
        is_pgmpys = isinstance(engine, type) and issubclass(engine, _ENGINES)
        if is_pgmpys and is_mixed:
            raise TypeError(
                "pgmpy's engines know no numbers. Leave engine out, or bin the network's numbers "
                "with to_discrete."
            )
        if not (is_pgmpys or engine is None or (isinstance(engine, str) and engine == "auto")):
            raise TypeError(
                "engine must be None, 'auto' or one of pgmpy's classes VariableElimination, "
                f"BeliefPropagation and ApproxInference, not {engine!r}."
            )
        check_count(max_cells, "max_cells")
        if n_samples is not None:
            check_count(n_samples, "n_samples")
        if time_limit is not None:
            if isinstance(time_limit, bool) or not isinstance(time_limit, Real):
                raise TypeError(f"time_limit must be a number of seconds, not {time_limit!r}.")
            if not time_limit > 0:
                raise ValueError(f"time_limit must be more than 0 seconds, not {time_limit}.")
        super().__init__(model)
        self.engine = engine
        self._options: dict[str, Any] = {
            "max_cells": int(max_cells),
            "n_samples": n_samples and int(n_samples),
            "random_state": random_state,
            "time_limit": time_limit,
        }
        limits: dict[str, Any] = {
            "max_cells": int(max_cells),
            "time_limit": None if time_limit == math.inf else time_limit,
        }
        if is_mixed:
            self._asker = model._asker(n_samples or EFFECTIVE_SIZE, random_state, **limits)
            return
        schema, network = read_model(model)
        planner = Planner(
            network,
            sample=isinstance(engine, type) and issubclass(engine, ApproxInference),
            n_samples=int(n_samples or _N_SAMPLES),
            seed=draw_seed(random_state),
            may_sample=engine == "auto",
            **limits,
        )
        delegate = None
        if isinstance(engine, type) and not planner.sample:
            delegate = partial(delegated_plan, engine, schema.names)
        is_exact = _marked_network.is_exact(model)
        arrows = _marked_network.arrows_of(model)
        self._asker = Asker(schema, planner, range(len(schema.names)), is_exact, delegate, arrows)

    def _state(self) -> dict[str, Any]:
        """Only the arguments, so that a pickle does not depend on pgmx's inner workings."""
        return {"model": self.model, "engine": self.engine, **self._options}

    def _restore(self, state: dict[str, Any]) -> None:
        Engine.__init__(self, **state)

    def _ask(
        self,
        variables: Names,
        evidence: Values,
        virtual_evidence: Likelihoods,
        do: Values,
        show_progress: bool,
    ) -> Question:
        likelihoods = read_likelihoods(virtual_evidence, self._asker.schema)
        return self._asker.about_case(
            evidence, variables, do, likelihoods, show_progress=show_progress
        ).check_states()

    def _ask_rows(
        self, variables: Names, rows: Any, virtual_evidence: Likelihoods, do: Values, **options: Any
    ) -> Question:
        likelihoods = read_likelihoods(virtual_evidence, self._asker.schema)
        return self._asker.about_rows(rows, variables, do, likelihoods, **options).check_states()

    def _check_cells(self, n_cells: int, what: str, fix: str = "") -> None:
        if n_cells > (max_cells := self._asker.planner.max_cells):
            raise ValueError(f"{what} past the limit of max_cells={max_cells:,}.{fix}")

    def _check_f_measure(self, question: Question) -> None:
        n = len(question.posterior.query)
        self._check_cells(
            n * n, f"The F-measure of {n:,} variables needs a table of {n:,} by {n:,},"
        )

    def _decide(
        self,
        question: Question,
        loss: Loss,
        beta: float,
        positive_states: PositiveStates,
        constraints: LabelConstraints | None,
    ) -> np.ndarray:
        """The states (rows, variables) with the least expected loss, as a classifier finds them."""
        schema = question.schema
        states = {name: schema.states[name] for name in question.names}
        if isinstance(positive_states, Mapping):  # one dict may serve several queries
            check_known(positive_states, schema.index, "label in positive_states")
            positive_states = {n: state for n, state in positive_states.items() if n in states}
        if isinstance(constraints, LabelConstraints):
            named = replace(constraints, min_labels=None, max_labels=None)._involved(
                [*schema.names]
            )
            if outside := [name for name in dict.fromkeys(named) if name not in states]:
                raise ValueError(f"constraints names {list_names(outside)}, which variables lacks.")
        if loss == "f":
            self._check_f_measure(question)
        options = {"n_samples": n} if (n := self._options["n_samples"]) else {}
        seed = self._asker.planner.seed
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
